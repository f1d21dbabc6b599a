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
    "safe_indexing",
    "with_callbacks",
]


def callback_context(estimator: Any, n_stages: int | None) -> Any:
    """Set up the estimator's callbacks; return their context, or None without any."""
    if not getattr(estimator, "_skl_callbacks", None):
        return None
    return estimator._init_callback_context(max_subtasks=n_stages)


def copy_settings(source: object, target: object) -> None:
    """Carry over what `clone` carries over beside the parameters."""
    for name in ("_metadata_request", "_sklearn_output_config"):
        if hasattr(source, name):
            setattr(target, name, deepcopy(getattr(source, name)))
    if hasattr(source, "_skl_callbacks"):
        vars(target)["_skl_callbacks"] = source._skl_callbacks
