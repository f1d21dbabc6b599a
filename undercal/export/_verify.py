"""Compare a plain model with the model that it was made from.

A model keeps none of the user's rows, so the two halves of an export are verified on
made-up input: the line that replaces the correction on scores, and the edit of the base
on rows.
"""

import numpy as np

from .._core.calibrators import calibrate
from .._core.correction import normalise, to_logs, to_proba
from .._data.types import Estimator, Floats
from .._fitted.model import Model, first_predictor
from .._warnings import quiet_libraries
from .._wrapped.adapters import adapter_for
from .._wrapped.scores import read_raw

_ROWS = 200  # an edit moves every row alike, so a few of them show a wrong one
# The errors that float32 trees and probabilities can have: relative, and absolute.
_RTOL, _ATOL = 1e-3, 3e-7
# Nearer to 0 than this, a float32 probability has too few digits to be corrected.
_RESOLVED = 1e-3


class NotPlain(ValueError):
    """No model of the base's class gives the same probabilities."""


def verify_line(model: Model, slope: float, shift: Floats) -> None:
    """Refuse unless the model turns its base's logs z into ``slope * z + shift``."""
    rates, calibrator = first_predictor(model)["correction"], model["calibrator"]
    logs = normalise(np.random.default_rng(0).normal(0, 8, (_ROWS, len(rates))))
    actual = calibrate(calibrator, logs, rates) if calibrator else logs - np.log(rates)
    if not np.allclose(normalise(slope * logs + shift), normalise(actual), atol=1e-6):
        raise NotPlain(
            "This model's calibration is no straight line in the base's log-odds, so "
            "it cannot be folded into the base. Use to_onnx."
        )


def verify_edit(base: Estimator, plain: Estimator, slope: float, shift: Floats) -> None:
    """Refuse unless `plain` gives the logs of `base` times `slope`, plus `shift`."""
    X = adapter_for(base).made_up_rows(_ROWS, np.random.default_rng(0))
    if X is None:
        return
    with quiet_libraries():  # the rows lack the columns' names
        before, after = base.predict_proba(X), plain.predict_proba(X)
        raw = read_raw(base, X)

    if raw is not None and _agree(to_proba(raw), before):
        logs, usable = raw, np.ones(len(before), dtype=bool)
    else:
        logs, usable = to_logs(before + 1e-300), before.min(axis=1) > _RESOLVED
    expected = to_proba(slope * logs + shift)
    is_edited = slope != 1 or np.ptp(shift) > 0
    if (is_edited and not usable.any()) or not _agree(after[usable], expected[usable]):
        raise NotPlain(
            f"A {type(base).__name__} with the correction folded in does not give the "
            f"model's probabilities, with these settings: {base!r:.300}\nUse its "
            "default objective, use correct_in='fit', or keep the undercal model."
        )


def _agree(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, _RTOL, _ATOL)
