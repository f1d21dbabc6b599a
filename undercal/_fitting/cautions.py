"""Warn of settings that are known to do harm, which the self-check could miss."""

import numpy as np

from .._data.types import Estimator
from .._sample.sample import Sample
from .._warnings import warn
from .._wrapped.adapters import adapter_for
from .._wrapped.base import Base
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.walk import final_step, scoring_parts
from .learner import FittedSample, Learner


def warn_of_rebalancing(fitted: FittedSample, learner: Learner) -> bool:
    """Warn of settings that rebalance the classes, and tell whether there are any."""
    sample = fitted.sample
    codes, n_classes = learner.data.labels.codes[sample.rows], len(sample.shares)
    counts = np.bincount(codes, minlength=n_classes)
    totals = np.bincount(codes, learner.terms(sample).weights, n_classes)
    found = rebalancing_settings(fitted.estimator, counts, totals.astype(float))
    if found:
        warn(
            f"The estimator rebalances the classes too ({', '.join(map(str, found))}). "
            "The correction cannot undo that, so probabilities will be off, often "
            "several times too high. Remove the setting, or learn the correction with "
            "UndersampledCalibratedClassifier(calibration='sigmoid')."
        )
    return bool(found)


def warn_of_training(sample: Sample, learner: Learner) -> bool:
    """Warn if prediction will not match training, and tell whether that is so."""
    base, adapter = learner.base, learner.base.adapter
    name = type(adapter.estimator).__name__
    if base.argument(adapter.offset_argument) is not None:
        message = (
            f"{name} was trained from {adapter.offset_argument}, which predict_proba "
            "does not have, so its probabilities lack that part. Make it a feature, "
            "set calibration='sigmoid', or add it yourself to the raw scores of "
            "estimator_ and set self_check=False."
        )
    elif sample.guide and base.earlier_model is not None:
        message = (
            f"{adapter.resume_argument} was not trained under this pilot's keep rates, "
            "so the correction does not fit its trees. Use correct_in='fit' for both."
        )
    elif adapter.suffers_from_weights() and _is_reweighted(sample, learner):
        message = (
            f"{name} is corrected by weights here. Fully grown trees make little use "
            "of sample weights, so probabilities can be far off. Set "
            "calibration='sigmoid', use "
            "correct_in='predict' if one rate holds for all rows, or use a booster. "
            "self_check=False turns this warning off."
        )
    else:
        return False
    warn(message)
    return True


def warn_of_constraints(base: Base, pilot: Estimator) -> None:
    """Warn if a pilot that prediction uses can break monotone constraints."""
    constraints = base.adapter.monotone_constraints()
    if (
        constraints
        and adapter_for(final_step(pilot)).monotone_constraints() != constraints
    ):
        warn(
            "The estimator has monotone constraints and the pilot does not share them. "
            "The pilot is part of each prediction, so they will not hold. Use "
            "correct_in='fit', or leave pilot=None."
        )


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
