"""Rows that a model has scored, weighted to represent a larger set."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from .._correction import reweight
from .._data.types import Floats, Ints, Mask
from .draws import proportional_chances, systematic

# A curve is fitted to at most this many rows without the event, or so many per event.
# More would slow the fit, while the events limit its precision anyway.
_ENOUGH_ROWS, _ENOUGH_PER_EVENT = 1500, 4
_STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Scored:
    """Rows with their final probabilities."""

    proba: Floats
    codes: Ints
    weights: Floats

    @property
    def of_true_class(self) -> Floats:
        """The probability that each row gets for its own class."""
        return self.proba[np.arange(len(self.codes)), self.codes]

    @property
    def totals(self) -> Floats:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, self.proba.shape[1]).astype(float)

    def times(self, factors: Floats) -> "Scored":
        """Multiply each class's probabilities by a factor, and renormalise."""
        return Scored(reweight(self.proba, factors), self.codes, self.weights)

    def loss(self) -> float:
        """Return the summed log loss. As in scikit-learn, it is finite even for a 0."""
        own = np.maximum(self.of_true_class, np.finfo(np.float64).eps)
        return float(-self.weights @ np.log(own))

    def null_loss(self) -> float:
        """Return the summed log loss of predicting the class shares."""
        totals = self.totals
        return float(-xlogy(totals, totals / totals.sum()).sum())

    def d2(self) -> float:
        """Return the share of the class shares' log loss that the model saves."""
        return 1 - self.loss() / self.null_loss()

    def total(self) -> float:
        """Return predicted over true events: the rows of all but the largest class."""
        totals = self.totals
        is_event = np.arange(len(totals)) != totals.argmax()
        return float((self.weights @ self.proba) @ is_event / (totals @ is_event))

    def error_of_total(self) -> float:
        """Return the standard error that the majority rows give the total."""
        majority = self.totals.argmax()
        risks, is_event = 1 - self.proba[:, majority], self.codes != majority
        weights = self.weights[~is_event]
        variance = np.var(weights * risks[~is_event]) * len(weights)
        if self.total() < 1:  # the rows may lack all of the few that look like events
            variance += np.mean(weights) ** 2 * np.mean(risks[is_event] ** 2)
        return float(np.sqrt(variance) / self.weights[is_event].sum())

    def is_off(self, factor: float) -> bool:
        """Tell whether the total is off by this factor, and by more than chance."""
        total = self.total()
        is_clear = abs(total - 1) > _STANDARD_ERRORS * self.error_of_total()
        return is_clear and not 1 / factor < total < factor

    def noise(self) -> float:
        """Return the factor by which heavy rows inflate a gain that is only chance."""
        is_event = self.codes != self.totals.argmax()
        weights = self.weights / self.weights[is_event].mean()
        misses = weights * (1 - self.of_true_class) ** 2
        return max(float(weights @ misses / max(misses.sum(), 1e-300)), 1)


@dataclass(frozen=True)
class Scores:
    """Rows with what the base says of them, before any calibration or correction."""

    codes: Ints
    weights: Floats
    logs: Floats  # (n, k) log-probabilities on the scale of training, or margins
    beta: Floats  # (n, k) keep rates that the formula would undo
    offsets: Floats  # (n, k) log-odds that the user adds after predicting

    @classmethod
    def joined(cls, *parts: "Scores") -> "Scores":
        """Return the rows of all the parts."""
        columns = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def totals(self) -> Floats:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, self.logs.shape[1]).astype(float)

    @property
    def is_event(self) -> Mask:
        """Which rows are of any but the largest class."""
        return self.codes != self.totals.argmax()

    def only(self, rows: Mask | Ints) -> "Scores":
        """Return some of the rows."""
        return Scores(*(values[rows] for values in vars(self).values()))

    def weighted_to(self, totals: Floats) -> "Scores":
        """Scale the weights, so that each class has this total."""
        factors = totals / np.maximum(self.totals, 1e-300)
        return replace(self, weights=self.weights * factors[self.codes])

    def has_certainty(self) -> bool:
        """Tell whether any probability is exactly 0, as those of trees often are."""
        return bool(np.isinf(self.logs).any())

    def risks(self) -> Floats:
        """Return numbers that rank the rows by their probability of an event."""
        logs = np.maximum(self.logs, -1e3) - np.log(self.beta) + self.offsets
        majority = self.totals.argmax()
        return np.delete(logs, majority, axis=1).max(axis=1) - logs[:, majority]

    def shortfall(self) -> float:
        """Return how many times its majority rows the set needs to match its events.

        Where the classes are nearly separable, a small draw holds few of the majority
        rows that decide how high the events' probabilities should be.
        """
        risks, is_event = self.risks(), self.is_event
        high = np.quantile(risks[is_event], 0.75)
        wanted = min(int(is_event.sum()), 200) / 4
        return float(wanted / max(int(np.sum(risks[~is_event] >= high)), 1))

    def condensed(self) -> "Scores":
        """Keep the events at a mean weight of 1, and thin the largest class."""
        scores = self.only(self.weights > 0)
        is_event = scores.is_event
        weights = scores.weights / scores.weights[is_event].mean()
        rows, weights = condense(scores.risks(), is_event, weights)
        return replace(scores.only(rows), weights=weights)


def condense(risks: Floats, is_event: Mask, weights: Floats) -> tuple[Ints, Floats]:
    """Keep the events and a weighted sample of the other rows, mostly risky ones."""
    events, others = np.flatnonzero(is_event), np.flatnonzero(~is_event)
    size = max(_ENOUGH_ROWS, _ENOUGH_PER_EVENT * len(events))
    if len(others) <= size:
        return np.arange(len(risks)), weights
    others = others[np.argsort(-risks[others], kind="stable")]
    events_above = np.searchsorted(np.sort(-risks[events]), -risks[others], "right")
    odds_above = (events_above + 1) / np.cumsum(weights[others])
    chances = proportional_chances(weights[others] * odds_above, size)
    picked = systematic(chances, 0.5)  # in order of risk, so it adds next to no noise
    boosted = weights[others[picked]] / chances[picked]
    return np.r_[events, others[picked]], np.r_[weights[events], boosted]
