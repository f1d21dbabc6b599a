"""Monotone curves that bend a sigmoid: a penalised spline, or isotonic steps.

A bend acts on the log-odds of one class against the rest. See docs/methods.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression
from scipy.special import expit, log_expit

from .._correction import against_rest
from .._data import Floats, Ints
from .._data.labels import rarest
from .logistic import fit_logistic, of_two_classes
from .scores import Scores

# More pieces, or less stiffness, follow sharper bends and more of the noise.
_SPLINE_PIECES, _SPLINE_STIFFNESS = 6, 10.0


@dataclass(frozen=True)
class Bend:
    """A rising curve for the log-odds of one class, interpolated between knots."""

    column: int
    knots: Floats  # log-odds after the sigmoid
    values: Floats  # a spline's log-odds to add, or the probabilities of isotonic steps
    sigmoid_share: float | None  # of isotonic steps' result; None for a spline

    def __call__(self, log_odds: Floats) -> Floats:
        """Return the bent log-odds."""
        values, share = np.interp(log_odds, self.knots, self.values), self.sigmoid_share
        if share is None:
            return log_odds + values
        log_odds = np.clip(log_odds, -700, 700)  # beyond this, expit underflows to 0
        event = (1 - share) * values + share * expit(log_odds)
        other = (1 - share) * (1 - values) + share * expit(-log_odds)
        return np.log(event) - np.log(other)


def apply_bends(bends: tuple[Bend, ...], logs: Floats) -> Floats:
    """Bend (n, k) logs of the population. Two classes have one bend between them."""
    log_odds = against_rest(logs)
    return join_classes({each.column: each(log_odds[:, each.column]) for each in bends})


def join_classes(log_odds: dict[int, Floats]) -> Floats:
    """Return (n, k) logs, given each column's log-odds against the rest."""
    if len(log_odds) == 1:
        ((column, values),) = log_odds.items()
        log_odds = {column: values, 1 - column: -values}
    return log_expit(np.column_stack([log_odds[each] for each in sorted(log_odds)]))


def fit_bends(method: str, scores: Scores) -> tuple[Bend, ...]:
    """Fit a ``"spline"`` or ``"isotonic"`` bend for each class, or one for two."""
    n_classes, bends = len(scores.totals), []
    log_odds = against_rest(scores.logs - np.log(scores.beta))
    offsets = against_rest(scores.logs - np.log(scores.beta) + scores.offsets)
    offsets -= log_odds
    if method == "isotonic" and offsets.any():
        raise ValueError(
            "Isotonic steps cannot be fitted beside offsets, such as init_score or "
            "base_margin. Set calibration='spline'."
        )
    for column in [rarest(scores.totals)] if n_classes == 2 else range(n_classes):
        is_class = (scores.codes == column).astype(np.intp)
        logs = of_two_classes(log_odds[:, column])
        rows = Scores.of(logs, is_class, scores.weights).thinned()
        points = rows.logs[:, 1], rows.codes, rows.weights
        if method == "isotonic":
            # Steps alone tie rows and reach exact 0, which one event makes infinitely
            # wrong. The sigmoid's share fades as events accumulate.
            share = float(1 / np.sqrt(rows.codes.sum()))
            bends.append(Bend(column, *_fit_steps(*points), share))
        else:
            spline = _fit_spline(*points, offsets[rows.rows, column])
            bends.append(Bend(column, *spline, None))
    return tuple(bends)


def _fit_steps(z: Floats, target: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return the two ends of each step of an isotonic regression, and its heights."""
    knots, knot_of = np.unique(z, return_inverse=True)
    totals = np.bincount(knot_of, weights)
    rates = np.bincount(knot_of, weights * target) / totals
    steps = isotonic_regression(rates, weights=totals)
    ends = np.union1d(steps.blocks[:-1], steps.blocks[1:] - 1)
    return knots[ends], steps.x[ends].clip(0, 1)


def _fit_spline(
    z: Floats, target: Ints, weights: Floats, offsets: Floats
) -> tuple[Floats, Floats]:
    """Tabulate a smooth g for which ``z + g(z)`` rises and fits best.

    The slope of g is a quadratic spline whose coefficients are at least -1. Knots
    follow the events, as that is where the rows say anything about the curve.
    """
    events = z[target == 1]
    inner = np.quantile(events, np.linspace(0, 1, _SPLINE_PIECES + 1))
    low = np.quantile(z, 0.05)
    knots = np.unique(np.r_[min(low, inner[0]), inner[1:]].round(6))
    if len(knots) < 2:
        return knots, np.zeros(1)
    n_slopes = len(knots) + 1
    padded = np.r_[knots[0], knots[0], knots, knots[-1], knots[-1]]
    ramps = BSpline(padded, np.eye(n_slopes), 2).antiderivative()

    def basis(points: Floats) -> Floats:
        return ramps(np.clip(points, knots[0], knots[-1])).T

    curvature = np.diff(np.eye(n_slopes), axis=0)
    coef, (_, intercept) = fit_logistic(
        of_two_classes(basis(z)),
        target,
        weights,
        offsets=of_two_classes(z + offsets),
        penalty=np.eye(n_slopes) + _SPLINE_STIFFNESS * curvature.T @ curvature,
        bounds=(-0.99, np.inf),  # a slope of 0 would tie rows that the base tells apart
    )
    grid = np.interp(np.linspace(0, len(knots) - 1, 200), range(len(knots)), knots)
    return grid, intercept + coef @ basis(grid)
