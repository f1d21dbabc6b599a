"""Warn of settings that are known to do harm, which the self-check could miss."""

import numpy as np

from ..._core.evidence import FAR_OFF, Scored
from ..._data.data import Data
from ..._data.labels import class_totals
from ..._data.types import Estimator, Floats
from ..._sample.sample import Sample
from ..._warnings import warn
from ..._wrapped.adapter import Family
from ..._wrapped.adapters import adapter_for
from ..._wrapped.rebalancing import Rebalancing, rebalancing_settings
from ..._wrapped.walk import final_step, scoring_parts
from ..training.learner import FittedSample, Learner


def rebalancing_in(fitted: FittedSample, learner: Learner) -> list[Rebalancing]:
    """List the settings by which a fitted base has rebalanced its training rows."""
    labels, sample = learner.data.labels, fitted.sample
    codes = labels.codes[sample.rows]
    totals = class_totals(codes, learner.terms(sample).weights, len(labels.classes))
    return rebalancing_settings(fitted.estimator, labels.count(codes), totals)


def describe_rebalancing(settings: list[Rebalancing], calibrate: str) -> str:
    """Explain the harm of such settings. `calibrate` says how to calibrate."""
    return (
        f"The estimator rebalances the classes too ({', '.join(map(str, settings))}). "
        "The correction cannot undo that, so probabilities will be off, often several "
        f"times too high. Remove the setting, or {calibrate}."
    )


def mismatch_with_offsets(learner: Learner) -> str | None:
    """Explain that prediction lacks the user's own offsets, if there are any."""
    adapter = learner.base.adapter
    if learner.base.argument(adapter.offset_argument) is None:
        return None
    return (
        f"{type(adapter.estimator).__name__} was trained from "
        f"{adapter.offset_argument}, which predict_proba does not have, so its "
        "probabilities lack that part. For the right log-odds, add each row's offset "
        "to this model's decision_function(X). Or make the offset a feature."
    )


def mismatch_with_training(
    sample: Sample, learner: Learner, calibrate: str
) -> str | None:
    """Describe a way in which prediction will not match training, if there is one."""
    base, adapter = learner.base, learner.base.adapter
    name = type(adapter.estimator).__name__
    if sample.guide and base.earlier_model is not None:
        return (
            f"{adapter.resume_argument} was not trained under this pilot's keep rates, "
            "so the correction does not fit its trees. Use correct_in='fit' for both."
        )
    is_forest = adapter.family is Family.FOREST
    if (is_forest or adapter.steps_by_weight()) and _is_reweighted(sample, learner):
        harm = (
            "Fully grown trees make little use of sample weights"
            if is_forest
            else "Large weights derail stochastic gradient descent"
        )
        return (
            f"{name} is corrected by weights here. {harm}, so probabilities can be far "
            "off. Use a booster, use "
            f"correct_in='predict' if one rate holds for all rows, or {calibrate}."
        )
    return None


def lack_of_splits(
    in_training: Scored, fitted: FittedSample, learner: Learner
) -> str | None:
    """Describe the cause, if trees found no split in a sample."""
    # The limits are read from the fitted estimator, since they may have been scaled.
    adapter, sample = adapter_for(final_step(fitted.estimator)), fitted.sample
    n_rows = len(sample.rows)
    if not adapter.has_trees or n_rows == learner.data.n_rows:
        return None
    rates = learner.terms(sample).offset_rates
    is_constant = np.ptp(in_training.proba, axis=0).max() < 1e-12
    limits = {
        k: v for k, v in adapter.row_limits().items() if "leaf" in k or "child" in k
    }
    # With offsets that vary, even a constant model has varying scores in training.
    is_too_small = rates is not None and 2 * max(limits.values(), default=0) > n_rows
    if is_constant or is_too_small:
        named = "".join(f" ({name}={value})" for name, value in limits.items())
        return (
            f"The estimator found no split in the sample of {n_rows:,} rows, so it "
            f"predicts a constant. Lower its limits on the size of a leaf{named}, keep "
            "more rows, or use AutoUndersampledClassifier, which scales such limits."
        )
    return None


def warn_of_warm_start(estimator: Estimator) -> None:
    """Warn, when fitting again, that a clone cannot continue."""
    for path, part in scoring_parts(estimator):
        if adapter_for(part).params.get("warm_start") is True:
            warn(
                f"{path}__warm_start has no effect: each fit starts from a fresh "
                "clone, and what was learnt before is dropped. To continue, use "
                "partial_fit, or a booster's init_model or xgb_model with "
                "correct_in='fit'."
            )
            return


def _is_reweighted(sample: Sample, learner: Learner) -> bool:
    """Tell whether the correction more than doubles some weights against others."""
    ratios = learner.terms(sample).weights / np.maximum(
        sample.weights(learner.data.weights), 1e-300
    )
    return bool(ratios.max() > 2 * ratios[ratios > 0].min())


def warn_of_double_correction(data: Data, rates: Floats | float = 1.0) -> None:
    """Warn if the sample weights undo the same downsampling as `beta` or `sample_beta`.

    `rates` are those of `beta`.
    """
    if data.weights is None:
        return
    by_weights = np.log(data.mix / data.labels.counts)
    by_rates = np.log(data.prior / data.mix / rates)
    is_alike = np.ptp(by_weights - by_rates) < np.ptp(by_rates) / 4
    if is_alike and np.ptp(by_rates) > np.log(FAR_OFF):
        warn(
            "sample_weight already makes up for the downsampling that beta or "
            "sample_beta describes, so it is corrected twice, and the odds will be "
            f"about {np.exp(np.ptp(by_rates)):.2g} times too low. Give only one of "
            "them, unless the weights have another meaning."
        )
