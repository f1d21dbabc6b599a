"""Ask an estimator what it takes and gives, and what its parts learn from."""

import inspect
from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import Tags, get_tags

from .._data import Arguments, Classes, Estimator, Label
from .adapter import adapter_for
from .calls import blamed
from .wrappers import (
    argument_path,
    final_step,
    is_estimator,
    sets_threshold,
    transformers_of,
)


def tags_of(estimator: object) -> Tags | None:
    """Return an estimator's tags, or None if it has none."""
    try:
        return get_tags(estimator)
    except (AttributeError, TypeError):
        return None


def is_pairwise(estimator: object) -> bool:
    """Tell whether `estimator` takes a precomputed kernel or distance matrix."""
    tags = tags_of(estimator)
    return tags is not None and tags.input_tags.pairwise


def will_have(estimator: Estimator, method: str) -> bool:
    """Tell whether `estimator` will have a prediction method once it is fitted."""
    if hasattr(estimator, method):
        return True
    # A stack shows no methods until fit has filled in its default logistic model.
    final = final_step(estimator)
    return isinstance(final, StackingClassifier) and final.final_estimator is None


def learns_from_labels(estimator: Estimator) -> bool:
    """Tell whether a transformer in front of the classifier may read the labels.

    Only scikit-learn's own can be trusted to declare that they do.
    """
    for step in transformers_of(estimator):
        inner = step.get_params().values() if hasattr(step, "get_params") else ()
        for part in filter(is_estimator, (step, *inner)):
            tags = tags_of(part)
            is_known = type(part).__module__.startswith("sklearn.")
            if not is_known or tags is None or tags.target_tags.required:
                return True
            if isinstance(part, SelectorMixin):  # SelectKBest does not declare it
                return True
    return False


def learns_vocabulary(estimator: Estimator) -> bool:
    """Tell whether a transformer in front of the classifier learns levels or words.

    Such transformers are named alike in scikit-learn and in other libraries.
    """
    return any(
        kind.__name__.endswith(("Encoder", "Vectorizer"))
        for step in transformers_of(estimator)
        for _, part in nested_parts(step)
        if (tags := tags_of(part)) is None or tags.requires_fit
        for kind in type(part).__mro__
    )


def nested_parts(estimator: Estimator) -> Iterator[tuple[str, Estimator]]:
    """Yield every estimator at any depth, with the prefix of its parameters.

    Frozen ones are left out with all that they hold, since they belong to the user.
    """
    params = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    parts = {f"{name}__": each for name, each in params.items() if is_estimator(each)}
    parts = {"": estimator} | parts
    frozen = tuple(k for k, part in parts.items() if isinstance(part, FrozenEstimator))
    return ((key, part) for key, part in parts.items() if not key.startswith(frozen))


def has_frozen_model(estimator: Estimator) -> bool:
    """Tell whether any classifier in it is frozen, and so may have seen every row."""
    params = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    return any(
        isinstance(each, FrozenEstimator) and hasattr(each, "classes_")
        for each in (estimator, *params.values())
    )


def refuses_new_levels(*estimators: Estimator) -> bool:
    """Tell whether any part fails on a category that it was not trained on."""
    return any(
        getattr(part, "handle_unknown", None) == "error"
        or hasattr(part, "min_categories")
        for each in estimators
        for _, part in nested_parts(each)
    )


def accept_new_levels(estimator: Estimator) -> None:
    """Make scikit-learn's encoders give a neutral code to levels that they lack."""
    for _, part in nested_parts(estimator):
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            unknown = int(np.array(-1).astype(part.dtype))  # unsigned types wrap round
            part.set_params(handle_unknown="use_encoded_value", unknown_value=unknown)


def search_grids(estimator: Estimator) -> Arguments:
    """Return the grid or distributions of each search in it, by their full names."""
    return {
        prefix + name: getattr(part, name)
        for prefix, part in nested_parts(estimator)
        for name in ("param_grid", "param_distributions")
        if hasattr(part, name)
    }


def chosen_settings(fitted: Estimator) -> Arguments:
    """Return settings that make each search in a fitted estimator repeat its choice."""
    chosen: Arguments = {}
    for prefix, part in nested_parts(fitted):
        if best := getattr(part, "best_params_", None):
            only = {name: [value] for name, value in best.items()}
            if isinstance(getattr(part, "resource", None), str):
                only.pop(part.resource, None)  # a halving search sets it itself
            chosen |= {prefix + k: only for k in search_grids(part) if "__" not in k}
        for grid, best in (("Cs", "C_"), ("alphas", "alpha_")):  # LogisticRegressionCV
            if not isinstance(getattr(part, grid, ""), str) and hasattr(part, best):
                chosen[prefix + grid] = [float(np.median(getattr(part, best)))]
    return chosen


def fit_arguments(estimator: Estimator, method: str = "fit") -> set[str]:
    """Name what `fit` takes, with ``"**"`` for any keyword.

    A subclass that passes ``**kwargs`` on takes what its parent takes.
    """
    names: set[str] = set()
    for kind in type(estimator).__mro__:
        if method in vars(kind):
            function = getattr(kind if names else estimator, method)
            parameters = inspect.signature(function).parameters.values()
            names.update(parameter.name for parameter in parameters)
            if not any(each.kind is each.VAR_KEYWORD for each in parameters):
                return names
    return names | {"**"}


def fixed_threshold(
    estimator: Estimator, classes: Classes
) -> dict[Label, float] | None:
    """Return the probability from which a FixedThresholdClassifier picks its label.

    A threshold that was tuned on a sample, or that cuts a margin, is no probability of
    the population, and is refused.
    """
    is_searched = False
    for part in (link.part for link in argument_path(estimator)):
        grid = getattr(part, "param_grid", getattr(part, "param_distributions", ""))
        is_searched |= "threshold'" in repr(grid)
        is_frozen = isinstance(part, FrozenEstimator)  # its cut is for its own scores
        is_default = getattr(part, "threshold", None) == "auto" and not is_searched
        if is_frozen or is_default or not sets_threshold(part):
            continue
        if isinstance(part, FixedThresholdClassifier) and not is_searched:
            label = classes.tolist()[1] if part.pos_label is None else part.pos_label
            inner, method = part.estimator, part.response_method
            if method != "decision_function" and will_have(inner, "predict_proba"):
                return {label: float(part.threshold)}
            # Any other score than the log-odds has no probability to go with it.
            if adapter_for(final_step(inner)).is_logistic():
                return {label: float(expit(part.threshold))}
        name = type(part).__name__
        raise blamed(
            ValueError(
                f"The threshold of the {name} inside the estimator would not be on the "
                f"scale of the corrected probabilities. Put the {name} around "
                "undercal's estimator, or take it out."
            )
        )
    return None


def check_is_classifier(estimator: object) -> None:
    """Refuse a base that is no scikit-learn estimator, and say what to do instead."""
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if is_estimator(inner) and (inner is not estimator or hasattr(inner, "get_params")):
        return
    message = (
        "estimator must be a classifier instance, such as LogisticRegression(); got "
        f"{inner!r:.120}."
    )
    if hasattr(inner, "predict") and not isinstance(inner, type):
        message += (
            " A statsmodels fit or a native Booster has no scikit-learn interface. "
            "Call its predict yourself, and pass the probabilities to "
            "undercal.correct_proba(p_s, beta)."
        )
    raise ValueError(message)


def gives_scores(estimator: Estimator) -> bool:
    """Tell whether `estimator` has probabilities, or at least a decision function."""
    has_margins = hasattr(estimator, "decision_function")
    return has_margins or will_have(estimator, "predict_proba")
