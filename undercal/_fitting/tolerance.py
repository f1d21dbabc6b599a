"""Find the smallest sample whose estimated loss of skill is within a tolerance.

The search tries a size, estimates its loss, and chooses the next. Sizes are the most
rows to keep of any class, and costs are shares of the time of one fit on all rows.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from .._core import skill
from .._core.skill import LossCurve
from .._data.types import Floats, Ints
from .._sample.sample import Subset
from .._warnings import warn
from .learner import Learner
from .runner import Runner
from .samplers import Samplers
from .trials import Trial, Trials, ratio

# The fewest majority rows of the first trial, and of the final fit. Fewer would save
# next to no time, and the estimate is least reliable there.
_SMALLEST_TRIAL, _SMALLEST_SAMPLE = 500, 1000
# Each trial has this many times the rows of the last. Smaller steps need more trials,
# and show less on held-out events.
_STEP = 4
_REACH = 6  # times the last trial's size; the curve is not trusted any further
# How fast the loss falls with the size. In theory the power is 1, but rare regions of
# the features fill up late, above all under uniform sampling.
_POWER = {"guided": 0.85, "uniform": 0.7}
_BIAS_POWER = 0.5  # a bias that trials share falls more slowly still
# At least this share of two trials' disagreement counts as a loss, however noisy the
# learner seems by itself.
_LEAST_REAL_SHARE = 0.2
_AIM = 0.95  # of the tolerance, to leave room for the error of the estimate
# What all trials may cost. It is wasted if the search ends in all rows.
_TRIALS_BUDGET = 0.25
_DEAREST_SAMPLE = 0.6  # a fit that costs more saves too little to give up any skill
# A trial overfits if held-out rows show less than this share of the skill that it
# claims.
_OVERFIT = 0.6


@dataclass(frozen=True)
class ChosenSize:
    """The outcome of the search."""

    shares: Floats  # of each class's rows
    loss: float
    trace: list[dict[str, float]] = field(default_factory=list)  # a row for each trial

    def rows_for(self, subset: Subset) -> Ints:
        """Return the rows to keep of each class in a subset."""
        return np.clip(np.rint(self.shares * subset.counts), 1, None).astype(np.intp)

    def table(self, n_rows: int, beta: float, seconds: float) -> dict[str, np.ndarray]:
        """Return `trials_`, given the same figures for the final fit."""
        rows = [*self.trace, _row(n_rows, beta, self.loss, np.nan, seconds)]
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def find_size(
    tolerance: float,
    learner: Learner,
    samplers: Samplers,
    runner: Runner,
    calibrated: bool,
) -> ChosenSize:
    """Return the size to train at. With `calibrated`, a calibrator will follow."""
    return _SizeSearch(tolerance, Trials(learner, samplers, runner, calibrated)).run()


class _SizeSearch:
    """The trials so far, and the loss curve that they imply."""

    def __init__(self, tolerance: float, trials: Trials) -> None:
        self.tolerance, self.trials = tolerance, trials
        self.counts, self.prior = trials.counts, trials.learner.data.prior
        self.smallest = max(
            int(self.counts.min()), _SMALLEST_SAMPLE
        )  # keeps every event
        self.adapter = trials.adapter
        # Overfitting can be seen only on held-out events.
        self.may_overfit = trials.holds_out and self.adapter.can_overfit()
        power = _POWER["guided" if trials.samplers.pilot else "uniform"]
        self.curve = LossCurve(int(self.counts.max()), power)
        self.losses: dict[int, float] = {}  # the estimate for each size that was tried

    def run(self) -> ChosenSize:
        """Try growing sizes until one can be chosen, or the budget is spent."""
        trials, first = self.trials, max(self.trials.n_events, _SMALLEST_TRIAL)
        size = _STEP * first
        if not self._can_afford(first, size):
            self._check_on_a_miniature()
            return self._choose_all_rows("trials would cost too much of what they save")

        before = trials.run(first)
        while True:
            trial = trials.run(size)
            self._estimate_loss(before, trial)
            needed = self.curve.size_for(_AIM * self.tolerance)
            needed = max(needed, self.smallest)
            is_worthwhile = trials.cost(needed) <= _DEAREST_SAMPLE
            overfits = self._overfits(trial)

            if (
                is_worthwhile
                and not overfits
                and needed <= _REACH * max(size, self.smallest)
            ):
                return self._choose(needed, self.curve.at(needed))
            if (overfits or not is_worthwhile) and self._has_peaked(
                before, trial, overfits
            ):
                return self._choose_best_trial()
            if not (
                (is_worthwhile or self.may_overfit) and self._can_afford(_STEP * size)
            ):
                break
            before, size = trial, _STEP * size

        if overfits and self.adapter.overshoots_on_rare_events():
            return self._choose_best_trial(is_still_improving=True)
        if is_worthwhile and not overfits:
            return self._choose(needed, self.curve.at(needed))
        self._warn_if_worse_than_shares(trial)
        return self._choose_all_rows("a sample within the tolerance would save little")

    def _can_afford(self, *sizes: int) -> bool:
        """Tell whether trials at these sizes are samples, and within the budget."""
        costs = [self.trials.cost(size, is_trial=True) for size in sizes]
        is_sample = self.trials.cost(max(sizes)) <= _DEAREST_SAMPLE
        return is_sample and self.trials.spent + sum(costs) <= _TRIALS_BUDGET

    def _estimate_loss(self, smaller: Trial, larger: Trial) -> None:
        """Fit the loss curve to the last two trials."""
        unit = skill.claimed_skill(larger.scored, self.prior)
        has_learnt = unit > 1e-9 * self.prior.min()  # if not, it may with more rows

        from_variance = self._loss_from_variance()
        # A bias that both fits share does not show in their disagreement. It does show
        # in what the larger one has gained, or in its predicted number of events.
        from_bias = 0.0
        if self.trials.holds_out or not self.adapter.can_overfit():
            gained = skill.improvement(smaller.scored, larger.scored, self.prior).bound(
                -2
            )
            slower = replace(self.curve, power=_BIAS_POWER)
            from_bias = slower.after_gaining(gained, smaller.size, larger.size)
        from_total = skill.loss_from_total(larger.scored, self.prior)

        loss = max(from_variance, from_bias, from_total)
        loss = min(loss / unit, 1) if has_learnt else 1
        self.curve = self.curve.through(loss, larger.size)
        self.losses.setdefault(smaller.size, min(self.curve.at(smaller.size), 1))
        self.losses[larger.size] = loss
        self.trials.runner.log(
            f"{self._title(larger.size)} loses about {loss:.1%} of the skill"
        )

    def _loss_from_variance(self) -> float:
        """Return the log loss that the noise of its draw adds to the last trial."""
        *_, before, last = done = self.trials.done
        latest = skill.disagreement(before.scored, last.scored)
        loss = self.curve.through(latest, before.size, last.size).at(last.size)
        if len(done) == 2 or not self.adapter.can_overfit():
            return loss
        # Trees differ between any two fits, even on all rows, and that is no loss. It
        # is the same in every pair of trials, so it cancels in their difference.
        fall = skill.disagreement(done[-3].scored, before.scored) - latest
        without_it = self.curve.after_gaining(fall, done[-3].size, last.size)
        return float(np.clip(without_it, _LEAST_REAL_SHARE * loss, loss))

    def _overfits(self, trial: Trial) -> bool:
        """Tell whether held-out rows show far less skill than a trial claims."""
        if not self.may_overfit:
            return False
        shown = skill.measured_skill(trial.scored, self.prior).bound(2)
        return shown < _OVERFIT * skill.claimed_skill(trial.scored, self.prior)

    def _has_peaked(self, smaller: Trial, larger: Trial, overfits: bool) -> bool:
        """Tell whether held-out rows show that more rows no longer help."""
        if not self.may_overfit:
            return False
        # Without a sign of overfitting, a fall is less plausible and needs more proof.
        gained = skill.improvement(smaller.scored, larger.scored, self.prior)
        return gained.bound(1 if overfits else 2) < 0

    def _choose_best_trial(self, is_still_improving: bool = False) -> ChosenSize:
        """Keep the size that did best on held-out rows; all rows would do no better."""
        best = max(self.trials.done, key=self._held_out_skill)
        if not self._warn_if_worse_than_shares(best) and is_still_improving:
            self._warn_of_overfitting(
                "show far less skill than its probabilities claim"
            )
        loss = self.losses[best.size] if is_still_improving else 0.0
        return self._choose(max(best.size, self.smallest), loss)

    def _check_on_a_miniature(self) -> None:
        """Before training on all rows unchecked, see whether the estimator overfits."""
        if self.may_overfit and self.trials.can_afford_miniature():
            self._warn_if_worse_than_shares(self.trials.run_miniature())

    def _warn_if_worse_than_shares(self, trial: Trial) -> bool:
        is_worse = self._overfits(trial) and self._held_out_skill(trial) < 0
        if is_worse and not self.trials.calibrated:
            self._warn_of_overfitting(
                "are predicted worse than by the class shares alone"
            )
        return is_worse

    def _warn_of_overfitting(self, symptom: str) -> None:
        if not self.trials.calibrated:
            warn(
                f"{type(self.adapter.estimator).__name__} overfits the "
                f"{self.counts.min():,} events: in a trial fit, held-out rows "
                f"{symptom}. More majority rows will not mend that. "
                f"{self.adapter.how_to_regularise}, or set calibration='sigmoid'."
            )

    def _held_out_skill(self, trial: Trial) -> float:
        return skill.measured_skill(trial.scored, self.prior).value

    def _choose(self, size: int, loss: float) -> ChosenSize:
        verdict = (
            f"chose {self._title(size)}, which loses about {loss:.1%} of the skill"
        )
        self.trials.runner.log(verdict, announce=True)
        return ChosenSize(np.minimum(1, size / self.counts), loss, self._trace())

    def _choose_all_rows(self, reason: str) -> ChosenSize:
        verdict = f"chose all {self.counts.sum():,} rows, since {reason}"
        self.trials.runner.log(verdict, announce=True)
        return ChosenSize(np.ones(len(self.counts)), 0.0, self._trace())

    def _trace(self) -> list[dict[str, float]]:
        null_loss = float(-self.prior @ np.log(self.prior))
        return [
            _row(
                trial.n_rows,
                trial.size / self.counts.max(),
                self.losses.get(trial.size, np.nan),
                self._held_out_skill(trial) / null_loss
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
