"""Train the estimator once, with any weights, offsets and validation sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import entropy

from .._data.data import own_rates
from .._data.types import Arguments, Classes, Estimator, Floats, Ints, Table
from .._warnings import Finding, quiet_libraries
from .adapter import Adapter, ValidationSet
from .adapters import adapter_for
from .arguments import get_argument, key_for, set_argument
from .continuation import check_transformers, join_trees, measure_shift
from .convergence import remaining_loss
from .errors import call
from .scores import as_logs
from .traits import fit_arguments
from .transformers import apply_transformers, fit_transformers
from .validation import Validation, final_arguments
from .walk import argument_path, final_step

# A solver goes on if it could still save this share of the class shares' log loss. It
# then gets this many times the iterations, and this share of its tolerance.
_UNSAVED_SHARE, _MORE_ITERATIONS, _FINER = 1e-4, 10, 1e-4


@dataclass(frozen=True)
class Job:
    """All that one fit needs. It is sent to a worker, so it holds no other rows."""

    estimator: Estimator
    X: Table
    y: Table
    codes: Ints
    classes: Classes
    params: Arguments
    weights: Floats | None = None  # they replace any weights in `params`
    rates: Floats | None = None  # (n, k) keep rates, to be undone by offsets
    validation: Validation | None = None  # with the weights that suit this fit
    earlier: object = None  # a model whose boosting is continued
    # Without this, `rates` are constant and are undone by a shift after training, and
    # the library continues an earlier model in its own way.
    takes_offsets: bool = False
    method: str = "fit"
    start: Estimator | None = None  # a fitted clone, at whose solution a solver begins

    @property
    def adapter(self) -> Adapter:
        """The adapter for the final step's library."""
        return adapter_for(final_step(self.estimator))


@dataclass(frozen=True)
class _Start:
    """The log-odds that boosting starts from, before the offsets of the keep rates."""

    logs: Floats  # (n, k)
    intercepts: Floats | None  # their constant part; None if the user gave the log-odds
    earlier: object = None  # the model that gives the rest, if any


def train(job: Job) -> tuple[list[Finding], float]:
    """Fit the job's estimator in place, so that it predicts without any offsets.

    Return what had to be inferred, and the loss that a solver has left unsaved.
    """
    estimator, adapter, params = job.estimator, job.adapter, dict(job.params)
    if job.weights is not None:
        set_argument(estimator, params, "sample_weight", job.weights)
        totals = np.bincount(job.codes, job.weights)
        adapter.prepare_for_weights(totals.min() / totals.sum())
    if job.method == "partial_fit" and "classes" in fit_arguments(
        estimator, job.method
    ):
        params["classes"] = job.classes

    sets = job.validation.sets if job.validation else []
    needs_transform = job.validation is not None and job.validation.needs_transform
    transformers: list[Estimator] = []
    if needs_transform or job.earlier is not None:
        transformers, _ = fit_transformers(
            argument_path(estimator), job.X, job.y, params
        )
    if needs_transform:
        sets = [replace(s, X=apply_transformers(transformers, s.X)) for s in sets]

    start, findings = _find_start(job, params, transformers)
    if job.earlier is not None:
        findings += check_transformers(
            estimator, job.earlier, job.X, job.y, transformers
        )
    if start is not None and not job.takes_offsets:
        _shift_earlier_model(job, params, start)
        start = None
    if start is not None:
        _set_offsets(job, params, start)
        sets = [_with_offsets(each, start, adapter) for each in sets]
    if job.validation:
        given = final_arguments(estimator, params)
        convention = job.validation.convention
        changed = adapter.validation_arguments(convention, sets, given, job.classes)
        for name, value in changed.items():
            set_argument(estimator, params, name, value)

    fit = partial(call, getattr(estimator, job.method), job.X, job.y, **params)
    unsaved = 0.0
    if job.start is None:
        fit()
    else:
        unsaved = _solve(job, job.start, fit)

    if start is not None and start.intercepts is not None:
        adapter.add_to_scores(np.atleast_1d(adapter.to_scores(start.intercepts)))
    elif job.takes_offsets and _users_offsets(job) is not None:
        # They replace the intercept in training, so prediction must not add it either.
        adapter.add_to_scores(
            np.atleast_1d(adapter.to_scores(np.zeros(len(job.classes))))
        )
    if job.rates is not None and not job.takes_offsets:
        adapter.add_to_scores(np.atleast_1d(adapter.to_scores(-np.log(job.rates[0]))))
    if start is not None and start.earlier is not None:
        join_trees(adapter, start.earlier, job.X, transformers)
    return findings, unsaved


