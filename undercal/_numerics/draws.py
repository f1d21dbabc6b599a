"""Draw row positions without replacement: uniformly, or each by its own chance.

Guided sampling takes those chances from a keep rule, after Fithian and Hastie, "Local
case-control sampling", 2014; see docs/methods.md. The *difficulty* of a row is the
pilot's probability that the row is of another class than its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from sklearn.utils import check_random_state

from .._data import Floats, Ints, Mask, Rng, Seed
from .._data.numbers import is_count

_FLOOR = 0.25  # the share of the sample that is uniform, in case the pilot is wrong
# The power of the pilot's odds. At 1, too few rows of middling difficulty are kept.
POWER = 0.75
_SOFTENING = 0.02  # keeps the odds of a pilot's exact 0 and 1 finite


def make_rng(random_state: Seed) -> Rng:
    """Turn a scikit-learn `random_state` into a Generator.

    A Generator draws k of n positions in O(k); RandomState permutes all n.
    """
    if isinstance(random_state, np.random.Generator):
        return random_state
    is_seed = is_count(random_state, 0) and random_state < 2**32
    if not (is_seed or isinstance(random_state, np.random.RandomState | None)):
        raise ValueError(
            "random_state must be None, an integer in [0, 2**32) or a NumPy random "
            f"generator; got {random_state!r}."
        )
    entropy = check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(entropy)


def new_seed(rng: Rng) -> int:
    """Return a seed that every library accepts."""
    return int(rng.integers(2**31 - 1))


def draw_rows(codes: Ints, sizes: Ints, rng: Rng, n_draws: int = 1) -> list[Ints]:
    """Return `n_draws` sorted samples, each with ``sizes[c]`` rows of class c.

    The samples share no row of a class until its rows run out. Rows with a code beyond
    `sizes` are never drawn.
    """
    parts: list[list[Ints]] = [[np.empty(0, np.intp)] for _ in range(n_draws)]
    for code in classes_in_order(codes, sizes > 0):
        in_class = codes == code
        count = int(np.count_nonzero(in_class))
        picks: list[Ints]
        if sizes[code] >= count:
            picks = [np.flatnonzero(in_class)] * n_draws
        else:
            ranks = _disjoint_draws(count, int(sizes[code]), n_draws, rng)
            picks = list(_locate(in_class, count, ranks))
        for part, pick in zip(parts, picks, strict=True):
            part.append(pick)
    # A stable sort merges runs that are sorted already in linear time.
    return [np.sort(np.concatenate(part), kind="stable") for part in parts]


def classes_in_order(codes: Ints, wanted: Mask) -> list[int]:
    """List the wanted classes in an order that renaming them does not change."""
    listed = np.flatnonzero(wanted).tolist()
    return sorted(listed, key=lambda code: np.argmax(codes == code))


def draw_where(mask: Mask, size: int, rng: Rng) -> Ints:
    """Return up to `size` sorted positions at which `mask` is true."""
    return draw_rows(mask.view(np.uint8), np.array([0, size]), rng)[0]


def draw_by_chance(
    chances: Floats, n_draws: int, rng: Rng, strata: Ints | None = None
) -> list[Ints]:
    """Draw positions, each by its own chance, in samples that overlap little.

    Each stratum gets its due share. By default, rows of nearly equal chance form one.
    """
    if strata is None:
        order = rng.permutation(len(chances))
        order = order[np.argsort(strata_of(chances)[order], kind="stable")]
    else:
        order = np.argsort(strata, kind="stable")
    starts = (rng.random() + np.arange(n_draws) / n_draws) % 1
    return [sorted_unique(order[systematic(chances[order], each)]) for each in starts]


def strata_of(values: Floats) -> Ints:
    """Put nearly equal values together. Small integers sort in linear time."""
    return (500 * np.log(values + 1e-20) + 2**15).clip(0, 2**16 - 1).astype(np.uint16)


def _disjoint_draws(count: int, size: int, n_draws: int, rng: Rng) -> Iterator[Ints]:
    """Yield sorted draws from ``range(count)`` that share nothing until it runs out."""
    unused = rng.choice(count, min(count, size * n_draws), False, shuffle=n_draws > 1)
    for _ in range(n_draws):
        if len(unused) < size:
            # Fill the draw from a new shuffle, skipping what it holds already.
            fresh = rng.permutation(count)
            fill = fresh[~np.isin(fresh, unused)][: size - len(unused)]
            unused = np.concatenate([unused, fill, fresh[~np.isin(fresh, fill)]])
        yield np.sort(unused[:size])
        unused = unused[size:]


def sorted_unique(rows: Ints) -> Ints:
    """Do what np.unique does, without the hash table that slows it on integers."""
    rows = np.sort(rows)
    return rows[np.diff(rows, prepend=-1) > 0]


def _locate(mask: Mask, count: int, draws: Iterable[Ints]) -> Iterator[Ints]:
    """Turn ranks among the true entries of `mask` into positions."""
    if count < 0.9 * len(mask):
        positions = np.flatnonzero(mask)
        return (positions[ranks] for ranks in draws)
    # Listing a dominant class takes 8 bytes a row; stepping over the rest does not.
    gaps = np.flatnonzero(~mask)
    gaps -= np.arange(len(gaps))
    return (ranks + np.searchsorted(gaps, ranks, side="right") for ranks in draws)


def proportional_chances(measure: Floats, size: int) -> Floats:
    """Return chances ``min(1, c * measure)`` that add up to `size`, if any can."""
    if size >= np.count_nonzero(measure):
        return (measure > 0).astype(np.float64)
    largest = np.sort(np.partition(measure, -size)[-size:])[::-1]
    # Find c for each number of rows that might have chance 1. The right one is the
    # first that pushes no further row above 1.
    smaller = measure[measure < largest[-1]].sum()
    ties = np.count_nonzero(measure == largest[-1]) - np.sum(largest == largest[-1])
    rest = smaller + ties * largest[-1] + np.cumsum(largest[::-1])[::-1]
    scales = (size - np.arange(size)) / rest
    return np.minimum(1, scales[np.argmax(scales * largest <= 1)] * measure)


def systematic(chances: Floats, start: float) -> Ints:
    """Lay the chances end to end, and take the row under each whole step from `start`.

    With `start` uniform in [0, 1), each row keeps its own chance, none comes twice, and
    the size is exact.
    """
    steps = start + np.arange(round(chances.sum()))
    return np.searchsorted(np.cumsum(chances)[:-1], steps, "right")


@dataclass(frozen=True)
class KeepRule:
    """``beta(x) = base + pool * min(1, floor + scale * odds(x) ** power)``."""

    base: float
    pool: float
    floor: float
    scale: float
    power: float
    softening: float


def fit_rule(difficulty: Floats, share: float, power: float = POWER) -> KeepRule:
    """Solve for the rule that keeps this share of the rows that the pilot scored."""
    floor, odds = _FLOOR * share, np.exp(power * _log_odds(difficulty, _SOFTENING))

    def surplus(scale: float) -> float:
        return np.minimum(1, floor + scale * odds).mean() - share

    most = 2 / odds.min()  # enough to keep every row
    scale = brentq(surplus, 0, most, xtol=1e-15) if share < 1 else most
    return KeepRule(
        base=0.0,
        pool=1.0,
        floor=float(floor),
        scale=float(scale),
        power=float(power),
        softening=_SOFTENING,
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
    odds = np.exp(rule.power * _log_odds(difficulty, rule.softening))
    in_pool = np.minimum(1, rule.floor + rule.scale * odds)
    return rule.base + rule.pool * in_pool


def difficulties(proba: Floats, column: int) -> Floats:
    """Return the difficulty that each row would have, if it were of this class."""
    return proba[:, 1 - column] if proba.shape[1] == 2 else 1 - proba[:, column]


def tempered_power(difficulty: Floats, weights: Floats, pilot_odds: float) -> float:
    """Return the power of the odds, lowered where the pilot is overconfident.

    `pilot_odds` is the weight of the other classes over that of this one, among the
    pilot's training rows. A true likelihood ratio averages at most 1 over the class. An
    overfitted pilot's averages more on rows that it has not seen, so it is tempered
    until the mean is 1. A useless pilot ends at 0, which is uniform sampling.
    """
    log_ratio = _log_odds(difficulty, _SOFTENING) - np.log(pilot_odds)
    weights = weights + 1e-300  # all of them may be 0

    def excess(factor: float) -> float:
        return np.average(np.expm1(factor * log_ratio), weights=weights) / factor

    if excess(1) <= 0:
        return POWER
    return 0.0 if excess(1e-6) >= 0 else POWER * brentq(excess, 1e-6, 1, xtol=1e-9)


def _log_odds(proba: Floats, softening: float) -> Floats:
    return np.log((proba + softening) / (1 - proba + softening))
