"""The rule of ``calibration="auto"``: a straight line in the log-odds, if it helps.

With two classes the line is a sigmoid. With more it is temperature scaling with an
intercept for each class. The derivation is in docs/methods.md.
"""

from typing import NamedTuple, TypedDict

import numpy as np

from .._correction import normalise, to_proba
from .._data.types import Floats
from .logistic import fit_intercepts, fit_logistic
from .scores import Scored, Scores

# What may be added to the probabilities before their logarithm, to bound the log-odds.
EPSILONS = (1e-1, 1e-2, 1e-3, 1e-5, 1e-9)
# A calibration must gain this much log-likelihood, with events at a weight of 1, and
# this share of the skill. Chance gives a sound base as much in about 1% of fits.
_LEAST_GAIN, LEAST_SHARE = 6, 0.03
WRONG_TOTAL = 1.3  # a total that is off by this factor is mended, whatever the gain
_LEAST_D2 = 0.002  # any gain in D² above this counts, where the formula has no skill
_SHARE_FOR_BOUNDS = 0.15  # of the skill; a bounded line fits into no plain model
_LEAST_SPREAD = 0.02  # the standard deviation that log-odds keep, to rank the rows


class Line(TypedDict):
    """``slope * (log(p_s + epsilon) - log(beta)) + intercepts``."""

    slope: float
    intercepts: Floats
    epsilon: float | None  # None takes the base's logs as they are


class Verdict(NamedTuple):
    """The calibration to apply, if any, and a sentence that says why."""

    line: Line | None
    reason: str


def apply_line(line: Line | None, logs: Floats, beta: Floats) -> Floats:
    """Calibrate logs on the scale of the sample, so that the formula still follows."""
    if line is None:
        return logs
    corrected = bounded(logs, line["epsilon"]) - np.log(beta)
    return normalise(line["slope"] * corrected + line["intercepts"] + np.log(beta))


def predicted(scores: Scores, line: Line | None = None) -> Scored:
    """Return the rows with their probabilities after any line and the formula."""
    logs = apply_line(line, scores.logs, scores.beta) - np.log(scores.beta)
    return Scored(to_proba(logs + scores.offsets), scores.codes, scores.weights)


def choose_line(
    by_folds: Scores,
    by_model: Scores,
    *,
    are_alike: bool,
    epsilons: list[float | None],
    most_slope: float = np.inf,
) -> Verdict:
    """Take the slope from the folds and the level from the model, and test the result.

    `by_model` has the kept model's scores for the rows that it never saw, and the
    folds' for the rest. `are_alike` says that both sets come from the same population.
    """
    tested_rows, on_table = by_model if are_alike else by_folds, predicted(by_model)
    by_folds, by_model = by_folds.condensed(), by_model.condensed()
    tested_on = by_model if are_alike else by_folds
    line = best_line(tested_on, epsilons, most_slope)
    # The kept model may go wrong where the folds' models do not. But it may also differ
    # from them in level, which would pass for a steep slope.
    if are_alike:
        slope = fit_line(by_folds, line["epsilon"])["slope"]
        if slope < line["slope"]:
            line = levelled(line | {"slope": slope}, by_model)
    before, after = predicted(tested_on), predicted(tested_on, line)
    noise = predicted(tested_rows, line).noise()
    line, total = levelled(line, by_model), on_table.total()

    if by_model.has_certainty():
        return Verdict(line, "the estimator gives probabilities of exactly 0 or 1")
    if gains_clearly(before, after, noise):
        return Verdict(line, "a sigmoid clearly lowers the held-out log loss")
    if on_table.is_off(WRONG_TOTAL):
        return Verdict(line, f"the formula alone predicts {total:.2f} times the events")
    if before.d2() < 0 and after.d2() - before.d2() > _LEAST_D2:
        return Verdict(line, "the formula alone is worse than the class shares")
    return Verdict(None, "held-out rows show no clear gain from a calibration")


def gains_clearly(
    before: Scored, after: Scored, noise: float, share: float = LEAST_SHARE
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
    (slope,), intercepts, _ = fit_logistic(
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
    results = {each: predicted(scores, line) for each, line in lines.items()}
    best = min(results, key=lambda each: results[each].loss())
    if None in lines and not gains_clearly(
        results[None], results[best], 1 / 3, _SHARE_FOR_BOUNDS
    ):
        return lines[None]
    return lines[best]


def bounded(logs: Floats, epsilon: float | None) -> Floats:
    """Add epsilon, if there is one, to the probabilities whose logs these are."""
    return logs if epsilon is None else np.log(np.exp(logs) + epsilon)
