"""Name the settings by which a base shifts the class balance on its own account.

No such list can be complete. It explains what the self-check measures, and catches
trees that fit their own rows too well to show anything there.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._data.numbers import is_number
from .._data.types import Estimator, Floats, Ints
from .adapter import Balance
from .adapters import adapter_for
from .walk import is_sampler, level_parts

# imbalanced-learn's families of samplers that stop once the classes are equal.
_STOP_AT_BALANCE = {"BaseUnderSampler", "BaseOverSampler"}


def rebalancing_settings(
    estimator: Estimator, counts: Ints, totals: Floats
) -> list[str]:
    """List the settings of a fitted base, given its classes' rows and total weights."""
    balance = Balance(totals / totals.sum(), _is_even(totals), _is_even(counts))
    found = (
        setting
        for path, part in level_parts(estimator)
        for setting in _settings(path, part, balance)
    )
    return list(dict.fromkeys(found))  # an ensemble's members repeat one another


def _is_even(totals: Floats | Ints) -> bool:
    return bool(totals.max() <= 1.1 * totals.min())  # weights seldom sum to a tie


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
    """Judge the parameters whose names many libraries share."""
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
