"""A threshold from costs."""

from typing import Any

from numpy.typing import ArrayLike

from ._data.numbers import check_non_negative


def bayes_threshold(cost_fp: ArrayLike, cost_fn: ArrayLike) -> Any:
    """Return the probability above which acting costs less than not acting.

    Acting on a row whose event has probability p costs ``(1 - p) * cost_fp`` on
    average, and leaving it costs ``p * cost_fn``. They are equal at
    ``cost_fp / (cost_fp + cost_fn)``.

    Parameters
    ----------
    cost_fp : float or array-like of shape (n_samples,)
        What a false alarm costs, over and above rightly leaving the row alone.
    cost_fn : float or array-like of shape (n_samples,)
        What a missed event costs, over and above catching it.

    Returns
    -------
    threshold : float or ndarray of shape (n_samples,)
        A float suits the estimators' `threshold`. Compare an array with the rare
        class's column of `predict_proba`.

    Examples
    --------
    >>> from undercal import bayes_threshold
    >>> bayes_threshold(cost_fp=5, cost_fn=495)
    0.01
    >>> bayes_threshold(cost_fp=5, cost_fn=[15, 95, 4995])
    array([0.25 , 0.05 , 0.001])
    """
    false_alarm = check_non_negative(cost_fp, "cost_fp")
    miss = check_non_negative(cost_fn, "cost_fn")
    shapes = {false_alarm.shape, miss.shape} - {()}
    if len(shapes) > 1 or max(false_alarm.ndim, miss.ndim) > 1:
        raise ValueError(
            "cost_fp and cost_fn must be numbers, or 1-D arrays of the same length; "
            f"got shapes {false_alarm.shape} and {miss.shape}."
        )
    total = false_alarm + miss
    if not total.all():
        raise ValueError(
            f"cost_fp and cost_fn are both zero in {(total == 0).sum()} case(s), "
            "where no threshold is better than another. Make one cost positive."
        )
    threshold = false_alarm / total
    return threshold if shapes else float(threshold)
