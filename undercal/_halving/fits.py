"""Fit the candidates of a search on its folds, and let them share whatever they can.

They share each fold's transformed table, its pilots and its samples. Boosters that
differ only in their rounds share one fit. All get the same seed, so that their scores
differ by their settings alone.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._core.draws import Randomness, new_seed
from .._data.data import Split, Subset
from .._data.types import Estimator, Floats, Ints
from .._model import Model, first_member
from .._samplers.sample import Sample
from .._tolerance.size import fit_within
from .._training.fit import Fit
from .._training.plan import Plan, put_together
from .._training.workers import Workers
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt
from .._wrapped.walk import final_step
from ..metrics._folds import FoldScorer, ToEstimator
from .candidates import Candidate, Resources, Score
from .scores import TestFold, draw_test_fold, failure, score_model

# Transformed tables are kept for so many settings of the transformers, on each fold.
# That is every setting of most grids, and it bounds the memory for the others.
_KEPT_SETTINGS = 3
_FACTOR_BY_LEVEL = 2.5  # times a stage's rows; fewer would leave most levels empty
_LINEAR_TOLERANCE = 0.01  # the share of its skill that a linear candidate may lose
_FITS_PER_WORKER = 4  # only so many are prepared at a time, to bound the memory

# What the candidates that get one table share: its plan, methods and samples.
Shared = dict[object, Any]
# Candidates that share a fit, each with its rounds, or with None if it is alone.
Rounds = dict[Candidate, int | None]


@dataclass(frozen=True)
class FoldFit:
    """One fit on one fold, ready for a worker. It usually holds only a sample."""

    train: Callable[[], Model]
    # For each candidate that shares it, from the most rounds to the fewest.
    candidates: list[tuple[ToEstimator, int | None]]
    fold: TestFold
    offsets: tuple[Floats, Floats] | None  # see `TestFold.offsets`
    resources: Resources | None  # see `Score`


def fit_and_score(fit: FoldFit) -> list[Score]:
    """Fit once, and score the model after each candidate's number of rounds."""
    start = time.perf_counter()
    with Attempt() as attempt:
        model = fit.train()
    seconds = time.perf_counter() - start
    if attempt.error:
        return [failure(attempt.error, fit.fold.test, seconds)] * len(fit.candidates)
    scores, longest = [], fit.candidates[0][1]
    for to_estimator, rounds in fit.candidates:
        if rounds is not None and rounds != longest:
            model = deepcopy(model) if fit.fold.can_grow else model
            booster = final_step(first_member(model)["estimator"])
            adapter_for(booster).keep_first_rounds(rounds)
        to_score = model, to_estimator
        fitted = Score(np.nan, seconds, resources=fit.resources, model=to_score)
        scores.append(score_model(fitted, fit.fold, fit.offsets))
    return scores


