"""Measures of predicted probabilities. None of them uses bins."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.isotonic import isotonic_regression
from sklearn.utils import Bunch

from .._data import Floats, Label
from .._data.labels import read_labels
from .._data.numbers import check_probabilities, check_rows_sum_to_one, check_weights
from .._numerics.logistic import fit_intercepts, fit_logistic, of_two_classes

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
    logs = of_two_classes(logit(np.clip(proba, _EPS, 1 - _EPS)))
    return float(fit_intercepts(logs, events.astype(np.intp), weights)[1])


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
    return float(fitted[0][0] / z.std())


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


def net_benefit(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    thresholds: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> Floats | float:
    """Return the net benefit of acting on each row whose probability reaches t.

    It is ``(true positives - false positives * t / (1 - t)) / rows``: whoever acts
    from t upwards holds a false alarm to cost ``t / (1 - t)`` of a caught event.

    Parameters
    ----------
    y_true, y_proba
        As in :func:`expected_observed_ratio`.
    thresholds : float or array-like of shape (n_thresholds,)
        Probabilities in [0, 1).
    sample_weight : array-like of shape (n_samples,), default=None
        Case-control rows need those of :func:`sampling_weights`, since net benefit
        depends on the prevalence.
    pos_label : label, default=None
        The event. It defaults to the greater label, and is required for strings.

    Returns
    -------
    benefit : float or ndarray of shape (n_thresholds,)
        In caught events per row. Acting on none gives 0, and the most is the event
        rate.

    References
    ----------
    Vickers and Elkin, "Decision curve analysis: a novel method for evaluating
    prediction models", 2006.

    Examples
    --------
    >>> from undercal.metrics import net_benefit
    >>> net_benefit([0, 0, 0, 1], [0.1, 0.1, 0.3, 0.6], thresholds=[0.2, 0.5])
    array([0.1875, 0.25  ])
    """
    outcomes = read_outcomes(y_true, y_proba, sample_weight, pos_label)
    cuts = check_thresholds(thresholds)
    benefit = benefit_curve(*outcomes, cuts)
    return benefit if cuts.ndim else float(benefit)


def check_thresholds(thresholds: ArrayLike) -> Floats:
    """Return one or more probabilities below 1."""
    cuts = check_probabilities(thresholds, "thresholds")
    if cuts.ndim > 1 or not cuts.size or (cuts == 1).any():
        raise ValueError(
            "thresholds must be one or more probabilities in [0, 1), as a number or a "
            f"1-D array; got {thresholds!r:.80}."
        )
    return cuts


def benefit_curve(
    events: Floats, proba: Floats, weights: Floats, cuts: Floats
) -> Floats:
    """Return the net benefit at each cut. No checks."""
    order = np.argsort(-proba)
    n_flagged = np.searchsorted(-proba[order], -cuts, side="right")
    caught, false = (
        np.r_[0, np.cumsum((weights * kind)[order])][n_flagged]
        for kind in (events, 1 - events)
    )
    return (caught - false * cuts / (1 - cuts)) / weights.sum()


def read_outcomes(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: Label | None,
) -> tuple[Floats, Floats, Floats]:
    """Return events as 0 or 1, their probabilities, and weights above 0."""
    labels = read_labels(y_true, "y_true")
    classes, n_rows = labels.classes.tolist(), len(labels.codes)
    pos_label = positive_label(classes, pos_label)
    is_positive = np.array([label == pos_label for label in classes], dtype=np.float64)

    proba = check_probabilities(y_proba, "y_proba")
    # On a day without events, y_true lacks the positive class.
    columns = classes if pos_label in classes else [*classes, pos_label]
    if proba.shape == (n_rows, 2) and len(columns) == 2:
        check_rows_sum_to_one(proba, "y_proba")
        proba = proba[:, sorted(columns).index(pos_label)]
    if proba.shape != (n_rows,):
        raise ValueError(
            f"y_proba must hold the positive class's probability for each of the "
            f"{n_rows} rows of y_true; got shape {proba.shape}."
        )
    if sample_weight is None:
        return is_positive[labels.codes], proba, np.ones(n_rows)
    weights = check_weights(sample_weight, n_rows)
    used = weights > 0
    return is_positive[labels.codes[used]], proba[used], weights[used]


def positive_label(classes: list[Label], pos_label: Label | None) -> Label:
    """Return the event's label, or refuse labels that leave it open."""
    if len(classes) > 2:
        raise ValueError(
            f"y_true must be binary; it has the classes {classes}. Score one class at "
            "a time: pass y_true == label, and that class's probabilities."
        )
    if pos_label is not None:
        if len(classes) == 2 and pos_label not in classes:
            raise ValueError(
                f"pos_label={pos_label!r} is not among the labels {classes}."
            )
        return pos_label
    if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
        return 1
    if len(classes) == 1 or isinstance(classes[0], str):
        raise ValueError(
            f"y_true has the labels {classes}. Pass pos_label to say which of them "
            "y_proba is the probability of."
        )
    return classes[1]  # the column that scikit-learn's scorers pass
