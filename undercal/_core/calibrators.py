"""Calibrators on the log-odds scale, fitted to held-out scores.

Every method starts with the sigmoid: a linear function of the base's log-odds and of
the formula's shift. "spline" and "isotonic" then bend its output with a monotone
curve. A fitted calibrator is plain numbers, so that saved models need no undercal
class.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, log_expit
from sklearn.isotonic import IsotonicRegression

from .._correction import against_rest, normalise
from .._data.labels import rarest
from .._data.types import Floats, Ints, Mask
from .draws import proportional_chances, systematic
from .logistic import fit_logistic

METHODS = ("sigmoid", "spline", "isotonic")

# Added to probabilities before the log, since trees return exact 0 and 1.
EPSILONS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-9)
# A penalty pulls each slope towards 1, as strongly as about one event would. It matters
# only where the held-out rows cannot decide, as when the classes are separable.
_RIDGE = 1.0
# More pieces, or less stiffness, follow sharper bends and more of the noise.
_SPLINE_PIECES = 6
_SPLINE_STIFFNESS = 10.0
# A curve is fitted to at most this many rows without the event, or so many per event.
# More would slow the fit, while the events limit its precision anyway.
_ENOUGH_ROWS = 20_000
_ENOUGH_PER_EVENT = 8

# The scores keep at least this standard deviation, and so still rank the rows.
_LEAST_SPREAD = 0.02


class Curve(TypedDict):
    """The calibration of one class against the rest."""

    epsilon: float | None  # None where the base's logs are taken as they are
    coef: Floats  # intercept, slope of the base's log-odds, slope of the shift
    knots: Floats  # the sigmoid's log-odds at which `values` apply
    values: Floats  # spline: log-odds to add; isotonic: probabilities
    blend: float  # isotonic: the sigmoid's share of the result


class Calibrator(TypedDict):
    """One curve for two classes, otherwise one per class."""

    method: str
    columns: list[int]
    curves: list[Curve]


def fit_calibrator(
    method: str,
    logs: Floats,
    beta: Floats,
    codes: Ints,
    weights: Floats,
    *,
    margins: bool = False,
    smooth: bool = True,
    least_epsilon: float = 0.0,
) -> Calibrator:
    """Fit to (n, k) held-out logs, given the (n, k) rates that the formula would undo.

    `margins` come in any unit. With `smooth`, an epsilon is chosen too.
    """
    used = weights > 0
    logs, beta, codes, weights = logs[used], beta[used], codes[used], weights[used]
    n_classes = logs.shape[1]
    rare = rarest(np.bincount(codes, weights, n_classes))
    columns = [rare] if n_classes == 2 else list(range(n_classes))
    epsilons: list[float | None] = [None]
    if smooth and not margins:
        least = min(least_epsilon, max(EPSILONS))
        epsilons = [each for each in EPSILONS if each >= least]
    scores = np.add(*_features(logs, beta, epsilons[-1]))
    curves = []
    for column in columns:
        # Give a row of this class a mean weight of 1, whatever the weights' unit is.
        scaled = weights / weights[codes == column].mean()
        rows, scaled = _downsample(scores[:, column], codes == column, scaled)
        target = (codes[rows] == column).astype(np.float64)
        curve, log_odds = _fit_sigmoid(
            logs[rows], beta[rows], column, target, scaled, epsilons, margins
        )
        if method == "spline":
            curve["knots"], curve["values"] = _fit_spline(log_odds, target, scaled)
        elif method == "isotonic":
            steps = IsotonicRegression().fit(log_odds, target, sample_weight=scaled)
            curve["knots"], curve["values"] = steps.X_thresholds_, steps.y_thresholds_
            # Steps alone tie rows and reach exact 0, which one event makes infinitely
            # wrong. The sigmoid's share fades as events accumulate.
            curve["blend"] = float(1 / np.sqrt(target.sum()))
        curves.append(curve)
    return Calibrator(method=method, columns=columns, curves=curves)


def calibrate(calibrator: Calibrator, logs: Floats, beta: Floats) -> Floats:
    """Return (n, k) log-probabilities for the logs of one fold's members."""
    epsilons = {curve["epsilon"] for curve in calibrator["curves"]}
    features = {epsilon: _features(logs, beta, epsilon) for epsilon in epsilons}
    log_odds = np.empty(logs.shape)
    for column, curve in zip(calibrator["columns"], calibrator["curves"], strict=True):
        raw, shift = features[curve["epsilon"]]
        intercept, slope, shift_slope = curve["coef"]
        z = intercept + slope * raw[:, column] + shift_slope * shift[:, column]
        if calibrator["method"] == "spline":
            z += np.interp(z, curve["knots"], curve["values"])
        elif calibrator["method"] == "isotonic":
            z = _blend(curve, z)
        log_odds[:, column] = z
    if logs.shape[1] > 2:
        return normalise(log_expit(log_odds))
    log_odds[:, 1 - column] = -z
    return log_expit(log_odds)


