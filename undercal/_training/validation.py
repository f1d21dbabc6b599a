"""Sample validation sets, and weight them to the class mix of training.

A booster that is fitted on a sample predicts the sample's probabilities. If it is
validated at the natural prevalence, every round that lowers them looks like a gain,
and early stopping comes too late.
"""

from dataclasses import replace

import numpy as np

from .._data.data import Data, Subset, own_beta
from .._data.labels import Labels
from .._data.types import Classes, Floats
from .._model import Guide
from .._predict import pilot_beta
from .._samplers.evaluation import EvaluationSet, rows_needed
from .._samplers.sample import Sample
from .._warnings import Finding
from .._wrapped.adapter import Adapter, ValidationSet
from .._wrapped.base import Base
from .._wrapped.validation import Validation
from .._wrapped.walk import final_step, transformers_of
from .workers import Progress

# A set counts as downsampled if its odds are within this factor of those of downsampled
# rows, beyond chance. It allows for drift, and for a user who rounded beta.
_SAME_MIX = np.log(1.6)
# Odds that differ from the population's by less than this factor may be plain drift.
_OTHER_MIX = np.log(4)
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
            each = ValidationSet(X, classes[codes], codes, weights)
        sets.append(each)
    return replace(validation, sets=sets)


def weigh_validation(
    validation: Validation,
    data: Data,
    sample: Sample,
    corrects_in_fit: bool,
    pending_beta: Floats | float,
) -> tuple[Validation, list[Finding]]:
    """Return the validation sets with the weights that suit a fit on this sample.

    `pending_beta` holds class keep rates that are undone only after training.
    """
    sets, findings, name = [], [], validation.convention.features
    for rows in validation.sets:
        # First back to the population's mix, and from there to the mix of training.
        given_at, found = _downsampled_at(rows, name, data, sample)
        findings += found
        factors = (pending_beta / given_at)[rows.codes]
        if not corrects_in_fit:
            factors *= own_beta(_beta_of(validation, rows, sample), rows.codes)
        if np.allclose(factors, 1, rtol=1e-12, atol=0):
            sets.append(rows)
        elif validation.takes_weights:
            given = 1 if rows.weights is None else rows.weights
            sets.append(replace(rows, weights=factors * given))
        else:
            sets.append(rows)
            message = (
                f"The estimator takes no weights for {name}, so it is passed on "
                "unchanged. Its class mix is not the one that the estimator is trained "
                "to predict, which misleads early stopping. With correct_in='predict', "
                "downsample it as the training rows are downsampled."
            )
            findings.append(Finding(message, is_unclear=True))
    return replace(validation, sets=sets), findings


def _beta_of(validation: Validation, rows: ValidationSet, sample: Sample) -> Floats:
    """Return the rates at which the sampler would have kept the validation rows."""
    guide = sample.guide
    if guide is None or not validation.takes_weights:
        return sample.beta
    if validation.is_transformed:
        guide = _without_transformers(guide)
    return pilot_beta(guide, sample.beta, rows.X)


def _downsampled_at(
    rows: ValidationSet, name: str, data: Data, sample: Sample
) -> tuple[Floats, list[Finding]]:
    """Return the class rates at which the user has downsampled or weighted a set.

    There are three candidates: the set is like the population, like the rows of X after
    upstream downsampling, or like the sample. The set's class mix decides among them.
    """
    natural = np.ones(len(data.prior))
    totals = np.bincount(rows.codes, rows.weights, len(natural))
    if not totals.all():
        return natural, []
    upstream = data.mix / data.prior / np.max(data.mix / data.prior)
    candidates = [
        (source, beta)
        for source, beta in [("X", upstream), ("the sample", upstream * sample.beta)]
        if np.ptp(np.log(beta)) > _OTHER_MIX
    ]
    if not candidates:
        return natural, []

    log_mix = np.log(totals / data.prior)
    noise = 2 / np.sqrt(np.bincount(rows.codes).min())
    from_population = np.ptp(log_mix)
    gaps = [np.ptp(log_mix - np.log(beta)) for _, beta in candidates]
    source, beta = candidates[int(np.argmin(gaps))]
    if min(gaps) < min(_SAME_MIX + noise, from_population):
        seen = f"{name} has the class mix of {source}"
        return beta, [Finding(f"{seen}, so it counts as downsampled.")]
    if from_population > _OTHER_MIX + noise:
        message = (
            f"The odds of the classes in {name} differ from the population's by a "
            f"factor of {np.exp(from_population):.2g}, and are not those of the sample "
            "either. It is treated as a set at the natural prevalence. If it was "
            "downsampled, early stopping will be misled; pass it whole, or with "
            "weights from undercal.metrics.sampling_weights."
        )
        return natural, [Finding(message, is_unclear=True)]
    return natural, [Finding(f"{name} is taken to be at the natural prevalence.")]


def _without_transformers(guide: Guide) -> Guide:
    """Let the pilot score validation rows that are transformed already."""
    pilot = guide["pilot"]["estimator"]
    if not transformers_of(pilot):
        raise ValueError(
            "Guided sampling must score the validation rows with the pilot, but they "
            "are transformed already, while the pilot takes raw features. Pass the "
            "validation rows as raw as X."
        )
    return {**guide, "pilot": {**guide["pilot"], "estimator": final_step(pilot)}}
