"""Find the smallest sample whose loss of skill is within a tolerance, and fit on it.

Small trial fits estimate the loss at any size. A size is the most rows to keep of any
class, and a cost is a share of the time of one fit on all rows.
"""

import time
from dataclasses import replace

import numpy as np

from .._calibration.held_out import HeldOut
from .._calibration.named import fit_at
from .._data.types import Arguments
from .._training.fit import Fitted
from .._training.plan import Plan, at_beta
from .._warnings import warn
from .._wrapped import policy
from .._wrapped.calls import Attempt
from .._wrapped.transformers import hidden_transformers
from .dropped_rows import check_on_dropped_rows
from .loss_curve import estimate_curve
from .record import ChosenSize, Record
from .trials import Trials

# A tolerance that only all rows meet. Unlike 0, it allows a calibration.
NEGLIGIBLE = 1e-9

_FEWEST_EVENTS = 40  # with fewer, held-out events cannot tell trials apart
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
_MILD_IMBALANCE = 0.45  # if a 1:2 sample costs more, no trial is run
_DEAREST_SAMPLE = 0.7  # a fit that costs more saves too little to give up any skill
# Trials are a poor guide for a base that overfits. At the usual tolerance it gets this
# share of the table, within these numbers of majority rows for each event.
_USUAL_TOLERANCE, _LARGE_SHARE, _RATIOS = 0.02, 0.15, (2, 6)
_LARGEST_RATIO = 20  # with few events, it takes more to fill the smallest sample


def fit_within(
    plan: Plan, tolerance: float
) -> tuple[Fitted, HeldOut | None, Arguments]:
    """Return the model, any trial that shows it to be sound, and the attributes."""
    counts = plan.data.labels.counts
    record = Record(counts, plan.workers.progress)
    chosen = _find_size(plan, tolerance, record)
    fitted = chosen.fitted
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
    return fitted, chosen.trial, attributes


