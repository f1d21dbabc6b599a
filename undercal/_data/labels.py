"""Read labels of any kind into sorted classes and one small integer per row.

scikit-learn has helpers for this, but they are slower on millions of rows.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from .._compat import are_labels_recoded
from .._warnings import warn
from . import Classes, Floats, Ints, Label, Table
from .containers import CHUNK_CELLS, library_of, refuse_lazy, spread, take_rows

# A smaller class, such as a mistyped label, is kept whole and sets no size.
FEW_ROWS = 30
FEWEST_ROWS = 10  # less than this can show nothing beyond chance


@dataclass(frozen=True)
class Labels:
    """Labels as positions in `classes`, with the rows of each class counted."""

    classes: Classes
    codes: Ints
    counts: Ints
    series: Table = None  # the pandas original, whose index a base may align with X

    def only(self, rows: Ints) -> "Labels":
        """Return the labels at these positions."""
        series = None if self.series is None else self.series.iloc[rows]
        codes = self.codes[rows]
        return Labels(self.classes, codes, self.count(codes), series)

    def as_given(self) -> Table:
        """Return the user's own values, in a pandas Series if they came in one."""
        series = self.series
        if series is not None and series.dtype != object:
            return series
        # One string object per class lets the base sort them many times faster.
        values = self.classes[self.codes]
        if series is None:
            return values
        return type(series)(values, series.index, values.dtype, series.name)

    def count(self, codes: Ints) -> Ints:
        """Count each class among `codes`; np.bincount would first widen them."""
        n_classes = len(self.classes)
        return np.array([np.count_nonzero(codes == code) for code in range(n_classes)])


def read_labels(y: Table, name: str = "y") -> Labels:
    """Check and encode labels without sorting them.

    One vectorised comparison settles the rows of the commonest class. Only the
    others, few in imbalanced data, are looked at one by one.
    """
    y = _as_column(y, name)
    n_rows = len(y)
    sample = np.asarray(take_rows(y, spread(n_rows, 101)))
    present = Counter(value for value in sample.tolist() if not is_missing(value))
    common = _check_label(present.most_common(1)[0][0], name) if present else None

    others, found = _unlike(y, common)
    values, inverse = _distinct(found)
    counted = Counter({common: n_rows - len(others)})
    for value, count in zip(values, np.bincount(inverse).tolist(), strict=True):
        counted[None if is_missing(value) else _check_label(value, name)] += count

    classes, counts = sort_classes(counted, name)
    if sample.dtype.kind == "U":  # the probed rows may lack the longest label
        widest = np.result_type(sample.dtype, classes.astype(str).dtype)
        classes = classes.astype(widest)
    elif sample.dtype.kind != "O" or classes.dtype.kind == "O":
        classes = classes.astype(sample.dtype)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.full(n_rows, code_of[common], dtype=np.min_scalar_type(len(classes)))
    codes[others] = np.array([code_of[each] for each in values], codes.dtype)[inverse]
    return Labels(classes, codes, counts, y if library_of(y) == "pandas" else None)


