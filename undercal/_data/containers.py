"""Pick rows and read columns of any container, and leave its contents alone."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from . import Ints, Mask, Table

# Rows are scored in chunks of about this many cells, so that X is never copied whole.
# Smaller chunks take less memory, and pay a model's cost per call more often.
CHUNK_CELLS = 1 << 21
N_PROBE_ROWS = 200  # rows that suffice to see what nearly every row would show
_LIBRARIES = "pandas", "polars", "pyarrow", "dask"


def library_of(data: Table) -> str:
    """Name the data library that `data` belongs to, without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((each for each in packages if each in _LIBRARIES), "")


def is_lazy(data: Table) -> bool:
    """Tell whether `data` is a query whose rows are not in memory."""
    return library_of(data) == "dask" or nw.dependencies.is_polars_lazyframe(data)


def refuse_lazy(data: Table, name: str) -> None:
    """Point to `undersample` before anything loads a whole table by accident."""
    if is_lazy(data):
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
    if library_of(data) in ("pandas", "pyarrow"):
        return data.take(rows)
    if type(data).__name__ == "Pool":  # one of CatBoost's validation sets
        return data.slice(rows)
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
    """Return the column names of a data frame or an Arrow table. Others have none."""
    if not library_of(frame) or len(getattr(frame, "shape", ())) != 2:
        return []
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def chunk_size(data: Table) -> int:
    """Return how many rows of `data` to work on at a time."""
    shape = getattr(data, "shape", ())
    width = 64 if sparse.issparse(data) else int(np.prod(shape[1:]))
    return max(CHUNK_CELLS // max(width, 32), 2048)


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
        yield rows, data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def spread(n_rows: int, size: int) -> Ints:
    """Return up to `size` evenly spaced positions."""
    return np.linspace(0, n_rows - 1, min(n_rows, size)).astype(np.intp)


def private_copy(data: Table) -> Table:
    """Copy `data`, unless its type cannot be changed in place."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if sparse.issparse(data) or library_of(data) == "pandas":
        return data.copy()
    return deepcopy(data) if isinstance(data, list) else data


def typed_categories(X: Table) -> list[int]:
    """Return the positions of the columns whose data type is categorical."""
    if nw.dependencies.is_pandas_dataframe(X):  # narwhals refuses repeated names
        return [place for place, kind in enumerate(X.dtypes) if kind.name == "category"]
    if not nw.dependencies.is_into_dataframe(X):
        return []
    kinds = enumerate(nw.from_native(X, eager_only=True).schema.dtypes())
    return [place for place, kind in kinds if kind in (nw.Categorical, nw.Enum)]


def positions_of(X: Table, columns: Iterable[object]) -> list[int]:
    """Return the positions of columns that are given by name or by position.

    Any that X lacks is left out, for the estimator to complain of.
    """
    names = column_names(X)
    width = np.shape(X)[-1] if hasattr(X, "shape") else len(X[0])
    found = (
        names.index(each) if isinstance(each, str) and each in names else each
        for each in columns
    )
    return [int(each) for each in found if isinstance(each, Integral) and each < width]


def in_order(X: Table, names: list[object]) -> Table:
    """Put the columns of a data frame into this order, if it has just these."""
    found = column_names(X)
    if found == names or len(found) != len(names) or set(found) != set(names):
        return X
    return X[names] if library_of(X) == "pandas" else X.select(names)


def some_rows(data: Table, size: int) -> Table:
    """Return up to `size` evenly spaced rows."""
    return take_rows(data, spread(count_rows(data) or 0, size))


def describe_features(X: Table, fitted: object) -> dict[str, object]:
    """Return the `n_features_in_` and `feature_names_in_` that apply to `X`."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) >= 2:
        names = column_names(X)
        if names and all(isinstance(name, str) for name in names):
            texts = np.array(names, dtype=object)
            return {"n_features_in_": shape[1], "feature_names_in_": texts}
        return {"n_features_in_": shape[1]}
    # Only the base knows whether a list holds rows or documents.
    if not hasattr(fitted, "n_features_in_"):
        return {}
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple):
        return {"n_features_in_": len(X[0])}
    known = getattr(fitted, "feature_names_in_", None) if X is None else None
    return {"n_features_in_": fitted.n_features_in_, "feature_names_in_": known}


