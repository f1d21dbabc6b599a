"""The evaluation set: a few weighted rows on which a model is measured."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.evidence import Scored
from .._data.data import Data
from .._data.rows import chunks
from .._data.types import Floats, Ints, Table
from .draws import draw_in_proportion
from .sample import Sample, Subset
from .uniform import UniformSampler


@dataclass(frozen=True)
class EvaluationSet:
    """All or some events, and a weighted sample of the other rows.

    Scoring a whole table can take longer than training on a sample of it. The weights
    make a mean over these rows an unbiased estimate of the mean over all the rows that
    they were drawn from.
    """

    data: Data
    rows: Ints
    weights: Floats
    # What the rows were drawn from, and the most rows of each class that were allowed.
    # Only a set that has them can be enlarged.
    subset: Subset | None = None
    limits: Ints | None = None

    @classmethod
    def draw(
        cls, data: Data, subset: Subset, limits: Ints, rng: np.random.Generator
    ) -> "EvaluationSet":
        """Draw up to ``limits[c]`` rows of each class c from a subset."""
        rows, weights = _draw(subset, data.population_weights, limits, rng)
        return cls(data, rows, weights, subset, limits)

    @classmethod
    def of_sample(cls, data: Data, sample: Sample) -> "EvaluationSet":
        """Weight the rows of a sample to represent those that it was drawn from."""
        weights = sample.population_weights(data.population_weights, data.labels.codes)
        return cls(data, sample.rows, weights)

    @property
    def codes(self) -> Ints:
        """The class of each row."""
        return self.data.labels.codes[self.rows]

    @property
    def is_complete(self) -> bool:
        """Whether there are no more rows to add."""
        if self.subset is None or self.limits is None:
            return True
        return bool((self.limits >= self.subset.counts).all())

    def growing(
        self, factors: Iterable[int | Ints], rng: np.random.Generator
    ) -> Iterator["EvaluationSet"]:
        """Yield this set, and then a larger one for each factor, as they are asked for.

        A factor multiplies the limits of the last set. It is one number, or one for
        each class.
        """
        current = self
        yield current
        for factor in factors:
            if current.subset is not None and current.limits is not None:
                limits = current.limits * factor
                current = self.draw(self.data, current.subset, limits, rng)
            yield current

    def reduced(self, limits: int | Ints, rng: np.random.Generator) -> "EvaluationSet":
        """Return a set for the same rows with at most `limits` rows of each class."""
        codes = self.codes
        own = Subset(codes, self.data.labels.count(codes))
        kept, weights = _draw(own, self.weights, limits, rng)
        return EvaluationSet(self.data, self.rows[kept], weights)

    def focused(
        self, importance: Floats, size: int, rng: np.random.Generator
    ) -> tuple["EvaluationSet", Ints]:
        """Keep `size` rows, drawn in proportion to `importance`; say which they are."""
        (kept,), chances = draw_in_proportion(importance, size, 1, rng)
        weights = self.weights[kept] / chances[kept]
        return EvaluationSet(self.data, self.rows[kept], weights), kept

    def take(self, kept: Ints) -> "EvaluationSet":
        """Return some of the rows, with their weights unchanged."""
        return replace(self, rows=self.rows[kept], weights=self.weights[kept])

    def score(self, predict_proba: Callable[[Table], Floats]) -> Scored:
        """Return the rows with the probabilities that a model gives them."""
        proba = [predict_proba(chunk) for chunk in chunks(self.data.X, self.rows)]
        empty = np.empty((0, len(self.data.labels.classes)))
        return Scored(np.concatenate([empty, *proba]), self.codes, self.weights)


def class_limits(counts: Ints | Floats, majority: int, others: int) -> Ints:
    """Return one limit for the largest class, and another for each of the rest."""
    return np.where(np.arange(len(counts)) == counts.argmax(), majority, others)


def _draw(
    subset: Subset, weights: Floats | None, limits: int | Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    sizes = np.minimum(subset.counts, limits)
    (sample,) = UniformSampler(subset, weights).draw(subset, sizes, 1, rng)
    return sample.rows, sample.population_weights(weights, subset.codes)
