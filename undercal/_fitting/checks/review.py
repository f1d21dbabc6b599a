"""Review a fitted model: calibrate it if that is left to us, or else check it."""

from functools import cache, partial

import numpy as np

from ..._core.correction import to_logs
from ..._core.skill import calibration_helps
from ..._warnings import warn
from ..._wrapped.policy import can_overfit
from ..._wrapped.traits import learns_from_labels
from ..._wrapped.walk import final_step
from ..training.auto_calibration import (
    SUSPECT_GAIN,
    calibrate_if_helpful,
    fit_and_compare,
)
from ..training.calibration import HeldOutScores
from ..training.held_out import HeldOutRows
from ..training.method import Steering
from ..training.plan import FitResult, Plan
from .cautions import mismatch_with_offsets, rebalancing_in
from .log_loss import has_memorised
from .nesting import inner_rates
from .self_check import Advice, find_fault, score_training_rows

# Trials with few of the events raise only a suspicion. It stands if the final model's
# training loss is under this share of what its own probabilities imply.
_OVERFIT = 0.85
_EVENTS_PER_COLUMN = 10  # with fewer, even a linear model overfits noticeably


def review(plan: Plan, result: FitResult, self_check: bool, turn_off: str) -> FitResult:
    """Return the model to keep, and warn if its probabilities may be off.

    `turn_off` says how the user can turn the self-check off.
    """
    learner, rng, inner = plan.learner, plan.randomness.rng, inner_rates(result.model)
    held_out, is_automatic = (
        HeldOutRows(plan, result),
        plan.options.calibration == "auto",
    )
    method = "sigmoid" if is_automatic else "auto"
    advice = Advice(f"set calibration={method!r}", turn_off)
    evidence = None if result.seems_calibrated else held_out
    fault = cache(
        partial(find_fault, result, learner, inner, self_check, rng, advice, evidence)
    )

    # A calibration would undo the move to another prevalence that the base makes.
    may_calibrate = is_automatic and inner is None
    if may_calibrate and (_is_suspect(plan, result, turn_off) or fault()):
        result = calibrate_if_helpful(plan, result, held_out.scores)
        is_harmless = held_out.scores and rebalancing_in(result.first, learner)
        if result.model["calibration"] or is_harmless:
            if self_check and (mismatch := mismatch_with_offsets(learner)):
                warn(f"{mismatch} {turn_off}".strip())
            return result
    if message := fault():
        warn(message)
    elif held_out.error and is_automatic:
        warn(
            f"A fit on a fold failed with {held_out.error!r:.300}\nSo the model is not "
            "calibrated, though it may need that. Mend that error, or set "
            "calibration=None."
        )
    return result


def _is_suspect(plan: Plan, result: FitResult, turn_off: str) -> bool:
    """Tell whether the model is worth a test on held-out rows, which may take a fit."""
    if result.seems_calibrated:
        return False
    learner, data = plan.learner, plan.learner.data
    if not can_overfit(learner.base.adapter):
        classifier = final_step(result.first.estimator)
        n_columns = getattr(classifier, "n_features_in_", np.inf)
        if plan.unwraps and learns_from_labels(plan.base.estimator):
            # A selector has chosen among all the columns of X.
            n_columns = max(n_columns, *getattr(plan.data.X, "shape", (0, 0))[1:], 0)
        if data.labels.counts.min() < _EVENTS_PER_COLUMN * n_columns:
            return True
        # It is fitted to be like all rows, on which its optimum is calibrated.
        if plan.method.steering is Steering.RISKS:
            return False

    rows = score_training_rows(result.first, learner, plan.randomness.rng, turn_off)
    has_dropped_rows = len(result.first.sample.rows) < data.n_rows
    if rows is None or plan.expects_overconfidence:
        return True
    if has_dropped_rows and (
        not result.outgrew_trials or has_memorised(rows, _OVERFIT)
    ):
        return True
    # The training rows show what is wrong, or else that the model has memorised them.
    logs, ones = to_logs(rows.proba), np.ones(rows.proba.shape)
    scores = HeldOutScores(rows.codes, rows.codes, rows.weights, logs, ones)
    return (
        has_memorised(rows)
        or not rows.proba.all()
        or calibration_helps(*fit_and_compare(scores, True)[1:], SUSPECT_GAIN)
    )
