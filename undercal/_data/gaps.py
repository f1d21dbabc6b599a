"""Find the rows of a table that hold what a sample of it lacks."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np

from .levels import level_codes
from .rows import library_of
from .types import Ints, Mask, Table

# Sampled rows that are looked at first, to spare most columns with NaN a full scan.
_GLANCE = 200


def missing_values_beyond(X: Table, sample: Ints) -> dict[object, Ints]:
    """Return the rows with missing values, for each column whose sample has none."""
    return {
        name: np.flatnonzero(is_missing)
        for name, is_missing in _missing_values(X, sample)
        if is_missing.any() and not is_missing[sample].any()
    }


def unlisted_levels(X: Table) -> dict[object, Ints]:
    """Return each row's level, for the category columns whose type lists no levels.

    That is a Polars Categorical. A sample of it knows only the levels that it holds.
    """
    if not nw.dependencies.is_polars_dataframe(X):
        return {}
    kinds = enumerate(nw.from_native(X, eager_only=True).schema.items())
    return {
        name: level_codes(X, place)
        for place, (name, kind) in kinds
        if kind == nw.Categorical
    }


def first_rows_beyond(levels: Ints, sample: Ints, rows: Ints) -> Ints:
    """Return the first of `rows` for each level that the sample lacks."""
    rows = rows[~np.isin(levels[rows], levels[sample])]
    return np.sort(rows[np.unique(levels[rows], return_index=True)[1]])


def _missing_values(X: Table, sample: Ints) -> Iterator[tuple[object, Mask]]:
    library = library_of(X)
    if isinstance(X, np.ndarray):
        if X.ndim == 2 and _has_nan(X):
            for index in np.flatnonzero(~np.isnan(X[sample]).any(axis=0)).tolist():
                yield index, np.isnan(X[:, index])
    elif library == "pandas" and X.ndim == 2:
        if _is_row_major(X) and not _has_nan(X.to_numpy()):
            return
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


def _has_nan(array: np.ndarray) -> bool:
    # The minimum is NaN if any value is, and takes no memory to find.
    return array.dtype.kind == "f" and array.size > 0 and bool(np.isnan(array.min()))


def _is_row_major(frame: Table) -> bool:
    """Tell whether a frame wraps one array, whose columns are slow to scan."""
    kinds = set(frame.dtypes)
    is_floats = kinds in ({np.dtype(np.float32)}, {np.dtype(np.float64)})
    return is_floats and not frame.iloc[:, 0].to_numpy().flags.contiguous
