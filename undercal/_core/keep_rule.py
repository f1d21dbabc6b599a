"""The rule of guided sampling: a keep rate for each row, from its difficulty.

After Fithian and Hastie, "Local case-control sampling", 2014. The derivation is in
docs/methods.md. The *difficulty* of a row is the pilot's probability that the row is of
another class than its own.
"""

from typing import TypedDict

import numpy as np
from scipy.optimize import brentq

from .._data.types import Floats

# Rows that the pilot scores for each event. More hold harder rows, and take longer.
POOL_PER_RARE_ROW = 100
# The share of the sample that is uniform. At 1:4 it covers every row that the pilot
# learnt from, so none of the hard ones among them is lost.
FLOOR = 0.25
# The power of the pilot's odds. At 1, too few rows of middling difficulty are kept.
POWER = 0.75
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
    difficulty: Floats, power: float, n_seen: int, n_rows: int, size: float
) -> KeepRule:
    """Solve for the rule that keeps `size` of the `n_rows` rows of a class.

    `difficulty` is given for the pool. The pilot learnt from `n_seen` other rows.
    """
    n_pool = len(difficulty)
    # The pilot's own rows are drawn uniformly, so they count towards the floor.
    n_reused = max(min(n_seen, int(FLOOR * size)), size - n_pool)
    n_guided = size - n_reused
    floor = max(FLOOR * size - n_reused, 0) / n_pool

    odds_power = np.exp(power * _log_odds(difficulty, SOFTENING))
    scale = 2 / odds_power.min()  # enough to keep every row
    if n_guided < n_pool:

        def surplus(scale: float) -> float:
            return np.minimum(1, floor + scale * odds_power).sum() - n_guided

        scale = brentq(surplus, 0, scale, xtol=1e-15)
    return KeepRule(
        base=n_reused / n_rows,
        pool=n_pool / n_rows,
        floor=float(floor),
        scale=float(scale),
        power=float(power),
        softening=SOFTENING,
    )


def guided_beta(rules: list[KeepRule | None], proba: Floats, beta: Floats) -> Floats:
    """Return (n, k) keep rates, given the pilot's probabilities.

    A class without a rule has its `beta` in every row.
    """
    row_beta = np.tile(beta, (len(proba), 1))
    for column, rule in enumerate(rules):
        if rule is not None:
            row_beta[:, column] = rule_beta(rule, difficulties(proba, column))
    return row_beta


def rule_beta(rule: KeepRule, difficulty: Floats) -> Floats:
    """Return beta(x): the chance that a row of this difficulty is kept."""
    return rule["base"] + rule["pool"] * pool_chance(rule, difficulty)


def pool_chance(rule: KeepRule, difficulty: Floats) -> Floats:
    """Return the same chance for a row that is in the pool."""
    odds_power = np.exp(rule["power"] * _log_odds(difficulty, rule["softening"]))
    return np.minimum(1, rule["floor"] + rule["scale"] * odds_power)


def difficulties(proba: Floats, column: int) -> Floats:
    """Return the difficulty that each row would have, if it were of this class."""
    return proba[:, 1 - column] if proba.shape[1] == 2 else 1 - proba[:, column]


def tempered_power(
    difficulty: Floats, weights: Floats | None, pilot_odds: float
) -> float:
    """Return the power of the odds, lowered where the pilot is overconfident.

    `pilot_odds` is the weight of the other classes over that of this one, among the
    pilot's training rows. A true likelihood ratio averages at most 1 over the class. An
    overfitted pilot's averages more on rows that it has not seen, so it is tempered
    until the mean is 1. A useless pilot ends at 0, which is uniform sampling.
    """
    log_ratio = _log_odds(difficulty, SOFTENING) - np.log(pilot_odds)
    if weights is not None and not weights.any():
        weights = None

    def excess(factor: float) -> float:
        return np.average(np.expm1(factor * log_ratio), weights=weights) / factor

    if excess(1) <= 0:
        return POWER
    return 0.0 if excess(1e-6) >= 0 else POWER * brentq(excess, 1e-6, 1, xtol=1e-9)


def _log_odds(proba: Floats, softening: float) -> Floats:
    return np.log((proba + softening) / (1 - proba + softening))
