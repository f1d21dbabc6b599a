"""Train the estimator once. Every fit of the base or a pilot is a `Fit.run`."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.stats import entropy

from .._core.draws import sorted_unique
from .._data.data import own_beta
from .._data.types import Arguments, Classes, Estimator, Floats, Ints, Table
from .._model import (
    Member,
    Model,
    Predictor,
    all_members,
    first_member,
    first_predictor,
    make_member,
    make_model,
)
from .._samplers.sample import Sample
from .._warnings import quiet_libraries
from .._wrapped.adapter import Adapter, ValidationSet, adapter_for
from .._wrapped.arguments import get_argument, key_for, set_argument
from .._wrapped.calls import as_logs, call
from .._wrapped.continuation import check_transformers, join_trees, measure_shift
from .._wrapped.convergence import remaining_loss
from .._wrapped.traits import fit_arguments
from .._wrapped.transformers import apply_transformers, fit_transformers
from .._wrapped.validation import Validation, final_arguments
from .._wrapped.walk import argument_path, final_step

# A solver runs again if it could still save this share of the null model's log loss. It
# then gets this many times the iterations, and these shares of its `tol` in turn.
_UNSAVED_SHARE, _MORE_ITERATIONS, _FINER = 2e-4, 10, (0.1, 1e-4)


@dataclass(frozen=True)
class Fitted:
    """A fitted model, with the samples that its members were trained on."""

    model: Model
    samples: list[Sample]
    notes: list[str] = field(default_factory=list)  # for the caller to report
    unsaved_loss: float = 0.0  # because a solver has stopped short of its optimum
    evidence: Arguments = field(default_factory=dict)  # see `describe_calibration`

    @property
    def sample(self) -> Sample:
        """The first member's sample."""
        return self.samples[0]

    def seen_rows(self) -> Ints:
        """Return the rows that any member, or the pilot, was trained on."""
        guide = self.predictor["guide"]
        members = all_members(self.model) + ([guide["pilot"]] if guide else [])
        return sorted_unique(np.concatenate([each["rows"] for each in members]))

    @property
    def predictor(self) -> Predictor:
        """The members with their correction; of an ensemble, the first fold's."""
        return first_predictor(self.model)

    @property
    def member(self) -> Member:
        """The member that was trained on `sample`."""
        return first_member(self.model)

    @property
    def estimator(self) -> Estimator:
        """That member's fitted estimator."""
        return first_member(self.model)["estimator"]


@dataclass(frozen=True)
class Fit:
    """A fit that is ready to run. It is sent to a worker, so it holds no other rows."""

    estimator: Estimator
    X: Table
    y: Table
    codes: Ints
    classes: Classes
    sample: Sample
    n_rows: int  # of the whole table
    method: str = "fit"
    params: Arguments = field(default_factory=dict)
    weights: Floats | None = None  # they replace any weights in `params`
    corrects_in_fit: bool = False  # the weights and offsets undo the sample's beta
    offset_beta: Floats | None = None  # (n, k) keep rates that offsets must undo
    # If the estimator takes none, `offset_beta` is constant, and is undone by a shift
    # after training. The library then continues an earlier model in its own way.
    takes_offsets: bool = False
    validation: Validation | None = None  # with the weights that suit this fit
    earlier: object = None  # a model whose boosting is continued
    earlier_beta: Floats | None = None  # the keep rates that its scores lack, if known

    @property
    def adapter(self) -> Adapter:
        """The adapter for the final step's library."""
        return adapter_for(final_step(self.estimator))

    def run(self) -> Fitted:
        """Fit the estimator in place, and return it with the beta left to undo."""
        estimator, sample, params = self.estimator, self.sample, dict(self.params)
        if self.weights is not None:
            set_argument(estimator, params, "sample_weight", self.weights)
            totals = np.bincount(self.codes, self.weights)
            self.adapter.prepare_for_weights(totals.min() / totals.sum())
        if self.method != "fit" and "classes" in fit_arguments(estimator, self.method):
            params["classes"] = self.classes
        notes, unsaved = [], 0.0
        if self.takes_offsets or self.validation or self.earlier is not None:
            notes = _boost(self, params)
        elif sample.start is not None:
            unsaved = _solve(self, sample.start, params)
        else:
            call(getattr(estimator, self.method), self.X, self.y, **params)
        if self.offset_beta is not None and not self.takes_offsets:
            self.adapter.add_logs(-np.log(self.offset_beta[0]))

        beta = sample.beta
        member = make_member(estimator, self.classes, beta, sample.rows, self.n_rows)
        if member["order"] and self.offset_beta is not None:
            raise ValueError(
                f"The estimator orders the classes as {list(estimator.classes_)}, so "
                "the correction in training would reach the wrong ones. Leave their "
                "order at its default, or use integer labels."
            )
        to_undo = np.ones(len(beta)) if self.corrects_in_fit else beta
        predictor = Predictor(members=[member], correction=to_undo, guide=sample.guide)
        sample = replace(sample, synthetic=None)  # too large to keep
        return Fitted(make_model([predictor]), [sample], notes, unsaved)

    def in_sample(self, logs: Floats) -> Floats:
        """Add the offsets that take log-odds from the population to the sample."""
        return logs if self.offset_beta is None else logs + np.log(self.offset_beta)

    def with_own_callbacks(self) -> "Fit":
        """Copy the callbacks, or fits would share state such as the best round."""
        own = {
            key: deepcopy(value)
            for key, value in self.params.items()
            if key.endswith("callbacks")
            or (isinstance(value, list | tuple) and value and callable(value[0]))
        }
        return replace(self, params=self.params | own)


