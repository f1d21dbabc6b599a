"""The correction: divide by the rate at which each class was kept, renormalise.

"Logs" are (n, k) logarithms of the classes' probabilities, up to a constant in each
row. In logs the correction is a subtraction.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from .._data.types import Floats, Ints

# Below exp(-36) a probability vanishes when it is subtracted from 1 in float64.
_RESOLVED_LOG = -36.0
_SMALLEST = float(np.finfo(np.float64).smallest_subnormal)
# The constant part of rates that vary is at most this many times their mean. A larger
# one gives heavier majority rows; a smaller one lets a few risky rows weigh next to
# nothing.
_CONSTANT_OVER_MEAN = 10


def constant_rates(rates: Floats, codes: Ints) -> Floats:
    """Return one rate for each class, to split off from the (n, k) rates of a sample.

    For rates that are constant already, it is those rates.
    """
    constants = np.ones(rates.shape[1])
    for code in np.unique(codes):
        own = rates[codes == code, code]
        share_kept = len(own) / np.sum(1 / own)
        constants[code] = min(own.max(), _CONSTANT_OVER_MEAN * share_kept)
    return constants


def correct(proba: Floats, rates: Floats) -> Floats:
    """Correct (n, k) probabilities for k rates, or for k rates per row. No checks."""
    # Factors of at most 1 cannot overflow, however small a rate is.
    return reweight(proba, rates.min(axis=-1, keepdims=True) / rates)


def reweight(proba: Floats, factors: Floats) -> Floats:
    """Multiply by k factors, or by k per row, and renormalise."""
    # NumPy is slow along a short last axis, so the classes go first.
    scaled = np.multiply(proba.T, np.atleast_2d(factors).T, order="C")
    result = np.empty(proba.shape)
    np.divide(scaled, scaled.sum(axis=0), out=result.T)
    return result


def to_logs(proba: Floats) -> Floats:
    """Return logarithms, with ``-inf`` for 0."""
    with np.errstate(divide="ignore"):
        return np.log(proba)


def normalise(logs: Floats) -> Floats:
    """Turn logs into log-probabilities."""
    # NumPy is slow along a short last axis, so the classes go first here too.
    return log_softmax(np.ascontiguousarray(logs.T), axis=0).T


def to_proba(logs: Floats) -> Floats:
    """Turn logs into probabilities."""
    return np.ascontiguousarray(softmax(np.ascontiguousarray(logs.T), axis=0).T)


def squeeze(log_proba: Floats) -> Floats:
    """Compress log-probabilities below -36, so that 0 maps to about -42.6.

    Clipping would tie rows that differ. An exact log would put a tree's zeros so far
    out that an even grid of thresholds would step over every useful value.
    """
    log = np.maximum(log_proba, np.log(_SMALLEST))
    far = log < _RESOLVED_LOG
    log[far] = _RESOLVED_LOG - np.log1p(_RESOLVED_LOG - log[far])
    return log


def against_rest(logs: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """Return each class's log-odds against the rest, and what the formula adds to them.

    `logs` must be finite. The shift is computed directly, since as a difference of two
    log-odds it would be lost to rounding where scores are huge.
    """
    rates = np.broadcast_to(rates, logs.shape)
    if logs.shape[1] == 2:
        raw, shift = logs[:, 1] - logs[:, 0], np.log(rates[:, 0] / rates[:, 1])
        return np.column_stack([-raw, raw]), np.column_stack([-shift, shift])

    top = logs.argmax(axis=1)[:, None] == np.arange(logs.shape[1])
    raw, shift = np.zeros((2, *logs.shape))
    # Each class's rest is scaled by its largest member: the top class, or for the top
    # class itself the runner-up.
    for wanted, rest in ((~top, logs), (top, np.where(top, -np.inf, logs))):
        peak = rest.max(axis=1, keepdims=True)
        scaled = np.exp(rest - peak)
        plain = _sum_others(scaled)[wanted]
        divided = _sum_others(scaled / rates)[wanted]
        raw[wanted] = (logs - peak)[wanted] - np.log(plain)
        shift[wanted] = np.log(plain / divided / rates[wanted])
    return raw, shift


def _sum_others(values: Floats) -> Floats:
    """Sum each row without each column in turn; a subtraction would lose digits."""
    result = np.zeros(values.shape)
    result[:, 1:] = np.cumsum(values[:, :-1], axis=1)
    result[:, :-1] += np.cumsum(values[:, :0:-1], axis=1)[:, ::-1]
    return result
