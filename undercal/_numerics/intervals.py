"""Intervals for what held-out rows show, and their events by band of risk.

Rows of one cluster, such as a run or a stay, may be alike. So each variance is the
larger of that over the rows and that over the clusters.
"""

import numpy as np
from scipy.special import expit

from .._data import Arguments, Floats, Ints
from .scores import Scores

_Z = 1.96  # standard errors, for 95%
_BAND_ENDS = 0.01, 0.1, 1.0  # the share of the rows up to each band's end


def d2_interval(scores: Scores, clusters: Ints) -> list[float]:
    """Return an interval for D², from each row's part in that ratio of two losses."""
    null_losses = -np.log(scores.totals[scores.codes] / scores.totals.sum())
    losses = -np.log(np.maximum(scores.of_true_class, np.finfo(float).eps))
    d2 = scores.d2()
    parts = scores.weights * (losses - (1 - d2) * null_losses) / scores.null_loss()
    # Each class has a fixed weight, so only the spread within it counts.
    means = np.bincount(scores.codes, parts, len(scores.totals))
    parts -= scores.weights * means[scores.codes] / scores.totals[scores.codes]
    margin = _Z * np.sqrt(_variance(parts, clusters))
    return [float(d2 - margin), float(min(d2 + margin, 1))]


def total_interval(
    total: float, scores: Scores, n_events: float, design_effect: float
) -> list[float]:
    """Return an interval for predicted over true events, given the table's events."""
    variance = design_effect / n_events + (scores.total_error() / scores.total()) ** 2
    return (total * np.exp(np.array([-_Z, _Z]) * np.sqrt(variance))).tolist()


def design_effect(scores: Scores, clusters: Ints) -> float:
    """Return how many times the variance of independent events these clusters have."""
    residuals = scores.weights * (scores.is_event - scores.event_proba)
    residuals -= scores.weights * residuals.sum() / scores.weights.sum()
    return _variance(residuals, clusters) / max(float(residuals @ residuals), 1e-300)


def cluster_inflation(scores: Scores, clusters: Ints) -> float:
    """Return the factor by which unlike clusters inflate a gain that is only chance."""
    # Only half of it counts. The runs of a shuffled table show up to 2 by chance, and a
    # model that has memorised the runs must not be excused by its own errors on them.
    return max(design_effect(scores, clusters) / 2, 1.0)


def risk_bands(scores: Scores, design_effect: float) -> list[Arguments]:
    """Return the predicted and the observed share of events in each band of risk.

    Rows with the same risk are shared out between the bands that they straddle.
    """
    risks, weights, is_event = scores.event_proba, scores.weights, scores.is_event
    place = np.unique(-risks, return_inverse=True)[1]
    ends = weights.sum() * np.array([0, *_BAND_ENDS])
    passed = np.r_[0, np.bincount(place, weights).cumsum()]

    def by_band(values: Floats) -> Floats:
        running = np.r_[0, np.bincount(place, values).cumsum()]
        return np.diff(np.interp(ends, passed, running))

    sizes, events = np.diff(ends), by_band(weights * is_event)
    observed = (events / sizes).clip(0, 1)
    # Half a row of each kind keeps the interval open where a band has none of it.
    n_events, n_others = (
        by_band(each.astype(float)) + 0.5 for each in (is_event, ~is_event)
    )
    per_event, per_other = (weights[each].mean() for each in (is_event, ~is_event))
    odds = (events + per_event / 2) / (sizes - events + per_other / 2)
    margin = _Z * np.sqrt(design_effect * (1 / n_events + 1 / n_others))
    low = np.minimum(expit(np.log(odds) - margin), observed)
    high = np.maximum(expit(np.log(odds) + margin), observed)
    columns = (
        sizes / weights.sum(),
        by_band(weights * risks) / sizes,
        observed,
        low,
        high,
    )
    return [
        {
            "rows": round(rows, 2),
            "predicted": predicted,
            "observed": seen,
            "interval": rest,
        }
        for rows, predicted, seen, *rest in np.transpose(columns).tolist()
    ]


def _variance(parts: Floats, clusters: Ints) -> float:
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], parts)
    return float(max(parts @ parts, sums @ sums * len(sums) / max(len(sums) - 1, 1)))
