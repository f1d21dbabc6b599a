"""Steer the draw by the event rates of a category's levels."""

import numpy as np

from .._data import Ints, Rng
from .._data.table import Data, Subset
from .sample import Sample, draw_samples

# A level's event rate is smoothed as if it had this many more events, at the overall
# rate. More would treat a level with a single event like one with none.
_PRIOR_EVENTS = 0.3


def draw_by_level(
    data: Data, columns: list[Ints], subset: Subset, sizes: Ints, n_draws: int, rng: Rng
) -> list[Sample]:
    """Favour the levels that are rich in events, by the counts of the subset alone.

    `columns` hold the level of each row. The chances depend on the labels, so offsets
    could not undo them.
    """
    inside, weights = subset.rows(), data.population_weights
    is_event = subset.codes[inside] != subset.counts.argmax()
    weights = np.ones(len(inside)) if weights is None else weights[inside]
    weights = weights / weights[is_event].mean()  # as the smoothing assumes
    rate, risks = is_event.sum() / weights.sum(), np.ones(data.n_rows)
    for levels in columns:
        own, n_levels = levels.take(inside), int(levels.max()) + 1
        n_rows = np.bincount(own, weights, n_levels)
        n_events = np.bincount(own[is_event], weights[is_event], n_levels)
        lifts = (n_events + _PRIOR_EVENTS) / (n_rows * rate + _PRIOR_EVENTS)
        risks *= np.sqrt(lifts).take(levels)
    strata = max(columns, key=np.max)
    return draw_samples(data, subset, sizes, n_draws, rng, risks, strata)
