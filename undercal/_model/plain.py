"""The one edit of a fitted base: write a slope and a shift into a copy, and verify it.

`to_plain` makes that edit, and so does ``correct_in="fit"`` as its last step. For a
linear base, `coef_` and `intercept_` give the same result without any edit.
"""

from copy import copy, deepcopy
from dataclasses import replace

import numpy as np
from sklearn.pipeline import Pipeline

from .._correction import to_logs, to_proba
from .._data import Estimator, Floats, Table
from .._data.containers import N_PROBE_ROWS
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import read_raw
from .._wrapped.transformers import apply_transformers
from .._wrapped.wrappers import all_parts, is_undercal, output_link, output_model
from .records import Member, Model, Predictor


class NotPlain(ValueError):
    """No model of the base's class gives the same probabilities."""


def plain_copy(
    estimator: Estimator, slope: float, shift: Floats, X: Table = None
) -> Estimator:
    """Return a plain copy with the estimator's logs times `slope`, plus `shift`.

    It is verified on made-up rows, or for a bare classifier on any rows in X.
    """
    if is_undercal(estimator):
        base = _only_base(estimator._model)
        own_slope, own_shift = slope_and_shift(estimator._model)
        return plain_copy(base, slope * own_slope, slope * own_shift + shift)
    link = output_link(estimator)
    if link and isinstance(estimator, Pipeline):
        pipeline = copy(estimator)
        last = link.name, plain_copy(link.part, slope, shift)
        pipeline.steps = [*deepcopy(estimator.steps[:-1]), last]
        return pipeline
    if link and link.is_transparent:
        return plain_copy(link.part, slope, shift)

    name = type(estimator).__name__
    if any(is_undercal(part) for part in all_parts(estimator)):
        raise NotPlain(f"{name} holds an undercal estimator, so it cannot be plain.")
    is_moved = slope != 1 or np.ptp(shift) > 0
    if is_moved and not adapter_for(estimator).is_logistic():
        raise NotPlain(
            f"The correction cannot be folded into this {name} exactly. That works for "
            "logistic models, networks, and gradient boosters with their "
            "default objectives. Use to_onnx, or keep the undercal model."
        )
    adapter = adapter_for(deepcopy(estimator))
    adapter.prepare_for_export()
    if is_moved:
        adapter.rescale(slope, adapter.to_scores(shift))
    if is_moved or adapter.offset_argument:  # a booster may have lost unused trees
        verify_edit(estimator, adapter.estimator, slope, shift, X)
    return adapter.estimator


def verify_edit(
    base: Estimator, plain: Estimator, slope: float, shift: Floats, X: Table = None
) -> None:
    """Refuse unless `plain` gives the logs of `base` times `slope`, plus `shift`."""
    if X is None:
        X = adapter_for(base).made_up_rows(N_PROBE_ROWS, np.random.default_rng(0))
    is_right = adapter_for(plain).input_names() == adapter_for(base).input_names()
    if is_right and X is not None:
        with quiet_libraries():  # made-up rows lack the columns' names
            before, after = base.predict_proba(X), plain.predict_proba(X)
            raw = read_raw(base, X)
        if raw is not None and _agree(to_proba(raw), before):
            logs, usable = raw, np.ones(len(before), dtype=bool)
        else:  # near 0, a float32 probability has too few digits to be corrected
            logs, usable = to_logs(before + 1e-300), before.min(axis=1) > 1e-3
        is_right = bool(usable.any()) or (slope == 1 and not np.ptp(shift))
        is_right &= _agree(after[usable], to_proba(slope * logs + shift)[usable])
    if not is_right:
        raise NotPlain(
            f"A {type(base).__name__} with the correction folded in does not give the "
            f"model's probabilities, with these settings: {base!r:.300}\nUse its "
            "default objective, or keep the undercal model."
        )


def _agree(first: Floats, second: Floats) -> bool:
    """Compare probabilities, within the errors of float32 trees."""
    return first.shape == second.shape and np.allclose(first, second, 1e-3, 3e-7)


def with_plain_members(model: Model, X: Table = None) -> Model:
    """Return a model whose members hold their intercepts and any automatic sigmoid.

    The members stay on the scale of their training rows, so the formula still follows.
    """
    predictors, sigmoid = model.predictors, model.calibrator
    is_automatic = sigmoid and sigmoid.is_straight and not model.has_named_calibration
    if is_automatic and can_fold_sigmoid(model.predictor):
        slope, shift = slope_and_shift(model)
        member = _edited(model.member, slope, shift + np.log(model.predictor.beta), X)
        return replace(model.with_predictor(members=[member]), calibrator=None)

    def plain(member: Member) -> Member:
        shift = member.intercepts
        return member if shift is None else _edited(member, 1.0, shift, X)

    edited = [replace(each, members=[*map(plain, each.members)]) for each in predictors]
    return replace(model, predictors=edited)


