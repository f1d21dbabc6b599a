"""Sort the arguments of `fit` into the data, the base, and what other parts get."""

from dataclasses import replace

from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .._data.data import Data, read_row_rates
from .._data.numbers import is_number
from .._data.types import Arguments, Estimator, Folds
from .._wrapped.arguments import routing_enabled
from .._wrapped.base import Base, given_weights, inspect_base
from .._wrapped.traits import fit_arguments
from .._wrapped.walk import argument_path, scoring_parts
from .runner import Runner
from .transformed import read_transformed


def read_arguments(
    estimator: Estimator,
    data: Data,
    params: Arguments,
    sample_beta: ArrayLike | None,
    runner: Runner,
) -> tuple[Data, Base]:
    """Add weights and upstream rates to the data, and inspect the base."""
    upstream, classes = None, data.labels.classes
    if sample_beta is not None:
        if any(
            isinstance(part, FrozenEstimator) for _, part in scoring_parts(estimator)
        ):
            raise ValueError(
                "sample_beta is corrected in training, and a FrozenEstimator is not "
                "trained. Fit the estimator again, or give one beta for all rows."
            )
        upstream = read_row_rates(sample_beta, data.n_rows, classes, "sample_beta")
    weights = given_weights(estimator, params, data.n_rows)
    data = replace(data, weights=weights, upstream=upstream)
    data.prior  # noqa: B018  (it refuses a class without weight, before any fit)
    return data, read_transformed(inspect_base(estimator, params, data), data, runner)


def share_groups(routed: dict[str, Arguments], base: Estimator, cv: Folds) -> None:
    """Give `groups` to the splitter, and leave them with a base that splits too."""
    groups = routed["estimator"].get("groups")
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
