"""Fit the candidates of a search on its folds, and let them share whatever they can.

They share each fold's transformed table, its pilots and its samples. Boosters that
differ only in their rounds share one fit. All get the same seed, so that their scores
differ by their settings alone.
"""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from numbers import Real
from typing import Any, cast

import numpy as np

from .._compat import parts_of
from .._correction import to_logs
from .._data import Arguments, Estimator, Rng
from .._data.containers import private_copy
from .._data.table import Data, Split
from .._estimators.classifier import Population
from .._estimators.fitting import fit_model
from .._estimators.options import check_base
from .._estimators.sampling import (
    SamplingClassifier,
    as_estimator,
    open_task,
    population_of,
)
from .._evaluation.holdout import Holdout
from .._model.plain import with_plain_members
from .._model.records import Model
from .._numerics.draws import new_seed
from .._numerics.scores import SOME_ROWS, Scores
from .._training.guided import GuidedSampler
from .._training.job import Job
from .._training.plan import Plan
from .._training.prepare import make_trainer, transform_table
from .._training.progress import Progress
from .._training.trainer import Task, Trainer, put_back_in_pipeline
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt, read_proba
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.traits import fixed_threshold
from .._wrapped.transformers import removable_wrappers
from .._wrapped.wrappers import final_step
from ..metrics._sampled import Predicted, growth_needed, is_mean, sums_a_loss
from .scorers import FoldScorer, TestRows

# Transformed tables are kept for so many settings of the transformers, on each fold.
# That is every setting of most grids, and it bounds the memory for the others.
_KEPT_SETTINGS = 3
_FACTOR_BY_LEVEL = 2.5  # times a stage's rows; fewer would leave most levels empty
_PROXY_RATE = 0.1  # larger steps would make deep trees look worse than they are

# What a fit is given: the most rows of any class, and whether a booster takes fewer and
# larger steps.
Resources = tuple[int, bool]


@dataclass(frozen=True)
class Result:
    """What one candidate scored on one fold."""

    scores: Any  # a number, or a dict of them
    fit_time: float = 0.0
    score_time: float = 0.0
    n_rows: int = 0
    resources: Resources | None = None  # None if more resources would not change it
    row_limits: str = ""  # the settings that count rows, as the fit had them
    error: str | None = None  # the traceback of a fit that failed
    skill: float | None = None  # in log loss, whatever the scorer is
    flagged: float = np.nan  # rows that a cut at 0.5 flags, for each true event
    growth: float = 1.0  # a precise score needs this many times the held-out rows


@dataclass(eq=False)
class Candidate:
    """A setting of the parameters. Its results are those of its last stage, by fold."""

    settings: Arguments
    model: SamplingClassifier  # unfitted, as the refit would have it
    data: Data
    params: Arguments
    stage: int = 0
    results: dict[int, Result] = field(default_factory=dict)

    @cached_property
    def task(self) -> Task:
        """What its fits are to do. An unsuitable estimator fails here."""
        # It is scored without a calibration, so it needs probabilities of its own.
        check_base(self.model.estimator, None, len(self.data.prior))
        # This refuses a tuned threshold.
        fixed_threshold(self.model.estimator, self.data.classes)
        params = dict(self.params)
        weights = params.pop("sample_weight", None)
        task, _ = open_task(self.model, self.data, weights, params, Progress())
        options = replace(task.options, calibration=None, self_check=False)
        return replace(task, base=task.base.silenced(), options=options)

    @cached_property
    def trainer(self) -> Trainer:
        """Its trainer for the whole table."""
        return make_trainer(self.task)

    @cached_property
    def needs_all_rows(self) -> list[str]:
        """The settings that would mean something else on a sample, by their names."""
        base, data = self.task.base, self.task.data
        rebalancing = rebalancing_settings(
            base.estimator, data.labels, data.class_shares
        )
        return [*rebalancing, *base.needs_all_rows()]

    @cached_property
    def proxy_settings(self) -> Arguments:
        """The rounds and the learning rate of its proxy model, if it can have one."""
        base = self.task.base
        can_have = base.adapter.has_leaf_penalty() and not self.needs_all_rows
        return base.proxy_settings(_PROXY_RATE) if can_have else {}

    @cached_property
    def transformers_key(self) -> object:
        """A key that candidates share if they transform X alike; None if not at all."""
        prefix, steps = "", []
        for link in removable_wrappers(self.task.base.estimator)[1:]:
            steps += [f"{prefix}{name}__" for name, _ in link.transformers]
            prefix += f"{link.name}__"
        own = {
            name: value
            for name, value in self.settings.items()
            for key in [f"{name}__"]
            if name.endswith("steps")
            or any(key.startswith(step) or step.startswith(key) for step in steps)
        }
        return (tuple(steps), identify(own)) if steps else None

    def shared_fit(self, by_proxy: bool, may_share: bool) -> tuple[object, int | None]:
        """Return a key for the candidates that share a fit, and this one's rounds."""
        base = self.task.base
        schedule = base.adapter.schedule()
        if not (schedule and base.can_score_first_rounds and may_share):
            return self, None
        rounds, rate = self.proxy_settings.values() if by_proxy else schedule[1:]
        names = [*map(base.full_name, schedule.names)]
        others = {k: v for k, v in self.settings.items() if k not in names}
        # Some defaults follow the rounds, and have been pinned.
        pinned = set(base.adapter.pinned.split()) - set(schedule.names)
        others |= {name: base.adapter.params.get(name) for name in pinned}
        return (identify(others), rate, bool(self.needs_all_rows)), rounds


