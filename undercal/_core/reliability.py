"""The points and bands of a reliability diagram for rare events."""

import numpy as np
from scipy.special import betaincinv

from .._data.types import Floats, Ints

_EVENTS_PER_BIN = 5  # a point with fewer is mostly noise


def reliability_curve(
    events: Floats, proba: Floats, weights: Floats, n_bins: int, confidence_level: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each bin's mean forecast, its event rate, and the rate's interval."""
    bins = _assign_bins(proba, weights, int(events.sum()), n_bins)
    totals = np.bincount(bins, weights)
    forecast = np.bincount(bins, weights * proba) / totals
    rate = np.bincount(bins, weights * events) / totals

    # Clopper-Pearson on effective counts, taken per class because sampling weights
    # differ between classes; the odds are then scaled back by the weight of a count.
    hits, hit_weight = _effective_counts(bins, weights * events)
    misses, miss_weight = _effective_counts(bins, weights * (1 - events))
    tail = (1 - confidence_level) / 2
    lower = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0)
    upper = betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail)
    upper[misses == 0] = 1
    lower, upper = (
        bound * hit_weight / (bound * hit_weight + (1 - bound) * miss_weight)
        for bound in (lower, upper)
    )
    return forecast, rate, lower, upper


def _assign_bins(proba: Floats, weights: Floats, n_events: int, n_bins: int) -> Ints:
    """Cut evenly on a log scale, and merge bins in which few events are expected.

    Edges depend on the forecasts and on the total of events, but not on which rows
    had them, which would bias the rates. Exact zeros get a bin of their own.
    """
    if not proba.any():
        return np.zeros(len(proba), dtype=np.intp)
    order = np.argsort(proba)
    ranked = proba[order]
    expected = np.cumsum(ranked * weights[order])
    expected /= expected[-1]
    enough = min(_EVENTS_PER_BIN / max(n_events, 1), 1 / n_bins)

    lowest = ranked[np.searchsorted(expected, enough)]
    edges, closed = [0.0], 0.0
    for edge in np.geomspace(lowest, ranked[-1], n_bins)[:-1]:
        below = expected[max(np.searchsorted(ranked, edge, "right") - 1, 0)]
        if below - closed >= enough and 1 - below >= enough:
            edges.append(edge)
            closed = below
    return np.unique(np.searchsorted(edges, proba), return_inverse=True)[1]


def _effective_counts(bins: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return Kish's effective count in each bin, and the weight that one stands for."""
    sums, squares = np.bincount(bins, weights), np.bincount(bins, weights**2)
    typical = squares.sum() / sums.sum() if sums.any() else 1.0
    unit = np.divide(squares, sums, out=np.full(len(sums), typical), where=sums > 0)
    return sums / unit, unit
