"""The fitted model, and how it predicts.

It is saved as plain dicts of estimators, arrays and numbers. A change to any of them,
`KeepRule`, `Line` and `Calibrator` included, needs a new FORMAT and a step in
`migrate`. The keys of the dicts are part of the format; the types' names are not.
"""

from typing import TypedDict

import numpy as np
from scipy.special import softmax

from ._core.calibrators import Calibrator, Line, apply_calibrator, apply_line
from ._core.draws import KeepRule, guided_beta
from ._correction import correct, normalise, squeeze, to_logs, to_proba
from ._data import Arguments, Classes, Estimator, Floats, Ints, Label, Table
from ._data.containers import GLANCE, as_indexable, some_rows, take_kernel
from ._wrapped.adapter import adapter_for
from ._wrapped.calls import (
    Attempt,
    BadScores,
    protect,
    read_margins,
    read_proba,
    read_raw,
)
from ._wrapped.traits import is_pairwise
from ._wrapped.wrappers import is_undercal, links, output_model

FORMAT = 6


class Member(TypedDict):
    """One fitted clone of the base."""

    estimator: Estimator
    rows: Ints | None  # its training rows; None where they were not recorded
    rates: Floats  # beta: the share of each class that it was given
    order: list[int] | None  # its columns in the order of `classes_`, if they differ
    kernel_width: int | None  # the full width, if X is a precomputed kernel
    margins: bool  # it has no `predict_proba`
    log_odds: bool | None  # its raw scores are its log-odds; None if never measured


class Guide(TypedDict):
    """The pilot, and for each guided class the rule that gives its keep rates."""

    pilot: Member
    rules: list[KeepRule | None]


class Predictor(TypedDict):
    """Members whose scores are averaged, and then corrected alike."""

    members: list[Member]
    correction: Floats  # the part of beta that is left for prediction to undo
    guide: Guide | None  # gives each row its own beta, in place of `correction`


class Upstream(TypedDict):
    """How the rows were downsampled before they reached `fit`."""

    fixed: Floats  # the rate of each class, as `beta` or `prevalence` gave it
    row_mean: Floats | None  # each class's mean `sample_beta`, if that was given
    varies: bool  # `sample_beta` differed between rows


class Model(TypedDict):
    """Everything that a prediction needs."""

    format: int
    folds: list[Predictor]  # one, or one for each fold of a calibrated ensemble
    calibrator: Calibrator | None  # it takes the place of the formula
    line: Line | None  # it comes before the formula
    # The method of calibration. Without either of those, it is written into the member.
    calibration: str | None
    upstream: Upstream | None
    # The threshold of a FixedThresholdClassifier in the base. Our own overrides it.
    threshold: dict[Label, float] | None


class Stream(TypedDict):
    """What `partial_fit` carries from call to call. It is saved beside the model."""

    totals: Floats  # each class's weight in the population so far
    usual: int  # the majority class, which a bare beta downsamples
    n_batches: int
    recent: (
        dict[str, np.ndarray] | None
    )  # scores of the latest batches; see `stream.py`


def make_member(
    estimator: Estimator, classes: Classes, beta: Floats, rows: Ints | None, n_rows: int
) -> Member:
    """Record a fitted base, once it is certain which of its columns is which class."""
    expected = classes.tolist()
    found = np.asarray(getattr(estimator, "classes_", classes)).tolist()
    if len(found) != len(expected) or set(found) != set(expected):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on the classes {found}, but y has "
            f"{expected}. The estimator must be trained on every class of y, and no "
            "other."
        )
    return Member(
        estimator=estimator,
        rows=rows,
        rates=beta,
        order=None if found == expected else [found.index(label) for label in expected],
        kernel_width=n_rows if rows is not None and is_pairwise(estimator) else None,
        margins=not hasattr(estimator, "predict_proba"),
        log_odds=False,
    )


