"""Fold the correction into a copy of the base, and verify the copy.

A model keeps none of the user's rows, so the copy is verified on made-up ones.
"""

from copy import copy, deepcopy

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._correction import to_logs, to_proba
from .._data import Estimator, Floats
from .._data.containers import GLANCE
from .._model import Model, all_members, as_line, first_member
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import read_raw
from .._wrapped.wrappers import all_parts, is_undercal, output_link, output_model


def to_plain(model: Estimator) -> Estimator:
    """Return a fitted copy of the base that gives the model's probabilities by itself.

    The correction and a sigmoid calibration are folded into the coefficients of a
    linear model or a network, or into the trees of a gradient booster. A base of any
    other kind can be returned only if it was corrected in training. The copy is
    compared with the model on made-up rows before it is returned.

    Parameters
    ----------
    model : fitted UndersampledCalibratedClassifier or PriorCorrectedClassifier
        It is left unchanged. It may be the last step of a Pipeline, or inside a search.

    Returns
    -------
    plain : classifier
        Of the base's own class, and a Pipeline stays one; of a search, the best
        estimator. It loads where undercal is not installed. Its `predict` picks the
        most probable class, so apply any `threshold` to its probabilities.

    Raises
    ------
    ValueError
        If the result would not be exact. The message names the settings that work.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from undercal import UndersampledCalibratedClassifier
    >>> from undercal.export import to_plain
    >>> X, y = make_classification(5000, weights=[0.95], random_state=0)
    >>> model = UndersampledCalibratedClassifier(random_state=0).fit(X, y)
    >>> plain = to_plain(model)
    >>> type(plain).__name__
    'LogisticRegression'
    >>> np.allclose(plain.predict_proba(X), model.predict_proba(X))
    True
    """
    check_exportable(model, "to_plain")
    return fold(model, 1.0, np.zeros(len(model.classes_)))


def check_exportable(model: Estimator, function: str) -> None:
    """Refuse anything but a fitted undercal estimator, inside any wrappers."""
    check_is_fitted(model)
    if not is_undercal(output_model(model)):
        raise ValueError(
            f"{function} takes one of undercal's estimators, or a Pipeline or search "
            f"that ends in one; got {type(model).__name__}."
        )


def fold(estimator: Estimator, slope: float, shift: Floats) -> Estimator:
    """Return a plain copy with the estimator's logs times `slope`, plus `shift`."""
    if is_undercal(estimator):
        base = _only_base(estimator._model)
        own_slope, own_shift, _ = as_line(estimator._model)
        return fold(base, slope * own_slope, slope * own_shift + shift)
    link = output_link(estimator)
    if link and isinstance(estimator, Pipeline):
        pipeline = copy(estimator)
        last = link.name, fold(link.part, slope, shift)
        pipeline.steps = [*deepcopy(estimator.steps[:-1]), last]
        return pipeline
    if link and link.is_transparent:
        return fold(link.part, slope, shift)

    name = type(estimator).__name__
    if any(is_undercal(part) for part in all_parts(estimator)):
        raise NotPlain(f"{name} holds an undercal estimator, so it cannot be plain.")
    plain = deepcopy(estimator)
    adapter = adapter_for(plain)
    if slope == 1 and not np.ptp(shift):
        adapter.prepare_for_export()
        if adapter.offset_argument:  # only a booster's copy may have been edited
            verify_edit(estimator, plain, slope, shift)
        return plain
    if not adapter.is_logistic():
        raise NotPlain(
            f"The correction cannot be folded into this {name} exactly. That works for "
            "logistic models, networks, and gradient boosters with their "
            "default objectives. Use to_onnx, or keep the undercal model."
        )
    adapter.rescale(slope, adapter.to_scores(shift))
    verify_edit(estimator, plain, slope, shift)
    return plain


def _only_base(model: Model) -> Estimator:
    """Return the one member, if a straight line takes its logs to the model's."""
    member, is_straight = first_member(model), as_line(model)[2]
    obstacles = {
        "several members. Set n_estimators=1 and ensemble=False": all_members(model)[
            1:
        ],
        "a pilot in every prediction. Set correct_in='fit'": model["folds"][0]["guide"],
        "a precomputed kernel. Keep it as it is": member["kernel_width"],
        "a base without predict_proba. Use to_onnx": member["margins"],
        "a base with its classes in another order. Use to_onnx": member["order"],
        "a calibration that is no straight line in the base's log-odds. Set "
        "calibration='auto', or use to_onnx": not (is_straight or model["line"]),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise NotPlain(f"No plain model is possible: this one has {obstacle}.")
    if not is_straight:
        raise NotPlain(
            "This model's calibration bounds the estimator's scores, so it cannot be "
            "folded into it. Keep the undercal model, or use to_onnx. Around a linear "
            "model, AutoUndersampledClassifier needs no such bounds."
        )
    return member["estimator"]


class NotPlain(ValueError):
    """No model of the base's class gives the same probabilities."""


def verify_edit(base: Estimator, plain: Estimator, slope: float, shift: Floats) -> None:
    """Refuse unless `plain` gives the logs of `base` times `slope`, plus `shift`."""
    X = adapter_for(base).made_up_rows(GLANCE, np.random.default_rng(0))
    if X is None:
        return
    with quiet_libraries():  # the rows lack the columns' names
        before, after = base.predict_proba(X), plain.predict_proba(X)
        raw = read_raw(base, X)

    if raw is not None and _agree(to_proba(raw), before):
        logs, usable = raw, np.ones(len(before), dtype=bool)
    else:  # near 0, a float32 probability has too few digits to be corrected
        logs, usable = to_logs(before + 1e-300), before.min(axis=1) > 1e-3
    expected = to_proba(slope * logs + shift)
    is_edited = slope != 1 or np.ptp(shift) > 0
    if (is_edited and not usable.any()) or not _agree(after[usable], expected[usable]):
        raise NotPlain(
            f"A {type(base).__name__} with the correction folded in does not give the "
            f"model's probabilities, with these settings: {base!r:.300}\nUse its "
            "default objective, or keep the undercal model."
        )


def _agree(first: Floats, second: Floats) -> bool:
    """Compare probabilities, within the errors of float32 trees."""
    return first.shape == second.shape and np.allclose(first, second, 1e-3, 3e-7)
