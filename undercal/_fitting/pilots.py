"""Fit the pilots of guided sampling.

A pilot that prediction keeps is fitted in each fold, on a 1:1 draw. With the correction
made in training there is no such need, so two small pilots share that draw, and each
scores the rows that the other learnt from. No row's rate then knows the row's label.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core.keep_rule import pool_size
from .._data.labels import rarest
from .._data.types import Floats, Ints, Table
from .._fitted.model import Member
from .._fitted.predict import pilot_proba
from .._sample.draws import by_first_row, locate
from .._sample.guided import GuidedSampler, Pool, Scores
from .._sample.sample import Part, Sample, join_classes
from .._sample.uniform import UniformSampler
from .learner import Learner
from .runner import Runner

# Rows to score for each row kept, where the pilot is not kept. More find harder ones.
_POOL_PER_KEPT_ROW = 6


@dataclass(frozen=True)
class _Plan:
    """What one pilot learns from, and what it will choose among."""

    sample: Sample
    pools: dict[int, Pool]


def kept_pilots(
    pilot: Learner,
    uniform: UniformSampler,
    parts: list[Part],
    wanted: list[Ints],
    runner: Runner,
) -> list[GuidedSampler]:
    """Return a sampler for each part, with a pilot of its own that prediction uses."""
    X, rare = pilot.data.X, rarest(pilot.data.labels.counts)
    plans = [
        _plan(part, rows, rare, uniform, runner.rng)
        for part, rows in zip(parts, wanted, strict=True)
    ]
    samples = [plan.sample for plan in plans]
    fitted = pilot.fit("pilot", samples, runner.seeds(len(plans)), runner)

    samplers = []
    for part, plan, (fold, sample) in zip(parts, plans, fitted, strict=True):
        member = fold["members"][0]
        scores = Scores(partial(_score, member, X, runner), len(part.counts))
        sizing = partial(pool_size, int(part.counts[rare]))
        mix = _mix(part, sample, uniform)
        samplers.append(
            GuidedSampler(part, uniform, scores, plan.pools, sizing, mix, member)
        )
    return samplers


def crossed_pilots(
    pilot: Learner, uniform: UniformSampler, runner: Runner
) -> GuidedSampler:
    """Return one sampler for all folds, whose pilots are dropped after the fit."""
    X, labels = pilot.data.X, pilot.data.labels
    whole, rare = Part.whole(labels), rarest(labels.counts)
    sizes = np.minimum(labels.counts, labels.counts[rare])
    (sample,) = pilot.uniform.draw(whole, sizes, 1, runner.rng)
    halves = _halves(sample, labels.codes, runner.rng)
    fitted = pilot.fit("pilot", halves, runner.seeds(2), runner)

    def score(rows: Ints) -> Floats:
        # Rows that neither pilot has seen alternate between them.
        by_second = np.arange(len(rows)) % 2 == 1
        by_second[np.isin(rows, halves[0].rows, kind="sort")] = True
        by_second[np.isin(rows, halves[1].rows, kind="sort")] = False
        proba = np.empty((len(rows), len(sizes)))
        for (fold, _), chosen in zip(fitted, (~by_second, by_second), strict=True):
            if chosen.any():
                proba[chosen] = _score(fold["members"][0], X, runner, rows[chosen])
        return proba

    return GuidedSampler(
        scope=whole,
        uniform=uniform,
        scores=Scores(score, len(sizes)),
        pools={
            code: Pool()
            for code in by_first_row(whole.codes, np.arange(len(sizes)) != rare)
        },
        pool_size=lambda n_wanted: max(_POOL_PER_KEPT_ROW * n_wanted, 1000),
        pilot_mix=_mix(whole, sample, uniform),
        pilot=None,
    )


def _plan(
    part: Part,
    wanted: Ints,
    rare: int,
    uniform: UniformSampler,
    rng: np.random.Generator,
) -> _Plan:
    """Draw rows for the pilot to learn from, and others for it to score."""
    n_rare = int(part.counts[rare])
    sizes = np.minimum(n_rare, np.maximum(part.counts // 2, 1))
    sizes[rare] = n_rare
    pools = {}
    for code in by_first_row(
        part.codes, (np.arange(len(sizes)) != rare) & (part.counts > 1)
    ):
        pools[code] = Pool()
        if not uniform.uneven[code]:  # heavy rows must be in both, so these may overlap
            count, n_seen = int(part.counts[code]), sizes[code]
            size = min(n_seen + pool_size(n_rare, int(wanted[code])), count)
            drawn = rng.choice(count, size, replace=False)
            ranks: list[Ints] = [np.sort(drawn[n_seen:]), np.sort(drawn[:n_seen])]
            to_score, to_learn = locate(part.codes == code, count, ranks)
            pools[code] = Pool(to_score, to_learn)

    left = sizes.copy()
    left[[code for code, pool in pools.items() if len(pool.seen)]] = 0
    (rest,) = uniform.draw(part, left, 1, rng)
    seen = [pool.seen for pool in pools.values()]
    rows, factors = join_classes(
        [rest.rows, *seen], [rest.weights(None), *(np.ones(len(each)) for each in seen)]
    )
    return _Plan(Sample(rows, sizes / part.counts, weight_factors=factors), pools)


def _halves(sample: Sample, codes: Ints, rng: np.random.Generator) -> list[Sample]:
    """Split each class in two. A class of one row has to be in both halves."""
    masks = np.zeros((2, len(sample.rows)), dtype=bool)
    shuffled = rng.permutation(len(sample.rows))
    for code in range(len(sample.shares)):
        places = shuffled[codes[sample.rows[shuffled]] == code]
        masks[0, places[::2]] = True
        masks[1, places[1::2] if len(places) > 1 else places] = True
    factors = sample.weights(None)
    return [
        Sample(sample.rows[mask], sample.shares / 2, weight_factors=factors[mask])
        for mask in masks
    ]


def _mix(part: Part, sample: Sample, uniform: UniformSampler) -> Floats:
    weights = sample.weights(uniform.weights)
    return np.bincount(part.codes[sample.rows], weights, len(part.counts)).astype(float)


def _score(pilot: Member, X: Table, runner: Runner, rows: Ints) -> Floats:
    runner.log(f"scoring {len(rows):,} rows with the pilot")
    return runner.score(partial(pilot_proba, pilot), X, rows)
