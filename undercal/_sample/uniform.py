"""Sampling without regard to the features."""

import numpy as np

from .._data.labels import class_totals
from .._data.types import Floats, Ints, Mask
from .draws import draw_in_proportion, draw_rows
from .sample import Part, Sample, join_classes

# Weights are uneven if a blind draw would need this many times the rows to do as well.
_UNEVEN = 2.5


class UniformSampler:
    """Draws blindly, or in proportion to the weights where a few rows hold most."""

    def __init__(self, whole: Part, weights: Floats | None) -> None:
        self.weights = weights
        self.uneven: Mask = np.zeros(len(whole.counts), dtype=bool)
        if weights is not None:
            sums, squares = (
                class_totals(whole.codes, weights, len(whole.counts), power)
                for power in (1, 2)
            )
            self.uneven = whole.counts * squares > _UNEVEN * sums**2

    def draw(
        self, part: Part, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> list[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""
        shares = np.where(part.counts > 0, sizes / np.maximum(part.counts, 1), 1)
        by_weight = self.uneven & (sizes < part.counts) & (sizes > 0)
        blind = draw_rows(part.codes, np.where(by_weight, 0, sizes), rng, n_draws)
        if self.weights is None or not by_weight.any():
            return [Sample(rows, shares) for rows in blind]

        picks = [([rows], [np.ones(len(rows))]) for rows in blind]
        for code in np.flatnonzero(by_weight):
            rows = np.flatnonzero(part.codes == code)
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
