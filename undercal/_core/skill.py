"""Measure skill: the gain in log loss over predicting the class shares."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from .._data.types import Floats
from .scores import Scored

# A probability counts as at least this share of its class's prior. Without a floor, one
# exact 0 from a tree would decide a mean log loss.
_FLOOR = 1e-3


class Estimate(NamedTuple):
    """A measured mean, with its standard error."""

    value: float
    error: float

    def bound(self, n_errors: float) -> float:
        """Return a confidence bound: an upper one, or a lower one if negative."""
        return self.value + n_errors * self.error


def claimed_skill(rows: Scored, prior: Floats) -> float:
    """Return the skill that a model has if its probabilities are right."""
    divergence = rel_entr(rows.proba, prior).sum(axis=1)
    return float(np.average(divergence, weights=rows.weights))


def measured_skill(rows: Scored, prior: Floats) -> Estimate:
    """Return the skill that the labels show. It is too high on training rows."""
    own = np.maximum(rows.of_true_class / prior[rows.codes], _FLOOR)
    return _mean(rows, np.log(own))


def disagreement(first: Scored, second: Scored) -> float:
    """Return the log loss that one model would add, if the other were true.

    This is their divergence to second order, which stays finite for exact zeros.
    """
    gaps = (first.proba - second.proba) ** 2 / (first.proba + second.proba + 1e-300)
    return float(np.average(gaps.sum(axis=1), weights=first.weights))


def sampling_error(rows: Scored, chances: Floats) -> float:
    """Return the standard error that a draw adds to the log loss, as a share of it.

    `chances` are those with which the rows were drawn. Where the classes are nearly
    separable, a draw may lack every one of the few majority rows that look like events,
    and so seem precise. One such row is therefore allowed for.
    """
    losses = -np.log(np.maximum(rows.proba, 1e-15))
    own = rows.weights * losses[np.arange(len(rows.codes)), rows.codes]
    # Each class has a fixed number of rows, so only the spread within it counts.
    means = np.bincount(rows.codes, own) / np.maximum(np.bincount(rows.codes), 1)
    variance = (1 - chances) @ (own - means[rows.codes]) ** 2
    majority = np.bincount(rows.codes, rows.weights).argmax()
    is_majority = rows.codes == majority
    if not is_majority.all():
        riskiest = np.flatnonzero(is_majority)[losses[is_majority, majority].argmax()]
        unseen = rows.weights[riskiest] * losses[~is_majority, majority]
        variance += (1 - chances[riskiest]) * np.mean(unseen**2)
    return float(np.sqrt(variance) / max(own.sum(), 1e-300))


def _mean(rows: Scored, values: Floats) -> Estimate:
    """Average over rows that were drawn class by class, in fixed numbers."""
    share = rows.weights / rows.weights.sum()
    totals = np.bincount(rows.codes, share)
    class_means = np.bincount(rows.codes, share * values) / np.maximum(totals, 1e-300)
    deviations = share * (values - class_means[rows.codes])
    return Estimate(float(share @ values), float(np.sqrt(deviations @ deviations)))
