"""Steer a logistic regression's draw by the rows that an earlier fit got wrong."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._correction import normalise
from .._data import Floats
from .._data.containers import blocks
from .._data.table import Data, Subset
from .._model.plain import slope_and_shift
from .._numerics.draws import strata_of
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import read_margins
from .job import Fitted
from .sample import Sample, Sampler, draw_samples
from .trainer import Trainer

SMALLEST_FIT = 500  # rows of a class; fewer would save no time, and tell little


def first_size(subset: Subset) -> int:
    """Return the most rows of any class that the first fit gets."""
    return 2 * max(subset.n_events, SMALLEST_FIT)


def first_fit(trainer: Trainer, subset: Subset) -> Fitted:
    """Fit on a small uniform sample, which the formula corrects to the whole table.

    It needs no large weights, which would derail a solver that starts far away.
    """
    data, sizes = trainer.data, np.minimum(subset.counts, first_size(subset))
    plain = trainer.silenced().with_plan(offset_part=None, n_draws=1)
    with quiet_libraries():
        samples = draw_samples(data, subset, sizes, 1, trainer.rng)
        (fitted,) = plain.fit(samples, role="first fit")
    beta = samples[0].beta * data.totals(subset.codes) / data.population
    return replace(fitted, model=fitted.model.with_predictor(beta=beta))


def row_losses(fitted: Fitted, data: Data) -> Floats:
    """Return the log loss of every row of the table, in float32 to save memory."""
    codes, n_classes = data.codes, len(data.classes)
    _, shift = slope_and_shift(fitted.model)
    losses: Floats = np.empty(data.n_rows, np.float32)
    for rows, X in blocks(data.X):
        logs = read_margins(fitted.model.member.estimator, X, n_classes) + shift
        if n_classes == 2:  # several times faster than a softmax
            log_odds = logs[:, 1] - logs[:, 0]
            against = np.where(codes[rows] == 1, -log_odds, log_odds)
            losses[rows] = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            losses[rows] = -normalise(logs)[np.arange(len(logs)), codes[rows]]
    return losses


def steered_by(fitted: Fitted, losses: Floats, data: Data) -> Sampler:
    """Return a sampler that favours the rows which a fit got wrong."""
    risks, linear = -np.expm1(-losses), fitted.model.member.estimator
    shift = adapter_for(linear).to_scores(slope_and_shift(fitted.model)[1])
    start = linear.coef_, (linear.intercept_ + shift).astype(linear.coef_.dtype)
    draw = partial(draw_samples, data, risks=risks, strata=strata_of(risks))
    return lambda *arguments: [replace(each, start=start) for each in draw(*arguments)]


def draw_by_first_fit(
    trainer: Trainer, subset: Subset, *arguments: Any
) -> Iterable[Sample]:
    """Make a first fit on a subset, and let it steer the draw."""
    first, data = first_fit(trainer, subset), trainer.data
    return steered_by(first, row_losses(first, data), data)(subset, *arguments)
