"""Race the candidates of a search on growing samples of the same folds."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import ceil
from numbers import Real

import numpy as np

from ..._data.compat import metric_of
from ..._data.labels import rarest
from ..._data.rows import take_rows
from ..._data.types import Arguments, Estimator, Floats, Table
from ..._fitted.model import Model, make_model
from ..._sample.draws import new_seed
from ..._sample.evaluation import EvaluationSet
from ..._sample.sample import Sample, Split
from ..._wrapped.errors import Attempt, call
from ..._wrapped.walk import argument_path
from ...metrics._sampled import Scorer, call_scorer, rows_needed
from ..training.learner import Fit, Learner
from ..training.plan import Plan
from ..training.samplers import Samplers
from ..training.workers import Workers


@dataclass(frozen=True)
class Stage:
    """Who runs in one stage of the race, and on how many rows."""

    share: float  # of all candidates, the best so far
    rows_per_event: int
    least_rows: int  # of the majority class
    on_all_folds: bool = True


# Ranks on a small sample agree only loosely with those on all rows. That is enough to
# drop poor candidates, but the last stage needs a larger sample to pick among good
# ones.
STAGES = (
    Stage(1, 2, 5000, on_all_folds=False),
    Stage(1 / 4, 2, 5000),
    Stage(1 / 8, 5, 20_000),
)
_FEWEST_FINALISTS = 3
_LARGEST_FLOOR = 0.07  # of the fold; on a small table, `least_rows` would be most of it
# Held-out majority rows for each event: drawn uniformly, and then kept by a pilot. A
# metric of the top ranks lets the pilot see every row, and keeps the larger number.
_HELD_OUT, _FOCUSED, _FOCUSED_FOR_RANKS = 25, 5, 25
_LEAST_HELD_OUT = 2000


@dataclass(frozen=True)
class Result:
    """One candidate's score on one fold."""

    score: float
    fit_time: float = 0.0
    score_time: float = 0.0
    n_rows: int = 0
    error: str | None = None


@dataclass
class Candidate:
    """A setting of the parameters, and how far it has got."""

    plan: Plan | None  # None if it failed before any fit
    adopt: Callable[[Model, Table], Estimator] | None = None
    hides_columns: bool = False
    # Candidates with the same key differ only in their rounds, and share one fit.
    key: object = None
    rounds: int | None = None
    stage: int = 0
    results: dict[int, Result] = field(default_factory=dict)  # by fold, at that stage

    @classmethod
    def of(
        cls, plan: Plan, adopt: Callable[[Model, Table], Estimator], settings: Arguments
    ) -> "Candidate":
        """Return a candidate that has these parameter `settings`."""
        base, adapter = plan.learner.base, plan.learner.base.adapter
        prefix = "".join(f"{link.name}__" for link in argument_path(base.estimator)[1:])
        # Settings of a transformer may hide columns that the shared pilot reads.
        hides = any(not f"{name}__".startswith(prefix) for name in settings)
        schedule = adapter.schedule()
        is_plain = (
            base.is_adjustable and not base.validation and base.earlier_model is None
        )
        if not (is_plain and schedule and adapter.can_keep_first_rounds()):
            return cls(plan, adopt, hides, key=object())
        others = {k: v for k, v in settings.items() if k != prefix + schedule.names[0]}
        return cls(plan, adopt, hides, _identify(others), schedule.rounds)

    @property
    def score(self) -> float:
        """The mean over the folds that it has run on."""
        return float(np.mean([result.score for result in self.results.values()]))

    @property
    def standing(self) -> tuple[int, float]:
        """What candidates are ranked by; less is better."""
        return (1, 0.0) if np.isnan(self.score) else (-self.stage, -self.score)


@dataclass(frozen=True)
class _Heat:
    """One fit and the scores of it. A worker gets this, and so only sampled rows."""

    fit: Fit
    adopt: Callable[[Model, Table], Estimator]
    rounds: list[int | None]  # one for each candidate that shares the fit, descending
    held_out: tuple[Table, Table, Floats | None]


