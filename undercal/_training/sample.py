"""A sample of the rows with their keep rates, and undercal's one draw.

The draw is uniform, as in the paper. Where some rows matter more, by their weights or
by their risk, it favours those, and factors for their weights make up for that.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._data import Floats, Ints, Mask, Rng, Table
from .._data.table import Data, Subset, own_beta
from .._model.records import Guide
from .._numerics.draws import (
    classes_in_order,
    draw_by_chance,
    draw_rows,
    proportional_chances,
)

# Every row counts as at least this share of the mean risk, so that no weight is huge
# where the risks are wrong.
_UNIFORM_PART = 0.15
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
# Positions, with weights that make a mean over them estimate that over a larger set.
Weighted = tuple[Ints, Floats]


@dataclass(frozen=True)
class Sample:
    """Drawn rows with their keep rates, from which every correction follows."""

    rows: Ints  # positions in the table, ascending
    beta: Floats  # the share of each class's rows that was kept
    guided_beta: Floats | None = None  # (n, k) keep rates, if they differ between rows
    # A row may be drawn more often than its keep rate says. Multiplying its weight by
    # its factor makes up for that.
    weight_factors: Floats | None = None
    guide: Guide | None = None  # gives the keep rates of new rows
    synthetic: tuple[Table, Table] | None = None  # X and y, if the sampler made rows
    # The coefficients and intercepts that steered the draw. A solver can start there.
    start: tuple[Floats, Floats] | None = None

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

    def population_weights(self, data: Data) -> Floats:
        """Return weights that make the rows represent those they were drawn from."""
        beta = own_beta(self.row_beta, data.codes[self.rows])
        return self.weights(data.population_weights) / beta

    def including(self, rows: Ints, codes: Ints) -> "Sample":
        """Add rows that every sample must have. Each represents only itself."""
        drawn = self.take(~np.isin(self.rows, rows))
        beta = np.r_[drawn.row_beta, np.tile(self.beta, (len(rows), 1))]
        joined = replace(
            self,
            rows=np.r_[drawn.rows, rows],
            guided_beta=None if self.guided_beta is None else beta,
            weight_factors=np.r_[drawn.weights(None), self.beta[codes[rows]]],
        )
        return joined.take(np.argsort(joined.rows, kind="stable"))

    def take(self, kept: Ints | Mask) -> "Sample":
        """Return some of the sample's rows, with their keep rates unchanged."""
        beta, factors = self.guided_beta, self.weight_factors
        return replace(
            self,
            rows=self.rows[kept],
            guided_beta=None if beta is None else beta[kept],
            weight_factors=None if factors is None else factors[kept],
        )


# It takes a subset, the rows to keep of each class, a number of draws and a generator.
Sampler = Callable[[Subset, Ints, int, Rng], Iterable[Sample]]


def draw_samples(
    data: Data,
    subset: Subset,
    sizes: Ints,
    n_draws: int,
    rng: Rng,
    risks: Floats | None = None,
    strata: Ints | None = None,
) -> list[Sample]:
    """Return `n_draws` samples with ``sizes[c]`` rows of class c.

    `risks` and `strata` have a value for each row of the table; see `draw_by_chance`.
    """
    beta = np.where(subset.counts > 0, sizes / np.maximum(subset.counts, 1), 1)
    by_chance = (
        (data.has_uneven_weights | (risks is not None)) & (beta < 1) & (sizes > 0)
    )
    uniform = draw_rows(subset.codes, np.where(by_chance, 0, sizes), rng, n_draws)
    if not by_chance.any():
        return [Sample(rows, beta) for rows in uniform]
    by_class = [[(rows, np.ones(len(rows))) for rows in uniform]]
    for code in classes_in_order(subset.codes, by_chance):
        rows, given = np.flatnonzero(subset.codes == code), data.population_weights
        measure = np.ones(len(rows)) if given is None else given[rows]
        if risks is not None:
            own = risks[rows].astype(np.float64)
            measure = measure * (own + _UNIFORM_PART * (own.mean() or 1))
        chances = proportional_chances(measure, sizes[code])
        own_strata = None if strata is None else strata[rows]
        draws = draw_by_chance(chances, n_draws, rng, own_strata)
        by_class.append([(rows[each], beta[code] / chances[each]) for each in draws])
    return [Sample(rows, beta, None, factors) for rows, factors in join_draws(by_class)]


def join_draws(by_class: list[list[Weighted]]) -> Iterator[Weighted]:
    """Join the classes' first draws in table order, then their second, and so on."""
    for parts in zip(*by_class, strict=True):
        rows, factors = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        yield rows[order], factors[order]


def draw_to_score(data: Data, subset: Subset, limits: int | Ints, rng: Rng) -> Weighted:
    """Draw rows on which to measure a model, with a limit on those of each class.

    Scoring a whole table can take longer than training on a sample of it.
    """
    (sample,) = draw_samples(data, subset, np.minimum(subset.counts, limits), 1, rng)
    return sample.rows, sample.population_weights(data)


def class_limits(counts: Ints | Floats, majority: int, others: int) -> Ints:
    """Return one number for the largest class, and another for each of the rest."""
    return np.where(np.arange(len(counts)) == counts.argmax(), majority, others)


def rows_needed(metric: object) -> int | None:
    """Return how many times the usual sample a metric needs, or None for every row."""
    name = metric.lower() if isinstance(metric, str) else None
    return next((n for n, names in _ROWS_NEEDED.items() if name in names.split()), None)
