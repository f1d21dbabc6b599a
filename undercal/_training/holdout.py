"""The one source of held-out rows, for calibrations, trials, searches and curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from sklearn.model_selection import check_cv

from .._core.draws import by_first_row
from .._data.data import Data, Split, Subset
from .._data.labels import FEW_ROWS, Labels, is_missing
from .._data.numbers import is_count
from .._data.rows import as_indexable
from .._data.types import Arguments, Folds, Ints, Mask, Table
from .copies import fingerprints, has_copies, warn_of_leaked_copies

# A class with fewer rows than this share or this number is dealt out evenly. A larger
# one is even enough by chance, and shuffling it would take most of the time.
_SMALL_SHARE, _SMALL_CLASS = 0.2, 1000
_LEAST_SHARE = 0.05  # of the events; smaller folds are joined, since each takes a fit


@dataclass(frozen=True)
class Holdout:
    """The folds of a table. None is made until it is asked for."""

    data: Data
    cv: Folds
    params: Arguments  # for the splitter, such as `groups`
    seed: int

    @property
    def is_random(self) -> bool:
        """Whether rows are held out one by one, and so are like all the others."""
        return self._is_fold_count and self._groups is None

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
            if self._is_fold_count and not split.test.n_rows:
                raise ValueError(
                    f"There are {number} groups, fewer than the {n_folds} folds of cv. "
                    "Lower cv."
                )
        for number, split in enumerate(splits):
            if not split.train.counts.all():
                raise ValueError(
                    f"Fold {number} of cv has no training rows of class "
                    f"{labels.classes[split.train.counts == 0].tolist()}. Use a "
                    "stratified splitter, or fewer folds."
                )
        if not self._is_fold_count and has_copies(self.data):
            subsets = splits[0].train, splits[0].test
            events = (np.flatnonzero(subset.codes == rare) for subset in subsets)
            warn_of_leaked_copies(self.data, *events)
        return splits

    def usable_splits(self) -> Iterator[Split]:
        """Yield the folds that can train a model and hold out some of its events."""
        data, joined, n_usable = self.data, None, 0
        is_event, least = data.labels.codes == data.rare, _LEAST_SHARE * data.n_events
        for train, test in self._masks(last_first=True):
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

    @property
    def _is_fold_count(self) -> bool:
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
        if groups is not None:
            _refuse_missing(groups)
        marked = data.X if groups is None else as_indexable(groups)
        marks = fingerprints(marked, np.arange(data.n_rows))
        # By their first rows, so that the type of the ids does not matter.
        _, firsts, numbers = np.unique(marks, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[numbers]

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
        if self._is_fold_count:
            for fold in range(self._splitter.n_splits):
                yield self._fold_of != fold, self._fold_of == fold
            return
        pairs = iter(self._splitter.split(data.X, data.labels.codes, **self.params))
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
        whole = Subset.whole(labels)
        return Split(whole.without(~in_train), whole.without(~in_test))


def _refuse_missing(groups: Table) -> None:
    ids = np.asarray(groups)
    if ids.dtype.kind in "fO" and any(map(is_missing, set(ids.ravel().tolist()))):
        raise ValueError(
            "groups has missing values, so it is unknown which rows belong together. "
            "Give each of those rows a group of its own, or drop them."
        )


def _assign_rows(n_folds: int, labels: Labels, rng: np.random.Generator) -> Ints:
    """Give each row a random fold, stratified by class.

    Blocks of consecutive rows would test each member on a period that it never saw,
    which the final model, trained on all periods, does not face. scikit-learn's
    stratified splitters do the same job, but on 2 million rows they take 390 ms against
    10, and with 10,000 groups 5 s against 0.2.
    """
    codes, counts = labels.codes, labels.counts
    fold_of = rng.integers(n_folds, size=len(codes), dtype=np.min_scalar_type(n_folds))
    is_small = counts < max(_SMALL_SHARE * len(codes), _SMALL_CLASS)
    for code in by_first_row(codes, is_small):
        fold_of[codes == code] = rng.permutation(counts[code]) % n_folds
    return fold_of


def _assign_groups(
    n_folds: int, group_of: Ints, is_event: Mask, rng: np.random.Generator
) -> Ints:
    """Spread whole groups over the folds, those with the most events first."""
    events, sizes = np.bincount(group_of, is_event), np.bincount(group_of)
    order = np.lexsort((rng.random(len(sizes)), -sizes, -events))
    # Back and forth, so that no fold always gets the largest of a round.
    turn = np.arange(len(order)) % (2 * n_folds)
    fold_of = np.empty(len(order), dtype=np.min_scalar_type(n_folds))
    fold_of[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return fold_of[group_of]
