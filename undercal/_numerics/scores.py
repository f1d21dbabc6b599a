"""Rows that a model has scored, weighted to represent a larger set."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from .._correction import normalise, to_proba
from .._data import Floats, Ints, Mask
from .draws import proportional_chances, systematic

STANDARD_ERRORS = 2.5  # chance gives a gap of this many in about 1% of fits
# The majority rows that are scored or fitted to, and those where a few of them matter.
# More would take time, while the events limit the precision anyway.
SOME_ROWS, MANY_ROWS = 2000, 20_000
ROWS_PER_EVENT = 25  # where there are many events, and the draw must add little noise


@dataclass(frozen=True)
class Scores:
    """Rows with what the base says of them, and the correction that is to come."""

    rows: Ints  # their positions in the table
    codes: Ints
    weights: Floats
    logs: Floats  # (n, k) log-probabilities on the scale of training, or margins
    beta: Floats  # (n, k) keep rates that the formula undoes
    offsets: Floats  # (n, k) log-odds that the user adds after predicting

    @classmethod
    def of(cls, logs: Floats, codes: Ints, weights: Floats) -> "Scores":
        """Return rows whose logs need no correction."""
        ones = np.ones(logs.shape)
        return cls(np.arange(len(codes)), codes, weights, logs, ones, 0 * ones)

    @classmethod
    def joined(cls, *parts: "Scores") -> "Scores":
        """Return the rows of all the parts."""
        columns = ([getattr(each, key.name) for each in parts] for key in fields(cls))
        return cls(*map(np.concatenate, columns))

    def only(self, rows: Mask | Ints) -> "Scores":
        """Return some of the rows."""
        return Scores(*(getattr(self, key.name)[rows] for key in fields(self)))

    def weighted_to(self, totals: Floats) -> "Scores":
        """Scale the weights, so that each class has this total."""
        factors = totals / np.maximum(self.totals, 1e-300)
        return replace(self, weights=self.weights * factors[self.codes])

    @cached_property
    def proba(self) -> Floats:
        """The probabilities after the formula."""
        return to_proba(self.logs - np.log(self.beta) + self.offsets)

    @property
    def of_true_class(self) -> Floats:
        """The probability that each row gets for its own class."""
        return self.proba[np.arange(len(self.codes)), self.codes]

    @cached_property
    def totals(self) -> Floats:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, self.logs.shape[1]).astype(float)

    @property
    def is_event(self) -> Mask:
        """Which rows are of any but the largest class."""
        return self.codes != self.totals.argmax()

    def has_exact_zeros(self) -> bool:
        """Tell whether any probability is exactly 0, as those of trees often are."""
        return bool(np.isinf(self.logs).any())

    def risks(self) -> Floats:
        """Return numbers that rank the rows by their probability of an event."""
        logs = np.maximum(self.logs, -1e3) - np.log(self.beta) + self.offsets
        majority = self.totals.argmax()
        return np.delete(logs, majority, axis=1).max(axis=1) - logs[:, majority]

    def loss(self) -> float:
        """Return the summed log loss. As in scikit-learn, it is finite even for a 0."""
        own = np.maximum(self.of_true_class, np.finfo(np.float64).eps)
        return float(-self.weights @ np.log(own))

    def null_loss(self) -> float:
        """Return the summed log loss of predicting the class shares."""
        return float(-xlogy(self.totals, self.totals / self.totals.sum()).sum())

    def d2(self) -> float:
        """Return the share of the class shares' log loss that the model saves."""
        return 1 - self.loss() / self.null_loss()

    def skill(self, prior: Floats) -> float:
        """Return the mean gain over the class shares; no one exact 0 can decide it."""
        lifts = np.maximum(self.of_true_class / prior[self.codes], 1e-3)
        return float(np.average(np.log(lifts), weights=self.weights))

    @property
    def event_proba(self) -> Floats:
        """The probability of any class but the largest."""
        return np.delete(self.proba, self.totals.argmax(), axis=1).sum(axis=1)

    def total(self) -> float:
        """Return predicted over true events."""
        return float(self.weights @ self.event_proba / (self.weights @ self.is_event))

    def total_error(self, may_be_higher: bool = True) -> float:
        """Return the standard error that the draw of these rows gives their total."""
        risks, is_event = self.event_proba, self.is_event
        weights = self.weights[~is_event]
        variance = np.var(weights * risks[~is_event]) * len(weights)
        if may_be_higher:  # the rows may lack all of the few that look like events
            variance += np.mean(weights) ** 2 * np.mean(risks[is_event] ** 2)
        return float(np.sqrt(variance) / self.weights[is_event].sum())

    def is_off(self, factor: float) -> bool:
        """Tell whether the total is off by this factor, and by more than chance."""
        total = self.total()
        is_clear = abs(total - 1) > STANDARD_ERRORS * self.total_error(total < 1)
        return is_clear and not 1 / factor < total < factor

    def capped_at_events(self) -> "Scores":
        """Return scores in which no row is riskier than the riskiest event."""
        log_odds = self.logs - self.logs[:, [self.totals.argmax()]]
        highest = log_odds[self.is_event].max(axis=0)
        return replace(self, logs=normalise(np.minimum(log_odds, highest)))

    def weight_inflation(self) -> float:
        """Return the factor by which heavy rows inflate a gain that is only chance."""
        weights = self.weights / self.weights[self.is_event].mean()
        misses = weights * (1 - self.of_true_class) ** 2
        return max(float(weights @ misses / max(misses.sum(), 1e-300)), 1)

    def rows_needed_factor(self) -> float:
        """Return how many times its majority rows the set needs to match its events.

        Where the classes are nearly separable, a small draw holds few of the majority
        rows that decide how high the events' probabilities should be.
        """
        risks, is_event = self.risks(), self.is_event
        high = np.quantile(risks[is_event], 0.75)
        wanted = min(int(is_event.sum()), 200) / 4
        return float(wanted / max(int(np.sum(risks[~is_event] >= high)), 1))

    def thinned(self, size: int | None = None) -> "Scores":
        """Keep the events at a mean weight of 1, and some other rows, mostly risky."""
        scores = self.only(self.weights > 0)
        is_event, risks = scores.is_event, scores.risks()
        weights = scores.weights / scores.weights[is_event].mean()
        events, others = np.flatnonzero(is_event), np.flatnonzero(~is_event)
        if len(others) > (size := size or max(SOME_ROWS, 4 * len(events))):
            others = others[np.argsort(-risks[others], kind="stable")]
            above = np.searchsorted(np.sort(-risks[events]), -risks[others], "right")
            odds_above = (above + 1) / np.cumsum(weights[others])
            chances = proportional_chances(weights[others] * odds_above, size)
            picked = systematic(chances, 0.5)  # in order of risk, it adds little noise
            others = others[picked]
            weights[others] /= chances[picked]
        return replace(scores, weights=weights).only(np.r_[events, others])
