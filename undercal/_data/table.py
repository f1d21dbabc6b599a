"""The table that is given to `fit`, and subsets of its rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import Classes, Floats, Ints, Mask, Table
from .containers import as_indexable, count_rows, missing_values, refuse_lazy, take_rows
from .labels import (
    FEWEST_ROWS,
    Labels,
    class_totals,
    event_class,
    is_standard,
    read_labels,
)
from .numbers import check_shares

T = TypeVar("T")

# Odds that differ by this factor are far apart. Sound boosters on small samples are off
# by up to 1.3, so less would raise false alarms.
FAR_OFF = 1.5
# Weights count as uneven if a uniform draw would need this many times the rows to be as
# precise. Below that, a draw by weight gains too little to pay for its pass over them.
_UNEVEN = 2.5
# Keep rates that vary are undone by a constant offset and by weights. The constant is
# at most this many times their mean. A larger one would need heavier majority rows; a
# smaller one would let a few risky rows weigh next to nothing.
_CONSTANT_OVER_MEAN = 10


@dataclass
class Data:
    """Features, labels, and how much of the population each row represents."""

    X: Table
    labels: Labels
    weights: Floats | None = None  # those that the user gave the classifier
    upstream: Floats | None = None  # (n, k) keep rates of an earlier downsampling
    # The k keep rates of an earlier downsampling that is left to the formula.
    upstream_class_beta: Floats | None = None
    offsets: Floats | None = None  # (n, k) log-odds that the user gave a booster
    _known: dict[object, Any] = field(default_factory=dict, init=False)  # see `cached`

    def __post_init__(self) -> None:
        self.classes, self.codes = self.labels.classes, self.labels.codes
        self.counts, self.n_rows = self.labels.counts, len(self.codes)
        self.whole = Subset(self.codes, self.counts)
        self.majority = int(self.counts.argmax())  # the code of the largest class
        self.rare = event_class(self.counts)  # that of the class of the events
        self.n_events = int(self.counts[self.rare])

    @cached_property
    def has_uneven_weights(self) -> Mask:
        """The classes in which a few rows hold most of the weight."""
        if (weights := self.population_weights) is None:
            return np.zeros(len(self.counts), dtype=bool)
        squares = class_totals(self.codes, weights, len(self.counts), power=2)
        return self.counts * squares > _UNEVEN * self.population**2

    @cached_property
    def population_weights(self) -> Floats | None:
        """The user's weights, multiplied by those that undo upstream downsampling."""
        weights = self.weights
        for beta in (self.upstream, self.upstream_class_beta):
            if beta is not None:
                given = 1.0 if weights is None else weights
                weights = given / own_beta(beta, self.codes)
        return weights

    @cached_property
    def population(self) -> Floats:
        """The total weight of each class in the population."""
        if self.population_weights is None:
            return self.counts.astype(np.float64)
        return self.totals(self.codes)

    @cached_property
    def prior(self) -> Floats:
        """The class shares in the population."""
        totals = self.population
        if not totals.all():
            raise ValueError(
                "sample_weight is zero for every row of class "
                f"{self.classes[totals == 0].tolist()}. Drop those rows, or "
                "give the class some weight."
            )
        return totals / totals.sum()

    @cached_property
    def class_shares(self) -> Floats:
        """The class shares among the rows as given."""
        if self.population_weights is self.weights:
            return self.prior
        return Data(self.X, self.labels, self.weights).prior

    @cached_property
    def upstream_mean(self) -> Floats:
        """The share of each class that upstream downsampling kept."""
        if self.upstream is None:
            return np.ones(len(self.counts))
        # That is the harmonic mean of the rates of the class's own rows.
        rates = own_beta(self.upstream, self.codes)
        before = class_totals(self.codes, 1 / rates, len(self.counts))
        is_present = self.counts > 0
        return np.divide(self.counts, before, self.upstream.mean(0), where=is_present)

    @cached_property
    def upstream_constant(self) -> Floats:
        """The part of each class's upstream rates that an offset undoes."""
        largest = 1 if self.upstream is None else self.upstream.max(axis=0)
        return np.minimum(largest, _CONSTANT_OVER_MEAN * self.upstream_mean)

    def cached(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(X, *arguments)``, which is computed only once."""
        if (function, arguments) not in self._known:
            self._known[function, arguments] = function(self.X, *arguments)
        return self._known[function, arguments]

    def take(self, rows: Ints) -> "Data":
        """Return a table that holds only these rows."""
        weights, upstream, offsets = (
            None if values is None else values[rows]
            for values in (self.weights, self.upstream, self.offsets)
        )
        X, labels = take_rows(self.X, rows), self.labels.only(rows)
        return Data(X, labels, weights, upstream, self.upstream_class_beta, offsets)

    def totals(self, codes: Ints) -> Floats:
        """Return each class's weight in the population, over the rows of a subset."""
        if self.population_weights is None:
            return self.labels.count(codes).astype(np.float64)
        return class_totals(codes, self.population_weights, len(self.classes))

    @cached_property
    def majority_only_missing_rows(self) -> list[Ints]:
        """For each column in which no event has a missing value, the rows that have."""
        masks = filter(np.any, missing_values(self.X))
        is_event = self.codes == self.rare
        return [np.flatnonzero(each) for each in masks if not each[is_event].any()]


def refuse_rebalancing_weights(data: Data) -> None:
    """Refuse weights that stand in for a correction: they describe no population."""
    counts, codes, weights = data.counts, data.codes, data.weights
    if weights is None or counts.min() < FEWEST_ROWS:
        return  # in so small a table, weights can balance the classes by chance
    by_weights = np.log(data.class_shares / counts)
    by_rates = np.log(data.prior / data.class_shares)
    if np.ptp(by_rates) > np.log(FAR_OFF):
        if np.ptp(by_weights - by_rates) < np.ptp(by_rates) / 4:
            raise ValueError(
                "sample_weight already makes up for the downsampling that beta or "
                "sample_beta describes, so the odds would be corrected twice, and come "
                f"out {np.exp(np.ptp(by_rates)):.2g} times too low. Leave the weights "
                "out, or divide out the part of them that undoes the downsampling."
            )
        if np.ptp(by_weights + by_rates) < np.log(FAR_OFF):
            return  # beta is there to undo the weights
    gap = np.ptp(np.log(data.class_shares))
    if np.ptp(by_weights) < np.log(FAR_OFF) or gap > np.log(FAR_OFF):
        return
    # Weights that were computed on a whole table balance a fold of it only roughly.
    by_class = all(np.ptp(weights[codes == code]) == 0 for code in range(len(counts)))
    if gap < 1e-6 or (by_class and gap < 3 / np.sqrt(counts.min()) < 1):
        raise ValueError(
            "sample_weight balances the classes, so the probabilities would be those "
            "of a population in which all classes are equally common. Leave these "
            "weights out, and set threshold='prior' for the decisions of a balanced "
            "model. To predict for such a population, use PriorCorrectedClassifier "
            "with prevalence."
        )


def read_table(X: Table, y: Table) -> Data:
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
    X, labels = as_indexable(X), read_labels(y)
    n_rows = count_rows(X)
    if n_rows != len(labels.codes):
        has = "no rows to index" if n_rows is None else f"{n_rows} rows"
        raise ValueError(
            "X and y have inconsistent numbers of samples: X "
            f"({type(X).__name__}) has {has}, and y has {len(labels.codes)} "
            "labels. Their lengths must match."
        )
    return Data(X, labels)


def read_row_beta(
    values: ArrayLike, n_rows: int, classes: Classes, name: str = "sample_beta"
) -> Floats:
    """Return (n, k) keep rates from one per row, or one per row and class."""
    beta = check_shares(values, name)
    if beta.shape == (n_rows, len(classes)):
        return beta
    if beta.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one rate per row, shape ({n_rows},), or one per row and "
            f"class, shape ({n_rows}, {len(classes)}); got shape {beta.shape}."
        )
    if not is_standard(classes):
        raise ValueError(
            f"A 1-D {name} is the negative class's rate, and needs 0/1, -1/1 or "
            f"boolean labels; got {classes.tolist()}. After downsampling, counts no "
            "longer tell which class is rare, so give one column per class, in that "
            "order."
        )
    return np.column_stack([beta, np.ones(n_rows)])


