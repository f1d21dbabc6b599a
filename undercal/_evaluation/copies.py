"""Find rows that are no evidence of their own: copies, and an oversampler's."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._data import Ints, Table
from .._data.containers import (
    N_PROBE_ROWS,
    chunks,
    count_rows,
    library_of,
    some_rows,
    take_rows,
)
from .._data.labels import FEW_ROWS, FEWEST_ROWS
from .._data.table import Data
from .._numerics.draws import draw_where
from .._numerics.scores import MANY_ROWS

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes the bits of a hash
SMALL_SHARE = 0.05  # of the events: as copies, a run or a fold, so few do not matter
# If this share of the repeated events also equal a majority row, the features are
# merely coarse. Copies of a record would all have its label.
_COARSE = 0.25
_WORDS = 6  # a text of so many words is as unlikely to recur as a measured number


def has_copies(data: Data) -> bool:
    """Tell whether events repeat in a way that cannot be chance."""
    rng, is_event = np.random.default_rng(0), data.codes == data.rare
    events = draw_where(is_event, MANY_ROWS, rng)
    _, firsts, set_of, set_sizes = np.unique(
        fingerprints(data.X, events), True, True, True
    )
    repeated = events[set_sizes[set_of] > 1]
    if len(repeated) < SMALL_SHARE * len(events) or sum(set_sizes > 1) < FEWEST_ROWS:
        return False
    distinct = take_rows(data.X, some_rows(events[np.sort(firsts)], N_PROBE_ROWS))
    ties_by_chance = chance_of_a_tie(distinct) * len(events) ** 2 / 2
    # If most events repeat, it is enough that chance explains few of them.
    n_to_explain = len(repeated) if len(repeated) > len(events) / 2 else 1
    if ties_by_chance > SMALL_SHARE * n_to_explain:
        return False
    # Columns that depend on each other tie more often, but mostly with majority rows.
    others = draw_where(~is_event, max(MANY_ROWS, 10 * len(events)), rng)
    marks = fingerprints(data.X, np.r_[repeated, others])
    return bool(
        np.isin(marks[: len(repeated)], marks[len(repeated) :]).mean() < _COARSE
    )


def chance_of_a_tie(distinct: Table) -> float:
    """Return the chance that two rows like these tie, were the columns independent."""
    if sparse.issparse(distinct):
        distinct = distinct.tocsr()
        distinct = distinct[:, np.unique(distinct.indices)].toarray()
    if library_of(distinct) == "pandas":
        distinct = distinct.to_numpy(dtype=object)
    chance = 1.0
    for column in _columns(distinct):
        values = column.tolist()
        counts = np.unique([*map(repr, values)], return_counts=True)[1]
        # Ids that do not tie in these few rows may do so in others.
        n_ties = counts @ (counts - 1) or 2 * (not all(map(_is_continuous, values)))
        chance *= int(n_ties) / (len(values) * (len(values) - 1))
    return chance


def _is_continuous(value: object) -> bool:
    if isinstance(value, list | tuple | np.ndarray):
        return any(map(_is_continuous, value))
    if isinstance(value, str):
        return len(value.split()) >= _WORDS
    return isinstance(value, float) and value % 1 > 0


def has_synthetic_events(data: Data) -> bool:
    """Tell whether many events lie on a line between two others, as SMOTE's do."""
    rng, is_event = np.random.default_rng(0), data.codes == data.prior.argmin()
    events = take_rows(data.X, draw_where(is_event, MANY_ROWS, rng))
    if library_of(events) == "pandas" and events.ndim == 2:
        events = events.select_dtypes("floating").to_numpy(float, na_value=np.nan)
    columns = [each for each in _columns(events) if each.dtype.kind == "f"]
    # Whole numbers, or only a few columns, line up by chance.
    columns = [k for k in columns if np.isfinite(k).all() and (k % 1).any()]
    if len(columns) < 3:
        return False
    points = np.unique(np.column_stack(columns).astype(float), axis=0)
    if len(points) < FEW_ROWS:
        return False
    probes = some_rows(points, FEW_ROWS)
    nearest = NearestNeighbors(n_neighbors=FEW_ROWS).fit(points).kneighbors(probes)[1]
    ways = (points[nearest[:, 1:]] - probes[:, None]) / (points.std(axis=0) + 1e-300)
    ways *= (np.count_nonzero(ways, axis=2) >= 3)[..., None]
    ways /= np.linalg.norm(ways, axis=2, keepdims=True) + 1e-300
    is_between = np.min(ways @ ways.transpose(0, 2, 1), axis=(1, 2)) < 1e-8 - 1
    # Columns that all follow one another put every row on a line.
    is_aligned = np.abs(ways @ ways.transpose(0, 2, 1)) > 1 - 1e-8
    return bool(is_between.mean() > _COARSE and not is_aligned.all())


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
