"""Find out whether the table repeats its rows, which would leak between folds."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._core.draws import draw_where
from .._data.data import Data
from .._data.rows import chunks, count_rows, library_of
from .._data.types import Ints, Table
from .._warnings import Finding, warn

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


def has_copies(data: Data) -> tuple[bool, list[Finding]]:
    """Tell repeated records from rows that only share their few, coarse features.

    The copies of an event are events too. Rows that equal it by chance are mostly of
    the majority class, of which at least ten rows for each event are looked at.
    """
    return data.once(_look_for_copies)


def _look_for_copies(data: Data) -> tuple[bool, list[Finding]]:
    rng = np.random.default_rng(0)
    is_event = data.labels.codes == data.rare
    events = draw_where(is_event, _EVENTS_COMPARED, rng)
    _, set_of, set_sizes = np.unique(
        fingerprints(data.X, events), return_inverse=True, return_counts=True
    )
    repeated = events[set_sizes[set_of] > 1]
    share = len(repeated) / len(events)
    if share < _LEAST_SHARE or np.sum(set_sizes > 1) < _LEAST_SETS:
        return False, []

    others = draw_where(~is_event, max(_EVENTS_COMPARED, 10 * len(events)), rng)
    by_chance = _is_among(data, repeated, others).mean()
    seen = (
        f"{share:.0%} of the events have the same features as another event, and "
        f"{by_chance:.0%} of those the same as a majority row"
    )
    if by_chance < _COARSE:
        return True, [Finding(f"{seen}, so the table is taken to repeat its rows.")]
    return False, [Finding(f"{seen}, so they are not taken for copies.")]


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
