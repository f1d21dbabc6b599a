"""Score every row with a linear model, to steer the next draw by its mistakes."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from .._correction import normalise
from .._data.data import Data, Subset
from .._data.rows import blocks
from .._data.types import Floats
from .._samplers.steered import SteeredSampler, strata_of
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import read_margins
from .fit import Fitted
from .learner import Learner
from .workers import Workers

# The first fit has this many majority rows for each event, and at least so many in all.
_ROWS_PER_EVENT, _LEAST_ROWS = 2, 1000


def first_size(subset: Subset) -> int:
    """Return the most rows of any class that the first fit gets."""
    return max(_ROWS_PER_EVENT * subset.n_events, _LEAST_ROWS)


def first_fit(
    learner: Learner, subset: Subset, rng: np.random.Generator, workers: Workers
) -> Fitted:
    """Fit on a small uniform sample, and move the intercept to the whole table's.

    It needs no large weights, which would derail a solver that starts far away.
    """
    sizes = np.minimum(subset.counts, first_size(subset))
    (sample,) = learner.uniform.draw(subset, sizes, 1, rng)
    unweighted = replace(learner.for_trials(), correction=None)
    with quiet_libraries():
        (fitted,) = workers.fit("first fit", [unweighted.new_fit(sample, 0)], 1)
    data = learner.data
    beta = sample.beta * data.totals(subset.codes) / data.population
    adapter_for(fitted.estimator).add_logs(-np.log(beta))
    fitted.predictor["correction"] = np.ones(len(beta))
    return fitted


def row_losses(fitted: Fitted, data: Data) -> np.ndarray:
    """Return the log loss of every row of the table, in float32 to save memory."""
    codes, n_classes = data.labels.codes, len(data.labels.classes)
    shift = np.log(fitted.predictor["correction"])
    losses = np.empty(data.n_rows, np.float32)
    for rows, X in blocks(data.X):
        logs = read_margins(fitted.estimator, X, n_classes) - shift
        if n_classes == 2:  # several times faster than a softmax
            log_odds = logs[:, 1] - logs[:, 0]
            against = np.where(codes[rows] == 1, -log_odds, log_odds)
            losses[rows] = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            losses[rows] = -normalise(logs)[np.arange(len(logs)), codes[rows]]
    return losses


def steered_by(
    fitted: Fitted, losses: Floats, data: Data, before: SteeredSampler | None = None
) -> SteeredSampler:
    """Return a sampler that favours the rows which this or earlier fits got wrong."""
    risks = -np.expm1(-losses, dtype=np.float32)
    risks /= risks.mean() or 1
    if before is not None:
        risks = (risks + before.risks) / 2
    start = deepcopy(fitted.estimator)
    adapter_for(start).add_logs(-np.log(fitted.predictor["correction"]))
    return SteeredSampler(risks, strata_of(risks), data.population_weights, start)
