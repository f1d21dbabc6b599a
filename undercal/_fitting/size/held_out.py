"""Hold rows out of the trials, together with any that are alike."""

import numpy as np

from ..._data.fingerprints import fingerprints
from ..._data.labels import rarest
from ..._data.rows import as_indexable
from ..._data.types import Ints, Table
from ..._sample.draws import draw_rows, draw_where
from ..._sample.sample import Split, Subset
from ..training.copies import has_copies
from ..training.folds import assign_groups
from ..training.plan import Plan

# One row in so many is held out. More would measure the trials better, and make them
# less like the final fit. Beyond this number of a class there is little more to gain.
PARTS, _MOST_ROWS = 4, 40_000
FEWEST_EVENTS = 40  # with fewer, held-out events would tell nothing, so none are


def hold_out(plan: Plan, n_events: int) -> Split:
    """Split the rows, leaving at most `n_events` of the rarest class for training.

    With too few events to spare, both halves of the split are the whole table.
    """
    data, rng = plan.data, plan.randomness.rng
    whole, counts = Subset.whole(data.labels), data.labels.counts
    rare = rarest(counts)
    if counts[rare] < FEWEST_EVENTS:
        return Split(whole, whole)
    groups = _groups_of(plan, slice(None))
    if groups is None:
        sizes = np.minimum(counts // PARTS, _MOST_ROWS)
        sizes[rare] = max(sizes[rare], counts[rare] - n_events)
        (rows,) = draw_rows(whole.codes, sizes, rng)
        return Split(whole.without(rows), whole.only(rows))

    part_of = assign_groups(PARTS, groups, whole.codes == rare, rng)
    train = whole.without(part_of == PARTS - 1)
    test = whole.without(part_of != PARTS - 1)
    if not (train.counts.all() and test.counts.all()):  # a class is all in one group
        return Split(whole, whole)
    surplus = max(train.counts[rare] - n_events, 0)
    return Split(train.without(draw_where(train.codes == rare, surplus, rng)), test)


def hold_out_last_events(plan: Plan) -> Split:
    """Hold out the rows of the rarest class whose groups or copies come last.

    In a table that is in time order, their skill is what new rows can expect.
    """
    whole = Subset.whole(plan.data.labels)
    events = np.flatnonzero(whole.codes == rarest(whole.counts))
    groups, first_of_group = _groups_of(plan, events), np.arange(len(events))
    if groups is not None:
        _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
        first_of_group = firsts[group_of]
    last = events[first_of_group > np.quantile(first_of_group, 1 - 1 / PARTS)]
    if len(events) < FEWEST_EVENTS or not len(last):
        return Split(whole, whole)
    return Split(whole.without(last), whole.only(last))


def _groups_of(plan: Plan, rows: Ints | slice) -> Table:
    """Return marks that the rows of a group share, or else copies do, or else None."""
    marked = plan.groups
    if marked is None and has_copies(plan.data)[0]:
        marked = plan.data.X
    if marked is None:
        return None
    return fingerprints(as_indexable(marked), np.arange(plan.data.n_rows)[rows])
