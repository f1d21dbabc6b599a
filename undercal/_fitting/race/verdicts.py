"""Warn where the outcome of a race rests on too little evidence."""

import numpy as np

from ..._core.correction import to_proba
from ..._data.compat import metric_of, parts_of, scores_labels
from ..._data.types import Estimator
from ..._warnings import warn
from .candidates import Candidate
from .race import Race

_LEAST_KEPT = 0.5  # of the winner's skill in the race, that its refit must show
_FEW_FLAGGED = 0.25  # rows for each event; the best cut for F1 flags about one


def warn_of_weak_evidence(race: Race, candidates: list[Candidate]) -> None:
    """Warn of folds and of ties that could not tell the candidates apart."""
    if race.blind_folds:
        warn(
            f"The test rows of the folds {sorted(race.blind_folds)} of cv lack a "
            "class, so no candidate has a score on them. The candidates are ranked by "
            "the other folds. Use a stratified splitter, or fewer folds."
        )
    best = min(candidates, key=race.standing)
    if _is_misled_by_the_cut(race, best):
        warn(
            "scoring judges the labels from predict, which flags an event only where "
            "it is the most probable class. Rare events seldom pass a probability of "
            f"0.5, so even the best candidate scores only {race.score(best):.3g}. The "
            "ranks say little. Use scoring='neg_log_loss' or 'average_precision', or "
            "set a threshold by wrapping the estimator in FixedThresholdClassifier."
        )
        return
    if not race.is_sampled(best):
        return
    if tied := race.tied_by_limits(candidates):
        warn(
            f"{len(tied)} candidates tie for the first place. Their limits on rows, "
            f"such as {best.plan.base.adapter.row_limits()}, are too small to differ "
            "on a sample, so the first of them wins. Try larger limits, or compare "
            "these candidates on all rows."
        )
    elif any(
        race.standing(each)[:2] == race.standing(best)[:2]
        and race.standing(each) != race.standing(best)
        for each in candidates
    ):
        warn(
            "scoring cannot tell the best candidates apart: they all score "
            f"{race.score(best):.3g}. The one with the least log loss wins. Rare "
            "events seldom pass a probability of 0.5, so use scoring='neg_log_loss', "
            "or set a threshold by wrapping the estimator in FixedThresholdClassifier."
        )


def _is_misled_by_the_cut(race: Race, best: Candidate) -> bool:
    """Tell whether a metric of labels ranks candidates that flag hardly any row."""
    scorers = parts_of(race.track.judge.scorer)
    scorer = scorers.get(race.metric or "", next(iter(scorers.values())))
    # A cut at 0.5 is the right one for accuracy.
    if not scores_labels(scorer) or metric_of(scorer)[0] == "accuracy_score":
        return False
    return bool(
        np.mean([each.flagged for each in best.results.values()]) < _FEW_FLAGGED
    )


def check_refit(race: Race, winner: Candidate, refitted: Estimator) -> None:
    """Warn if the refit lacks the skill that the winner showed in the race.

    This catches any setting that means something else on more rows. The refit has seen
    the fold's events, so it should do better on them than the race's model did.
    """
    fold = max(winner.results, key=lambda fold: race.splits[fold].test.counts.min())
    in_race, probe = winner.results[fold].skill, race.track.held_out(fold).probe
    if in_race is None or in_race.bound(-2) <= 0:
        return
    scored, offsets = probe.predict(refitted), winner.plan.base.offsets
    if offsets is not None:
        scored = scored.times(to_proba(offsets[probe.rows]))
    kept = probe.skill(scored).value / in_race.value
    if kept < _LEAST_KEPT:
        warn(
            f"The refitted model has {max(kept, 0):.0%} of the skill that "
            f"{winner.settings} showed in the race, so one of the estimator's settings "
            "means something else on a sample than on more rows. Compare the best "
            "candidates with cross_validate on all rows before you use it."
        )
