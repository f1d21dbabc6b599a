"""Report the outcome of a search: `cv_results_`, and warnings of weak evidence."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compat import handle_failed_fits, metric_of, parts_of, scores_labels
from .._core.skill import measured_skill
from .._correction import to_proba
from .._data.types import Arguments, Estimator
from .._warnings import warn
from .candidates import Candidate
from .stages import Halving

_LEAST_KEPT = 0.5  # of the winner's skill on the folds, which its refit must show
_FEW_FLAGGED = 0.25  # flagged rows per event; the best threshold for F1 gives 1


def tabulate(
    halving: Halving,
    candidates: list[Candidate],
    format_results: Callable[..., Arguments],
) -> tuple[Arguments, list[str] | None]:
    """Return `cv_results_`, and the names of the metrics if there are several.

    scikit-learn's `format_results` lays it out. That expects every candidate on every
    fold, so each missing fold is filled in with the mean, and then blanked.
    """
    by_fold = [
        {
            fold: {
                "test_scores": result.scores,
                "fit_time": result.fit_time,
                "score_time": result.score_time,
                "fit_error": result.error,
            }
            for fold, result in each.results.items()
        }
        for each in candidates
    ]
    fits = [fit for own in by_fold for fit in own.values()]
    handle_failed_fits(fits, halving.cv.scoring.error_score)

    folds = range(len(halving.splits))
    has_run = np.array([[fold in own for fold in folds] for own in by_fold])
    filled = [
        own.get(fold) or _mean_of(list(own.values()))
        for own in by_fold
        for fold in folds
    ]
    more = {
        "stage": [each.stage for each in candidates],
        "n_folds": has_run.sum(axis=1),
        "n_rows": [
            round(np.mean([result.n_rows for result in each.results.values()]))
            for each in candidates
        ],
    }
    settings = [each.settings for each in candidates]
    table = format_results(settings, len(folds), filled, more)

    scores = fits[0]["test_scores"]
    metrics = list(scores) if isinstance(scores, dict) else None
    for key in [key for key in table if key.startswith("std_")]:
        table[key] /= np.sqrt(has_run.mean(axis=1))  # the filled folds add no spread
    for metric in metrics or ["score"]:
        for fold in folds:
            table[f"split{fold}_test_{metric}"][~has_run[:, fold]] = np.nan
        standings = [halving.standing(each, metric) for each in candidates]
        ordered = sorted(standings)
        ranks = [bisect_left(ordered, each) + 1 for each in standings]
        table[f"rank_test_{metric}"] = np.array(ranks, dtype=np.int32)
    return table, metrics


def _mean_of(values: list[Any]) -> Any:
    """Average numbers, or dicts of them key by key. Anything else becomes None."""
    if isinstance(values[0], dict):
        return {key: _mean_of([each[key] for each in values]) for key in values[0]}
    is_numbers = not any(isinstance(each, str | None) for each in values)
    return np.mean(values) if is_numbers else None


def warn_of_weak_evidence(halving: Halving, candidates: list[Candidate]) -> None:
    """Warn of folds and of ties that could not tell the candidates apart."""
    if halving.blind_folds:
        warn(
            f"The test rows of the folds {sorted(halving.blind_folds)} of cv lack a "
            "class, so no candidate has a score on them. The candidates are ranked by "
            "the other folds. Use a stratified splitter, or fewer folds."
        )
    best = min(candidates, key=halving.standing)
    if _is_misled_by_the_cut(halving, best):
        warn(
            "scoring judges the labels from predict, which flags an event only where "
            "it is the most probable class. Rare events seldom pass a probability of "
            f"0.5, so even the best candidate scores only {halving.score(best):.3g}, "
            "and the ranks say little. Use scoring='neg_log_loss' or "
            "'average_precision', or set a threshold by wrapping the estimator in "
            "FixedThresholdClassifier."
        )
        return
    if not halving.is_sampled(best):
        return
    if tied := halving.tied_by_limits(candidates):
        warn(
            f"{len(tied)} candidates tie for the first place. Their limits on rows, "
            f"such as {best.plan.base.adapter.row_limits()}, are too small to differ "
            "on a sample, so the first of them wins. Try larger limits, or compare "
            "these candidates on all rows."
        )
    elif any(
        halving.standing(each)[:2] == halving.standing(best)[:2]
        and halving.standing(each) != halving.standing(best)
        for each in candidates
    ):
        warn(
            "scoring cannot tell the best candidates apart: they all score "
            f"{halving.score(best):.3g}. The one with the least log loss wins. Rare "
            "events seldom pass a probability of 0.5, so use scoring='neg_log_loss', "
            "or set a threshold by wrapping the estimator in FixedThresholdClassifier."
        )


def _is_misled_by_the_cut(halving: Halving, best: Candidate) -> bool:
    """Tell whether a metric of labels ranks candidates that flag hardly any row."""
    scorers = parts_of(halving.cv.scoring.scorer)
    scorer = scorers.get(halving.metric or "", next(iter(scorers.values())))
    # A cut at 0.5 is the right one for accuracy.
    if not scores_labels(scorer) or metric_of(scorer)[0] == "accuracy_score":
        return False
    flagged = np.mean([each.flagged for each in best.results.values()])
    return bool(flagged < _FEW_FLAGGED)


def check_refit(halving: Halving, winner: Candidate, refitted: Estimator) -> None:
    """Warn if the refit lacks the skill that the winner showed on the folds.

    This catches any setting that means something else on more rows. The refit has seen
    the fold's events, so it should do better on them than that fold's model did.
    """
    fold = max(winner.results, key=lambda fold: halving.splits[fold].test.counts.min())
    on_fold, rows = winner.results[fold].skill, halving.cv.test_fold(fold)
    if on_fold is None or on_fold.bound(-2) <= 0:
        return
    scored, offsets = rows.predict(refitted), winner.plan.base.offsets
    if offsets is not None:
        scored = scored.times(to_proba(offsets[rows.loss_rows]))
    kept = measured_skill(scored, rows.prior).value / on_fold.value
    if kept < _LEAST_KEPT:
        warn(
            f"The refitted model has {max(kept, 0):.0%} of the skill that "
            f"{winner.settings} showed on the folds, so one of the estimator's "
            "settings means something else on a sample than on more rows. Compare the "
            "best candidates with cross_validate on all rows before you use it."
        )