def _features(
    logs: Floats, beta: Floats, epsilon: float | None
) -> tuple[Floats, Floats]:
    if epsilon is not None:
        logs = np.log(np.exp(logs) + epsilon)
    return against_rest(logs, beta)


def _downsample(scores: Floats, is_event: Mask, weights: Floats) -> tuple[Ints, Floats]:
    """Keep the events and a weighted sample of the other rows, mostly high scores."""
    events, others = np.flatnonzero(is_event), np.flatnonzero(~is_event)
    size = max(_ENOUGH_ROWS, _ENOUGH_PER_EVENT * len(events))
    if len(others) <= size:
        return np.arange(len(scores)), weights
    others = others[np.argsort(-scores[others], kind="stable")]
    events_above = np.searchsorted(np.sort(-scores[events]), -scores[others], "right")
    odds_above = (events_above + 1) / np.cumsum(weights[others])
    chances = proportional_chances(weights[others] * odds_above, size)
    picked = systematic(chances, 0.5)  # in order of score, so it adds next to no noise
    boosted = weights[others[picked]] / chances[picked]
    return np.r_[events, others[picked]], np.r_[weights[events], boosted]


def _fit_sigmoid(
    logs: Floats,
    beta: Floats,
    column: int,
    target: Floats,
    weights: Floats,
    epsilons: Sequence[float | None],
    margins: bool,
) -> tuple[Curve, Floats]:
    """Fit each epsilon; return the best curve, and the log-odds that it gives."""
    fits = []
    change = None
    for epsilon in epsilons:
        raw, shift = (part[:, column] for part in _features(logs, beta, epsilon))
        # Margins come in any unit and with any intercept, so they are standardised.
        unit = (raw.std() or 1.0) if margins else 1.0
        centre = np.median(raw) if margins else 0.0
        design = np.stack([np.ones(len(raw)), (raw - centre) / unit, shift])
        formula = np.array([0.0, 1, 1])
        change, loss = fit_logistic(
            design,
            target,
            weights,
            offset=formula @ design,
            penalty=_RIDGE * np.diag([1e-6, 1, 1]),
            # No slope turns negative, and the base's never ties all the rows.
            lower=np.array([-np.inf, 1e-6 - 1, -1]),
            start=change,
        )
        intercept, slope, shift_slope = formula + change
        coef = np.array([intercept - slope * centre / unit, slope / unit, shift_slope])
        fits.append((loss, epsilon, coef, (formula + change) @ design))
    _, epsilon, coef, log_odds = min(fits, key=lambda fit: fit[0])
    empty = np.empty(0)
    curve = Curve(epsilon=epsilon, coef=coef, knots=empty, values=empty, blend=0.0)
    return curve, log_odds


