"""Run the small trial fits of a tolerance, and score them on held-out rows."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import entropy

from .._calibration.automatic import SUSPECT_GAIN, fit_and_compare
from .._calibration.folds import HeldOutScores, score_held_out
from .._calibration.held_out import TrialEvidence
from .._core import skill
from .._core.calibrators import calibrate, fit_calibrator
from .._core.draws import new_seed
from .._core.evidence import Scored
from .._core.logistic import fit_intercepts
from .._correction import to_logs, to_proba
from .._data.types import Arguments, Floats, Ints
from .._samplers.evaluation import EvaluationSet, class_limits, score_enough_rows
from .._training.fit import Fitted
from .._training.plan import Plan
from .._training.splits import hold_out
from .._training.workers import Workers
from .._warnings import quiet_libraries
from .._wrapped.adapter import Family, adapter_for
from .._wrapped.policy import (
    boosts_for_long,
    can_overfit,
    is_penalised_booster,
    overshoots_on_rare_events,
)
from .._wrapped.walk import output_model
from .record import Record, ratio

# Majority rows and events on which every trial is scored. If fewer than `_RISKY_ROWS`
# of the former score like events, they are chosen anew from `_GROWTH` times as many,
# favouring risky ones.
_SCORED_ROWS, _SCORED_EVENTS, _RISKY_ROWS, _GROWTH = 2000, 1000, 40, 10
# A proxy model's larger steps make it overconfident by itself, so a calibration must
# gain this many times as much on it.
_PROXY_FACTOR = 3
_SMALL_TRIALS = 2  # these have at most four majority rows for each event
_MOST_EVENTS = 2 / 3  # a trial needs this share of the events to match the final fit

# A trial overfits if held-out rows show less than this share of the skill that its
# probabilities claim. Regularised boosters on small samples show about 0.8.
_OVERFIT = 0.6


@dataclass(frozen=True)
class Trial:
    """One trial fit, and its probabilities for the evaluation set."""

    size: int  # the most rows of any class that it was given
    scored: Scored
    calibrated: Scored  # the same after a sigmoid, which is fitted to those rows


class Trials:
    """Fits the base, or its proxy model, on samples with at most `n_events` events."""

    def __init__(
        self, plan: Plan, settings: Arguments, n_events: int, record: Record
    ) -> None:
        learner = plan.learner
        proxy = learner.base.as_trial().with_settings(settings)
        self.plan, self.record, self.rng = plan, record, plan.randomness.rng
        self.learner = replace(learner, base=proxy)
        self.adapter = learner.base.adapter  # that of the base itself, not of its proxy
        self.counts, self.prior = learner.whole.counts, learner.data.prior
        self.split = hold_out(plan.data, plan.groups, n_events, self.rng)
        self.holds_out = self.split.train is not self.split.test
        self._has_proxy, self._n_events = bool(settings), n_events
        self._is_regularised = (
            is_penalised_booster(self.adapter) and not plan.expects_overconfidence
        )
        self.needs_calibration = False  # a calibration improves the latest trial
        self._done: list[Trial] = []
        # All trials share a seed, or the base's own randomness would count as loss.
        self._seed = new_seed(self.rng)
        self._rows: EvaluationSet | None = None

    @property
    def are_calibrated(self) -> bool:
        """Whether the trials are judged as they would be after a calibration."""
        if self.plan.options.calibration != "auto":
            return bool(self.plan.folds)
        # A regularised booster is overconfident on a small sample too. More rows cure
        # that, where a calibration would win back only a part of the loss. So it counts
        # as an overconfident base only if a larger trial is overconfident as well.
        is_too_soon = self._is_regularised and len(self._done) <= _SMALL_TRIALS
        return self.needs_calibration and not is_too_soon

    @property
    def is_overconfident(self) -> bool:
        """Whether the base will be calibrated, and the latest trial shows the need."""
        return self.are_calibrated and self.needs_calibration

    @property
    def done(self) -> list[Trial]:
        """The trials so far, with the probabilities by which they are judged."""
        if not self.are_calibrated:
            return self._done
        return [replace(each, scored=each.calibrated) for each in self._done]

    def run(self, size: int) -> None:
        """Fit with at most `size` rows of each class, and score the result."""
        start, train = time.perf_counter(), self.split.train
        (sample,) = self.plan.method.draw([train], [np.minimum(train.counts, size)], 1)
        role = f"trial at {ratio(size, train.counts)}"
        with quiet_libraries():  # the final fit will repeat any warning that matters
            fit = self.learner.new_fit(sample, self._seed)
            (fitted,) = self.plan.workers.fit(role, [fit], 1)
            scored = self._evaluate(fitted)
        self._last = fitted
        self._done.append(Trial(size, scored, self._calibrated(scored, fitted)))
        self.needs_calibration = self._gains_by_calibration(self._done[-1])
        d2 = self.held_out_skill(self.done[-1]) / entropy(self.prior)
        seconds, d2 = time.perf_counter() - start, d2 if self.holds_out else np.nan
        self.record.add(size, len(sample.rows), seconds, held_out_d2=d2)

    def size_like_last(self) -> int:
        """Return the size at which all the events have the last trial's ratio."""
        events = self.counts.min() / self.split.train.counts.min()
        return round(self._done[-1].size * events)

    def is_like_last(self, size: int) -> bool:
        """Tell whether the last trial can stand for the final fit at this size."""
        share = self.split.train.counts.min() / self.counts.min()
        return (
            self.holds_out
            and self.plan.expects_overconfidence
            and share >= _MOST_EVENTS
            and size == self.size_like_last()
        )

    def evidence_for(self, size: int) -> TrialEvidence:
        """Return what the trials show of the need to calibrate a fit of this size."""
        adapter, is_whole = self.adapter, size == self.counts.max()
        # An unpenalised booster overshoots more on all rows than any trial has shown.
        is_untried = is_whole and overshoots_on_rare_events(adapter)
        # One that goes on for long, with nothing to stop it, overfits late in its fit.
        is_untried |= self.plan.base.validation is None and boosts_for_long(adapter)
        is_tested = self.holds_out and not is_untried
        return TrialEvidence(
            seems_calibrated=is_tested and not self.needs_calibration,
            had_few_events=self._n_events < self.counts.min() / 2,
            like_final=(self._last, self.split) if self.is_like_last(size) else None,
        )

    def held_out_skill(self, trial: Trial) -> float:
        """Return a trial's gain in log loss over the class shares."""
        return skill.measured_skill(trial.scored, self.prior).value

    @property
    def can_show_overfitting(self) -> bool:
        """Whether the base can overfit, and there are held-out events to show it."""
        return self.holds_out and can_overfit(self.adapter)

    def overfits(self, trial: Trial) -> bool:
        """Tell whether held-out rows show far less skill than a trial claims."""
        shown = skill.measured_skill(trial.scored, self.prior).bound(2)
        claimed = skill.claimed_skill(trial.scored, self.prior)
        return self.can_show_overfitting and shown < _OVERFIT * claimed

    def has_peaked(self) -> bool:
        """Tell whether held-out rows show that more rows no longer help.

        More majority rows do not mend a base that overfits its events, and all rows may
        be its worst size.

        An erratic base can do badly on one unlucky draw. So it takes two worse trials,
        unless the base is of a kind that gets worse as its events get rarer.
        """
        done = self.done
        n_worse = 1 if overshoots_on_rare_events(self.adapter) else 2
        if not self.can_show_overfitting or len(done) <= n_worse:
            return False
        peak, *larger = done[-1 - n_worse :]
        return all(self._is_worse(each, peak) for each in larger)

    def _gains_by_calibration(self, trial: Trial) -> bool:
        if self.plan.expects_overconfidence and self.adapter.family is Family.FOREST:
            return True  # a trial may well miss its worst mistakes, which are few
        factor = _PROXY_FACTOR if self._has_proxy and self._is_regularised else 1
        least_gain = factor * SUSPECT_GAIN
        return skill.calibration_helps(trial.scored, trial.calibrated, least_gain)

    def _is_worse(self, larger: Trial, smaller: Trial) -> bool:
        gained = skill.improvement(smaller.scored, larger.scored, self.prior)
        # Without a sign of overfitting, a fall is less plausible and needs more proof.
        return gained.bound(1 if self.overfits(larger) else 2) < 0

    def _calibrated(self, scored: Scored, fitted: Fitted) -> Scored:
        """Return the probabilities after a calibration like the final one."""
        if not self.holds_out:  # training events say nothing of the slope
            logs = to_logs(scored.proba)
            logs += fit_intercepts(logs, scored.codes, scored.weights)
            return replace(scored, proba=to_proba(logs))
        # Back to the scale of training, where a forest's votes are counted.
        scores = HeldOutScores.of(scored, fitted.predictor["correction"])
        is_straight = adapter_for(output_model(fitted.estimator)).is_logistic()
        return replace(scored, proba=fit_and_compare(scores, is_straight)[2].proba)

    def _evaluate(self, fitted: Fitted) -> Scored:
        """Score the evaluation set, which the first trial helps to choose."""
        if self._rows is not None:
            return self._score(fitted, self._rows)
        data, rng = self.learner.data, self.rng
        limits = class_limits(self.counts, _SCORED_ROWS, _SCORED_EVENTS)
        small = EvaluationSet.draw(data, self.learner.scorable(self.split), limits, rng)

        def growth(scored: Scored, n_steps: int) -> Ints | None:
            risk, codes = scored.proba[:, data.rare], scored.codes
            is_risky = risk >= np.median(risk[codes == data.rare])
            if n_steps or np.sum(is_risky & (codes == data.majority)) >= _RISKY_ROWS:
                return None
            return class_limits(self.counts, _GROWTH, 1)

        score = partial(self._score, fitted)
        scored, (rows,) = score_enough_rows([small], score, growth, rng)
        self._rows = rows
        if rows is small:
            return scored
        # Nearly separable classes meet in a few rows, which a uniform draw would miss.
        self._rows, kept = rows.focused_on_risk(scored.proba, _SCORED_ROWS, rng)
        return Scored(scored.proba[kept], self._rows.codes, self._weights(self._rows))

    def _score(self, fitted: Fitted, rows: EvaluationSet) -> Scored:
        """Return a fit's probabilities for the population."""
        data, offsets = self.learner.data, self.learner.base.offsets
        scores = score_held_out([fitted], Workers(), rows)
        # Holding rows out has changed the class shares, as a further sampling would.
        logs, beta = scores.logs, scores.beta * data.share_in(self.split.train)
        codes, weights = rows.codes, self._weights(rows)
        if offsets is not None:
            logs = logs + offsets[rows.rows]
        if fitted.member["margins"]:
            curve = fit_calibrator("sigmoid", logs, beta, codes, weights, margins=True)
            return Scored(to_proba(calibrate(curve, logs, beta)), codes, weights)
        return Scored(to_proba(logs - to_logs(beta)), codes, weights)

    def _weights(self, rows: EvaluationSet) -> Floats:
        """Weight held-out rows so that the classes have their shares of the table."""
        totals = np.bincount(rows.codes, rows.weights, len(self.counts))
        scale = self.prior / np.maximum(totals, 1e-300)
        return rows.weights * scale[rows.codes]
