"""Guided sampling: a pilot scores a pool of rows, and hard ones are kept more often.

With ``correct_in="predict"``, the pilot is part of every prediction, and each fold has
its own. With ``correct_in="fit"``, two small pilots share one draw, and each scores the
rows that the other was trained on. This keeps a row's label from leaking into its keep
rate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Floats, Ints, Rng
from .._data.containers import chunks
from .._data.table import Data, Subset
from .._model.predict import pilot_proba
from .._model.records import Guide, Member
from .._numerics.draws import (
    POWER,
    KeepRule,
    classes_in_order,
    difficulties,
    draw_by_chance,
    fit_rule,
    guided_beta,
    proportional_chances,
    rule_beta,
    tempered_power,
)
from .._numerics.scores import ROWS_PER_EVENT
from .progress import Progress
from .sample import Sample, Weighted, draw_samples, join_draws

# The pool has this many rows for each row that is kept. A larger one holds harder rows,
# and takes longer to score. Trials share one pool, and so cannot see its noise. It
# therefore also has the usual rows for each event, within these limits.
POOL_PER_KEPT_ROW, _POOL_LIMITS = 4, (30_000, 120_000)
# A small pilot or a trial learns from at most this many events. What they show depends
# far more on their majority rows.
MOST_TRAINING_EVENTS = 2000


@dataclass
class GuidedSampler:
    """Draws every class but the rarest by the scores of pilots, which it fits."""

    data: Data
    fit_pilots: Callable[[list[Sample]], list[Member]]
    is_kept: bool
    progress: Progress
    scope: Subset | None = None  # the rows that the pilots are for
    pool: Any = None  # a sample of those, which they have scored

    def __call__(
        self, subset: Subset, sizes: Ints, n_draws: int, rng: Rng
    ) -> list[Sample]:
        """Return `n_draws` samples with ``sizes[c]`` rows of class c."""
        data, beta = self.data, sizes / subset.counts
        is_guided = (beta < 1) & (np.arange(len(sizes)) != data.rare)
        if not is_guided.any():
            return draw_samples(data, subset, sizes, n_draws, rng)
        scope = subset if self.is_kept else data.whole
        if scope is not self.scope:
            self._fit_pilots(scope, rng)
        least = np.clip(ROWS_PER_EVENT * scope.counts[data.rare], *_POOL_LIMITS)
        shares = np.maximum(POOL_PER_KEPT_ROW * n_draws * beta, least / scope.counts)
        shares[data.rare] = 2
        # Half as many will do, rather than scoring a pool again.
        if not self.pool or (self.pool.beta < np.minimum(shares / 2, 1)).any():
            wanted = np.rint(np.minimum(shares, 1) * scope.counts).astype(np.intp)
            (self.pool,) = draw_samples(data, scope, wanted, 1, rng)
            self.proba = self.score(self.pool.rows)

        rules: list[KeepRule | None] = [None] * len(sizes)
        by_class: list[list[Weighted]] = []
        for code in classes_in_order(subset.codes, subset.counts > 0):
            places = np.flatnonzero(subset.codes[self.pool.rows] == code)
            pool, share = self.pool.take(places), min(sizes[code] / len(places), 1)
            chances, factors = np.full(len(places), share), np.ones(len(places))
            if is_guided[code]:
                n_rows = subset.counts[code]
                rules[code], chances = self._fit_rule(places, code, share, n_rows)
            if data.has_uneven_weights[code]:  # heavy rows must be kept here too
                rates = guided_beta(rules, self.proba[places], beta)[:, code]
                measure = rates * pool.weights(data.population_weights)
                chances = proportional_chances(measure, sizes[code])
                overall = pool.beta[code] / pool.weights(None) * chances
                factors = rates / (overall + 1e-300)
            draws = draw_by_chance(chances, n_draws, rng)
            by_class.append([(places[each], factors[each]) for each in draws])

        guide = Guide(pilot=self.pilots[0], rules=rules) if self.is_kept else None
        samples = []
        for drawn, factors in join_draws(by_class):
            rates = guided_beta(rules, self.proba[drawn], beta)
            needed = factors if data.has_uneven_weights.any() else None
            samples.append(Sample(self.pool.rows[drawn], beta, rates, needed, guide))
        return samples

    def score(self, rows: Ints) -> Floats:
        """Return the probabilities of some rows, by a pilot that has not seen them."""
        self.progress.log(f"scoring {len(rows):,} rows with the pilot")
        by_pilot = np.arange(len(rows)) % len(self.pilots)
        for number, seen in enumerate(self.seen[::-1]):
            by_pilot[np.isin(rows, seen, kind="sort")] = number
        proba = np.empty((len(rows), len(self.mix)))
        for number in np.unique(by_pilot):
            tables = chunks(self.data.X, rows[by_pilot == number])
            parts = [pilot_proba(self.pilots[number], X) for X in tables]
            proba[by_pilot == number] = np.concatenate(parts)
        return proba

    def _fit_pilots(self, scope: Subset, rng: Rng) -> None:
        """Fit one pilot on a 1:1 draw, or two on its halves."""
        data, n_events = self.data, scope.counts[self.data.rare]
        sizes = np.minimum(scope.counts, min(n_events, 2 * MOST_TRAINING_EVENTS))
        if self.is_kept:  # some rows must be left for it to score
            sizes = np.minimum(np.maximum(scope.counts // 2, 1), n_events)
            sizes[data.rare] = n_events
        (drawn,) = samples = draw_samples(data, scope, sizes, 1, rng)
        codes = scope.codes[drawn.rows]
        if not self.is_kept:
            by_class = np.unique(codes, return_index=True)[1][codes]
            is_odd = np.lexsort((rng.random(len(codes)), by_class)).argsort() % 2 > 0
            is_alone = sizes[codes] == 1  # a class of one row has to be in both halves
            samples = [drawn.take(half | is_alone) for half in (is_odd, ~is_odd)]
        self.pilots, self.seen = self.fit_pilots(samples), [s.rows for s in samples]
        self.mix = np.bincount(codes, drawn.weights(data.population_weights))
        self.scope, self.pool = scope, None

    def _fit_rule(
        self, places: Ints, code: int, share: float, n_rows: int
    ) -> tuple[KeepRule, Floats]:
        """Return the rule for a class, and the chances of its rows in the pool."""
        difficulty, power = difficulties(self.proba[places], code), POWER
        is_new = np.ones(len(places), dtype=bool)
        if self.is_kept:
            # It finds its own training rows too easy, so they are drawn evenly.
            pool, own = self.pool.take(places), self.mix[code]
            is_new = ~np.isin(pool.rows, self.seen[0])
            is_new |= self.data.has_uneven_weights[code] or not is_new.any()
            # Any noise in its keep rates would end up in the predictions.
            weights = pool.weights(self.data.population_weights)[is_new]
            odds = (self.mix.sum() - own) / own if 0 < own < self.mix.sum() else 1.0
            power = tempered_power(difficulty[is_new], weights, odds)
        rule = fit_rule(difficulty[is_new], share, power)
        chances = np.where(is_new, rule_beta(rule, difficulty), share)
        base, pool_share = share * np.sum(~is_new) / n_rows, is_new.sum() / n_rows
        return replace(rule, base=float(base), pool=float(pool_share)), chances
