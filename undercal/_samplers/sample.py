"""A sample of the rows, and the uniform draw of the paper."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._core.draws import draw_in_proportion, draw_rows
from .._data.data import Subset, own_beta
from .._data.labels import class_totals
from .._data.types import Estimator, Floats, Ints, Mask, Table
from .._model import Guide

# Weights count as uneven if a uniform draw would need this many times the rows to be as
# precise. Below that, a draw by weight gains too little to pay for its pass over them.
_UNEVEN = 2.5
Draw = tuple[Ints, Floats]  # drawn rows, and the factors for their weights


@dataclass(frozen=True)
class Sample:
    """Drawn rows with their keep rates, from which every correction follows."""

    rows: Ints  # positions in the table, ascending
    beta: Floats  # the share of each class's rows that was kept
    guided_beta: Floats | None = None  # (n, k) keep rates, if they differ between rows
    # Rows of large weight are drawn more often than their keep rate says. Multiplying
    # their weights by these factors makes up for that.
    weight_factors: Floats | None = None
    guide: Guide | None = None  # gives the keep rates of new rows
    synthetic: tuple[Table, Table] | None = None  # X and y, if the sampler made rows
    # The keep rates come from a model that may read columns which the base ignores.
    has_hidden_beta: bool = False
    # The fitted model that steered the draw. A solver can start from it.
    start: Estimator | None = None

    @property
    def row_beta(self) -> Floats:
        """The (n, k) chances that each row would be kept, were it of each class."""
        if self.guided_beta is not None:
            return self.guided_beta
        return np.broadcast_to(self.beta, (len(self.rows), len(self.beta)))

    def weights(self, given: Floats | None) -> Floats:
        """Return the rows' weights, as if every row had been drawn at its keep rate."""
        weights = np.ones(len(self.rows)) if given is None else given[self.rows]
        return weights if self.weight_factors is None else weights * self.weight_factors

    def population_weights(self, given: Floats | None, codes: Ints) -> Floats:
        """Return weights that make the rows represent those they were drawn from."""
        return self.weights(given) / own_beta(self.row_beta, codes[self.rows])

    def including(self, rows: Ints, codes: Ints) -> "Sample":
        """Add rows that every sample must have. Each represents only itself."""
        drawn = self.take(~np.isin(self.rows, rows))
        order = np.argsort(np.r_[drawn.rows, rows], kind="stable")
        beta = np.r_[drawn.row_beta, np.tile(self.beta, (len(rows), 1))]
        return replace(
            self,
            rows=np.r_[drawn.rows, rows][order],
            guided_beta=None if self.guided_beta is None else beta[order],
            weight_factors=np.r_[drawn.weights(None), self.beta[codes[rows]]][order],
        )

    def take(self, kept: Ints | Mask) -> "Sample":
        """Return some of the sample's rows, with their keep rates unchanged."""
        beta, factors = self.guided_beta, self.weight_factors
        return replace(
            self,
            rows=self.rows[kept],
            guided_beta=None if beta is None else beta[kept],
            weight_factors=None if factors is None else factors[kept],
        )


class Sampler(Protocol):
    """A way to choose rows."""

    def draw(
        self, subset: Subset, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> Iterable[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""


def join_classes(rows: list[Ints], values: list[Floats]) -> tuple[Ints, Floats]:
    """Merge the rows of several classes, with a value for each, into table order."""
    joined = np.concatenate(rows)
    order = np.argsort(joined, kind="stable")
    return joined[order], np.concatenate(values)[order]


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
        beta = np.where(subset.counts > 0, sizes / np.maximum(subset.counts, 1), 1)
        by_weight = self.uneven & (sizes < subset.counts) & (sizes > 0)
        uniform = draw_rows(subset.codes, np.where(by_weight, 0, sizes), rng, n_draws)
        if self.weights is None or not by_weight.any():
            return [Sample(rows, beta) for rows in uniform]

        by_class = [[(rows, np.ones(len(rows))) for rows in uniform]]
        for code in np.flatnonzero(by_weight):
            rows = np.flatnonzero(subset.codes == code)
            weights = self.weights[rows]
            draws, chances = draw_in_proportion(weights, sizes[code], n_draws, rng)
            by_class.append([(rows[i], beta[code] / chances[i]) for i in draws])
        joined = join_draws(by_class)
        return [Sample(rows, beta, weight_factors=factors) for rows, factors in joined]


def join_draws(by_class: list[list[Draw]]) -> list[Draw]:
    """Join the classes' first draws into one, then their second draws, and so on."""
    joined = zip(*by_class, strict=True)
    return [join_classes(*map(list, zip(*parts, strict=True))) for parts in joined]
