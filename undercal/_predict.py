"""Compute corrected probabilities with a saved model, and read its coefficients."""

import numpy as np
from scipy.special import softmax

from ._core.calibrators import calibrate
from ._core.keep_rule import guided_beta
from ._core.line import apply_line
from ._correction import correct, normalise, squeeze, to_logs, to_proba
from ._data.rows import as_indexable, count_rows, spread, take_kernel, take_rows
from ._data.types import Floats, Table
from ._model import (
    Guide,
    Member,
    Model,
    Predictor,
    all_members,
    first_member,
    first_predictor,
)
from ._wrapped.adapter import adapter_for
from ._wrapped.calls import (
    Attempt,
    BadScores,
    protect,
    read_margins,
    read_proba,
    read_raw,
)
from ._wrapped.walk import output_model

# Rows on which raw scores are compared with probabilities. Scores of another kind
# differ in nearly every row, so a few suffice.
LOG_ODDS_ROWS = 50


def predict_proba(model: Model, X: Table) -> Floats:
    """Return corrected, and if need be calibrated, probabilities."""
    if model["calibrator"] is not None:
        return to_proba(predict_logs(model, X))
    # The formula is applied to probabilities, since logarithms would lose digits.
    return correct(*on_sample_scale(model, X))


def on_sample_scale(model: Model, X: Table) -> tuple[Floats, Floats]:
    """Return p_s after any line, and the keep rates that the formula undoes."""
    predictor, alone = first_predictor(model), _is_alone(model)
    if model["line"] is None:
        return mean_scores(predictor["members"], X, alone), beta_to_undo(predictor, X)
    logs, beta = predictor_logs(predictor, X, alone)
    return to_proba(apply_line(model["line"], logs, beta)), beta


def predict_logs(model: Model, X: Table) -> Floats:
    """Return the logarithms of `predict_proba`, up to a constant in each row."""
    calibrator, predictors = model["calibrator"], model["folds"]
    scored = (predictor_logs(each, X, _is_alone(model)) for each in predictors)
    if calibrator is None:
        logs, beta = next(scored)
        return apply_line(model["line"], logs, beta) - np.log(beta)
    # The calibrator was fitted to single folds, so each is calibrated on its own.
    if len(predictors) == 1:
        return calibrate(calibrator, *next(scored))
    total = sum(np.exp(calibrate(calibrator, *each)) for each in scored)
    return to_logs(np.asarray(total))


def finite_logs(model: Model, X: Table) -> Floats:
    """Return finite log-probabilities: exact, if the base gives log-odds."""
    first, *others = first_predictor(model)["members"]
    if first["log_odds"] is None:  # fit had no rows to measure this on
        log_odds = gives_log_odds(first, as_indexable(X), strict=False)
        first = {**first, "log_odds": log_odds}
        model = {**model, "folds": [{**first_predictor(model), "members": [first]}]}
    logs = normalise(predict_logs(model, X))
    return logs if first["log_odds"] and not others else squeeze(logs)


def predictor_logs(
    predictor: Predictor, X: Table, alone: bool = False
) -> tuple[Floats, Floats]:
    """Return the members' log-probabilities or margins, and the rates to undo.

    Members are averaged before the correction. In the other order, one member's p_s = 1
    would stay 1 and dominate the mean.
    """
    first, *others = predictor["members"]
    if first["log_odds"] and not others:
        logs = normalise(_raw_logs(first, X, alone))
    else:
        logs = mean_scores(predictor["members"], X, alone)
        logs = logs if first["margins"] else to_logs(logs)
    return logs, beta_to_undo(predictor, X)


def mean_scores(members: list[Member], X: Table, alone: bool = False) -> Floats:
    """Average the members' (n, k) probabilities or margins."""
    total = _scores(members[0], X, alone)
    for member in members[1:]:
        total = total + _scores(member, X)
    return total if len(members) == 1 else total / len(members)


def beta_to_undo(predictor: Predictor, X: Table) -> Floats:
    """Return the k rates to undo, or k for each row where sampling was guided."""
    if predictor["guide"] is None:
        return predictor["correction"]
    return pilot_beta(predictor["guide"], predictor["correction"], X)


def pilot_beta(guide: Guide, beta: Floats, X: Table) -> Floats:
    """Return the (n, k) keep rates that guided sampling would give these rows."""
    return guided_beta(guide["rules"], pilot_proba(guide["pilot"], X), beta)


def pilot_proba(pilot: Member, X: Table) -> Floats:
    """Return the pilot's probabilities, or the softmax of its margins."""
    scores = _scores(pilot, X)
    return to_proba(scores) if pilot["margins"] else scores


