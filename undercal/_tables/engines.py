"""The two scans, as pandas, Polars and Dask each run them best."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any
from uuid import uuid4

import narwhals as nw
import numpy as np

from .._data import Floats, Ints, Label, Table
from .._data.containers import chunk_size, is_lazy, library_of, take_rows
from .._data.labels import is_missing, read_labels

# Takes a chunk of rows and a uniform random number ("coin") for each, and returns the
# positions to keep.
Chooser = Callable[[Table, Floats], Ints]
Chances = dict[Label, float]
Counts = Counter[tuple[Any, ...]]


def engine_for(frame: Table) -> "Engine":
    """Return the engine that suits a data frame."""
    if not is_lazy(frame):
        return Engine(frame)
    return Polars(frame) if library_of(frame) == "polars" else Dask(frame)


def columns_of(frame: Table) -> list[Hashable]:
    """Return the column names, or refuse what is not a data frame."""
    library = library_of(frame)
    if library == "polars" and hasattr(frame, "collect_schema"):
        # Asking the frame itself fixes its plan, and keeps the filter out of the scan.
        return frame.clone().collect_schema().names()
    if library in ("pandas", "dask") and getattr(frame, "ndim", 0) == 2:
        return list(getattr(frame, "columns", ()))
    raise TypeError(
        "frame must be a pandas, Polars or Dask DataFrame, or a Polars LazyFrame; "
        f"got {type(frame).__name__}. For arrays, use UndersampledCalibratedClassifier."
    )


def distinct_rows(
    chunk: Table, columns: list[Hashable]
) -> tuple[list[tuple[Any, ...]], Ints]:
    """Return the combinations of values in these columns, and each row's position."""
    index: Ints = np.zeros(len(chunk), dtype=np.intp)
    keys: list[tuple[Any, ...]] = [()]
    for name in columns:
        values, codes = _factorise(chunk[name])
        pairs, index = _renumber(index * len(values) + codes)
        places = (divmod(pair, len(values)) for pair in pairs)
        keys = [(*keys[key], values[value]) for key, value in places]
    return keys, index


def _factorise(column: Table) -> tuple[list[Any], Ints]:
    if library_of(column) == "pandas":
        codes, values = column.factorize(use_na_sentinel=False)
    else:
        values = column.unique().sort(nulls_last=False)
        # Dense ranks follow the same order, and leave nulls as they are.
        codes = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        codes = codes - (0 if column.null_count() else 1)
    return [None if is_missing(value) else value for value in values.to_list()], codes


def _renumber(codes: Ints) -> tuple[list[int], Ints]:
    if codes.max(initial=0) > 4 * len(codes):
        used, index = np.unique(codes, return_inverse=True)
        return used.tolist(), index
    is_used = np.bincount(codes) > 0  # this is quicker than sorting
    return np.flatnonzero(is_used).tolist(), (np.cumsum(is_used) - 1)[codes]


def _count_chunk(chunk: Table, columns: list[Hashable]) -> Counts:
    # narwhals wants unique names of text, which a pandas frame need not have.
    names = [f"key_{index}" for index in range(len(columns))]
    keys = type(chunk)(dict(zip(names, (chunk[each] for each in columns), strict=True)))
    return _as_counts(nw.from_native(keys).group_by(names).agg(nw.len()).iter_rows())


def _as_counts(rows: Iterable[tuple[Any, ...]]) -> Counts:
    """Add up rows of values that end in a count; None and NaN are the same value."""
    counts = Counts()
    for *key, count in rows:
        counts[tuple(None if is_missing(value) else value for value in key)] += count
    return counts


