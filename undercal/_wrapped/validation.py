"""Find the validation sets among the arguments of a base's `fit`."""

from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline

from .._data.data import Data
from .._data.labels import among, read_labels
from .._data.numbers import check_weights
from .._data.rows import (
    column_names,
    count_rows,
    library_of,
    private_copy,
    spread,
    take_rows,
)
from .._data.types import Arguments, Classes, Estimator, Floats, Table
from .adapter import Convention, ValidationSet
from .adapters import adapter_for, known_conventions
from .arguments import get_argument, key_for
from .traits import fit_arguments, fresh_copy
from .walk import argument_path, final_step

_PROBE_ROWS = 1000


@dataclass(frozen=True)
class Validation:
    """Validation sets, and the way in which they were given."""

    convention: Convention
    sets: list[ValidationSet]
    takes_weights: bool
    is_raw: bool  # their features are like X, not like what transformers make of it
    needs_transform: bool  # no Pipeline will do that on the way to the classifier


def find_validation(
    base: Estimator, params: Arguments, data: Data
) -> Validation | None:
    """Read the validation sets, if `params` holds any."""
    final = final_step(base)
    adapter = adapter_for(final)
    # A Pool is CatBoost's own, so for others its convention never comes first.
    imitated = [each for each in known_conventions() if each.weights != each.features]
    given = [
        each
        for each in (*adapter.conventions, *imitated)
        if get_argument(base, params, each.features) is not None
    ]
    if not given:
        return None
    usable = [each for each in given if each.weights in fit_arguments(final)]
    convention = (usable or given)[0]
    name = convention.labels or convention.features
    arguments = final_arguments(base, params)
    sets = [
        _read_set(X, y, weights, data.labels.classes, name)
        for X, y, weights in adapter.validation_pairs(convention, arguments)
    ]
    if not sets:
        return None
    key = key_for(base, convention.features)
    pipelines = [k.part for k in argument_path(base) if isinstance(k.part, Pipeline)]
    if not transformers_of(base) or any(
        key in (p.transform_input or ()) for p in pipelines
    ):
        return Validation(convention, sets, bool(usable), True, False)
    is_raw = _is_raw(sets[0].X, base, data)
    return Validation(convention, sets, bool(usable), is_raw, is_raw)


def final_arguments(base: Estimator, params: Arguments) -> Arguments:
    """Return the arguments that the classifier in `base` gets, by its own names."""
    names = {name for each in known_conventions() for name in each.arguments}
    names |= fit_arguments(final_step(base)) - {"**"}
    found = {name: get_argument(base, params, name) for name in names}
    return {name: value for name, value in found.items() if value is not None}


def transformers_of(base: Estimator) -> list[Estimator]:
    """List the transformers that rows pass on their way to the classifier."""
    return [
        step
        for link in argument_path(base)
        if isinstance(link.part, Pipeline)
        for _, step in link.part.steps[:-1]
        if hasattr(step, "transform")
    ]


def fit_transformers(base: Estimator, X: Table, y: Table) -> list[Estimator]:
    """Fit copies of the transformers, as `base.fit` is about to fit its own."""
    steps, X = fresh_copy(transformers_of(base)), private_copy(X)
    for step in steps:
        has_shortcut = hasattr(step, "fit_transform")
        X = step.fit_transform(X, y) if has_shortcut else step.fit(X, y).transform(X)
    return steps


def apply_transformers(steps: list[Estimator], X: Table) -> Table:
    """Return the rows as the classifier would get them."""
    X = private_copy(X) if steps else X
    for step in steps:
        X = step.transform(X)
    return X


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


def _is_raw(features: Table, base: Estimator, data: Data) -> bool:
    """Tell raw rows from those that the user has transformed, by their looks."""
    X = data.X
    if not hasattr(features, "shape") and getattr(X, "shape", ())[1:]:
        return True  # a transformer returns no list
    if getattr(features, "shape", ())[1:] != getattr(X, "shape", ())[1:]:
        return not hasattr(X, "shape") and isinstance(X[0], list | tuple)
    are_frames = library_of(X) and library_of(features)
    if are_frames and column_names(X) != column_names(features):
        return False
    rows = np.union1d(spread(data.n_rows, _PROBE_ROWS), _first_of_each(data))
    raw = take_rows(X, rows)
    try:
        steps = fit_transformers(base, raw, data.labels.take(rows))
    except ValueError:  # they need more rows than these
        return True
    given = _profile(
        take_rows(features, spread(count_rows(features) or 0, _PROBE_ROWS))
    )
    before, after = _profile(raw), _profile(apply_transformers(steps, raw))
    if given is None or after is None or given.shape != after.shape:
        return True
    return (
        before is not None
        and _distance(given, before) < 2 * _distance(given, after) + 0.5
    )


def _first_of_each(data: Data) -> list[int]:
    codes = data.labels.codes
    return [int(np.argmax(codes == code)) for code in range(len(data.labels.classes))]


def _profile(X: Table) -> Floats | None:
    """Return the mean and the spread of each column, if all hold numbers."""
    try:
        values = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)
    except (TypeError, ValueError):
        return None
    known = np.ma.masked_invalid(values)
    return np.ma.stack([known.mean(axis=0), known.std(axis=0)]).filled(0)


def _distance(first: Floats, second: Floats) -> float:
    """Return how far apart two profiles are, in the smaller spread of each column."""
    unit = np.minimum(first[1], second[1])
    gaps = np.abs(first - second).sum(axis=0)[unit > 0] / unit[unit > 0]
    return float(np.log1p(gaps).mean()) if len(gaps) else 0.0
