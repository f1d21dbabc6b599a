"""The evaluation set: a few weighted rows on which a model is measured."""

from dataclasses import dataclass

import numpy as np

from .._core.draws import draw_in_proportion
from .._data.data import Data, Subset
from .._data.types import Floats, Ints
from .sample import UniformSampler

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

    @classmethod
    def draw(
        cls, data: Data, subset: Subset, limits: int | Ints, rng: np.random.Generator
    ) -> "EvaluationSet":
        """Draw from a subset, with one limit on the rows of a class or one for each."""
        return cls(data, *_draw(subset, data.population_weights, limits, rng))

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
