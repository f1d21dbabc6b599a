"""Deal a table's rows out to folds: as runs of consecutive rows, or as whole groups.

Real tables are in order of time, customer or stay. Folds of single rows would then
flatter a base that memorises. On a shuffled table, runs are as good as single rows.
"""

import numpy as np

from .._data import Ints, Rng
from .copies import SMALL_SHARE

N_RUNS = 150  # fewer would leave whole seasons out, and more would cut up the bursts


def cut_into_runs(
    n_rows: int, events: Ints, codes: Ints, n_folds: int
) -> tuple[Ints, Ints]:
    """Return the first row of each run, and the run of each of the `events`.

    These are positions, and `codes` are their classes. A run is halved while it holds
    much of a class, or the fold that lacks it would learn too little.
    """
    n_runs = min(max(N_RUNS, 4 * n_folds), n_rows)
    starts = np.arange(n_runs) * n_rows // n_runs
    most = np.maximum(min(SMALL_SHARE, 1 / n_folds) * np.bincount(codes), 1)
    while True:
        run_of = np.searchsorted(starts, events, "right") - 1
        pairs, counts = np.unique(run_of * len(most) + codes, return_counts=True)
        crowded = pairs[counts > most[pairs % len(most)]] // len(most)
        middles = (starts + np.append(starts[1:], n_rows))[crowded] // 2
        if not len(new := np.setdiff1d(middles, starts)):
            return starts, run_of
        starts = np.union1d(starts, new)


def deal_out(sizes: Ints, part_of: Ints, codes: Ints, n_folds: int, rng: Rng) -> Ints:
    """Give each run or group a fold, so that the folds get about as many events.

    `sizes` are the parts' rows. `part_of` and `codes` are each event's part and class.
    """
    # Each part is dealt out with those that hold the same rarest class.
    rarity = np.argsort(np.argsort(np.bincount(codes), kind="stable"))[codes]
    rarest = np.full(len(sizes), rarity.max() + 1)
    np.minimum.at(rarest, part_of, rarity)
    n_events = np.bincount(part_of, rarity == rarest[part_of], len(sizes))
    order = np.lexsort((rng.random(len(sizes)), -n_events, rarest))
    fold_of = np.empty(len(sizes), dtype=np.min_scalar_type(n_folds))
    n_parts = np.zeros(n_folds, dtype=int)
    for parts in np.split(order, np.flatnonzero(np.diff(rarest[order])) + 1):
        # The folds take their turns in a random order, and then back to even them out.
        forth = np.tile(np.arange(n_folds), (len(parts) // n_folds // 2 + 1, 1))
        forth = rng.permuted(forth, axis=1)
        # Those with the fewest parts so far go first, so that none is left empty.
        forth[0] = forth[0, np.argsort(n_parts[forth[0]], kind="stable")]
        fold_of[parts] = np.c_[forth, forth[:, ::-1]].ravel()[: len(parts)]
        n_parts += np.bincount(fold_of[parts], minlength=n_folds)
    # A fold that has no part is passed over, so those must be the last.
    return np.unique(fold_of, return_inverse=True)[1].astype(fold_of.dtype)
