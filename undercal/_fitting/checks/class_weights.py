"""Find out whether `beta` undoes class weights, and not a downsampling of the rows."""

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._core import evidence
from ..._data.types import Floats
from ..._warnings import Finding
from ..._wrapped.rebalancing import rebalancing_settings
from ..progress import Progress
from ..training.learner import FittedSample, Learner
from .self_check import score_training_rows

# Sample weights that move the log-odds of the classes by more than this could cause the
# same gap as class weights, so that a match would prove nothing.
_NEUTRAL_WEIGHTS = 0.2


def undoes_class_weights(
    fitted: FittedSample,
    learner: Learner,
    rates: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> bool:
    """Tell whether the base is off on the rows of X, and right once `rates` are undone.

    Then X is at the natural prevalence, and `class_prior_` must be read from it. There
    has to be a cause as well: the base weights its classes, or it is frozen and so may
    have been trained on other rows.
    """
    data, labels = learner.data, learner.data.labels
    settings = rebalancing_settings(fitted.estimator, labels.counts, data.mix)
    has_cause = isinstance(fitted.estimator, FrozenEstimator) or any(
        setting.weights_classes for setting in settings
    )
    if not has_cause or np.ptp(np.log(data.prior / labels.counts)) >= _NEUTRAL_WEIGHTS:
        return False
    scored = score_training_rows(fitted, learner, rng)
    if scored is None:
        return False

    before, after = (
        np.abs(evidence.excess_log_odds(rows, int(labels.counts.argmax()))).max()
        for rows in (scored, scored.times(1 / rates))
    )
    seen = (
        f"On the rows of X, the estimator's odds are off by a factor of "
        f"{np.exp(before):.2g} without beta, and of {np.exp(after):.2g} with it"
    )
    is_mended = after < min(np.log(evidence.FAR_OFF), before / 2)
    if is_mended:
        progress.report([Finding(f"{seen}, so X is taken to be like the population.")])
    else:  # if the base is off at all, the checks that follow warn of it
        progress.report([Finding(f"{seen}, so X is taken to be downsampled.")])
    return bool(is_mended)
