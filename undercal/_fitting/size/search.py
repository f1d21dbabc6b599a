"""Find the smallest sample whose estimated loss of skill is within a tolerance.

The search tries a size, estimates its loss, and chooses the next. Sizes are the most
rows to keep of any class, and costs are shares of the time of one fit on all rows.
"""

import time
from dataclasses import dataclass, field

import numpy as np

from ..._core.skill import LossCurve
from ..._data.types import Arguments, Floats
from ..._warnings import warn
from ..._wrapped.errors import Attempt
from ..._wrapped.policy import overshoots_on_rare_events
from ..training.plan import FitResult, Plan, with_shares
from .loss_curve import estimate_curve, is_bias
from .overfitting import OverfitCheck
from .trials import Trials, ratio

_SMALLEST_TRIAL = 500  # majority rows; fewer would save no time, and tell little
# The final sample has at least this share of the table, within these numbers of rows.
# Less would save next to no time, and a small risky segment would have too few rows.
_CHEAP_SHARE, _SMALLEST_SAMPLE = 0.015, (1000, 4000)
# Each trial has this many times the rows of the last. Smaller steps need more trials,
# and show less on held-out events.
_STEP = 4
_REACH = 6  # times the last trial's size; the curve is not trusted any further
_AIM = 0.95  # of the tolerance, to leave room for the error of the estimate
_TRIALS_BUDGET = 0.25  # what all trials may cost; it is wasted if all rows are chosen
_CHEAP_TRIAL = 0.08  # one that costs less is worth running even if it seems hopeless
_MILD_IMBALANCE = 0.45  # if a 1:2 sample costs more, no trial is run
_DEAREST_SAMPLE = 0.7  # a fit that costs more saves too little to give up any skill


@dataclass(frozen=True)
class ChosenSize:
    """The outcome of the search."""

    shares: Floats  # of each class's rows
    loss: float
    trace: list[dict[str, float]] = field(default_factory=list)  # a row for each trial

    def table(self, n_rows: int, beta: float, seconds: float) -> dict[str, np.ndarray]:
        """Return `trials_`, given the same figures for the final fit."""
        rows = [*self.trace, _row(n_rows, beta, self.loss, np.nan, seconds)]
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def fit_within(plan: Plan, tolerance: float) -> tuple[FitResult, Arguments]:
    """Find the size and fit at it. Return `sampling_loss_` and `trials_` too."""
    size = find_size(plan, tolerance)
    start = time.perf_counter()
    result = plan.fit_at(with_shares(size.shares))
    seconds, sample = time.perf_counter() - start, result.first.sample
    beta = sample.shares[plan.learner.whole.counts.argmax()]
    trials = size.table(len(sample.rows), beta, seconds)
    return result, {"sampling_loss_": size.loss, "trials_": trials}


def find_size(plan: Plan, tolerance: float) -> ChosenSize:
    """Return the size to train at."""
    search = _SizeSearch(tolerance, Trials(plan))
    with Attempt() as attempt:
        return search.run()
    # Sampling may be the cause. If not, the fit on all rows raises the error again.
    warn(
        f"A trial fit on a sample failed with {attempt.error!r:.300}\nThe estimator is "
        "trained on all rows instead, which saves no time. Mend that error, or set "
        "tolerance=0 to skip the trials."
    )
    return search.choose_all_rows("a trial failed")


