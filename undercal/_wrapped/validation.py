"""Find the validation sets among the arguments of the estimator's `fit`."""

from dataclasses import dataclass

from .._data.labels import among, read_labels
from .._data.numbers import check_weights
from .._data.rows import count_rows
from .._data.types import Arguments, Classes, Estimator, Table
from .adapter import Convention, ValidationSet, adapter_for, known_conventions
from .arguments import get_argument, key_for
from .traits import fit_arguments
from .walk import argument_path, final_step, transformed_inputs, transformers_of


@dataclass(frozen=True)
class Validation:
    """The validation sets, and the way in which they were given."""

    convention: Convention
    sets: list[ValidationSet]
    takes_weights: bool  # the estimator has an argument for their weights
    # They have not been through the transformers, and no Pipeline will see to that.
    needs_transform: bool = False
    is_transformed: bool = False  # the user has put them through the transformers


def find_validation(
    estimator: Estimator, params: Arguments, classes: Classes
) -> Validation | None:
    """Read the validation sets, if `params` holds any, and take them to be like X."""
    final = final_step(estimator)
    adapter = adapter_for(final)
    # Other libraries imitate the known ones, but none has CatBoost's Pool.
    imitated = [each for each in known_conventions() if each.weights != each.features]
    given = [
        each
        for each in (*adapter.conventions, *imitated)
        if all(
            get_argument(estimator, params, name) is not None
            for name in (each.features, each.labels or each.features)
        )
    ]
    if not given:
        return None
    usable = [each for each in given if each.weights in fit_arguments(final)]
    convention = (usable or given)[0]
    name = convention.labels or convention.features
    arguments = final_arguments(estimator, params)
    sets = [
        _read_set(X, y, weights, classes, name)
        for X, y, weights in adapter.validation_pairs(convention, arguments)
    ]
    if not sets:
        return None
    key = key_for(estimator, convention.features)
    pipeline_transforms = key in transformed_inputs(argument_path(estimator))
    needs_transform = bool(transformers_of(estimator)) and not pipeline_transforms
    return Validation(convention, sets, bool(usable), needs_transform)


def final_arguments(estimator: Estimator, params: Arguments) -> Arguments:
    """Return the arguments that the final step gets, by its own names for them."""
    names = {name for each in known_conventions() for name in each.arguments}
    names |= fit_arguments(final_step(estimator)) - {"**"}
    found = {name: get_argument(estimator, params, name) for name in names}
    return {name: value for name, value in found.items() if value is not None}


def _read_set(
    X: Table, y: Table, weights: object, classes: Classes, name: str
) -> ValidationSet:
    codes = among(read_labels(y, name), classes, name).codes
    if count_rows(X) != len(codes):
        raise ValueError(
            f"{name} has {len(codes)} labels for {count_rows(X)} validation rows; the "
            "lengths must match."
        )
    checked = None if weights is None else check_weights(weights, len(codes))
    return ValidationSet(X, y, codes, checked)