def _find_size(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    if tolerance <= NEGLIGIBLE:
        return record.choose_all_rows("the tolerance allows no loss")
    if names := plan.base.needs_all_rows():
        return record.choose_all_rows(f"{names[0]} means something else on a sample")
    if names := hidden_transformers(plan.learner.base.estimator):
        return record.choose_all_rows(
            f"a wrapper keeps {names[0]} from seeing them all"
        )
    find = check_on_dropped_rows if plan.method.kind == "risk" else _size_by_trials
    with Attempt() as attempt:
        return find(plan, tolerance, record)
    # Sampling may be the cause. If it is not, all rows raise the error in the same way.
    return replace(record.choose_all_rows("a trial failed"), error=attempt.error)


def _size_by_trials(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    """Try growing sizes until one can be chosen, or the budget is spent."""
    base, counts = plan.learner.base, plan.data.labels.counts
    if base.is_overconfident:
        return _size_by_ratio(plan, tolerance, record, "such settings overfit")
    if plan.data.n_events < _FEWEST_EVENTS:
        size = int(_SMALLEST_SAMPLE[1] * _USUAL_TOLERANCE / tolerance)
        return record.choose_untried(size, "there are too few events for trials")

    split = next(plan.holdout.usable_splits())
    n_events = int(split.train.counts[plan.data.rare])
    if plan.method.levels:  # it takes all the events to tell which levels matter
        size = max(_FIRST_RATIO_BY_LEVEL * n_events, _SMALLEST_TRIAL)
    else:
        n_events = int(min(n_events, np.clip(counts.sum() // 100, *_TRAINING_EVENTS)))
        size = max(n_events, _SMALLEST_TRIAL)
    settings = {} if base.has_schedule else policy.trial_settings(base.adapter)
    costs = Costs(plan, settings, n_events)
    is_mild = costs.of_fit(2 * plan.data.n_events) > _MILD_IMBALANCE
    if is_mild or costs.of_trials(size, _STEP * size) > _TRIALS_BUDGET:
        return record.choose_all_rows(
            "a sample would save too little to pay for trials"
        )

    trials = Trials(plan, split, settings, n_events, record)
    trials.run(size)
    smallest = int(np.clip(_CHEAP_SHARE * counts.sum(), *_SMALLEST_SAMPLE))
    # With the formula alone, trials share a bias that fades only with the size. So the
    # sample takes the rows that cost no more than a fit's overhead does.
    free = 0 if plan.learner.corrects_in_fit else costs.overhead
    smallest = max(smallest, plan.data.n_events)
    while True:
        size *= _STEP
        last, curve = trials.run(size), estimate_curve(trials)
        record.set_loss(size, curve.at(size))
        if len(trials.done) == 2:  # the first trial had none to compare with
            record.rows[0]["sampling_loss"] = min(curve.at(size // _STEP), 1)
        sizes = [*(each.size for each in trials.done), _STEP * size]
        is_last = costs.of_trials(*sizes) > _TRIALS_BUDGET
        is_last |= costs.of_fit(sizes[-1]) > _DEAREST_SAMPLE

        # A regularised booster is overconfident on a small sample too, and more rows
        # cure that better than a calibration does.
        is_too_soon = len(trials.done) == 2 and policy.is_penalised_booster(
            base.adapter
        )
        if last.is_overconfident and not is_too_soon:
            return _size_by_ratio(plan, tolerance, record, "the trials overfit", size)
        needed = max(curve.size_for(tolerance), smallest, free)
        if costs.of_fit(needed) > _DEAREST_SAMPLE:
            if is_last:
                return record.choose_all_rows(
                    "a sample within the tolerance saves little"
                )
        elif is_last or needed <= _REACH * max(size, smallest):
            chosen = record.choose(needed, curve.at(needed))
            return replace(
                chosen, trial=None if last.is_overconfident else last.held_out
            )


def _size_by_ratio(
    plan: Plan, tolerance: float, record: Record, reason: str, least: int = 0
) -> ChosenSize:
    """Choose the size for a base that overfits, which more rows do not cure."""
    if not plan.options.calibration:  # only all rows are then known to be like all rows
        return record.choose_all_rows(f"{reason}, and calibration is None")
    n_events = plan.data.n_events
    size = np.clip(_LARGE_SHARE * plan.data.n_rows, *np.multiply(_RATIOS, n_events))
    size = max(size, min(_SMALLEST_SAMPLE[1], _LARGEST_RATIO * n_events))
    size = max(size * np.sqrt(_USUAL_TOLERANCE / tolerance), least, n_events)
    return record.choose_untried(int(size), reason)


class Costs:
    """What a fit of any size costs, as a share of the time of one fit on all rows.

    Costs come from row counts and never from a clock, so that a seeded fit makes the
    same choices on any machine.
    """

    def __init__(self, plan: Plan, trial_settings: Arguments, n_events: int) -> None:
        adapter, levels = plan.learner.base.adapter, plan.method.levels
        self.counts = plan.data.labels.counts
        self.in_trials = self.counts.copy()
        self.in_trials[plan.data.rare] = n_events
        self.of_proxy = policy.trial_cost(adapter, trial_settings)
        self.overhead = adapter.overhead_rows(list(map(np.bincount, levels)))

    def of_fit(self, size: int) -> float:
        """Return the cost of the base's fit with at most `size` rows of each class."""
        return self._of_rows(np.minimum(self.counts, size).sum())

    def of_trials(self, *sizes: int) -> float:
        """Return the cost of trials, which have a proxy model and only some events."""
        n_rows = (np.minimum(self.in_trials, size).sum() for size in sizes)
        return self.of_proxy * sum(map(self._of_rows, n_rows))

    def _of_rows(self, n_rows: int) -> float:
        return float((n_rows + self.overhead) / (self.counts.sum() + self.overhead))