class _SizeSearch:
    """The trials so far, and the choices that they allow."""

    def __init__(self, tolerance: float, trials: Trials) -> None:
        self.tolerance, self.trials, self.counts = tolerance, trials, trials.counts
        self.check, self.progress = OverfitCheck(trials), trials.plan.workers.progress
        cheap = np.clip(_CHEAP_SHARE * self.counts.sum(), *_SMALLEST_SAMPLE)
        self.smallest = int(max(self.counts.min(), cheap))  # it keeps every event
        self.losses: dict[int, float] = {}  # the estimate for each size that was tried

    def run(self) -> ChosenSize:
        """Try growing sizes until one can be chosen, or the budget is spent."""
        size = max(self.trials.n_events, _SMALLEST_TRIAL)
        is_mild = self.trials.cost(2 * int(self.counts.min())) > _MILD_IMBALANCE
        if is_mild or not self._can_afford(size, _STEP * size):
            return self._choose_without_trials()

        self.trials.run(size)
        while True:
            size *= _STEP
            self.trials.run(size)
            curve = self._estimate_loss()
            if chosen := self._choose_if_clear(curve):
                return chosen
            if not self._is_worth_trying(_STEP * size, curve):
                return self._choose_at_last(curve)
            if is_bias(curve):  # no size below the next can then be trusted
                self.smallest = max(self.smallest, _STEP * size)

    def _estimate_loss(self) -> LossCurve:
        """Return the curve that the latest trials imply, and record their losses."""
        curve, (*_, before, last) = estimate_curve(self.trials), self.trials.done
        self.losses.setdefault(before.size, min(curve.at(before.size), 1))
        loss = self.losses[last.size] = curve.at(last.size)
        title = self._title(last.size)
        self.progress.log(f"{title} loses about {loss:.1%} of the skill")
        return curve

    def _choose_if_clear(self, curve: LossCurve) -> ChosenSize | None:
        """Return a choice that a further trial would not change, if there is one."""
        *_, before, last = self.trials.done
        needed = self._needed_size(curve)
        if self._saves_time(needed) and not self.check.overfits(last):
            is_near = needed <= _REACH * max(last.size, self.smallest)
            return self._choose(needed, curve.at(needed)) if is_near else None
        if self.check.has_peaked(before, last):
            return self._choose_best_trial(is_still_improving=False)
        return None

    def _choose_at_last(self, curve: LossCurve) -> ChosenSize:
        """Return the best choice that can be made without a further trial."""
        last, needed = self.trials.done[-1], self._needed_size(curve)
        overfits = self.check.overfits(last)
        if overfits and overshoots_on_rare_events(self.trials.adapter):
            return self._choose_best_trial(is_still_improving=True)
        if self._saves_time(needed) and not overfits:
            return self._choose(needed, curve.at(needed))
        self.check.warn_of(last)
        return self.choose_all_rows("a sample within the tolerance would save little")

    def _choose_without_trials(self) -> ChosenSize:
        """Take all rows, after a look at whether the base overfits."""
        if self.check.applies and self.trials.can_afford_miniature():
            self.check.warn_of(self.trials.run_miniature())
        return self.choose_all_rows("a sample would save too little to pay for trials")

    def _choose_best_trial(self, is_still_improving: bool) -> ChosenSize:
        """Keep the size that did best on held-out rows; all rows would do no better."""
        best = max(self.trials.done, key=self.check.held_out_skill)
        self.check.warn_of(best, always=is_still_improving)
        loss = self.losses[best.size] if is_still_improving else 0.0
        return self._choose(max(best.size, self.smallest), loss)

    def _needed_size(self, curve: LossCurve) -> int:
        """Return the size at which the curve meets the tolerance."""
        size = max(curve.size_for(_AIM * self.tolerance), self.smallest)
        if self.trials.learner.corrects_in_fit:
            return size
        # With the formula alone, trials share a bias that fades only with the size. So
        # take the rows that cost no more than a fit's overhead does.
        return max(size, self.trials.adapter.overhead_rows())

    def _saves_time(self, size: int) -> bool:
        return self.trials.cost(size) <= _DEAREST_SAMPLE

    def _can_afford(self, *sizes: int) -> bool:
        cost = sum(self.trials.cost(size, is_trial=True) for size in sizes)
        return (
            self._saves_time(max(sizes)) and self.trials.spent + cost <= _TRIALS_BUDGET
        )

    def _is_worth_trying(self, size: int, curve: LossCurve) -> bool:
        """Tell whether one more trial is affordable, and could lead to a sample."""
        return self._can_afford(size) and (
            self._saves_time(self._needed_size(curve))
            or self.check.applies
            or self.trials.cost(size) < _CHEAP_TRIAL
        )

    def _choose(self, size: int, loss: float) -> ChosenSize:
        verdict = (
            f"chose {self._title(size)}, which loses about {loss:.1%} of the skill"
        )
        self.progress.announce(verdict)
        return ChosenSize(np.minimum(1, size / self.counts), loss, self._trace())

    def choose_all_rows(self, reason: str) -> ChosenSize:
        """End the search without a sample."""
        verdict = f"chose all {self.counts.sum():,} rows, since {reason}"
        self.progress.announce(verdict)
        return ChosenSize(np.ones(len(self.counts)), 0.0, self._trace())

    def _trace(self) -> list[dict[str, float]]:
        null_loss = float(-self.trials.prior @ np.log(self.trials.prior))
        return [
            _row(
                trial.n_rows,
                trial.size / self.counts.max(),
                self.losses.get(trial.size, np.nan),
                self.check.held_out_skill(trial) / null_loss
                if self.trials.holds_out
                else np.nan,
                trial.seconds,
            )
            for trial in self.trials.done
        ]

    def _title(self, size: int) -> str:
        n_rows = np.minimum(self.counts, size).sum()
        return f"{ratio(size, self.counts)} ({n_rows:,} rows)"


def _row(*values: float) -> dict[str, float]:
    keys = "n_rows", "beta", "sampling_loss", "held_out_d2", "fit_time"
    return dict(zip(keys, values, strict=True))
