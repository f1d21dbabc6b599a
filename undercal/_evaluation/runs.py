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
    totals, rarest = np.bincount(codes), np.full(len(sizes), np.inf)
    np.minimum.at(rarest, part_of, totals[codes])
    n_events = np.bincount(part_of, totals[codes] == rarest[part_of], len(sizes))
    order = np.lexsort((rng.random(len(sizes)), -n_events, rarest))
    # In each round of the deal the folds take their turns in a new order.
    turns = np.tile(np.arange(n_folds), (-(-len(sizes) // n_folds), 1))
    fold_of = np.empty(len(sizes), dtype=np.min_scalar_type(n_folds))
    turns[::2] = rng.permuted(turns[::2], axis=1)
    turns[1::2] = turns[::2][: len(turns) // 2, ::-1]  # and then back, to even them out
    fold_of[order] = turns.ravel()[: len(sizes)]
    # A fold that has no part is passed over, so those must be the last.
    return np.unique(fold_of, return_inverse=True)[1].astype(fold_of.dtype)
