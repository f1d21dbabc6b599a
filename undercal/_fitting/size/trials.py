"""Run the small trial fits of the size search, and score them on held-out rows."""

import time
from dataclasses import dataclass, replace

import numpy as np

from ..._core import skill
from ..._core.calibrators import calibrate, fit_calibrator
from ..._core.correction import to_logs, to_proba
from ..._core.evidence import Scored
from ..._core.logistic import fit_intercepts
from ..._data.labels import rarest
from ..._data.types import Floats, Ints
from ..._sample.draws import new_seed
from ..._sample.evaluation import EvaluationSet, class_limits
from ..._sample.sample import Sample
from ..._warnings import quiet_libraries
from ..training.calibration import score_held_out
from ..training.learner import FittedSample
from ..training.plan import Plan
from ..training.workers import Workers
from .choice import Record, ratio
from .held_out import hold_out

# Majority rows and events on which every trial is scored. If fewer than `_RISKY_ROWS`
# of the former score like events, they are chosen anew from `_GROWTH` times as many,
# favouring risky ones.
_SCORED_ROWS, _SCORED_EVENTS, _RISKY_ROWS, _GROWTH = 2000, 1000, 40, 10


@dataclass(frozen=True)
class Trial:
    """One trial fit, and its probabilities for the evaluation set."""

    size: int  # the most rows of any class that it was given
    scored: Scored


class Trials:
    """Fits the base, or its proxy model, on samples with at most `n_events` events."""

    def __init__(self, plan: Plan, n_events: int, record: Record) -> None:
        learner = plan.learner
        self.plan, self.record, self.rng = plan, record, plan.randomness.rng
        self.learner = replace(learner, base=learner.base.as_trial().as_proxy())
        self.adapter = learner.base.adapter  # that of the base itself, not of its proxy
        self.counts, self.prior = learner.whole.counts, learner.data.prior
        self.split = hold_out(plan, n_events)
        self.holds_out = self.split.train is not self.split.test
        self.done: list[Trial] = []
        # The base's own randomness is no loss of sampling, so all trials share a seed.
        self._seed = new_seed(self.rng)
        self._rows: EvaluationSet | None = None

    def run(self, size: int) -> Trial:
        """Fit with at most `size` rows of each class, and score the result."""
        start, train = time.perf_counter(), self.split.train
        (sample,) = self.plan.samplers.draw(
            [train], [np.minimum(train.counts, size)], 1
        )
        return self._fit_and_score(sample, size, start)

    def run_miniature(self, sizes: Ints) -> Trial:
        """Fit on a uniform sample with so many rows of each class, and score it."""
        start, train = time.perf_counter(), self.split.train
        sizes = np.minimum(train.counts, sizes)
        (sample,) = self.learner.uniform.draw(train, sizes, 1, self.rng)
        sample = self.plan.samplers.with_rare_kinds(sample, train)
        return self._fit_and_score(sample, int(sizes.max()), start)

    def held_out_skill(self, trial: Trial) -> float:
        """Return a trial's gain in log loss over the class shares."""
        return skill.measured_skill(trial.scored, self.prior).value

    def _fit_and_score(self, sample: Sample, size: int, start: float) -> Trial:
        role = f"trial at {ratio(size, self.counts)}"
        with quiet_libraries():  # the final fit will repeat any warning that matters
            fit = self.learner.new_fit(sample, self._seed)
            (fitted,) = self.plan.workers.fit(role, [fit], 1)
            trial = Trial(size, self._evaluate(fitted))
        self.done.append(trial)
        null_loss = float(-self.prior @ np.log(self.prior))
        d2 = self.held_out_skill(trial) / null_loss if self.holds_out else np.nan
        seconds = time.perf_counter() - start
        self.record.add(size, len(sample.rows), seconds, held_out_d2=d2)
        return trial

    def _evaluate(self, fitted: FittedSample) -> Scored:
        """Score the evaluation set, which the first trial helps to choose."""
        if self._rows is not None:
            return self._score(fitted, self._rows)
        data, rng = self.learner.data, self.rng
        majority, rare = int(self.counts.argmax()), rarest(self.counts)
        limits = class_limits(self.counts, _SCORED_ROWS, _SCORED_EVENTS)
        test = self.split.test
        for levels in self.learner.levels_to_cover:  # no trial could score these
            test = test.without(~np.isin(levels, levels[self.split.train.rows()]))
        small = EvaluationSet.draw(data, test, limits, rng)
        for rows in small.growing([class_limits(self.counts, _GROWTH, 1)], rng):
            scored = self._score(fitted, rows)
            risk, is_majority = scored.proba[:, rare], scored.codes == majority
            n_risky = np.sum(risk[is_majority] >= np.median(risk[scored.codes == rare]))
            if n_risky >= _RISKY_ROWS or rows.is_complete:
                break
        self._rows = rows
        if rows is small:
            return scored
        # Nearly separable classes meet in a few rows, which a uniform draw would miss.
        self._rows, kept = rows.focused_on_risk(scored.proba, _SCORED_ROWS, rng)
        return Scored(scored.proba[kept], self._rows.codes, self._weights(self._rows))

    def _score(self, fitted: FittedSample, rows: EvaluationSet) -> Scored:
        """Return a fit's probabilities for the population."""
        data, offsets = self.learner.data, self.learner.base.offsets
        scores = score_held_out([fitted], [rows], Workers())
        # Holding rows out has changed the class shares, as a further sampling would.
        shares = data.totals(self.split.train.codes) / data.totals(data.labels.codes)
        logs, rates = scores.logs, scores.rates * shares
        codes, weights = rows.codes, self._weights(rows)
        if offsets is not None:
            logs = logs + offsets[rows.rows]
        if fitted.member["margins"]:
            curve = fit_calibrator("sigmoid", logs, rates, codes, weights, margins=True)
            return Scored(to_proba(calibrate(curve, logs, rates)), codes, weights)
        logs = logs - to_logs(rates)
        if self.plan.folds:  # a calibrator will follow, and set the intercept
            logs = logs + fit_intercepts(logs, codes, weights)
        return Scored(to_proba(logs), codes, weights)

    def _weights(self, rows: EvaluationSet) -> Floats:
        """Weight held-out rows so that the classes have their shares of the table."""
        totals = np.bincount(rows.codes, rows.weights, len(self.counts))
        scale = self.prior / np.maximum(totals, 1e-300)
        return rows.weights * scale[rows.codes]
