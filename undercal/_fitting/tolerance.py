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
from .._warnings import CalibrationWarning, warn
from .learner import Learner
from .runner import Runner
from .samplers import Samplers
from .trials import Trial, Trials, ratio

_SMALLEST_TRIAL = 500  # majority rows; fewer would save no time, and tell little
# The final sample has at least this share of the table, within these numbers of rows.
# Less would save next to no time, and a small risky segment would have too few rows.
_CHEAP_SHARE, _SMALLEST_SAMPLE = 0.015, (1000, 4000)
# Each trial has this many times the rows of the last. Smaller steps need more trials,
# and show less on held-out events.
_STEP = 4
_REACH = 6  # times the last trial's size; the curve is not trusted any further
# How fast the loss falls with the size. In theory the power is 1, but rare regions of
# the features fill up late, above all for a flexible learner under uniform sampling.
_POWER, _SLOW_POWER = 0.85, 0.7
_BIAS_POWER = 0.5  # a bias that trials share falls more slowly still
# At least this share of two trials' disagreement counts as a loss, however noisy the
# learner seems by itself.
_LEAST_REAL_SHARE = 0.2
_AIM = 0.95  # of the tolerance, to leave room for the error of the estimate
# What all trials may cost. It is wasted if the search ends in all rows.
_TRIALS_BUDGET = 0.25
_CHEAP_TRIAL = 0.08  # one that costs less is worth running even if it seems hopeless
_MILD_IMBALANCE = 0.45  # if a 1:2 sample costs more, no trial is run
_DEAREST_SAMPLE = 0.7  # a fit that costs more saves too little to give up any skill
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
    search = _SizeSearch(tolerance, Trials(learner, samplers, runner, calibrated))
    try:
        return search.run()
    except CalibrationWarning:  # the user has turned it into an error
        raise
    except Exception as error:
        # Sampling may be the cause, as when an encoder meets a level that its sample
        # lacked. If it is not, the fit on all rows raises the error again.
        return search.choose_all_rows(f"a trial failed with {error!r:.200}")


