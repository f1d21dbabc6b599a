"""Name the settings by which an estimator rebalances the classes itself.

No such list can be complete. It explains what the self-check measures, and it catches
trees that overfit their training rows too much to show a bias on them.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._data.numbers import is_number
from .._data.types import Estimator, Floats, Ints
from .adapter import Balance, adapter_for
from .walk import is_sampler, scoring_parts

# imbalanced-learn's families of samplers that stop once the classes are equal.
_STOP_AT_BALANCE = {"BaseUnderSampler", "BaseOverSampler"}
# The parameters that weight whole classes, which a `beta` can undo.
_CLASS_WEIGHTS = {
    *("class_weight", "class_weights", "auto_class_weights", "scale_pos_weight"),
    *("is_unbalance", "unbalance", "unbalanced_sets"),
}
_EVEN = 1.1  # classes within this factor count as balanced, since weights seldom tie


class Rebalancing(NamedTuple):
    """A setting that moves the class balance."""

    description: str
    weights_classes: bool = False

    def __str__(self) -> str:
        return self.description


def rebalancing_settings(
    estimator: Estimator, counts: Ints | Floats, totals: Ints | Floats
) -> list[Rebalancing]:
    """List the settings of a fitted base, given its classes' rows and total weights."""
    in_weight, in_rows = (each.max() <= _EVEN * each.min() for each in (totals, counts))
    balance = Balance(totals / totals.sum(), in_weight, in_rows)
    found = (
        setting
        for path, part in scoring_parts(estimator)
        for setting in _settings(path, part, balance)
    )
    return list(dict.fromkeys(found))  # an ensemble's members have the same settings


def _settings(path: str, part: Estimator, balance: Balance) -> Iterator[Rebalancing]:
    adapter = adapter_for(part)
    params = adapter.params
    families = {kind.__name__ for kind in type(part).__mro__}
    idle = balance.in_rows and not isinstance(params.get("sampling_strategy"), Mapping)

    if is_sampler(part) and not hasattr(part, "steps"):
        if not (idle and families & _STOP_AT_BALANCE):
            yield Rebalancing(f"the sampler {path}={type(part).__name__}")
        return
    if type(part).__module__.startswith("imblearn.ensemble") and not idle:
        yield Rebalancing(f"{path}__sampling_strategy of {type(part).__name__}")
    is_even = balance.in_weight if adapter.balances_by_weight() else balance.in_rows
    names = [
        name
        for name, value in params.items()
        if value is not None and _has_effect(name, value, balance, is_even)
    ]
    for name in [*names, *adapter.rebalancing(balance)]:
        yield Rebalancing(f"{path}__{name}={params[name]!r}", name in _CLASS_WEIGHTS)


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


def describe_rebalancing(settings: list[Rebalancing], calibrate: str) -> str:
    """Explain the harm of such settings. `calibrate` says how to calibrate."""
    return (
        f"The estimator rebalances the classes too ({', '.join(map(str, settings))}). "
        "The correction cannot undo that, so probabilities will be off, often several "
        f"times too high. Remove the setting, or {calibrate}."
    )