class Engine:
    """The ways to go through a table; here, a pandas or Polars DataFrame."""

    def __init__(self, frame: Table) -> None:
        self.frame = frame

    def count(self, columns: list[Hashable]) -> Counts:
        """Count the rows for each combination of values; a missing one is None."""
        if len(columns) > 1:
            return _count_chunk(self.frame, columns)
        labels = read_labels(self.frame[columns[0]], f"Column {columns[0]!r}")
        pairs = zip(labels.classes.tolist(), labels.counts.tolist(), strict=True)
        return Counts({(label,): count for label, count in pairs})

    def filter(self, choose: Chooser, seed: int) -> Table:
        """Return the rows that `choose` picks, in memory and in order."""
        rng, size, kept = np.random.default_rng(seed), 4 * chunk_size(self.frame), []
        for start in range(0, len(self.frame), size):
            rows = np.arange(start, min(start + size, len(self.frame)))
            chunk = take_rows(self.frame, rows)
            kept.append(start + choose(chunk, rng.random(len(rows))))
        return take_rows(self.frame, np.concatenate(kept))

    def filter_classes(self, target: Hashable, chances: Chances, seed: int) -> Table:
        """Do the same for one chance per class, which needs no Python on the rows."""
        return self.frame  # the exact draw can work on it as it is


class Polars(Engine):
    """A Polars LazyFrame, read by the streaming engine."""

    def __init__(self, frame: Table) -> None:
        self.frame, self.row = frame, "row"
        taken = columns_of(frame)
        while self.row in taken:
            self.row += "_"

    def count(self, columns: list[Hashable]) -> Counts:
        import polars as pl

        if len(columns) > 1:
            query = self.frame.group_by(columns).agg(pl.len().alias(self.row))
        else:  # a dominant label comes in long runs, which are quick to count
            runs = self.frame.select(run=pl.col(columns[0]).rle()).unnest("run")
            query = runs.group_by("value").agg(pl.col("len").cast(pl.UInt64).sum())
        return _as_counts(query.collect(engine="streaming").iter_rows())

    def filter(self, choose: Chooser, seed: int) -> Table:
        def pick(chunk: Table) -> Table:
            coins = chunk[self.row].hash(seed).to_numpy() / 2.0**64
            return chunk[choose(chunk.drop(self.row), coins)] if len(chunk) else chunk

        numbered = self.frame.with_row_index(self.row)
        query = numbered.map_batches(pick, streamable=True, projection_pushdown=False)
        return query.collect(engine="streaming").sort(self.row).drop(self.row)

    def filter_classes(self, target: Hashable, chances: Chances, seed: int) -> Table:
        import polars as pl

        # Polars streams no random numbers; a seeded hash of the row number serves.
        coin = pl.col(self.row).hash(seed)
        frame = self.frame.with_row_index(self.row)
        for label, chance in chances.items():
            limit = pl.lit(int(chance * 2**64), dtype=pl.UInt64)
            frame = frame.filter((pl.col(target) != label) | (coin < limit))
        return frame.drop(self.row).collect(engine="streaming")


class Dask(Engine):
    """A Dask DataFrame, read on whichever scheduler is current."""

    def count(self, columns: list[Hashable]) -> Counts:
        import dask

        parts = self.frame[columns].to_delayed()
        tasks = [dask.delayed(_count_chunk)(part, columns) for part in parts]
        return sum(dask.compute(*tasks), Counts())

    def filter(self, choose: Chooser, seed: int) -> Table:
        downsample = _Partition(choose, seed)
        return self.frame.map_partitions(downsample, meta=self.frame).compute()

    def filter_classes(self, target: Hashable, chances: Chances, seed: int) -> Table:
        def choose(part: Table, coins: Floats) -> Ints:
            keep = np.ones(len(part), dtype=bool)
            for label, chance in chances.items():
                keep &= (part[target] != label).to_numpy(dtype=bool) | (coins < chance)
            return np.flatnonzero(keep)

        return self.filter(choose, seed)


class _Partition:
    """Downsamples one of Dask's partitions, on whichever worker holds it."""

    def __init__(self, choose: Chooser, seed: int) -> None:
        self.choose, self.seed, self.token = choose, seed, uuid4().hex

    def __call__(self, part: Table, partition_info: dict[str, int]) -> Table:
        rng = np.random.default_rng([self.seed, partition_info["number"]])
        coins = rng.random(len(part))
        return part.take(self.choose(part, coins)) if len(part) else part

    def __dask_tokenize__(self) -> str:
        return self.token  # a fitted pilot need not pickle the same way twice
