"""Put a verdict and its held-out figures into the plain values of `report_`."""

from collections.abc import Callable

from .._data import Arguments, Ints
from .._numerics.calibrators import Calibrator, calibrated
from .._numerics.intervals import d2_interval, design_effect, risk_bands, total_interval
from .._numerics.scores import Scores
from .._numerics.verdict import Verdict


def untested(reason: str, calibrator: Calibrator | None = None) -> Arguments:
    """Return the report's entries where no rows were held out."""
    numbers = calibrator and {
        "method": calibrator.method,
        "slope": calibrator.slope,
        "intercepts": calibrator.intercepts.tolist(),
        "epsilon": calibrator.epsilon,
    }
    return {"held_out": None, "calibration": numbers, "reason": reason}


def evidence_of(
    verdict: Verdict,
    by_folds: Scores,
    by_model: Scores,
    *,
    source: str,
    n_events: float,
    clusters_of: Callable[[Ints], Ints],
    d2_gain: float = 0.0,
) -> Arguments:
    """Return the report's entries on the calibration and the held-out rows.

    The totals are from `by_model`, which represents a set with `n_events`. `d2_gain` is
    what the kept model is expected to add to the folds', as a forest with more trees.
    """
    before, after = verdict.before, verdict.after
    # Only the folds' rows have events and other rows from the same runs.
    held = calibrated(by_folds, verdict.calibrator)
    effect = design_effect(held, clusters_of(held.rows))
    low, high = d2_interval(after, clusters_of(after.rows))
    total_before = by_model.total()
    total = 1.0 if verdict.calibrator else total_before  # a calibration sets the level
    final = calibrated(by_model, verdict.calibrator)
    held_out = {
        "source": source,
        "n_events": int(after.is_event.sum()),
        "d2_before": before.d2(),
        "d2_after": after.d2(),
        "d2_interval": [low, min(high + 2 * d2_gain, 1)],
        "total_before": total_before,
        "total_after": total,
        "total_interval": total_interval(total, final, n_events, effect),
        "bands": risk_bands(after, effect),
    }
    return untested(verdict.reason, verdict.calibrator) | {"held_out": held_out}
