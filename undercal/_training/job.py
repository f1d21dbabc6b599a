"""One fit of the estimator. Members, pilots, trials and candidates are all jobs."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._data import Arguments, Estimator, Floats, Ints, Table
from .._data.containers import (
    N_PROBE_ROWS,
    pandas_levels,
    some_rows,
    take_kernel,
    take_rows,
)
from .._data.table import Data, own_beta
from .._model.records import Model, Predictor, make_member
from .._wrapped.adapter import Adapter, adapter_for
from .._wrapped.arguments import set_argument
from .._wrapped.calls import as_logs, call, copy_if_at_risk, own_code
from .._wrapped.traits import fit_arguments, is_pairwise
from .._wrapped.transformers import (
    apply_transformers,
    assemble,
    fit_transformers,
    inner_arguments,
    removable_wrappers,
)
from .._wrapped.wrappers import argument_path, final_step, transformers_of
from .base import EstimatorSpec
from .continuation import with_right_level
from .progress import Progress
from .sample import Sample
from .solver import start_from, tighten_tolerance
from .validation import Validation, final_arguments, suited_to


@dataclass(frozen=True)
class Fitted:
    """A fitted model, with the samples that its members were trained on."""

    model: Model
    samples: list[Sample]
    evidence: Arguments = field(default_factory=dict)  # entries of `report_`
    size_search: Arguments = field(default_factory=dict)  # `trials_` and the loss


class Stages(NamedTuple):
    """Where a booster is watched as it grows; see `Adapter.fit_in_stages`."""

    rounds: list[int]
    X: Table  # held-out rows
    is_done: Callable[[int, Floats], bool]  # it gets the rounds, and the rows' logs


class Job:
    """A fit that is ready to run. It is sent to a worker, so it holds no other rows."""

    def __init__(
        self,
        estimator: Estimator,
        base: EstimatorSpec,
        data: Data,
        sample: Sample,
        beta: Floats,
    ) -> None:
        """Cut out a sample's rows. `beta` holds the keep rates for the formula."""
        rows, self.sample, self.beta = sample.rows, sample, beta
        self.estimator, self.method, self.n_rows = estimator, base.method, data.n_rows
        self.classes, self.codes = data.classes, data.codes[rows]
        # A sampler object may repeat rows, so their number alone would not tell.
        is_whole = len(rows) == data.n_rows and bool((np.diff(rows) > 0).all())
        per_row = base.per_row + ["sample_beta"] * (data.upstream is not None)
        if sample.synthetic and per_row:
            raise ValueError(
                f"The sampler makes new rows, which have no {per_row[0]}. Leave that "
                "argument out, or use a sampler that only selects rows."
            )
        if sample.synthetic:
            self.X, self.y = sample.synthetic
        else:
            self.X = (
                copy_if_at_risk(estimator, data.X)
                if is_whole
                else _cut(estimator, data, rows)
            )
            self.y = data.labels.only(rows).as_given()
        self.params = dict((base if is_whole else base.take(rows)).params)
        if base.method != "fit" and "classes" in fit_arguments(estimator, base.method):
            self.params["classes"] = data.classes
        self.intercepts: Floats | None = None  # that the fitted scores will lack
        self.has_offsets = False
        self.may_misread_levels = (
            base.has_reachable_trees and base.adapter.misreads_levels(self.X)
        )
        self.stages: Stages | None = None
        self.earlier: tuple[object, Table] | None = None  # with a few rows to try it on

    def correct(
        self,
        base: EstimatorSpec,
        data: Data,
        weights: Floats,
        offset_rates: Floats | None,
    ) -> str | None:
        """Train with these weights, and undo the (n, k) rates by offsets or a shift.

        Validation sets and an earlier model are moved to the scale of training. The
        result is a note on anything that had to be inferred.
        """
        adapter, sample, self.weights = base.adapter, self.sample, weights
        own = 1 if data.weights is None else data.weights[sample.rows]
        if np.any(weights != own):
            self._set("sample_weight", weights)
            if adapter.is_solved_logistic:
                model = final_step(self.estimator)
                tighten_tolerance(model, np.bincount(self.codes, weights).astype(float))
                if sample.start is not None:
                    start_from(model, sample.start, self.X, self.y, weights)
        pending = np.ones(len(self.beta))  # the rates that a shift will undo afterwards
        if base.takes_offsets and (
            offset_rates is not None or data.offsets is not None
        ):
            given = None if data.offsets is None else data.offsets[sample.rows]
            self._start_from_offsets(adapter, given, offset_rates)
        elif offset_rates is not None:
            pending, self.intercepts = offset_rates[0], -np.log(offset_rates[0])
        steps: list[Estimator] = []
        if base.runs_transformers:
            path = argument_path(self.estimator)
            steps, _ = fit_transformers(path, self.X, self.y, self.params)
        if base.validation:
            lacking = pending if sample.guide else pending * self.beta
            sets = suited_to(base.validation, data, sample, lacking)
            self._validate(adapter, sets.after(steps) if sets.needs_transform else sets)
        if base.earlier_model is not None and sample.guide:
            raise ValueError(
                f"{adapter.resume_argument} was not trained under this pilot's keep "
                "rates, so the correction would not fit its trees. Set "
                "correct_in='fit'."
            )
        if sample.synthetic or not base.can_move_earlier_model:
            return None
        # The earlier model's log-odds are moved to the scale of these rows.
        shift = np.log(pending * (self.beta if base.continues_undercal else 1))
        earlier = adapter.shift_earlier(base.earlier_model, adapter.to_scores(shift))
        X, note = apply_transformers(steps, self.X), None
        if data.offsets is None:
            earlier, note = with_right_level(adapter, earlier, X, self.codes, weights)
        self._set(adapter.resume_argument, earlier)
        self.earlier = earlier, some_rows(X, N_PROBE_ROWS)
        return note

    def run(self) -> Fitted:
        """Fit the estimator in place."""
        model, sample = self.estimator, self.sample
        if self.stages:
            model = self._fit_in_stages(*self.stages)
        else:
            call(getattr(model, self.method), self.X, self.y, **self.params)
        if sample.start is not None and "warm_start" in vars(model):
            model.set_params(warm_start=False)
        member = make_member(model, self.classes, sample.beta, sample.rows, self.n_rows)
        if self.may_misread_levels:
            row = apply_transformers(transformers_of(model), some_rows(self.X, 1))
            if adapter_for(final_step(model)).misreads_levels(row):
                member = replace(member, levels=pandas_levels(row))
        if self.earlier:
            adapter_for(final_step(model)).check_continued(*self.earlier)
        if self.intercepts is not None:
            if member.class_order:
                raise ValueError(
                    f"The estimator orders the classes as {list(model.classes_)}, so "
                    "the correction in training would reach the wrong ones. Leave "
                    "their order at its default, or use integer labels."
                )
            lacking = self.intercepts
            if self.has_offsets:
                adapter = adapter_for(final_step(model))
                lacking = lacking - adapter.intercepts_after_offsets(len(lacking))
            member = replace(member, intercepts=lacking if np.ptp(lacking) else None)
        samples = [replace(sample, synthetic=None)]  # too large to keep
        return Fitted(Model([Predictor([member], self.beta, sample.guide)]), samples)

    def _fit_in_stages(
        self, rounds: list[int], held_out: Table, is_done: Callable[[int, Floats], bool]
    ) -> Estimator:
        path, steps, X = removable_wrappers(self.estimator), list[Estimator](), self.X
        if path[1:]:
            steps, X = fit_transformers(path, X, self.y, self.params)
        params = inner_arguments(path, self.params)
        booster = call(
            adapter_for(path[-1].part).fit_in_stages,
            lambda booster, **more: booster.fit(X, self.y, **params | more),
            apply_transformers(steps, held_out),
            rounds,
            own_code()(lambda n_rounds, scores: is_done(n_rounds, as_logs(scores))),
        )
        return assemble(self.estimator, iter(steps), booster)

    def copy_callbacks(self) -> None:
        """Use copies, or fits would share state such as the best round."""
        for key, value in self.params.items():
            is_listed = isinstance(value, list | tuple) and value and callable(value[0])
            if is_listed or key.endswith("callbacks"):
                self.params[key] = deepcopy(value)

    def _set(self, name: str | None, value: object) -> None:
        set_argument(self.estimator, self.params, name or "", value)

    def _start_from_offsets(
        self, adapter: Adapter, given: Floats | None, beta: Floats | None
    ) -> None:
        # The user's offsets replace the intercept, so prediction must not add one.
        self.intercepts, self.has_offsets = np.zeros(len(self.beta)), True
        if beta is None:
            return
        if given is None:  # start from the class shares, as a fit on all rows does
            represented = self.weights / own_beta(beta, self.codes)
            totals = np.bincount(self.codes, represented, len(self.beta))
            given = self.intercepts = np.log(np.maximum(totals / totals.sum(), 1e-12))
        scores = adapter.to_scores(given + np.log(beta))
        self._set(adapter.offset_argument, np.ascontiguousarray(scores))

    def _validate(self, adapter: Adapter, validation: Validation) -> None:
        """Put these sets in place of the user's. They start where training does."""
        sets, start = list(validation.sets), self.intercepts
        for place, each in enumerate(sets):
            if self.has_offsets and start is not None and start.any():
                offsets = adapter.to_scores(np.tile(start, (each.n_rows, 1)))
                sets[place] = replace(each, offsets=offsets)
        given = final_arguments(self.estimator, self.params)
        changed = adapter.validation_arguments(validation.convention, sets, given)
        for name, value in changed.items():
            self._set(name, value)


def _cut(estimator: Estimator, data: Data, rows: Ints) -> Table:
    if not is_pairwise(estimator):
        return take_rows(data.X, rows)
    if np.shape(data.X) != (data.n_rows, data.n_rows):
        raise ValueError(
            "A precomputed kernel must be a square matrix, with one column per "
            f"training row; got shape {np.shape(data.X)}."
        )
    return take_kernel(data.X, rows, rows)


def run_job(job: Job, title: str, task: Progress) -> Fitted:
    """Run a job, and report it. Callbacks do not hear the steps inside a trial."""
    start, is_heard = time.perf_counter(), title.startswith(("member", "pilot"))
    with task.running(inner=job.estimator if is_heard else None, X=job.X, y=job.y):
        fitted = job.run()
    seconds = time.perf_counter() - start
    task.log(f"fitted {title} on {len(job.y):,} rows in {seconds:.2f} s")
    return fitted
