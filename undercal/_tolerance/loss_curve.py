"""Estimate from the trials how much skill a sample of any size loses.

Two fits on different draws disagree by about the sum of what each loses against a fit
on all rows, and that loss falls with the size in a known way. See docs/methods.md.
"""

from dataclasses import dataclass

import numpy as np

from .._core import skill
from .._wrapped.policy import can_overfit
from .trials import Trials

# How fast the loss falls with the size. In theory the power is 1, but rare regions of
# the features fill up late, above all under uniform sampling.
_POWER, _SLOW_POWER = 0.85, 0.7
_POWER_BY_LEVEL = 1.2  # most of the loss is from levels without a majority row
# At least this share of two trials' disagreement counts as a loss, however noisy the
# base seems by itself.
_LEAST_REAL_SHARE = 0.2
# A trial is credited with at least this share of the skill that its probabilities
# claim, since a few held-out events can show far less by chance.
_LEAST_SHOWN = 0.25


@dataclass(frozen=True)
class LossCurve:
    """The loss at each size: ``scale * (1 / size - 1 / n_rows) ** power``."""

    n_rows: int
    power: float
    scale: float = 1.0

    def at(self, size: int) -> float:
        """Return the loss at a size."""
        return self.scale * max(1 / size - 1 / self.n_rows, 0) ** self.power

    def through(self, loss: float, *sizes: int) -> "LossCurve":
        """Return the curve whose losses at these sizes add up to `loss`."""
        scale = self.scale * loss / sum(self.at(size) for size in sizes)
        return LossCurve(self.n_rows, self.power, max(scale, 1e-12))

    def after_gaining(self, gained: float, smaller: int, larger: int) -> float:
        """Return the loss that is left, if the step between two sizes gained this."""
        return gained * self.at(larger) / (self.at(smaller) - self.at(larger))

    def size_for(self, loss: float) -> int:
        """Return the smallest size whose loss is at most `loss`."""
        inverse = (loss / self.scale) ** (1 / self.power) + 1 / self.n_rows
        return int(np.ceil(1 / inverse))


def estimate_curve(trials: Trials) -> LossCurve:
    """Return the loss at each size as a share of the skill, from the latest trials."""
    last = trials.done[-1]
    curve = LossCurve(int(trials.counts.max()), _power(trials))
    loss = _loss_from_noise(trials, curve)

    # Where the signal is weak, noise inflates what a trial's probabilities claim.
    claimed = skill.claimed_skill(last.scored, trials.prior)
    shown = skill.measured_skill(last.scored, trials.prior).value + loss
    on_all_rows = np.clip(shown, _LEAST_SHOWN * claimed, claimed)
    has_learnt = on_all_rows > 1e-9 * trials.prior.min()  # if not, more rows may help
    return curve.through(min(loss / on_all_rows, 1) if has_learnt else 1, last.size)


def _loss_from_noise(trials: Trials, curve: LossCurve) -> float:
    """Return the log loss that the noise of its draw adds to the last trial."""
    *earlier, before, last = trials.done
    latest = skill.disagreement(before.scored, last.scored)
    loss = curve.through(latest, before.size, last.size).at(last.size)
    if not (earlier and can_overfit(trials.adapter)):
        return loss
    # Trees differ between any two fits, even on all rows, and that is no loss. It is
    # the same in every pair of trials, so it cancels in the difference of two pairs.
    fall = skill.disagreement(earlier[-1].scored, before.scored) - latest
    without_it = curve.after_gaining(fall, earlier[-1].size, last.size)
    return float(np.clip(without_it, _LEAST_REAL_SHARE * loss, loss))


def _power(trials: Trials) -> float:
    kind = trials.plan.method.kind
    if kind == "level":
        return _POWER_BY_LEVEL
    return _POWER if kind == "pilot" or not can_overfit(trials.adapter) else _SLOW_POWER
