"""From probabilities to decisions."""

from collections.abc import Mapping

import numpy as np

from .._data.labels import by_class, rarest
from .._data.numbers import is_number
from .._data.types import Classes, Floats, Ints, Threshold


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
    lift = proba / prior
    return (lift >= lift.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
