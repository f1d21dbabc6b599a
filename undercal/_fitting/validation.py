"""Weight a booster's validation sets to the scale on which it predicts in training.

A booster fitted on a sample predicts the sample's probabilities. Judged at the natural
prevalence it seems to gain from every round that lowers them, and stops too late.
"""

from dataclasses import replace

import numpy as np

from .._data.data import Data, own_rates
from .._data.types import Floats
from .._fitted.model import Guide
from .._fitted.predict import guided_rates
from .._sample.sample import Sample
from .._warnings import warn
from .._wrapped.adapter import ValidationSet
from .._wrapped.validation import Validation, transformers_of
from .._wrapped.walk import final_step

# A set counts as thinned already if its odds are this near to those of thinned rows,
_NEAR = np.log(1.6)
_FAR = np.log(4)  # and those are this far from the population's.


def weigh_validation(
    validation: Validation, data: Data, sample: Sample, corrects_in_fit: bool
) -> Validation:
    """Return the sets with the weights that suit a fit on this sample."""
    sets = []
    for each in validation.sets:
        factors = 1 / _thinned_at(each, data, sample)[each.codes]
        if not corrects_in_fit:
            rates = sample.shares
            if sample.guide and validation.takes_weights:
                guide = (
                    sample.guide
                    if validation.is_raw
                    else _final_step_guide(sample.guide)
                )
                rates = guided_rates(guide, rates, each.X)
            factors = factors * own_rates(rates, each.codes)
        if not np.allclose(factors, 1, rtol=1e-12, atol=0):
            if not validation.takes_weights:
                name = validation.convention.features
                warn(
                    f"The estimator takes no weights for {name}, "
                    "so it is passed on unchanged. Its class mix is not the one that "
                    "the estimator is trained to predict, which misleads early "
                    "stopping. With correct_in='predict', thin it as the training "
                    "rows are thinned."
                )
            else:
                each = replace(
                    each,
                    weights=factors * (1 if each.weights is None else each.weights),
                )
        sets.append(each)
    return replace(validation, sets=sets)


def _thinned_at(rows: ValidationSet, data: Data, sample: Sample) -> Floats:
    """Return the class rates at which the user has thinned or weighted the set."""
    totals = np.bincount(rows.codes, rows.weights, len(data.prior))
    upstream = data.mix / data.prior / np.max(data.mix / data.prior)
    if totals.all():
        seen = np.log(totals / data.prior)
        near = _NEAR + 2 / np.sqrt(np.bincount(rows.codes).min())
        gaps = [
            (np.ptp(seen - np.log(rates)), index, rates)
            for index, rates in enumerate((upstream, upstream * sample.shares))
            if np.ptp(np.log(rates)) > _FAR
        ]
        if gaps and min(gaps)[0] < min(near, np.ptp(seen)):
            return min(gaps)[2]
    return np.ones(len(totals))


def _final_step_guide(guide: Guide) -> Guide:
    """Let the pilot score validation features that are transformed already."""
    pilot = guide["pilot"]["estimator"]
    if not transformers_of(pilot):
        raise ValueError(
            "Guided sampling must score the validation rows with the pilot, but they "
            "are transformed already, while the pilot takes raw features. Pass the "
            "validation rows as raw as X."
        )
    return {**guide, "pilot": {**guide["pilot"], "estimator": final_step(pilot)}}
