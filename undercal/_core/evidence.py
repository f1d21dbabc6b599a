"""Tests of calibration that stay valid when the events were trained on.

Each returns a finding only where it is both large and beyond chance. The derivations
are in docs/methods.md.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._correction import reweight, to_logs
from .._data.types import Floats, Ints, Mask
from .logistic import fit_intercepts, fit_logistic

# Odds that are off by this factor are worth a warning. Sound boosters on small samples
# reach about 1.3, so a lower factor would raise false alarms.
FAR_OFF = 1.5
_Z = 2.33  # one-sided 99%
_Z_STRICT = 3.5  # for tests that look both ways, or at noisy statistics
_TOO_FEW = 30  # rows, for a confidence bound that assumes a normal distribution


@dataclass(frozen=True)
class Scored:
    """Rows with their probabilities, weighted to represent a larger set."""

    proba: Floats
    codes: Ints
    weights: Floats

    def __add__(self, other: "Scored") -> "Scored":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Scored(*map(np.concatenate, pairs))

    @property
    def of_true_class(self) -> Floats:
        """The probability that each row gets for its own class."""
        return self.proba[np.arange(len(self.codes)), self.codes]

    def only(self, mask: Mask) -> "Scored":
        """Return some of the rows."""
        return Scored(self.proba[mask], self.codes[mask], self.weights[mask])

    def times(self, factors: Floats) -> "Scored":
        """Multiply each class's probabilities by a factor, and renormalise."""
        return Scored(reweight(self.proba, factors), self.codes, self.weights)


class Bias(NamedTuple):
    """A class whose mean prediction seems `factor` times what it should be."""

    column: int
    factor: float
    is_certain: bool


class Slope(NamedTuple):
    """A calibration slope. It is 1 if the log-odds are spread as they should be."""

    estimate: float
    error: float  # the half-width of a strict confidence interval


def excess_log_odds(rows: Scored, majority: int) -> Floats:
    """Return by how much each class's log-odds against the majority are too high."""
    intercepts = fit_intercepts(to_logs(rows.proba + 1e-12), rows.codes, rows.weights)
    return intercepts[majority] - intercepts


def bias_on_training_rows(rows: Scored, majority: int) -> Bias | None:
    """Compare odds with the class shares, on rows that the model was trained on."""
    n_classes = rows.proba.shape[1]
    misses = rows.weights[:, None] * (rows.proba - np.eye(n_classes)[rows.codes])
    total, variance = misses.sum(axis=0), (misses**2).sum(axis=0)
    # Between nearly separable classes, a few majority rows hold all of that class's
    # misses, and these rows may have none of them. So allow for one that is like an
    # event.
    others = rows.only(rows.codes != majority)
    mean_weight = rows.weights[rows.codes == majority].mean()
    typical = mean_weight * (1 - others.proba[:, majority])
    may_lack_one = (total < 0) != (np.arange(n_classes) == majority)
    variance += may_lack_one * np.mean(typical**2)
    is_certain = np.abs(total) > _Z_STRICT * np.sqrt(variance)
    if not is_certain.any():
        return None
    excess = excess_log_odds(rows, majority)
    column = int(np.argmax(np.abs(excess)))
    if abs(excess[column]) < np.log(FAR_OFF):
        return None
    return Bias(column, float(np.exp(excess[column])), True)


def over_prediction(
    unseen: Scored, majority: int, prior: Floats, counts: Ints
) -> Bias | None:
    """Compare the mean over unseen rows of the majority class with its ceiling.

    If p is calibrated, that mean is E[p(1 - p)] / (1 - prior), and by Jensen's
    inequality at most the prior.
    """
    rows = unseen.only(unseen.codes == majority)
    if len(rows.codes) < _TOO_FEW:
        return None
    ceiling = prior * (1 - prior) / prior[majority]
    # The prior is an estimate too, and a loose one where a class has few rows.
    prior_noise = _Z * FAR_OFF * ceiling / np.sqrt(counts)
    ceiling[majority] = np.inf
    share = (rows.weights / rows.weights.sum())[:, None]
    mean = (share * rows.proba).sum(axis=0)
    margin = _Z * np.sqrt(((share * (rows.proba - mean)) ** 2).sum(axis=0))
    lower = (mean - np.hypot(margin, prior_noise)) / ceiling
    column = int(np.argmax(lower if lower.max() > FAR_OFF else mean / ceiling))
    factor = float(mean[column] / ceiling[column])
    return Bias(column, factor, lower[column] > FAR_OFF) if factor > FAR_OFF else None


