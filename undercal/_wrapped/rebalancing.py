"""Find the class weights and samplers by which an estimator rebalances the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data import Arguments, Classes, Estimator, Floats, Ints
from .._data.labels import Labels
from .._data.numbers import is_number
from .._warnings import warn
from .adapter import Adapter, adapter_for
from .traits import nested_parts
from .wrappers import is_sampler, scoring_parts

# imbalanced-learn's families of samplers that stop once the classes are equal.
_STOP_AT_BALANCE = {"BaseUnderSampler", "BaseOverSampler"}
# Classes or weights seldom tie exactly, so this factor still counts as even.
_EVEN = 1.1
# The parameters that weight whole classes, which a sample replaces.
_CLASS_WEIGHTS = {
    *("class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"),
    *("is_unbalance", "unbalance", "unbalanced_sets"),
}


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
            ratio = aim if is_number(aim) else 1
            is_met = _EVEN * counts.min() / counts.max() >= ratio
        if not (families and is_met):
            break
        idle.append(prefix.removesuffix("__"))
    return idle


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
