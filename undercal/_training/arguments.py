"""Sort the arguments of `fit` into the data, the base and the rest of a plan."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .._data.data import Data, read_row_beta
from .._data.numbers import is_number
from .._data.types import Arguments, Estimator, Folds, Table
from .._wrapped.adapter import adapter_for
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.base import Base, given_weights, inspect_base
from .._wrapped.rebalancing import neutral_settings
from .._wrapped.traits import fit_arguments, fresh_copy
from .._wrapped.walk import final_step, scoring_parts
from .learner import Learner
from .plan import Plan


def complete_plan(plan: Plan, pilot_params: Arguments | None) -> Plan:
    """Adapt the base to the options, and read any pilot. Nothing is trained yet."""
    base, data, options, pilot = plan.base, plan.data, plan.options, None
    reweights = any(neutral_settings(part) for _, part in scoring_parts(base.estimator))
    if reweights and options.calibration == "auto" and options.tolerance != 0:
        base = base.without_class_weights()
        plan.workers.progress.note("The sample does the job of class weights.")
    if options.tolerance:
        base = base.pinned_to(data.labels.counts)
    elif options.tolerance == 0:
        base = base.with_validation_as_given()
    if options.sampler == "guided" and options.pilot is not None:
        pilot = _read_pilot(options.pilot, data, pilot_params)
        if options.correct_in == "predict":
            _check_kept_pilot(base, options.pilot)
    return replace(plan, base=base, own_pilot=pilot)


def with_upstream(
    data: Data, estimator: Estimator, sample_beta: ArrayLike | None
) -> Data:
    """Add the rates at which the rows were downsampled before `fit`."""
    if sample_beta is None:
        return data
    if any(isinstance(part, FrozenEstimator) for _, part in scoring_parts(estimator)):
        raise ValueError(
            "sample_beta is corrected in training, and a FrozenEstimator is not "
            "trained. Fit the estimator again, or give one beta for all rows."
        )
    classes = data.labels.classes
    return replace(data, upstream=read_row_beta(sample_beta, data.n_rows, classes))


def read_arguments(
    estimator: Estimator, data: Data, params: Arguments
) -> tuple[Data, Base]:
    """Add the classifier's weights to the data, and inspect the base."""
    weights = given_weights(estimator, params, data.n_rows)
    # The candidates of a search share one Data, and so its cached results.
    if not np.array_equal(weights, data.weights):  # type: ignore[arg-type]
        data = replace(data, weights=weights)
    data.prior  # noqa: B018  (it refuses a class without weight, before any fit)
    return data, inspect_base(estimator, params, data)


def share_groups(
    routed: dict[str, Arguments], groups: Table, base: Estimator, cv: Folds
) -> None:
    """Give `groups` to the splitter, and leave them with a base that splits too."""
    has_splitter = cv is not None and not is_number(cv)
    if groups is None or (routing_enabled() and has_splitter):
        return
    routed["splitter"] = {"groups": groups}
    takes = fit_arguments(base)
    base_splits = "groups" in takes or ("**" in takes and hasattr(base, "refit"))
    if not (base_splits or routing_enabled()):
        del routed["estimator"]["groups"]


def _read_pilot(pilot: Estimator, data: Data, params: Arguments | None) -> Learner:
    """Return a learner for the user's pilot. It undoes no upstream downsampling."""
    pilot, data = fresh_copy(pilot), replace(data, upstream=None)
    if params is None:
        params = {}
        if data.weights is not None and takes_weights(pilot) and not routing_enabled():
            set_argument(pilot, params, "sample_weight", data.weights)
    data, base = read_arguments(pilot, data, params)
    return Learner(base, data)


def _check_kept_pilot(base: Base, pilot: Estimator) -> None:
    """Refuse a pilot that, as part of each prediction, breaks monotone constraints."""
    wanted = base.adapter.monotone_constraints()
    if wanted and adapter_for(final_step(pilot)).monotone_constraints() != wanted:
        raise ValueError(
            "The estimator has monotone constraints and the pilot does not share them. "
            "The pilot is part of each prediction, so they would not hold. Use "
            "correct_in='fit', or leave pilot=None."
        )
