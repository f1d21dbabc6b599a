"""The one source of held-out rows, for calibrations, trials, searches and curves.

Folds keep together the rows of a group, or else runs of rows and the copies of a row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from sklearn.model_selection import check_cv

from .._data import Arguments, Folds, Ints, Mask, Rng, Table
from .._data.containers import as_indexable, by_first_row
from .._data.labels import FEW_ROWS, is_missing
from .._data.numbers import is_count
from .._data.table import Data, Split
from .copies import SMALL_SHARE, fingerprints, has_copies
from .runs import N_RUNS, cut_into_runs, deal_out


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
    def is_ungrouped(self) -> bool:
        """Whether the folds are our own, and no rows are known to belong together."""
        return self.makes_own_folds and self._groups is None

    @cached_property
    def follows_time(self) -> bool:
        """Whether the user's folds hold out rows after their training rows."""
        if self.makes_own_folds:
            return False
        train, test = (np.arange(self.data.n_rows)[k] for k in next(self._pairs()))
        return bool(len(train) and len(test) and train.max() < test.min())

    def clusters_of(self, rows: Ints) -> Ints:
        """Number the groups of these rows, or else their runs."""
        if self.params.get("groups") is not None and self._groups is not None:
            return self._groups[rows]
        places = rows if self._groups is None else self._groups[rows]
        codes = self.data.codes
        if np.count_nonzero(codes[1:] != codes[:-1]) < 2 * len(self.data.counts):
            return places  # the table is sorted by label, so its runs differ by that
        return places * N_RUNS // (places.max() + 1)

    def every_split(self) -> list[Split]:
        """Return all the folds, and refuse any that cannot be used."""
        labels, rare = self.data.labels, self.data.rare
        n_folds = getattr(self._splitter, "n_splits", 0)
        if labels.counts[rare] < n_folds:
            raise ValueError(
                f"Class {labels.classes.tolist()[rare]!r} has {labels.counts[rare]} "
                f"rows, fewer than the {n_folds} folds of cv. Lower cv."
            )
        splits = [self._split(*masks) for masks in self._masks(as_given=True)]
        for number, split in enumerate(splits):
            if not split.test.n_rows:
                raise ValueError(
                    f"There are {number} groups, fewer than the {n_folds} folds of cv. "
                    "Lower cv."
                    if self.makes_own_folds
                    else f"Fold {number} of cv holds out no rows, or only copies of "
                    "its training rows. Drop any duplicates, or set cv to an integer."
                )
            if not split.train.counts.all():
                raise ValueError(
                    f"Fold {number} of cv has no training rows of class "
                    f"{labels.classes[split.train.counts == 0].tolist()}. Use a "
                    "stratified splitter, or fewer folds."
                )
        return splits

    def usable_splits(self) -> Iterator[Split]:
        """Yield the folds that can train a model and hold out some of its events."""
        data, joined, n_usable = self.data, None, 0
        is_event, least = data.codes == data.rare, SMALL_SHARE * data.n_events
        for train, test in self._masks(as_given=False):  # small folds are joined
            joined = (train & joined[0], test | joined[1]) if joined else (train, test)
            if np.count_nonzero(joined[1] & is_event) >= least:
                split, joined = self._split(*joined), None
                if split.train.counts.all() and split.test.counts[data.majority]:
                    n_usable += 1
                    yield split
        if not (n_usable or self.is_ungrouped):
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
        if not self.is_ungrouped:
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

    def _deal(self, n_folds: int) -> Ints:
        """Give each row its fold."""
        data, groups = self.data, self._groups
        events = np.flatnonzero(data.codes != data.majority)
        codes = data.codes[events].astype(np.intp)
        rng = np.random.default_rng(self.seed)
        if groups is not None and self.params.get("groups") is not None:
            sizes = np.bincount(groups)
            return deal_out(sizes, groups[events], codes, n_folds, rng)[groups]
        # A set of copies counts as one row, at the place of its first.
        n_places = data.n_rows if groups is None else int(groups.max()) + 1
        places = events if groups is None else groups[events]
        starts, run_of = cut_into_runs(n_places, places, codes, n_folds)
        sizes = np.diff(starts, append=n_places)
        fold_of = np.repeat(deal_out(sizes, run_of, codes, n_folds, rng), sizes)
        return fold_of if groups is None else fold_of[groups]

    def _pairs(self) -> Iterator[tuple[Table, Table]]:
        pairs = iter(self._splitter.split(self.data.X, self.data.codes, **self.params))
        if (first := next(pairs, None)) is None:
            raise ValueError(
                "cv gave no folds. A generator of splits runs out after one fit; pass "
                "a list or a splitter."
            )
        return chain([first], pairs)

    def _masks(self, as_given: bool) -> Iterator[tuple[Mask, Mask]]:
        """Yield each fold's training and test rows, as given or the best first."""
        data = self.data
        if self.makes_own_folds:
            n_folds = self._splitter.n_splits
            # Any smaller folds would be joined anyway.
            n_folds = n_folds if as_given else min(n_folds, round(1 / SMALL_SHARE))
            fold_of = self._deal(n_folds)
            yield from ((fold_of != fold, fold_of == fold) for fold in range(n_folds))
            return
        pairs, first_copy = self._pairs(), None
        if self.follows_time and not as_given:
            places = np.arange(data.n_rows)  # the latest fold goes first
            pairs = iter(sorted(pairs, key=lambda k: -places[k[1]].max(initial=0)))
        if self.params.get("groups") is None and self._groups is not None:
            first_copy = np.unique(self._groups, return_index=True)[1][self._groups]
        for train, test in pairs:  # masks sort the rows, and drop any repeats
            in_train, in_test = np.zeros((2, data.n_rows), dtype=bool)
            in_train[np.asarray(train)] = in_test[np.asarray(test)] = True
            if (in_train & in_test).any():
                raise ValueError(
                    "A fold of cv has rows in both its training and its test set. A "
                    "model cannot be measured on rows that it saw; keep the two apart."
                )
            if first_copy is not None:  # every copy of a row goes where the first does
                in_train, in_test = in_train[first_copy], in_test[first_copy]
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
