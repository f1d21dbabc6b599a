"""Draw risky rows more often, and make up for that with weights.

A small sample misses what only a few rows hold: a level with a handful of rows, or the
few majority rows on which a model goes badly wrong. Counting all rows, or scoring them
with a linear model, finds these at little cost. The chances that result depend on the
labels, so offsets could not undo them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._core.draws import draw_in_order, proportional_chances
from .._data.data import Subset
from .._data.types import Estimator, Floats, Ints
from .sample import Draw, Sample, join_draws

# Every row counts as at least this share of the mean risk, so that no weight is huge
# where the risks are wrong.
_UNIFORM_PART = 0.15
# A level's event rate is smoothed as if it had this many more events, at the overall
# rate. More would treat a level with a single event like one with none.
_PRIOR_EVENTS = 0.3


@dataclass(frozen=True)
class SteeredSampler:
    """Draws each row in proportion to its risk of being misclassified."""

    risks: NDArray[np.float32]  # for each row of the table, on any scale within a class
    # The draw is systematic in the order of these numbers, so that each of them gets
    # its due share of the sample.
    strata: Ints
    weights: Floats | None
    start: Estimator | None = None  # see `Sample.start`

    def draw(
        self, subset: Subset, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> list[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""
        beta, picks = sizes / subset.counts, list[list[Draw]]()
        start = rng.random()
        for code, size in enumerate(sizes):
            rows = np.flatnonzero(subset.codes == code)
            if size == len(rows):
                picks.append([(rows, np.ones(size))] * n_draws)
                continue
            rows = rows[np.argsort(self.strata[rows], kind="stable")]
            risks = self.risks[rows].astype(np.float64)
            measure = risks + _UNIFORM_PART * (risks.mean() or 1)
            if self.weights is not None:
                measure *= self.weights[rows]
            chances = proportional_chances(measure, size)
            draws = draw_in_order(np.arange(len(rows)), chances, start, n_draws)
            picks.append([(rows[each], beta[code] / chances[each]) for each in draws])
        return [
            Sample(rows, beta, weight_factors=factors, start=self.start)
            for rows, factors in join_draws(picks)
        ]


def by_level(
    columns: list[Ints], subset: Subset, weights: Floats | None
) -> SteeredSampler:
    """Favour the levels that are rich in events, by the counts of the subset alone.

    `columns` hold the level of each row. An event is a row of any but the largest
    class.
    """
    inside, majority = subset.rows(), subset.counts.argmax()
    events = inside[subset.codes[inside] != majority]
    of_rows = of_events = None
    rate = len(events) / len(inside)
    if weights is not None:  # in units of a typical event, as the smoothing assumes
        unit = weights[events].mean()
        of_rows, of_events = weights[inside] / unit, weights[events] / unit
        rate = len(events) / of_rows.sum()
    risks = np.ones(len(subset.codes), dtype=np.float32)
    for levels in columns:
        n_levels = int(levels.max()) + 1
        n_rows = np.bincount(levels.take(inside), of_rows, n_levels)
        n_events = np.bincount(levels[events], of_events, n_levels)
        lifts = (n_events + _PRIOR_EVENTS) / (n_rows * rate + _PRIOR_EVENTS)
        risks *= np.sqrt(lifts).astype(np.float32).take(levels)
    return SteeredSampler(risks, max(columns, key=np.max), weights)


def strata_of(risks: NDArray[np.float32]) -> Ints:
    """Put rows of nearly equal risk together. Small integers sort in linear time."""
    return np.clip(500 * np.log(risks + 1e-20) + 2**15, 0, 2**16 - 1).astype(np.uint16)
