"""The rule of guided sampling: a keep rate for each row, from how hard it is.

After Fithian and Hastie, "Local case-control sampling", 2014. The derivation is in
docs/methods.md. A row's "doubt" is the pilot's probability that it is of another class.
"""

from typing import TypedDict

import numpy as np
from scipy.optimize import brentq

from .._data.types import Floats

POOL_PER_RARE_ROW = 100  # bounds the rows that the pilot scores
# Share of the sample that ignores the pilot. At 1:4 it covers every row that the pilot
# learnt from, so none of the hard ones among them is lost.
FLOOR = 0.25
POWER = 0.75  # below 1, so that middling rows are not starved
SOFTENING = 0.02  # keeps the odds of a pilot's exact 0 and 1 finite


class KeepRule(TypedDict):
    """``beta(x) = base + pool * min(1, floor + scale * odds(x) ** power)``."""

    base: float
    pool: float
    floor: float
    scale: float
    power: float
    softening: float


def pool_size(n_rare: int, n_wanted: int) -> int:
    """Return the rows of a class to score, in order to choose `n_wanted` of them."""
    return max(POOL_PER_RARE_ROW * n_rare, 4 * n_wanted)


def fit_rule(
    doubt: Floats, power: float, n_seen: int, n_rows: int, size: float
) -> KeepRule:
    """Solve for the rule that keeps `size` of the `n_rows` rows of a class.

    `doubt` is given for the pool. The pilot learnt from `n_seen` other rows.
    """
    n_pool = len(doubt)
    # The pilot's own rows are drawn blindly, so they serve as the floor.
    n_reused = max(min(n_seen, int(FLOOR * size)), size - n_pool)
    n_guided = size - n_reused
    floor = max(FLOOR * size - n_reused, 0) / n_pool

    hardness = np.exp(power * _log_odds(doubt, SOFTENING))
    scale = 2 / hardness.min()  # enough to keep every row
    if n_guided < n_pool:
        scale = brentq(
            lambda c: np.minimum(1, floor + c * hardness).sum() - n_guided,
            0,
            scale,
            xtol=1e-15,
        )
    return KeepRule(
        base=n_reused / n_rows,
        pool=n_pool / n_rows,
        floor=float(floor),
        scale=float(scale),
        power=float(power),
        softening=SOFTENING,
    )


def keep_rate(rule: KeepRule, doubt: Floats) -> Floats:
    """Return beta(x): the chance that a row of the class with this doubt is kept."""
    return rule["base"] + rule["pool"] * pool_chance(rule, doubt)


def pool_chance(rule: KeepRule, doubt: Floats) -> Floats:
    """Return the same chance for a row that is in the pool."""
    hardness = np.exp(rule["power"] * _log_odds(doubt, rule["softening"]))
    return np.minimum(1, rule["floor"] + rule["scale"] * hardness)


def doubts(proba: Floats, column: int) -> Floats:
    """Return the probability of any class but this one."""
    return proba[:, 1 - column] if proba.shape[1] == 2 else 1 - proba[:, column]


def tempered_power(doubt: Floats, weights: Floats | None, pilot_odds: float) -> float:
    """Return the power of the odds, lowered where the pilot is overconfident.

    `pilot_odds` is the weight of the other classes over that of this one, among the
    pilot's training rows. A true likelihood ratio averages at most 1 over the class. An
    overfitted pilot's averages more on rows that it has not seen, so it is tempered
    until the mean is 1. One that knows nothing ends at 0, which is uniform sampling.
    """
    log_ratio = _log_odds(doubt, SOFTENING) - np.log(pilot_odds)
    if weights is not None and not weights.any():
        weights = None

    def excess(factor: float) -> float:
        return np.average(np.expm1(factor * log_ratio), weights=weights) / factor

    if excess(1) <= 0:
        return POWER
    return 0.0 if excess(1e-6) >= 0 else POWER * brentq(excess, 1e-6, 1, xtol=1e-9)


def _log_odds(proba: Floats, softening: float) -> Floats:
    return np.log((proba + softening) / (1 - proba + softening))
