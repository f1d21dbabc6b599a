"""Find out what the base of a PriorCorrectedClassifier is corrected for already."""

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._core import evidence
from .._data.types import Estimator, Floats
from .._model import is_prior_correction
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import Finding
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.walk import is_undercal, output_model, scoring_parts
from .self_check import score_training_rows

# Sample weights that move the log-odds of the classes by more than this could cause the
# same gap as class weights, so that a match would prove nothing.
_NEUTRAL_WEIGHTS = 0.2


def undoes_class_weights(plan: Plan, fitted: Fitted, beta: Floats) -> bool:
    """Tell whether the base is off on the rows of X, and right once `beta` is undone.

    Then X is at the natural prevalence, and `class_prior_` must be read from it. There
    has to be a cause as well: the base weights its classes, or it is frozen and so may
    have been trained on other rows.
    """
    data, labels, progress = plan.data, plan.data.labels, plan.workers.progress
    settings = rebalancing_settings(fitted.estimator, labels.counts, data.mix)
    has_cause = isinstance(fitted.estimator, FrozenEstimator) or any(
        setting.weights_classes for setting in settings
    )
    if not has_cause or np.ptp(np.log(data.prior / labels.counts)) >= _NEUTRAL_WEIGHTS:
        return False
    scored = score_training_rows(plan, fitted)
    if scored is None:
        return False

    before, after = (
        np.abs(evidence.excess_log_odds(rows, data.majority)).max()
        for rows in (scored, scored.times(1 / beta))
    )
    seen = (
        f"On the rows of X, the estimator's odds are off by a factor of "
        f"{np.exp(before):.2g} without beta, and of {np.exp(after):.2g} with it"
    )
    is_mended = after < min(np.log(evidence.FAR_OFF), before / 2)
    # If the base is off and beta does not mend that, the checks that follow warn of it.
    verdict = "like the population" if is_mended else "downsampled"
    progress.report([Finding(f"{seen}, so X is taken to be {verdict}.")])
    return bool(is_mended)


def corrected_prior(base: Estimator) -> Floats | None:
    """Return the class shares that a fitted base is corrected to already, if any."""
    model = output_model(base)
    if not is_prior_correction(model):
        _refuse_hidden_correction(base, "estimator")
    return getattr(model, "class_prior_", None) if is_undercal(model) else None


def _refuse_hidden_correction(base: Estimator, root: str) -> None:
    for path, part in scoring_parts(base, root):
        if is_prior_correction(part):
            raise ValueError(
                f"{path} is a PriorCorrectedClassifier inside an ensemble or a "
                "sampling estimator, so the class shares that the base predicts are "
                "unknown. Take it out, and make the whole correction in the outer one."
            )
        has_base = is_undercal(part) and part.estimator is not None
        if has_base and part.calibration in (None, "auto"):
            _refuse_hidden_correction(part.estimator, f"{path}__estimator")
