"""Checks of the numbers that users pass: probabilities, shares and weights."""

from numbers import Integral, Real
from typing import TypeGuard

import numpy as np

from .types import Floats, Mask


def is_number(value: object) -> TypeGuard[float]:
    """Tell whether `value` is a real number; booleans do not count."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_count(value: object, minimum: int) -> TypeGuard[int]:
    """Tell whether `value` is an integer of at least `minimum`."""
    if isinstance(value, bool):
        return False
    return isinstance(value, Integral) and int(value) >= minimum


def check_count(value: object, name: str, minimum: int) -> None:
    """Refuse anything but an integer of at least `minimum`."""
    if not is_count(value, minimum):
        raise ValueError(
            f"{name} must be an integer of at least {minimum}; got {value!r}."
        )


def check_fraction(value: object, name: str) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (is_number(value) and 0 < value < 1):
        raise ValueError(f"{name} must be a number in (0, 1); got {value!r}.")


def as_floats(values: object, name: str) -> Floats:
    """Return `values` as a float64 array, without a copy if it is one already."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"{name} must hold numbers only, with none missing; got {values!r:.80}."
    )


def check_probabilities(values: object, name: str) -> Floats:
    """Return `values` as floats in [0, 1]."""
    array = as_floats(values, name)
    _require(array, (array >= 0) & (array <= 1), f"{name} must be in [0, 1]")
    return array


def check_shares(values: object, name: str) -> Floats:
    """Return `values` as floats in (0, 1]."""
    array = as_floats(values, name)
    rule = f"{name} must be in (0, 1], such as 0.01 for one row in a hundred"
    _require(array, (array > 0) & (array <= 1), rule)
    return array


def check_non_negative(values: object, name: str) -> Floats:
    """Return `values` as finite floats of at least 0."""
    array = as_floats(values, name)
    rule = f"{name} must be finite and not negative"
    _require(array, (array >= 0) & (array < np.inf), rule)
    return array


def check_weights(values: object, n_rows: int) -> Floats:
    """Return one usable weight per row."""
    weights = check_non_negative(values, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value per row, shape ({n_rows},); got "
            f"shape {weights.shape}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; some must be positive.")
    return weights


def check_rows_sum_to_one(proba: Floats, name: str) -> None:
    """Refuse a table whose rows are not distributions over the classes."""
    totals = proba.sum(axis=1)
    # Loose enough for float32 and for probabilities stored to four decimals.
    rule = f"Each row of a 2-D {name} must sum to 1 (one column per class)"
    _require(totals, np.abs(totals - 1) <= 1e-3, rule)


def _require(array: Floats, valid: Mask, rule: str) -> None:
    if not valid.all():
        bad = array[~valid]
        others = f" and {bad.size - 1:,} more such" if bad.size > 1 else ""
        first = "NaN" if np.isnan(bad[0]) else bad[0]
        raise ValueError(f"{rule}; got {first}{others}.")
