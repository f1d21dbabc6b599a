"""Warn of settings that are known to do harm, which the self-check could miss."""

import numpy as np

from ..._core.evidence import Scored
from ..._data.types import Estimator, Floats, Ints
from ..._sample.sample import Sample
from ..._warnings import warn
from ..._wrapped.adapter import Family
from ..._wrapped.adapters import adapter_for
from ..._wrapped.rebalancing import rebalancing_settings
from ..._wrapped.walk import final_step, scoring_parts
from ..training.learner import FittedSample, Learner


def warn_of_rebalancing(
    estimator: Estimator, counts: Ints | Floats, totals: Floats
) -> bool:
    """Warn of settings that rebalance the classes, and tell whether there are any.

    `counts` and `totals` are the rows and the weight of each class in training.
    """
    found = rebalancing_settings(estimator, counts, totals)
    if found:
        warn(
            f"The estimator rebalances the classes too ({', '.join(map(str, found))}). "
            "The correction cannot undo that, so probabilities will be off, often "
            "several times too high. Remove the setting, or learn the correction with "
            "UndersampledCalibratedClassifier(calibration='sigmoid')."
        )
    return bool(found)


def mismatch_with_training(sample: Sample, learner: Learner) -> str | None:
    """Describe a way in which prediction will not match training, if there is one."""
    base, adapter = learner.base, learner.base.adapter
    name = type(adapter.estimator).__name__
    if base.argument(adapter.offset_argument) is not None:
        return (
            f"{name} was trained from {adapter.offset_argument}, which predict_proba "
            "does not have, so its probabilities lack that part. For the right "
            "log-odds, add each row's offset to this model's decision_function(X). "
            "Or make the offset a feature."
        )
    if sample.guide and base.earlier_model is not None:
        return (
            f"{adapter.resume_argument} was not trained under this pilot's keep rates, "
            "so the correction does not fit its trees. Use correct_in='fit' for both."
        )
    if adapter.family is Family.FOREST and _is_reweighted(sample, learner):
        return (
            f"{name} is corrected by weights here. Fully grown trees make little use "
            "of sample weights, so probabilities can be far off. Set "
            "calibration='sigmoid', use "
            "correct_in='predict' if one rate holds for all rows, or use a booster."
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
