"""Review a fitted model: calibrate it under ``calibration="auto"``, and check it."""

from functools import cache, partial

import numpy as np

from .._calibration.automatic import SUSPECT_GAIN, calibrate_if_helpful, fit_and_compare
from .._calibration.folds import HeldOutScores
from .._calibration.held_out import NO_TRIALS, HeldOutRows, TrialEvidence
from .._core.skill import calibration_helps
from .._data.rows import take_rows
from .._model import inner_beta
from .._training.fit import Fitted
from .._training.methods import ByRisk
from .._training.plan import Plan
from .._warnings import warn
from .._wrapped.convergence import expected_slope
from .._wrapped.policy import can_overfit
from .._wrapped.traits import learns_from_labels
from .._wrapped.walk import final_step
from .cautions import mismatch_with_offsets
from .log_loss import has_memorised
from .self_check import find_fault, score_training_rows

# Trials with few of the events raise only a suspicion. It stands if the final model's
# training loss is under this share of what its own probabilities imply.
_OVERFIT = 0.85
_EVENTS_PER_COLUMN = 10  # with fewer, even a linear model overfits noticeably
# If the expected slope is above this, a calibration would add under 1% to the skill,
# even though the estimate shows only about half of the overfitting.
_LEAST_SLOPE = 0.95


def review(plan: Plan, fitted: Fitted, trials: TrialEvidence = NO_TRIALS) -> Fitted:
    """Return the model to keep, and warn if its probabilities may be off."""
    held_out = HeldOutRows(plan, fitted, trials)
    is_automatic = plan.options.calibration == "auto"
    advice = f"set calibration={'sigmoid' if is_automatic else 'auto'!r}"
    may_memorise = not trials.seems_calibrated
    fault = cache(partial(find_fault, held_out, advice, may_memorise))
    # A calibration would undo the move to another prevalence that the base makes.
    may_calibrate = is_automatic and inner_beta(fitted.model) is None
    if may_calibrate and (_is_suspect(plan, fitted, trials) or fault()):
        fitted = calibrate_if_helpful(plan, fitted, held_out.scores)
        is_harmless = held_out.scores and plan.learner.rebalancing(fitted)
        if fitted.model["calibration"] or is_harmless:
            fact = plan.options.self_check and mismatch_with_offsets(plan.learner)
            if fact:
                warn(f"{fact} {plan.turn_off}".strip())
            return fitted
    if message := fault():
        warn(message)
    elif held_out.error and is_automatic:
        warn(
            f"A fit on a fold failed with {held_out.error!r:.300}\nSo the model is not "
            "calibrated, though it may need that. Mend that error, or set "
            "calibration=None."
        )
    return fitted


def _is_suspect(plan: Plan, fitted: Fitted, trials: TrialEvidence) -> bool:
    """Tell whether the model is worth a test on held-out rows, which may take a fit."""
    if trials.seems_calibrated:
        return False
    learner, data = plan.learner, plan.learner.data
    if not can_overfit(learner.base.adapter):
        classifier = final_step(fitted.estimator)
        n_columns = getattr(classifier, "n_features_in_", np.inf)
        if plan.unwraps and learns_from_labels(plan.base.estimator):
            # A selector has chosen among all the columns of X.
            n_columns = max(n_columns, *getattr(plan.data.X, "shape", (0, 0))[1:], 0)
        if data.labels.counts.min() < _EVENTS_PER_COLUMN * n_columns:
            return not _is_penalised_enough(plan, fitted)
        # A logistic regression is calibrated on all rows, which this method imitates.
        if isinstance(plan.method, ByRisk):
            return False

    rows = score_training_rows(plan, fitted)
    has_dropped_rows = len(fitted.sample.rows) < data.n_rows
    if rows is None or plan.expects_overconfidence:
        return True
    suspicion_stands = not trials.had_few_events or has_memorised(rows, _OVERFIT)
    if has_dropped_rows and suspicion_stands:
        return True
    # The training rows show what is wrong, or else that the model has memorised them.
    if has_memorised(rows) or not rows.proba.all():
        return True
    _, before, after = fit_and_compare(HeldOutScores.of(rows), is_straight=True)
    return calibration_helps(before, after, SUSPECT_GAIN)


def _is_penalised_enough(plan: Plan, fitted: Fitted) -> bool:
    """Tell whether a logistic regression of many columns is kept from overfitting."""
    learner, model, sample = plan.learner, fitted.estimator, fitted.sample
    has_penalty = isinstance(plan.method, ByRisk) and hasattr(model, "C")
    if not has_penalty or learns_from_labels(plan.base.estimator):
        return False
    X, codes = take_rows(learner.data.X, sample.rows), learner.whole.codes[sample.rows]
    weights = learner.terms(sample).weights
    return expected_slope(model, X, codes, weights) >= _LEAST_SLOPE
