"""Read the numbers that users pass: probabilities, shares, weights and sizes."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from . import Classes, Floats, Ints, Mask, Shares, Strategy
from .labels import by_class, event_class, is_standard

_NAMED = ("auto", "majority", "not minority", "not majority", "all")


def is_number(value: object) -> TypeGuard[float]:
    """Tell whether `value` is a real number; booleans do not count."""
    return isinstance(value, Real) and not isinstance(value, bool)


def is_count(value: object, minimum: int) -> TypeGuard[int]:
    """Tell whether `value` is an integer of at least `minimum`."""
    return is_number(value) and isinstance(value, Integral) and value >= minimum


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


def is_default(sampling_strategy: object) -> bool:
    """Tell whether `sampling_strategy` was left at ``"auto"``."""
    return isinstance(sampling_strategy, str) and sampling_strategy == "auto"


def check_strategy(sampling_strategy: object, beta: Shares | None) -> None:
    """Refuse what is wrong whatever the data."""
    if beta is not None:
        if not is_default(sampling_strategy):
            raise ValueError(
                "beta and sampling_strategy both set the size of the sample; got "
                f"beta={beta!r} and sampling_strategy={sampling_strategy!r}. Give one."
            )
        check_share_option(beta, "beta")
    elif isinstance(sampling_strategy, Mapping):
        if not all(is_count(rows, 1) for rows in sampling_strategy.values()):
            raise ValueError(
                "A sampling_strategy dict gives the rows to keep, a whole number of at "
                f"least 1 per label; got {sampling_strategy!r}. For shares, use beta."
            )
    elif is_number(sampling_strategy):
        if not 0 < sampling_strategy <= 1:
            raise ValueError(
                "sampling_strategy is rare rows per majority row and must be in "
                f"(0, 1], such as 0.25 for 1:4; got {sampling_strategy!r}."
            )
    elif not (isinstance(sampling_strategy, str) and sampling_strategy in _NAMED):
        raise ValueError(
            f"sampling_strategy must be one of {_NAMED}, a ratio in (0, 1] or "
            f"{{label: rows}}; got {sampling_strategy!r}."
        )


def check_share_option(value: object, name: str) -> None:
    """Refuse anything but a share or ``{label: share}``."""
    shares = list(value.values()) if isinstance(value, Mapping) else [value]
    if not all(is_number(share) for share in shares):
        raise ValueError(
            f"{name} must be a number in (0, 1] or {{label: number}}; got {value!r}."
        )
    check_shares(shares, name)


def sample_sizes(
    classes: Classes,
    counts: Ints,
    sampling_strategy: Strategy,
    beta: Shares | None,
    *,
    largest: int | None = None,
    n_rare: int | None = None,
) -> Ints:
    """Return the rows to keep of each class: at least 1, and at most all.

    A segment of a table passes the whole table's `largest` class, and its own `n_rare`.
    """
    check_strategy(sampling_strategy, beta)
    largest = int(counts.argmax()) if largest is None else largest
    is_largest = np.arange(len(counts)) == largest
    n_rare = int(counts[event_class(counts)]) if n_rare is None else n_rare
    sizes: ArrayLike
    if isinstance(beta, Mapping):
        sizes = np.rint(counts * read_class_beta(classes, beta))
    elif beta is not None:
        sizes = np.where(is_largest, np.rint(counts * float(beta)), counts)
    elif isinstance(sampling_strategy, Mapping):
        sizes = by_class(sampling_strategy, classes, counts, "sampling_strategy")
    elif sampling_strategy == "majority":
        sizes = np.where(is_largest, n_rare, counts)
    elif sampling_strategy == "not majority":
        sizes = np.where(is_largest, counts, n_rare)
    elif isinstance(sampling_strategy, str):
        sizes = n_rare
    else:
        # Round down as imbalanced-learn does, except for rounding error alone:
        # 7 / 0.07 comes out as 99.99999999999999.
        exact = n_rare / float(sampling_strategy)
        sizes = np.floor(exact + min(exact * 1e-7, 1e-3))
    return np.clip(sizes, 1, counts).astype(np.intp)


def read_class_beta(classes: Classes, beta: Shares) -> Floats:
    """Return the share kept of each class, for rows that were downsampled already."""
    check_share_option(beta, "beta")
    if not isinstance(beta, Mapping):
        if beta == 1:  # nothing was downsampled, so no class needs naming
            return np.ones(len(classes))
        _require_standard_labels(classes, "beta", beta)
        return np.array([beta, 1], dtype=np.float64)
    shares = by_class(beta, classes, np.ones(len(classes)), "beta")
    return np.array(shares, dtype=np.float64)


def population_shares(classes: Classes, prevalence: Shares) -> Floats:
    """Return each class's share of the population."""
    check_share_option(prevalence, "prevalence")
    if isinstance(prevalence, Mapping):
        given = by_class(prevalence, classes, [np.nan] * len(classes), "prevalence")
    else:
        _require_standard_labels(classes, "prevalence", prevalence)
        given = [np.nan, prevalence]
    shares = np.array(given, dtype=np.float64)
    if len(classes) == 2:
        shares[np.isnan(shares)] = 1 - np.nansum(shares)
    if not (abs(shares.sum() - 1) <= 1e-6 and shares.all()):
        raise ValueError(
            f"prevalence must give each of the labels {classes.tolist()} a share above "
            f"0, and the shares must sum to 1; got {prevalence!r}."
        )
    return shares / shares.sum()


def _require_standard_labels(classes: Classes, name: str, value: object) -> None:
    if not is_standard(classes):
        raise ValueError(
            f"A bare {name}={value!r} needs 0/1, -1/1 or boolean labels; got "
            f"{classes.tolist()}. After downsampling, counts no longer tell which "
            "class is rare, so name the class with a dict: "
            f"{name}={{label: {value!r}}}."
        )
