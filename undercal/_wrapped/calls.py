"""Call the user's estimator, and check what it returns.

Every call into the user's code goes through `call`, which marks what it raises. Only a
marked error is ever caught, so a bug of ours cannot pass for a failed fit.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._data import Estimator, Floats, Table
from .._data.containers import count_rows, private_copy
from .._warnings import CalibrationWarning
from .adapter import LIBRARIES, adapter_for
from .wrappers import is_plain_pipeline, links, output_link, sets_threshold

T = TypeVar("T")
Error = TypeVar("Error", bound=Exception)

_MARK, _OWN_MARK = "undercal_blames_the_estimator", "undercal_blames_itself"


class BadScores(ValueError):
    """A prediction method returned something other than its name promises."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        blamed(self)


def read_proba(estimator: Estimator, X: Table, n_classes: int) -> Floats:
    """Return (n, k) probabilities in float64, or refuse scores that are none."""
    proba = np.asarray(call(estimator.predict_proba, X), dtype=np.float64)
    if proba.shape == (n_classes,) and count_rows(X) != 1 and np.ndim(X) == 1:
        raise BadScores(  # CatBoost takes it for one row, and others refuse it
            "X has one dimension. For a single row, pass a table of one row, such as "
            "X.iloc[[0]] or X.reshape(1, -1)."
        )
    _check_shape(proba, n_classes, f"{type(estimator).__name__}.predict_proba")
    low, high = (proba.min(), proba.max()) if proba.size else (0, 1)
    if low >= 0 and high <= 1:
        return proba
    _check_finite(proba, f"{type(estimator).__name__}.predict_proba")
    if low < -1e-5 or high > 1 + 1e-5:  # less can be the rounding of float32
        raise not_probabilities(estimator, f"values from {low:.3g} to {high:.3g}")
    return proba.clip(0, 1)


def not_probabilities(estimator: Estimator, found: str) -> BadScores:
    """Return the error for a `predict_proba` that gives something else."""
    return BadScores(
        f"{type(estimator).__name__}.predict_proba returns {found}, which are not "
        "probabilities. Use an objective that gives them, such as 'binary:logistic' "
        "in XGBoost or 'binary' in LightGBM."
    )


def read_margins(estimator: Estimator, X: Table, n_classes: int) -> Floats:
    """Return `decision_function` as (n, k) logs."""
    name = f"{type(estimator).__name__}.decision_function"
    logs = as_logs(call(estimator.decision_function, X))
    _check_shape(logs, n_classes, name)
    _check_finite(logs, name)
    return logs


def read_raw(
    estimator: Estimator, X: Table, trees: range | None = None
) -> Floats | None:
    """Return the scores that may lie behind the probabilities, as (n, k) logs.

    With `trees`, they are those of some trees of a forest, or rounds of a booster.
    """
    hides_scores = isinstance(estimator, FrozenEstimator) or (
        (is_plain_pipeline(estimator) or sets_threshold(estimator))
        and (trees or not hasattr(estimator, "decision_function"))
    )
    if hides_scores and (link := output_link(estimator)):
        for _, step in link.transformers:
            X = call(step.transform, X)
        return read_raw(link.part, X, trees)
    adapter = adapter_for(estimator)
    if trees:
        return as_logs(call(adapter.scores_of_trees, X, trees))
    scores = call(adapter.raw_scores, X)
    return None if scores is None else as_logs(scores)


def as_logs(scores: object) -> Floats:
    """Return (n, k) logs. The log-odds of two classes get a first column of zeros."""
    logs = np.asarray(scores, dtype=np.float64)
    if logs.ndim == 1 or logs.shape[1] == 1:
        log_odds, logs = logs.ravel(), np.zeros((len(logs), 2))
        logs[:, 1] = log_odds
    return logs


def copy_if_at_risk(estimator: Estimator, X: Table) -> Table:
    """Copy X, unless `estimator` is known to leave it alone.

    A transformer with ``copy=False``, for one, would change it for the next reader.
    """
    if type(estimator).__module__.partition(".")[0] in LIBRARIES:
        state = getattr(estimator, "__dict__", {})
        may_wrap = state.keys() & {"steps", "estimator", "estimators"}
        if not (may_wrap and links(estimator)):
            return X
    return private_copy(X)


def _check_shape(scores: Floats, n_classes: int, name: str) -> None:
    if scores.shape[1:] != (n_classes,):
        raise BadScores(
            f"{name} must return one column for each of the {n_classes} classes; got "
            f"shape {scores.shape}. Check the estimator's objective."
        )


def _check_finite(scores: Floats, name: str) -> None:
    if not np.isfinite(scores).all():
        raise BadScores(
            f"{name} returned {np.sum(~np.isfinite(scores))} NaN or infinite values. "
            "Check X and the estimator's settings."
        )


def blamed(error: Error) -> Error:
    """Mark an error as the estimator's. It keeps its type, which callers may expect."""
    setattr(error, _MARK, True)
    return error


def call(method: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """Call a method of the user's estimator."""
    try:
        return method(*arguments, **keywords)
    except CalibrationWarning:  # the user has made it an error, to stop the fit
        raise
    except Exception as error:
        if not hasattr(error, _OWN_MARK):
            blamed(error)
        raise


@contextmanager
def own_code() -> Iterator[None]:
    """Keep an error of ours from being blamed on the estimator that calls us back."""
    try:
        yield
    except Exception as error:
        setattr(error, _OWN_MARK, True)
        raise


@contextmanager
def without_autologging() -> Iterator[None]:
    """Keep MLflow from logging an inner fit, which lacks the correction."""
    mlflow: Any = sys.modules.get("mlflow.utils.autologging_utils")
    # Its own context switches autologging on at the end, even if it was off before.
    is_off = not mlflow or getattr(mlflow, "_AUTOLOGGING_GLOBALLY_DISABLED", False)
    with nullcontext() if is_off else mlflow.disable_autologging():
        yield


class Attempt:
    """A context that ends early at an error of the estimator, and keeps that error."""

    error: BaseException | None = None

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> bool:
        if hasattr(error, _MARK):
            self.error = error
        return self.error is not None
