"""Draws of row positions, without replacement."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.utils import check_random_state

from .._data.numbers import is_count
from .._data.types import Floats, Ints, Mask, Seed


def make_rng(random_state: Seed) -> np.random.Generator:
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


def new_seed(rng: np.random.Generator) -> int:
    """Return a seed that every library accepts."""
    return int(rng.integers(2**31 - 1))


class Randomness:
    """The source of a fit's draws, and of the seeds of its estimators."""

    def __init__(self, random_state: Seed) -> None:
        self.rng = make_rng(random_state)
        self.seeds_estimators = random_state is not None

    def seeds(self, count: int) -> list[int | None]:
        """Return a seed for each estimator, or None for each if the user gave none."""
        if not self.seeds_estimators:
            return [None] * count
        return [new_seed(self.rng) for _ in range(count)]


def draw_rows(
    codes: Ints, sizes: Ints, rng: np.random.Generator, n_draws: int = 1
) -> list[Ints]:
    """Return `n_draws` sorted samples, each with ``sizes[c]`` rows of class c.

    The samples share no row of a class until its rows run out. Rows with a code beyond
    `sizes` are never drawn.
    """
    parts: list[list[Ints]] = [[np.empty(0, np.intp)] for _ in range(n_draws)]
    for code in by_first_row(codes, sizes > 0):
        in_class = codes == code
        count = int(np.count_nonzero(in_class))
        picks: list[Ints]
        if sizes[code] >= count:
            picks = [np.flatnonzero(in_class)] * n_draws
        else:
            ranks = disjoint_draws(count, int(sizes[code]), n_draws, rng)
            picks = list(locate(in_class, count, ranks))
        for part, pick in zip(parts, picks, strict=True):
            part.append(pick)
    # A stable sort merges runs that are sorted already in linear time.
    return [np.sort(np.concatenate(part), kind="stable") for part in parts]


def by_first_row(codes: Ints, wanted: Mask) -> list[int]:
    """List the wanted classes in an order that renaming them does not change."""
    listed = np.flatnonzero(wanted).tolist()
    return sorted(listed, key=lambda code: np.argmax(codes == code))


def draw_where(mask: Mask, size: int, rng: np.random.Generator) -> Ints:
    """Return up to `size` sorted positions at which `mask` is true."""
    count = int(np.count_nonzero(mask))
    ranks = disjoint_draws(count, min(size, count), 1, rng)
    return next(locate(mask, count, ranks))


def draw_in_proportion(
    measure: Floats, size: int, n_draws: int, rng: np.random.Generator
) -> tuple[list[Ints], Floats]:
    """Draw positions in proportion to `measure`; return their chances too."""
    chances = proportional_chances(measure, size)
    return draw_by_chance(chances, n_draws, rng), chances


def draw_by_chance(
    chances: Floats, n_draws: int, rng: np.random.Generator
) -> list[Ints]:
    """Draw positions, each by its own chance, in samples that overlap little."""
    # Sorting spreads a draw evenly over low and high chances; shuffling breaks ties.
    order = rng.permutation(len(chances))
    order = order[np.argsort(chances[order].astype(np.float32), kind="stable")]
    return draw_in_order(order, chances[order], rng.random(), n_draws)


def draw_in_order(
    rows: Ints, chances: Floats, start: float, n_draws: int
) -> list[Ints]:
    """Return systematic draws of the rows, whose starts are evenly spaced."""
    starts = (start + np.arange(n_draws) / n_draws) % 1
    return [sorted_unique(rows[systematic(chances, each)]) for each in starts]


def disjoint_draws(
    count: int, size: int, n_draws: int, rng: np.random.Generator
) -> Iterator[Ints]:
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


def locate(mask: Mask, count: int, draws: Iterable[Ints]) -> Iterator[Ints]:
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
