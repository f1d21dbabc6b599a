"""What differs between scikit-learn versions, and its private names."""

from copy import deepcopy
from inspect import signature
from typing import Any

from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import (
    _insert_error_scores as insert_error_scores,
)
from sklearn.model_selection._validation import _score as call_scorer
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_fit_failures,
)
from sklearn.utils import _safe_indexing as safe_indexing

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn < 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Adds nothing where scikit-learn has no callbacks."""

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = [
    "BaseSearchCV",
    "CallbackSupportMixin",
    "call_scorer",
    "callback_context",
    "copy_settings",
    "insert_error_scores",
    "metric_of",
    "parts_of",
    "remove_callbacks",
    "report_fit_failures",
    "rescale_hist_boosting",
    "safe_indexing",
    "scorer_takes_weights",
    "scores_labels",
    "with_callbacks",
]


def callback_context(estimator: Any, n_stages: int | None) -> Any:
    """Set up the estimator's callbacks; return their context, or None without any."""
    if not getattr(estimator, "_skl_callbacks", None):
        return None
    return estimator._init_callback_context(max_subtasks=n_stages)


def metric_of(scorer: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and options of a scorer's metric, if that is scikit-learn's."""
    metric = getattr(scorer, "__dict__", {}).get("_score_func")
    if not getattr(metric, "__module__", "").startswith("sklearn."):
        return "", {}
    return getattr(metric, "__name__", ""), scorer._kwargs


def scores_labels(scorer: Any) -> bool:
    """Tell whether a scorer of one metric scores the result of `predict`."""
    return getattr(scorer, "_response_method", None) == "predict"


def parts_of(scorer: Any) -> dict[str, Any]:
    """Return the scorers inside one of several metrics, or else the scorer itself."""
    return getattr(scorer, "__dict__", {}).get("_scorers", {"score": scorer})


def scorer_takes_weights(scorer: Any) -> bool:
    """Tell whether a scorer of one metric can be called with `sample_weight`."""
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in signature(scorer).parameters


def remove_callbacks(estimator: object) -> None:
    """Take scikit-learn's callbacks off an estimator; `clone` carries them over."""
    getattr(estimator, "__dict__", {}).pop("_skl_callbacks", None)


def rescale_hist_boosting(model: Any, slope: float, shift: Any) -> None:
    """Turn the scores z of a HistGradientBoosting model into ``slope * z + shift``."""
    model._baseline_prediction = slope * model._baseline_prediction + shift
    for tree in (tree for trees in model._predictors for tree in trees):
        tree.nodes = tree.nodes.copy()  # those of a loaded model may be read-only
        tree.nodes["value"] *= slope


def copy_settings(source: object, target: object) -> None:
    """Carry over what `clone` carries over beside the parameters."""
    for name in ("_metadata_request", "_sklearn_output_config"):
        if hasattr(source, name):
            setattr(target, name, deepcopy(getattr(source, name)))
    if hasattr(source, "_skl_callbacks"):
        vars(target)["_skl_callbacks"] = source._skl_callbacks