class CrossValidation:
    """Gives candidates their scores on the folds of one search."""

    def __init__(
        self,
        splits: list[Split],
        scoring: FoldScorer,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.splits, self.scoring = splits, scoring
        self.rng, self.workers = rng, workers
        self.seed = new_seed(rng)
        self._on_whole_table: Shared = {}
        self._on_own_tables: dict[tuple[object, int], Shared] = {}
        self._test_folds: dict[int, TestFold] = {}
        self._growth = 1.0  # of the held-out rows, over their usual number

    def run(self, candidates: list[Candidate], resources: dict[int, Resources]) -> int:
        """Give the candidates a score on each of these folds. Return the fits made."""
        needed = self._fits_needed(candidates, resources)
        # Fits are prepared here, since joblib's own thread lacks the user's config.
        n_jobs = effective_n_jobs(self.workers.n_jobs)
        step = _FITS_PER_WORKER * n_jobs if n_jobs > 1 else 1
        for start in range(0, len(needed), step):
            ready, fits = [], []
            for fold, given, rounds in needed[start : start + step]:
                sharing = sorted(rounds, key=lambda each: -(rounds[each] or 0))
                with self._failing(sharing, fold):  # this fits transformers and pilots
                    fits.append(self._prepare(sharing, rounds, fold, given))
                    ready.append((fold, sharing))
            outcomes = self.workers.map(fit_and_score, zip(fits), len(fits))
            for (fold, sharing), scores in zip(ready, outcomes, strict=True):
                for each, score in zip(sharing, scores, strict=True):
                    each.results[fold] = score
        return len(needed)

    def test_fold(self, fold: int) -> TestFold:
        """Return the rows on which a fold is scored."""
        if fold not in self._test_folds:
            shared = self._on_whole_table.values()
            guided = next(
                (each for each in shared if getattr(each, "kind", "") == "pilot"), None
            )
            pilot = guided.shared.scores.score if guided else None
            self._test_folds[fold] = draw_test_fold(
                self.scoring, self.splits[fold].test, self._growth, pilot, self.rng
            )
        return self._test_folds[fold]

    def enlarge_test_folds(self, factor: float, candidates: list[Candidate]) -> None:
        """Score the candidates' models again, and all further ones, on more rows."""
        self._growth *= factor
        self._test_folds.clear()
        places, arguments = [], []
        for each in candidates:
            for fold in (fold for fold, score in each.results.items() if score.model):
                rows = self.test_fold(fold)
                offsets = rows.offsets(each.plan.base.offsets)
                places.append((each, fold))
                arguments.append((each.results[fold], rows, offsets))
        scores = self.workers.map(score_model, arguments, len(places))
        for (each, fold), score in zip(places, scores, strict=True):
            each.results[fold] = score

    def _fits_needed(
        self, candidates: list[Candidate], resources: dict[int, Resources]
    ) -> list[tuple[int, Resources, Rounds]]:
        """List the fits, so that those on one transformed table come together."""
        by_table: dict[object, dict[object, tuple[int, Resources, Rounds]]] = {}
        for fold, (size, allows_proxy) in resources.items():
            is_sampled = size < self.splits[fold].train.counts.max()
            for each in candidates:
                with self._failing([each], fold):
                    by_proxy = bool(each.proxy_settings) and allows_proxy and is_sampled
                    given = Resources(size, by_proxy)
                    if not each.has_score(fold, given):
                        key, rounds = each.shared_fit(by_proxy)
                        fits = by_table.setdefault(each.transformers_key, {})
                        fit = fits.setdefault((key, fold, given), (fold, given, {}))
                        fit[2][each] = rounds
        return [fit for fits in by_table.values() for fit in fits.values()]

    @contextmanager
    def _failing(self, candidates: list[Candidate], fold: int) -> Iterator[None]:
        """Count an error of the estimator as a failed fit of these candidates."""
        with Attempt() as attempt:
            yield
        if attempt.error:
            failed = failure(attempt.error, self.scoring)
            for each in candidates:
                each.results[fold] = failed

    def _prepare(
        self, sharing: list[Candidate], rounds: Rounds, fold: int, resources: Resources
    ) -> FoldFit:
        """Return the fit of the first of these candidates, which serves them all."""
        candidate, train = sharing[0], self.splits[fold].train
        plan, shared = candidate.plan, self._on_whole_table
        if plan.has_transformers or _sizes_itself(candidate, plan):
            plan, shared = self._on_own_table(candidate, fold)
            train = plan.learner.whole
        factor = _FACTOR_BY_LEVEL if plan.method.levels else 1
        sizes = np.minimum(train.counts, int(factor * resources.size))
        is_whole = bool(candidate.needs_all_rows) or (sizes == train.counts).all()
        if not is_whole and _sizes_itself(candidate, plan):
            plan = replace(plan, randomness=Randomness(self.seed))
            run, is_final = partial(_fit_within, plan), True
        else:
            learner = plan.learner.for_trials()
            if resources.by_proxy:
                proxy = learner.base.with_settings(candidate.proxy_settings)
                learner = replace(learner, base=proxy)
            if is_whole:
                sample = Sample(train.rows(), np.ones(len(sizes)))
            else:
                sample = _shared_sample(shared, plan, fold, train, sizes)
            fit = learner.new_fit(sample, self.seed, train).with_own_callbacks()
            steps = plan.transformed.steps if plan.unwraps else None
            run = partial(_fit, fit, plan.base.estimator, steps)
            is_final = is_whole and not resources.by_proxy
        wanted = [(each.estimator_maker(plan), rounds[each]) for each in sharing]
        rows = self.test_fold(fold)
        offsets = rows.offsets(candidate.plan.base.offsets)
        return FoldFit(run, wanted, rows, offsets, None if is_final else resources)

    def _on_own_table(self, candidate: Candidate, fold: int) -> tuple[Plan, Shared]:
        """Return the candidate's plan for a table of only the fold's training rows."""
        own, train = candidate.plan, self.splits[fold].train
        tables = self._on_own_tables
        shared = tables.pop((candidate.transformers_key, fold), None)
        if shared is None:
            while len(tables) >= _KEPT_SETTINGS * len(self.splits):
                del tables[next(iter(tables))]  # the least recently used
            first = own.within(train)
            table = first.transformed
            shared = {"plan": replace(first, data=table.data, shared=table)}
        tables[candidate.transformers_key, fold] = shared
        base = own.base.take(train.rows())
        return replace(
            shared["plan"], options=replace(own.options, cv=None), base=base
        ), shared


def _sizes_itself(candidate: Candidate, plan: Plan) -> bool:
    """Tell whether it is a logistic regression, which finds its own size of sample."""
    return not candidate.needs_all_rows and plan.method.kind == "risk"


def _shared_sample(
    shared: Shared, plan: Plan, fold: int, train: Subset, sizes: Ints
) -> Sample:
    """Return the sample for this kind of base. The first candidate to ask draws it."""
    kind = plan.method.kind, type(final_step(plan.base.estimator))
    key = kind, fold, int(sizes.max())
    if key not in shared:
        method = shared.get(kind) or plan.method
        (shared[key],) = method.draw([train], [sizes], 1)
        shared[kind] = method  # only now, since its pilot may have failed
    return shared[key]


def _fit(fit: Fit, estimator: Estimator, steps: list[Estimator] | None) -> Model:
    fitted = fit.run()
    if steps is not None:
        put_together(fitted.predictor, estimator, steps)
    return fitted.model


def _fit_within(plan: Plan) -> Model:
    return plan.finish(fit_within(plan, _LINEAR_TOLERANCE)[0])
