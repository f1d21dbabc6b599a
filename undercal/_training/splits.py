"""Split the rows into training and held-out ones, before any of them is sampled."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import check_cv

from .._core.draws import draw_rows, draw_where
from .._data.data import Data, Split, Subset
from .._data.labels import Labels, rarest
from .._data.numbers import is_count
from .._data.rows import as_indexable
from .._data.types import Arguments, Folds, Ints, Mask, Table
from .copies import fingerprints, has_copies, warn_of_leaked_copies
from .workers import Progress

# A class with fewer rows than this share or this number is dealt out evenly. A larger
# one is even enough by chance, and shuffling it would take most of the time.
_SMALL_SHARE, _SMALL_CLASS = 0.2, 1000

# Trials hold out one part in four, and at most this many rows of a class. More would
# measure the trials better, and would make them less like the final fit.
PARTS, _MOST_ROWS = 4, 40_000
FEWEST_EVENTS = 40  # with fewer, none is held out, since so few would tell nothing


def make_splits(
    cv: Folds,
    data: Data,
    params: Arguments,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Split]:
    """Run the splitter, and refuse folds that cannot be used."""
    labels = data.labels
    splitter = check_cv(cv, np.array([0, 1]), classifier=True)
    rare, n_folds = data.rare, getattr(splitter, "n_splits", 0)
    if labels.counts[rare] < n_folds:
        raise ValueError(
            f"Class {labels.classes.tolist()[rare]!r} has {labels.counts[rare]} rows, "
            f"fewer than the {n_folds} folds of cv. Lower cv."
        )
    if params.get("groups") is None or not is_fold_count(cv):
        progress.report(has_copies(data)[1])
    splits = list(_splits(cv, data, params, rng))
    for number, split in enumerate(splits):
        if is_fold_count(cv) and not split.test.n_rows:
            raise ValueError(
                f"There are {number} groups, fewer than the {n_folds} folds of cv. "
                "Lower cv."
            )
    for number, split in enumerate(splits):
        if not split.train.counts.all():
            raise ValueError(
                f"Fold {number} of cv has no training rows of class "
                f"{labels.classes[split.train.counts == 0].tolist()}. Use a stratified "
                "splitter, or fewer folds."
            )
    if not splits:
        raise ValueError(
            "cv gave no folds. A generator of splits runs out after one fit; pass a "
            "list or a splitter."
        )
    if not is_fold_count(cv) and has_copies(data)[0]:
        train, test = splits[0].train, splits[0].test
        events = (np.flatnonzero(subset.codes == rare) for subset in (train, test))
        warn_of_leaked_copies(data, *events)
    return splits


def usable_splits(
    cv: Folds, data: Data, params: Arguments, rng: np.random.Generator
) -> Iterator[Split]:
    """Yield the folds that can train a model and hold out some of its events.

    A splitter's last fold comes first: in time order, it has the most training rows.
    """
    splits, rare = _splits(cv, data, params, rng), data.rare
    for split in splits if is_fold_count(cv) else reversed(list(splits)):
        if split.train.counts.all() and split.test.counts[rare]:
            yield split


def is_fold_count(cv: Folds) -> bool:
    """Tell whether `cv` leaves it to undercal to choose the rows of each fold."""
    return cv is None or is_count(cv, 2)


def _splits(
    cv: Folds, data: Data, params: Arguments, rng: np.random.Generator
) -> Iterator[Split]:
    splitter, labels = check_cv(cv, np.array([0, 1]), classifier=True), data.labels
    masks: Iterator[tuple[Mask, Mask]]
    if is_fold_count(cv):
        groups, n_folds = params.get("groups"), splitter.n_splits
        if groups is None and has_copies(data)[0]:
            groups = fingerprints(data.X, np.arange(data.n_rows))
        fold_of = _assign_folds(n_folds, labels, groups, rng)
        masks = ((fold_of != fold, fold_of == fold) for fold in range(n_folds))
    else:
        masks = _masks(splitter.split(data.X, labels.codes, **params), data.n_rows)
    return (_make_split(number, *pair, labels) for number, pair in enumerate(masks))


def _assign_folds(
    n_folds: int, labels: Labels, groups: Table, rng: np.random.Generator
) -> Ints:
    """Give each row a random fold, stratified by class, and keep groups together.

    Blocks of consecutive rows would test each member on a period that it never saw,
    which the final model, trained on all periods, does not face. scikit-learn's
    stratified splitters do the same job, but on 2 million rows they take 390 ms against
    10, and with 10,000 groups 5 s against 0.2.
    """
    codes, counts, n_rows = labels.codes, labels.counts, len(labels.codes)
    if groups is not None:
        return _assign_groups(n_folds, groups, codes == rarest(counts), rng)
    kind = np.min_scalar_type(n_folds)
    fold_of = rng.integers(n_folds, size=n_rows, dtype=kind)
    for code in np.flatnonzero(counts < max(_SMALL_SHARE * n_rows, _SMALL_CLASS)):
        fold_of[codes == code] = rng.permutation(counts[code]) % n_folds
    return fold_of


def _assign_groups(
    n_folds: int, groups: Table, is_rare: Mask, rng: np.random.Generator
) -> Ints:
    """Spread whole groups over the folds, those with the most events first."""
    group_of = np.unique(np.asarray(groups), return_inverse=True)[1].ravel()
    events, sizes = np.bincount(group_of, is_rare), np.bincount(group_of)
    order = np.lexsort((rng.random(len(sizes)), -sizes, -events))
    # Back and forth, so that no fold always gets the largest of a round.
    turn = np.arange(len(order)) % (2 * n_folds)
    fold_of = np.empty(len(order), dtype=np.min_scalar_type(n_folds))
    fold_of[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return fold_of[group_of]


def _masks(
    pairs: Iterator[tuple[Ints, Ints]], n_rows: int
) -> Iterator[tuple[Mask, Mask]]:
    # Masks sort the rows and drop repeats, whatever form the splitter gave them in.
    for train, test in pairs:
        in_train, in_test = np.zeros((2, n_rows), dtype=bool)
        in_train[np.asarray(train)] = in_test[np.asarray(test)] = True
        yield in_train, in_test


def _make_split(number: int, in_train: Mask, in_test: Mask, labels: Labels) -> Split:
    if (in_train & in_test).any():
        raise ValueError(
            f"Fold {number} of cv has rows in both its training and its test set. A "
            "model cannot be measured on rows that it saw; keep the two apart."
        )
    whole = Subset.whole(labels)
    return Split(whole.without(~in_train), whole.without(~in_test))


def hold_out(
    data: Data, groups: Table, n_events: int, rng: np.random.Generator
) -> Split:
    """Split the rows for trials, with at most `n_events` events for training.

    With too few events to spare, both halves of the split are the whole table.
    """
    whole, counts, rare = Subset.whole(data.labels), data.labels.counts, data.rare
    if counts[rare] < FEWEST_EVENTS:
        return Split(whole, whole)
    groups = _groups_of(data, groups, slice(None))
    if groups is None:
        sizes = np.minimum(counts // PARTS, _MOST_ROWS)
        sizes[rare] = max(sizes[rare], counts[rare] - n_events)
        (rows,) = draw_rows(whole.codes, sizes, rng)
        return Split(whole.without(rows), whole.only(rows))

    part_of = _assign_groups(PARTS, groups, whole.codes == rare, rng)
    train = whole.without(part_of == PARTS - 1)
    test = whole.without(part_of != PARTS - 1)
    if not (train.counts.all() and test.counts.all()):  # a class is all in one group
        return Split(whole, whole)
    surplus = max(train.counts[rare] - n_events, 0)
    return Split(train.without(draw_where(train.codes == rare, surplus, rng)), test)


def hold_out_last_events(data: Data, groups: Table) -> Split:
    """Hold out the rows of the rarest class whose groups or copies come last.

    In a table that is in time order, their skill is what new rows can expect.
    """
    whole = Subset.whole(data.labels)
    events = np.flatnonzero(whole.codes == data.rare)
    groups, first_of_group = _groups_of(data, groups, events), np.arange(len(events))
    if groups is not None:
        _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
        first_of_group = firsts[group_of]
    last = events[first_of_group > np.quantile(first_of_group, 1 - 1 / PARTS)]
    if len(events) < FEWEST_EVENTS or not len(last):
        return Split(whole, whole)
    return Split(whole.without(last), whole.only(last))


def _groups_of(data: Data, groups: Table, rows: Ints | slice) -> Table:
    """Number the rows' groups. Without `groups`, the copies of a row form a group."""
    marked = data.X if groups is None and has_copies(data)[0] else groups
    if marked is None:
        return None
    return fingerprints(as_indexable(marked), np.arange(data.n_rows)[rows])
