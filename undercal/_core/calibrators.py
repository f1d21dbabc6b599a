"""Calibrations, fitted to held-out scores. The derivations are in docs/methods.md.

Each starts with a straight line in the log-odds. For "auto" that is a sigmoid, or with
more classes temperature scaling with intercepts. The named methods take each class
against the rest, and "spline" and "isotonic" bend the line with a monotone curve. The
results are plain numbers, so that saved models need no undercal class.
"""

from dataclasses import replace
from typing import TypedDict

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, log_expit
from sklearn.isotonic import IsotonicRegression

from .._correction import against_rest, normalise
from .._data import Floats, Ints
from .._data.labels import rarest
from .logistic import fit_intercepts, fit_logistic, of_two_classes
from .scores import Scores

# What may be added to the probabilities before their logarithm, to bound the log-odds.
EPSILONS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-9)
# A calibration must gain this much log-likelihood, with events at a weight of 1, and
# this share of the skill. Chance gives a sound base as much in about 1% of fits.
_LEAST_GAIN, _LEAST_SHARE = 6, 0.03
WRONG_TOTAL = 1.3  # a total that is off by this factor is mended, whatever the gain
_LEAST_D2 = 0.002  # any gain in D² above this counts, where the formula has no skill
_SHARE_FOR_BOUNDS = 0.15  # of the skill; a bounded line fits into no plain model
_LEAST_SPREAD = 0.02  # the standard deviation that log-odds keep, to rank the rows
METHODS = ("sigmoid", "spline", "isotonic")
# More pieces, or less stiffness, follow sharper bends and more of the noise.
_SPLINE_PIECES, _SPLINE_STIFFNESS = 6, 10.0


class Line(TypedDict):
    """``slope * (log(p_s + epsilon) - log(beta)) + intercepts``."""

    slope: float
    intercepts: Floats
    epsilon: float | None  # None takes the base's logs as they are


def apply_line(line: Line | None, logs: Floats, beta: Floats) -> Floats:
    """Calibrate logs on the scale of the sample, so that the formula still follows."""
    if line is None:
        return logs
    corrected = bounded(logs, line["epsilon"]) - np.log(beta)
    return normalise(line["slope"] * corrected + line["intercepts"] + np.log(beta))


def after_line(scores: Scores, line: Line | None) -> Scores:
    """Return the rows as the calibrated model scores them."""
    return replace(scores, logs=apply_line(line, scores.logs, scores.beta))


def choose_line(
    by_folds: Scores,
    by_model: Scores,
    *,
    are_alike: bool,
    epsilons: list[float | None],
    most_slope: float = np.inf,
    is_needed: bool = False,
) -> tuple[Line | None, str]:
    """Take the slope from the folds and the level from the model, and test the result.

    `by_model` has the kept model's scores for the rows that it never saw, and the
    folds' for the rest. `are_alike` says that both sets come from the same population.
    With `is_needed`, the line is not tested. The result is the line, if any, and why.
    """
    tested = by_model if are_alike else by_folds
    before = tested.condensed()
    line = best_line(before, epsilons, most_slope)
    # The kept model may go wrong where the folds' models do not. But it may also differ
    # from them in level, which would pass for a steep slope.
    if are_alike:
        slope = fit_line(by_folds.condensed(), line["epsilon"])["slope"]
        if slope < line["slope"]:
            line = levelled(line | {"slope": slope}, before)
    after, noise = after_line(before, line), after_line(tested, line).noise()
    line = levelled(line, before if are_alike else by_model.condensed())

    if by_model.has_certainty():
        return line, "the estimator gives probabilities of exactly 0 or 1"
    if is_needed:
        return line, "the estimator's settings are known to overfit"
    if gains_clearly(before, after, noise):
        return line, "a sigmoid clearly lowers the held-out log loss"
    if by_model.is_off(WRONG_TOTAL):
        total = by_model.total()
        return line, f"the formula alone predicts {total:.2f} times the events"
    if before.d2() < 0 and after.d2() - before.d2() > _LEAST_D2:
        return line, "the formula alone is worse than the class shares"
    return None, "held-out rows show no clear gain from a calibration"


def gains_clearly(
    before: Scores, after: Scores, noise: float, share: float = _LEAST_SHARE
) -> bool:
    """Tell whether a fit to these rows has gained more than chance, and this share."""
    gain = before.loss() - after.loss()
    return gain > max(_LEAST_GAIN * noise, share * (after.null_loss() - after.loss()))


