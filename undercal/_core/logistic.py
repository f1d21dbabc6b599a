"""A small logistic fit with an offset, bounds and any quadratic penalty.

scikit-learn's LogisticRegression has none of the three, and calibrators need them.
SciPy's bounded minimisers use no Hessian, and took at least twice as long.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

from .._correction import to_proba
from .._data.types import Floats, Ints


def fit_logistic(
    design: Floats,
    target: Floats,
    weights: Floats,
    *,
    offset: Floats | float,
    penalty: Floats,
    lower: Floats,
    start: Floats | None = None,
) -> tuple[Floats, float]:
    """Minimise the summed log loss plus ``coef @ penalty @ coef / 2``.

    The log-odds are ``offset + coef @ design``, with one row of `design` per
    coefficient, and ``coef >= lower``. Returns the coefficients and the minimum.
    """

    def evaluate(coef: Floats) -> tuple[float, Floats]:
        z = offset + coef @ design
        losses = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))) - target * z
        return float(weights @ losses + coef @ penalty @ coef / 2), z

    coef = np.zeros(len(design)) if start is None else start
    loss, z = evaluate(coef)
    for _ in range(100):
        proba = expit(z)
        gradient = design @ (weights * (proba - target)) + penalty @ coef
        hessian = (design * (weights * proba * (1 - proba))) @ design.T + penalty
        step = _newton_step(gradient, hessian, lower - coef)
        if -gradient @ step <= 1e-11 * loss:
            return coef + step, loss
        for _ in range(60):
            new_loss, z = evaluate(coef + step)
            if new_loss <= loss:
                break
            step = step / 2
        else:
            break  # rounding error hides any further gain
        coef, loss = coef + step, new_loss
    return coef, loss


def fit_intercepts(logs: Floats, codes: Ints, weights: Floats) -> Floats:
    """Return what to add to each column of `logs`, to predict the true class totals."""
    observed = np.bincount(codes, weights, logs.shape[1])
    intercepts = np.zeros(logs.shape[1])
    for _ in range(50):
        proba = to_proba(logs + intercepts)
        weighted = proba * weights[:, None]
        expected = weighted.sum(axis=0)
        # The ridge keeps the intercepts finite where the classes are separable.
        ridge = 1e-4 * observed.min()
        hessian = np.diag(expected + ridge) - weighted.T @ proba
        step = np.linalg.solve(hessian, observed - expected - ridge * intercepts)
        intercepts += step / max(np.ptp(step), 1)
        if np.ptp(step) < 1e-4:
            break
    return intercepts - intercepts[0]


def _newton_step(gradient: Floats, hessian: Floats, lower: Floats) -> Floats:
    """Minimise the local quadratic over steps of at least `lower`."""
    jitter = 1e-10 * np.diag(hessian) + 1e-12
    root = cholesky(hessian + np.diag(jitter))
    goal = solve_triangular(root, -gradient, trans="T")
    return lsq_linear(root, goal, bounds=(lower, np.inf), method="bvls").x
