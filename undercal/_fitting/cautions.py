"""Warnings about settings whose harm is known, and that measuring could miss."""

import numpy as np

from .._data.types import Estimator
from .._fitted.model import Member
from .._sample.sample import Sample
from .._warnings import warn
from .._wrapped.adapters import adapter_for
from .._wrapped.base import Base
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.walk import final_step, level_parts
from .learner import Learner


def warn_of_rebalancing(member: Member, sample: Sample, learner: Learner) -> bool:
    """Name each setting that moves the probabilities; tell whether there was any."""
    codes, n_classes = learner.data.labels.codes[sample.rows], len(sample.shares)
    counts = np.bincount(codes, minlength=n_classes)
    totals = np.bincount(codes, learner.terms(sample)[0], n_classes)
    found = rebalancing_settings(member["estimator"], counts, totals.astype(float))
    if found:
        warn(
            f"The estimator rebalances the classes too ({', '.join(found)}). The "
            "correction cannot undo that, so probabilities will be off, often "
            "several times too high. Remove the setting, or learn the correction with "
            "UndersampledCalibratedClassifier(calibration='sigmoid')."
        )
    return bool(found)


def warn_of_training(sample: Sample, learner: Learner) -> bool:
    """Warn of arguments and modes of training that prediction does not match."""
    base, adapter = learner.base, learner.base.adapter
    name = type(adapter.estimator).__name__
    if base.argument(adapter.offset_argument) is not None:
        message = (
            f"{name} was trained from {adapter.offset_argument}, which predict_proba "
            "does not have, so its probabilities lack that part. Make it a feature, "
            "set calibration='sigmoid', or add it yourself to the raw scores of "
            "estimator_ and set self_check=False."
        )
    elif sample.guide and base.argument(adapter.resume_argument) is not None:
        message = (
            f"{adapter.resume_argument} was not trained under this pilot's keep rates, "
            "so the correction does not fit its trees. Use correct_in='fit' for both."
        )
    elif adapter.suffers_from_weights() and _is_reweighted(sample, learner):
        message = (
            f"{name} is corrected by weights here, which trees grown in full heed "
            "poorly: probabilities can be far off. Set calibration='sigmoid', use "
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
    for path, part in level_parts(estimator):
        if adapter_for(part).params.get("warm_start") is True:
            warn(
                f"{path}__warm_start has no effect: each fit starts from a fresh "
                "clone, and what was learnt before is dropped. To continue, use "
                "partial_fit, or a booster's init_model or xgb_model with "
                "correct_in='fit'."
            )
            return


def _is_reweighted(sample: Sample, learner: Learner) -> bool:
    ratios = learner.terms(sample)[0] / np.maximum(
        sample.weights(learner.data.weights), 1e-300
    )
    return bool(ratios.max() > 2 * ratios[ratios > 0].min())
