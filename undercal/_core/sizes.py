"""What `sampling_strategy`, `beta` and `prevalence` mean for given classes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import by_class, event_class, is_standard
from .._data.numbers import check_shares, is_count, is_number
from .._data.types import Classes, Floats, Ints, Shares, Strategy

_NAMED = ("auto", "majority", "not minority", "not majority", "all")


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
    omitted = np.isnan(shares)
    if len(classes) == 2:
        shares[omitted] = 1 - shares[~omitted].sum()
    elif omitted.any():
        raise ValueError(
            f"prevalence lacks {classes[omitted].tolist()}. With more than two classes "
            "give every label a share, so that they sum to 1."
        )
    if abs(shares.sum() - 1) > 1e-6 or not shares.all():
        raise ValueError(
            "prevalence must give every class a share above 0, and the shares must sum "
            f"to 1; got {prevalence!r}."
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
