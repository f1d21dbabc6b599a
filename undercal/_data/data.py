"""The rows given to `fit`, checked once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .labels import Labels, class_totals, is_standard, read_labels
from .levels import with_object_levels
from .numbers import check_shares
from .rows import count_rows, refuse_lazy, take_rows
from .types import Classes, Floats, Ints, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Data:
    """Features, labels, and how much of the population each row represents."""

    X: Table
    labels: Labels
    weights: Floats | None = None  # those that the user gave the classifier
    upstream: Floats | None = None  # (n, k) keep rates of an earlier downsampling

    @property
    def n_rows(self) -> int:
        return len(self.labels.codes)

    @cached_property
    def population_weights(self) -> Floats | None:
        """The user's weights, multiplied by those that undo upstream downsampling."""
        if self.upstream is None:
            return self.weights
        given = 1.0 if self.weights is None else self.weights
        return given / own_rates(self.upstream, self.labels.codes)

    @cached_property
    def prior(self) -> Floats:
        """The class shares in the population."""
        return self.labels.shares(self.population_weights)

    @cached_property
    def mix(self) -> Floats:
        """The class shares among the rows as given."""
        return self.prior if self.upstream is None else self.labels.shares(self.weights)

    @cached_property
    def with_object_levels(self) -> "Data":
        """The same table, with levels that are quick to list. Candidates share it."""
        return replace(self, X=with_object_levels(self.X))

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(self, *arguments)``, which is worked out only once."""
        if (function, arguments) not in self._known:
            self._known[function, arguments] = function(self, *arguments)
        return self._known[function, arguments]

    @cached_property
    def _known(self) -> dict[object, Any]:
        return {}

    def take(self, rows: Ints) -> "Data":
        """Return a table that holds only these rows."""
        labels, codes = self.labels, self.labels.codes[rows]
        series = None if labels.series is None else labels.series.iloc[rows]
        return Data(
            take_rows(self.X, rows),
            Labels(labels.classes, codes, labels.count(codes), series),
            None if self.weights is None else self.weights[rows],
            None if self.upstream is None else self.upstream[rows],
        )

    def totals(self, codes: Ints) -> Floats:
        """Return each class's weight in the population, over the rows of a subset."""
        if self.population_weights is None:
            return self.labels.count(codes).astype(np.float64)
        return class_totals(codes, self.population_weights, len(self.labels.classes))


def read_rows(X: Table, y: Table) -> Labels:
    """Read the labels, and make sure that X has a row for each."""
    refuse_lazy(X, "X")
    if type(X).__name__ in ("Pool", "DMatrix", "QuantileDMatrix", "Dataset") and (
        type(X).__module__.startswith(("catboost", "xgboost", "lightgbm"))
    ):
        raise TypeError(
            f"X is a {type(X).__name__}, whose rows cannot be sampled. Pass the data "
            "frame or array as X and the labels as y, and give any category columns or "
            "weights to the estimator or to fit."
        )
    labels = read_labels(y)
    n_rows = count_rows(X)
    if n_rows != len(labels.codes):
        has = "no rows to index" if n_rows is None else f"{n_rows} rows"
        raise ValueError(
            "X and y have inconsistent numbers of samples: X "
            f"({type(X).__name__}) has {has}, and y has {len(labels.codes)} "
            "labels. Their lengths must match."
        )
    return labels


def read_row_rates(
    values: ArrayLike, n_rows: int, classes: Classes, name: str
) -> Floats:
    """Return (n, k) keep rates from one per row, or one per row and class."""
    rates = check_shares(values, name)
    if rates.shape == (n_rows, len(classes)):
        return rates
    if rates.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one rate per row, shape ({n_rows},), or one per row and "
            f"class, shape ({n_rows}, {len(classes)}); got shape {rates.shape}."
        )
    if not is_standard(classes):
        raise ValueError(
            f"A 1-D {name} is the negative class's rate, and needs 0/1, -1/1 or "
            f"boolean labels; got {classes.tolist()}. After downsampling, counts no "
            "longer tell which class is rare, so give one column per class, in that "
            "order."
        )
    return np.column_stack([rates, np.ones(n_rows)])


def own_rates(rates: Floats, codes: Ints) -> Floats:
    """Pick each row's rate for its own class, from k rates or from k for each row."""
    return rates[codes] if rates.ndim == 1 else rates[np.arange(len(codes)), codes]
