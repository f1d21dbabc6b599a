"""The evaluation set: a few weighted rows on which a model is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

import numpy as np

from .._core.draws import draw_in_proportion
from .._core.scores import Scored
from .._data.data import Data, Subset
from .._data.rows import chunks
from .._data.types import Floats, Ints, Table
from .sample import UniformSampler

T = TypeVar("T")

# In a draw by risk, every row has at least this share of the mean importance, so that
# no weight is huge where the model that guides the draw is wrong.
_UNIFORM_PART = 0.5
_SOFTENING = 0.05  # keeps the odds of a probability of 1 finite
# The metrics that a uniform, weighted sample estimates without bias, by their names in
# scikit-learn and in the boosters, and how many times the usual rows each needs.
# Squared errors come mostly from a few risky rows. Any other metric may hinge on the
# few majority rows above the top events, as precision does.
_ROWS_NEEDED = {
    1: "log_loss d2_log_loss_score neg_log_loss loss logloss mlogloss binary "
    "binary_logloss multi_logloss multiclass cross_entropy crossentropy "
    "roc_auc_score roc_auc auc recall_score recall "
    "balanced_accuracy_score balanced_accuracy balancedaccuracy",
    4: "brier_score_loss d2_brier_score neg_brier_score brierscore l2 mse rmse",
}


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
    limits: int | Ints | None = None

    @classmethod
    def draw(
        cls, data: Data, subset: Subset, limits: int | Ints, rng: np.random.Generator
    ) -> "EvaluationSet":
        """Draw from a subset, with one limit on the rows of a class or one for each."""
        rows, weights = _draw(subset, data.population_weights, limits, rng)
        return cls(data, rows, weights, subset, limits)

    @property
    def codes(self) -> Ints:
        """The class of each row."""
        return self.data.labels.codes[self.rows]

    @property
    def chances(self) -> Floats:
        """The chance with which each row was drawn."""
        given = self.data.population_weights
        own = 1.0 if given is None else given[self.rows]
        return np.clip(own / np.maximum(self.weights, 1e-300), 0, 1)

    @property
    def is_complete(self) -> bool:
        """Whether there are no more rows to add."""
        if self.subset is None or self.limits is None:
            return True
        return bool((self.limits >= self.subset.counts).all())

    def enlarged(
        self, factor: float | Ints, rng: np.random.Generator
    ) -> "EvaluationSet":
        """Draw again with the limits times a factor, or times one for each class."""
        if self.subset is None or self.limits is None:
            return self
        limits = np.minimum(self.limits * factor, self.subset.counts).astype(np.intp)
        return self.draw(self.data, self.subset, limits, rng)

    def reduced(self, limits: int | Ints, rng: np.random.Generator) -> "EvaluationSet":
        """Return a set for the same rows with at most `limits` rows of each class."""
        codes = self.codes
        own = Subset(codes, self.data.labels.count(codes))
        kept, weights = _draw(own, self.weights, limits, rng)
        return EvaluationSet(self.data, self.rows[kept], weights)

    def focused_on_risk(
        self, proba: Floats, size: int, rng: np.random.Generator
    ) -> tuple["EvaluationSet", Ints]:
        """Keep `size` of the majority rows, favouring risky ones; say which are kept.

        `proba` holds any model's probabilities for the rows. Most of a loss comes from
        the few majority rows that look like events, so these matter most.
        """
        majority = self.data.majority
        is_majority = self.codes == majority
        candidates, weights = np.flatnonzero(is_majority), self.weights.copy()
        if len(candidates) <= size:
            return self, np.arange(len(self.rows))
        risk = 1 - proba[candidates, majority]
        odds = risk / (1 - risk + _SOFTENING)
        importance = weights[candidates] * (odds + _UNIFORM_PART * odds.mean() + 1e-300)
        (drawn,), chances = draw_in_proportion(importance, size, 1, rng)
        weights[candidates[drawn]] /= chances[drawn]
        kept = np.sort(np.r_[candidates[drawn], np.flatnonzero(~is_majority)])
        return EvaluationSet(self.data, self.rows[kept], weights[kept]), kept

    def score(self, predict_proba: Callable[[Table], Floats]) -> Scored:
        """Return the rows with the probabilities that a model gives them."""
        proba = [predict_proba(chunk) for chunk in chunks(self.data.X, self.rows)]
        empty = np.empty((0, len(self.data.labels.classes)))
        return Scored(np.concatenate([empty, *proba]), self.codes, self.weights)


def score_enough_rows(
    sets: list[EvaluationSet],
    score: Callable[..., T],
    growth: Callable[[T, int], float | Ints | None],
    seed: int | np.random.Generator,
) -> tuple[T, list[EvaluationSet]]:
    """Score the sets, and then larger ones for as long as the result calls for them.

    `score` gets the sets as its arguments. `growth` gets its result and the number of
    enlargements so far, and returns the factor of the next, or None if none is needed.
    The last result is returned with its sets.
    """
    for n_steps in count():
        result = score(*sets)
        if all(each.is_complete for each in sets):
            break
        if (factor := growth(result, n_steps)) is None:
            break
        sets = [each.enlarged(factor, np.random.default_rng(seed)) for each in sets]
    return result, sets


def rows_needed(metric: object) -> int | None:
    """Return how many times the usual sample a metric needs, or None for every row."""
    name = metric.lower() if isinstance(metric, str) else None
    return next((n for n, names in _ROWS_NEEDED.items() if name in names.split()), None)


def class_limits(counts: Ints | Floats, majority: int, others: int) -> Ints:
    """Return one number for the largest class, and another for each of the rest."""
    return np.where(np.arange(len(counts)) == counts.argmax(), majority, others)


def _draw(
    subset: Subset, weights: Floats | None, limits: int | Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    sizes = np.minimum(subset.counts, limits)
    (sample,) = UniformSampler(subset, weights).draw(subset, sizes, 1, rng)
    return sample.rows, sample.population_weights(weights, subset.codes)