def own_beta(beta: Floats, codes: Ints) -> Floats:
    """Return the keep rate of each row's own class. `beta` has shape (k,) or (n, k)."""
    return beta[codes] if beta.ndim == 1 else beta[np.arange(len(codes)), codes]


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of the table, such as a training fold.

    It is stored as the table's class codes, in which every row outside the subset has
    the code ``n_classes``. That takes one byte a row, where positions would take eight.
    """

    codes: Ints
    counts: Ints  # the rows of each class

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def n_events(self) -> int:
        return int(self.counts[event_class(self.counts)])

    def without(self, left_out: Mask | Ints) -> "Subset":
        """Return the subset less some rows, given as a mask or as positions."""
        codes, n_classes = self.codes.copy(), len(self.counts)
        if left_out.dtype == bool:
            np.putmask(codes, left_out.view(bool), n_classes)  # faster than indexing
        else:
            codes[left_out] = n_classes
        counts = [np.count_nonzero(codes == code) for code in range(n_classes)]
        return Subset(codes, np.array(counts))

    def rows(self) -> Ints:
        """Return the positions of the subset's rows in the table."""
        return np.flatnonzero(self.codes < len(self.counts))


class Split(NamedTuple):
    """Rows that a model may learn from, and rows that are held out from it."""

    train: Subset
    test: Subset
