"""Fit the pilots of guided sampling.

With ``correct_in="predict"``, the pilot is part of every prediction. Each fold then has
its own, fitted on a 1:1 draw. With ``correct_in="fit"``, two small pilots share one 1:1
draw, and each scores the rows that the other was trained on. This keeps a row's label
from leaking into its keep rate.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._core.draws import Randomness, by_first_row, locate
from .._core.keep_rule import pool_size
from .._data.data import Subset
from .._data.types import Floats, Ints, Table
from .._model import Member
from .._predict import pilot_proba
from .._samplers.guided import GuidedSampler, Pool, Scores
from .._samplers.sample import Sample, UniformSampler, join_classes
from .fit import Fitted
from .learner import Learner
from .workers import Workers

# Rows that crossed pilots score for each row that is kept, and in all. A larger pool
# holds harder rows to choose from, and takes longer to score.
_POOL_PER_KEPT_ROW, _SMALLEST_POOL = 6, 1000
_MOST_PILOT_EVENTS = 4000  # for both crossed pilots; their few trees need no more
# Trials share one pool, so they cannot see its noise. It must be large enough for that
# noise not to matter: this many rows for each event, up to a limit.
_TRIALS_POOL_PER_EVENT, _TRIALS_POOL_MOST = 20, 120_000
_TRIALS_POOL_LEAST = (20_000, 40_000)  # a tenth of the table, within these limits
_TRIALS_POOL_PER_KEPT_ROW = 3  # so that it seldom has to grow for the final fit


def kept_pilots(
    pilot: Learner,
    uniform: UniformSampler,
    wanted: dict[Subset, Ints],
    randomness: Randomness,
    workers: Workers,
) -> dict[Subset, GuidedSampler]:
    """Return a sampler for each subset, with its own pilot, kept for prediction."""
    X, rare, rng = pilot.data.X, pilot.data.rare, randomness.rng
    drawn = [_assign(each, sizes, rare, uniform, rng) for each, sizes in wanted.items()]
    fitted = _fit(pilot, [sample for sample, _ in drawn], randomness, workers)
    samplers = {}
    for subset, (sample, pools), each in zip(wanted, drawn, fitted, strict=True):
        scores = Scores(partial(_score, each.member, X, workers), len(subset.counts))
        sizing = partial(pool_size, int(subset.counts[rare]))
        mix = _mix(subset, sample, uniform)
        samplers[subset] = GuidedSampler(
            subset, uniform, scores, pools, sizing, mix, each.member
        )
    return samplers


def crossed_pilots(
    pilot: Learner,
    uniform: UniformSampler,
    has_trials: bool,
    randomness: Randomness,
    workers: Workers,
) -> GuidedSampler:
    """Return one sampler for all folds, whose pilots are dropped after the fit."""
    X, labels = pilot.data.X, pilot.data.labels
    whole, rare = pilot.whole, pilot.data.rare
    sizes = np.minimum(labels.counts, min(labels.counts[rare], _MOST_PILOT_EVENTS))
    (sample,) = pilot.uniform.draw(whole, sizes, 1, randomness.rng)
    per_kept_row, smallest = _POOL_PER_KEPT_ROW, _SMALLEST_POOL
    if has_trials:
        least = np.clip(len(labels.codes) // 10, *_TRIALS_POOL_LEAST)
        per_kept_row = _TRIALS_POOL_PER_KEPT_ROW
        wanted = _TRIALS_POOL_PER_EVENT * labels.counts[rare]
        smallest = int(np.clip(wanted, least, _TRIALS_POOL_MOST))
    halves = _halves(sample, labels.codes, randomness.rng)
    fitted = _fit(pilot, halves, randomness, workers)

    def score(rows: Ints) -> Floats:
        # Rows that neither pilot has seen alternate between them.
        by_second = np.arange(len(rows)) % 2 == 1
        by_second[np.isin(rows, halves[0].rows, kind="sort")] = True
        by_second[np.isin(rows, halves[1].rows, kind="sort")] = False
        proba = np.empty((len(rows), len(sizes)))
        for each, chosen in zip(fitted, (~by_second, by_second), strict=True):
            if chosen.any():
                proba[chosen] = _score(each.member, X, workers, rows[chosen])
        return proba

    guided = by_first_row(whole.codes, np.arange(len(sizes)) != rare)
    sampler = GuidedSampler(
        scope=whole,
        uniform=uniform,
        scores=Scores(score, len(sizes)),
        pools={code: Pool() for code in guided},
        pool_size=lambda n_wanted: max(per_kept_row * n_wanted, smallest),
        pilot_mix=_mix(whole, sample, uniform),
        pilot=None,
    )
    if has_trials:
        sampler.score_pools(np.flatnonzero(labels.codes == rare), randomness.rng)
    return sampler


def _fit(
    pilot: Learner, samples: list[Sample], randomness: Randomness, workers: Workers
) -> list[Fitted]:
    samples = [pilot.with_every_level(sample, pilot.whole) for sample in samples]
    if pilot.data.weights is None:  # a pilot without weights needs no factors for them
        samples = [replace(sample, weight_factors=None) for sample in samples]
    fits = map(pilot.new_fit, samples, randomness.seeds(len(samples)))
    return workers.fit("pilot", fits, len(samples))


def _assign(
    subset: Subset,
    wanted: Ints,
    rare: int,
    uniform: UniformSampler,
    rng: np.random.Generator,
) -> tuple[Sample, dict[int, Pool]]:
    """Draw rows for the pilot to learn from, and others for it to score."""
    n_rare = int(subset.counts[rare])
    sizes = np.minimum(n_rare, np.maximum(subset.counts // 2, 1))
    sizes[rare] = n_rare
    pools, is_guided = {}, (np.arange(len(sizes)) != rare) & (subset.counts > 1)
    for code in by_first_row(subset.codes, is_guided):
        pools[code] = Pool()
        if not uniform.uneven[code]:  # otherwise both need the rows of large weight
            count, n_seen = int(subset.counts[code]), sizes[code]
            size = min(n_seen + pool_size(n_rare, int(wanted[code])), count)
            drawn = rng.choice(count, size, replace=False)
            ranks: list[Ints] = [np.sort(drawn[n_seen:]), np.sort(drawn[:n_seen])]
            to_score, to_learn = locate(subset.codes == code, count, ranks)
            pools[code] = Pool(to_score, to_learn)

    left = sizes.copy()
    left[[code for code, pool in pools.items() if len(pool.seen)]] = 0
    (rest,) = uniform.draw(subset, left, 1, rng)
    seen = [pool.seen for pool in pools.values()]
    rows, factors = join_classes(
        [rest.rows, *seen], [rest.weights(None), *(np.ones(len(each)) for each in seen)]
    )
    return Sample(rows, sizes / subset.counts, weight_factors=factors), pools


def _halves(sample: Sample, codes: Ints, rng: np.random.Generator) -> list[Sample]:
    """Split each class in two. A class of one row has to be in both halves."""
    masks = np.zeros((2, len(sample.rows)), dtype=bool)
    shuffled = rng.permutation(len(sample.rows))
    for code in range(len(sample.beta)):
        places = shuffled[codes[sample.rows[shuffled]] == code]
        masks[0, places[::2]] = True
        masks[1, places[1::2] if len(places) > 1 else places] = True
    factors = sample.weights(None)
    return [
        Sample(sample.rows[mask], sample.beta / 2, weight_factors=factors[mask])
        for mask in masks
    ]


def _mix(subset: Subset, sample: Sample, uniform: UniformSampler) -> Floats:
    """Return each class's total weight among the pilot's training rows."""
    weights = sample.weights(uniform.weights)
    totals = np.bincount(subset.codes[sample.rows], weights, len(subset.counts))
    return totals.astype(np.float64)


def _score(pilot: Member, X: Table, workers: Workers, rows: Ints) -> Floats:
    workers.progress.log(f"scoring {len(rows):,} rows with the pilot")
    return workers.score(partial(pilot_proba, pilot), X, rows)
