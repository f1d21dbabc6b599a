"""Guided sampling: a pilot scores a pool of rows, and hard ones are kept more often."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._core.draws import (
    by_first_row,
    disjoint_draws,
    draw_by_chance,
    draw_in_proportion,
    draw_where,
    locate,
    sorted_unique,
)
from .._core.keep_rule import (
    KeepRule,
    difficulties,
    fit_rule,
    guided_beta,
    pool_chance,
    rule_beta,
    tempered_power,
)
from .._data.data import Subset
from .._data.types import Floats, Ints
from .._model import Guide, Member
from .sample import Draw, Sample, UniformSampler, join_classes, join_draws

_NO_ROWS = np.empty(0, dtype=np.intp)


@dataclass
class Pool:
    """The rows of one class among which the pilot chooses."""

    rows: Ints = field(default_factory=_NO_ROWS.copy)
    # The pilot's own training rows. It finds them too easy, so they are drawn evenly.
    seen: Ints = field(default_factory=_NO_ROWS.copy)
    chances: Floats | None = None  # of being in the pool, if it was drawn by weight


class Scores:
    """The pilot's probabilities, each worked out when it is first needed."""

    def __init__(self, score: Callable[[Ints], Floats], n_classes: int) -> None:
        self.score = score
        self.rows: Ints = _NO_ROWS
        self.proba = np.empty((0, n_classes))

    def add(self, rows: Ints, proba: Floats) -> None:
        """Remember the probabilities of more rows."""
        self.rows, self.proba = join_classes([self.rows, rows], [self.proba, proba])

    def of(self, rows: Ints) -> Floats:
        """Return the probabilities of these rows, scoring any that are new."""
        places = np.searchsorted(self.rows, rows)
        missing = np.append(self.rows, -1)[places] != rows
        if missing.any():
            self.add(rows[missing], self.score(rows[missing]))
            places = np.searchsorted(self.rows, rows)
        return self.proba[places]


@dataclass
class GuidedSampler:
    """Draws every class but the rarest by the pilot, from any subset of `scope`."""

    scope: Subset
    uniform: UniformSampler
    scores: Scores
    pools: dict[int, Pool]
    pool_size: Callable[[int], int]  # the rows to score, given the rows wanted
    pilot_mix: Floats  # each class's weight among the pilot's training rows
    pilot: Member | None  # None if prediction will not need it

    def draw(
        self, subset: Subset, sizes: Ints, n_draws: int, rng: np.random.Generator
    ) -> list[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""
        guided = [code for code in self.pools if sizes[code] < subset.counts[code]]
        if not guided:
            return self.uniform.draw(subset, sizes, n_draws, rng)
        rules: list[KeepRule | None] = [None] * len(sizes)
        picks = []
        for code in guided:
            size = int(sizes[code])
            self._fill_pool(code, size * n_draws, rng)
            rules[code], draws = self._draw_class(subset, code, size, n_draws, rng)
            picks.append(draws)
        for code in by_first_row(subset.codes, ~np.isin(np.arange(len(sizes)), guided)):
            picks.append(self._draw_unguided(subset, code, sizes[code], n_draws, rng))

        beta = sizes / subset.counts
        guide = self.pilot and Guide(pilot=self.pilot, rules=rules)
        samples = []
        for rows, factors in join_draws(picks):
            row_beta = guided_beta(rules, self.scores.of(rows), beta)
            needed = factors if self.uniform.uneven.any() else None
            samples.append(Sample(rows, beta, row_beta, needed, guide))
        return samples

    def score_pools(self, others: Ints, rng: np.random.Generator) -> None:
        """Draw the smallest pools, and score them with other rows in one go.

        That is quicker than scoring rows as draws ask for them, since each call to a
        pilot has a cost of its own.
        """
        for code in self.pools:
            self._fill_pool(code, 0, rng)
        pooled = [pool.rows for pool in self.pools.values()]
        self.scores.of(sorted_unique(np.concatenate([others, *pooled])))

    def _draw_unguided(
        self,
        subset: Subset,
        code: int,
        size: int,
        n_draws: int,
        rng: np.random.Generator,
    ) -> list[Draw]:
        """Return each draw's rows of an unguided class, with weight factors."""
        if self.uniform.uneven[code]:
            sizes = np.where(np.arange(len(subset.counts)) == code, size, 0)
            samples = self.uniform.draw(subset, sizes, n_draws, rng)
            return [(each.rows, each.weights(None)) for each in samples]
        count = int(subset.counts[code])
        ranks = disjoint_draws(count, size, n_draws, rng)
        draws = locate(subset.codes == code, count, ranks)
        return [(rows, np.ones(size)) for rows in draws]

    def _fill_pool(self, code: int, n_wanted: int, rng: np.random.Generator) -> None:
        """Enlarge a pool that is too small to choose so many rows from."""
        pool, weights = self.pools[code], self.uniform.weights
        size = min(self.pool_size(n_wanted), self.scope.counts[code] - len(pool.seen))
        if size <= len(pool.rows):
            return
        eligible = self.scope.codes == code
        if weights is not None and self.uniform.uneven[code]:
            rows = np.flatnonzero(eligible)
            (draw,), chances = draw_in_proportion(weights[rows], size, 1, rng)
            pool.rows, pool.chances = rows[draw], chances[draw]
            return
        eligible[pool.rows] = eligible[pool.seen] = False
        more = draw_where(eligible, size - len(pool.rows), rng)
        pool.rows = np.sort(np.concatenate([pool.rows, more]), kind="stable")

    def _draw_class(
        self,
        subset: Subset,
        code: int,
        size: int,
        n_draws: int,
        rng: np.random.Generator,
    ) -> tuple[KeepRule, list[Draw]]:
        """Return the class's rule, and each draw's rows with their weight factors."""
        pool, given = self.pools[code], self.uniform.weights
        inside = subset.codes[pool.rows] == code
        rows, seen = pool.rows[inside], pool.seen[subset.codes[pool.seen] == code]
        difficulty = difficulties(self.scores.of(rows), code)
        weights = None if given is None else given[rows]
        if weights is not None and pool.chances is not None:
            weights = weights / pool.chances[inside]
        own, rest = self.pilot_mix[code], self.pilot_mix.sum() - self.pilot_mix[code]
        power = tempered_power(difficulty, weights, rest / own if own and rest else 1.0)
        count = int(subset.counts[code])
        rule = fit_rule(difficulty, power, len(seen), count, size)

        if weights is not None and pool.chances is not None:
            row_beta = rule_beta(rule, difficulty)
            draws, chances = draw_in_proportion(weights * row_beta, size, n_draws, rng)
            overall = chances * pool.chances[inside]
            return rule, [(rows[i], row_beta[i] / overall[i]) for i in draws]
        draws = draw_by_chance(pool_chance(rule, difficulty), n_draws, rng)
        reused = disjoint_draws(len(seen), round(rule["base"] * count), n_draws, rng)
        joined = (np.r_[seen[a], rows[b]] for a, b in zip(reused, draws, strict=True))
        return rule, [(each, np.ones(len(each))) for each in joined]