def levelled(line: Line, scores: Scores) -> Line:
    """Move the intercepts, so that these rows' probabilities add up to their counts."""
    corrected = bounded(scores.logs, line["epsilon"]) - np.log(scores.beta)
    logs = line["slope"] * corrected + scores.offsets
    return line | {"intercepts": fit_intercepts(logs, scores.codes, scores.weights)}


def fit_line(scores: Scores, epsilon: float | None, most_slope: float = np.inf) -> Line:
    """Minimise the log loss of rows whose events have a weight of about 1."""
    logs = bounded(scores.logs, epsilon) - np.log(scores.beta)
    centred = logs - logs.mean(axis=0)
    spread = 2 * (centred - centred.mean(axis=1, keepdims=True)).std() + 1e-12
    least_slope = min(_LEAST_SPREAD / spread, most_slope / 2, 0.5)
    # The penalty weighs about as much as one event. It matters only where the rows
    # cannot decide, as when the classes are separable.
    (slope,), intercepts = fit_logistic(
        logs[None],
        scores.codes,
        scores.weights,
        offsets=scores.offsets,
        penalty=1.0,
        centre=1.0,
        bounds=(least_slope, most_slope),
    )
    return Line(slope=float(slope), intercepts=intercepts, epsilon=epsilon)


def possible_epsilons(scores: Scores) -> list[float | None]:
    """List the bounds to try. With exact zeros, they start at a third of one vote.

    A row with no vote is not much safer than a row with one vote, but a few held-out
    events may fail to show that.
    """
    if not scores.has_certainty():
        return list(EPSILONS)
    smallest = np.exp(scores.logs.min(axis=1))
    one_vote = np.quantile(smallest[smallest > 0], 0.05) if smallest.any() else 1
    least = float(max(one_vote / 3, EPSILONS[-1]))
    return [*(each for each in EPSILONS if each > least), least]


def best_line(
    scores: Scores, epsilons: list[float | None], most_slope: float = np.inf
) -> Line:
    """Fit a line for each bound. One without any wins unless it is clearly worse."""
    lines = {each: fit_line(scores, each, most_slope) for each in epsilons}
    results = {each: after_line(scores, line) for each, line in lines.items()}
    best = min(results, key=lambda each: results[each].loss())
    if None in lines and not gains_clearly(
        results[None], results[best], 1 / 3, _SHARE_FOR_BOUNDS
    ):
        return lines[None]
    return lines[best]


def bounded(logs: Floats, epsilon: float | None) -> Floats:
    """Add epsilon, if there is one, to the probabilities whose logs these are."""
    return logs if epsilon is None else np.log(np.exp(logs) + epsilon)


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


def fit_calibrator(method: str, scores: Scores, epsilon: float | None) -> Calibrator:
    """Fit a curve for each class to held-out scores; for two classes, only one."""
    scores, curves = scores.only(scores.weights > 0), []
    n_classes, empty = len(scores.totals), np.empty(0)
    columns = [rarest(scores.totals)] if n_classes == 2 else list(range(n_classes))
    log_odds = np.add(*against_rest(bounded(scores.logs, epsilon), scores.beta))
    for column in columns:
        logs, target = of_two_classes(log_odds[:, column]), scores.codes == column
        rows = Scores.of(logs, target.astype(np.intp), scores.weights).condensed()
        line = fit_line(rows, None)
        coef = np.array([line["intercepts"][1], line["slope"], line["slope"]])
        curve = Curve(epsilon=epsilon, coef=coef, knots=empty, values=empty, blend=0.0)
        z = coef[0] + coef[1] * rows.logs[:, 1]
        if method == "spline":
            curve["knots"], curve["values"] = _fit_spline(z, rows.codes, rows.weights)
        elif method == "isotonic":
            steps = IsotonicRegression().fit(z, rows.codes, rows.weights)
            curve["knots"], curve["values"] = steps.X_thresholds_, steps.y_thresholds_
            # Steps alone tie rows and reach exact 0, which one event makes infinitely
            # wrong. The sigmoid's share fades as events accumulate.
            curve["blend"] = float(1 / np.sqrt(rows.codes.sum()))
        curves.append(curve)
    return Calibrator(method=method, columns=columns, curves=curves)


def apply_calibrator(calibrator: Calibrator, logs: Floats, beta: Floats) -> Floats:
    """Return (n, k) log-probabilities for the logs of one fold's members."""
    epsilons = {curve["epsilon"] for curve in calibrator["curves"]}
    features = {each: against_rest(bounded(logs, each), beta) for each in epsilons}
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
    coef, (_, intercept) = fit_logistic(
        of_two_classes(basis(z)),
        target,
        weights,
        offsets=of_two_classes(z),
        penalty=np.eye(n_slopes) + _SPLINE_STIFFNESS * bends.T @ bends,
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