def make_model(
    members: list[Member], beta: Floats, guide: Guide | None = None
) -> Model:
    """Return the model that averages these members, and then undoes `beta`."""
    return Model(
        format=FORMAT,
        folds=[Predictor(members=members, correction=beta, guide=guide)],
        calibrator=None,
        line=None,
        calibration=None,
        upstream=None,
        threshold=None,
    )


def first_member(model: Model) -> Member:
    """Return the model's only member, or the first of them."""
    return model["folds"][0]["members"][0]


def all_members(model: Model) -> list[Member]:
    """List the members, fold by fold."""
    return [member for fold in model["folds"] for member in fold["members"]]


def members_and_pilot(model: Model) -> list[Member]:
    """List the members, and any pilot that gives new rows their keep rates."""
    guide = model["folds"][0]["guide"]
    return all_members(model) + ([guide["pilot"]] if guide else [])


def keep_first_rounds(predictor: Predictor, n_rounds: int) -> None:
    """Make each member, a booster, predict with its first rounds only."""
    for member in predictor["members"]:
        adapter_for(output_model(member["estimator"])).keep_first_rounds(n_rounds)


def mean_beta(members: list[Member]) -> Floats:
    """Average the members' keep rates, in a way that leaves equal ones exact."""
    beta = np.array([member["rates"] for member in members])
    return beta[0] + (beta - beta[0]).mean(axis=0)


def migrate(saved: Arguments) -> Model:
    """Return a model that predicts what the saved one did."""
    if saved["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {saved['format']}, and this undercal "
            f"reads up to format {FORMAT}. Upgrade undercal."
        )
    if saved["format"] == 1:
        saved = _from_format_1(saved)
    method = saved["calibrator"] and saved["calibrator"]["method"]
    # The threshold is saved from format 4, the method from 5, and the line from 6.
    later = {"threshold": None, "calibration": method, "line": None}
    return later | saved | {"format": FORMAT}  # type: ignore[return-value]


def _from_format_1(saved: Arguments) -> Arguments:
    folds = [_fold_from_format_1(fold) for fold in saved["folds"]]
    first, *others = folds[0]["members"]
    # Format 1 read log-odds only from a single binary member, and tested for them in
    # every prediction.
    is_plain = not (others or saved["calibrator"] or folds[0]["guide"])
    if (
        is_plain
        and len(first["rates"]) == 2
        and not (first["order"] or first["kernel_width"])
        and hasattr(first["estimator"], "decision_function")
    ):
        first["log_odds"] = None
    # Only PriorCorrectedClassifier recorded no rows, and its beta was from upstream.
    upstream = {"fixed": first["rates"], "row_mean": None, "varies": False}
    return saved | {
        "folds": folds,
        "upstream": upstream if first["rows"] is None else None,
    }


def _fold_from_format_1(fold: Arguments) -> Arguments:
    guide = fold["guide"]
    if guide is not None:
        guide = {
            "pilot": guide["pilot"] | {"log_odds": False},
            "rules": [None if k == guide["rare"] else guide["rule"] for k in range(2)],
        }
    members = [member | {"log_odds": False} for member in fold["members"]]
    return {"members": members, "correction": fold["rates"], "guide": guide}


def is_prior_correction(estimator: Estimator) -> bool:
    """Tell whether `estimator` is a `PriorCorrectedClassifier`."""
    return is_undercal(estimator) and hasattr(estimator, "prevalence")


def inner_beta(model: Model) -> Floats | None:
    """Return the beta that a PriorCorrectedClassifier inside the base undoes."""
    base = first_member(model)["estimator"]
    if model["calibrator"] is not None or not links(base):
        return None
    inner = output_model(base)
    return inner.class_beta_ if is_prior_correction(inner) else None


def predict_proba(model: Model, X: Table) -> Floats:
    """Return corrected, and if need be calibrated, probabilities."""
    if model["calibrator"] is not None:
        return to_proba(predict_logs(model, X))
    # The formula is applied to probabilities, since logarithms would lose digits.
    return correct(*on_sample_scale(model, X))