def _edited(member: Member, slope: float, shift: Floats, X: Table) -> Member:
    """Return the member with an edited copy of the classifier inside its wrappers."""
    inner, replaced = member.estimator, dict[int, object]()
    while link := output_link(inner):
        steps = [step for _, step in link.transformers]
        replaced |= {id(step): step for step in steps}  # these need no copy
        is_known = X is not None and link.is_transparent
        inner, X = link.part, apply_transformers(steps, X) if is_known else None
    replaced[id(inner)] = plain_copy(inner, slope, shift, X)
    estimator = deepcopy(member.estimator, memo=replaced)
    return replace(member, estimator=estimator, intercepts=None)


def can_fold_sigmoid(predictor: Predictor) -> bool:
    """Tell whether a straight sigmoid could be written into its only member."""
    member, *others = predictor.members
    return (
        not (others or predictor.guide or member.class_order)
        and bool(member.has_log_odds)
        and adapter_for(output_model(member.estimator)).is_logistic()
    )


def slope_and_shift(model: Model) -> tuple[float, Floats]:
    """Return the line from a member's logs to the model's, without bounds or bends."""
    shift, sigmoid = -np.log(model.predictor.beta), model.calibrator
    if model.member.intercepts is not None:
        shift = shift + model.member.intercepts
    if sigmoid is None:
        return 1.0, shift
    return sigmoid.slope, sigmoid.slope * shift + sigmoid.intercepts


def _only_base(model: Model) -> Estimator:
    """Return the one member, if a straight line takes its logs to the model's."""
    member, sigmoid = model.member, model.calibrator
    obstacles = {
        "several members. Set n_estimators=1 and ensemble=False": model.members[1:],
        "a pilot in every prediction. Set correct_in='fit'": model.predictor.guide,
        "a precomputed kernel. Keep it as it is": member.kernel_width,
        "a base without predict_proba. Use to_onnx": member.has_margins_only,
        "a base with its classes in another order. Use to_onnx": member.class_order,
        "a calibration that is no straight line in the base's log-odds. Set "
        "calibration='auto' with correct_in='fit', or use to_onnx": model.old_curves
        or (sigmoid and sigmoid.bends),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise NotPlain(f"No plain model is possible: this one has {obstacle}.")
    if sigmoid and not sigmoid.is_straight:
        raise NotPlain(
            "This model's calibration bounds the estimator's scores, so it cannot be "
            "folded into it. Keep the undercal model, or use to_onnx. Around a linear "
            "model, AutoUndersampledClassifier needs no such bounds."
        )
    return member.estimator


def coefficients(model: Model) -> Floats:
    """Return the members' mean coefficients, times the slope of any calibration."""
    if model.predictor.guide:
        raise AttributeError(
            "coef_ and intercept_ would describe only what the base adds to the pilot. "
            "Set correct_in='fit' to get the coefficients of the whole model."
        )
    coef = np.mean([each.estimator.coef_ for each in model.members], axis=0)
    if len(coef) != 1 and hasattr(model.member.estimator, "dual_coef_"):
        return coef  # an SVC's, by pairs of classes
    if model.old_curves:
        return coef * [curve["coef"][1:2] for curve in model.old_curves["curves"]]
    return slope_and_shift(model)[0] * coef


def intercepts(model: Model) -> Floats:
    """Return the intercepts that give the log-odds together with `coefficients`."""
    coefficients(model)  # it refuses a model without any
    (slope, shift), member = slope_and_shift(model), model.member
    if member.has_margins_only:  # a calibration has turned them into log-odds
        is_linear = len(shift) == 2 or not hasattr(member.estimator, "dual_coef_")
    else:
        adapter = adapter_for(output_model(member.estimator))
        is_linear = bool(member.has_log_odds) or adapter.is_logistic()
    is_straight = model.calibrator is None or model.calibrator.is_straight
    if model.members[1:] or model.old_curves or not (is_straight and is_linear):
        raise AttributeError(
            "No intercept_ gives this model's probabilities, since they are no "
            "logistic function of coef_: it averages several members, the estimator is "
            "not logistic, or the calibration bends or bounds its scores. Use "
            "decision_function, or a logistic regression in AutoUndersampledClassifier."
        )
    shift = np.diff(shift) if len(shift) == 2 else shift
    return slope * member.estimator.intercept_ + shift
