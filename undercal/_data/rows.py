"""Pick rows by position from any container, and leave its contents alone."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from narwhals import dependencies as is_a
from scipy import sparse

from .types import Ints, Table

# Rows are scored in chunks of about this many cells, so that X is never copied whole.
# Smaller chunks take less memory, and pay a model's cost per call more often.
_CHUNK_CELLS = 1 << 21


def library_of(data: Table) -> str:
    """Name the data library that `data` belongs to, without importing any."""
    if isinstance(data, np.ndarray | list):
        return ""
    if is_a.is_pandas_dataframe(data) or is_a.is_pandas_series(data):
        return "pandas"
    if is_a.is_polars_dataframe(data) or is_a.is_polars_series(data):
        return "polars"
    # narwhals has no test for Dask's series and arrays, or Arrow's arrays and batches.
    package = type(data).__module__.partition(".")[0]
    return package if package in ("polars", "pyarrow", "dask") else ""


def is_lazy(data: Table) -> bool:
    """Tell whether `data` is a query whose rows are not in memory."""
    return library_of(data) == "dask" or is_a.is_polars_lazyframe(data)


def refuse_lazy(data: Table, name: str) -> None:
    """Point to `undersample` before anything loads a whole table by accident."""
    if library_of(data) and is_lazy(data):
        raise TypeError(
            f"{name} is a lazy {library_of(data)} {type(data).__name__}, and rows must "
            "be in memory here. Sample the table with `sample, beta = "
            "undercal.undersample(frame, target)`, then fit "
            "PriorCorrectedClassifier(estimator, beta=beta) on the sample."
        )


def count_rows(data: Table) -> int | None:
    """Return the length of the first axis, or None if `data` has no rows."""
    shape = getattr(data, "shape", None)
    if shape is not None:
        return shape[0] if len(shape) else None
    if isinstance(data, str | bytes | dict | set):
        return None
    return len(data) if hasattr(data, "__len__") else None


def as_indexable(data: Table) -> Table:
    """Return `data` itself, unless its type cannot be indexed by row."""
    if sparse.issparse(data):
        return data.tocsr() if data.format in ("coo", "dia", "bsr") else data
    if hasattr(data, "__array__") and not hasattr(data, "__getitem__"):
        return np.asarray(data)
    return data


def take_rows(data: Table, rows: Ints) -> Table:
    """Return the rows at these positions, in a container of the same type."""
    if type(data) is np.ndarray and data.flags.c_contiguous:
        return data.take(rows, axis=0)  # twice as fast as indexing
    if library_of(data) in ("pandas", "pyarrow") or is_a.is_pandas_index(data):
        return data.take(rows)
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]


def take_kernel(kernel: Table, columns: Ints, rows: Ints | None = None) -> Table:
    """Cut a precomputed kernel down to the training rows that a model saw."""
    if isinstance(kernel, list | tuple):
        kernel = np.asarray(kernel)
    if rows is not None:
        if isinstance(kernel, np.ndarray):
            return kernel[np.ix_(rows, columns)]
        kernel = take_rows(kernel, rows)
    is_pandas = library_of(kernel) == "pandas"
    return kernel.iloc[:, columns] if is_pandas else kernel[:, columns]


def column_names(frame: Table) -> list[object]:
    """Return the column names of a data frame or an Arrow table."""
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def is_reordered(X: Table, names: list[object]) -> bool:
    """Tell whether X is a data frame with just these columns, in another order."""
    if not library_of(X) or len(getattr(X, "shape", ())) != 2:
        return False
    found = column_names(X)
    return found != names and len(found) == len(names) and set(found) == set(names)


def take_columns(frame: Table, names: list[object]) -> Table:
    """Return these columns of a data frame or an Arrow table."""
    return frame[names] if library_of(frame) == "pandas" else frame.select(names)


def chunk_size(data: Table) -> int:
    """Return how many rows of `data` to work on at a time."""
    shape = getattr(data, "shape", ())
    width = 64 if sparse.issparse(data) else int(np.prod(shape[1:]))
    return max(_CHUNK_CELLS // max(width, 32), 2048)


def chunks(data: Table, rows: Ints) -> Iterator[Table]:
    """Yield the rows at these positions, a bounded number at a time."""
    size = chunk_size(data)
    for start in range(0, len(rows), size):
        yield take_rows(data, rows[start : start + size])


def blocks(data: Table) -> Iterator[tuple[slice, Table]]:
    """Yield every row, in consecutive blocks that most containers need not copy."""
    size = chunk_size(data)
    for start in range(0, count_rows(data) or 0, size):
        rows = slice(start, start + size)
        yield rows, data.iloc[rows] if library_of(data) == "pandas" else data[rows]


def spread(n_rows: int, size: int) -> Ints:
    """Return up to `size` evenly spaced positions."""
    return np.linspace(0, n_rows - 1, min(n_rows, size)).astype(np.intp)


def some_rows(data: Table, size: int) -> Table:
    """Return up to `size` evenly spaced rows."""
    return take_rows(data, spread(count_rows(data) or 0, size))


def private_copy(data: Table) -> Table:
    """Copy `data`, unless its type cannot be changed in place."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if sparse.issparse(data) or library_of(data) == "pandas":
        return data.copy()
    return deepcopy(data) if isinstance(data, list) else data


def describe_features(X: Table, fitted: object) -> dict[str, object]:
    """Return the `n_features_in_` and `feature_names_in_` that apply to `X`."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) < 2:  # only the base knows whether a list holds rows or documents
        if not hasattr(fitted, "n_features_in_"):
            return {}
        is_table = isinstance(X, list | tuple) and isinstance(X[0], list | tuple)
        if is_table:
            return {"n_features_in_": len(X[0])}
        names = getattr(fitted, "feature_names_in_", None) if X is None else None
        return {"n_features_in_": fitted.n_features_in_, "feature_names_in_": names}
    found: dict[str, object] = {"n_features_in_": shape[1]}
    if library_of(X):
        names = column_names(X)
        if names and all(isinstance(name, str) for name in names):
            found["feature_names_in_"] = np.array(names, dtype=object)
    return found
