"""Measures of calibration. None of them uses bins."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.isotonic import isotonic_regression
from sklearn.utils import Bunch

from .._core.logistic import fit_logistic, of_two_classes
from .._data.types import Floats, Label
from ._inputs import read_outcomes

_EPS = np.finfo(np.float64).eps  # where scikit-learn's log_loss clips
_COMPONENTS = ("score", "miscalibration", "discrimination", "uncertainty")


class _Parts(Bunch):
    """A Bunch that a scorer can multiply by its sign."""

    def __rmul__(self, sign: float) -> "_Parts":
        return _Parts(**{name: sign * value for name, value in self.items()})


def expected_observed_ratio(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float:
    """Return the number of events predicted, divided by the number that happened.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Binary labels, with at least one event.
    y_proba : array-like of shape (n_samples,) or (n_samples, 2)
        Probabilities of the positive class, or of both classes in sorted order.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights, such as those of :func:`sampling_weights`.
    pos_label : label, default=None
        The event. It defaults to the greater label, and is required for strings.

    Returns
    -------
    ratio : float
        1 is right, and above 1 is too high. Its relative noise is about one over the
        square root of the number of events.

    Examples
    --------
    >>> from undercal.metrics import expected_observed_ratio
    >>> expected_observed_ratio([0, 0, 0, 1], [0.25, 0.5, 0.5, 0.75])
    2.0
    """
    events, proba, weights = read_outcomes(y_true, y_proba, sample_weight, pos_label)
    if not events.any():
        raise ValueError(
            "y_true holds no event with any weight, so the ratio is undefined. Use "
            "more rows, or a stratified split."
        )
    return float(weights @ proba / (weights @ events))


def calibration_intercept(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float:
    """Return a in the logistic regression ``logit P(event) = a + logit(y_proba)``.

    This is calibration-in-the-large: the slope is held at 1. Probabilities are clipped
    to log-odds of ±36.

    Parameters
    ----------
    y_true, y_proba, sample_weight, pos_label
        As in :func:`expected_observed_ratio`.

    Returns
    -------
    intercept : float
        0 is right, and below 0 means that probabilities are too high. It is infinite if
        `y_true` holds one class only.

    Examples
    --------
    Odds of 1 to 1 where they should be 1 to 3:

    >>> from undercal.metrics import calibration_intercept
    >>> round(calibration_intercept([0, 0, 0, 1], [0.5] * 4), 4)  # log(1 / 3)
    -1.0986
    """
    events, proba, weights = read_outcomes(y_true, y_proba, sample_weight, pos_label)
    if np.ptp(events) == 0:
        return np.inf if events[0] else -np.inf
    z, rate = logit(np.clip(proba, _EPS, 1 - _EPS)), np.average(events, weights=weights)
    # The likelihood is greatest where the predicted total is the observed one.
    return brentq(
        lambda a: np.average(expit(z + a), weights=weights) - rate,
        logit(rate) - z.max() - 1,
        logit(rate) - z.min() + 1,
    )


def calibration_slope(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float:
    """Return b in the logistic regression ``logit P(event) = a + b * logit(y_proba)``.

    Probabilities are clipped to log-odds of ±36, so one event that was given exactly 0
    lowers the slope a good deal.

    Parameters
    ----------
    y_true, y_proba, sample_weight, pos_label
        As in :func:`expected_observed_ratio`. Both classes must occur.

    Returns
    -------
    slope : float
        1 is right; below 1 is overconfident, and above 1 underconfident. It is infinite
        if the probabilities separate the classes perfectly.

    Examples
    --------
    Forecasts of 1 in 10 and 9 in 10 that come true 1 and 3 times in 4:

    >>> from undercal.metrics import calibration_slope
    >>> round(calibration_slope([0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.9] * 4), 6)
    0.5
    """
    events, proba, weights = read_outcomes(y_true, y_proba, sample_weight, pos_label)
    z = logit(np.clip(proba, _EPS, 1 - _EPS))
    if np.ptp(events) == 0 or np.ptp(z) == 0:
        raise ValueError(
            "A slope needs both classes in y_true, and y_proba that is not constant. "
            "For a single forecast, use expected_observed_ratio."
        )
    with_event, without = z[events == 1], z[events == 0]
    if with_event.min() >= without.max():
        return np.inf
    if with_event.max() <= without.min():
        return -np.inf
    features = of_two_classes(z[None] / z.std())
    fitted = fit_logistic(features, events.astype(np.intp), weights / weights.mean())
    return float(fitted.coef[0] / z.std())


def score_decomposition(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    loss: str = "brier",
    component: str | None = None,
) -> Any:
    """Split a loss: ``score = miscalibration - discrimination + uncertainty``.

    Uncertainty is the loss of always predicting the event rate. Isotonic regression of
    the outcomes on `y_proba` gives the best forecast with the same ranking:
    miscalibration is what it gains over `y_proba`, and discrimination what it gains
    over the event rate.

    Parameters
    ----------
    y_true, y_proba, sample_weight, pos_label
        As in :func:`expected_observed_ratio`.
    loss : {"brier", "log_loss"}, default="brier"
        The loss to split.
    component : str, default=None
        Return only this part, as a float, to select models on it. Without it, a scorer
        made of this function gives ``cross_validate`` all four parts.

    Returns
    -------
    parts : Bunch or float
        `score`, `miscalibration`, `discrimination` and `uncertainty`, as keys and as
        attributes.

    References
    ----------
    Dimitriadis, Gneiting and Jordan, "Stable reliability diagrams for probabilistic
    classifiers", 2021.

    Examples
    --------
    >>> from undercal.metrics import score_decomposition
    >>> parts = score_decomposition([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75])
    >>> parts.miscalibration, parts.discrimination, parts.uncertainty
    (0.0625, 0.25, 0.25)
    """
    if loss not in ("brier", "log_loss"):
        raise ValueError(f"loss must be 'brier' or 'log_loss'; got {loss!r}.")
    if component is not None and component not in _COMPONENTS:
        raise ValueError(
            f"component must be None or in {_COMPONENTS}; got {component!r}."
        )
    events, proba, weights = read_outcomes(y_true, y_proba, sample_weight, pos_label)

    # Equal forecasts must get equal recalibrated values, so they are pooled first.
    forecasts, group = np.unique(proba, return_inverse=True)
    totals = np.bincount(group, weights)
    rates = np.bincount(group, weights * events) / totals

    def mean_loss(p: Floats | float) -> float:
        if loss == "brier":
            losses = rates * (1 - p) ** 2 + (1 - rates) * p**2
        else:
            p = np.clip(p, _EPS, 1 - _EPS)
            losses = -rates * np.log(p) - (1 - rates) * np.log1p(-p)
        return float(np.average(losses, weights=totals))

    score = mean_loss(forecasts)
    best = mean_loss(isotonic_regression(rates, sample_weight=totals))
    uncertainty = mean_loss(np.average(rates, weights=totals))
    parts = _Parts(
        score=score,
        miscalibration=max(score - best, 0.0),  # rounding alone can go below 0
        discrimination=max(uncertainty - best, 0.0),
        uncertainty=uncertainty,
    )
    return parts if component is None else parts[component]
