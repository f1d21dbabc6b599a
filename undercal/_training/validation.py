"""Sample validation sets, and weight them to the class mix of training.

A booster that is fitted on a sample predicts the sample's probabilities. If it is
validated at the natural prevalence, every round that lowers them looks like a gain,
and early stopping comes too late.
"""

from dataclasses import replace

import numpy as np

from .._core.draws import draw_by_chance
from .._data.data import Data, Subset, own_beta
from .._data.labels import Labels
from .._data.rows import as_indexable, take_rows
from .._data.types import Classes, Floats
from .._predict import pilot_beta
from .._samplers.evaluation import EvaluationSet, rows_needed
from .._samplers.sample import Sample
from .._wrapped.adapter import Adapter, ValidationSet
from .._wrapped.base import Base
from .._wrapped.validation import Validation
from .workers import Progress

# A sampled validation set keeps this many majority rows for each event, and in all. The
# events then cause most of the noise in its loss, so more rows would help little.
_ROWS_PER_EVENT, _LEAST_ROWS = 10, 5000


def sample_validation(
    base: Base, data: Data, rng: np.random.Generator, progress: Progress
) -> Base:
    """Draw a weighted sample of each large validation set, for fits on samples to use.

    A booster scores the whole set in every round, which can take longer than the round.
    """
    validation = base.validation
    # Offsets of the user's own come with further ones for each set, which stay whole.
    if validation is None or not validation.takes_weights or base.offsets is not None:
        return base
    metrics = base.adapter.validation_metrics(base.final_arguments)
    factor = max((rows_needed(each) or np.inf for each in metrics), default=1)
    sets = []
    for rows in validation.sets:
        labels = Labels(data.labels.classes, rows.codes, data.labels.count(rows.codes))
        limit = factor * max(_ROWS_PER_EVENT * labels.counts[data.rare], _LEAST_ROWS)
        if labels.counts.max() > 2 * limit:
            own = Data(rows.X, labels, rows.weights)
            some = EvaluationSet.draw(own, Subset.whole(labels), int(limit), rng)
            progress.log(f"validating on {len(some.rows):,} of {own.n_rows:,} rows")
            rows = replace(rows, sample=(some.rows, some.weights))
        sets.append(rows)
    return replace(base, validation=replace(validation, sets=sets))


def with_sampled_sets(
    validation: Validation, adapter: Adapter, classes: Classes
) -> Validation:
    """Put each set's sample in its place, where it has one."""
    sets = []
    for each in validation.sets:
        if each.sample is not None:
            rows, weights = each.sample
            X, codes = adapter.take_validation_rows(each.X, rows), each.codes[rows]
            each = replace(each, X=X, y=classes[codes], codes=codes, weights=weights)
        sets.append(each)
    return replace(validation, sets=sets)


def weigh_validation(
    validation: Validation,
    data: Data,
    sample: Sample,
    corrects_in_fit: bool,
    pending_beta: Floats | float,
) -> Validation:
    """Return the validation sets with the weights that suit a fit on this sample.

    `pending_beta` holds class keep rates that are undone only after training.
    """
    sets = []
    for rows in validation.sets:
        # First to the population's class shares, and from there to those of training.
        factors = (pending_beta * _to_population(rows, data))[rows.codes]
        if not corrects_in_fit:
            guide, beta = sample.guide, sample.beta
            row_beta = pilot_beta(guide, beta, rows.X) if guide else beta
            factors *= own_beta(row_beta, rows.codes)
        if not (rows.has_own_weights and validation.takes_weights):
            factors /= factors.max()
        if np.allclose(factors, 1, rtol=1e-12, atol=0):
            sets.append(rows)
        elif validation.takes_weights:
            given = 1 if rows.weights is None else rows.weights
            sets.append(replace(rows, weights=factors * given))
        else:  # it is sampled as the training rows were
            (kept,) = draw_by_chance(factors, 1, np.random.default_rng(0))
            X, y = (take_rows(as_indexable(each), kept) for each in (rows.X, rows.y))
            sets.append(ValidationSet(X, y, rows.codes[kept]))
    return replace(validation, sets=sets)


def _to_population(rows: ValidationSet, data: Data) -> Floats:
    """Return the factor for each class that makes a set represent the population."""
    if not rows.has_own_weights:
        totals = np.bincount(rows.codes, rows.weights, len(data.prior))
        return data.prior / np.where(totals > 0, totals, np.inf)
    # Its weights mean what those of X do.
    return np.ones(len(data.prior)) if data.class_beta is None else 1 / data.class_beta
