"""The table that is given to `fit`, and subsets of its rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .labels import Labels, class_totals, event_class, is_standard, read_labels
from .levels import with_object_levels
from .numbers import check_shares
from .rows import count_rows, refuse_lazy, take_rows
from .types import Classes, Floats, Ints, Mask, Table

T = TypeVar("T")

# Weights count as rebalancing if they move the odds by this factor, in a table that has
# so many rows of each class. In a smaller table, that can happen by chance.
_CLEAR_FACTOR, _ROWS_TO_TELL = 1.5, 10


@dataclass(frozen=True)
class Data:
    """Features, labels, and how much of the population each row represents."""

    X: Table
    labels: Labels
    weights: Floats | None = None  # those that the user gave the classifier
    upstream: Floats | None = None  # (n, k) keep rates of an earlier downsampling
    # The k keep rates of an earlier downsampling that is left to the formula.
    class_beta: Floats | None = None

    @property
    def n_rows(self) -> int:
        return len(self.labels.codes)

    @property
    def rare(self) -> int:
        """The code of the class whose rows are the events."""
        return event_class(self.labels.counts)

    @property
    def n_events(self) -> int:
        return int(self.labels.counts[self.rare])

    @property
    def majority(self) -> int:
        """The code of the class with the most rows."""
        return int(self.labels.counts.argmax())

    def share_in(self, subset: "Subset") -> Floats:
        """Return the share of each class's weight that lies in a subset."""
        return self.totals(subset.codes) / self.population

    @cached_property
    def population_weights(self) -> Floats | None:
        """The user's weights, multiplied by those that undo upstream downsampling."""
        weights = self.weights
        for beta in (self.upstream, self.class_beta):
            if beta is not None:
                given = 1.0 if weights is None else weights
                weights = given / own_beta(beta, self.labels.codes)
        return weights

    @cached_property
    def population(self) -> Floats:
        """The total weight of each class in the population."""
        if self.population_weights is None:
            return self.labels.counts.astype(np.float64)
        return self.totals(self.labels.codes)

    @cached_property
    def prior(self) -> Floats:
        """The class shares in the population."""
        totals = self.population
        if not totals.all():
            raise ValueError(
                "sample_weight is zero for every row of class "
                f"{self.labels.classes[totals == 0].tolist()}. Drop those rows, or "
                "give the class some weight."
            )
        return totals / totals.sum()

    @cached_property
    def mix(self) -> Floats:
        """The class shares among the rows as given."""
        if self.population_weights is self.weights:
            return self.prior
        return Data(self.X, self.labels, self.weights).prior

    @cached_property
    def with_object_levels(self) -> "Data":
        """The same table, with category levels that are quick to list."""
        return replace(self, X=with_object_levels(self.X))

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(self, *arguments)``, which is computed only once."""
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
            self.class_beta,
        )

    def totals(self, codes: Ints) -> Floats:
        """Return each class's weight in the population, over the rows of a subset."""
        if self.population_weights is None:
            return self.labels.count(codes).astype(np.float64)
        return class_totals(codes, self.population_weights, len(self.labels.classes))


def refuse_rebalancing_weights(data: Data) -> None:
    """Refuse weights that stand in for a correction: they describe no population."""
    counts, codes, weights = data.labels.counts, data.labels.codes, data.weights
    if weights is None or counts.min() < _ROWS_TO_TELL:
        return
    by_weights, by_rates = np.log(data.mix / counts), np.log(data.prior / data.mix)
    if np.ptp(by_rates) > np.log(_CLEAR_FACTOR):
        if np.ptp(by_weights - by_rates) < np.ptp(by_rates) / 4:
            raise ValueError(
                "sample_weight already makes up for the downsampling that beta or "
                "sample_beta describes, so the odds would be corrected twice, and come "
                f"out {np.exp(np.ptp(by_rates)):.2g} times too low. Leave the weights "
                "out, or divide out the part of them that undoes the downsampling."
            )
        if np.ptp(by_weights + by_rates) < np.log(_CLEAR_FACTOR):
            return  # beta is there to undo the weights
    gap = np.ptp(np.log(data.mix))
    if np.ptp(by_weights) < np.log(_CLEAR_FACTOR) or gap > np.log(_CLEAR_FACTOR):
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

    @classmethod
    def whole(cls, labels: Labels) -> "Subset":
        """Return the subset that holds every row."""
        return cls(labels.codes, labels.counts)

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

    def only(self, rows: Ints) -> "Subset":
        """Return the subset of the rows at these positions."""
        codes = np.full_like(self.codes, len(self.counts))
        codes[rows] = self.codes[rows]
        return Subset(codes, np.bincount(codes[rows], minlength=len(self.counts)))

    def rows(self) -> Ints:
        """Return the positions of the subset's rows in the table."""
        return np.flatnonzero(self.codes < len(self.counts))


@dataclass(frozen=True)
class Split:
    """Rows that a model may learn from, and rows that are held out from it."""

    train: Subset
    test: Subset