def level_codes(X: Table, position: int) -> Ints:
    """Number a column's levels from 0, in the order of their first rows.

    A missing value is a level too. The order does not depend on the container.
    """
    if library_of(X) == "pandas":  # narwhals' dense rank takes six times as long here
        codes = X.iloc[:, position].factorize(use_na_sentinel=False)[0]
    elif library_of(X):
        column = nw.from_native(X, eager_only=True)[:, position]
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        codes = by_first_row(column.rank("dense").fill_null(0).to_numpy())
    else:
        table = X if hasattr(X, "shape") else np.array(X, dtype=object)
        values: Any = table[:, [position]]
        values = (values.toarray() if sparse.issparse(X) else values).ravel()
        # Texts and numbers cannot be sorted together.
        codes = by_first_row(values.astype(str) if values.dtype == object else values)
    return codes.astype(np.min_scalar_type(codes.max()))


def by_first_row(values: np.ndarray) -> Ints:
    """Number the distinct values from 0, in the order of their first rows."""
    # Equal values often come in runs, of which only the starts need sorting.
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    _, firsts, numbers = np.unique(
        values[starts], return_index=True, return_inverse=True
    )
    lengths = np.diff(starts, append=len(values))
    return np.repeat(np.argsort(np.argsort(firsts))[numbers], lengths)


def pandas_levels(X: Table) -> list[list[Any] | None]:
    """List each column's levels in a pandas frame; None where it has no categories."""
    kinds = X.dtypes if nw.dependencies.is_pandas_dataframe(X) else []
    return [list(k.categories) if k.name == "category" else None for k in kinds]


def with_level_codes(X: Table, levels: list[list[Any] | None]) -> Table:
    """Turn a pandas frame into an array, with each level's position in `levels`."""
    if len(pandas_levels(X)) != len(levels):
        return X  # the estimator will complain of it, or take its codes as they are
    columns = []
    for (name, column), known in zip(X.items(), levels, strict=True):
        if known is not None:
            codes = column.astype("category").cat.set_categories(known).cat.codes
            if (is_new := (codes < 0) & column.notna()).any():
                raise ValueError(
                    f"Column {name!r} has the level {column[is_new].iloc[0]!r}, which "
                    "it lacked in fit. Replace such levels with a missing value."
                )
            column = codes.where(codes >= 0)
        columns.append(column.to_numpy(np.float32, na_value=np.nan))
    return np.column_stack(columns)


def unlisted_levels(X: Table) -> list[Ints]:
    """Return each row's level, for the category columns whose type lists no levels.

    That is a Polars Categorical. A sample of it knows only the levels that it holds.
    """
    if not nw.dependencies.is_polars_dataframe(X):
        return []
    kinds = enumerate(nw.from_native(X, eager_only=True).schema.dtypes())
    return [level_codes(X, place) for place, kind in kinds if kind == nw.Categorical]


def missing_values(X: Table) -> Iterator[Mask]:
    """Yield which rows lack a value, for each column that may have such rows."""
    is_pandas = library_of(X) == "pandas" and X.ndim == 2
    if is_pandas and set(X.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")}):
        # A frame that wraps one array in row order is slow to scan by column.
        X = X if X.iloc[:, 0].to_numpy().flags.contiguous else X.to_numpy()
    if isinstance(X, np.ndarray):
        # The minimum is NaN if any value is, and takes no memory to find.
        if X.ndim == 2 and X.dtype.kind == "f" and X.size and np.isnan(X.min()):
            yield from map(np.isnan, X.T)
    elif is_pandas:
        yield from (column.isna().to_numpy() for _, column in X.items())
    elif library_of(X) and nw.dependencies.is_into_dataframe(X):
        for column in nw.from_native(X, eager_only=True).iter_columns():
            missing = column.is_null()
            if column.dtype.is_float():
                missing = missing | column.is_nan().fill_null(True)
            yield missing.to_numpy()
