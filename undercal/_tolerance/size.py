"""Find the smallest sample whose loss of skill is within a tolerance, and fit on it.

Small trial fits estimate the loss at any size. A size is the most rows to keep of any
class, and a cost is a share of the time of one fit on all rows.
"""

import time
from dataclasses import replace

import numpy as np

from .._calibration.folds import fit_at
from .._calibration.held_out import TrialEvidence
from .._core.skill import LossCurve
from .._data.types import Arguments
from .._training.fit import Fitted
from .._training.methods import ByRisk, Method
from .._training.plan import Plan, at_beta
from .._training.splits import FEWEST_EVENTS, PARTS
from .._warnings import warn
from .._wrapped.calls import Attempt
from .._wrapped.policy import overshoots_on_rare_events, trial_cost, trial_settings
from .dropped_rows import check_on_dropped_rows
from .loss_curve import estimate_curve
from .record import ChosenSize, Record
from .trials import Trials

_SMALLEST_TRIAL = 500  # majority rows; fewer would save no time, and tell little
# A trial learns from at most one event for each 100 rows of the table, within these
# limits. What a sample loses depends far more on its number of majority rows than on
# its ratio, so more would mostly add time.
_TRAINING_EVENTS = (500, 2000)
# With fewer majority rows for each event, a draw by level leaves most levels empty.
_FIRST_RATIO_BY_LEVEL = 3
# The final sample has at least this share of the table, within these numbers of rows.
# Less would save next to no time, and a small risky segment would have too few rows.
_CHEAP_SHARE, _SMALLEST_SAMPLE = 0.015, (1000, 4000)
# Each trial has this many times the rows of the last. Smaller steps need more trials,
# and show less on held-out events.
_STEP = 4
_REACH = 6  # the loss curve is trusted up to this many times the last trial's size
_TRIALS_BUDGET = 0.25  # what all trials may cost; it is wasted if all rows are chosen
# The first two trials may cost more if a fit on all rows would need a second fit to
# calibrate it. That does not hold on a small table, where all rows are quick and best.
_BUDGET_TO_CALIBRATE, _SMALL_TABLE = 0.9, 50_000
_MILD_IMBALANCE = 0.45  # if a 1:2 sample costs more, no trial is run
_DEAREST_SAMPLE = 0.7  # a fit that costs more saves too little to give up any skill
# A base that overfits gets at least this many majority rows for each event of a trial.
# With fewer it ranks the rows worse, even where its calibrated log loss is as good.
_CALIBRATED_RATIO = 3
# Without a penalty, a leaf of events moves their log-odds by the learning rate times
# the majority rows for each event. Beyond this step, a few leaves overshoot so far that
# no calibration mends them. A class of few events is allowed the rows of this many.
_LARGEST_STEP, _FEW_EVENTS = 2, 200


def fit_within(plan: Plan, tolerance: float) -> tuple[Fitted, TrialEvidence, Arguments]:
    """Return the model, the trials' evidence, and `sampling_loss_` and `trials_`."""
    counts = plan.data.labels.counts
    record = Record(counts, plan.workers.progress)
    chosen = _find_size(plan, tolerance, record)
    fitted, seconds = chosen.fitted, 0.0
    if fitted is None:
        start = time.perf_counter()
        fitted = fit_at(plan, at_beta(np.minimum(1, chosen.size / counts)))
        seconds, sample = time.perf_counter() - start, fitted.sample
        size = sample.beta[counts.argmax()] * counts.max()
        record.add(size, len(sample.rows), seconds, loss=chosen.loss)
    if chosen.error:
        warn(
            f"A trial fit on a sample failed with {chosen.error!r:.300}\nThe estimator "
            "was trained on all rows instead, which saves no time. Mend that error, or "
            "set tolerance=0 to skip the trials."
        )
    attributes = {"sampling_loss_": chosen.loss, "trials_": record.table()}
    return fitted, chosen.evidence, attributes


