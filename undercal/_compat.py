"""Every private name of scikit-learn that undercal uses.

None of them is read when undercal is imported. If scikit-learn renames one, only the
feature that needs it fails.
"""

from copy import deepcopy
from importlib import import_module
from inspect import currentframe, signature
from typing import Any

import sklearn
from sklearn.model_selection import RandomizedSearchCV

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # scikit-learn < 1.9
    CallbackSupportMixin = object

    def with_callbacks(method: Any) -> Any:
        return method


# What TunedThresholdClassifierCV and LogisticRegressionCV read from a scorer.
METRIC = "_score_func"
SCORER_PARTS = METRIC, "_sign", "_kwargs", "_response_method", "_get_metadata_request"
_VALIDATION, _SEARCH = "sklearn.model_selection._validation", "UndersampledSearchCV"
_BaseSearchCV: Any = RandomizedSearchCV.__base__


def _private(owner: object, name: str, feature: str) -> Any:
    """Return a private attribute of an object, or of a module that is given by name."""
    try:
        return getattr(import_module(owner) if isinstance(owner, str) else owner, name)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"{feature} needs scikit-learn's private name {name}, which version "
            f"{sklearn.__version__} lacks. Upgrade undercal, or install an earlier "
            "scikit-learn. The rest of undercal is not affected."
        ) from error


class SearchBase(_BaseSearchCV):
    """The parent of scikit-learn's searches, whose scorer can be adjusted."""

    def _get_scorers(self) -> tuple[Any, str]:  # the parent's public methods call it
        scorer, metric = _private(super(), "_get_scorers", _SEARCH)()
        return self._adjust_scorer(scorer), metric

    def _inherited(self, name: str, *arguments: object) -> Any:
        """Call a private method of the parent, such as the one for `cv_results_`."""
        return _private(self, name, _SEARCH)(*arguments)


def call_scorer(*arguments: object) -> Any:
    """Score an estimator, and handle a failure as `cross_validate` does."""
    return _private(_VALIDATION, "_score", f"{_SEARCH} or sampling_curve")(*arguments)


def handle_failed_fits(fits: list[dict[str, Any]], error_score: float | str) -> None:
    """Warn of failed fits, or raise if all failed, and fill in their scores."""
    for name in ("_warn_or_raise_about_fit_failures", "_insert_error_scores"):
        _private(_VALIDATION, name, _SEARCH)(fits, error_score)


def callback_context(estimator: Any) -> Any:
    """Set up the estimator's callbacks; return their context, or None without any."""
    if not getattr(estimator, "_skl_callbacks", None):
        return None
    start = _private(estimator, "_init_callback_context", "set_callbacks")
    return start(max_subtasks=None)


def are_labels_recoded() -> bool:
    """Tell whether `cross_val_predict` is calling, and has replaced y with 0, 1, ...

    It does so for every method but `predict`, and leaves no other trace of that.
    """
    frame = currentframe()
    while frame := frame and frame.f_back:
        is_theirs = frame.f_globals.get("__name__") == _VALIDATION
        if is_theirs and frame.f_code.co_name == "_fit_and_predict":
            return frame.f_locals.get("method") != "predict"
    return False


def metric_of(scorer: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and options of a scorer's metric, if that is scikit-learn's."""
    metric = getattr(scorer, "__dict__", {}).get(METRIC)
    if not getattr(metric, "__module__", "").startswith("sklearn."):
        return "", {}
    options = _private(scorer, "_kwargs", "Sampled scoring")
    return getattr(metric, "__name__", ""), options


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
    baseline, rounds = (
        _private(model, name, "Writing a correction into HistGradientBoosting")
        for name in ("_baseline_prediction", "_predictors")
    )
    model._baseline_prediction = slope * baseline + shift
    for tree in (tree for trees in rounds for tree in trees):
        tree.nodes = tree.nodes.copy()  # those of a loaded model may be read-only
        tree.nodes["value"] *= slope


def copy_settings(source: object, target: object) -> None:
    """Copy the state that `clone` keeps beside the parameters."""
    for name in ("_metadata_request", "_sklearn_output_config"):
        if hasattr(source, name):
            setattr(target, name, deepcopy(getattr(source, name)))
    if hasattr(source, "_skl_callbacks"):
        vars(target)["_skl_callbacks"] = source._skl_callbacks
