"""A prepared fit, and the way to run it at a given size.

`fit`, the trials of the size search, the race and the sampling curve all train through
a `Plan`. Under a tolerance, a Pipeline's transformers learn from all of the plan's
rows, and everything else sees only the classifier and their output. `Plan.finish` puts
the Pipeline together again.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.data import Data
from ..._data.rows import spread, take_rows
from ..._data.types import Arguments, Estimator, Floats, Ints, Table
from ..._fitted.model import Model, Predictor, make_model
from ..._fitted.predict import LOG_ODDS_ROWS, gives_log_odds
from ..._sample.draws import Randomness
from ..._sample.evaluation import EvaluationSet
from ..._sample.sample import Sample, Split, Subset
from ..._wrapped.base import Base
from ..._wrapped.policy import PILOT_DEPTH, is_unregularised
from ..._wrapped.traits import is_pairwise, learns_from_labels, seeded_copy
from ..._wrapped.transformers import assemble, fit_transformers, shell_of
from .calibration import calibrate_folds
from .learner import FittedSample, Learner, average_draws
from .method import Method, choose_method
from .options import Options
from .samplers import Samplers
from .workers import Workers

# The rows to keep of each class, in the table or in any fold of it.
Size = Callable[[Subset], Ints]


@dataclass(frozen=True)
class FitResult:
    """A model, and its first member with the sample that it was trained on."""

    model: Model
    first: FittedSample
    # Trials suggest that a calibration would not improve it.
    seems_calibrated: bool = False
    # The trials had too few of its events to tell. Fewer events are easier to overfit.
    outgrew_trials: bool = False
    # A trial that is like the model, but for the rows that it held out.
    like_trial: tuple[FittedSample, Split] | None = None

    @classmethod
    def of(cls, fitted: FittedSample, X: Table) -> "FitResult":
        """Return the model of one fit on rows of X."""
        _record_log_odds([fitted], X)
        return cls(make_model([fitted.predictor]), fitted)


class Transformed(NamedTuple):
    """A Pipeline's fitted transformers, and the table with their output as X."""

    steps: list[Estimator]
    data: Data