def gives_log_odds(member: Member, X: Table, strict: bool = True) -> bool:
    """Measure whether a member's raw scores are the log-odds of its probabilities.

    Any large score agrees with a probability of 0 or 1. With `strict`, at least one row
    must have another probability.
    """
    if member["margins"]:
        return False
    X = take_rows(X, spread(count_rows(X) or 0, LOG_ODDS_ROWS))
    with Attempt() as attempt:
        implied, proba = softmax(_raw_logs(member, X), axis=1), _scores(member, X)
    if attempt.error:  # without raw scores, its probabilities are used
        return False
    if implied.shape != proba.shape or (strict and proba.max(axis=1).min() > 1 - 1e-4):
        return False
    return bool(np.allclose(implied, proba, rtol=1e-5, atol=3e-7))


def _is_alone(model: Model) -> bool:
    """Tell whether only one estimator reads X, which then needs no protective copy."""
    return len(all_members(model)) == 1 and first_predictor(model)["guide"] is None


def _scores(member: Member, X: Table, alone: bool = False) -> Floats:
    read = read_margins if member["margins"] else read_proba
    scores = read(member["estimator"], _input(member, X, alone), len(member["rates"]))
    return scores if member["order"] is None else scores[:, member["order"]]


def _raw_logs(member: Member, X: Table, alone: bool = False) -> Floats:
    logs = read_raw(member["estimator"], _input(member, X, alone))
    if logs is None or np.isnan(logs).any():
        raise BadScores(
            f"{type(member['estimator']).__name__} returned NaN or no scores. Check X "
            "and the estimator's settings."
        )
    logs = logs.clip(-1e300, 1e300)
    return logs if member["order"] is None else logs[:, member["order"]]


def _input(member: Member, X: Table, alone: bool) -> Table:
    estimator, width = member["estimator"], member["kernel_width"]
    if width is None or member["rows"] is None:
        return X if alone else protect(estimator, X)
    X = as_indexable(X)
    if np.shape(X)[1:] != (width,):
        raise ValueError(
            f"X has {np.shape(X)[-1]} features, but {type(estimator).__name__} is "
            f"expecting {width} features as input: a precomputed kernel needs one "
            "column for every row given to fit. Reshape your data to (n_rows, "
            f"{width})."
        )
    return take_kernel(X, columns=member["rows"])


def has_linear_log_odds(model: Model) -> bool:
    """Tell whether the terms give the log-odds, and not a score of another kind."""
    member, curves = first_member(model), []
    if calibrator := model["calibrator"]:
        is_straight = (
            calibrator["method"] == "sigmoid" and len(calibrator["curves"]) == 1
        )
        if not is_straight:
            return False
        curves = calibrator["curves"]
    if any(each and each["epsilon"] for each in (model["line"], *curves)):
        return False
    if member["margins"]:  # a calibrator has turned them into log-odds
        is_by_pairs = hasattr(member["estimator"], "dual_coef_")  # as an SVC's are
        return len(member["rates"]) == 2 or not is_by_pairs
    adapter = adapter_for(output_model(member["estimator"]))
    return bool(member["log_odds"]) or adapter.is_logistic()


def linear_terms(model: Model) -> tuple[Floats, Floats]:
    """Return the coefficients and the intercepts, as means over the members.

    They include the correction, and the straight line of any calibrator.
    """
    if first_predictor(model)["guide"]:
        raise AttributeError(
            "coef_ and intercept_ would describe only what the base adds to the pilot. "
            "Set correct_in='fit' to get the coefficients of the whole model."
        )
    bases = [member["estimator"] for member in all_members(model)]
    coef = np.mean([base.coef_ for base in bases], axis=0)
    intercept = np.mean([getattr(base, "intercept_", np.nan) for base in bases], axis=0)
    if len(coef) != 1 and hasattr(bases[0], "dual_coef_"):  # an SVC's, by pairs
        return coef, intercept
    shift = np.mean([-np.log(fold["correction"]) for fold in model["folds"]], axis=0)
    is_binary, calibrator = len(shift) == 2, model["calibrator"]
    if line := model["line"]:
        coef, intercept = line["slope"] * coef, line["slope"] * intercept
        shift = line["slope"] * shift + line["intercepts"]
    shift = np.diff(shift) if is_binary else shift
    if calibrator is None:
        return coef, intercept + shift
    lines = [curve["coef"] for curve in calibrator["curves"]]
    added, slope, shift_slope = np.transpose(lines)
    if is_binary and calibrator["columns"] == [0]:  # the terms are those of class 1
        added = -added
    return coef * slope[:, None], added + slope * intercept + shift_slope * shift
