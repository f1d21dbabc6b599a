"""The one source of held-out rows, for calibrations, trials, searches and curves.

Folds keep together the rows of a group, or else the copies of a row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.model_selection import check_cv

from .._core.draws import classes_in_order, draw_where
from .._core.scores import MANY_ROWS, SOME_ROWS
from .._data import Arguments, Folds, Ints, Mask, Rng, Table
from .._data.containers import (
    GLANCE,
    as_indexable,
    by_first_row,
    chunks,
    count_rows,
    library_of,
    take_rows,
)
from .._data.labels import FEW_ROWS, FEWEST_ROWS, Labels, is_missing
from .._data.numbers import is_count
from .._data.table import Data, Split
from .._warnings import warn

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes the bits of a hash
# This share of the events is too little to matter: as copies, or as a fold of its own.
_LEAST_SHARE = 0.05
# If this share of the repeated events also equal a majority row, the features are
# merely coarse. Copies of a record would all have its label.
_COARSE = 0.25
# Without a continuous column, it takes this many columns of nearly unique values, or a
# text of this many words, to rule out chance. One or two such columns may be ids.
_FINE_COLUMNS, _WORDS = 3, 6


@dataclass(frozen=True)
class Holdout:
    """The folds of a table. None is made until it is asked for."""

    data: Data
    cv: Folds
    params: Arguments  # for the splitter, such as `groups`
    seed: int

    @cached_property
    def rng(self) -> Rng:
        """Draws the rows to score. It is not training's, so a test changes no model."""
        return np.random.default_rng([self.seed, 1])

    @property
    def is_random(self) -> bool:
        """Whether rows are held out one by one, and so are like all the others."""
        return self.makes_own_folds and self._groups is None

    def every_split(self) -> list[Split]:
        """Return all the folds, and refuse any that cannot be used."""
        labels, rare = self.data.labels, self.data.rare
        n_folds = getattr(self._splitter, "n_splits", 0)
        if labels.counts[rare] < n_folds:
            raise ValueError(
                f"Class {labels.classes.tolist()[rare]!r} has {labels.counts[rare]} "
                f"rows, fewer than the {n_folds} folds of cv. Lower cv."
            )
        splits = [self._split(*masks) for masks in self._masks(last_first=False)]
        for number, split in enumerate(splits):
            if self.makes_own_folds and not split.test.n_rows:
                raise ValueError(
                    f"There are {number} groups, fewer than the {n_folds} folds of cv. "
                    "Lower cv."
                )
            if not split.train.counts.all():
                raise ValueError(
                    f"Fold {number} of cv has no training rows of class "
                    f"{labels.classes[split.train.counts == 0].tolist()}. Use a "
                    "stratified splitter, or fewer folds."
                )
        if not self.makes_own_folds and has_copies(self.data):
            subsets = splits[0].train, splits[0].test
            events = (np.flatnonzero(subset.codes == rare) for subset in subsets)
            _warn_of_leaked_copies(self.data, *events)
        return splits

    def usable_splits(self) -> Iterator[Split]:
        """Yield the folds that can train a model and hold out some of its events."""
        data, joined, n_usable = self.data, None, 0
        is_event, least = data.codes == data.rare, _LEAST_SHARE * data.n_events
        for train, test in self._masks(last_first=True):  # small folds are joined
            joined = (train & joined[0], test | joined[1]) if joined else (train, test)
            if np.count_nonzero(joined[1] & is_event) >= least:
                split, joined = self._split(*joined), None
                if split.train.counts.all() and split.test.counts[data.majority]:
                    n_usable += 1
                    yield split
        if not (n_usable or self.is_random):
            raise ValueError(
                "No fold of cv both holds out events and trains on every class, so the "
                "probabilities cannot be tested. Check that the events are spread over "
                "several groups or folds, or set calibration=None."
            )

    @cached_property
    def own_splits(self) -> list[Split]:
        """All the `usable_splits` of an integer `cv`, of which there are few."""
        return list(self.usable_splits())

    def latest_split(self) -> Split | None:
        """Return one fold. Where any rows will do, it holds out each class's last.

        If the rows are in time order, those show how much skill outlasts a drift.
        """
        if not self.is_random:
            return next(self.usable_splits())
        in_test = np.zeros(self.data.n_rows, dtype=bool)
        for code, count in enumerate(self.data.counts):
            rows = np.flatnonzero(self.data.codes == code)
            in_test[rows[count - count // self._splitter.n_splits :]] = True
        split = self._split(~in_test, in_test)
        return split if split.test.counts[self.data.rare] else None

    @property
    def makes_own_folds(self) -> bool:
        """Whether `cv` is a number of folds, and no splitter of the user's."""
        return self.cv is None or is_count(self.cv, 2)

    @cached_property
    def _splitter(self) -> Table:
        return check_cv(self.cv, np.array([0, 1]), classifier=True)

    @cached_property
    def _groups(self) -> Ints | None:
        """Number the rows' groups. Without `groups`, the copies of a row form one."""
        data, groups = self.data, self.params.get("groups")
        if groups is None and not has_copies(data):
            return None
        ids = np.asarray(() if groups is None else groups)
        if ids.dtype.kind in "fO" and any(map(is_missing, set(ids.ravel().tolist()))):
            raise ValueError(
                "groups has missing values, so it is unknown which rows belong "
                "together. Give each of those rows a group of its own, or drop them."
            )
        marked = data.X if groups is None else as_indexable(groups)
        # By their first rows, so that the type of the ids does not matter.
        return by_first_row(fingerprints(marked, np.arange(data.n_rows)))

    @cached_property
    def _fold_of(self) -> Ints:
        rng, n_folds = np.random.default_rng(self.seed), self._splitter.n_splits
        labels = self.data.labels
        if self._groups is None:
            return _assign_rows(n_folds, labels, rng)
        is_event = labels.codes == self.data.rare
        return _assign_groups(n_folds, self._groups, is_event, rng)

    def _masks(self, last_first: bool) -> Iterator[tuple[Mask, Mask]]:
        data = self.data
        if self.makes_own_folds:
            for fold in range(self._splitter.n_splits):
                yield self._fold_of != fold, self._fold_of == fold
            return
        pairs = iter(self._splitter.split(data.X, data.codes, **self.params))
        if (first := next(pairs, None)) is None:
            raise ValueError(
                "cv gave no folds. A generator of splits runs out after one fit; pass "
                "a list or a splitter."
            )
        pairs = chain([first], pairs)
        # A splitter that follows time leaves the later rows out of its first fold.
        if last_first and sum(map(len, first)) < data.n_rows:
            pairs = reversed(list(pairs))
        for train, test in pairs:  # masks sort the rows, and drop any repeats
            in_train, in_test = np.zeros((2, data.n_rows), dtype=bool)
            in_train[np.asarray(train)] = in_test[np.asarray(test)] = True
            if (in_train & in_test).any():
                raise ValueError(
                    "A fold of cv has rows in both its training and its test set. A "
                    "model cannot be measured on rows that it saw; keep the two apart."
                )
            yield in_train, in_test

    def _split(self, in_train: Mask, in_test: Mask) -> Split:
        labels = self.data.labels
        # A fold may lack a stray label. It is then trained on, so that a fit can run.
        for code in np.flatnonzero(labels.counts < FEW_ROWS):
            in_class = labels.codes == code
            if code != self.data.rare and not (in_class & in_train).any():
                in_train, in_test = in_train | in_class, in_test & ~in_class
        whole = self.data.whole
        return Split(whole.without(~in_train), whole.without(~in_test))


def _assign_rows(n_folds: int, labels: Labels, rng: Rng) -> Ints:
    """Give each row a random fold, stratified by class.

    Blocks of consecutive rows would test each member on a period that it never saw,
    which the final model, trained on all periods, does not face. scikit-learn's
    stratified splitters do the same job, but on 2 million rows they take 390 ms against
    10, and with 10,000 groups 5 s against 0.2.
    """
    codes, counts = labels.codes, labels.counts
    fold_of = rng.integers(n_folds, size=len(codes), dtype=np.min_scalar_type(n_folds))
    # A large class is even enough by chance, and shuffling it would take long.
    for code in classes_in_order(codes, counts < max(len(codes) / 5, SOME_ROWS)):
        fold_of[codes == code] = rng.permutation(counts[code]) % n_folds
    return fold_of


def _assign_groups(n_folds: int, group_of: Ints, is_event: Mask, rng: Rng) -> Ints:
    """Spread whole groups over the folds, those with the most events first."""
    events, sizes = np.bincount(group_of, is_event), np.bincount(group_of)
    order = np.lexsort((rng.random(len(sizes)), -sizes, -events))
    # Back and forth, so that no fold always gets the largest of a round.
    turn = np.arange(len(order)) % (2 * n_folds)
    fold_of = np.empty(len(order), dtype=np.min_scalar_type(n_folds))
    fold_of[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return fold_of[group_of]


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
    rng = np.random.default_rng(0)
    is_event = data.codes == data.rare
    events = draw_where(is_event, MANY_ROWS, rng)
    _, firsts, set_of, set_sizes = np.unique(
        fingerprints(data.X, events), True, True, True
    )
    repeated = events[set_sizes[set_of] > 1]
    if len(repeated) < _LEAST_SHARE * len(events) or sum(set_sizes > 1) < FEWEST_ROWS:
        return False
    if not _is_fine_grained(take_rows(data.X, events[np.sort(firsts)][:GLANCE])):
        return False
    # Rows that equal an event by chance are mostly of the majority class.
    others = draw_where(~is_event, max(MANY_ROWS, 10 * len(events)), rng)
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


def _warn_of_leaked_copies(data: Data, trained_on: Ints, held_out: Ints) -> None:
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