@dataclass(frozen=True)
class Plan:
    """All that a fit needs but the size of its sample. Making one trains nothing."""

    options: Options
    base: Base
    data: Data
    split_params: Arguments  # for the splitter, such as `groups`
    own_pilot: Learner | None  # the user's, which reads X as it was given
    # With calibration: each fold's training rows, and rows that are held out from them.
    folds: list[tuple[Subset, EvaluationSet]]
    randomness: Randomness
    workers: Workers
    shared: Transformed | None = None  # by another plan with the same transformers

    @property
    def groups(self) -> Table:
        """The groups of rows that must not be split, or None."""
        return self.split_params.get("groups")

    @property
    def may_bound_scores(self) -> bool:
        """Whether a calibration may level off, and so be no line in the log-odds.

        Trees bound their own scores. Under a tolerance, the draw or the size sees to
        outlying rows.
        """
        return self.options.tolerance is None and not self.base.adapter.has_trees

    @cached_property
    def unwraps(self) -> bool:
        """Whether the classifier is taken out of its Pipeline or threshold."""
        # A pilot that is part of each prediction must read the same X as the base.
        keeps_own_pilot = self.own_pilot and self.options.correct_in == "predict"
        return (
            self.options.tolerance is not None
            and len(shell_of(self.base.estimator)) > 1
            and not (keeps_own_pilot or is_pairwise(self.base.estimator))
        )

    @property
    def has_transformers(self) -> bool:
        """Whether the classifier then gets another table than X."""
        path = shell_of(self.base.estimator)
        return self.unwraps and any(link.transformers for link in path)

    @cached_property
    def transformed(self) -> Transformed:
        """The table as the classifier gets it."""
        if self.shared or not self.has_transformers:
            return self.shared or Transformed([], self.data)
        # A copy, so that the draws are the same with the transformers outside.
        data, (seed,) = self.data, deepcopy(self.randomness).seeds(1)
        path = shell_of(seeded_copy(self.base.estimator, seed))
        y = data.labels.take(np.arange(data.n_rows))
        steps, X = fit_transformers(path, data.X, y, self.base.params)
        return Transformed(steps, replace(data, X=X))

    @cached_property
    def method(self) -> Method:
        """How the classifier is trained."""
        steps, data = self.transformed
        base = self.base.behind(steps) if self.unwraps else self.base
        return choose_method(self.options, base, data)

    @property
    def learner(self) -> Learner:
        """The classifier with its table."""
        return self.method.learner

    @property
    def has_pilot(self) -> bool:
        """Whether a pilot guides the draws."""
        return self.options.sampler == "guided" and self.method.steering is None

    @property
    def expects_overconfidence(self) -> bool:
        """Whether the base will probably need the calibration that it may get."""
        adapter = self.learner.base.adapter
        return self.options.calibration == "auto" and is_unregularised(adapter)

    @cached_property
    def samplers(self) -> Samplers:
        """The samplers, which remember their pilots."""
        pilot = (self.own_pilot or self._default_pilot()) if self.has_pilot else None
        return Samplers(self.options, self.method, pilot, self.randomness, self.workers)

    def within(self, subset: Subset) -> "Plan":
        """Return an uncalibrated plan for a table that holds only these rows."""
        rows, pilot, groups = subset.rows(), self.own_pilot, self.groups
        return replace(
            self,
            options=replace(self.options, calibration=None),
            base=self.base.take(rows),
            data=self.data.take(rows),
            split_params={} if groups is None else {"groups": take_rows(groups, rows)},
            own_pilot=pilot and Learner(pilot.base.take(rows), pilot.data.take(rows)),
            folds=[],
        )

    def given_size(self, subset: Subset) -> Ints:
        """Return the size that `sampling_strategy` or `beta` sets."""
        return self.options.sizes(self.data.labels.classes, subset)

    def fit_at(self, size: Size) -> FitResult:
        """Draw the samples, fit the members, and calibrate them on any folds."""
        options, whole = self.options, self.learner.whole
        if options.calibration is None or not self.folds:
            return FitResult.of(self._train([whole], size)[0], self.learner.data.X)

        # Unless the folds' models are kept, the final one learns from all the rows.
        subsets = [train for train, _ in self.folds] + [whole] * (not options.ensemble)
        if self.unwraps:
            trained = [self._train_apart(subset, size) for subset in subsets]
        else:
            trained = self._train(subsets, size)
        on_folds = trained[: len(self.folds)]
        final = None if options.ensemble else trained[-1]
        if final:
            _record_log_odds(trained, self.data.X)
        held_out, rng = [rows for _, rows in self.folds], self.randomness.rng
        calibrator = calibrate_folds(
            options.calibration,
            on_folds,
            held_out,
            final,
            self.may_bound_scores,
            rng,
            self.workers,
        )
        kept = [final] if final else on_folds
        model = make_model([each.predictor for each in kept], calibrator)
        return FitResult(model, kept[0])

    def fit_on_fold(self, train: Subset, size: Size) -> tuple[FittedSample, Data]:
        """Fit a model like the final one, unseen by the user's callbacks and logs.

        It is returned with the table in the form in which it reads the rows.
        """
        if self.unwraps and learns_from_labels(self.base.estimator):
            quiet = replace(self, base=self.base.as_trial())
            fitted, data = quiet._train_apart(train, size, "fold fit"), self.data
        else:
            learner = self.learner.for_trials()
            (fitted,), data = (
                self._train([train], size, "fold fit", learner),
                learner.data,
            )
        _record_log_odds([fitted], data.X)
        return fitted, data

    def finish(self, result: FitResult) -> Model:
        """Return a model that predicts on rows like those that the plan was given."""
        if not self.folds:  # with folds, `fit_at` has put the Pipelines together
            self._put_together(result.first.predictor)
        return result.model

    def _train(
        self,
        subsets: list[Subset],
        size: Size,
        role: str = "member",
        learner: Learner | None = None,
    ) -> list[FittedSample]:
        """Fit `n_estimators` members on each subset, and return their averages."""
        learner, n_draws = learner or self.learner, self.options.n_estimators
        samples = self.samplers.draw(subsets, [size(each) for each in subsets], n_draws)
        seeds = self.randomness.seeds(len(subsets) * n_draws)
        # One at a time, since a sampler that makes rows can make more than X has.
        fits = map(learner.new_fit, samples, seeds)
        draws = self.workers.fit(role, fits, len(seeds))
        for draw in draws:
            self.workers.progress.report(draw.findings)
        return [
            average_draws(draws[start : start + n_draws], learner.corrects_in_fit)
            for start in range(0, len(draws), n_draws)
        ]

    def _train_apart(
        self, subset: Subset, size: Size, role: str = "member"
    ) -> FittedSample:
        """Train with transformers that have seen no row outside the subset."""
        plan = self if subset.n_rows == self.data.n_rows else self.within(subset)
        (fitted,), rows = plan._train([plan.learner.whole], size, role), subset.rows()
        plan._put_together(fitted.predictor)
        for member in fitted.predictor["members"]:
            member["rows"] = rows[member["rows"]]
        return replace(
            fitted, sample=replace(fitted.sample, rows=rows[fitted.sample.rows])
        )

    def _put_together(self, predictor: Predictor) -> None:
        if self.unwraps:
            put_together(predictor, self.base.estimator, self.transformed.steps)

    def _default_pilot(self) -> Learner:
        """Return a pilot like the base, which does not undo upstream downsampling."""
        base, data = self.learner.base, replace(self.learner.data, upstream=None)
        if not self.learner.corrects_in_fit:
            return Learner(base.as_pilot(shrink=False), data)
        base = base.as_trial().as_pilot(shrink=True)  # it is dropped after the draw
        if self.options.tolerance is not None:
            base = base.with_settings(base.adapter.depth_settings(PILOT_DEPTH))
        return Learner(base, data)


