"""Find a booster's validation sets, and weight them to the class mix of training.

A booster that is fitted on a sample predicts the sample's probabilities. If it is
validated at the natural prevalence, every round that lowers them looks like a gain,
and early stopping comes too late.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._data import Arguments, Estimator, Floats, Mask, Table
from .._data.containers import (
    N_PROBE_ROWS,
    as_indexable,
    column_names,
    count_rows,
    in_order,
    some_rows,
    take_rows,
)
from .._data.labels import among, read_labels
from .._data.numbers import check_weights, is_number
from .._data.table import Data, own_beta
from .._model.predict import pilot_beta
from .._numerics.draws import draw_by_chance
from .._wrapped.adapter import LIBRARIES, Convention, adapter_class, adapter_for
from .._wrapped.arguments import get_argument, key_for
from .._wrapped.traits import fit_arguments
from .._wrapped.transformers import apply_transformers
from .._wrapped.wrappers import (
    argument_path,
    final_step,
    transformed_inputs,
    transformers_of,
)
from .sample import Sample, draw_to_score, rows_needed

# A set is on another scale than X if the values of most columns are this many times as
# large or as small, or those of any column by the second factor. Drift is smaller.
_MOST_COLUMNS_OFF, _ANY_COLUMN_OFF = 2.5, 30
# A sampled set keeps this many majority rows for each event, and in all. The events
# then cause most of the noise in its loss, so more rows would help little.
_ROWS_PER_EVENT, _LEAST_ROWS = 10, 5000


@dataclass(frozen=True)
class Validation:
    """The validation sets, and the way in which they were given."""

    convention: Convention
    sets: list[Data]
    takes_weights: bool  # the estimator has an argument for their weights
    # They have not been through the transformers, and no Pipeline will see to that.
    needs_transform: bool = False
    # Fits on a sample use a sample of each set, which is this many times the usual.
    sample_factor: int | None = None
    keeps_shares: bool = False  # even without weights, the sets' class shares count

    def keys(self, estimator: Estimator) -> set[str | None]:
        """Name the arguments of the estimator's `fit` that describe the sets."""
        return {key_for(estimator, name) for name in self.convention.arguments}

    def after(self, steps: list[Estimator]) -> "Validation":
        """Return the sets as they come out of fitted transformers."""
        sets = [replace(k, X=apply_transformers(steps, k.X)) for k in self.sets]
        return replace(self, sets=sets)


def final_arguments(estimator: Estimator, params: Arguments) -> Arguments:
    """Return the arguments that the final step gets, by its own names for them."""
    names = {name for each in _conventions() for name in each.arguments}
    names |= fit_arguments(final_step(estimator)) - {"**"}
    found = {name: get_argument(estimator, params, name) for name in names}
    return {name: value for name, value in found.items() if value is not None}


def _conventions() -> list[Convention]:
    known = [each for name in LIBRARIES for each in adapter_class(name).conventions]
    # Other libraries imitate these, but none has CatBoost's Pool. NGBoost needs no
    # adapter, but has its own name for the validation labels.
    ngboost = Convention("X_val", "Y_val", "val_sample_weight", listed=False)
    return [*(each for each in known if each.weights != each.features), ngboost]


def find_validation(
    estimator: Estimator, params: Arguments, data: Data
) -> Validation | None:
    """Read the validation sets, if `params` holds any, and check them against X."""
    final, arguments = final_step(estimator), final_arguments(estimator, params)
    adapter = adapter_for(final)
    given = [
        each
        for each in (*adapter.conventions, *_conventions())
        if arguments.keys() >= {each.features, each.labels or each.features}
    ]
    if not given:
        return None
    usable = [each for each in given if each.weights in fit_arguments(final)]
    convention = (usable or given)[0]
    name = convention.labels or convention.features
    pairs = adapter.validation_pairs(convention, arguments)
    sets = [_read_set(*each, data, name) for each in pairs]
    listed = transformed_inputs(argument_path(estimator))
    is_raw = key_for(estimator, convention.features) not in listed
    is_raw &= bool(transformers_of(estimator))
    return Validation(convention, sets, bool(usable), is_raw) if sets else None


