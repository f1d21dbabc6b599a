"""Run the small trial fits of the size search, and score them on held-out rows."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.calibrators import calibrate, fit_calibrator
from ..._core.correction import to_logs, to_proba
from ..._core.evidence import Scored
from ..._core.logistic import fit_intercepts
from ..._data.labels import rarest
from ..._data.types import Floats, Ints
from ..._sample.draws import draw_rows, new_seed
from ..._sample.evaluation import EvaluationSet, class_limits
from ..._sample.sample import Sample, Split
from ..._warnings import quiet_libraries
from ..._wrapped.policy import proxy_cost
from ..training.calibration import score_held_out
from ..training.learner import FittedSample
from ..training.plan import Plan
from ..training.workers import Workers

# The share of each class that no trial learns from. More would measure the trials
# better, and make them less like the final fit. Beyond these numbers of events and of
# majority rows there is little more to gain.
_HELD_OUT_SHARE = 0.25
_MOST_EVENTS, _MOST_MAJORITY = 1000, 40_000
# A trial learns from at most one event for each 100 rows of the table, within these
# limits. What a sample loses depends far more on its
# number of majority rows than on its ratio, so more would mostly add time.
_TRAINING_EVENTS = (500, 2000)
_FEWEST_EVENTS = 40  # with fewer, held-out events would tell nothing, so none are
# Majority rows on which every trial is scored. If fewer than `_RISKY_ROWS` of them
# score like events, they are chosen anew from `_GROWTH` times as many, favouring risky
# ones.
_SCORED_ROWS, _RISKY_ROWS, _GROWTH = 2000, 40, 10
# The share of the rows in a miniature, and its fewest events. A smaller one would
# overfit where the whole table does not.
_MINIATURE_SHARE, _MINIATURE_EVENTS = 0.15, 500
# A miniature is fitted if it costs at most this, or if the table has at most these
# rows.
_MINIATURE_BUDGET, _SMALL_TABLE = 0.33, 50_000


@dataclass(frozen=True)
class Trial:
    """One trial fit, and its probabilities for the evaluation set."""

    size: int  # the most rows of any class that it was given
    n_rows: int
    seconds: float
    scored: Scored


class Trials:
    """Fits the base, or its proxy model, at chosen sizes, and counts what that costs.

    Costs are shares of the time of one fit on all rows. They are worked out from row
    counts, so that a seeded fit makes the same choices on any machine.
    """

    def __init__(self, plan: Plan) -> None:
        learner = plan.learner
        self.plan, self.rng = plan, plan.randomness.rng
        self.calibrated = bool(plan.folds)  # then a trial's intercept does not matter
        self.learner = replace(learner, base=learner.base.as_trial().as_proxy())
        self.adapter = learner.base.adapter  # that of the base itself, not of its proxy
        self.counts, self.prior = learner.whole.counts, learner.data.prior
        self.holds_out = bool(self.counts.min() >= _FEWEST_EVENTS)
        n_held_out = int(_HELD_OUT_SHARE * self.counts.min()) if self.holds_out else 0
        most = np.clip(self.counts.sum() // 100, *_TRAINING_EVENTS)
        self.n_events = int(min(self.counts.min() - n_held_out, most))
        self.done: list[Trial] = []
        # The base's own randomness is no loss of sampling, so all trials share a seed.
        self._seed = new_seed(self.rng)
        self._rows: EvaluationSet | None = None

    @property
    def spent(self) -> float:
        """The cost of the trials so far."""
        return sum(self.cost(trial.size, is_trial=True) for trial in self.done)

    def cost(self, size: int, is_trial: bool = False) -> float:
        """Return the cost of one fit with at most `size` rows of each class."""
        overhead = self.adapter.overhead_rows()
        n_rows = np.minimum(self.counts, size).sum()
        if is_trial:
            n_rows -= min(self.counts.min(), size) - self.n_events
        share = (n_rows + overhead) / (self.counts.sum() + overhead)
        return float(share * (proxy_cost(self.adapter) if is_trial else 1))

    def run(self, size: int) -> Trial:
        """Fit with at most `size` rows of each class, and score the result."""
        split = self._shared_split
        sizes = np.minimum(split.train.counts, size)
        (sample,) = self.plan.samplers.draw([split.train], [sizes], 1)
        return self._fit_and_score(sample, size, split)

    def can_afford_miniature(self) -> bool:
        """Tell whether `run_miniature` adds little time, as a share or in seconds."""
        cost = self.cost(int(_MINIATURE_SHARE * self.counts.max()), is_trial=True)
        return cost <= _MINIATURE_BUDGET or self.counts.sum() <= _SMALL_TABLE

    def run_miniature(self) -> Trial:
        """Fit on a small copy of the table, with nearly its class shares."""
        sizes = np.maximum(_MINIATURE_SHARE * self.counts, _MINIATURE_EVENTS).astype(
            np.intp
        )
        n_events = min(sizes.min(), int((1 - _HELD_OUT_SHARE) * self.counts.min()))
        split = self._split(n_events)
        sizes = np.minimum(sizes, split.train.counts)
        (sample,) = self.learner.uniform.draw(split.train, sizes, 1, self.rng)
        return self._fit_and_score(sample, int(sizes.max()), split)

    def _fit_and_score(self, sample: Sample, size: int, split: Split) -> Trial:
        start, role = time.perf_counter(), f"trial at {ratio(size, self.counts)}"
        with quiet_libraries():  # the final fit will repeat any warning that matters
            fit = self.learner.new_fit(sample, self._seed)
            (fitted,) = self.plan.workers.fit(role, [fit], 1)
            scored = self._evaluate(fitted, split)
        trial = Trial(size, len(sample.rows), time.perf_counter() - start, scored)
        self.done.append(trial)
        return trial

    @cached_property
    def _shared_split(self) -> Split:
        return self._split(self.n_events)

    def _split(self, n_events: int) -> Split:
        """Leave so many events for training, and hold out the others."""
        whole = self.learner.whole
        if not self.holds_out:
            return Split(whole, whole)
        limits = class_limits(self.counts, _MOST_MAJORITY, _MOST_EVENTS)
        sizes = np.minimum(_HELD_OUT_SHARE * self.counts, limits).astype(np.intp)
        rare = rarest(self.counts)
        sizes[rare] = self.counts[rare] - n_events
        (rows,) = draw_rows(whole.codes, sizes, self.rng)
        return Split(whole.without(rows), whole.only(rows))

    def _evaluate(self, fitted: FittedSample, split: Split) -> Scored:
        """Score the evaluation set, which the first trial helps to choose."""
        data, rng = self.learner.data, self.rng
        # Holding rows out has changed the class shares, as a further sampling would.
        shares = data.totals(split.train.codes) / data.totals(data.labels.codes)
        if self._rows is not None:
            return self._score(fitted, self._rows, shares)
        majority, rare = int(self.counts.argmax()), rarest(self.counts)
        limits = class_limits(self.counts, _SCORED_ROWS, _MOST_EVENTS)
        small = EvaluationSet.draw(data, split.test, limits, rng)
        for rows in small.growing([class_limits(self.counts, _GROWTH, 1)], rng):
            scored = self._score(fitted, rows, shares)
            risk, is_majority = scored.proba[:, rare], scored.codes == majority
            typical_event = np.median(risk[scored.codes == rare])
            if (
                np.sum(risk[is_majority] >= typical_event) >= _RISKY_ROWS
                or rows.is_complete
            ):
                break
        self._rows = rows
        if rows is small:
            return scored
        # Nearly separable classes meet in a few rows, which a uniform draw would miss.
        self._rows, kept = rows.focused_on_risk(scored.proba, _SCORED_ROWS, rng)
        return Scored(scored.proba[kept], self._rows.codes, self._weights(self._rows))

    def _score(
        self, fitted: FittedSample, rows: EvaluationSet, shares: Floats
    ) -> Scored:
        """Return a fit's probabilities for the population."""
        scores = score_held_out([fitted], [rows], Workers())
        logs, rates = scores.logs, scores.rates * shares
        codes, weights = rows.codes, self._weights(rows)
        if fitted.member["margins"]:
            curve = fit_calibrator("sigmoid", logs, rates, codes, weights, margins=True)
            return Scored(to_proba(calibrate(curve, logs, rates)), codes, weights)
        logs = logs - to_logs(rates)
        if self.calibrated:
            logs = logs + fit_intercepts(logs, codes, weights)
        return Scored(to_proba(logs), codes, weights)

    def _weights(self, rows: EvaluationSet) -> Floats:
        """Weight held-out rows so that the classes have their shares of the table."""
        totals = np.bincount(rows.codes, rows.weights, len(self.counts))
        scale = self.prior / np.maximum(totals, 1e-300)
        return rows.weights * scale[rows.codes]


def ratio(size: int, counts: Ints) -> str:
    """Put a size into words, as events to rows of another class."""
    return f"1:{size / counts.min():,.1f}".removesuffix(".0")
