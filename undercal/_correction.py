"""The correction: divide by the share beta kept of each class, and renormalise.

"Logs" are (n, k) logarithms of the classes' probabilities, up to a constant in each
row. In logs the correction is a subtraction.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._data import Floats
from ._data.numbers import check_probabilities, check_rows_sum_to_one, check_shares

# Below exp(-36) a probability vanishes when it is subtracted from 1 in float64.
_RESOLVED_LOG = -36.0
_SMALLEST = float(np.finfo(np.float64).smallest_subnormal)


def correct_proba(p_s: ArrayLike, beta: ArrayLike) -> Any:
    """Turn probabilities learnt on an undersampled set into the population's.

    For two classes, ``p = beta * p_s / (beta * p_s + (1 - p_s))``. In general, each
    class's probability is divided by the share of its rows that was kept, and the
    results are scaled to sum to 1.

    Parameters
    ----------
    p_s : float or array-like of shape (n_samples,) or (n_samples, n_classes)
        Probabilities of the rare class, or of every class.
    beta : float or array-like
        Shares kept, in (0, 1]. For rare-class probabilities: the share of majority
        rows, one for all rows or one per row. For a 2-D `p_s`: one per column.

    Returns
    -------
    p : float or ndarray of float64
        Corrected probabilities, in the shape of `p_s`.

    See Also
    --------
    undersampled_proba : The inverse.

    Notes
    -----
    A model's `beta_` and `class_beta_` fit here only if it sampled uniformly. Guided
    sampling keeps each row at a rate of its own, of which they are the mean.

    References
    ----------
    Dal Pozzolo, Caelen, Johnson and Bontempi, "Calibrating Probability with
    Undersampling for Unbalanced Classification", 2015.

    Examples
    --------
    >>> from undercal import correct_proba
    >>> correct_proba([0.0, 0.5, 1.0], beta=0.25)
    array([0. , 0.2, 1. ])
    >>> correct_proba([[0.5, 0.5]], beta=[0.25, 1.0])
    array([[0.8, 0.2]])
    """
    proba, beta = _check_arguments(p_s, beta, "p_s")
    if proba.ndim == 2:
        return correct(proba, beta)
    # Written as a / (a + b), the result cannot round to more than 1.
    rare = beta * proba
    return rare / (rare + (1 - proba))


def undersampled_proba(p: ArrayLike, beta: ArrayLike) -> Any:
    """Turn the population's probabilities into those of an undersampled set.

    For two classes, ``p_s = p / (p + beta * (1 - p))``. Use it to carry a threshold
    over to a model that is not corrected.

    Parameters
    ----------
    p : float or array-like of shape (n_samples,) or (n_samples, n_classes)
        Probabilities of the rare class, or of every class.
    beta : float or array-like
        Shares kept, as in :func:`correct_proba`.

    Returns
    -------
    p_s : float or ndarray of float64
        Probabilities in the undersampled set, in the shape of `p`.

    Examples
    --------
    >>> from undercal import undersampled_proba
    >>> undersampled_proba([0.0, 0.2, 1.0], beta=0.25)
    array([0. , 0.5, 1. ])
    """
    proba, beta = _check_arguments(p, beta, "p")
    if proba.ndim == 2:
        return reweight(proba, beta)
    return proba / (proba + beta * (1 - proba))


def _check_arguments(
    values: ArrayLike, beta: ArrayLike, name: str
) -> tuple[Floats, Floats]:
    proba = check_probabilities(values, name)
    beta = check_shares(beta, "beta")
    if proba.ndim > 2:
        raise ValueError(f"{name} must be 1-D or 2-D; got shape {proba.shape}.")
    if proba.ndim == 2:
        if beta.shape != proba.shape[1:]:
            raise ValueError(
                f"{name} has {proba.shape[1]} columns, so beta needs one share per "
                f"class, such as [0.01, 1.0]; got shape {beta.shape}. To use a single "
                "beta, pass the rare class's column alone."
            )
        check_rows_sum_to_one(proba, name)
    elif beta.ndim > 1 or (beta.ndim and proba.ndim and beta.shape != proba.shape):
        raise ValueError(
            f"beta must be one number, or one per row of {name}; got shape "
            f"{beta.shape} for {name} of shape {proba.shape}."
        )
    return proba, beta


def correct(proba: Floats, beta: Floats) -> Floats:
    """Correct (n, k) probabilities for k rates, or for k rates per row. No checks."""
    # Factors of at most 1 cannot overflow, however small a rate is.
    return reweight(proba, beta.min(axis=-1, keepdims=True) / beta)


def reweight(proba: Floats, factors: Floats) -> Floats:
    """Multiply by k factors, or by k per row, and renormalise."""
    # NumPy is slow along a short last axis, so the classes go first.
    scaled = np.multiply(proba.T, np.atleast_2d(factors).T, order="C")
    result = np.empty(proba.shape)
    np.divide(scaled, scaled.sum(axis=0), out=result.T)
    return result


def to_logs(proba: Floats) -> Floats:
    """Return logarithms, with ``-inf`` for 0."""
    with np.errstate(divide="ignore"):
        return np.log(proba)


def normalise(logs: Floats) -> Floats:
    """Turn logs into log-probabilities."""
    shifted = _below_largest(logs)
    return (shifted - np.log(np.exp(shifted).sum(axis=0))).T


def to_proba(logs: Floats) -> Floats:
    """Turn logs into probabilities."""
    odds = np.exp(_below_largest(logs))
    return np.ascontiguousarray((odds / odds.sum(axis=0)).T)


def _below_largest(logs: Floats) -> Floats:
    """Return (k, n) logs, less the largest of each row.

    SciPy's softmax does the same job, but its overhead is most of the time for one row.
    """
    by_class = np.ascontiguousarray(logs.T)
    return by_class - by_class.max(axis=0)


def squeeze(log_proba: Floats) -> Floats:
    """Compress log-probabilities below -36, so that 0 maps to about -42.6.

    Clipping would tie rows that differ. An exact log would put a tree's zeros so far
    out that an even grid of thresholds would step over every useful value.
    """
    log = np.maximum(log_proba, np.log(_SMALLEST))
    far = log < _RESOLVED_LOG
    log[far] = _RESOLVED_LOG - np.log1p(_RESOLVED_LOG - log[far])
    return log


def against_rest(logs: Floats) -> Floats:
    """Return each class's log-odds against all the others."""
    # The others are summed from both sides, since subtracting would lose digits.
    before, after = np.full((2, *logs.shape), -np.inf)
    before[:, 1:] = np.logaddexp.accumulate(logs[:, :-1], axis=1)
    after[:, :-1] = np.logaddexp.accumulate(logs[:, :0:-1], axis=1)[:, ::-1]
    return logs - np.logaddexp(before, after)
