"""Calibrate a fitted model if held-out rows show that this helps."""

from dataclasses import replace

import numpy as np

from .._core.calibrators import Calibrator, Line, calibrate, fit_calibrator, fit_line
from .._core.evidence import Scored
from .._core.skill import calibration_helps
from .._correction import normalise, to_proba
from .._data.rows import spread, take_rows
from .._data.types import Floats, Table
from .._model import Predictor
from .._predict import LOG_ODDS_ROWS, predictor_logs
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.policy import is_unregularised
from .._wrapped.walk import output_model
from .folds import HeldOutScores, needs_bounds

# A calibration is applied if it adds this share of the skill, beyond chance.
_LEAST_GAIN = 0.005
# A trial seems miscalibrated if a sigmoid adds this share of its skill. It has fewer
# rows than the final fit, so even a sound base gains a little.
SUSPECT_GAIN = 0.05
_LOWEST_LOG = -36.0  # it stands for a probability of 0, where the base has no log-odds


def calibrate_if_helpful(
    plan: Plan, fitted: Fitted, scores: HeldOutScores | None
) -> Fitted:
    """Return the calibrated model, or `fitted` as it is."""
    log, base = plan.workers.progress.log, plan.learner.base
    predictor = fitted.predictor
    is_straight = _can_rescale(predictor)
    # The user adds any offsets after predicting, so a curve would be applied too soon.
    hides_offsets = base.offsets is not None and not is_straight
    if scores is None or fitted.member["margins"] or hides_offsets:
        log("not calibrating, since there are no held-out scores to learn from")
        return fitted
    if is_straight and plan.may_bound_scores:
        is_straight = not needs_bounds(scores)
    offsets = 0.0 if base.offsets is None else base.offsets[scores.rows]
    calibration, before, after = fit_and_compare(scores, is_straight, offsets)

    # Fully grown trees give some events a probability of 0, even if none is held out.
    has_zeros = is_unregularised(base.adapter) and np.isinf(scores.logs).any()
    is_helpful = has_zeros or calibration_helps(before, after, _LEAST_GAIN)
    if base.earlier_model is not None:
        # That model may have seen the held-out rows, and so seem underconfident.
        is_helpful &= isinstance(calibration, Line) and calibration.slope < 1
    if not is_helpful:
        log("not calibrating, since held-out rows show no gain from it")
        return fitted
    model = fitted.model.copy()
    model["calibration"] = "sigmoid"
    if isinstance(calibration, Line):
        log(f"calibrating inside the estimator, at a slope of {calibration.slope:.2f}")
        rows = fitted.sample.rows
        X = take_rows(plan.learner.data.X, rows[spread(len(rows), LOG_ODDS_ROWS)])
        _rescale(predictor, calibration, X)
    else:
        log("calibrating with a sigmoid")
        model["calibrator"] = calibration
    return replace(fitted, model=model)


def fit_and_compare(
    scores: HeldOutScores, is_straight: bool, offsets: Floats | float = 0.0
) -> tuple[Line | Calibrator, Scored, Scored]:
    """Return a calibration, and the rows' probabilities before and after it."""
    codes, weights, beta = scores.codes, scores.in_events(), scores.beta
    logs = np.where(np.isfinite(scores.logs), scores.logs, _LOWEST_LOG) - np.log(beta)
    calibration: Line | Calibrator
    if is_straight:
        calibration = fit_line(logs, codes, weights, offsets)
        calibrated = calibration.apply(logs) + offsets
    else:
        least = _least_epsilon(scores.logs)
        calibration = fit_calibrator(
            "sigmoid", scores.logs, beta, codes, weights, least_epsilon=least
        )
        calibrated = calibrate(calibration, scores.logs, beta)
    before = Scored(to_proba(logs + offsets), codes, weights)
    return calibration, before, Scored(to_proba(calibrated), codes, weights)


def _least_epsilon(logs: Floats) -> float:
    """Return a third of the probability of one vote, for a base that gives exact zeros.

    A row with no vote is not much safer than a row with one vote, but a few held-out
    events may fail to show that.
    """
    smallest = logs.min(axis=1)
    if np.isfinite(smallest).all() or not np.isfinite(smallest).any():
        return 0.0
    return float(np.exp(np.quantile(smallest[np.isfinite(smallest)], 0.05)) / 3)


def _can_rescale(predictor: Predictor) -> bool:
    """Tell whether a line can be written into the predictor's one estimator."""
    member, *others = predictor["members"]
    return (
        not (others or predictor["guide"] or member["order"])
        and bool(member["log_odds"])
        and adapter_for(output_model(member["estimator"])).is_logistic()
    )


def _rescale(predictor: Predictor, line: Line, X: Table) -> None:
    """Write the line into the estimator, and verify that on the rows of X.

    The estimator stays on the scale of its training rows, so the formula still follows.
    """
    adapter = adapter_for(output_model(predictor["members"][0]["estimator"]))
    log_rates = np.log(predictor["correction"])
    shift = line.intercepts + (1 - line.slope) * log_rates
    with quiet_libraries():
        wanted = normalise(line.slope * predictor_logs(predictor, X)[0] + shift)
        adapter.rescale(line.slope, adapter.to_scores(shift))
        found = predictor_logs(predictor, X)[0]
    if not np.allclose(found, wanted, rtol=1e-3, atol=1e-3):
        raise ValueError(
            f"The calibration could not be written into {adapter.estimator!r:.300}, "
            "whose settings change its scores in an unknown way. Set "
            "calibration='sigmoid', which leaves the estimator as it is, or None."
        )