def identify(settings: Arguments) -> object:
    """Return a key that equal settings share. Objects are compared by identity."""
    return frozenset(
        (name, value if isinstance(value, str | Real) else id(value), type(value))
        for name, value in settings.items()
    )


class CrossValidation:
    """Gives candidates their results on the folds of one search."""

    def __init__(
        self, splits: list[Split], scoring: FoldScorer, rng: Rng, progress: Progress
    ) -> None:
        self.splits, self.scoring, self.progress = splits, scoring, progress
        self.rng, self.seed = rng, new_seed(rng)
        # What the candidates on one table share: samples, and the trainers that drew.
        self._on_whole_table: dict[object, Any] = {}
        self._on_own_tables: dict[object, dict[object, Any]] = {}
        self._test_rows: dict[int, TestRows] = {}
        self._growth = 1.0  # of the held-out rows, over their usual number
        self._pilot: GuidedSampler | None = None  # the first one on the whole table

    def run(self, candidates: list[Candidate], resources: dict[int, Resources]) -> bool:
        """Give the candidates a result on these folds. Tell whether that took a fit."""
        # A scorer of the user's may look at the booster, which must then be its own.
        may_share = is_mean(self.scoring.scorer)
        # The fits on one transformed table come together.
        tables: dict[object, dict[tuple[Any, ...], dict[Candidate, int | None]]] = {}
        for fold, (size, allows_proxy) in resources.items():
            allows_proxy &= size < self.splits[fold].train.counts.max()
            for each in candidates:
                with self._failing([each], fold):
                    given = size, bool(each.proxy_settings and allows_proxy)
                    earlier = each.results.get(fold)
                    if not (earlier and earlier.resources in (None, given)):
                        key, rounds = each.shared_fit(given[1], may_share)
                        fits = tables.setdefault(each.transformers_key, {})
                        fits.setdefault((fold, given, key), {})[each] = rounds
        places: list[tuple[Candidate, int]] = []

        def jobs() -> Iterator[tuple[Any, ...]]:
            for (fold, given, _), rounds in chain(*map(dict.items, tables.values())):
                sharing = sorted(rounds, key=lambda each: -(rounds[each] or 0))
                with self._failing(sharing, fold):  # this fits transformers and pilots
                    train, trainer, binding = self._prepare(sharing[0], fold, given)
                    known = population_of(trainer.data), trainer.plan
                    wanted = [(each.model, rounds[each]) for each in sharing]
                    if fold not in self._test_rows:
                        options = self.splits[fold].test, self._growth, self._pilot
                        self._test_rows[fold] = self.scoring.draw(*options, self.rng)
                    yield train, wanted, known, binding, self._test_rows[fold]
                    places.extend((each, fold) for each in sharing)

        results = chain(*self.progress.map(fit_and_score, jobs()))
        for (each, fold), result in zip(places, results, strict=True):
            each.results[fold] = result
        return bool(tables)

    @property
    def scores_every_row(self) -> bool:
        """Whether the held-out rows have grown to the whole of their folds."""
        return self._growth * SOME_ROWS >= max(k.test.n_rows for k in self.splits)

    def enlarge_test_rows(self, factor: float, candidates: list[Candidate]) -> None:
        """Score further models on more rows, and forget these candidates' scores."""
        self._growth, self._test_rows = self._growth * factor, {}
        for each in candidates:
            each.results.clear()

    @contextmanager
    def _failing(self, candidates: list[Candidate], fold: int) -> Iterator[None]:
        """Count an error of the estimator as a failed fit of these candidates."""
        with Attempt() as attempt:
            yield
        for each in candidates:
            if attempt.error:
                each.results[fold] = _failure(attempt.error, self.scoring)

    def _prepare(
        self, candidate: Candidate, fold: int, resources: Resources
    ) -> tuple[Callable[[], Model], Trainer, Resources | None]:
        """Return a function that trains, its trainer, and any resources that bind."""
        (size, by_proxy), subset = resources, self.splits[fold].train
        shared = self._on_whole_table
        is_linear = candidate.task.base.adapter.is_solved_logistic
        if candidate.transformers_key is None and not is_linear:
            trainer = candidate.trainer
        else:
            trainer, shared = self._on_own_table(candidate, fold)
            subset = trainer.data.whole
        factor = _FACTOR_BY_LEVEL if trainer.plan.draw == "level" else 1
        sizes = np.minimum(subset.counts, int(factor * size))
        sizes = subset.counts if candidate.needs_all_rows else sizes
        is_whole = (sizes == subset.counts).all()
        if trainer.plan.draw == "risk" and not is_whole:  # it finds its own size
            own = replace(trainer, rng=np.random.default_rng(self.seed), task=None)
            return partial(_fit_within, own), trainer, None
        kind = trainer.plan.draw, type(trainer.base.adapter.estimator)
        if (key := (kind, fold, int(sizes.max()))) not in shared:
            (shared[key],) = shared.get(kind, trainer).draw(subset, sizes)
            # Only now, since its pilot may have failed.
            shared.setdefault(kind, trainer)
            sampler = trainer.sampler
            has_pilot = isinstance(sampler, GuidedSampler) and sampler.scope
            if has_pilot and shared is self._on_whole_table and self._pilot is None:
                self._pilot = cast(GuidedSampler, sampler)
        base = trainer.base.with_settings(candidate.proxy_settings if by_proxy else {})
        job = replace(trainer, base=base).job(shared[key], self.seed, subset)
        job.copy_callbacks()
        train = partial(_run, job, trainer.pipeline, trainer.steps)
        return train, trainer, None if is_whole and not by_proxy else resources

    def _on_own_table(
        self, candidate: Candidate, fold: int
    ) -> tuple[Trainer, dict[object, Any]]:
        """Return a trainer for a table of only the fold's training rows."""
        tables, key = self._on_own_tables, (candidate.transformers_key, fold)
        rows, task = self.splits[fold].train.rows(), candidate.task
        tables[key] = shared = tables.pop(key, {})
        if len(tables) > _KEPT_SETTINGS * len(self.splits):
            del tables[next(iter(tables))]  # the least recently used
        task = replace(task, base=task.base.take(rows))
        if "table" not in shared:
            shared["table"] = transform_table(replace(task, data=task.data.take(rows)))
        return make_trainer(task, shared["table"]), shared


