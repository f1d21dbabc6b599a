"""Make unfitted copies of an estimator, and seed them."""

from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import TargetEncoder

from .._compat import copy_settings
from .._data import Estimator
from .._data.numbers import is_count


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
