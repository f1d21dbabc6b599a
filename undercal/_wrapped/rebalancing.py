"""Name the settings by which an estimator rebalances the classes itself.

No such list can be complete, so a calibration measures whatever is left.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._data.numbers import is_number
from .._data.types import Arguments, Classes, Estimator, Floats, Ints
from .adapter import Balance, adapter_for
from .walk import is_sampler, scoring_parts

# imbalanced-learn's families of samplers that stop once the classes are equal.
_STOP_AT_BALANCE = {"BaseUnderSampler", "BaseOverSampler"}
# The parameters that weight whole classes, which a sample replaces.
_CLASS_WEIGHTS = {
    *("class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"),
    *("is_unbalance", "unbalance", "unbalanced_sets"),
}
_EVEN = 1.1  # classes within this factor count as balanced, since weights seldom tie


def neutral_settings(part: Estimator) -> Arguments:
    """Return settings that end any class weights, or presumed class shares."""
    params = adapter_for(part).params
    return {
        name: neutral
        for name in params.keys() & {*_CLASS_WEIGHTS, "base_score"}
        for neutral in [1 if name == "scale_pos_weight" else None]
        if params[name] is not None and params[name] is not False
        if not (is_number(params[name]) and params[name] == neutral)
    }


def class_weights(
    estimator: Estimator, classes: Classes, counts: Ints
) -> tuple[Floats, bool]:
    """Return the weight that a base gives each class, and whether the user typed it."""
    for _, part in scoring_parts(estimator):
        params = adapter_for(part).params
        for name in sorted(params.keys() & _CLASS_WEIGHTS):
            value = params[name]
            if isinstance(value, Mapping):
                return np.array([value.get(each, 1) for each in classes.tolist()]), True
            if isinstance(value, list | tuple) and len(value) == len(classes):
                return np.array(value), True
            if is_number(value) and name == "scale_pos_weight" and len(classes) == 2:
                return np.array([1, value]), True
            if str(value).lower() not in ("none", "false"):
                return 1 / (
                    np.sqrt(counts) if value == "SqrtBalanced" else counts
                ), False
    return np.ones(len(classes)), False


def rebalancing_settings(
    estimator: Estimator, counts: Ints | Floats, totals: Ints | Floats
) -> list[str]:
    """List the settings of a fitted base, given its classes' rows and total weights."""
    in_weight, in_rows = (each.max() <= _EVEN * each.min() for each in (totals, counts))
    balance = Balance(totals / totals.sum(), in_weight, in_rows)
    found = (
        setting
        for path, part in scoring_parts(estimator)
        for setting in _settings(path, part, balance)
    )
    return list(dict.fromkeys(found))  # an ensemble's members have the same settings


def _settings(path: str, part: Estimator, balance: Balance) -> Iterator[str]:
    adapter = adapter_for(part)
    params = adapter.params
    families = {kind.__name__ for kind in type(part).__mro__}
    idle = balance.in_rows and not isinstance(params.get("sampling_strategy"), Mapping)

    if is_sampler(part) and not hasattr(part, "steps"):
        if not (idle and families & _STOP_AT_BALANCE):
            yield f"the sampler {path}={type(part).__name__}"
        return
    if type(part).__module__.startswith("imblearn.ensemble") and not idle:
        yield f"{path}__sampling_strategy of {type(part).__name__}"
    is_even = balance.in_weight if adapter.balances_by_weight() else balance.in_rows
    names = [
        name
        for name, value in params.items()
        if value is not None and _has_effect(name, value, balance, is_even)
    ]
    for name in [*names, *adapter.rebalancing(balance)]:
        yield f"{path}__{name}={params[name]!r}"


def _has_effect(name: str, value: Any, balance: Balance, is_even: bool) -> bool:
    """Tell whether a parameter that many libraries share moves the class balance."""
    if name in ("class_weight", "class_weights", "auto_class_weights"):
        if isinstance(value, str):
            return value != "None" and not is_even
        if isinstance(value, Mapping):
            # Weights keyed by anything else, such as encoded labels, count as well.
            absent = [1] if len(value) < len(balance.mix) else []
            value = [*value.values(), *absent]
        return any(weight != value[0] for weight in value)
    if name == "scale_pos_weight":
        return is_number(value) and value != 1 and len(balance.mix) == 2
    if name in ("priors", "class_prior"):
        mix = balance.mix
        return np.shape(value) == mix.shape and not np.allclose(value, mix)
    if name == "fit_prior":
        return not value and not balance.in_weight
    return name == "prevalence"


def describe_rebalancing(settings: list[str], calibrate: str) -> str:
    """Explain the harm of such settings. `calibrate` says how to calibrate."""
    return (
        f"The estimator rebalances the classes too ({', '.join(settings)}). "
        "The correction cannot undo that, so probabilities will be off, often several "
        f"times too high. Remove the setting, or {calibrate}."
    )
