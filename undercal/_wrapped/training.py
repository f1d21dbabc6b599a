"""One fit of the base, with weights, offsets, validation sets or an earlier model."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.logistic import fit_level
from .._data.data import own_rates
from .._data.rows import spread, take_rows
from .._data.types import Arguments, Classes, Estimator, Floats, Ints, Table
from .adapter import ValidationSet
from .adapters import adapter_for
from .arguments import get_argument, key_for, set_argument
from .scores import as_logs, as_scores
from .validation import (
    Validation,
    apply_transformers,
    final_arguments,
    fit_transformers,
)
from .walk import final_step

# An earlier model whose log-odds are off by more was fitted at another class mix.
_OTHER_SCALE = 0.4


@dataclass(frozen=True)
class Job:
    """All that one fit needs. It is sent to a worker, so it holds no other rows."""

    estimator: Estimator
    X: Table
    y: Table
    codes: Ints
    classes: Classes
    params: Arguments
    weights: Floats | None = None  # in place of those in `params`
    rates: Floats | None = None  # (n, k) keep rates, to undo by offsets
    validation: Validation | None = None  # with the weights that suit this fit
    can_resume: bool = False  # it takes offsets, so an earlier model can be moved


def train(job: Job) -> Estimator:
    """Fit the estimator, and leave any offsets' constant inside it."""
    estimator, params = job.estimator, dict(job.params)
    adapter = adapter_for(final_step(estimator))
    if job.weights is not None:
        set_argument(estimator, params, "sample_weight", job.weights)
        totals = np.bincount(job.codes, job.weights)
        adapter.prepare_for_weights(totals.min() / totals.sum())
    earlier = None
    if job.can_resume and adapter.resume_argument:
        earlier = get_argument(estimator, params, adapter.resume_argument)

    sets = job.validation.sets if job.validation else []
    needs_transform = job.validation is not None and job.validation.needs_transform
    steps = []
    if needs_transform or earlier is not None:
        steps = fit_transformers(estimator, job.X, job.y)
    if needs_transform:
        sets = [replace(each, X=apply_transformers(steps, each.X)) for each in sets]

    start = _start(job, params, earlier, steps)
    if start is not None:
        sets = _set_offsets(job, params, start, sets)
    if job.validation:
        given = final_arguments(estimator, params)
        convention = job.validation.convention
        changed = adapter.validation_arguments(convention, sets, given, job.classes)
        for name, value in changed.items():
            set_argument(estimator, params, name, value)

    estimator.fit(job.X, job.y, **params)
    if start is not None and start.level is not None:
        adapter.add_to_scores(np.atleast_1d(as_scores(start.level)))
    if start is not None and start.earlier is not None:
        _join(job, start.earlier, steps)
    return estimator


@dataclass(frozen=True)
class _Start:
    """The log-odds that boosting starts from, before the offsets of the rates."""

    logs: Floats  # (n, k)
    level: Floats | None  # their constant part; None where the user gave offsets
    earlier: object = None


def _start(
    job: Job, params: Arguments, earlier: object, steps: list[Estimator]
) -> _Start | None:
    """Return where to start, or None if the library's own way is right."""
    if job.rates is None and earlier is None:
        return None
    adapter = adapter_for(final_step(job.estimator))
    shape = len(job.codes), len(job.classes)
    given = get_argument(job.estimator, params, "sample_weight")
    weights = np.ones(shape[0]) if given is None else np.asarray(given, dtype=float)
    own = get_argument(job.estimator, params, adapter.offset_argument or "")
    if own is not None:
        return None if job.rates is None else _Start(as_logs(own), None)
    if earlier is None and job.rates is not None:
        totals = np.bincount(
            job.codes, weights / own_rates(job.rates, job.codes), shape[1]
        )
        level = np.log(np.maximum(totals / totals.sum(), 1e-12))
        return _Start(np.broadcast_to(level, shape), level)

    logs = as_logs(adapter.earlier_scores(earlier, apply_transformers(steps, job.X)))
    offsets = 0 if job.rates is None else np.log(job.rates)
    level = fit_level(logs + offsets, job.codes, weights)
    noise = 4 / np.sqrt(np.bincount(job.codes).min())
    if np.ptp(level) > max(_OTHER_SCALE, noise):
        return _Start(logs + level, level, earlier)
    return None if job.rates is None else _Start(logs, 0 * level, earlier)


def _set_offsets(
    job: Job, params: Arguments, start: _Start, sets: list[ValidationSet]
) -> list[ValidationSet]:
    """Put the offsets into `params`; return validation sets on the matching scale."""
    estimator = job.estimator
    adapter = adapter_for(final_step(estimator))
    logs = start.logs if job.rates is None else start.logs + np.log(job.rates)
    scores = np.ascontiguousarray(as_scores(logs))
    set_argument(estimator, params, adapter.offset_argument or "", scores)
    if start.earlier is not None:
        del params[key_for(estimator, adapter.resume_argument or "") or ""]
    level = start.level
    if level is None:  # the user's validation offsets are on the right scale
        return sets

    def offsets(each: ValidationSet) -> Floats:
        logs = np.tile(level, (len(each.codes), 1))
        if start.earlier is not None:
            logs += as_logs(adapter.earlier_scores(start.earlier, each.X))
        return as_scores(logs)

    return [replace(each, offsets=offsets(each)) for each in sets]


def _join(job: Job, earlier: object, steps: list[Estimator]) -> None:
    """Put the earlier model's trees in front of those that were fitted on top of it."""
    adapter = adapter_for(final_step(job.estimator))
    X = apply_transformers(steps, take_rows(job.X, spread(len(job.codes), 500)))
    apart = as_logs(adapter.raw_scores(X)) + as_logs(adapter.earlier_scores(earlier, X))
    adapter.prepend(earlier)
    if not np.allclose(as_logs(adapter.raw_scores(X)), apart, atol=1e-3):
        raise ValueError(
            f"The trees of {adapter.resume_argument} score these rows differently once "
            "they are joined to the new ones. Give X the same columns, and the same "
            "categories in the same order, as the earlier model had."
        )
