"""Find the validation sets among the arguments of the estimator's `fit`."""

from dataclasses import dataclass

import numpy as np

from .._data.data import Data
from .._data.labels import among, read_labels
from .._data.numbers import check_weights, is_number
from .._data.rows import (
    as_indexable,
    column_names,
    count_rows,
    is_reordered,
    library_of,
    spread,
    take_columns,
    take_rows,
)
from .._data.types import Arguments, Estimator, Floats, Ints, Table
from .adapter import Convention, ValidationSet, adapter_for, known_conventions
from .arguments import get_argument, key_for
from .traits import fit_arguments
from .walk import argument_path, final_step, transformed_inputs, transformers_of

# A set is on another scale than X if the values of most columns are this many times as
# large or as small, or those of any column by the second factor. Drift is smaller.
_MOST_COLUMNS_OFF, _ANY_COLUMN_OFF = 2.5, 30
_ROWS_COMPARED, _COLUMNS_COMPARED = 500, 200


@dataclass(frozen=True)
class Validation:
    """The validation sets, and the way in which they were given."""

    convention: Convention
    sets: list[ValidationSet]
    takes_weights: bool  # the estimator has an argument for their weights
    # They have not been through the transformers, and no Pipeline will see to that.
    needs_transform: bool = False


def find_validation(
    estimator: Estimator, params: Arguments, data: Data
) -> Validation | None:
    """Read the validation sets, if `params` holds any, and check them against X."""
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
        _read_set(X, y, weights, data, name)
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
    X: Table, y: Table, weights: object, data: Data, name: str
) -> ValidationSet:
    codes = among(read_labels(y, name), data.labels.classes, name).codes
    if count_rows(X) != len(codes):
        raise ValueError(
            f"{name} has {len(codes)} labels for {count_rows(X)} validation rows; the "
            "lengths must match."
        )
    checked = None if weights is None else check_weights(weights, len(codes))
    if type(X).__name__ == "Pool":  # it has weights of 1 unless it was given any
        return ValidationSet(X, y, codes, checked, bool(np.any(checked != 1)))
    names = column_names(data.X) if _is_frame(data.X) else []
    X = take_columns(X, names) if is_reordered(X, names) else X
    if difference := _difference(as_indexable(X), codes, data):
        raise ValueError(
            f"The validation set is not like X: {difference}. Pass it as raw as X, "
            "since undercal applies the transformers of a Pipeline inside it. If X has "
            "been transformed in front of undercal, transform the set in the same way."
        )
    return ValidationSet(X, y, codes, checked, checked is not None)


def _is_frame(X: Table) -> bool:
    return bool(library_of(X)) and len(getattr(X, "shape", ())) == 2


def _difference(X: Table, codes: Ints, data: Data) -> str | None:
    """Say how a set's columns or their scale differ from those of the table."""
    if _is_frame(X) and _is_frame(data.X) and column_names(X) != column_names(data.X):
        return f"its columns are {column_names(X)!r:.200}"
    own, wanted = (
        np.shape(take_rows(each, np.zeros(1, int)))[1:] for each in (X, data.X)
    )
    if own != wanted:
        return f"its rows have the shape {own}, and those of X have {wanted}"
    sizes = [
        _magnitudes(table, np.flatnonzero(of_rows == data.majority))
        for table, of_rows in ((X, codes), (data.X, data.labels.codes))
    ]
    gaps = [
        max(sizes[0][place] / size, size / sizes[0][place])
        for place, size in sizes[1].items()
        if place in sizes[0]
    ]
    n_off = sum(gap > _MOST_COLUMNS_OFF for gap in gaps)
    if n_off > len(gaps) / 2 or max(gaps, default=1) > _ANY_COLUMN_OFF:
        return f"{n_off} of its columns are on another scale"
    return None


def _magnitudes(X: Table, rows: Ints) -> dict[int, Floats]:
    """Return the typical size of the values in each numeric column that has one."""
    if len(rows) < _ROWS_COMPARED / 10:
        return {}
    some = take_rows(X, rows[spread(len(rows), _ROWS_COMPARED)])
    if hasattr(some, "toarray"):
        some = some[:, :_COLUMNS_COMPARED].toarray()
    table = np.asarray(some, dtype=object).reshape(min(len(rows), _ROWS_COMPARED), -1)
    sizes = {}
    for place, column in enumerate(table.T[:_COLUMNS_COMPARED]):
        values = np.abs([each for each in column if is_number(each) and each == each])
        if len(values) > len(column) / 2 and np.median(values) > 0:
            sizes[place] = np.quantile(values, 0.8)
    return sizes
