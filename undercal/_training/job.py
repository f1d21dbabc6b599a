"""One fit of the estimator. Members, pilots, trials and candidates are all jobs."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_array

from .._core.logistic import fit_intercepts
from .._core.scores import STANDARD_ERRORS
from .._data import Arguments, Estimator, Floats, Ints, Table
from .._data.containers import (
    CHUNK_CELLS,
    GLANCE,
    pandas_levels,
    some_rows,
    take_kernel,
    take_rows,
)
from .._data.table import FAR_OFF, Data, own_beta
from .._model.records import Model, Predictor, make_member
from .._warnings import quiet_libraries
from .._wrapped.adapter import Adapter, adapter_for
from .._wrapped.arguments import set_argument
from .._wrapped.calls import as_logs, call, own_code, protect
from .._wrapped.traits import fit_arguments, fresh_copy, is_pairwise
from .._wrapped.transformers import (
    apply_transformers,
    assemble,
    fit_transformers,
    inner_arguments,
    shell_of,
)
from .._wrapped.wrappers import argument_path, final_step, transformers_of
from .base import Base
from .progress import Progress
from .sample import Sample
from .validation import Validation, final_arguments, suited_to

# A weighted logistic regression gets this `tol` for each unit of the rare class's
# share. One that is to imitate all rows gets this `max_iter`, for unscaled columns.
_TOL_PER_SHARE, _MOST_STEPS = 2e-4, 1000
_UNSCALED = 1000  # a value this large shows a column that was not scaled


@dataclass(frozen=True)
class Fitted:
    """A fitted model, with the samples that its members were trained on."""

    model: Model
    samples: list[Sample]
    evidence: Arguments = field(default_factory=dict)  # see `describe_calibration`


class Stages(NamedTuple):
    """Where a booster is watched as it grows; see `Adapter.fit_in_stages`."""

    rounds: list[int]
    X: Table  # held-out rows
    is_done: Callable[[int, Floats], bool]  # it gets the rounds, and the rows' logs


class Job:
    """A fit that is ready to run. It is sent to a worker, so it holds no other rows."""

    def __init__(
        self, estimator: Estimator, base: Base, data: Data, sample: Sample, left: Floats
    ) -> None:
        """Cut out a sample's rows. `left` holds the keep rates for the formula."""
        rows, self.sample, self.left = sample.rows, sample, left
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
                protect(estimator, data.X) if is_whole else _cut(estimator, data, rows)
            )
            self.y = data.labels.only(rows).as_given()
        self.params = dict((base if is_whole else base.take(rows)).params)
        if base.method != "fit" and "classes" in fit_arguments(estimator, base.method):
            self.params["classes"] = data.classes
        self.added_logs: Floats | None = None  # to the scores, after training
        self.has_offsets = False
        self.may_misread_levels = (
            base.has_reachable_trees and base.adapter.misreads_levels(self.X)
        )
        self.stages: Stages | None = None
        self.earlier: tuple[object, Table] | None = None  # with a few rows to try it on

    def correct(
        self, base: Base, data: Data, weights: Floats, beta: Floats | None
    ) -> str | None:
        """Train with these weights, and undo the (n, k) rates by offsets or a shift.

        Validation sets and an earlier model are moved to the scale of training. The
        result is a note on anything that had to be inferred.
        """
        adapter, sample, self.weights = base.adapter, self.sample, weights
        own = 1 if data.weights is None else data.weights[sample.rows]
        if np.any(weights != own):
            self._set("sample_weight", weights)
            if adapter.is_solved:
                self._solve_further()
        pending = np.ones(len(self.left))  # the rates that a shift will undo afterwards
        if base.takes_offsets and (beta is not None or data.offsets is not None):
            given = None if data.offsets is None else data.offsets[sample.rows]
            self._start_from_offsets(adapter, given, beta)
        elif beta is not None:
            pending, self.added_logs = beta[0], -np.log(beta[0])
        steps: list[Estimator] = []
        if base.runs_transformers:
            path = argument_path(self.estimator)
            steps, _ = fit_transformers(path, self.X, self.y, self.params)
        if base.validation:
            lacking = pending if sample.guide else pending * self.left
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
        known = 1 if base.earlier_beta is None else self.left / base.earlier_beta
        X = apply_transformers(steps, self.X)
        return self._continue(base, X, np.log(pending * known), data.offsets is None)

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
        if self.added_logs is not None:
            if member.class_order:
                raise ValueError(
                    f"The estimator orders the classes as {list(model.classes_)}, so "
                    "the correction in training would reach the wrong ones. Leave "
                    "their order at its default, or use integer labels."
                )
            lacking = self.added_logs
            if self.has_offsets:
                adapter = adapter_for(final_step(model))
                lacking = lacking - adapter.intercepts_after_offsets(len(lacking))
            member = replace(member, intercepts=lacking if np.ptp(lacking) else None)
        samples = [replace(sample, synthetic=None)]  # too large to keep
        return Fitted(Model([Predictor([member], self.left, sample.guide)]), samples)

    def _fit_in_stages(
        self, rounds: list[int], held_out: Table, is_done: Callable[[int, Floats], bool]
    ) -> Estimator:
        path, steps, X = shell_of(self.estimator), list[Estimator](), self.X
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

    def _solve_further(self) -> None:
        """Let a logistic regression reach its optimum under large weights.

        The gradient of the mean loss is of the order of the rare class's share from
        the start, so the default `tol` would end the fit before it has learnt much.
        """
        model, start = final_step(self.estimator), self.sample.start
        if model.tol == 1e-4:  # values that the user has chosen stay
            totals = np.bincount(self.codes, self.weights)
            tol = _TOL_PER_SHARE * float(totals.min() / totals.sum())
            # liblinear's is a share of the first gradient, which large values inflate.
            model.set_params(tol=tol / 1000 if model.solver == "liblinear" else tol)
        if start is not None and model.max_iter == 100:
            model.set_params(max_iter=_MOST_STEPS)
        if start is not None and "warm_start" in vars(model):
            start = self._solved_if_unscaled(model) or start
            model.set_params(warm_start=True)
            vars(model).update(coef_=start[0].copy(), intercept_=start[1].copy())

    def _solved_if_unscaled(self, model: Estimator) -> tuple[Floats, Floats] | None:
        """Find the optimum by Newton's method, where a column has large values.

        The default solver then takes its slow progress for convergence, and stops.
        """
        if model.solver != "lbfgs":
            return None
        X = call(check_array, self.X, accept_sparse="csr", dtype=np.float64)
        if max(X.max(), -X.min()) < _UNSCALED:
            return None
        solver = "newton-cholesky" if X.shape[1] ** 2 <= CHUNK_CELLS else "newton-cg"
        newton = fresh_copy(model).set_params(solver=solver, verbose=0)
        with quiet_libraries():
            call(newton.fit, X, self.y, sample_weight=self.weights)
        return newton.coef_, newton.intercept_

    def _start_from_offsets(
        self, adapter: Adapter, given: Floats | None, beta: Floats | None
    ) -> None:
        # The user's offsets replace the intercept, so prediction must not add one.
        self.added_logs, self.has_offsets = np.zeros(len(self.left)), True
        if beta is None:
            return
        if given is None:  # start from the class shares, as a fit on all rows does
            represented = self.weights / own_beta(beta, self.codes)
            totals = np.bincount(self.codes, represented, len(self.left))
            given = self.added_logs = np.log(np.maximum(totals / totals.sum(), 1e-12))
        scores = adapter.to_scores(given + np.log(beta))
        self._set(adapter.offset_argument, np.ascontiguousarray(scores))

    def _validate(self, adapter: Adapter, validation: Validation) -> None:
        """Put these sets in place of the user's. They start where training does."""
        sets, start = list(validation.sets), self.added_logs
        for place, each in enumerate(sets):
            if self.has_offsets and start is not None and start.any():
                offsets = adapter.to_scores(np.tile(start, (each.n_rows, 1)))
                sets[place] = replace(each, offsets=offsets)
        given = final_arguments(self.estimator, self.params)
        changed = adapter.validation_arguments(validation.convention, sets, given)
        for name, value in changed.items():
            self._set(name, value)

    def _continue(self, base: Base, X: Table, shift: Floats, tests: bool) -> str | None:
        """Move the earlier model's log-odds by `shift`, to the scale of the rows X.

        If it then predicts a clearly wrong number of events, as one that was trained at
        another keep rate does, it is moved further. New trees make up a small gap.
        """
        adapter, note = base.adapter, None
        earlier = adapter.shift_earlier(base.earlier_model, adapter.to_scores(shift))
        logs = as_logs(adapter.earlier_scores(earlier, X))
        gap = np.ptp(more := fit_intercepts(logs, self.codes, self.weights))
        by_chance = STANDARD_ERRORS / np.sqrt(np.bincount(self.codes).min())
        if tests and gap > max(np.log(FAR_OFF), by_chance):
            earlier = adapter.shift_earlier(earlier, adapter.to_scores(more))
            note = (
                f"The earlier model's odds were off by a factor of {np.exp(gap):.2g} "
                "on these rows, so its intercept was moved to match."
            )
        self._set(adapter.resume_argument, earlier)
        self.earlier = earlier, some_rows(X, GLANCE)
        return note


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
