"""A prepared fit, which can be run on samples of any size.

Under a tolerance, a Pipeline's transformers learn from all of the plan's rows, and
everything else sees only the classifier and their output. `Plan.finish` puts the
Pipeline together again.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.calibrators import METHODS
from .._core.draws import Randomness, new_seed
from .._data.data import Data, Subset
from .._data.labels import FEW_ROWS
from .._data.rows import spread, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints, Table
from .._model import Model, Predictor, all_members, make_model, mean_beta
from .._predict import LOG_ODDS_ROWS, gives_log_odds
from .._samplers.sample import Sample
from .._wrapped.base import Base
from .._wrapped.policy import can_overfit
from .._wrapped.traits import is_pairwise, seeded_copy
from .._wrapped.transformers import assemble, fit_transformers, shell_of
from .fit import Fitted
from .holdout import Holdout
from .learner import Learner
from .methods import Method, choose_method
from .options import Options
from .workers import Workers

# The rows to keep of each class, in the table or in any fold of it.
Size = Callable[[Subset], Ints]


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
    randomness: Randomness
    workers: Workers
    split_params: Arguments = field(default_factory=dict)  # such as `groups`
    own_pilot: Learner | None = None  # the user's, which reads X as it was given
    shared: Transformed | None = None  # by another plan with the same transformers

    @cached_property
    def holdout(self) -> Holdout:
        """The folds, which trials and calibrations share."""
        seed = new_seed(self.randomness.rng)
        return Holdout(self.data, self.options.cv, self.split_params, seed)

    @property
    def fits_every_fold(self) -> bool:
        """Whether the calibration is a named one."""
        return self.options.calibration in METHODS

    @property
    def table(self) -> Data:
        """The rows as the fitted model reads them, until `finish` is called."""
        return self.data if self.fits_every_fold else self.learner.data

    @property
    def may_bound_scores(self) -> bool:
        """Whether a calibration may level off, and so be no line in the log-odds.

        Trees and networks keep their scores in the range that they were trained on,
        more or less, unless a class has too few rows. Under a tolerance, the sample is
        made to hold the outlying rows to which a linear model would give extreme ones.
        """
        if self.data.labels.counts.min() < min(FEW_ROWS, self.data.n_events):
            return True
        return self.options.tolerance is None and not can_overfit(self.base.adapter)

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
        """How the samples are drawn."""
        steps, data = self.transformed
        base = self.base.behind(steps) if self.unwraps else self.base
        kind, learner, levels = choose_method(self.options, base, data)
        options, pilot = self.options, self.own_pilot
        return Method(
            kind, learner, options, self.randomness, self.workers, pilot, levels
        )

    @cached_property
    def learner(self) -> Learner:
        """The classifier with its table, and the way in which it is corrected."""
        by_formula = self.options.correct_in == "predict" and self.data.upstream is None
        if by_formula and self.options.tolerance is None:
            return Learner(self.base, self.data)
        return self.method.learner

    def within(self, subset: Subset) -> "Plan":
        """Return an uncalibrated plan for a table that holds only these rows."""
        rows, pilot = subset.rows(), self.own_pilot
        groups = self.split_params.get("groups")
        return replace(
            self,
            options=replace(self.options, calibration=None, cv=None),
            base=self.base.take(rows),
            data=self.data.take(rows),
            split_params={} if groups is None else {"groups": take_rows(groups, rows)},
            own_pilot=pilot and Learner(pilot.base.take(rows), pilot.data.take(rows)),
        )

    def finish(self, fitted: Fitted) -> Model:
        """Return a model that predicts on rows like those that the plan was given."""
        # For a named calibration, `fit_apart` has done this.
        if self.unwraps and not self.fits_every_fold:
            put_together(fitted.predictor, self.base.estimator, self.transformed.steps)
        return fitted.model

    def draw(self, subsets: list[Subset], size: Size) -> Iterable[Sample]:
        """Return `n_estimators` samples for each subset in turn."""
        sizes = [size(subset) for subset in subsets]
        return self.method.draw(subsets, sizes, self.options.n_estimators)

    def fit(self, samples: Iterable[Sample]) -> Fitted:
        """Fit a clone of the base on each of `n_estimators` samples."""
        (fitted,) = self.fit_members(samples)
        self.record_log_odds([fitted])
        return fitted

    def some_rows_of(self, fitted: Fitted) -> Table:
        """Return a few of a model's training rows, on which to try its methods."""
        rows = fitted.sample.rows
        return take_rows(self.table.X, rows[spread(len(rows), LOG_ODDS_ROWS)])

    def record_log_odds(self, fitted: list[Fitted]) -> None:
        """Note in each member whether its raw scores are its log-odds.

        The members share one calibrator, so either all are read as log-odds or none is.
        An average of several draws has no log-odds of its own.
        """
        members = [member for each in fitted for member in all_members(each.model)]
        if len(members) == len(fitted):
            X = self.some_rows_of(fitted[-1])
            verdict = all(gives_log_odds(member, X) for member in members)
            for member in members:
                member["log_odds"] = verdict

    def fit_members(
        self,
        samples: Iterable[Sample],
        n_subsets: int = 1,
        role: str = "member",
        learner: Learner | None = None,
    ) -> list[Fitted]:
        """Fit the samples of several subsets, and return each subset's average."""
        learner, n_draws = learner or self.learner, self.options.n_estimators
        seeds = self.randomness.seeds(n_subsets * n_draws)
        # One at a time, since a sampler that makes rows can make more than X has.
        draws = self.workers.fit(role, map(learner.new_fit, samples, seeds), len(seeds))
        for note in draws[0].notes if role == "member" else []:
            self.workers.progress.note(note)
        if n_draws == 1:
            return draws
        groups = (draws[i : i + n_draws] for i in range(0, len(draws), n_draws))
        return [_average(group, learner.corrects_in_fit) for group in groups]

    def fit_apart(self, subset: Subset, size: Size, role: str = "member") -> Fitted:
        """Fit a whole Pipeline, whose transformers see no row outside the subset."""
        plan = self if subset.n_rows == self.data.n_rows else self.within(subset)
        (fitted,) = plan.fit_members(plan.draw([plan.learner.whole], size), role=role)
        put_together(fitted.predictor, plan.base.estimator, plan.transformed.steps)
        rows = subset.rows()
        for member in all_members(fitted.model):
            member["rows"] = rows[member["rows"]]
        samples = [replace(each, rows=rows[each.rows]) for each in fitted.samples]
        return replace(fitted, samples=samples)


def put_together(
    predictor: Predictor, pipeline: Estimator, steps: list[Estimator]
) -> None:
    """Put each fitted classifier back into a copy of its Pipeline, in place."""
    guide = predictor["guide"]
    for member in predictor["members"] + ([guide["pilot"]] if guide else []):
        member["estimator"] = assemble(pipeline, iter(steps), member["estimator"])


def at_beta(beta: Floats) -> Size:
    """Return the size that keeps these shares of the classes."""
    return lambda subset: np.rint(beta * subset.counts).clip(1).astype(np.intp)


def _average(draws: list[Fitted], corrects_in_fit: bool) -> Fitted:
    """Join members that were sampled alike, so that their scores are averaged."""
    first, members = draws[0].predictor, [draw.member for draw in draws]
    beta = first["correction"] if corrects_in_fit else mean_beta(members)
    predictor = Predictor(members=members, correction=beta, guide=first["guide"])
    return Fitted(make_model([predictor]), [draw.sample for draw in draws])