def _find_size(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    if tolerance == 0:  # the user wants exactly the model of all rows, uncalibrated
        chosen = record.choose_all_rows("the tolerance is 0")
        return replace(chosen, evidence=TrialEvidence(seems_calibrated=True))
    if names := plan.base.needs_all_rows():
        return record.choose_all_rows(f"{names[0]} means something else on a sample")
    is_linear = isinstance(plan.method, ByRisk)
    find = check_on_dropped_rows if is_linear else _size_by_trials
    with Attempt() as attempt:
        return find(plan, tolerance, record)
    # Sampling may be the cause. If it is not, all rows raise the error in the same way.
    return replace(record.choose_all_rows("a trial failed"), error=attempt.error)


def _size_by_trials(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    """Return the size to train at."""
    settings = trial_settings(plan.learner.base.adapter, plan.expects_overconfidence)
    counts, costs = plan.data.labels.counts, Costs(plan.method, settings)
    n_events = int(counts.min())
    if n_events >= FEWEST_EVENTS:
        n_events -= n_events // PARTS
    if plan.method.levels:  # it takes all the events to tell which levels matter
        size = max(_FIRST_RATIO_BY_LEVEL * n_events, _SMALLEST_TRIAL)
    else:
        n_events = int(min(n_events, np.clip(counts.sum() // 100, *_TRAINING_EVENTS)))
        size = max(n_events, _SMALLEST_TRIAL)
    first_two = sum(costs.of_trial(each, n_events) for each in (size, _STEP * size))
    is_dear = plan.expects_overconfidence and counts.sum() > _SMALL_TABLE
    budget = _BUDGET_TO_CALIBRATE if is_dear else _TRIALS_BUDGET
    largest = _largest_size(plan)
    if costs.of_fit(2 * counts.min()) > _MILD_IMBALANCE or first_two > budget:
        reason = "a sample would save too little to pay for trials"
        return _choose_largest(record, largest, reason)
    trials = Trials(plan, settings, n_events, record)
    chosen = _SizeChooser(tolerance, trials, costs, largest).run(size)
    return replace(chosen, evidence=trials.evidence_for(chosen.size))


def _choose_largest(record: Record, largest: int, reason: str) -> ChosenSize:
    """Choose all rows, unless the base is better off with fewer."""
    if largest < record.counts.max():
        return record.choose(largest, 0.0)
    return record.choose_all_rows(reason)


def _largest_size(plan: Plan) -> int:
    """Return the size beyond which more rows do harm, or else that of all rows."""
    counts, adapter = plan.data.labels.counts, plan.learner.base.adapter
    schedule = adapter.schedule()
    if plan.expects_overconfidence and schedule and overshoots_on_rare_events(adapter):
        ratio = max(_LARGEST_STEP / schedule.rate, _CALIBRATED_RATIO)
        return round(min(counts.max(), ratio * max(counts.min(), _FEW_EVENTS)))
    return int(counts.max())


class Costs:
    """What a fit of any size costs, as a share of the time of one fit on all rows.

    Costs come from row counts and never from a clock, so that a seeded fit makes the
    same choices on any machine.
    """

    def __init__(self, method: Method, trial_settings: Arguments) -> None:
        adapter = method.learner.base.adapter
        self.counts = method.learner.whole.counts
        self.of_proxy = trial_cost(adapter, trial_settings)
        self.overhead = adapter.overhead_rows(list(map(np.bincount, method.levels)))

    def of_fit(self, size: int) -> float:
        """Return the cost of the base's fit with at most `size` rows of each class."""
        return self._of_rows(np.minimum(self.counts, size).sum())

    def of_trial(self, size: int, n_events: int) -> float:
        """Return the cost of a trial, which has a proxy model and only some events."""
        n_rows = np.minimum(self.counts, size).sum() - min(self.counts.min(), size)
        return self.of_proxy * self._of_rows(n_rows + n_events)

    def _of_rows(self, n_rows: int) -> float:
        return float((n_rows + self.overhead) / (self.counts.sum() + self.overhead))


class _SizeChooser:
    """The trials so far, and the choices that they allow."""

    def __init__(
        self, tolerance: float, trials: Trials, costs: Costs, largest: int
    ) -> None:
        self.tolerance, self.trials, self.costs = tolerance, trials, costs
        self.largest = largest
        self.record = trials.record
        counts = trials.counts
        cheap = np.clip(_CHEAP_SHARE * counts.sum(), *_SMALLEST_SAMPLE)
        self.smallest = int(max(counts.min(), cheap))  # it keeps every event

    def run(self, size: int) -> ChosenSize:
        """Try growing sizes until one can be chosen, or the budget is spent."""
        trials, record = self.trials, self.record
        trials.run(size)
        while True:
            size *= _STEP
            trials.run(size)
            curve = estimate_curve(trials)
            record.set_loss(size, curve.at(size))
            if len(trials.done) == 2:  # the first trial had none to compare with
                record.rows[0]["sampling_loss"] = min(curve.at(size // _STEP), 1)

            needed = self._needed_size(curve)
            is_last = not self._can_afford(_STEP * size)
            if self._saves_time(needed) and not trials.overfits(trials.done[-1]):
                if is_last or needed <= _REACH * max(size, self.smallest):
                    return record.choose(needed, curve.at(needed))
            elif trials.has_peaked():  # all rows would do no better than the best trial
                best = max(trials.done, key=trials.held_out_skill)
                return record.choose(max(best.size, self.smallest), 0.0)
            elif is_last:
                reason = "a sample within the tolerance would save little"
                return _choose_largest(record, self.largest, reason)

    def _needed_size(self, curve: LossCurve) -> int:
        """Return the size at which the curve meets the tolerance."""
        size, trials = max(curve.size_for(self.tolerance), self.smallest), self.trials
        if trials.is_overconfident and trials.can_show_overfitting:
            size = self._size_to_calibrate(size)
        elif not trials.learner.corrects_in_fit:
            # With the formula alone, trials share a bias that fades only with the size.
            # So take the rows that cost no more than a fit's overhead does.
            size = max(size, self.costs.overhead)
        return min(size, self.largest)

    def _size_to_calibrate(self, size: int) -> int:
        """Return the size for a base that overfits, whose trials are a noisy guide."""
        trials = self.trials
        n_events = int(min(trials.counts.min(), _TRAINING_EVENTS[1]))
        size = max(size, _CALIBRATED_RATIO * n_events)
        # At the ratio of the last trial, that trial can calibrate the final fit.
        like_last = trials.size_like_last()
        return max(size, like_last) if trials.is_like_last(like_last) else size

    def _saves_time(self, size: int) -> bool:
        return self.costs.of_fit(size) <= _DEAREST_SAMPLE

    def _can_afford(self, size: int) -> bool:
        """Tell whether one more trial is within the budget, and of a useful size."""
        n_events = self.trials.split.train.counts.min()
        sizes = [size, *(trial.size for trial in self.trials.done)]
        spent = sum(self.costs.of_trial(each, n_events) for each in sizes)
        return self._saves_time(size) and spent <= _TRIALS_BUDGET
