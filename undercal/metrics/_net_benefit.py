"""What acting on a model is worth, at each threshold."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.numbers import check_probabilities
from .._data.types import Floats, Label
from ._inputs import read_outcomes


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