class Race:
    """Draws each sample once, and lets all candidates use it."""

    def __init__(
        self,
        splits: list[Split],
        scorer: Scorer,
        error_score: float | str,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.splits, self.scorer, self.error_score = splits, scorer, error_score
        self.rng, self.workers = rng, workers
        self.seed = new_seed(rng)  # the same for every fit, to compare in pairs
        self.guided: Samplers | None = None
        self.samples: dict[tuple[int, int, bool], Sample] = {}
        self.held_out: dict[int, tuple[Table, Table, Floats | None]] = {}

    def run(self, candidates: list[Candidate]) -> None:
        """Fill in the candidates' results."""
        running = [each for each in candidates if each.plan is not None]
        if self._size(STAGES[0], -1) < self.splits[-1].train.counts.max():
            self._fit_pilots(running)
        for number, stage in enumerate(STAGES):
            n_kept = max(ceil(stage.share * len(candidates)), _FEWEST_FINALISTS)
            if number:
                running = [each for each in running if not np.isnan(each.score)]
                running = sorted(running, key=lambda each: each.standing)[:n_kept]
            # The last fold has the most training rows if the splitter follows time.
            folds = range(len(self.splits))[0 if stage.on_all_folds else -1 :]
            for each in running:  # a result stands if its sample would be the same
                each.results = {
                    fold: result
                    for fold, result in each.results.items()
                    if self._size(stage, fold) == self._size(STAGES[each.stage], fold)
                }
            title = f"stage {number + 1} of {len(STAGES)}"
            self.workers.progress.log(
                f"{title}: {len(running)} candidates on {len(folds)} folds"
            )
            with self.workers.progress.child(title).running():
                self._run_stage(running, stage, folds)
            for each in running:
                each.stage = number
            best = max((each.score for each in running), default=np.nan, key=_or_least)
            self.workers.progress.log(f"{title}: the best score is {best:.6g}")

    def _fit_pilots(self, candidates: list[Candidate]) -> None:
        """Fit pilots like the first candidate that wants them and can be fitted."""
        for plan in (each.plan for each in candidates):
            if plan and plan.samplers.pilot:
                with Attempt():  # if so, its own fit will fail too, and be reported
                    plan.samplers.shared  # noqa: B018
                    self.guided = plan.samplers
                    return

    def _run_stage(
        self, candidates: list[Candidate], stage: Stage, folds: range
    ) -> None:
        groups: dict[tuple[object, int], list[Candidate]] = {}
        for each in sorted(candidates, key=lambda each: -(each.rounds or 0)):
            for fold in (fold for fold in folds if fold not in each.results):
                groups.setdefault((each.key, fold), []).append(each)
        heats = (
            (
                self._heat(group, stage, fold),
                self.scorer,
                self.error_score,
            )
            for (_, fold), group in groups.items()
        )
        # Drawn here, since joblib may pull jobs from a thread of its own, in any order.
        for (_, fold), group in groups.items():
            self._sample(group[0], stage, fold)
        outcomes = self.workers.map(_run_heat, heats, len(groups))
        for ((_, fold), group), results in zip(groups.items(), outcomes, strict=True):
            for each, result in zip(group, results, strict=True):
                each.results[fold] = result

    def _heat(self, group: list[Candidate], stage: Stage, fold: int) -> _Heat:
        first, sample = group[0], self._sample(group[0], stage, fold)
        assert first.plan and first.adopt
        sample = replace(sample, has_hidden_rates=first.hides_columns)
        fit = first.plan.learner.for_trials().new_fit(
            sample, self.seed, self.splits[fold].train
        )
        return _Heat(
            fit=fit.with_own_callbacks(),
            adopt=first.adopt,
            rounds=[each.rounds for each in group],
            held_out=self.held_out[fold],
        )

    def _size(self, stage: Stage, fold: int) -> int:
        """Return the most training rows of any class."""
        counts = self.splits[fold].train.counts
        least = min(stage.least_rows, int(_LARGEST_FLOOR * counts.sum()))
        wanted = max(stage.rows_per_event * counts.min(), least, STAGES[0].least_rows)
        return int(min(wanted, counts.max()))

    def _sample(self, candidate: Candidate, stage: Stage, fold: int) -> Sample:
        """Return the fold's training sample. Draw it, and its held-out rows, once."""
        assert candidate.plan
        learner, train = candidate.plan.learner, self.splits[fold].train
        guided = self.guided if candidate.plan.samplers.pilot else None
        size = self._size(stage, fold)
        key = fold, size, guided is not None
        if key not in self.samples:
            sizes = np.minimum(train.counts, size)
            (self.samples[key],) = (
                guided.draw([train], [sizes], 1)
                if guided
                else learner.uniform.draw(train, sizes, 1, self.rng)
            )
        if fold not in self.held_out:
            self.held_out[fold] = self._draw_held_out(learner, self.splits[fold])
        return self.samples[key]

    def _draw_held_out(
        self, learner: Learner, split: Split
    ) -> tuple[Table, Table, Floats | None]:
        """Return the features, labels and weights on which a fold is scored."""
        data, counts, rng = learner.data, split.test.counts, self.rng
        n_events, factor = counts[rarest(data.labels.counts)], rows_needed(self.scorer)
        limits = counts
        if factor:
            limit = factor * max(_HELD_OUT * n_events, _LEAST_HELD_OUT)
            limits = np.full(len(counts), limit)
        rows = EvaluationSet.draw(data, split.test, limits, rng)

        name, options = metric_of(self.scorer)
        takes_weights = name and options.get("multi_class") != "ovo"
        if self.guided and takes_weights:
            per_event = _FOCUSED * factor if factor else _FOCUSED_FOR_RANKS
            rows, _ = rows.focused_on_risk(
                self.guided.shared.scores.score(rows.rows),
                max(per_event * n_events, _LEAST_HELD_OUT),
                rng,
            )
        weights = None if (rows.weights == 1).all() else rows.weights
        return take_rows(data.X, rows.rows), data.labels.take(rows.rows), weights


def _run_heat(
    heat: _Heat,
    scorer: Scorer,
    error_score: float | str,
) -> list[Result]:
    """Fit once, and score the model after each candidate's number of rounds."""
    job, rows, results = heat.fit.job, heat.fit.sample.rows, []
    with Attempt() as attempt:
        start = time.perf_counter()
        fitted = heat.fit.run()
        fit_time = time.perf_counter() - start
        classifier = heat.adopt(make_model([fitted.predictor]), job.X)
        for rounds in heat.rounds:
            start = time.perf_counter()
            if rounds is not None and rounds != heat.rounds[0]:
                job.adapter.keep_first_rounds(rounds)
            score = float(call(call_scorer, scorer, classifier, *heat.held_out))
            results.append(
                Result(score, fit_time, time.perf_counter() - start, len(rows))
            )
    if attempt.error:
        return [failure(attempt.error, error_score)] * len(heat.rounds)
    return results


def failure(error: BaseException, error_score: float | str) -> Result:
    """Record an error of the estimator, or raise it if asked to."""
    if isinstance(error_score, str):
        raise error
    return Result(error_score, error="".join(traceback.format_exception(error)))


def _identify(settings: Arguments) -> object:
    """Return a key that equal settings share; a grid repeats the very same objects."""
    return frozenset(
        (name, value if isinstance(value, str | Real) else id(value), type(value))
        for name, value in settings.items()
    )


def _or_least(score: float) -> float:
    return -np.inf if np.isnan(score) else score
