"""What the two estimators that draw samples share, and what a search needs of them."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._compat import CallbackSupportMixin, callback_context
from .._correction import correct
from .._data import Arguments, Classes, Estimator, Ints, Seed, Table
from .._data.table import Data, refuse_rebalancing_weights
from .._evaluation.holdout import Holdout
from .._model.records import Model, Stream, inner_beta, mean_beta
from .._numerics.draws import make_rng, new_seed
from .._training.base import EstimatorSpec, open_base, without_class_weights
from .._training.job import Fitted
from .._training.plan import Options, Plan
from .._training.progress import Progress
from .._training.trainer import Task, Trainer
from .._training.validation import with_sampling
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.clones import fresh_copy
from .classifier import (
    CorrectedClassifier,
    Population,
    route_arguments,
    upstream_of,
    with_correction_inside,
)
from .options import check_base, check_class_count
from .report import make_report


# The mixin comes last, or its routing of metadata would hide ours.
class SamplingClassifier(CorrectedClassifier, CallbackSupportMixin):
    """The parent of the sampling estimators, and the options that Auto lacks."""

    sampler: str | Estimator = "uniform"
    pilot: Estimator | None = None
    correct_in = "predict"
    n_estimators = 1
    ensemble = False
    self_check = True
    tolerance: float | None
    n_jobs: int | None
    random_state: Seed
    verbose: int

    @property
    def estimators_(self) -> list[Estimator]:
        """The fitted members, fold by fold."""
        return [member.estimator for member in self._members()]

    @property
    def estimators_samples_(self) -> list[Ints]:
        """Each member's row positions, ascending."""
        rows = [each.rows for each in self._members() if each.rows is not None]
        if not rows:
            raise AttributeError("partial_fit keeps no record of the rows it drew.")
        return rows

    @property
    def sample_indices_(self) -> Ints:
        """The row positions of the only member, ascending."""
        self._only_member("sample_indices_", "estimators_samples_")
        return self.estimators_samples_[0]

    def _base(self) -> Estimator:
        return base_of(self)

    def _options(self) -> Options:
        """Return the parameters that decide the plan."""
        return Options(
            sampler=self.sampler,
            correct_in=self.correct_in,
            has_own_pilot=self.sampler == "guided" and self.pilot is not None,
            n_draws=self.n_estimators,
            tolerance=self.tolerance,
            calibration=self.calibration,
            ensemble=self.ensemble,
            self_check=self.self_check,
            is_seeded=self.random_state is not None,
        )

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        is_guided, has_tolerance = self.sampler == "guided", self.tolerance is not None
        is_plain = not (is_guided or self.calibration or has_tolerance)
        check_class_count(len(classes), is_plain)
        check_base(self._base(), self.calibration, len(classes))

    def _progress(self) -> Progress:
        return Progress(self.verbose, self.n_jobs, callback_context(self), self)

    def _keep(self, trainer: Trainer, X: Table, fitted: Fitted) -> None:
        """Write the report, make any edit that the plan asks for, and store it all."""
        data, model, progress = trainer.data, fitted.model, trainer.progress
        n_kept = data.labels.count(data.codes[fitted.samples[0].rows])
        if not trainer.plan.has_known_rates:  # the sampler may have made rows
            n_kept = np.rint(mean_beta(model.members) * data.counts).astype(int)
        report = make_report(
            self._base(),
            model,
            data.classes,
            evidence=fitted.evidence,
            n_rows=data.counts,
            n_kept=n_kept,
        )
        if trainer.plan.corrects_in_fit:
            model = with_correction_inside(fitted, X, progress)
        self._store(
            model,
            X,
            population_of(data),
            report_=report | {"notes": list(progress.notes)},
            _stream=Stream(data.population, data.majority),
            **self._plan_attributes(trainer.plan, model),
            **fitted.size_search,
        )

    def _plan_attributes(self, plan: Plan, model: Model) -> Arguments:
        """Return any fitted attributes that show what the plan chose."""
        return {}

    def _store(
        self, model: Model, X: Table, population: Population, **attributes: object
    ) -> None:
        if (inner := inner_beta(model)) is not None and population.prior is not None:
            population = population._replace(
                prior=correct(population.prior[None], inner)[0]
            )
        super()._store(model, X, population, **attributes)


def open_task(
    model: SamplingClassifier,
    data: Data,
    weights: Any,
    params: Arguments,
    progress: Progress,
) -> tuple[Task, Holdout]:
    """Read the arguments of `fit`, and adapt a copy of the base. Nothing is trained."""
    options = model._options()
    routed = route_arguments(model, data.n_rows, weights, params)
    base, data = open_base(model._base(), routed["estimator"], data)
    refuse_rebalancing_weights(data)
    # On all rows no sample does the job of class weights, which such settings rely on.
    gets_all_rows = options.tolerance == 0 or (
        options.tolerance and base.needs_all_rows()
    )
    if options.calibration == "auto" and not gets_all_rows:
        weighted, base = base, without_class_weights(base, data.labels)
        if base is not weighted:
            progress.note("The sample does the job of class weights.")
    if options.tolerance:
        base = base.with_defaults_for(data.counts)
    if sets := base.validation:
        sets = replace(sets, keeps_shares=options.tolerance == 0)
        # Offsets of the user's come with further ones for each set, which stay whole.
        if options.sampler == "auto" and data.offsets is None:
            sets = with_sampling(sets, base.adapter.params, base.final_arguments)
        base = replace(base, validation=sets)

    rng = make_rng(model.random_state)
    holdout = Holdout(data, model.cv, routed["splitter"], new_seed(rng))
    task = Task(base, data, options, rng, progress)
    if options.has_own_pilot:
        pilot, table = _open_pilot(model.pilot, routed.get("pilot"), data)
        task = replace(task, pilot=replace(task, base=pilot, data=table))
    return task, holdout


def _open_pilot(
    pilot: Any, params: Arguments | None, data: Data
) -> tuple[EstimatorSpec, Data]:
    """Copy the user's pilot. Without metadata routing, it gets any weights."""
    pilot = fresh_copy(pilot)
    if params is None:
        params = {}
        if data.weights is not None and takes_weights(pilot) and not routing_enabled():
            set_argument(pilot, params, "sample_weight", data.weights)
    return open_base(pilot, params, data)


def base_of(model: SamplingClassifier) -> Estimator:
    """Return the user's estimator, or the default one."""
    return LogisticRegression() if model.estimator is None else model.estimator


def population_of(data: Data) -> Population:
    """Return what a fitted estimator keeps of this table."""
    return Population(data.classes, data.majority, data.prior, upstream_of(data))


def as_estimator(
    template: SamplingClassifier,
    model: Model,
    X: Table,
    population: Population,
    plan: Plan,
) -> SamplingClassifier:
    """Return a copy of an estimator that predicts by this model, for a scorer."""
    fitted = copy(template)
    fitted._store(model, X, population, **template._plan_attributes(plan, model))
    return fitted
