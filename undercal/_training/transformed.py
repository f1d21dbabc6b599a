"""Find out whether a validation set has been through the Pipeline's transformers.

scikit-learn hands `eval_set` to a Pipeline's last step untouched, so users are used
to transforming it themselves. undercal also takes it as raw as X. Both must work.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import ks_2samp, rankdata

from .._core.draws import draw_rows
from .._data.data import Data
from .._data.rows import as_indexable, column_names, library_of, take_rows
from .._data.types import Floats, Ints, Mask, Table
from .._predict import pilot_proba
from .._samplers.evaluation import class_limits
from .._samplers.sample import Sample
from .._warnings import Finding, quiet_libraries
from .._wrapped.adapter import ValidationSet
from .._wrapped.base import Base
from .._wrapped.calls import Attempt
from .._wrapped.transformers import apply_transformers
from .._wrapped.walk import final_step, transformers_of
from .learner import Learner
from .workers import Progress

# Rows that the small fit learns from, and is scored on. These take some tens of
# milliseconds, and show a difference in AUC of about 0.02.
_MAJORITY_ROWS, _EVENTS = 1500, 500
_STANDARD_ERRORS = 3  # by which one reading's AUC must beat the other's
# By how much one reading must bring a column nearer to the training rows, as a
# Kolmogorov-Smirnov distance. Refitting a scaler on a sample moves it by up to 0.2.
_CLEARLY_NEARER = 0.3
_MOST_COLUMNS = 500  # that are compared, which bounds the time on wide tables
# If the small fit's probabilities differ by less on average, either reading will do.
_NEGLIGIBLE_CHANGE = 0.1


def read_transformed(base: Base, data: Data, progress: Progress) -> Base:
    """Return the base, marked if its validation sets are transformed already."""
    validation = base.validation
    if validation is None or not validation.needs_transform:
        return base
    is_raw, evidence = _is_raw(validation.sets[0], base, data)
    name = validation.convention.features
    if is_raw is None:
        message = (
            f"It is unclear whether {name} has been through the Pipeline's "
            f"transformers: {evidence}. It is taken to be raw, like X. To say so, list "
            "it in the Pipeline's transform_input. If it is transformed, pass the raw "
            "rows instead."
        )
        progress.report([Finding(message, is_unclear=True)])
        return base
    state = "raw, like X" if is_raw else "transformed already"
    progress.report([Finding(f"{name} is taken to be {state}: {evidence}.")])
    if is_raw:
        return base
    validation = replace(validation, needs_transform=False, is_transformed=True)
    return replace(base, validation=validation)


def _is_raw(rows: ValidationSet, base: Base, data: Data) -> tuple[bool | None, str]:
    """Return the answer, or None if there is no telling, and the evidence for it."""
    given = as_indexable(rows.X)
    if not hasattr(given, "__getitem__"):
        return False, "it is in the estimator's own container"
    are_frames = library_of(data.X) and library_of(given)
    if _row_shape(given) != _row_shape(data.X) or (
        are_frames and _row_shape(given) and column_names(given) != column_names(data.X)
    ):
        return False, "its columns are not those of X"
    if not hasattr(given, "shape"):
        return True, "it is a list, which no transformer returns"
    with quiet_libraries():  # the wrong reading may well make a library warn
        return _try_both_readings(replace(rows, X=given), base, data)


def _try_both_readings(
    rows: ValidationSet, base: Base, data: Data
) -> tuple[bool | None, str]:
    """Fit a small model, and see if it predicts the set better raw or transformed."""
    rng, labels = np.random.default_rng(0), data.labels
    limits = class_limits(labels.counts, _MAJORITY_ROWS, _EVENTS)
    (training,), (scored,) = (
        draw_rows(codes, np.minimum(labels.count(codes), limits), rng)
        for codes in (labels.codes, rows.codes)
    )
    small = base.as_pilot(shrink=True).without_validation()
    learner = Learner(small, replace(data, upstream=None))
    with Attempt() as attempt:
        fitted = learner.new_fit(Sample(training, np.ones(len(limits))), 0).run()
    if attempt.error:  # the real fit has more rows and arguments, and may work
        return None, f"a small fit to find out failed with {attempt.error!r:.200}"

    transformers = transformers_of(fitted.estimator)
    final = fitted.member | {"estimator": final_step(fitted.estimator)}
    rare = data.rare
    as_given, is_event = take_rows(rows.X, scored), rows.codes[scored] == rare
    with Attempt() as attempt:
        as_raw = apply_transformers(transformers, as_given)
        if_raw = pilot_proba(final, as_raw)[:, rare]
    if attempt.error:  # whatever the error is, raw rows would not have caused it
        return False, "the transformers cannot read it"
    with Attempt() as attempt:
        if_transformed = pilot_proba(final, as_given)[:, rare]
    if attempt.error:
        return True, "the last step cannot read it as it is"

    lead = _lead_in_auc(if_raw, if_transformed, is_event)
    if abs(lead) > _STANDARD_ERRORS:
        return lead > 0, "a small fit predicts it far better that way"
    others = training[labels.codes[training] != rare]
    seen = apply_transformers(transformers, take_rows(data.X, others))
    majority = np.flatnonzero(~is_event)
    from_raw, from_given = (_distances(seen, t, majority) for t in (as_raw, as_given))
    nearer = max(from_given - from_raw, key=abs)
    if abs(nearer) > _CLEARLY_NEARER:
        return nearer > 0, "only that way are its columns like those in training"
    change = np.abs(if_raw - if_transformed).mean()
    if from_raw.max() < _CLEARLY_NEARER or change < _NEGLIGIBLE_CHANGE:
        return True, "a small fit predicts it about as well either way"
    return None, "a small fit scores it differently each way, but no better"


def _row_shape(X: Table) -> tuple[int, ...]:
    """Return the shape of one row, which is empty for a text."""
    if hasattr(X, "shape"):
        return tuple(X.shape[1:])
    return (len(X[0]),) if isinstance(X[0], list | tuple | np.ndarray) else ()


def _lead_in_auc(first: Floats, second: Floats, is_event: Mask) -> float:
    """Return by how many standard errors the first scores rank the events higher."""
    if min(is_event.sum(), (~is_event).sum()) < 5:
        return 0.0
    # DeLong's test: each row's share of the other class that it is ranked above.
    means, variance = [], 1e-12
    for own in (is_event, ~is_event):
        above = [rankdata(each)[own] - rankdata(each[own]) for each in (first, second)]
        gains = (above[0] - above[1]) / np.sum(~own)
        means.append(gains.mean())
        variance += gains.var() / len(gains)
    return float(means[0] / np.sqrt(variance))


def _distances(seen: Table, table: Table, rows: Ints) -> Floats:
    """Return how far each column of some rows is from that of `seen`, from 0 to 1."""
    try:
        first, second = _as_numbers(seen), _as_numbers(table)[rows]
    except (TypeError, ValueError):  # the columns are not numbers, so they tell nothing
        return np.full(1, np.nan)
    if first.shape[1] != second.shape[1]:
        return np.full(1, np.nan)
    return ks_2samp(first, second, axis=0, method="asymp").statistic


def _as_numbers(X: Table) -> Floats:
    values = X[:, :_MOST_COLUMNS].toarray() if hasattr(X, "toarray") else X
    table = np.asarray(values, dtype=np.float64).reshape(X.shape[0], -1)
    return np.nan_to_num(table[:, :_MOST_COLUMNS], nan=-1e300)