def under_prediction(rows: Scored, majority: int, counts: Ints) -> Bias | None:
    """Compare the predicted number of events with the true one, over the whole table.

    Training raises the events' own probabilities, so a total that is too low in spite
    of that is strong evidence. A few majority rows that were not scored might still
    hold the missing probability. So the finding is certain only if there are also too
    few majority rows that score as high as the events.
    """
    observed = np.bincount(rows.codes, rows.weights, len(counts))
    parts = rows.weights[:, None] * rows.proba / np.maximum(observed, 1e-300)
    # Leave out the riskiest majority row, whose large weight could hide a shortfall.
    trimmed = parts.sum(axis=0) - parts[rows.codes == majority].max(axis=0, initial=0)
    trimmed[majority] = np.inf
    column = int(np.argmin(trimmed))
    ratio = parts[:, column].sum()
    limit = 1 / FAR_OFF / (1 + _Z / np.sqrt(counts[column]))
    if trimmed[column] > limit:
        return None
    events, others = (rows.only(rows.codes == code) for code in (column, majority))
    is_certain = False
    for cut in np.quantile(events.proba[:, column], [0.1, 0.2, 0.35, 0.5]):
        high = events.only(events.proba[:, column] >= cut)
        # At odds of 1 to m, each event has m rows of the majority class beside it.
        odds_against = high.proba[:, majority] / (high.proba[:, column] + 1e-12)
        implied = high.weights * odds_against
        found = others.weights[others.proba[:, column] >= cut]
        least = implied.sum() - _Z * np.sqrt(implied @ implied)
        most = found.sum() + _Z * np.sqrt(found @ found) + _Z**2 * others.weights.max()
        is_certain |= bool(least > FAR_OFF * most)
    return Bias(column, float(ratio), is_certain and ratio <= limit)


def tally(rows: Scored) -> Floats:
    """Return, for each class, sums that compare its predicted and observed totals.

    They are those two totals, their two variances, and the number of the class's rows.
    Tallies of separate rows can be added up.
    """
    outcomes = np.eye(rows.proba.shape[1])[rows.codes]
    predicted, observed = (rows.weights[:, None] * x for x in (rows.proba, outcomes))
    return np.sum([predicted, observed, predicted**2, observed**2, outcomes], axis=1)


def bias_in_total(
    tallied: Floats, far_off: float = FAR_OFF, z: float = _Z_STRICT
) -> Bias | None:
    """Return the rarest class whose predicted total is off by a factor of `far_off`."""
    totals, variances, n_rows = tallied[:2] + 1e-100, tallied[2:4], tallied[4]
    factors, observed = totals[0] / totals[1], totals[1]
    # The test is on the log scale, since a few rows can make up most of a total.
    error = np.sqrt((variances / totals**2).sum(axis=0))
    is_off = np.abs(np.log(factors)) > np.maximum(np.log(far_off), z * error)
    is_off &= n_rows >= _TOO_FEW / 10
    if not is_off.any():
        return None
    column = int(np.argmin(np.where(is_off, observed, np.inf)))
    return Bias(column, float(factors[column]), True)


def calibration_slope(rows: Scored, column: int, majority: int) -> Slope | None:
    """Regress one class against the majority on the log-odds, both weighted alike."""
    rows = rows.only(np.isin(rows.codes, (column, majority)) & (rows.weights > 0))
    target = (rows.codes == column).astype(np.float64)
    sizes = np.array([len(target) - target.sum(), target.sum()])
    if sizes.min() < _TOO_FEW / 2:
        return None
    totals = np.bincount(rows.codes == column, rows.weights)
    weights = rows.weights * (sizes.min() / totals)[target.astype(int)]
    z = np.subtract(*to_logs(rows.proba[:, [column, majority]] + 1e-300).T)
    middle = np.mean([np.median(z[target == each]) for each in (0, 1)])
    z = np.clip(z - middle, -8, 8)  # or a tree's exact 0 and 1 would dominate
    if z.std() < 1e-9:
        return None
    design = np.stack([np.ones(len(z)), z / z.std()])
    penalty = np.diag([1e-6, 1e-2])
    coef, _ = fit_logistic(
        design, target, weights, offset=0.0, penalty=penalty, lower=np.full(2, -np.inf)
    )
    proba = expit(coef @ design)
    hessian = (design * weights * proba * (1 - proba)) @ design.T + penalty
    inverse = np.linalg.inv(hessian)
    pull = inverse[1] @ (design * weights * (target - proba))
    error = np.sqrt(max(pull @ pull, inverse[1, 1] / 4))
    return Slope(float(coef[1] / z.std()), float(_Z_STRICT * error / z.std()))
