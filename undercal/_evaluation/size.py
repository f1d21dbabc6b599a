"""Find the smallest sample whose loss of skill is within a tolerance.

A base that overfits gets a fixed ratio. A logistic regression is checked on the rows
that it dropped, and any other base goes through trials. A size is the most rows to keep
of any class.
"""

import time

import numpy as np

from .._data import Arguments
from .._data.labels import FEW_ROWS
from .._training.job import Fitted
from .._training.trainer import Trainer
from .._warnings import warn
from .._wrapped.calls import Attempt
from .._wrapped.transformers import hidden_transformers
from .dropped_rows import size_by_dropped_rows
from .forests import can_share_trees
from .holdout import Holdout
from .trials import SMALL_SAMPLE, Choice, Record, ratio_in_words, size_by_trials

# A tolerance that only all rows meet. Unlike 0, it allows a calibration.
NEGLIGIBLE = 1e-9
# Trials are a poor guide for a base that overfits. At the usual tolerance it gets this
# share of the table, within these numbers of majority rows for each event.
_USUAL_TOLERANCE, _LARGE_SHARE, _RATIOS = 0.02, 0.15, (2, 6)
_LARGEST_RATIO = 20  # with few events, it takes more to fill a small sample
_KEYS = "n_rows", "beta", "sampling_loss", "held_out_d2", "fit_time"


def find_size(
    trainer: Trainer, holdout: Holdout, diverged: Fitted | None = None
) -> Choice:
    """Return the size that meets the tolerance, and tell the user of it.

    If the fit at an earlier choice has `diverged`, the size is set by rule.
    """
    counts, progress = trainer.data.counts, trainer.progress
    earlier = diverged.size_search["trials_"].values() if diverged else ()
    tried = list(zip(*earlier, strict=True))

    def title(size: float) -> str:
        n_rows = int(np.minimum(counts, size).sum())
        return f"{ratio_in_words(size, counts)} ({n_rows:,} rows)"

    def record(size: float, n_rows: int, start: float, loss: float, d2: float) -> None:
        seconds = time.perf_counter() - start
        tried.append((n_rows, size / counts.max(), loss, d2, seconds))
        if loss > 0:
            progress.log(f"{title(size)} loses about {loss:.1%} of the skill")

    # Sampling may cause an error. If it is not the cause, all rows raise it too.
    choice = Choice(np.inf, "a trial failed")
    with Attempt() as attempt:
        if diverged:
            choice = Choice(0, "that fit diverged", overfits=True)
        else:
            choice = _choose(trainer, holdout, record)
    if choice.overfits:
        choice = _size_by_rule(trainer, holdout, choice)
    size, reason, loss, *_ = choice
    if size >= counts.max():
        loss, reason = 0.0, reason if size == np.inf else "a sample saves little"
        progress.announce(f"chose all {counts.sum():,} rows, since {reason}")
    elif reason:
        progress.announce(f"chose {title(size)} by rule, since {reason}")
    else:
        progress.announce(f"chose {title(size)}, which loses {loss:.1%} of the skill")
    return choice._replace(
        reason=reason, loss=loss, tried=tuple(tried), error=attempt.error
    )


def describe_search(
    choice: Choice, fitted: Fitted, majority: int, seconds: float
) -> Arguments:
    """Return `sampling_loss_` and `trials_`, once the final fit has succeeded."""
    if choice.error:
        warn(
            f"A trial fit on a sample failed with {choice.error!r:.300}\nThe "
            "estimator was trained on all rows instead, which saves no time. Mend that "
            "error, or set tolerance=0 to skip the trials."
        )
    tried, sample = list(choice.tried), fitted.samples[0]
    if choice.fitted is None or choice.fitted.samples is not fitted.samples:
        tried.append(
            (len(sample.rows), sample.beta[majority], choice.loss, np.nan, seconds)
        )
    table = dict(zip(_KEYS, map(np.array, zip(*tried, strict=True)), strict=True))
    return {"sampling_loss_": choice.loss, "trials_": table}


def _reason_for_all_rows(trainer: Trainer) -> str | None:
    """Say why no sample can stand in for all rows, if none can."""
    if (trainer.plan.tolerance or 0) <= NEGLIGIBLE:
        return "the tolerance allows no loss"
    if names := trainer.base.needs_all_rows():
        return f"{names[0]} means something else on a sample"
    if names := hidden_transformers(trainer.base.estimator):
        return f"a wrapper keeps {names[0]} from seeing them all"
    return None


def _choose(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
    data, base, tolerance = trainer.data, trainer.base, trainer.plan.tolerance or 0.0
    if reason := _reason_for_all_rows(trainer):
        return Choice(np.inf, reason)
    if trainer.plan.draw == "risk":
        return size_by_dropped_rows(trainer, holdout, record)
    if base.is_overconfident:
        return Choice(0, "such settings overfit", overfits=True)
    # Even a leaf with a single event would overshoot on all rows.
    leaf = next(iter(base.adapter.row_limits().values()), 1)
    is_unsafe = data.counts.max() / data.n_events > leaf * base.largest_safe_ratio
    if is_unsafe and trainer.plan.calibration:
        return Choice(0, "such settings diverge on rare events", overfits=True)
    if data.n_events < FEW_ROWS:  # held-out events could not tell trials apart
        size = int(SMALL_SAMPLE * _USUAL_TOLERANCE / tolerance)
        return Choice(size, "the events are too few")
    return size_by_trials(trainer, holdout, record)


def _size_by_rule(trainer: Trainer, holdout: Holdout, choice: Choice) -> Choice:
    """Raise the size to that for a base which overfits. Trials cannot find that."""
    # Without a calibration, only all rows are known to be like all rows.
    if trainer.plan.calibration is None:
        return Choice(np.inf, f"{choice.reason}, and calibration is None")
    n_events = trainer.data.n_events
    growth = np.sqrt(_USUAL_TOLERANCE / (trainer.plan.tolerance or NEGLIGIBLE))
    size = np.clip(_LARGE_SHARE * trainer.data.n_rows, *np.multiply(_RATIOS, n_events))
    size = max(size, min(SMALL_SAMPLE, _LARGEST_RATIO * n_events)) * growth
    size /= 2 if can_share_trees(trainer, holdout) else 1  # it sees several draws
    size = max(size, choice.size)
    size = min(size, trainer.base.largest_safe_ratio * n_events * growth)
    return choice._replace(size=int(max(size, n_events)))


def has_diverged(trainer: Trainer, choice: Choice, fitted: Fitted) -> bool:
    """Tell whether a booster has overshot, which no calibration mends."""
    base, held_out = trainer.base, fitted.evidence["held_out"]
    is_free = not (choice.overfits or _reason_for_all_rows(trainer))
    if not (is_free and base.adapter.has_unbounded_steps and held_out):
        return False
    return held_out["d2_before"] < 0