def _solve(job: Job, start: Estimator, fit: Callable[[], object]) -> float:
    """Fit a logistic regression from an earlier solution; return its unsaved loss.

    The estimator's settings are left as they were.
    """
    model, settings = job.estimator, job.adapter.params
    job.adapter.start_from(start)
    fit()
    if "C" not in settings:  # LogisticRegressionCV has no one objective to compare with
        return 0.0
    weights = np.ones(len(job.codes)) if job.weights is None else job.weights
    null_loss = entropy(np.bincount(job.codes, weights))
    unsaved = remaining_loss(model, job.X, job.codes, weights)
    if unsaved > _UNSAVED_SHARE * null_loss:
        model.set_params(
            tol=_FINER * model.tol, max_iter=_MORE_ITERATIONS * model.max_iter
        )
        with quiet_libraries():  # the loss that is left says if it has converged
            fit()
        unsaved = remaining_loss(model, job.X, job.codes, weights)
    model.set_params(**settings)
    return unsaved


def _find_start(
    job: Job, params: Arguments, transformers: list[Estimator]
) -> tuple[_Start | None, list[Finding]]:
    """Return where boosting starts, or None if the library's own start is right."""
    if job.earlier is None and (job.rates is None or not job.takes_offsets):
        return None, []
    adapter, shape = job.adapter, (len(job.codes), len(job.classes))
    users_offsets = _users_offsets(job)
    if users_offsets is not None:
        return None if job.rates is None else _Start(as_logs(users_offsets), None), []

    given = get_argument(job.estimator, params, "sample_weight")
    weights = np.ones(shape[0]) if given is None else np.asarray(given, dtype=float)
    if job.earlier is None and job.rates is not None:
        # Start from the class shares of the population, as a fit on all rows does.
        represented = weights / own_rates(job.rates, job.codes)
        totals = np.bincount(job.codes, represented, shape[1])
        intercepts = np.log(np.maximum(totals / totals.sum(), 1e-12))
        return _Start(np.broadcast_to(intercepts, shape), intercepts), []

    features = apply_transformers(transformers, job.X)
    logs = as_logs(adapter.earlier_scores(job.earlier, features))
    in_sample = logs if job.rates is None else logs + np.log(job.rates)
    shift, findings = measure_shift(in_sample, job.codes, weights)
    if job.rates is None and not shift.any():
        return None, findings
    return _Start(logs + shift, shift, job.earlier), findings


def _users_offsets(job: Job) -> object:
    return get_argument(job.estimator, job.params, job.adapter.offset_argument or "")


def _shift_earlier_model(job: Job, params: Arguments, start: _Start) -> None:
    """Hand the library a copy of the earlier model that starts from the right place."""
    adapter = job.adapter
    if start.intercepts is not None:
        shift = np.atleast_1d(adapter.to_scores(start.intercepts))
        key = key_for(job.estimator, adapter.resume_argument or "") or ""
        params[key] = adapter.shift_earlier(start.earlier, shift)


def _set_offsets(job: Job, params: Arguments, start: _Start) -> None:
    """Put the offsets into `params`, in place of any earlier model."""
    estimator, adapter = job.estimator, job.adapter
    logs = start.logs if job.rates is None else start.logs + np.log(job.rates)
    scores = np.ascontiguousarray(adapter.to_scores(logs))
    set_argument(estimator, params, adapter.offset_argument or "", scores)
    if start.earlier is not None:
        del params[key_for(estimator, adapter.resume_argument or "") or ""]


def _with_offsets(
    rows: ValidationSet, start: _Start, adapter: Adapter
) -> ValidationSet:
    """Let a validation set start where training does, but without the keep rates."""
    if start.intercepts is None:  # the user's own validation offsets are right already
        return rows
    logs = np.tile(start.intercepts, (len(rows.codes), 1))
    if start.earlier is not None:
        logs += as_logs(adapter.earlier_scores(start.earlier, rows.X))
    return replace(rows, offsets=adapter.to_scores(logs))
