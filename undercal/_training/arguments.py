"""Sort the arguments of `fit` into the data, the base and the rest of a plan."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .._core.calibrators import METHODS
from .._data.data import Data, Subset, read_row_beta
from .._data.numbers import is_number
from .._data.types import Arguments, Estimator, Folds, Table
from .._samplers.evaluation import EvaluationSet
from .._warnings import warn
from .._wrapped.adapter import adapter_for
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.base import Base, given_weights, inspect_base
from .._wrapped.traits import fit_arguments, fresh_copy
from .._wrapped.walk import final_step, scoring_parts
from .learner import Learner
from .plan import Plan
from .splits import make_splits
from .transformed import read_transformed
from .workers import Progress

# Held-out rows of each other class that a fold scores for each event. More rows make
# the calibrator steadier and take longer. Those who ask for one model want speed.
_ROWS_PER_EVENT = 100
_ROWS_PER_EVENT_FOR_ONE_MODEL = 20
_LEAST_HELD_OUT = 2000  # so few rows cost nothing to score, however rare the events are


def complete_plan(plan: Plan, pilot_params: Arguments | None) -> Plan:
    """Add what a tolerance, a calibration or a pilot needs. Nothing is trained yet."""
    base, data, rng = plan.base, plan.data, plan.randomness.rng
    options, splits, pilot = plan.options.resolved(base.estimator), [], None
    if options.tolerance:
        base = base.pinned_to(data.labels.counts)
    if options.calibration in METHODS:
        # Split before sampling, so that no row calibrates a model that has seen it.
        progress = plan.workers.progress
        splits = make_splits(options.cv, data, plan.split_params, rng, progress)
    folds = [
        (each.train, _rows_to_calibrate_on(data, each.test, options.ensemble, rng))
        for each in splits
    ]
    if options.sampler == "guided" and options.pilot is not None:
        pilot = _read_pilot(options.pilot, data, pilot_params)
        if options.correct_in == "predict":
            _warn_of_kept_pilot(base, options.pilot)
    return replace(plan, options=options, base=base, own_pilot=pilot, folds=folds)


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
    estimator: Estimator, data: Data, params: Arguments, progress: Progress
) -> tuple[Data, Base]:
    """Add the classifier's weights to the data, and inspect the base."""
    weights = given_weights(estimator, params, data.n_rows)
    # The candidates of a search share one Data, and so its cached results.
    if not np.array_equal(weights, data.weights):  # type: ignore[arg-type]
        data = replace(data, weights=weights)
    data.prior  # noqa: B018  (it refuses a class without weight, before any fit)
    return data, read_transformed(inspect_base(estimator, params, data), data, progress)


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
    data, base = read_arguments(pilot, data, params, Progress())
    return Learner(base, data)


def _warn_of_kept_pilot(base: Base, pilot: Estimator) -> None:
    """Warn if a pilot that is part of each prediction breaks monotone constraints."""
    wanted = base.adapter.monotone_constraints()
    if wanted and adapter_for(final_step(pilot)).monotone_constraints() != wanted:
        warn(
            "The estimator has monotone constraints and the pilot does not share them. "
            "The pilot is part of each prediction, so they will not hold. Use "
            "correct_in='fit', or leave pilot=None."
        )


def _rows_to_calibrate_on(
    data: Data, subset: Subset, ensemble: bool, rng: np.random.Generator
) -> EvaluationSet:
    """Draw a fold's rows to calibrate on, in proportion to its number of events."""
    per_event = _ROWS_PER_EVENT if ensemble else _ROWS_PER_EVENT_FOR_ONE_MODEL
    limit = max(_LEAST_HELD_OUT, per_event * int(subset.counts[data.rare]))
    return EvaluationSet.draw(data, subset, limit, rng)
