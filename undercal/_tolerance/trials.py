"""Run the small trial fits of a tolerance, and score them on held-out rows."""

import time
from dataclasses import dataclass, replace

import numpy as np

from .._calibration.held_out import Fold, HeldOut, score_folds, score_sets
from .._core.draws import draw_where, new_seed
from .._core.line import fit_line, gains_clearly, possible_epsilons, predicted
from .._core.scores import Scored, Scores
from .._data.data import Split
from .._data.types import Arguments
from .._samplers.evaluation import EvaluationSet
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import quiet_libraries
from .._wrapped.policy import is_penalised_booster
from .record import Record, ratio

_SCORED_ROWS = 2000  # of the majority class; the first trial picks them for the rest
# A trial is overconfident if a sigmoid adds this share of its skill. It has fewer rows
# than the final fit, so even a sound base gains a little. A proxy model's larger steps
# make it overconfident by itself, so it must gain the second share.
_SUSPECT_GAIN, _SUSPECT_GAIN_BY_PROXY = 0.05, 0.15


@dataclass(frozen=True)
class Trial:
    """One trial fit, and what it says of the held-out rows."""

    size: int  # the most rows of any class that it was given
    held_out: HeldOut
    scored: Scored
    is_overconfident: bool


def judge(
    scores: Scores, fitted: Fitted, least_gain: float = _SUSPECT_GAIN
) -> tuple[Scored, bool]:
    """Return a small fit's probabilities, and whether a sigmoid adds so much skill."""
    some, has_margins = scores.condensed(), fitted.member["margins"]
    line = fit_line(some, None if has_margins else possible_epsilons(scores)[-1])
    if has_margins:  # only the sigmoid turns them into probabilities
        return predicted(scores, line), False
    before, after = predicted(some), predicted(some, line)
    noise = predicted(scores, line).noise()
    return predicted(scores), gains_clearly(before, after, noise, least_gain)


class Trials:
    """Fits the base, or its proxy model, on samples with at most `n_events` events."""

    def __init__(
        self,
        plan: Plan,
        split: Split,
        settings: Arguments,
        n_events: int,
        record: Record,
    ) -> None:
        learner, self.rng = plan.learner, plan.randomness.rng
        self.plan, self.record = plan, record
        self.learner = replace(
            learner, base=learner.base.as_trial().with_settings(settings)
        )
        self.adapter = learner.base.adapter  # that of the base itself, not of its proxy
        self.counts, self.prior = learner.whole.counts, learner.data.prior
        train, rare = split.train, plan.data.rare
        surplus = draw_where(
            train.codes == rare, train.counts[rare] - n_events, self.rng
        )
        self.split = Split(train.without(surplus), split.test)
        self.done: list[Trial] = []
        has_proxy = settings and is_penalised_booster(self.adapter)
        self._suspect_gain = _SUSPECT_GAIN_BY_PROXY if has_proxy else _SUSPECT_GAIN
        # All trials share a seed, or the base's own randomness would count as loss.
        self._seed = new_seed(self.rng)
        self._rows: EvaluationSet | None = None

    def run(self, size: int) -> Trial:
        """Fit with at most `size` rows of each class, and score the result."""
        start, train, plan = time.perf_counter(), self.split.train, self.plan
        (sample,) = plan.method.draw([train], [np.minimum(train.counts, size)], 1)
        role = f"trial at {ratio(size, train.counts)}"
        with quiet_libraries():  # the final fit will repeat any warning that matters
            fit = self.learner.new_fit(sample, self._seed)
            (fitted,) = plan.workers.fit(role, [fit], 1)
            held_out = self._score(
                Fold(fitted.predictor, self.split, self.learner.data)
            )

        scored, is_overconfident = judge(held_out.scores, fitted, self._suspect_gain)
        self.done.append(Trial(size, held_out, scored, is_overconfident))
        seconds = time.perf_counter() - start
        self.record.add(size, len(sample.rows), seconds, held_out_d2=scored.d2())
        return self.done[-1]

    def _score(self, fold: Fold) -> HeldOut:
        """Score the same rows in every trial, so that the trials can be compared."""
        if self._rows is not None:
            return score_sets(self.plan, [fold], [self._rows])
        found = score_folds(self.plan, [fold], _SCORED_ROWS)
        rows = EvaluationSet(fold.data, found.rows, found.scores.weights)
        # Nearly separable classes meet in a few rows, which a uniform draw would miss.
        proba = predicted(found.scores).proba
        self._rows, kept = rows.focused_on_risk(proba, _SCORED_ROWS, self.rng)
        scores = replace(found.scores.only(kept), weights=self._rows.weights)
        return HeldOut(
            scores.weighted_to(fold.data.population), self._rows.rows, "a trial"
        )
