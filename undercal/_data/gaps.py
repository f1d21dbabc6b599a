"""Find the rows of a table that hold what a sample of it lacks."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np

from .rows import library_of, spread
from .types import Ints, Mask, Table

# Sampled rows that are looked at first, to spare most columns with NaN a full scan.
_GLANCE = 200


def find_gaps(
    X: Table, sample: Ints, most_missing: int | None = None
) -> dict[object, Ints]:
    """Return, for each column, the rows with a kind of value that no sampled row has.

    There are two kinds that trees misread: a missing value, and a level of a Polars
    Categorical, whose type does not list its levels as those of pandas do. Of each such
    level, one row is returned, and of each column's missing values up to
    `most_missing`.
    """
    gaps: dict[object, Ints] = {}
    rows: Ints
    for name, is_missing in _missing_values(X, sample):
        if is_missing.any() and not is_missing[sample].any():
            rows = np.flatnonzero(is_missing)
            gaps[name] = rows[spread(len(rows), most_missing or len(rows))]
    for name, rows in _new_levels(X, sample):
        if len(rows):
            gaps[name] = np.union1d(rows, gaps.get(name, rows))
    return gaps


def _missing_values(X: Table, sample: Ints) -> Iterator[tuple[object, Mask]]:
    library = library_of(X)
    if isinstance(X, np.ndarray):
        # The minimum is NaN if any value is, and takes no memory to find.
        if X.ndim == 2 and X.dtype.kind == "f" and X.size and np.isnan(X.min()):
            for index in np.flatnonzero(~np.isnan(X[sample]).any(axis=0)).tolist():
                yield index, np.isnan(X[:, index])
    elif library == "pandas" and X.ndim == 2:
        for name, column in X.items():
            is_whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu"
            if not (is_whole or column.iloc[sample[:_GLANCE]].hasnans):
                yield name, column.isna().to_numpy()
    elif library and nw.dependencies.is_into_dataframe(X):
        for column in nw.from_native(X, eager_only=True).iter_columns():
            missing = column.is_null()
            if column.dtype.is_float():
                missing = missing | column.is_nan().fill_null(True)
            yield column.name, missing.to_numpy()


def _new_levels(X: Table, sample: Ints) -> Iterator[tuple[object, Ints]]:
    if not nw.dependencies.is_polars_dataframe(X):
        return
    for column in nw.from_native(X, eager_only=True).iter_columns():
        if column.dtype == nw.Categorical:
            firsts = column.is_first_distinct().arg_true().to_numpy().astype(np.intp)
            known = set(column[sample].unique().to_list())
            is_new = [level not in known for level in column[firsts].to_list()]
            yield column.name, firsts[is_new]