def fit_and_score(
    train: Callable[[], Model],
    wanted: list[tuple[SamplingClassifier, int | None]],
    known: tuple[Population, Plan],
    resources: Resources | None,
    test: TestRows,
) -> list[Result]:
    """Fit once, and score the model after each number of rounds, the most first."""
    start = time.perf_counter()
    with Attempt() as attempt:
        model = train()
    seconds, results = time.perf_counter() - start, []
    if attempt.error:
        return [_failure(attempt.error, test, seconds)] * len(wanted)
    if not is_mean(test.scorer) and known[1].corrects_in_fit:
        model = with_plain_members(model)
    model, member = test.with_offsets(model), model.member
    adapter = adapter_for(final_step(member.estimator))
    n_rows = 0 if member.rows is None else len(member.rows)
    fit = Result(np.nan, seconds, 0.0, n_rows, resources, str(adapter.row_limits()))
    has_threshold = (
        fixed_threshold(wanted[0][0].estimator, known[0].classes) is not None
    )
    for template, rounds in wanted:
        if rounds is not None and rounds != wanted[0][1]:
            model = Model([model.predictor.with_members(trees=range(rounds))])
        start = time.perf_counter()
        estimator = as_estimator(template, model, test.data.X, *known)
        found = _measure(estimator, test, has_threshold)
        results.append(replace(fit, **found, score_time=time.perf_counter() - start))
    return results


def _measure(estimator: Any, test: TestRows, has_threshold: bool) -> Arguments:
    """Return the scores, and what else a `Result` holds of the predictions."""
    data, prior, found = test.data, estimator.class_prior_, {}
    with Attempt():  # if the model cannot predict, the scorer will report that
        proba = read_proba(estimator, private_copy(data.X), len(prior))
        rows = Scores.of(to_logs(proba), data.codes, np.asarray(data.weights))
        found["skill"] = rows.skill(prior)
        if not has_threshold:
            is_flagged = proba.argmax(axis=1) != prior.argmax()
            share = np.average(is_flagged, weights=rows.weights)
            found["flagged"] = share / (1 - prior.max())
        if sums_a_loss(test.scorer):
            found["growth"] = growth_needed(rows, test.chances)
        if is_mean(test.scorer):
            estimator = Predicted(estimator, proba)
    return found | {"scores": test.score(estimator)}


def _failure(
    error: BaseException, scoring: FoldScorer | TestRows, seconds: float = 0.0
) -> Result:
    """Record that the estimator could not be fitted, or raise its error if asked to."""
    score, parts = scoring.error_score, parts_of(scoring.scorer)
    if isinstance(score, str):
        raise error
    scores = score if scoring.scorer in parts.values() else dict.fromkeys(parts, score)
    return Result(scores, seconds, error="".join(traceback.format_exception(error)))


def _run(job: Job, pipeline: Estimator | None, steps: list[Estimator]) -> Model:
    return put_back_in_pipeline(job.run().model, pipeline, steps)


def _fit_within(trainer: Trainer) -> Model:
    return fit_model(trainer, Holdout(trainer.data, None, {}, 0)).model
