"""Sort the arguments of `fit` into the data, the base and the rest of a plan."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from ..._core.calibrators import METHODS
from ..._data.data import Data, read_row_rates
from ..._data.numbers import is_number
from ..._data.types import Arguments, Estimator, Folds, Table
from ..._sample.draws import Randomness
from ..._warnings import warn
from ..._wrapped.adapters import adapter_for
from ..._wrapped.arguments import (
    per_row_keys,
    routing_enabled,
    set_argument,
    takes_weights,
)
from ..._wrapped.base import Base, given_weights, inspect_base
from ..._wrapped.traits import fit_arguments, fresh_copy
from ..._wrapped.walk import argument_path, final_step, scoring_parts
from ..progress import Progress
from ..training.calibration import draw_held_out
from ..training.folds import make_splits
from ..training.learner import Learner
from ..training.options import Options
from ..training.plan import Plan
from ..training.workers import Workers
from .transformed import read_transformed


def make_plan(
    options: Options,
    base: Base,
    data: Data,
    routed: dict[str, Arguments],
    randomness: Randomness,
    workers: Workers,
) -> Plan:
    """Prepare a fit. Nothing is trained yet."""
    rng, options = randomness.rng, options.resolved(base.estimator)
    if options.tolerance:
        base = base.pinned_to(data.labels.counts)
    # Split before sampling, so that no row calibrates a model that has seen it.
    splits, split_params = [], routed.get("splitter", {})
    per_row_keys(split_params, data.n_rows)  # checks the length of groups
    if options.calibration in METHODS:
        splits = make_splits(options.cv, data, split_params, rng, workers.progress)
    folds = [
        (split.train, draw_held_out(data, split.test, options.ensemble, rng))
        for split in splits
    ]
    pilot = None
    if options.sampler == "guided" and options.pilot is not None:
        pilot = _read_pilot(options.pilot, data, routed.get("pilot"))
        if options.correct_in == "predict":
            _warn_of_kept_pilot(base, options.pilot)
    return Plan(options, base, data, split_params, pilot, folds, randomness, workers)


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
    rates = read_row_rates(sample_beta, data.n_rows, classes, "sample_beta")
    return replace(data, upstream=rates)


def read_arguments(
    estimator: Estimator, data: Data, params: Arguments, progress: Progress
) -> tuple[Data, Base]:
    """Add the classifier's weights to the data, and inspect the base."""
    weights = given_weights(estimator, params, data.n_rows)
    # The candidates of a search share one Data, and what it has worked out.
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


def refuse_fixed_folds(base: Estimator) -> None:
    """Refuse a `cv` inside the base that lists positions in X: it gets a sample."""
    for link in argument_path(base):
        cv = getattr(link.part, "__dict__", {}).get("cv")
        listed = hasattr(cv, "__iter__") and not isinstance(cv, str)
        if listed or hasattr(cv, "test_fold"):
            raise ValueError(
                f"The cv of {type(link.part).__name__} names rows by their position in "
                f"X ({type(cv).__name__}), but the estimator is fitted on a sample. "
                "Put the search around this estimator, or give it a cv that makes its "
                "own folds."
            )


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
    constraints = base.adapter.monotone_constraints()
    if (
        constraints
        and adapter_for(final_step(pilot)).monotone_constraints() != constraints
    ):
        warn(
            "The estimator has monotone constraints and the pilot does not share them. "
            "The pilot is part of each prediction, so they will not hold. Use "
            "correct_in='fit', or leave pilot=None."
        )
