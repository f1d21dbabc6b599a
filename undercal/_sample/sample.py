"""The rows that a sampler may draw from, and the sample that it returns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._data.data import own_rates
from .._data.labels import Labels
from .._data.types import Estimator, Floats, Ints, Mask, Table
from .._fitted.model import Guide


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of the table, such as a training fold.

    It is stored as the table's class codes, in which every row outside the subset has
    the code ``n_classes``. That takes one byte a row, where positions would take eight.
    """

    codes: Ints
    counts: Ints  # the rows of each class

    @classmethod
    def whole(cls, labels: Labels) -> "Subset":
        """Return the subset that holds every row."""
        return cls(labels.codes, labels.counts)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    def without(self, left_out: Mask | Ints) -> "Subset":
        """Return the subset less some rows, given as a mask or as positions."""
        codes, n_classes = self.codes.copy(), len(self.counts)
        if left_out.dtype == bool:
            np.putmask(codes, left_out.view(bool), n_classes)  # faster than indexing
        else:
            codes[left_out] = n_classes
        counts = [np.count_nonzero(codes == code) for code in range(n_classes)]
        return Subset(codes, np.array(counts))

    def only(self, rows: Ints) -> "Subset":
        """Return the subset of the rows at these positions."""
        codes = np.full_like(self.codes, len(self.counts))
        codes[rows] = self.codes[rows]
        return Subset(codes, np.bincount(codes[rows], minlength=len(self.counts)))

    def rows(self) -> Ints:
        """Return the positions of the subset's rows in the table."""
        return np.flatnonzero(self.codes < len(self.counts))


@dataclass(frozen=True)
class Split:
    """Rows that a model may learn from, and rows that are held out from it."""

    train: Subset
    test: Subset


@dataclass(frozen=True)
class Sample:
    """Drawn rows with their keep rates, from which every correction follows."""

    rows: Ints  # positions in the table, ascending
    shares: Floats  # the share of each class's rows that was kept
    guided_rates: Floats | None = None  # (n, k) keep rates, if they differ between rows
    # Rows of large weight are drawn more often than their keep rate says. Multiplying
    # their weights by these factors makes up for that.
    weight_factors: Floats | None = None
    guide: Guide | None = None  # gives the keep rates of new rows
    synthetic: tuple[Table, Table] | None = None  # X and y, if the sampler made rows
    # The keep rates come from a model that may read columns which the base ignores.
    has_hidden_rates: bool = False
    # The fitted model that steered the draw. A solver can start from it.
    start: Estimator | None = None

    @property
    def rates(self) -> Floats:
        """The (n, k) chances that each row would be kept, were it of each class."""
        if self.guided_rates is not None:
            return self.guided_rates
        return np.broadcast_to(self.shares, (len(self.rows), len(self.shares)))

    def weights(self, given: Floats | None) -> Floats:
        """Return the rows' weights, as if every row had been drawn at its keep rate."""
        weights = np.ones(len(self.rows)) if given is None else given[self.rows]
        return weights if self.weight_factors is None else weights * self.weight_factors

    def population_weights(self, given: Floats | None, codes: Ints) -> Floats:
        """Return weights that make the rows represent those they were drawn from."""
        return self.weights(given) / own_rates(self.rates, codes[self.rows])

    def including(self, rows: Ints, codes: Ints) -> "Sample":
        """Add rows that every sample must have. Each represents only itself."""
        drawn = self.take(~np.isin(self.rows, rows))
        order = np.argsort(np.r_[drawn.rows, rows], kind="stable")
        rates = np.r_[drawn.rates, np.tile(self.shares, (len(rows), 1))]
        return replace(
            self,
            rows=np.r_[drawn.rows, rows][order],
            guided_rates=None if self.guided_rates is None else rates[order],
            weight_factors=np.r_[drawn.weights(None), self.shares[codes[rows]]][order],
        )

    def take(self, kept: Ints | Mask) -> "Sample":
        """Return some of the sample's rows, with their keep rates unchanged."""
        rates, factors = self.guided_rates, self.weight_factors
        return replace(
            self,
            rows=self.rows[kept],
            guided_rates=None if rates is None else rates[kept],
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
