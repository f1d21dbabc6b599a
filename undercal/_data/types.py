"""Names for the kinds of thing that pass between modules."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Classes = NDArray[Any]

# Whatever the base takes as X, or a user gives as y. Rows are only picked from it.
Table: TypeAlias = Any
Label: TypeAlias = str | int | float | bool
Shares: TypeAlias = float | Mapping[Any, float]
Strategy: TypeAlias = str | float | Mapping[Any, int]
Threshold: TypeAlias = str | Shares | None
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
# Keyword arguments for a method of the wrapped estimator.
Arguments: TypeAlias = dict[str, Any]


class Estimator(Protocol):
    """An estimator by scikit-learn's conventions; what else it has, varies."""

    def fit(self, X: Table, y: Table, **arguments: Any) -> object: ...

    def get_params(self, deep: bool = True) -> Arguments: ...

    def set_params(self, **params: Any) -> "Estimator": ...

    def __getattr__(self, name: str) -> Any: ...


class Splitter(Protocol):
    """A cross-validation splitter."""

    def split(
        self, X: Table, y: Table, **arguments: Any
    ) -> Iterable[tuple[Ints, Ints]]: ...


Folds: TypeAlias = int | Splitter | Iterable[tuple[Ints, Ints]] | None
