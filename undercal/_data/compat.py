"""What differs between scikit-learn versions, and its private names."""

from copy import deepcopy
from typing import Any

from sklearn.utils import _safe_indexing as safe_indexing

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn < 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Adds nothing where scikit-learn has no callbacks."""

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = [
    "CallbackSupportMixin",
    "callback_context",
    "copy_settings",
    "metric_of",
    "remove_callbacks",
    "rescale_hist_boosting",
    "safe_indexing",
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
