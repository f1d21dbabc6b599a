"""Predict from a fitted model: the members' scores, any calibrator, and the formula."""

from dataclasses import replace

import numpy as np

from .._correction import correct, normalise, squeeze, to_logs, to_proba
from .._data import Floats, Table
from .._data.containers import (
    N_PROBE_ROWS,
    as_indexable,
    some_rows,
    take_kernel,
    with_level_codes,
)
from .._numerics.draws import guided_beta
from .._wrapped.calls import (
    Attempt,
    BadScores,
    copy_if_at_risk,
    read_margins,
    read_proba,
    read_raw,
)
from .._wrapped.transformers import apply_transformers
from .._wrapped.wrappers import final_step, transformers_of
from .records import Guide, Member, Model, Predictor
from .saved import apply_old_curves


def predict_proba(model: Model, X: Table) -> Floats:
    """Return the population's probabilities."""
    # The formula is applied to probabilities, since logarithms would lose digits.
    results = [correct(*sample_proba(model, each, X)) for each in model.predictors]
    return results[0] if len(results) == 1 else np.mean(results, axis=0)


def sample_proba(model: Model, predictor: Predictor, X: Table) -> tuple[Floats, Floats]:
    """Return p_s after any calibration, and the keep rates that the formula undoes."""
    if model.calibrator or model.old_curves:
        logs, beta = _calibrated_logs(model, predictor, X)
        return to_proba(logs), beta
    p_s = mean_scores(predictor.members, X, _has_one_reader(model))
    return p_s, beta_to_undo(predictor, X)


def predict_logs(model: Model, X: Table) -> Floats:
    """Return the logarithms of `predict_proba`."""
    if len(model.predictors) > 1:
        return to_logs(predict_proba(model, X))
    logs, beta = _calibrated_logs(model, model.predictor, X)
    return normalise(logs - np.log(beta))


def finite_logs(model: Model, X: Table) -> Floats:
    """Return finite log-probabilities: exact, if the base gives log-odds."""
    if model.member.has_log_odds is None:  # fit had no rows to measure this on
        found = gives_log_odds(model.member, as_indexable(X), strict=False)
        model = replace(
            model, predictors=[model.predictor.with_members(has_log_odds=found)]
        )
    logs = predict_logs(model, X)
    is_exact = model.member.has_log_odds and len(model.predictor.members) == 1
    return logs if is_exact else squeeze(logs)


def predictor_logs(
    predictor: Predictor, X: Table, is_only_reader: bool = False
) -> tuple[Floats, Floats]:
    """Return the members' log-probabilities or margins, and the rates to undo.

    Members are averaged before the correction. In the other order, one member's p_s = 1
    would stay 1 and dominate the mean.
    """
    first, *others = predictor.members
    if first.has_log_odds and not others:
        logs = normalise(_raw_logs(first, X, is_only_reader))
    else:
        logs = mean_scores(predictor.members, X, is_only_reader)
        logs = logs if first.has_margins_only else to_logs(logs)
    return logs, beta_to_undo(predictor, X)


def mean_scores(
    members: list[Member], X: Table, is_only_reader: bool = False
) -> Floats:
    """Average the members' (n, k) probabilities or margins."""
    total = _scores(members[0], X, is_only_reader)
    for member in members[1:]:
        total = total + _scores(member, X)
    return total if len(members) == 1 else total / len(members)


def beta_to_undo(predictor: Predictor, X: Table) -> Floats:
    """Return the k rates to undo, or k for each row where sampling was guided."""
    if predictor.guide is None:
        return predictor.beta
    return pilot_beta(predictor.guide, predictor.beta, X)


def pilot_beta(guide: Guide, beta: Floats, X: Table) -> Floats:
    """Return the (n, k) keep rates that guided sampling would give these rows."""
    return guided_beta(guide.rules, pilot_proba(guide.pilot, X), beta)


def pilot_proba(pilot: Member, X: Table) -> Floats:
    """Return the pilot's probabilities, or the softmax of its margins."""
    scores = _scores(pilot, X)
    return to_proba(scores) if pilot.has_margins_only else scores


def gives_log_odds(member: Member, X: Table, strict: bool = True) -> bool:
    """Measure whether a member's raw scores are the log-odds of its probabilities.

    Any large score agrees with a probability of 0 or 1. With `strict`, at least one row
    must have another probability.
    """
    if member.has_margins_only:
        return False
    X, member = some_rows(X, N_PROBE_ROWS), replace(member, intercepts=None)
    with Attempt() as attempt:
        implied, proba = to_proba(_raw_logs(member, X)), _scores(member, X)
    if attempt.error:  # without raw scores, its probabilities are used
        return False
    if implied.shape != proba.shape or (strict and proba.max(axis=1).min() > 1 - 1e-4):
        return False
    return bool(np.allclose(implied, proba, rtol=1e-5, atol=3e-7))


def _calibrated_logs(
    model: Model, predictor: Predictor, X: Table
) -> tuple[Floats, Floats]:
    member, is_only_reader = predictor.members[0], _has_one_reader(model)
    sigmoid = model.calibrator
    if is_only_reader and member.has_log_odds and sigmoid and sigmoid.epsilon is None:
        # The usual case needs no normalising, which is much of the time for one row.
        return sigmoid(_raw_logs(member, X, True), predictor.beta), predictor.beta
    logs, beta = predictor_logs(predictor, X, is_only_reader)
    if model.old_curves:
        return apply_old_curves(model.old_curves, logs, beta), beta
    return sigmoid(logs, beta) if sigmoid else logs, beta


def _has_one_reader(model: Model) -> bool:
    """Tell whether only one estimator reads X, which then needs no protective copy."""
    predictor, *others = model.predictors
    return not others and len(predictor.members) == 1 and predictor.guide is None


def _scores(member: Member, X: Table, is_only_reader: bool = False) -> Floats:
    if member.trees or member.levels or member.intercepts is not None:
        return to_proba(_raw_logs(member, X, is_only_reader))
    read = read_margins if member.has_margins_only else read_proba
    scores = read(member.estimator, _input(member, X, is_only_reader), len(member.beta))
    return scores if member.class_order is None else scores[:, member.class_order]


def _raw_logs(member: Member, X: Table, is_only_reader: bool = False) -> Floats:
    X = _input(member, X, is_only_reader)
    estimator = member.estimator
    if member.levels:
        X = apply_transformers(transformers_of(estimator), X)
        estimator, X = final_step(estimator), with_level_codes(X, member.levels)
    logs = read_raw(estimator, X, member.trees)
    if logs is None or not np.isfinite(logs).all():
        if logs is None or np.isnan(logs).any():
            raise BadScores(
                f"{type(member.estimator).__name__} returned NaN or no scores. Check X "
                "and the estimator's settings."
            )
        logs = logs.clip(-1e300, 1e300)
    logs = logs if member.class_order is None else logs[:, member.class_order]
    return logs if member.intercepts is None else logs + member.intercepts


def _input(member: Member, X: Table, is_only_reader: bool) -> Table:
    estimator, width = member.estimator, member.kernel_width
    if width is None or member.rows is None:
        return X if is_only_reader else copy_if_at_risk(estimator, X)
    X = as_indexable(X)
    if np.shape(X)[1:] != (width,):
        raise ValueError(
            f"X has {np.shape(X)[-1]} features, but {type(estimator).__name__} is "
            f"expecting {width} features as input: a precomputed kernel needs one "
            "column for every row given to fit. Reshape your data to (n_rows, "
            f"{width})."
        )
    return take_kernel(X, columns=member.rows)
