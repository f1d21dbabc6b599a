"""Ask an estimator what it takes, gives and reweights, and make fresh copies of it."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, KFold, StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import Tags, get_tags

from .._compat import copy_settings
from .._data import Arguments, Classes, Estimator, Floats, Ints, Label
from .._data.labels import Labels
from .._data.numbers import is_count, is_number
from .._warnings import warn
from .adapter import Adapter, adapter_for
from .calls import blamed
from .wrappers import (
    argument_path,
    final_step,
    is_estimator,
    is_sampler,
    scoring_parts,
    sets_threshold,
    transformers_of,
)

# imbalanced-learn's families of samplers that stop once the classes are equal.
_STOP_AT_BALANCE = {"BaseUnderSampler", "BaseOverSampler"}
# Classes or weights seldom tie exactly, so this factor still counts as even.
_EVEN = 1.1
# The parameters that weight whole classes, which a sample replaces.
_CLASS_WEIGHTS = {
    *("class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"),
    *("is_unbalance", "unbalance", "unbalanced_sets"),
}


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


def idle_samplers(estimator: Estimator, classes: Classes, counts: Ints) -> list[str]:
    """Name the first sampler steps, as far as classes of these sizes meet their aim.

    imbalanced-learn raises an error for a ratio that is exceeded already.
    """
    idle = []
    for prefix, part in nested_parts(estimator):
        families = {each.__name__ for each in type(part).__mro__} & _STOP_AT_BALANCE
        if not (prefix and is_sampler(part)) or hasattr(part, "steps"):
            continue
        aim = getattr(part, "sampling_strategy", 1)
        sign = 1 if "BaseOverSampler" in families else -1
        if isinstance(aim, Mapping):
            pairs = zip(classes.tolist(), counts, strict=True)
            is_met = any(sign * (n - aim.get(label, n)) > 0 for label, n in pairs)
        else:  # a fold may fall a little short of the sample's ratio
            is_met = _EVEN * counts.min() / counts.max() >= (
                aim if is_number(aim) else 1
            )
        if not (families and is_met):
            break
        idle.append(prefix.removesuffix("__"))
    return idle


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


def fresh_copy(value: Any) -> Any:
    """Clone, even where `clone` fails, as on CatBoost with a list or a None."""
    try:
        return clone(value, safe=False)
    except (RuntimeError, KeyError):
        if isinstance(value, list | tuple):
            return type(value)(fresh_copy(item) for item in value)
        if isinstance(value, dict):
            return {key: fresh_copy(item) for key, item in value.items()}
        return rebuild(value)


def rebuild(estimator: Estimator) -> Estimator:
    """Construct an estimator anew, without checking that it keeps what it is given."""
    params = estimator.get_params(deep=False)
    copy = type(estimator)(**{name: fresh_copy(each) for name, each in params.items()})
    copy_settings(estimator, copy)
    return copy


def seeded_copy(
    estimator: Estimator, seed: int | None, *, override: bool = False
) -> Estimator:
    """Clone, and fill in each `random_state` that the user left at None."""
    estimator = fresh_copy(estimator)
    if seed is None or isinstance(estimator, FrozenEstimator):
        return estimator
    params = estimator.get_params(deep=True)
    names = [
        name
        for name, value in params.items()
        if name.rpartition("__")[2] == "random_state" and (override or value is None)
    ]
    for offset, name in enumerate(sorted(names)):
        # An unshuffled target encoder hands its seed to KFold, which refuses it.
        owner = params.get(name.rpartition("__")[0])
        if not isinstance(owner, TargetEncoder) or owner.shuffle:
            estimator.set_params(**{name: (seed + offset) % (2**31 - 1)})
    for part in params.values():
        # From scikit-learn 1.9, a target encoder takes its seed in a splitter.
        is_new = isinstance(part, TargetEncoder) and part.random_state == "deprecated"
        if is_new and is_count(part.cv, 2) and part.shuffle:
            kind = KFold if part.target_type == "continuous" else StratifiedKFold
            part.cv = kind(part.cv, shuffle=True, random_state=seed)
    return estimator


def gives_scores(estimator: Estimator) -> bool:
    """Tell whether `estimator` has probabilities, or at least a decision function."""
    has_margins = hasattr(estimator, "decision_function")
    return has_margins or will_have(estimator, "predict_proba")


def neutral_settings(adapter: Adapter) -> Arguments:
    """Return settings that end any class weights, or presumed class shares."""
    return {
        name: neutral
        for name, value in adapter.params.items()
        if name in {*_CLASS_WEIGHTS, "base_score"}
        for neutral in [1 if name == "scale_pos_weight" else None]
        if not (value is None or value is False or (neutral and value == 1))
    }


def names_class_weights(parameter: str) -> bool:
    """Tell whether a parameter, by its full name, weights whole classes."""
    return parameter.rpartition("__")[2] in _CLASS_WEIGHTS


def class_weights(estimator: Estimator, labels: Labels) -> tuple[Floats, bool]:
    """Return the weight that a base gives each class, and whether the user typed it."""
    for _, part in scoring_parts(estimator):
        for name, value in adapter_for(part).params.items():
            if name in _CLASS_WEIGHTS and (found := _weights(name, value, labels)):
                return found
    return np.ones(len(labels.counts)), False


def _weights(name: str, value: Any, labels: Labels) -> tuple[Floats, bool] | None:
    counts = labels.counts
    if isinstance(value, Mapping):
        return np.array([value.get(each, 1) for each in labels.classes.tolist()]), True
    if isinstance(value, list | tuple):
        return (np.array(value), True) if len(value) == len(counts) else None
    if is_number(value) and name == "scale_pos_weight":
        return (np.array([1, value]), True) if len(counts) == 2 else None
    if str(value).lower() in ("none", "false"):
        return None
    # scikit-learn's weights average 1, and the boosters' leave the largest class at 1.
    total = counts.mean() if name == "class_weight" else counts.max()
    power = 0.5 if value == "SqrtBalanced" else 1
    return (total / np.maximum(counts, 1)) ** power, False


def rebalancing_settings(
    estimator: Estimator, labels: Labels, mix: Floats
) -> list[str]:
    """List the settings that move the balance of rows with these labels and weights.

    No such list can be complete, so a calibration measures whatever is left.
    """
    is_even = all(each.max() <= _EVEN * each.min() for each in (labels.counts, mix))
    found = []
    for path, part in scoring_parts(estimator):
        params, kind = adapter_for(part).params, type(part)
        is_idle = is_even and not isinstance(params.get("sampling_strategy"), Mapping)
        if is_sampler(part) and not hasattr(part, "steps"):
            families = {each.__name__ for each in kind.__mro__}
            if not (is_idle and families & _STOP_AT_BALANCE):
                found.append(f"the sampler {path}={kind.__name__}")
            continue
        if kind.__module__.startswith("imblearn.ensemble") and not is_idle:
            found.append(f"{path}__sampling_strategy of {kind.__name__}")
        found += [
            f"{path}__{name}={value!r}"
            for name, value in params.items()
            if value is not None and _has_effect(name, params, labels, mix, is_even)
        ]
    return list(dict.fromkeys(found))  # an ensemble's members have the same settings


def _has_effect(
    name: str, params: Arguments, labels: Labels, mix: Floats, is_even: bool
) -> bool:
    value = params[name]
    if name in _CLASS_WEIGHTS:
        if isinstance(value, Mapping):  # its keys may be encoded labels
            return len({*value.values(), *[1] * (len(value) < len(mix))}) > 1
        weights, are_typed = _weights(name, value, labels) or (np.ones(1), True)
        return bool(np.ptp(weights)) if are_typed else not is_even
    if name in ("priors", "class_prior"):
        return np.shape(value) == mix.shape and not np.allclose(value, mix / mix.sum())
    if name.startswith(("neg_bagging", "neg_sub", "pos_bagging", "pos_sub")):
        return bool(params.get("bagging_freq") or params.get("subsample_freq"))
    return name == "prevalence" or (name == "fit_prior" and not (value or is_even))


def warn_of_rebalancing(settings: list[str], advice: str) -> None:
    """Explain the harm of such settings. `advice` says how to calibrate."""
    warn(
        f"The estimator rebalances the classes too ({', '.join(settings)}). "
        "The correction cannot undo that, so probabilities will be off, often several "
        f"times too high. Remove the setting, or {advice}."
    )
