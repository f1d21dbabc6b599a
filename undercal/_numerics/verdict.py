"""Decide from held-out scores whether a model needs a calibration, and which."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._data import Ints
from .bends import fit_bends
from .calibrators import (
    Calibrator,
    best_sigmoid,
    calibrated,
    fit_sigmoid,
    gains_clearly,
    refit_intercepts,
)
from .intervals import cluster_inflation
from .scores import STANDARD_ERRORS, Scores

# A calibration must gain this share of the skill. A trial's larger steps make a booster
# overconfident by themselves, so there it must gain more.
LEAST_SHARE, LEAST_SHARE_IN_A_TRIAL = 0.03, 0.15
_SHARE_FOR_A_BEND = 0.05  # a bend fits into no plain model, so it must gain more too
WRONG_TOTAL = 1.3  # a total that is off by this factor is mended, whatever the gain
EXACT_ZEROS = "the estimator gives probabilities of exactly 0 or 1"
_LEAST_D2 = 0.002  # any gain in D² above this counts, where the formula has no skill


@dataclass(frozen=True)
class Verdict:
    """A calibrator or None, the reason for that, and the rows that show it."""

    calibrator: Calibrator | None
    reason: str
    before: Scores  # held-out rows, as the formula alone scores them
    after: Scores  # the same rows after any calibration, with a level that suits them
    noise: float = 1.0  # the allowance for chance that has left the formula alone


def choose_calibrator(
    by_folds: Scores,
    by_model: Scores,
    *,
    are_alike: bool,
    epsilons: list[float | None],
    most_slope: float = np.inf,
    needed_since: str | None = None,
    least_share: float = LEAST_SHARE,
    clusters_of: Callable[[Ints], Ints] = np.asarray,
) -> Verdict:
    """Take the slope from the folds and the level from the model, and test the result.

    `by_model` has the kept model's scores for the rows that it never saw, and the
    folds' for the rest. `are_alike` says that the two sets can be compared row by row.
    `needed_since` is a reason to calibrate without a test. `clusters_of` numbers the
    runs or groups of some rows; by default each row stands alone.
    """
    tested = by_model if are_alike else by_folds
    before = tested.thinned()
    sigmoid = best_sigmoid(before, epsilons, most_slope)
    # The kept model may go wrong where the folds' models do not. But it may also differ
    # from them in level, which would pass for a steep slope.
    if are_alike:
        slope = fit_sigmoid(by_folds.thinned(), sigmoid.epsilon).slope
        if slope < sigmoid.slope:
            sigmoid = refit_intercepts(replace(sigmoid, slope=slope), before)
    after = calibrated(before, sigmoid)
    by_weights = calibrated(tested, sigmoid).weight_inflation()
    # Only the folds' rows have events and other rows from the same runs.
    held = calibrated(by_folds, sigmoid)
    noise = max(by_weights, cluster_inflation(held, clusters_of(held.rows)))
    # A bound guards against the extreme scores of single rows, whatever their runs.
    by_chance = noise if sigmoid.epsilon is None else by_weights
    if not are_alike:
        sigmoid = refit_intercepts(sigmoid, by_model.thinned())

    if needed_since:
        reason = needed_since
    elif gains_clearly(before, after, by_chance, least_share):
        reason = "a sigmoid clearly lowers the held-out log loss"
    elif by_model.is_off(WRONG_TOTAL):
        reason = f"the formula alone predicts {by_model.total():.2f} times the events"
    elif before.d2() < 0 and after.d2() - before.d2() > _LEAST_D2:
        reason = "the formula alone is worse than the class shares"
    else:
        reason = "held-out rows show no clear gain from a calibration"
        return Verdict(None, reason, before, before, noise)
    return Verdict(sigmoid, reason, before, after)


def bent_if_needed(verdict: Verdict, by_model: Scores) -> Verdict:
    """Add a bend if the sigmoid or the formula gets the riskiest rows clearly wrong."""
    straight, identity = verdict.after, Calibrator(1.0, 0 * by_model.totals)
    if not riskiest_rows_are_off(straight):
        return verdict
    bends = fit_bends("spline", straight)
    after = calibrated(straight, replace(identity, bends=bends))
    # A spline has more terms than a line, and so gains more by chance.
    noise = 2 * max(verdict.noise, after.weight_inflation())
    if not gains_clearly(straight, after, noise, _SHARE_FOR_A_BEND):
        return verdict
    bent = replace(verdict.calibrator or identity, bends=bends)
    bent = refit_intercepts(bent, by_model.thinned())
    reason = "a straight line gets the riskiest held-out rows clearly wrong"
    return Verdict(bent, reason, verdict.before, after)


def riskiest_rows_are_off(scores: Scores) -> bool:
    """Tell whether the total is far off where the riskiest tenth of the events is."""
    risks, is_event = scores.event_proba, scores.is_event
    is_risky = risks >= np.quantile(risks[is_event], 0.9)
    weights, n_events = scores.weights[is_risky], np.sum(is_event & is_risky)
    observed, predicted = weights @ is_event[is_risky], weights @ risks[is_risky]
    least = max(np.log(WRONG_TOTAL), STANDARD_ERRORS / np.sqrt(n_events))
    return bool(abs(np.log(observed / predicted)) > least)
