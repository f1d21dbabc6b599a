"""Check the estimators' options, before any row is touched."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._data import Arguments, Estimator
from .._data.numbers import is_count, is_number
from .._numerics.calibrators import METHODS
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import blamed
from .._wrapped.traits import gives_scores, will_have
from .._wrapped.wrappers import argument_path, final_step, is_estimator, scoring_parts

# Time and memory grow with these numbers, and far beyond real use they are a mistake,
# such as an ID column for y. Pilots, calibrators and trials cost more for each class.
_MOST, _MOST_CLASSES_BEYOND_THE_FORMULA = 10_000, 1_000
_CALIBRATIONS = ("auto", *METHODS)


def _is_flag(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def _are_folds(cv: object) -> bool:
    has_folds = hasattr(cv, "split") or isinstance(cv, Iterable)
    return cv is None or is_count(cv, 2) or (has_folds and not isinstance(cv, str))


_RULES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "n_estimators": ("an integer of at least 1", lambda n: is_count(n, 1)),
    "n_iter": ("an integer of at least 1", lambda n: is_count(n, 1)),
    "ensemble": ("True or False", _is_flag),
    "self_check": ("True or False", _is_flag),
    "correct_in": ("'predict' or 'fit'", lambda text: str(text) in ("predict", "fit")),
    "calibration": (
        f"None or one of {_CALIBRATIONS}",
        lambda method: method is None or str(method) in _CALIBRATIONS,
    ),
    "cv": (
        "at least 2 folds, a splitter or a list of (train, test) positions",
        _are_folds,
    ),
    "pilot": (
        "None or a classifier with predict_proba or decision_function",
        lambda pilot: pilot is None or (is_estimator(pilot) and gives_scores(pilot)),
    ),
    "tolerance": ("a number in [0, 1)", lambda t: is_number(t) and 0 <= t < 1),
    "n_jobs": (
        "None or an integer other than 0",
        lambda n: n is None or (is_count(n, -(2**31)) and n != 0),
    ),
    "verbose": ("an integer of at least 0", lambda n: _is_flag(n) or is_count(n, 0)),
    "refit": (
        "True or False, the name of a metric or a function",
        lambda refit: _is_flag(refit) or isinstance(refit, str) or callable(refit),
    ),
    "error_score": ("a number or 'raise'", lambda v: is_number(v) or str(v) == "raise"),
}


def check_options(options: Arguments) -> None:
    """Refuse any option that is wrong by itself."""
    for name, value in options.items():
        if name in _RULES and not _RULES[name][1](value):
            raise ValueError(f"{name} must be {_RULES[name][0]}; got {value!r}.")
        if name in ("n_estimators", "n_iter") and value > _MOST:
            raise ValueError(
                f"{name} must be at most {_MOST:,}; got {value:,}. Each one takes a "
                "fit of the whole estimator. For a booster's rounds, set "
                "estimator__n_estimators."
            )


def check_class_count(n_classes: int, is_plain: bool) -> None:
    """Refuse too many classes. `is_plain` means a uniform draw and the bare formula."""
    if n_classes > (_MOST if is_plain else _MOST_CLASSES_BEYOND_THE_FORMULA):
        raise ValueError(
            f"y has {n_classes:,} classes. The limit is {_MOST:,}, and "
            f"{_MOST_CLASSES_BEYOND_THE_FORMULA:,} with guided sampling, calibration "
            "or a tolerance. Check that y holds the labels. If it does, merge the "
            "rarest classes, or use a fixed uniform sample with calibration=None."
        )


def check_base(base: Estimator, calibration: str | None, n_classes: int) -> None:
    """Refuse a base that cannot be fitted on a sample, or gives nothing to correct."""
    for path, part in scoring_parts(base):
        if isinstance(part, FrozenEstimator):
            raise ValueError(
                f"{path} is a FrozenEstimator, which would be corrected for a sample "
                "that it never saw. For a model that is trained already, use "
                "PriorCorrectedClassifier."
            )
    for link in argument_path(base):
        cv = getattr(link.part, "__dict__", {}).get("cv")
        listed = hasattr(cv, "__iter__") and not isinstance(cv, str)
        if listed or hasattr(cv, "test_fold"):
            raise ValueError(
                f"The cv of {type(link.part).__name__} names rows by their position in "
                f"X ({type(cv).__name__}), but the estimator is fitted on a sample. "
                "Put the search around this estimator, or give it a cv that makes its "
                "own folds."
            )
    if will_have(base, "predict_proba"):
        return
    name = type(base).__name__
    if not gives_scores(base):
        message = (
            f"{name} has neither predict_proba nor decision_function, so there is "
            "nothing to correct or to learn a calibration from. Use a classifier that "
            "has one of them."
        )
        raise blamed(ValueError(message))
    if calibration is None:
        message = (
            f"{name} has no predict_proba for the formula to correct. Wrap it in "
            "CalibratedClassifierCV. Outside a search, calibration='auto' also learns "
            "probabilities from its decision_function."
        )
        raise blamed(ValueError(message))
    shape = getattr(final_step(base), "decision_function_shape", None)
    if n_classes > 2 and shape == "ovo":
        raise ValueError(
            "Calibration needs one score per class. Set decision_function_shape='ovr'."
        )


def check_kept_pilot(base: Estimator, pilot: Estimator) -> None:
    """Refuse a pilot that, as part of each prediction, breaks monotone constraints."""
    wanted = _constraints(base)
    if wanted and _constraints(pilot) != wanted:
        raise ValueError(
            "The estimator has monotone constraints and the pilot does not share them. "
            "The pilot is part of each prediction, so they would not hold. Use "
            "correct_in='fit', or leave pilot=None."
        )


def _constraints(estimator: Estimator) -> dict[object, str]:
    """Return ``{feature: direction}``, without the zeros."""
    params = adapter_for(final_step(estimator)).params
    names = "monotone_constraints", "monotone_constraint", "monotonic_cst", "mc"
    value = next((params[k] for k in names if params.get(k) is not None), ())
    if isinstance(value, str):
        value = [part.strip("()[] ") for part in value.split(",")]
    pairs = value.items() if isinstance(value, dict) else enumerate(np.ravel(value))
    return {key: str(way) for key, way in pairs if str(way) not in ("0", "")}
