"""Turn a model into plain dicts for saving, and read those of every format back.

A saved file then names no private class of undercal, so those may move or be renamed.
A change to the fields of a record needs a new FORMAT, and a step in `from_saved`.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from .._correction import against_rest
from .._data import Arguments, Floats
from .._numerics.bends import Bend, join_classes
from .._numerics.calibrators import Calibrator, bounded
from .._numerics.draws import KeepRule
from .records import Guide, Member, Model, Predictor, Stream, Upstream

FORMAT = 7


def to_saved(model: Model) -> Arguments:
    """Return the model as dicts and lists of estimators, arrays and numbers."""
    return {"format": FORMAT} | _plain(model)


def stream_from_saved(saved: Arguments) -> Stream:
    """Return the state of `partial_fit`. Earlier formats had other keys too."""
    majority = saved["usual"] if "usual" in saved else saved["majority_index"]
    return Stream(saved["totals"], majority, saved["n_batches"], saved.get("recent"))


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if not is_dataclass(value) or hasattr(value, "fit"):  # a base may be a dataclass
        return value
    return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}


def from_saved(saved: Arguments) -> Model:
    """Return a model that predicts what the saved one did."""
    saved = dict(saved)
    if (version := saved.pop("format")) > FORMAT:
        raise ValueError(
            f"This model was saved in format {version}, and this undercal "
            f"reads up to format {FORMAT}. Upgrade undercal."
        )
    if version == 1:
        saved = _from_format_1(saved)
    if version <= 6:
        saved = _from_format_6(saved)
    saved["predictors"] = [_read_predictor(**each) for each in saved["predictors"]]
    if calibrator := saved["calibrator"]:
        bends = tuple(Bend(**each) for each in calibrator.get("bends", ()))
        saved["calibrator"] = Calibrator(**calibrator | {"bends": bends})
    saved["upstream"] = saved["upstream"] and Upstream(**saved["upstream"])
    return Model(**saved)


def _read_predictor(members: list[Arguments], beta: Floats, guide: Any) -> Predictor:
    if guide is not None:
        rules = [rule and KeepRule(**rule) for rule in guide["rules"]]
        guide = Guide(Member(**guide["pilot"]), rules)
    return Predictor([Member(**each) for each in members], beta, guide)


def _from_format_1(saved: Arguments) -> Arguments:
    """Bring format 1 up to format 2, which is a part of format 6."""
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
    upstream = {"fixed": first["rates"]} if first["rows"] is None else None
    return saved | {"folds": folds, "upstream": upstream}


def _fold_from_format_1(fold: Arguments) -> Arguments:
    guide = fold["guide"]
    if guide is not None:
        guide = {
            "pilot": guide["pilot"] | {"log_odds": False},
            "rules": [None if k == guide["rare"] else guide["rule"] for k in range(2)],
        }
    members = [member | {"log_odds": False} for member in fold["members"]]
    return {"members": members, "correction": fold["rates"], "guide": guide}


def _from_format_6(saved: Arguments) -> Arguments:
    """Bring formats 2 to 6 up to 7. They had a `line`, or else `curves` by class."""
    predictors = [_predictor_from_format_6(**each) for each in saved["folds"]]
    curves = saved["calibrator"]
    calibrator = curves and _curves_as_calibrator(curves, predictors)
    # The threshold is saved from format 4, the method from 5, and the line from 6.
    return {
        "predictors": predictors,
        "calibrator": calibrator or saved.get("line"),
        "calibration": saved.get("calibration", curves and curves["method"]),
        "has_named_calibration": curves is not None,
        "upstream": saved["upstream"],
        "threshold": saved.get("threshold"),
        "old_curves": None if calibrator else curves,
    }


def _predictor_from_format_6(members: Any, correction: Floats, guide: Any) -> Arguments:
    names = {"rates": "beta", "order": "class_order"}
    names |= {"margins": "has_margins_only", "log_odds": "has_log_odds"}

    def renamed(member: Arguments) -> Arguments:
        return {names.get(key, key): value for key, value in member.items()}

    guide = guide and guide | {"pilot": renamed(guide["pilot"])}
    return {"members": [*map(renamed, members)], "beta": correction, "guide": guide}


def _curves_as_calibrator(
    curves: Arguments, predictors: list[Arguments]
) -> Arguments | None:
    """Return the calibrator that equals the curves, or None if there is no such one.

    A curve had a slope of its own for log(beta). Where that differs from the slope of
    the scores, the intercepts and each predictor's beta make up the difference.
    """
    (column, *others), curve = curves["columns"], curves["curves"][0]
    intercept, slope, beta_slope = curve["coef"]
    is_guided, first = predictors[0]["guide"] is not None, predictors[0]["beta"]
    # The powers below would overflow for a slope that is next to 0.
    if others or (is_guided and beta_slope != slope) or abs(beta_slope) >= 50 * slope:
        return None
    for each in predictors:
        each["beta"] = first * (each["beta"] / first) ** (beta_slope / slope)
    intercepts = (slope - beta_slope) * np.log(first) + intercept * np.eye(2)[column]
    return {
        "slope": float(slope),
        "intercepts": intercepts,
        "epsilon": curve["epsilon"],
        "bends": _old_bends(curves["method"], column, curve),
    }


def _old_bends(method: str, column: int, curve: Arguments) -> list[Arguments]:
    bend = {"column": column, "knots": curve["knots"], "values": curve["values"]}
    share = curve["blend"] if method == "isotonic" else None
    return [] if method == "sigmoid" else [bend | {"sigmoid_share": share}]


def apply_old_curves(curves: Arguments, logs: Floats, beta: Floats) -> Floats:
    """Calibrate logs on the scale of the sample by curves that no calibrator equals.

    Before format 7, each of three or more classes had a sigmoid of its own.
    """
    log_odds = {}
    for column, curve in zip(curves["columns"], curves["curves"], strict=True):
        own = bounded(logs, curve["epsilon"])
        raw, corrected = (against_rest(z)[:, column] for z in (own, own - np.log(beta)))
        intercept, slope, beta_slope = curve["coef"]
        log_odds[column] = intercept + slope * raw + beta_slope * (corrected - raw)
        for bend in _old_bends(curves["method"], column, curve):
            log_odds[column] = Bend(**bend)(log_odds[column])
    return join_classes(log_odds) + np.log(beta)
