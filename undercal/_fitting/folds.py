"""Split the rows for calibration, before any of them is sampled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import check_cv

from .._data.data import Data
from .._data.fingerprints import fingerprints
from .._data.labels import Labels, rarest
from .._data.numbers import is_count
from .._data.types import Arguments, Folds, Ints, Mask, Table
from .._sample.draws import draw_where
from .._sample.sample import Part
from .._warnings import warn
from .._wrapped.arguments import per_row_keys

_ROWS_COMPARED = 20_000  # of each kind, to find out whether rows are repeated


@dataclass(frozen=True)
class Split:
    """Rows that members may learn from, and rows that will judge them."""

    train: Part
    test: Part


def make_splits(
    cv: Folds, data: Data, params: Arguments, rng: np.random.Generator
) -> list[Split]:
    """Run the splitter, and refuse folds that cannot train or calibrate."""
    labels = data.labels
    per_row_keys(params, data.n_rows)  # checks the length of groups
    splitter = check_cv(cv, np.array([0, 1]), classifier=True)
    rare, n_folds = rarest(labels.counts), getattr(splitter, "n_splits", 0)
    if labels.counts[rare] < n_folds:
        raise ValueError(
            f"Class {labels.classes.tolist()[rare]!r} has {labels.counts[rare]} rows, "
            f"fewer than the {n_folds} folds of cv. Lower cv, or set calibration=None."
        )
    is_plain_count = cv is None or is_count(cv, 2)
    masks: Iterator[tuple[Mask, Mask]]
    if is_plain_count:
        fold_of = _assign_folds(n_folds, data, params.get("groups"), rng)
        masks = ((fold_of != fold, fold_of == fold) for fold in range(n_folds))
    else:
        masks = _masks(splitter.split(data.X, labels.codes, **params), data.n_rows)
    splits = [_make_split(number, *pair, labels) for number, pair in enumerate(masks)]
    if not splits:
        raise ValueError(
            "cv gave no folds. A generator of splits runs out after one fit; pass a "
            "list or a splitter."
        )
    if not is_plain_count:
        _warn_of_copies(data, splits[0])
    return splits


def _assign_folds(
    n_folds: int, data: Data, groups: Table, rng: np.random.Generator
) -> Ints:
    """Give each row a fold at random, evenly within each rare class.

    Blocks of consecutive rows would judge each member on a period that it never saw,
    which the final model, trained on all periods, does not face.
    """
    codes, counts = data.labels.codes, data.labels.counts
    if groups is None and _has_copies(data):
        groups = fingerprints(data.X, np.arange(data.n_rows))
    if groups is not None:
        return _assign_groups(n_folds, np.asarray(groups), codes == rarest(counts), rng)
    kind = np.min_scalar_type(n_folds)
    fold_of = rng.integers(n_folds, size=data.n_rows, dtype=kind)
    for code in np.flatnonzero(counts < max(0.2 * data.n_rows, 1000)):
        fold_of[codes == code] = rng.permutation(counts[code]) % n_folds
    return fold_of


def _assign_groups(
    n_folds: int, groups: Table, is_rare: Mask, rng: np.random.Generator
) -> Ints:
    """Spread whole groups over the folds, those with the most events first."""
    group_of = np.unique(groups, return_inverse=True)[1].ravel()
    events, sizes = np.bincount(group_of, is_rare), np.bincount(group_of)
    if len(sizes) < n_folds:
        raise ValueError(
            f"There are {len(sizes)} groups, fewer than the {n_folds} folds of cv. "
            "Lower cv."
        )
    order = np.lexsort((rng.random(len(sizes)), -sizes, -events))
    # Back and forth, so that no fold always gets the largest of a round.
    turn = np.arange(len(order)) % (2 * n_folds)
    fold_of = np.empty(len(order), dtype=np.min_scalar_type(n_folds))
    fold_of[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return fold_of[group_of]


def _has_copies(data: Data) -> bool:
    """Tell repeated records from rows that merely share their few, coarse features.

    An event's copies are events. Where features are coarse, its twins are mostly not.
    """
    rng = np.random.default_rng(0)
    is_rare = data.labels.codes == rarest(data.labels.counts)
    events = draw_where(is_rare, _ROWS_COMPARED, rng)
    _, twin_of, n_twins = np.unique(fingerprints(data.X, events), False, True, True)
    repeated = events[n_twins[twin_of] > 1]
    if len(repeated) < 0.05 * len(events) or np.sum(n_twins > 1) < 10:
        return False
    others = draw_where(~is_rare, max(_ROWS_COMPARED, 10 * len(events)), rng)
    marks = fingerprints(data.X, np.r_[repeated, others])
    return np.isin(marks[: len(repeated)], marks[len(repeated) :]).mean() < 0.25


def _warn_of_copies(data: Data, split: Split) -> None:
    if not _has_copies(data):
        return
    rare = rarest(data.labels.counts)
    seen, judged = (
        np.flatnonzero(part.codes == rare) for part in (split.train, split.test)
    )
    marks = fingerprints(data.X, np.r_[judged, seen])
    n_leaked = np.isin(marks[: len(judged)], marks[len(judged) :]).sum()
    if n_leaked > 0.05 * len(judged):
        warn(
            f"Rows are repeated, and cv holds out {n_leaked} rare rows whose copies it "
            "trains on, so calibration will trust the estimator too much. Drop the "
            "duplicates, or set cv to an integer, which keeps copies together."
        )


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
            "model cannot be calibrated on rows that it saw; keep the two apart."
        )
    train = Part.without(labels, ~in_train)
    if not train.counts.all():
        raise ValueError(
            f"Fold {number} of cv has no training rows of class "
            f"{labels.classes[train.counts == 0].tolist()}. Use a stratified splitter, "
            "or fewer folds."
        )
    return Split(train, Part.without(labels, ~in_test))
