"""Draws in which each row has a chance of its own."""

import numpy as np

from .._data.types import Floats, Ints


def proportional_chances(measure: Floats, size: int) -> Floats:
    """Return chances ``min(1, c * measure)`` that add up to `size`, if any can."""
    if size >= np.count_nonzero(measure):
        return (measure > 0).astype(np.float64)
    largest = np.sort(np.partition(measure, -size)[-size:])[::-1]
    # Find c for each number of rows that might have chance 1. The right one is the
    # first that pushes no further row above 1.
    smaller = measure[measure < largest[-1]].sum()
    ties = np.count_nonzero(measure == largest[-1]) - np.sum(largest == largest[-1])
    rest = smaller + ties * largest[-1] + np.cumsum(largest[::-1])[::-1]
    scales = (size - np.arange(size)) / rest
    return np.minimum(1, scales[np.argmax(scales * largest <= 1)] * measure)


def systematic(chances: Floats, start: float) -> Ints:
    """Lay the chances end to end, and take the row under each whole step from `start`.

    With `start` uniform in [0, 1), each row keeps its own chance, none comes twice, and
    the size is exact.
    """
    steps = start + np.arange(round(chances.sum()))
    return np.searchsorted(np.cumsum(chances)[:-1], steps, "right")
