"""Measure how far a logistic regression is from its optimum, and how far it overfits.

Solvers stop at a small gradient or a small step. On unscaled columns, with rare events
or from a warm start, that can come long before the optimum. One Newton step tells what
is left to gain: half of ``g @ inv(H) @ g``, for the gradient g and the Hessian H.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils import check_array

from .._data.types import Estimator, Floats, Ints, Table

_STEPS = 25  # of conjugate gradients; each takes two passes, and only adds to the gain


def remaining_loss(model: Estimator, X: Table, codes: Ints, weights: Floats) -> float:
    """Return the mean loss that a solver would still save on these weighted rows."""
    proba = model.predict_proba(X).astype(np.float64)
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    coef = model.coef_.T.astype(np.float64)
    free = slice(-coef.shape[1], None)  # of two classes, only the second has a score
    misses = (proba - np.eye(proba.shape[1])[codes])[:, free] * weights[:, None]
    proba = proba[:, free]
    ridge, lasso = _penalties(model)

    # Centred columns of unit curvature let a few steps find nearly all of the gain.
    curvature = weights * (proba * (1 - proba)).mean(axis=1) + 1e-300
    centre, variance = _by_column(X, curvature, model.fit_intercept)
    # A coefficient that the lasso holds at 0 is left there.
    is_active = (coef != 0) | (np.abs(X.T @ misses) > lasso)
    units = np.vstack(
        [
            is_active / np.sqrt(variance + ridge + 1e-300)[:, None],
            np.full(coef.shape[1], model.fit_intercept / np.sqrt(curvature.sum())),
        ]
    )

    def to_terms(by_row: Floats, penalty: Floats) -> Floats:
        totals = by_row.sum(axis=0)
        by_column = X.T @ by_row - np.outer(centre, totals) + penalty
        return (np.vstack([by_column, totals]) * units).ravel()

    def times_hessian(step: Floats) -> Floats:
        step = step.reshape(units.shape) * units
        moved = proba * (X @ step[:-1] - centre @ step[:-1] + step[-1])
        moved -= proba * moved.sum(axis=1, keepdims=True)
        return to_terms(moved * weights[:, None], ridge * step[:-1])

    signs = np.where(coef != 0, np.sign(coef), -np.sign(X.T @ misses))
    gradient = to_terms(misses, ridge * coef + lasso * signs)
    if model.solver == "liblinear":  # it penalises the intercept too
        scaling = model.intercept_scaling
        pull = ridge * model.intercept_ / scaling**2
        pull += lasso * np.sign(model.intercept_) / scaling
        gradient += (np.vstack([-np.outer(centre, pull), pull]) * units).ravel()
    hessian = LinearOperator((units.size,) * 2, times_hessian, dtype=np.float64)
    step = cg(hessian, gradient, rtol=0.01, maxiter=_STEPS)[0]
    return float(np.nan_to_num(gradient @ step / 2 / weights.sum()))


def expected_slope(model: Estimator, X: Table, codes: Ints, weights: Floats) -> float:
    """Estimate the calibration slope on new rows, from the training rows alone.

    Each free coefficient fits some noise, and the penalty makes up for part of that.
    This is van Houwelingen and le Cessie's heuristic shrinkage, with the columns taken
    as independent. It is rough where there are few events for each column.
    """
    proba = model.predict_proba(X).astype(np.float64)
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    coef, (ridge, lasso) = model.coef_, _penalties(model)
    n_free = 0.0
    for own, p in zip(coef, proba.T[-len(coef) :], strict=True):
        variance = _by_column(X, weights * p * (1 - p) + 1e-300, model.fit_intercept)[1]
        n_free += (own != 0) @ (variance / (variance + ridge + 1e-300))
    shrinkage = ridge * np.sum(coef**2) + lasso * np.abs(coef).sum()
    shares = np.bincount(codes, weights) / weights.sum()
    ratios = proba[np.arange(len(codes)), codes] / shares[codes]
    chi_square = 2 * weights @ np.log(np.maximum(ratios, 1e-15))
    return float(1 - (n_free - shrinkage) / max(chi_square, 1e-9))


def _by_column(X: Table, curvature: Floats, centred: bool) -> tuple[Floats, Floats]:
    """Return each column's centre, and the loss's curvature along its coefficient."""
    centre = curvature @ X / curvature.sum() * centred
    squares = curvature @ (X.multiply(X) if sparse.issparse(X) else X * X)
    return centre, np.maximum(squares - curvature.sum() * centre**2, 1e-9 * squares)


def _penalties(model: Estimator) -> tuple[float, float]:
    """Return the strengths of the L2 and L1 penalties, beside the summed loss."""
    named = {"l2": 0.0, "l1": 1.0}
    penalty = getattr(model, "penalty", "elasticnet")
    share = named.get(penalty, model.l1_ratio or 0.0)
    strength = 0.0 if penalty is None else 1 / model.C
    return strength * (1 - share), strength * share
