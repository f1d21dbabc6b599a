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
# A calibration must gain this much log-likelihood, with events at a weight of 1, and
# this share of the skill. Chance gives a sound base as much in about 1% of fits.
_LEAST_GAIN, LEAST_SHARE = 6, 0.03
# A trial's larger steps make a booster overconfident, so there it must gain more.
LEAST_SHARE_IN_A_TRIAL = 0.15
WRONG_TOTAL = 1.3  # a total that is off by this factor is mended, whatever the gain
_LEAST_D2 = 0.002  # any gain in D² above this counts, where the formula has no skill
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


def choose_calibrator(
    by_folds: Scores,
    by_model: Scores,
    *,
    are_alike: bool,
    epsilons: list[float | None],
    most_slope: float = np.inf,
    is_needed: bool = False,
    least_share: float = LEAST_SHARE,
) -> tuple[Calibrator | None, str]:
    """Take the slope from the folds and the level from the model, and test the result.

    `by_model` has the kept model's scores for the rows that it never saw, and the
    folds' for the rest. `are_alike` says that both sets come from the same population.
    With `is_needed`, the sigmoid is not tested. The result is any sigmoid, and why.
    """
    tested = by_model if are_alike else by_folds
    before = tested.condensed()
    sigmoid = best_sigmoid(before, epsilons, most_slope)
    # The kept model may go wrong where the folds' models do not. But it may also differ
    # from them in level, which would pass for a steep slope.
    if are_alike:
        slope = fit_sigmoid(by_folds.condensed(), sigmoid.epsilon).slope
        if slope < sigmoid.slope:
            sigmoid = refit_intercepts(replace(sigmoid, slope=slope), before)
    after, noise = calibrated(before, sigmoid), calibrated(tested, sigmoid).noise()
    if not are_alike:
        sigmoid = refit_intercepts(sigmoid, by_model.condensed())

    if by_model.has_certainty():
        return sigmoid, "the estimator gives probabilities of exactly 0 or 1"
    if is_needed:
        return sigmoid, "the estimator's settings are known to overfit"
    if gains_clearly(before, after, noise, least_share):
        return sigmoid, "a sigmoid clearly lowers the held-out log loss"
    if by_model.is_off(WRONG_TOTAL):
        total = by_model.total()
        return sigmoid, f"the formula alone predicts {total:.2f} times the events"
    if before.d2() < 0 and after.d2() - before.d2() > _LEAST_D2:
        return sigmoid, "the formula alone is worse than the class shares"
    return None, "held-out rows show no clear gain from a calibration"


def gains_clearly(before: Scores, after: Scores, noise: float, share: float) -> bool:
    """Tell whether a fit to these rows has gained more than chance, and this share."""
    gain = before.loss() - after.loss()
    return gain > max(_LEAST_GAIN * noise, share * (after.null_loss() - after.loss()))


def refit_intercepts(sigmoid: Calibrator, scores: Scores) -> Calibrator:
    """Move the intercepts, so that these rows' probabilities add up to their counts."""
    corrected = bounded(scores.logs, sigmoid.epsilon) - np.log(scores.beta)
    logs = sigmoid.slope * corrected + scores.offsets
    intercepts = fit_intercepts(logs, scores.codes, scores.weights)
    return replace(sigmoid, intercepts=intercepts)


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
    if not scores.has_certainty():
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