@dataclass(frozen=True)
class _Start:
    """The log-odds that boosting starts from, before the offsets for beta are added."""

    logs: Floats  # (n, k)
    intercepts: Floats | None  # their constant part; None if the user gave the log-odds
    earlier: object = None  # the model that gives the rest, if any


def _boost(fit: Fit, params: Arguments) -> list[str]:
    """Fit a booster with any offsets, validation sets and earlier model.

    Afterwards it predicts without offsets. The result is what had to be inferred.
    """
    estimator, adapter, validation = fit.estimator, fit.adapter, fit.validation
    sets = validation.sets if validation else []
    needs_transform = validation is not None and validation.needs_transform
    steps: list[Estimator] = []
    if needs_transform or fit.earlier is not None:
        steps, _ = fit_transformers(argument_path(estimator), fit.X, fit.y, params)
    if needs_transform:
        sets = [replace(each, X=apply_transformers(steps, each.X)) for each in sets]

    users_offsets = get_argument(estimator, params, adapter.offset_argument or "")
    start, notes = _find_start(fit, params, users_offsets, steps)
    if fit.earlier is not None:
        check_transformers(estimator, fit.earlier, fit.X, fit.y, steps)
    if start is not None and not fit.takes_offsets:
        _shift_earlier_model(fit, params, start)
        start = None
    if start is not None:
        _set_offsets(fit, params, start)
        sets = [_with_offsets(each, start, adapter) for each in sets]
    if validation:
        given, convention = final_arguments(estimator, params), validation.convention
        changed = adapter.validation_arguments(convention, sets, given, fit.classes)
        for name, value in changed.items():
            set_argument(estimator, params, name, value)

    call(estimator.fit, fit.X, fit.y, **params)
    if start is not None and start.intercepts is not None:
        adapter.add_logs(start.intercepts)
    elif fit.takes_offsets and users_offsets is not None:
        # They replace the intercept in training, so prediction must not add it either.
        adapter.add_logs(np.zeros(len(fit.classes)))
    if start is not None and start.earlier is not None:
        join_trees(adapter, start.earlier, fit.X, steps)
    return notes


def _solve(fit: Fit, start: Estimator, params: Arguments) -> float:
    """Fit a logistic regression from an earlier solution; return its unsaved loss.

    The estimator's settings are left as they were.
    """
    model, settings = fit.estimator, fit.adapter.params
    fit.adapter.start_from(start)
    call(model.fit, fit.X, fit.y, **params)
    weights = np.ones(len(fit.codes)) if fit.weights is None else fit.weights
    null_loss = entropy(np.bincount(fit.codes, weights))
    unsaved = remaining_loss(model, fit.X, fit.codes, weights)
    tol, max_iter = model.tol, _MORE_ITERATIONS * model.max_iter
    for finer in _FINER:
        if unsaved <= _UNSAVED_SHARE * null_loss:
            break
        model.set_params(tol=finer * tol, max_iter=max_iter)
        with quiet_libraries():  # the remaining loss shows whether it converged
            call(model.fit, fit.X, fit.y, **params)
        unsaved = remaining_loss(model, fit.X, fit.codes, weights)
    model.set_params(**settings)
    return unsaved


def _find_start(
    fit: Fit, params: Arguments, users_offsets: object, transformers: list[Estimator]
) -> tuple[_Start | None, list[str]]:
    """Return where boosting starts, or None if the library's own start is right."""
    if fit.earlier is None and (fit.offset_beta is None or not fit.takes_offsets):
        return None, []
    adapter, shape = fit.adapter, (len(fit.codes), len(fit.classes))
    if users_offsets is not None:
        start = _Start(as_logs(users_offsets), intercepts=None)
        return None if fit.offset_beta is None else start, []

    given = get_argument(fit.estimator, params, "sample_weight")
    weights = np.ones(shape[0]) if given is None else np.asarray(given, dtype=float)
    if fit.earlier is None and fit.offset_beta is not None:
        # Start from the class shares of the population, as a fit on all rows does.
        represented = weights / own_beta(fit.offset_beta, fit.codes)
        totals = np.bincount(fit.codes, represented, shape[1])
        intercepts = np.log(np.maximum(totals / totals.sum(), 1e-12))
        return _Start(np.broadcast_to(intercepts, shape), intercepts), []

    features = apply_transformers(transformers, fit.X)
    logs = as_logs(adapter.earlier_scores(fit.earlier, features))
    shift = np.zeros(shape[1])
    if fit.earlier_beta is not None:  # move it to the scale that this fit learns
        shift = np.log(
            (1 if fit.corrects_in_fit else fit.sample.beta) / fit.earlier_beta
        )
    more, notes = measure_shift(fit.in_sample(logs + shift), fit.codes, weights)
    shift = shift - shift[0] + more
    if fit.offset_beta is None and not shift.any():
        return None, notes
    return _Start(logs + shift, shift, fit.earlier), notes


def _shift_earlier_model(fit: Fit, params: Arguments, start: _Start) -> None:
    """Hand the library a copy of the earlier model that starts from the right place."""
    adapter = fit.adapter
    if start.intercepts is not None:
        shift = adapter.to_scores(start.intercepts)
        key = key_for(fit.estimator, adapter.resume_argument or "") or ""
        params[key] = adapter.shift_earlier(start.earlier, shift)


def _set_offsets(fit: Fit, params: Arguments, start: _Start) -> None:
    """Put the offsets into `params`, in place of any earlier model."""
    estimator, adapter = fit.estimator, fit.adapter
    scores = np.ascontiguousarray(adapter.to_scores(fit.in_sample(start.logs)))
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
