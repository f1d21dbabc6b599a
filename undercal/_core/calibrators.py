"""Calibrators on the log-odds scale, fitted to held-out scores.

Every method starts with the sigmoid: a linear function of the base's log-odds and of
the formula's shift. "spline" and "isotonic" then bend its output with a monotone
curve. A fitted calibrator is plain numbers, so that saved models need no undercal
class.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, log_expit
from sklearn.isotonic import IsotonicRegression

from .._correction import against_rest, normalise
from .._data.labels import rarest
from .._data.types import Floats, Ints
from .line import bounded
from .logistic import fit_logistic, of_two_classes
from .scores import condense

METHODS = ("sigmoid", "spline", "isotonic")

# A penalty pulls each slope towards 1, as strongly as about one event would. It matters
# only where the held-out rows cannot decide, as when the classes are separable.
_RIDGE = 1.0
# More pieces, or less stiffness, follow sharper bends and more of the noise.
_SPLINE_PIECES = 6
_SPLINE_STIFFNESS = 10.0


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
    epsilons: Sequence[float | None],
    *,
    margins: bool = False,
) -> Calibrator:
    """Fit to (n, k) held-out logs, given the (n, k) rates that the formula would undo.

    `margins` come in any unit. The best of the `epsilons` is chosen.
    """
    used = weights > 0
    logs, beta, codes, weights = logs[used], beta[used], codes[used], weights[used]
    n_classes = logs.shape[1]
    rare = rarest(np.bincount(codes, weights, n_classes))
    columns = [rare] if n_classes == 2 else list(range(n_classes))
    scores = np.add(*_features(logs, beta, epsilons[-1]))
    curves = []
    for column in columns:
        # Give a row of this class a mean weight of 1, whatever the weights' unit is.
        scaled = weights / weights[codes == column].mean()
        rows, scaled = condense(scores[:, column], codes == column, scaled)
        target = (codes[rows] == column).astype(np.intp)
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
    return against_rest(bounded(logs, epsilon), beta)


def _fit_sigmoid(
    logs: Floats,
    beta: Floats,
    column: int,
    target: Ints,
    weights: Floats,
    epsilons: Sequence[float | None],
    margins: bool,
) -> tuple[Curve, Floats]:
    """Fit each epsilon; return the best curve, and the log-odds that it gives."""
    fits = []
    for epsilon in epsilons:
        raw, shift = (part[:, column] for part in _features(logs, beta, epsilon))
        # Margins come in any unit and with any intercept, so they are standardised.
        unit = (raw.std() or 1.0) if margins else 1.0
        centre = np.median(raw) if margins else 0.0
        features = np.stack([(raw - centre) / unit, shift - shift.mean()])
        (slope, shift_slope), (_, level), loss = fit_logistic(
            of_two_classes(features),
            target,
            weights,
            penalty=_RIDGE * np.eye(2),
            centre=1.0,
            # No slope turns negative, and the base's never ties all the rows.
            bounds=(np.array([1e-6, 0]), np.inf),
        )
        intercept = level - shift_slope * shift.mean()
        coef = np.array([intercept - slope * centre / unit, slope / unit, shift_slope])
        fits.append((loss, epsilon, coef, coef[0] + coef[1] * raw + coef[2] * shift))
    _, epsilon, coef, log_odds = min(fits, key=lambda fit: fit[0])
    empty = np.empty(0)
    curve = Curve(epsilon=epsilon, coef=coef, knots=empty, values=empty, blend=0.0)
    return curve, log_odds


def _fit_spline(z: Floats, target: Ints, weights: Floats) -> tuple[Floats, Floats]:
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

    bends = np.diff(np.eye(n_slopes), axis=0)
    coef, (_, intercept), _ = fit_logistic(
        of_two_classes(basis(z)),
        target,
        weights,
        offsets=of_two_classes(z),
        penalty=_RIDGE * np.eye(n_slopes) + _SPLINE_STIFFNESS * bends.T @ bends,
        bounds=(-0.99, np.inf),  # a slope of 0 would tie rows that the base tells apart
    )
    grid = np.interp(np.linspace(0, len(knots) - 1, 200), range(len(knots)), knots)
    return grid, intercept + coef @ basis(grid)


def _blend(curve: Curve, z: Floats) -> Floats:
    """Return the log-odds of the isotonic steps mixed with the sigmoid."""
    steps, share = np.interp(z, curve["knots"], curve["values"]), curve["blend"]
    z = np.clip(z, -700, 700)  # beyond this, expit underflows to 0
    event = (1 - share) * steps + share * expit(z)
    other = (1 - share) * (1 - steps) + share * expit(-z)
    return np.log(event) - np.log(other)
