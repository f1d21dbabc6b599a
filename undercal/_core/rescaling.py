"""A calibration that can be written into a model: one slope, and class intercepts.

With two classes it is the sigmoid. With more it is temperature scaling with a bias for
each class. Either way it is a straight line in the model's scores.
"""

from typing import NamedTuple

import numpy as np

from .._data.types import Floats, Ints
from .correction import normalise

# The slope is pulled towards 1 as by about one event, which decides only where the
# held-out rows cannot, as when the classes are separable.
_RIDGE = 1.0
# The scores keep at least this standard deviation, and so still rank the rows.
_LEAST_SPREAD = 0.02


class Line(NamedTuple):
    """Turns (n, k) logs into ``slope * logs + intercepts``."""

    slope: float
    intercepts: Floats

    def apply(self, logs: Floats) -> Floats:
        """Return the calibrated logs."""
        return self.slope * logs + self.intercepts


def fit_line(
    logs: Floats, codes: Ints, weights: Floats, offsets: Floats | float = 0.0
) -> Line:
    """Minimise the log loss of ``line.apply(logs) + offsets``, by Newton's method.

    `logs` must be finite, and `weights` should give an event a weight of about 1.
    """
    own, n_classes = (np.arange(len(codes)), codes), logs.shape[1]
    centre = logs.mean(axis=0)
    logs = logs - centre
    logs -= logs.mean(axis=1, keepdims=True)
    spread = 2 * logs.std() + 1e-12
    least_slope = min(_LEAST_SPREAD / spread, 1)
    totals = np.bincount(codes, weights, n_classes)

    def evaluate(slope: float, intercepts: Floats) -> tuple[float, Floats]:
        fitted = normalise(slope * logs + intercepts + offsets)
        loss = _RIDGE * (slope - 1) ** 2 / 2 - weights @ fitted[own]
        return float(loss), np.exp(fitted)

    # From the class shares, Newton's steps are sound however extreme the scores are.
    slope, intercepts = least_slope, np.log(totals / totals.sum() + 1e-300)
    intercepts -= np.mean(np.broadcast_to(offsets, logs.shape), axis=0)
    loss, proba = evaluate(slope, intercepts)
    for _ in range(100):
        weighted = proba * weights[:, None]
        centred = logs - np.einsum("ij,ij->i", proba, logs)[:, None]
        expected, mixed = weights @ proba, np.einsum("ij,ij->j", weighted, centred)
        gradient = np.r_[
            _RIDGE * (slope - 1) - weights @ centred[own], expected - totals
        ]
        hessian = np.diag(
            np.r_[_RIDGE + np.sum(weighted * centred**2), expected + 1e-6]
        )
        hessian[0, 1:] = hessian[1:, 0] = mixed
        hessian[1:, 1:] -= weighted.T @ proba
        step = -np.linalg.solve(hessian, gradient)
        if slope + step[0] < least_slope:
            step[0] = least_slope - slope
            step[1:] = -np.linalg.solve(hessian[1:, 1:], gradient[1:] + mixed * step[0])
        if -gradient @ step < 1e-4:
            break
        for _ in range(30):
            new_loss, proba = evaluate(slope + step[0], intercepts + step[1:])
            if new_loss <= loss:
                break
            step /= 2
        slope, intercepts, loss = slope + step[0], intercepts + step[1:], new_loss
    intercepts = intercepts - slope * centre
    return Line(float(slope), intercepts - intercepts[0])
