"""Estimate from the trials how much skill a sample of any size loses."""

from dataclasses import replace

import numpy as np

from .._core import skill
from .._core.skill import LossCurve
from .._wrapped.policy import can_overfit
from .trials import Trials

# How fast the loss from noise falls with the size. In theory the power is 1, but rare
# regions of the features fill up late, above all under uniform sampling.
_POWER, _SLOW_POWER = 0.85, 0.7
_POWER_BY_LEVEL = 1.2  # most of the loss is from levels without a majority row
_BIAS_POWER = 0.5  # a bias that the trials share falls more slowly still
# At least this share of two trials' disagreement counts as a loss, however noisy the
# base seems by itself.
_LEAST_REAL_SHARE = 0.2
# A trial is credited with at least this share of the skill that its probabilities
# claim, since a few held-out events can show far less by chance.
_LEAST_SHOWN = 0.25


def estimate_curve(trials: Trials) -> LossCurve:
    """Return the loss at each size as a share of the skill, from the latest trials."""
    last = trials.done[-1]
    noise_curve = LossCurve(int(trials.counts.max()), _noise_power(trials))
    bias_curve = replace(noise_curve, power=_BIAS_POWER)
    from_noise = _loss_from_noise(trials, noise_curve)
    from_bias = _loss_from_bias(trials, bias_curve)

    unit = _skill_on_all_rows(trials, max(from_noise, from_bias))
    has_learnt = unit > 1e-9 * trials.prior.min()  # if not, it may with more rows
    loss = min(max(from_noise, from_bias) / unit, 1) if has_learnt else 1
    curve = noise_curve if from_noise >= from_bias else bias_curve
    return curve.through(loss, last.size)


def _noise_power(trials: Trials) -> float:
    if trials.plan.method.levels:
        return _POWER_BY_LEVEL
    is_guided = trials.plan.method.kind == "pilot"
    return _POWER if is_guided or not can_overfit(trials.adapter) else _SLOW_POWER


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


def _loss_from_bias(trials: Trials, curve: LossCurve) -> float:
    """Return a lower bound on the last trial's log loss from a bias that trials share.

    Such a bias does not show in their disagreement. It does show in the predicted
    number of events, or in what the larger trial has gained.
    """
    *_, before, last = trials.done
    from_total = skill.loss_from_total(last.scored, trials.prior)
    gained = skill.improvement(before.scored, last.scored, trials.prior).bound(-2)
    # Less noise alone would have gained about half of their disagreement.
    gained -= skill.disagreement(before.scored, last.scored) / 2
    return max(from_total, curve.after_gaining(gained, before.size, last.size))


def _skill_on_all_rows(trials: Trials, loss: float) -> float:
    """Return the skill that the last trial would have if it lost nothing."""
    scored = trials.done[-1].scored
    claimed = skill.claimed_skill(scored, trials.prior)
    # Where the signal is weak, noise inflates what a trial's probabilities claim.
    shown = skill.measured_skill(scored, trials.prior).value + loss
    return float(np.clip(shown, _LEAST_SHOWN * claimed, claimed))