def class_totals(
    codes: Ints, weights: Floats, n_classes: int, power: int = 1
) -> Floats:
    """Sum the weights, or a power of them, over the rows of each class."""
    totals = np.zeros(n_classes + 1)  # the last code marks rows outside a subset
    for start in range(0, len(codes), CHUNK_CELLS // 8):  # np.bincount widens its input
        block = slice(start, start + CHUNK_CELLS // 8)
        totals += np.bincount(codes[block], weights[block] ** power, n_classes + 1)
    return totals[:-1]


def among(labels: Labels, classes: Classes, name: str) -> Labels:
    """Encode labels by classes that are known already, some of which may be absent."""
    known, found = classes.tolist(), labels.classes.tolist()
    unknown = [label for label in found if label not in known]
    if unknown:
        raise ValueError(
            f"{name} holds the labels {unknown}, which y lacks. Label these rows as "
            f"the training rows are labelled: {known}."
        )
    lookup = np.array([known.index(label) for label in found])
    counts = np.zeros(len(known), dtype=labels.counts.dtype)
    counts[lookup] = labels.counts
    codes = lookup.astype(np.min_scalar_type(len(known)))[labels.codes]
    return Labels(classes, codes, counts, labels.series)


def is_standard(classes: Classes) -> bool:
    """Tell whether the labels say by themselves which class is the negative one."""
    return classes.tolist() in ([0, 1], [-1, 1])


def sort_classes(counted: Mapping[Any, int], name: str) -> tuple[Classes, Ints]:
    """Turn ``{label: rows}`` into sorted classes and their counts."""
    n_missing = sum(count for label, count in counted.items() if is_missing(label))
    if n_missing:
        raise _missing_labels(name, n_missing)
    labels = [_check_label(label, name) for label, count in counted.items() if count]
    if not labels:
        raise ValueError(
            f"{name} is empty: there are no rows (0 samples) to work with."
        )
    texts = [label for label in labels if isinstance(label, str)]
    if 0 < len(texts) < len(labels):
        raise ValueError(
            f"{name} mixes text and numbers: {labels[:5]}. Convert its labels to one "
            "type."
        )
    labels.sort()
    classes = np.array(labels, dtype=object if texts else None)
    return classes, np.array([counted[label] for label in labels])


def check_classes(classes: Classes, name: str = "y") -> None:
    """Refuse a single class, and warn about classes that look like typos."""
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError(
            f"{name} has one class only, {labels[0]!r}; at least two classes are "
            "needed. If these rows are a split of your data, stratify it."
        )
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[label.strip().casefold()].append(label)
    for group in spellings.values():
        if len(group) > 1:
            warn(
                f"The labels {group} differ only by letter case or surrounding spaces, "
                "and count as separate classes. "
                f"Clean up {name} if they mean the same."
            )


def by_class(
    mapping: Mapping[Any, Any], classes: Classes, default: Iterable[Any], name: str
) -> list[Any]:
    """Put the values of ``{label: value}`` in the order of `classes`."""
    labels = classes.tolist()
    if labels == list(range(len(labels))) and are_labels_recoded():
        # Only labels that start at 0 are their own codes.
        if len(mapping) == len(labels):
            return [mapping[label] for label in sorted(mapping)]
        if 0 not in mapping:
            raise ValueError(
                "cross_val_predict replaces the labels with 0, 1 and so on, so it is "
                f"unknown which class {name}={mapping!r} means. Name every class in it."
            )
    unknown = [label for label in mapping if label not in labels]
    if unknown:
        raise ValueError(
            f"{name} names {unknown}, which the labels do not contain. Its keys must "
            f"be among {labels}."
        )
    return [mapping.get(*pair) for pair in zip(labels, default, strict=True)]


def rarest(shares: Floats | Ints) -> int:
    """Return the position of the smallest class; the last one, if several tie."""
    return len(shares) - 1 - int(np.argmin(shares[::-1]))


def event_class(counts: Ints) -> int:
    """Return the position of the class that sets the size of a sample.

    It is the smallest class, unless that has only a few rows and is not the only
    minority class.
    """
    is_minority = np.arange(len(counts)) != counts.argmax()
    least = min(FEW_ROWS, counts[is_minority].max(initial=0))
    return rarest(np.where(counts >= least, counts, np.inf))


def is_missing(value: object) -> bool:
    """Recognise None, NaN and pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def _as_column(y: Table, name: str) -> Table:
    """Return `y` as a 1-D array or Series."""
    if y is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target y is None."
        )
    refuse_lazy(y, name)
    if sparse.issparse(y):
        raise ValueError(f"{name} is sparse; pass a dense 1-D array of labels.")
    if np.ma.is_masked(y):
        raise _missing_labels(name, int(np.ma.count_masked(y)))
    library = library_of(y)
    if library == "pyarrow" and getattr(y, "null_count", None):
        raise _missing_labels(name, y.null_count)

    is_series = library in ("pandas", "polars") and type(y).__name__ == "Series"
    if not is_series:
        array = np.asarray(y)
        # NumPy would read a NaN or a number in a list of texts as one more text.
        mixed = isinstance(y, list | tuple) and array.dtype.kind == "U"
        y = np.array(y, dtype=object) if mixed or array.dtype.kind == "T" else array
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        if y.ndim != 1:
            raise ValueError(
                f"{name} should be a 1d array with one label per row; got shape "
                f"{y.shape}. Multi-output and one-hot targets are not supported: fit "
                "one model per output, or take the argmax."
            )
    if getattr(y.dtype, "kind", None) in ("m", "M"):  # these can pass for integers
        raise ValueError(
            f"Unknown label type: {name} holds times. Labels must be integers, "
            "booleans or strings."
        )
    return y


def _unlike(y: Table, label: Label | None) -> tuple[Ints, Classes]:
    """Return the positions of the labels other than `label`, and those.

    The container's own engine compares them. A missing value equals no label.
    """
    library = library_of(y)
    if library == "pandas" and (
        isinstance(y.dtype, np.dtype) or getattr(y.dtype, "storage", None) == "python"
    ):
        y, library = np.asarray(y), ""
    equal = np.zeros(len(y), dtype=bool)
    with suppress(TypeError):  # pandas.NA among objects cannot be compared
        if label is not None and library == "pandas":
            equal = (y == label).to_numpy(dtype=bool, na_value=False)
        elif label is not None and library == "polars":
            equal = (y == label).fill_null(False).to_numpy()
        elif label is not None:
            equal = y == label
    others = np.flatnonzero(~equal)
    return others, np.asarray(take_rows(y, others))


def _distinct(values: Classes) -> tuple[list[Any], Ints]:
    """Return the distinct values, and each row's position among them."""
    if values.dtype.kind != "O":
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse
    seen: dict[Any, int] = {}
    positions = [seen.setdefault(value, len(seen)) for value in values.tolist()]
    return list(seen), np.array(positions, dtype=np.intp)


def _check_label(label: Any, name: str) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, str | Real):
        kind = type(label).__name__.capitalize()
        raise ValueError(
            f"Unknown label type: {name} holds {label!r}. {kind} data not supported: "
            "labels must be integers, booleans or strings."
        )
    if not isinstance(label, str) and not float(label).is_integer():
        raise ValueError(
            f"Unknown label type: continuous. {name} holds {label!r}, and a classifier "
            "needs class labels. Turn the values into classes first."
        )
    return label


def _missing_labels(name: str, count: int) -> ValueError:
    return ValueError(
        f"{name} has {count} missing label{'s' * (count != 1)} (None, NaN or null). "
        "Drop those rows, or fill in their labels."
    )