def on_sample_scale(model: Model, X: Table) -> tuple[Floats, Floats]:
    """Return p_s after any line, and the keep rates that the formula undoes."""
    predictor, alone = model["folds"][0], _is_alone(model)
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
        return apply_calibrator(calibrator, *next(scored))
    total = sum(np.exp(apply_calibrator(calibrator, *each)) for each in scored)
    return to_logs(np.asarray(total))


def finite_logs(model: Model, X: Table) -> Floats:
    """Return finite log-probabilities: exact, if the base gives log-odds."""
    first, *others = model["folds"][0]["members"]
    if first["log_odds"] is None:  # fit had no rows to measure this on
        log_odds = gives_log_odds(first, as_indexable(X), strict=False)
        first = {**first, "log_odds": log_odds}
        model = {**model, "folds": [{**model["folds"][0], "members": [first]}]}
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
    X = some_rows(X, GLANCE)
    with Attempt() as attempt:
        implied, proba = softmax(_raw_logs(member, X), axis=1), _scores(member, X)
    if attempt.error:  # without raw scores, its probabilities are used
        return False
    if implied.shape != proba.shape or (strict and proba.max(axis=1).min() > 1 - 1e-4):
        return False
    return bool(np.allclose(implied, proba, rtol=1e-5, atol=3e-7))


def _is_alone(model: Model) -> bool:
    """Tell whether only one estimator reads X, which then needs no protective copy."""
    return len(all_members(model)) == 1 and model["folds"][0]["guide"] is None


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


def as_line(model: Model) -> tuple[float, Floats, bool]:
    """Return the slope and shifts from the members' mean logs to the model's logs.

    The last result says that they are all there is, without a bend or a bound.
    """
    shift = np.mean([-np.log(fold["correction"]) for fold in model["folds"]], axis=0)
    if line := model["line"]:
        shift = line["slope"] * shift + line["intercepts"]
        return line["slope"], shift, line["epsilon"] is None
    if not (calibrator := model["calibrator"]):
        return 1.0, shift, True
    curve, *others = calibrator["curves"]
    intercept, slope, shift_slope = curve["coef"]
    shift *= shift_slope
    shift[calibrator["columns"][0]] += intercept
    is_straight = calibrator["method"] == "sigmoid" and curve["epsilon"] is None
    return float(slope), shift, is_straight and not others


def coefficients(model: Model) -> Floats:
    """Return the members' mean coefficients, times the slope of any calibration."""
    if model["folds"][0]["guide"]:
        raise AttributeError(
            "coef_ and intercept_ would describe only what the base adds to the pilot. "
            "Set correct_in='fit' to get the coefficients of the whole model."
        )
    coef = np.mean([each["estimator"].coef_ for each in all_members(model)], axis=0)
    if len(coef) != 1 and hasattr(first_member(model)["estimator"], "dual_coef_"):
        return coef  # an SVC's, by pairs of classes
    if calibrator := model["calibrator"]:
        return coef * [curve["coef"][1:2] for curve in calibrator["curves"]]
    return as_line(model)[0] * coef


def intercepts(model: Model) -> Floats:
    """Return the intercepts that give the log-odds together with `coefficients`."""
    coefficients(model)  # it refuses a model without any
    (slope, shift, is_straight), member = as_line(model), first_member(model)
    if member["margins"]:  # a calibration has turned them into log-odds
        is_linear = len(shift) == 2 or not hasattr(member["estimator"], "dual_coef_")
    else:
        adapter = adapter_for(output_model(member["estimator"]))
        is_linear = bool(member["log_odds"]) or adapter.is_logistic()
    if not (is_straight and is_linear):
        raise AttributeError(
            "No intercept_ gives this model's probabilities, since they are no "
            "logistic function of coef_: the estimator is not logistic, or the "
            "calibration bends or bounds its scores. Use decision_function, or a "
            "logistic regression in AutoUndersampledClassifier."
        )
    own = np.mean([each["estimator"].intercept_ for each in all_members(model)], axis=0)
    return slope * own + (np.diff(shift) if len(shift) == 2 else shift)
