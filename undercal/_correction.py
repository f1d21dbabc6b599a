"""The formula and its inverse, as public functions."""

from typing import Any

from numpy.typing import ArrayLike

from ._core.correction import correct, reweight
from ._data.numbers import check_probabilities, check_rows_sum_to_one, check_shares
from ._data.types import Floats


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
    proba, rates = _check_arguments(p_s, beta, "p_s")
    if proba.ndim == 2:
        return correct(proba, rates)
    # The denominator is the numerator plus something, so it cannot round below it.
    rare = rates * proba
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
    proba, rates = _check_arguments(p, beta, "p")
    if proba.ndim == 2:
        return reweight(proba, rates)
    return proba / (proba + rates * (1 - proba))


def _check_arguments(
    values: ArrayLike, beta: ArrayLike, name: str
) -> tuple[Floats, Floats]:
    proba = check_probabilities(values, name)
    rates = check_shares(beta, "beta")
    if proba.ndim > 2:
        raise ValueError(f"{name} must be 1-D or 2-D; got shape {proba.shape}.")
    if proba.ndim == 2:
        if rates.shape != proba.shape[1:]:
            raise ValueError(
                f"{name} has {proba.shape[1]} columns, so beta needs one share per "
                f"class, such as [0.01, 1.0]; got shape {rates.shape}. To use a single "
                "beta, pass the rare class's column alone."
            )
        check_rows_sum_to_one(proba, name)
    elif rates.ndim > 1 or (rates.ndim and proba.ndim and rates.shape != proba.shape):
        raise ValueError(
            f"beta must be one number, or one per row of {name}; got shape "
            f"{rates.shape} for {name} of shape {proba.shape}."
        )
    return proba, rates
