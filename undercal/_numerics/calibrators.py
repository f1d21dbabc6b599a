"""The one calibrator, and how it is fitted to held-out scores.

It is a sigmoid, which is a straight line in the log-odds. With more classes that is
temperature scaling with intercepts. It may bound the base's scores first, and may bend
the result afterwards. The derivations are in docs/methods.md.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._correction import normalise
from .._data import Floats
from .bends import Bend, apply_bends
from .logistic import fit_intercepts, fit_logistic
from .scores import Scores

METHODS = ("sigmoid", "spline", "isotonic")
# What may be added to the probabilities before their logarithm, to bound the log-odds.
EPSILONS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-9)
# A calibration must gain this much log-likelihood, with events at a weight of 1. Chance
# gives a sound base as much in about 1% of fits.
_LEAST_GAIN = 6
_SHARE_FOR_BOUNDS = 0.15  # of the skill; a bounded sigmoid fits into no plain model
_LEAST_SPREAD = 0.02  # the standard deviation that log-odds keep, to rank the rows


@dataclass(frozen=True)
class Calibrator:
    """``slope * (log(p_s + epsilon) - log(beta)) + intercepts``, and then any bends."""

    slope: float
    intercepts: Floats
    epsilon: float | None = None  # None takes the base's logs as they are
    bends: tuple[Bend, ...] = ()

    @property
    def is_straight(self) -> bool:
        """Whether it is linear in the base's logs, and so fits into a plain model."""
        return self.epsilon is None and not self.bends

    @property
    def method(self) -> str:
        """Its name among the `METHODS`."""
        if not self.bends:
            return "sigmoid"
        return "spline" if self.bends[0].sigmoid_share is None else "isotonic"

    def __call__(self, logs: Floats, beta: Floats) -> Floats:
        """Calibrate logs on the scale of the sample, so that the formula follows."""
        log_beta = np.log(beta)
        logs = self.slope * (bounded(logs, self.epsilon) - log_beta) + self.intercepts
        return (apply_bends(self.bends, logs) if self.bends else logs) + log_beta


def calibrated(scores: Scores, calibrator: Calibrator | None) -> Scores:
    """Return the rows as the calibrated model scores them."""
    if calibrator is None:
        return scores
    return replace(scores, logs=normalise(calibrator(scores.logs, scores.beta)))


def gains_clearly(before: Scores, after: Scores, noise: float, share: float) -> bool:
    """Tell whether a fit to these rows has gained more than chance, and this share."""
    gain = before.loss() - after.loss()
    return gain > max(_LEAST_GAIN * noise, share * (after.null_loss() - after.loss()))


def refit_intercepts(calibrator: Calibrator, scores: Scores) -> Calibrator:
    """Move the level, so that these rows' probabilities add up to their counts."""
    logs = calibrator(scores.logs, scores.beta) - np.log(scores.beta) + scores.offsets
    shift = fit_intercepts(logs, scores.codes, scores.weights)
    if not calibrator.bends:
        return replace(calibrator, intercepts=calibrator.intercepts + shift)
    (bend,) = calibrator.bends  # a spline for two classes, which must stay in place
    values = bend.values + shift[bend.column] - shift[1 - bend.column]
    return replace(calibrator, bends=(replace(bend, values=values),))


def fit_sigmoid(
    scores: Scores, epsilon: float | None, most_slope: float = np.inf
) -> Calibrator:
    """Minimise the log loss of rows whose events have a weight of about 1."""
    logs = bounded(scores.logs, epsilon) - np.log(scores.beta)
    centred = logs - logs.mean(axis=0)
    spread = 2 * (centred - centred.mean(axis=1, keepdims=True)).std() + 1e-12
    least_slope = min(_LEAST_SPREAD / spread, most_slope / 2, 0.5)
    # The penalty weighs about as much as one event. It matters only where the rows
    # cannot decide, as when the classes are separable.
    (slope,), intercepts = fit_logistic(
        logs[None],
        scores.codes,
        scores.weights,
        offsets=scores.offsets,
        penalty=1.0,
        centre=1.0,
        bounds=(least_slope, most_slope),
    )
    return Calibrator(float(slope), intercepts, epsilon)


def possible_epsilons(scores: Scores) -> list[float | None]:
    """List the bounds to try. With exact zeros, they start at a third of one vote.

    A row with no vote is not much safer than a row with one vote, but a few held-out
    events may fail to show that.
    """
    if not scores.has_exact_zeros():
        return list(EPSILONS)
    smallest = np.exp(scores.logs.min(axis=1))
    one_vote = np.quantile(smallest[smallest > 0], 0.05) if smallest.any() else 1
    least = float(max(one_vote / 3, EPSILONS[-1]))
    return [*(each for each in EPSILONS if each > least), least]


def best_sigmoid(
    scores: Scores, epsilons: list[float | None], most_slope: float = np.inf
) -> Calibrator:
    """Fit a sigmoid for each bound. One without any wins unless it is clearly worse."""
    sigmoids = {each: fit_sigmoid(scores, each, most_slope) for each in epsilons}
    results = {each: calibrated(scores, sigmoids[each]) for each in epsilons}
    best = min(results, key=lambda each: results[each].loss())
    if None in sigmoids and not gains_clearly(
        results[None], results[best], 1 / 3, _SHARE_FOR_BOUNDS
    ):
        return sigmoids[None]
    return sigmoids[best]


def bounded(logs: Floats, epsilon: float | None) -> Floats:
    """Add epsilon, if there is one, to the probabilities whose logs these are."""
    return logs if epsilon is None else np.log(np.exp(logs) + epsilon)
