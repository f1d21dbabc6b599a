"""Sampling without regard to the features."""

import numpy as np

from .._data.labels import class_totals
from .._data.types import Floats, Ints, Mask
from .draws import draw_in_proportion, draw_rows
from .sample import Sample, Subset, join_classes

# Weights count as uneven if a uniform draw would need this many times the rows to be as
# precise. Below that, a draw by weight gains too little to pay for its pass over them.
_UNEVEN = 2.5


class UniformSampler:
    """Draws uniformly, or by weight where a few rows hold most of the weight."""

    def __init__(self, whole: Subset, weights: Floats | None) -> None:
        self.weights = weights
        self.uneven: Mask = np.zeros(len(whole.counts), dtype=bool)
        if weights is not None:
            sums, squares = (
                class_totals(whole.codes, weights, len(whole.counts), power)
                for power in (1, 2)
            )
            self.uneven = whole.counts * squares > _UNEVEN * sums**2

    def draw(
        self, subset: Subset, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> list[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""
        shares = np.where(subset.counts > 0, sizes / np.maximum(subset.counts, 1), 1)
        by_weight = self.uneven & (sizes < subset.counts) & (sizes > 0)
        uniform = draw_rows(subset.codes, np.where(by_weight, 0, sizes), rng, n_draws)
        if self.weights is None or not by_weight.any():
            return [Sample(rows, shares) for rows in uniform]

        picks = [([rows], [np.ones(len(rows))]) for rows in uniform]
        for code in np.flatnonzero(by_weight):
            rows = np.flatnonzero(subset.codes == code)
            draws, chances = draw_in_proportion(
                self.weights[rows], sizes[code], n_draws, rng
            )
            for (kept, factors), draw in zip(picks, draws, strict=True):
                kept.append(rows[draw])
                factors.append(shares[code] / chances[draw])
        joined = (join_classes(*pick) for pick in picks)
        return [
            Sample(rows, shares, weight_factors=factors) for rows, factors in joined
        ]