def _read_set(X: Table, y: Table, weights: object, data: Data, name: str) -> Data:
    labels = among(read_labels(y, name), data.classes, name)
    if count_rows(X) != (n_rows := len(labels.codes)):
        raise ValueError(
            f"{name} has {n_rows} labels for {count_rows(X)} validation rows; the "
            "lengths must match."
        )
    X = in_order(as_indexable(X), column_names(data.X))
    rows = Data(X, labels, None if weights is None else check_weights(weights, n_rows))
    if type(X).__name__ != "Pool" and (difference := _difference(rows, data)):
        raise ValueError(
            f"The validation set is not like X: {difference}. Pass it as raw as X, "
            "since undercal applies the transformers of a Pipeline inside it. If X has "
            "been transformed in front of undercal, transform the set in the same way."
        )
    return rows


def _difference(rows: Data, data: Data) -> str | None:
    """Say how a set's columns or their scale differ from those of the table."""
    names, wanted_names = column_names(rows.X), column_names(data.X)
    if names and wanted_names and names != wanted_names:
        return f"its columns are {names!r:.200}"
    own, wanted = (np.shape(some_rows(each, 1))[1:] for each in (rows.X, data.X))
    if own != wanted:
        return f"its rows have the shape {own}, and those of X have {wanted}"
    sizes, usual = (_magnitudes(k.X, k.codes == data.majority) for k in (rows, data))
    gaps = [max(sizes[k] / usual[k], usual[k] / sizes[k]) for k in sizes.keys() & usual]
    n_off = sum(gap > _MOST_COLUMNS_OFF for gap in gaps)
    if n_off > len(gaps) / 2 or max(gaps, default=1) > _ANY_COLUMN_OFF:
        return f"{n_off} of its columns are on another scale"
    return None


def _magnitudes(X: Table, is_majority: Mask) -> dict[int, Floats]:
    """Return the typical size of the values in each numeric column that has one."""
    rows = some_rows(np.flatnonzero(is_majority), N_PROBE_ROWS)
    if len(rows) < N_PROBE_ROWS / 4:
        return {}
    some = take_rows(X, rows)
    some = some[:, :N_PROBE_ROWS].toarray() if sparse.issparse(some) else some
    table, sizes = np.asarray(some, dtype=object).reshape(len(rows), -1), {}
    for place, column in enumerate(table.T[:N_PROBE_ROWS]):
        values = np.abs([each for each in column if is_number(each) and each == each])
        if len(values) > len(column) / 2 and np.median(values) > 0:
            sizes[place] = np.quantile(values, 0.8)
    return sizes


def with_sampling(validation: Validation, *settings: Arguments) -> Validation:
    """Let fits on samples score a sample of each set, if that suits their metrics.

    A booster scores the whole set in every round, which can take longer than the round.
    """
    factors = [
        rows_needed(metric)
        for source in settings
        for name in ("eval_metric", "metric", "metrics", "metric_types", "scoring")
        for metric in np.ravel(np.array(source.get(name), dtype=object))
        if metric is not None
    ]
    if None in factors or not validation.takes_weights:
        return validation
    return replace(validation, sample_factor=max(filter(None, factors), default=1))


def suited_to(
    validation: Validation, data: Data, sample: Sample, beta: Floats
) -> Validation:
    """Return the sets for a fit whose scores lack the correction for these keep rates.

    The rates of any pilot that the sample keeps come on top of them.
    """
    sets, rng = [], np.random.default_rng(0)
    for rows in validation.sets:
        has_own_weights = validation.keeps_shares or rows.weights is not None
        if validation.sample_factor and (sample.beta < 1).any():
            limit = max(_ROWS_PER_EVENT * rows.counts[data.rare], _LEAST_ROWS)
            limit *= validation.sample_factor
            if rows.counts.max() > 2 * limit:
                kept, weights = draw_to_score(rows, rows.whole, limit, rng)
                rows = replace(rows.take(kept), weights=weights)
        # First to the population's class shares, and from there to those of training.
        if has_own_weights:  # they mean what those of X do
            by_class = 1 / (
                1 if data.upstream_class_beta is None else data.upstream_class_beta
            )
        else:
            by_class = data.prior / np.where(rows.counts, rows.population, np.inf)
        factors = own_beta(by_class * beta, rows.codes)
        if sample.guide:
            row_beta = pilot_beta(sample.guide, sample.beta, rows.X)
            factors *= own_beta(row_beta, rows.codes)
        if not (has_own_weights and validation.takes_weights):
            factors /= factors.max()
        if np.allclose(factors, 1, rtol=1e-12, atol=0):
            sets.append(rows)
        elif validation.takes_weights:
            given = 1 if rows.weights is None else rows.weights
            sets.append(replace(rows, weights=factors * given))
        else:  # it is sampled as the training rows were
            sets.append(rows.take(draw_by_chance(factors, 1, rng)[0]))
    return replace(validation, sets=sets)
