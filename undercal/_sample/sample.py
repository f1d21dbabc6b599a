"""What a sampler is given, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._data.data import own_rates
from .._data.labels import Labels
from .._data.types import Floats, Ints, Mask, Table
from .._fitted.model import Guide


@dataclass(frozen=True)
class Part:
    """The rows that may be drawn. Every other row has a code beyond the classes."""

    codes: Ints
    counts: Ints

    @classmethod
    def whole(cls, labels: Labels) -> "Part":
        return cls(labels.codes, labels.counts)

    @classmethod
    def without(cls, labels: Labels, left_out: Mask) -> "Part":
        codes = labels.codes.copy()
        np.putmask(codes, left_out, len(labels.classes))
        return cls(codes, labels.count(codes))

    def rows(self) -> Ints:
        return np.flatnonzero(self.codes < len(self.counts))


@dataclass(frozen=True)
class Sample:
    """Rows, and the keep rate of each, from which every correction follows."""

    rows: Ints
    shares: Floats  # of each class's rows
    guided_rates: Floats | None = None  # (n, k), where rates differ between rows
    # Heavy rows are drawn more often than their rate; this factor makes up for it.
    weight_factors: Floats | None = None
    guide: Guide | None = None  # gives the rates of new rows
    synthetic: tuple[Table, Table] | None = None  # the X and y that were made of rows

    @property
    def rates(self) -> Floats:
        """Each row's chance of being kept, had it been of each class in turn."""
        if self.guided_rates is not None:
            return self.guided_rates
        return np.broadcast_to(self.shares, (len(self.rows), len(self.shares)))

    def weights(self, given: Floats | None) -> Floats:
        """Return the weights of the rows, as if all had been drawn at their rate."""
        weights = np.ones(len(self.rows)) if given is None else given[self.rows]
        return weights if self.weight_factors is None else weights * self.weight_factors

    def stand_in_weights(self, given: Floats | None, codes: Ints) -> Floats:
        """Return weights by which the rows stand for all that could be drawn."""
        return self.weights(given) / own_rates(self.rates, codes[self.rows])


class Sampler(Protocol):
    """A way to choose rows."""

    def draw(
        self, part: Part, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> Iterable[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""


def join_classes(rows: list[Ints], values: list[Floats]) -> tuple[Ints, Floats]:
    """Merge the rows of several classes, with a value for each, into table order."""
    joined = np.concatenate(rows)
    order = np.argsort(joined, kind="stable")
    return joined[order], np.concatenate(values)[order]
