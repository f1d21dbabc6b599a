"""Turn probabilities into decisions, by a threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._compat import are_labels_recoded
from .._data import Classes, Floats, Ints, Threshold
from .._data.labels import by_class, rarest
from .._data.numbers import check_non_negative, is_number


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


def check_threshold(threshold: Threshold, classes: Classes) -> None:
    """Refuse a `threshold` that means nothing for these classes."""
    if threshold is None or (isinstance(threshold, str) and threshold == "prior"):
        return
    cuts = list(threshold.values()) if isinstance(threshold, Mapping) else [threshold]
    if not (len(cuts) == 1 and is_number(cuts[0]) and 0 <= cuts[0] <= 1):
        raise ValueError(
            "threshold must be None, 'prior', one probability in [0, 1], or "
            f"{{label: probability}} for one label; got {threshold!r:.80}."
        )
    if isinstance(threshold, Mapping):
        if not are_labels_recoded():  # if they are, `predict` is not called
            by_class(threshold, classes, classes, "threshold")
    elif len(classes) > 2:
        raise ValueError(
            f"threshold={threshold!r} needs two classes, and y has {len(classes)}. Use "
            "threshold={label: probability}, 'prior' or None."
        )


def named_cut(
    threshold: Threshold, classes: Classes, prior: Floats | None
) -> tuple[int, float] | None:
    """Return the column that a numeric threshold speaks of, and the probability."""
    check_threshold(threshold, classes)
    if isinstance(threshold, Mapping):
        ((label, cut),) = threshold.items()
        return classes.tolist().index(label), cut
    if threshold is None:
        return None
    if prior is None:
        raise ValueError(
            f"threshold={threshold!r} needs the class shares, and the model was fitted "
            "without labels. Use threshold={label: probability}, or pass y to fit."
        )
    return None if isinstance(threshold, str) else (rarest(prior), threshold)


def decide(
    proba: Floats, classes: Classes, prior: Floats | None, threshold: Threshold
) -> Ints:
    """Return the column of the class to predict for each row."""
    named = named_cut(threshold, classes, prior)
    if named:
        column, cut = named
        others = np.where(np.arange(len(classes)) == column, -1, proba)
        return np.where(proba[:, column] >= cut, column, others.argmax(axis=1))
    if threshold is None or prior is None:
        return proba.argmax(axis=1)
    # Votes of trees and neighbours tie exactly. The first class wins a tie, as in the
    # base's own predict, and rounding in the correction must not change that.
    lift = np.divide(proba, prior, np.zeros(proba.shape), where=prior > 0)
    return (lift >= lift.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
