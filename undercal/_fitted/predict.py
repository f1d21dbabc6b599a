"""From features to corrected probabilities, by way of logs."""

import numpy as np

from .._core.calibrators import calibrate
from .._core.correction import correct, normalise, squeeze, to_logs, to_proba
from .._core.keep_rule import doubts, keep_rate
from .._data.rows import as_indexable, count_rows, spread, take_kernel, take_rows
from .._data.types import Floats, Table
from .._wrapped.scores import protect, read_margins, read_proba, read_raw
from .model import Fold, Guide, Member, Model

_PROBE_ROWS = 50


def predict_proba(model: Model, X: Table) -> Floats:
    """Return corrected, and if need be calibrated, probabilities."""
    if model["calibrator"] is not None:
        return to_proba(predict_logs(model, X))
    # The formula alone is a product, which keeps digits that a logarithm would not.
    fold = model["folds"][0]
    return correct(
        mean_scores(fold["members"], X, _is_alone(model)), row_rates(fold, X)
    )


def predict_logs(model: Model, X: Table) -> Floats:
    """Return the same as (n, k) logs."""
    calibrator, folds = model["calibrator"], model["folds"]
    scored = (fold_logs(fold, X, _is_alone(model)) for fold in folds)
    if calibrator is None:
        logs, rates = next(scored)
        return logs - np.log(rates)
    # The calibrator was fitted to single folds, so each is calibrated on its own.
    if len(folds) == 1:
        return calibrate(calibrator, *next(scored))
    return to_logs(
        np.asarray(sum(np.exp(calibrate(calibrator, *each)) for each in scored))
    )


def finite_logs(model: Model, X: Table) -> Floats:
    """Return finite log-probabilities: exact, if the base gives log-odds."""
    first, *others = model["folds"][0]["members"]
    if first["log_odds"] is None:  # fit saw no rows, or did not look, so measure now
        first = {
            **first,
            "log_odds": gives_log_odds(first, as_indexable(X), strict=False),
        }
        model = {**model, "folds": [{**model["folds"][0], "members": [first]}]}
    logs = normalise(predict_logs(model, X))
    return logs if first["log_odds"] and not others else squeeze(logs)


def fold_logs(fold: Fold, X: Table, alone: bool = False) -> tuple[Floats, Floats]:
    """Return the members' log-probabilities or margins, and the rates to undo.

    Averaging comes first: one member's p_s = 1 would survive the formula as 1.
    """
    first, *others = fold["members"]
    if first["log_odds"] and not others:
        logs = normalise(_raw_logs(first, X, alone))
    else:
        logs = mean_scores(fold["members"], X, alone)
        logs = logs if first["margins"] else to_logs(logs)
    return logs, row_rates(fold, X)


def mean_scores(members: list[Member], X: Table, alone: bool = False) -> Floats:
    """Average the members' (n, k) probabilities or margins."""
    total = _scores(members[0], X, alone)
    for member in members[1:]:
        total = total + _scores(member, X)
    return total if len(members) == 1 else total / len(members)


def row_rates(fold: Fold, X: Table) -> Floats:
    """Return the k rates to undo, or k for each row where sampling was guided."""
    if fold["guide"] is None:
        return fold["correction"]
    return guided_rates(fold["guide"], fold["correction"], X)


def guided_rates(guide: Guide, shares: Floats, X: Table) -> Floats:
    """Return (n, k) keep rates; a class without a rule has its share in every row."""
    proba = pilot_proba(guide["pilot"], X)
    rates = np.tile(shares, (len(proba), 1))
    for column, rule in enumerate(guide["rules"]):
        if rule is not None:
            rates[:, column] = keep_rate(rule, doubts(proba, column))
    return rates


def pilot_proba(pilot: Member, X: Table) -> Floats:
    """Return the pilot's probabilities; margins count as logs."""
    scores = _scores(pilot, X)
    return to_proba(scores) if pilot["margins"] else scores


def gives_log_odds(member: Member, X: Table, strict: bool = True) -> bool:
    """Measure whether a member's raw scores are the log-odds of its probabilities.

    Where probabilities are 0 or 1, any large score fits; `strict` wants better proof.
    """
    if member["margins"]:
        return False
    try:
        X = take_rows(X, spread(count_rows(X) or 0, _PROBE_ROWS))
        proba, implied = _scores(member, X), to_proba(_raw_logs(member, X))
    except Exception:  # whatever it has instead, its probabilities will serve
        return False
    if implied.shape != proba.shape or (strict and proba.max(axis=1).min() > 1 - 1e-4):
        return False
    return bool(np.allclose(implied, proba, rtol=1e-5, atol=3e-7))


def _is_alone(model: Model) -> bool:
    """Tell whether X is read once only, and so needs no protection."""
    fold = model["folds"][0]
    return len(model["folds"]) == 1 == len(fold["members"]) and fold["guide"] is None


def _scores(member: Member, X: Table, alone: bool = False) -> Floats:
    read = read_margins if member["margins"] else read_proba
    scores = read(member["estimator"], _input(member, X, alone), len(member["rates"]))
    return scores if member["order"] is None else scores[:, member["order"]]


def _raw_logs(member: Member, X: Table, alone: bool = False) -> Floats:
    logs = read_raw(member["estimator"], _input(member, X, alone))
    if logs is None or np.isnan(logs).any():
        raise ValueError(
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
