"""Read and check the input. These are the names for its types."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Classes = NDArray[Any]
Rng = np.random.Generator

# Whatever the base takes as X, or a user gives as y. Rows are only picked from it.
Table: TypeAlias = Any
Label: TypeAlias = str | int | float | bool
Shares: TypeAlias = float | Mapping[Any, float]
Strategy: TypeAlias = str | float | Mapping[Any, int]
Threshold: TypeAlias = str | Shares | None
Folds: TypeAlias = Any  # a number, a splitter, or (train, test) pairs
Seed: TypeAlias = int | np.random.RandomState | Rng | None
# Keyword arguments for a method of the wrapped estimator.
Arguments: TypeAlias = dict[str, Any]


class Estimator(Protocol):
    """An estimator by scikit-learn's conventions; what else it has, varies."""

    def fit(self, X: Table, y: Table, **arguments: Any) -> object: ...

    def get_params(self, deep: bool = True) -> Arguments: ...

    def set_params(self, **params: Any) -> "Estimator": ...

    def __getattr__(self, name: str) -> Any: ...