def put_together(
    predictor: Predictor, pipeline: Estimator, steps: list[Estimator]
) -> None:
    """Put each fitted classifier back into a copy of its Pipeline, in place."""
    guide = predictor["guide"]
    for member in predictor["members"] + ([guide["pilot"]] if guide else []):
        member["estimator"] = assemble(pipeline, iter(steps), member["estimator"])


def with_shares(shares: Floats) -> Size:
    """Return the size that keeps these shares of the classes."""
    return lambda subset: np.rint(shares * subset.counts).clip(1).astype(np.intp)


def fit_on_all_rows(learner: Learner, workers: Workers) -> FitResult:
    """Fit the base on X itself, and do not seed it. A frozen base stays as it is."""
    sample = Sample(np.arange(learner.data.n_rows), np.ones(len(learner.whole.counts)))
    (fitted,) = workers.fit("member", [learner.new_fit(sample, None)], 1)
    workers.progress.report(fitted.findings)
    fitted.member.update({"rows": None, "kernel_width": None})
    return FitResult.of(fitted, learner.data.X)


def _record_log_odds(fitted: list[FittedSample], X: Table) -> None:
    """Note in each member whether its raw scores are its log-odds.

    The members share one calibrator, so either all are read as log-odds or none is.
    An average of several draws has no log-odds of its own.
    """
    last = fitted[-1]
    if len(last.predictor["members"]) == 1:
        rows = last.sample.rows
        X = take_rows(X, rows[spread(len(rows), LOG_ODDS_ROWS)])
        verdict = all(gives_log_odds(each.member, X) for each in fitted)
        for each in fitted:
            each.member["log_odds"] = verdict