def _fit_spline(z: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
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
        inside = np.clip(points, knots[0], knots[-1])
        return np.vstack([np.ones(len(points)), ramps(inside).T])

    bends = np.diff(np.eye(n_slopes), axis=0)
    penalty = np.diag(np.r_[1e-6, np.full(n_slopes, _RIDGE)])
    penalty[1:, 1:] += _SPLINE_STIFFNESS * bends.T @ bends
    # A slope of exactly 0 would tie rows that the base tells apart.
    lower = np.r_[-np.inf, np.full(n_slopes, -0.99)]
    coef, _ = fit_logistic(
        basis(z), target, weights, offset=z, penalty=penalty, lower=lower
    )
    grid = np.interp(np.linspace(0, len(knots) - 1, 200), range(len(knots)), knots)
    return grid, coef @ basis(grid)


def _blend(curve: Curve, z: Floats) -> Floats:
    """Return the log-odds of the isotonic steps mixed with the sigmoid."""
    steps, share = np.interp(z, curve["knots"], curve["values"]), curve["blend"]
    z = np.clip(z, -700, 700)  # beyond this, expit underflows to 0
    event = (1 - share) * steps + share * expit(z)
    other = (1 - share) * (1 - steps) + share * expit(-z)
    return np.log(event) - np.log(other)


class Line(NamedTuple):
    """A calibration that can be written into a model: ``slope * logs + intercepts``.

    With two classes it is the sigmoid. With more it is temperature scaling with a bias
    for each class.
    """

    slope: float
    intercepts: Floats

    def apply(self, logs: Floats) -> Floats:
        """Return the calibrated logs."""
        return self.slope * logs + self.intercepts


def fit_line(
    logs: Floats, codes: Ints, weights: Floats, offsets: Floats | float = 0.0
) -> Line:
    """Minimise the log loss of ``line.apply(logs) + offsets``, by Newton's method.

    `logs` must be finite, and `weights` should give an event a weight of about 1.
    """
    own, n_classes = (np.arange(len(codes)), codes), logs.shape[1]
    centre = logs.mean(axis=0)
    logs = logs - centre
    logs -= logs.mean(axis=1, keepdims=True)
    spread = 2 * logs.std() + 1e-12
    least_slope = min(_LEAST_SPREAD / spread, 1)
    totals = np.bincount(codes, weights, n_classes)

    def evaluate(slope: float, intercepts: Floats) -> tuple[float, Floats]:
        fitted = normalise(slope * logs + intercepts + offsets)
        loss = _RIDGE * (slope - 1) ** 2 / 2 - weights @ fitted[own]
        return float(loss), np.exp(fitted)

    # From the class shares, Newton's steps are sound however extreme the scores are.
    slope, intercepts = least_slope, np.log(totals / totals.sum() + 1e-300)
    intercepts -= np.mean(np.broadcast_to(offsets, logs.shape), axis=0)
    loss, proba = evaluate(slope, intercepts)
    for _ in range(100):
        weighted = proba * weights[:, None]
        centred = logs - np.einsum("ij,ij->i", proba, logs)[:, None]
        expected, mixed = weights @ proba, np.einsum("ij,ij->j", weighted, centred)
        by_slope = _RIDGE * (slope - 1) - weights @ centred[own]
        curvature = _RIDGE + np.sum(weighted * centred**2)
        gradient = np.r_[by_slope, expected - totals]
        hessian = np.diag(np.r_[curvature, expected + 1e-6])
        hessian[0, 1:] = hessian[1:, 0] = mixed
        hessian[1:, 1:] -= weighted.T @ proba
        step = -np.linalg.solve(hessian, gradient)
        if slope + step[0] < least_slope:
            step[0] = least_slope - slope
            step[1:] = -np.linalg.solve(hessian[1:, 1:], gradient[1:] + mixed * step[0])
        if -gradient @ step < 1e-4:
            break
        for _ in range(30):
            new_loss, proba = evaluate(slope + step[0], intercepts + step[1:])
            if new_loss <= loss:
                break
            step /= 2
        slope, intercepts, loss = slope + step[0], intercepts + step[1:], new_loss
    intercepts = intercepts - slope * centre
    return Line(float(slope), intercepts - intercepts[0])
