"""Warn of settings that are known to do harm, which the self-check could miss."""

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._core.evidence import FAR_OFF, Scored
from .._data.data import Data
from .._data.types import Classes, Estimator, Floats
from .._samplers.sample import Sample
from .._training.fit import Fitted
from .._training.learner import Learner
from .._warnings import warn
from .._wrapped.adapter import Family, adapter_for
from .._wrapped.traits import fixed_threshold, tags_of
from .._wrapped.walk import (
    argument_path,
    final_step,
    links,
    scoring_parts,
    sets_threshold,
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
            "off. Use a booster, use correct_in='predict' if one rate holds for all "
            f"rows, or {calibrate}."
        )
    return None


def lack_of_splits(in_training: Scored, fitted: Fitted, learner: Learner) -> str | None:
    """Describe the cause, if trees found no split in a sample."""
    # The limits are read from the fitted estimator, since they may have been scaled.
    adapter, sample = adapter_for(final_step(fitted.estimator)), fitted.sample
    n_rows = len(sample.rows)
    if not adapter.has_trees or n_rows == learner.data.n_rows:
        return None
    beta = learner.terms(sample).offset_beta
    is_constant = np.ptp(in_training.proba, axis=0).max() < 1e-12
    given = adapter.row_limits().items()
    limits = {name: n for name, n in given if "leaf" in name or "child" in name}
    # With offsets that vary, even a constant model has varying scores in training.
    is_too_small = beta is not None and 2 * max(limits.values(), default=0) > n_rows
    if is_constant or is_too_small:
        named = "".join(f" ({name}={value})" for name, value in limits.items())
        return (
            f"The estimator found no split in the sample of {n_rows:,} rows, so it "
            f"predicts a constant. Lower its limits on the size of a leaf{named}, keep "
            "more rows, or use AutoUndersampledClassifier, which scales such limits."
        )
    return None


def warn_of_warm_start(estimator: Estimator) -> None:
    """Warn at a second `fit` that `warm_start` has no effect on a fresh clone."""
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
    given = np.maximum(sample.weights(learner.data.weights), 1e-300)
    ratios = learner.terms(sample).weights / given
    return bool(ratios.max() > 2 * ratios[ratios > 0].min())


def warn_of_double_correction(data: Data, beta: Floats | float = 1.0) -> None:
    """Warn if the weights undo the same downsampling as `beta` or `sample_beta`."""
    if data.weights is None:
        return
    by_weights = np.log(data.mix / data.labels.counts)
    by_rates = np.log(data.prior / data.mix / beta)
    is_alike = np.ptp(by_weights - by_rates) < np.ptp(by_rates) / 4
    if is_alike and np.ptp(by_rates) > np.log(FAR_OFF):
        warn(
            "sample_weight already makes up for the downsampling that beta or "
            "sample_beta describes, so it is corrected twice, and the odds will be "
            f"about {np.exp(np.ptp(by_rates)):.2g} times too low. Give only one of "
            "them, unless the weights have another meaning."
        )


def warn_of_hidden_transformers(classifier: Estimator) -> None:
    """Warn if transformers at any depth of the classifier have learnt from a sample."""
    parts = classifier, *classifier.get_params(deep=True).values()
    names = [
        type(step).__name__
        for part in parts
        if isinstance(part, Pipeline)
        for _, step in links(part)[-1].transformers
        if _learns(step)
    ]
    if names:
        warn(
            f"The transformers inside {type(classifier).__name__} "
            f"({', '.join(dict.fromkeys(names))}) have learnt from the sample alone, "
            "and sampling_loss_ does not count what that costs. Move them to a plain "
            "Pipeline around the rest of the estimator, or in front of undercal's."
        )


def warn_of_lost_threshold(
    given: Estimator, fitted: Estimator, classes: Classes
) -> None:
    """Warn if the fitted base decides by a threshold that `predict` cannot take over.

    One that was tuned on a sample, or that cuts a margin, is no probability of the
    population.
    """
    cut = fixed_threshold(fitted, classes)
    if cut is not None and cut == fixed_threshold(given, classes):
        return
    for part in (link.part for link in argument_path(fitted)):
        if sets_threshold(part) and getattr(part, "threshold", None) != "auto":
            name = type(part).__name__
            warn(
                f"predict ignores the threshold of the {name} inside the estimator, "
                "which is not on the scale of the corrected probabilities. Put the "
                f"{name} around undercal's estimator, or set its threshold option."
            )


def _learns(step: Estimator) -> bool:
    tags = tags_of(step)
    return not isinstance(step, FrozenEstimator) and (tags is None or tags.requires_fit)
