"""Recognise rows with equal features, in any container."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .rows import chunks, count_rows, library_of
from .types import Ints, Table

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads every bit upwards


def fingerprints(X: Table, rows: Ints) -> NDArray[np.uint64]:
    """Return one number per row, equal where the rows are, within this one call."""
    seen: dict[str, int] = {}
    parts = []
    for chunk in chunks(X, rows):
        total = np.zeros(count_rows(chunk) or 0, dtype=np.uint64)
        for column in _columns(chunk):
            if column.dtype.kind not in "biufmM":
                texts = map(repr, column.tolist())
                column = np.array([seen.setdefault(text, len(seen)) for text in texts])
            # A float could not tell large integers apart.
            kind = np.float64 if column.dtype.kind == "f" else np.int64
            total = (total ^ column.astype(kind).view(np.uint64)) * _ODD
            total ^= total >> np.uint64(32)
        parts.append(total)
    return np.concatenate(parts)


def _columns(table: Table) -> Iterator[NDArray[np.generic]]:
    library = library_of(table)
    if sparse.issparse(table):
        yield table @ np.random.default_rng(0).random(table.shape[1])
    elif library == "pandas":  # narwhals refuses repeated column names
        from pandas.util import hash_pandas_object

        try:
            yield hash_pandas_object(table, index=False).to_numpy()
        except TypeError:  # cells that hold lists
            yield from _columns(table.to_numpy())
    elif library and nw.dependencies.is_into_dataframe(table):
        frame = nw.from_native(table, eager_only=True)
        yield from (column.to_numpy() for column in frame.iter_columns())
    elif hasattr(table, "__array__"):
        array = np.asarray(table)
        yield from array.reshape(len(array), -1).T
    else:
        yield np.fromiter(table, dtype=object, count=len(table))