class _SizeSearch:
    """The trials so far, and the loss curve that they imply."""

    def __init__(self, tolerance: float, trials: Trials) -> None:
        self.tolerance, self.trials = tolerance, trials
        self.counts, self.prior = trials.counts, trials.learner.data.prior
        cheap = np.clip(_CHEAP_SHARE * self.counts.sum(), *_SMALLEST_SAMPLE)
        self.smallest = int(max(self.counts.min(), cheap))  # it keeps every event
        self.adapter = trials.adapter
        # Overfitting can be seen only on held-out events.
        self.may_overfit = trials.holds_out and self.adapter.can_overfit()
        power = _POWER
        if not trials.samplers.pilot and self.adapter.can_overfit():
            power = _SLOW_POWER
        elif not trials.samplers.pilot and trials.learner.corrects_in_fit:
            power = 1  # a linear model with weights is the case that the theory covers
        self.variance_curve = LossCurve(int(self.counts.max()), power)
        self.bias_curve = replace(self.variance_curve, power=_BIAS_POWER)
        self.curve = self.variance_curve  # whichever of the two the last trials support
        self.losses: dict[int, float] = {}  # the estimate for each size that was tried

    def run(self) -> ChosenSize:
        """Try growing sizes until one can be chosen, or the budget is spent."""
        trials, first = self.trials, max(self.trials.n_events, _SMALLEST_TRIAL)
        size = _STEP * first
        is_mild = trials.cost(2 * int(self.counts.min())) > _MILD_IMBALANCE
        if is_mild or not self._can_afford(first, size):
            self._check_on_a_miniature()
            return self.choose_all_rows(
                "a sample would save too little to pay for trials"
            )

        before = trials.run(first)
        while True:
            trial = trials.run(size)
            if self.curve.power == _BIAS_POWER:  # smaller sizes have shown a bias
                self.smallest = max(self.smallest, size)
            self._estimate_loss(before, trial)
            needed = self._needed_size()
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
            may_change = (
                is_worthwhile
                or self.may_overfit
                or trials.cost(_STEP * size) < _CHEAP_TRIAL
            )
            if not (may_change and self._can_afford(_STEP * size)):
                break
            before, size = trial, _STEP * size

        if overfits and self.adapter.overshoots_on_rare_events():
            return self._choose_best_trial(is_still_improving=True)
        if is_worthwhile and not overfits:
            return self._choose(needed, self.curve.at(needed))
        self._warn_if_worse_than_shares(trial)
        return self.choose_all_rows("a sample within the tolerance would save little")

    def _needed_size(self) -> int:
        """Return the size at which the curve meets the tolerance."""
        size = max(self.curve.size_for(_AIM * self.tolerance), self.smallest)
        if self.trials.learner.corrects_in_fit:
            return size
        # With the formula alone, trials share a bias that fades only with the size. So
        # take the rows that cost no more than a fit's overhead does.
        return max(size, self.adapter.overhead_rows())

    def _can_afford(self, *sizes: int) -> bool:
        """Tell whether trials at these sizes are samples, and within the budget."""
        costs = [self.trials.cost(size, is_trial=True) for size in sizes]
        is_sample = self.trials.cost(max(sizes)) <= _DEAREST_SAMPLE
        return is_sample and self.trials.spent + sum(costs) <= _TRIALS_BUDGET

    def _estimate_loss(self, smaller: Trial, larger: Trial) -> None:
        """Fit the loss curve to the last two trials."""
        unit = skill.claimed_skill(larger.scored, self.prior)
        if self.trials.holds_out and not self.adapter.can_overfit():
            # The noise of a small sample inflates the claim, and a rigid model's
            # held-out skill is steady enough to tell by how much.
            shown = skill.measured_skill(larger.scored, self.prior).bound(1)
            unit = np.clip(shown, unit / 2, unit)
        has_learnt = unit > 1e-9 * self.prior.min()  # if not, it may with more rows

        from_variance = self._loss_from_variance()
        # A bias that both fits share does not show in their disagreement. It does show
        # in what the larger one has gained, or in its predicted number of events.
        from_bias = 0.0
        if self.trials.holds_out or not self.adapter.can_overfit():
            scores = smaller.scored, larger.scored
            gained = skill.improvement(*scores, self.prior).bound(-2)
            # Less noise alone would have gained about half of their disagreement.
            gained -= skill.disagreement(*scores) / 2
            from_bias = self.bias_curve.after_gaining(gained, smaller.size, larger.size)
        from_total = skill.loss_from_total(larger.scored, self.prior)

        loss = max(from_variance, from_bias, from_total)
        curve = self.variance_curve if loss == from_variance else self.bias_curve
        loss = min(loss / unit, 1) if has_learnt else 1
        self.curve = curve.through(loss, larger.size)
        self.losses.setdefault(smaller.size, min(self.curve.at(smaller.size), 1))
        self.losses[larger.size] = loss
        self.trials.runner.log(
            f"{self._title(larger.size)} loses about {loss:.1%} of the skill"
        )

    def _loss_from_variance(self) -> float:
        """Return the log loss that the noise of its draw adds to the last trial."""
        *_, before, last = done = self.trials.done
        latest = skill.disagreement(before.scored, last.scored)
        curve = self.variance_curve
        loss = curve.through(latest, before.size, last.size).at(last.size)
        if len(done) == 2 or not self.adapter.can_overfit():
            return loss
        # Trees differ between any two fits, even on all rows, and that is no loss. It
        # is the same in every pair of trials, so it cancels in their difference.
        fall = skill.disagreement(done[-3].scored, before.scored) - latest
        without_it = curve.after_gaining(fall, done[-3].size, last.size)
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

    def choose_all_rows(self, reason: str) -> ChosenSize:
        """End the search without a sample."""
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
