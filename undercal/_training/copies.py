"""Find out whether the table repeats its rows, which would leak between folds."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.draws import draw_where
from .._data.data import Data
from .._data.rows import chunks, count_rows, library_of, take_rows
from .._data.types import Ints, Table
from .._warnings import warn

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes the bits of a hash

# Events that are compared with each other. More would notice rarer copies, and would
# take longer to hash.
_EVENTS_COMPARED = 20_000
# Copies leak too little to matter if they are under this share of the events, or form
# fewer than this many sets of equal rows.
_LEAST_SHARE, _LEAST_SETS = 0.05, 10
# If this share of the repeated events also equal a majority row, the features are
# merely coarse. Copies of a record would all have its label.
_COARSE = 0.25
# Without a continuous column, it takes this many columns of nearly unique values, or a
# text of this many words, to rule out chance. One or two such columns may be ids.
_FINE_COLUMNS, _WORDS = 3, 6
_EVENTS_READ = 200  # to tell that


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


def has_copies(data: Data) -> bool:
    """Tell whether events repeat in a way that cannot be chance."""
    return data.once(_look_for_copies)


def _look_for_copies(data: Data) -> bool:
    rng = np.random.default_rng(0)
    is_event = data.labels.codes == data.rare
    events = draw_where(is_event, _EVENTS_COMPARED, rng)
    _, firsts, set_of, set_sizes = np.unique(
        fingerprints(data.X, events), True, True, True
    )
    repeated = events[set_sizes[set_of] > 1]
    if len(repeated) < _LEAST_SHARE * len(events) or sum(set_sizes > 1) < _LEAST_SETS:
        return False
    if not _is_fine_grained(take_rows(data.X, events[np.sort(firsts)][:_EVENTS_READ])):
        return False
    # Rows that equal an event by chance are mostly of the majority class.
    others = draw_where(~is_event, max(_EVENTS_COMPARED, 10 * len(events)), rng)
    return bool(_is_among(data, repeated, others).mean() < _COARSE)


def _is_fine_grained(distinct: Table) -> bool:
    """Tell whether rows like these distinct ones could not be equal by chance."""
    if sparse.issparse(distinct):
        return bool(np.any(distinct.tocsr().data % 1))
    if library_of(distinct) == "pandas":
        distinct = distinct.to_numpy(dtype=object)
    n_fine = 0
    for column in _columns(distinct):
        values = column.tolist()
        if len(set(map(repr, values))) > len(values) / 2:
            n_fine += 1
            if sum(map(_is_continuous, values)) > len(values) / 2:
                return True
    return n_fine >= _FINE_COLUMNS


def _is_continuous(value: object) -> bool:
    if isinstance(value, list | tuple | np.ndarray):
        return any(map(_is_continuous, value))
    if isinstance(value, str):
        return len(value.split()) >= _WORDS
    return isinstance(value, float) and value % 1 > 0


def warn_of_leaked_copies(data: Data, trained_on: Ints, held_out: Ints) -> None:
    """Warn if the user's splitter holds out events whose copies it trains on."""
    n_leaked = _is_among(data, held_out, trained_on).sum()
    if n_leaked > _LEAST_SHARE * len(held_out):
        warn(
            f"Rows are repeated, and cv holds out {n_leaked} rare rows whose copies it "
            "trains on, so the estimator will look better than it is. Drop the "
            "duplicates, or set cv to an integer, which keeps copies together."
        )


def _is_among(data: Data, rows: Ints, others: Ints) -> np.ndarray:
    """Tell for each of `rows` whether one of `others` has the same features."""
    marks = fingerprints(data.X, np.r_[rows, others])
    return np.isin(marks[: len(rows)], marks[len(rows) :])
