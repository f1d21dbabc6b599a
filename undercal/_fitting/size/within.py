"""Fit within a tolerance: find the size in the way that suits the base, and train."""

import time
from dataclasses import replace

import numpy as np

from ..._data.types import Arguments
from ..._warnings import warn
from ..._wrapped.errors import Attempt
from ..training.method import Steering
from ..training.plan import FitResult, Plan, with_shares
from .choice import ChosenSize, Record
from .dropped_rows import check_on_dropped_rows
from .search import search_by_trials


def fit_within(plan: Plan, tolerance: float) -> tuple[FitResult, Arguments]:
    """Return the fitted model, and the attributes `sampling_loss_` and `trials_`."""
    counts = plan.data.labels.counts
    record = Record(counts, plan.workers.progress)
    chosen = _find_size(plan, tolerance, record)
    result, seconds = chosen.fitted, 0.0
    if result is None:
        start = time.perf_counter()
        result = plan.fit_at(with_shares(np.minimum(1, chosen.size / counts)))
        seconds, sample = time.perf_counter() - start, result.first.sample
        size = sample.shares[counts.argmax()] * counts.max()
        record.add(size, len(sample.rows), seconds, loss=chosen.loss)
    if chosen.error:
        warn(
            f"A trial fit on a sample failed with {chosen.error!r:.300}\nThe estimator "
            "was trained on all rows instead, which saves no time. Mend that error, or "
            "set tolerance=0 to skip the trials."
        )
    result = replace(
        result,
        seems_calibrated=chosen.seems_calibrated,
        outgrew_trials=chosen.outgrew_trials,
        like_trial=chosen.like_trial,
    )
    return result, {"sampling_loss_": chosen.loss, "trials_": record.table()}


def _find_size(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    if tolerance == 0:  # the user wants that very model, whatever it is like
        chosen = record.choose_all_rows("the tolerance is 0")
        return replace(chosen, seems_calibrated=True)
    if names := plan.base.needs_all_rows():
        return record.choose_all_rows(f"{names[0]} means something else on a sample")
    is_linear = plan.method.steering is Steering.RISKS
    find = check_on_dropped_rows if is_linear else search_by_trials
    with Attempt() as attempt:
        return find(plan, tolerance, record)
    # Sampling may be the cause. If it is not, all rows raise the error in the same way.
    return replace(record.choose_all_rows("a trial failed"), error=attempt.error)
