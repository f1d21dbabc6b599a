"""Find out whether the table repeats its rows, which would leak between folds."""

import numpy as np

from ..._data.data import Data
from ..._data.fingerprints import fingerprints
from ..._data.labels import rarest
from ..._data.types import Ints
from ..._sample.draws import draw_where
from ..._warnings import Finding, warn

# Events that are compared with each other. More would notice rarer copies, and would
# take longer to hash.
_EVENTS_COMPARED = 20_000
# Fewer repeated events than this share, or than this number of sets, leak too little
# to matter.
_LEAST_SHARE, _LEAST_SETS = 0.05, 10
# If this share of the repeated events also equal a majority row, the features are
# merely coarse. Copies of a record would all have its label.
_COARSE = 0.25


def has_copies(data: Data) -> tuple[bool, list[Finding]]:
    """Tell repeated records from rows that only share their few, coarse features.

    The copies of an event are events too. Rows that equal it by chance are mostly of
    the majority class, of which at least ten rows for each event are looked at.
    """
    return data.once(_look_for_copies)


def _look_for_copies(data: Data) -> tuple[bool, list[Finding]]:
    rng = np.random.default_rng(0)
    is_event = data.labels.codes == rarest(data.labels.counts)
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
