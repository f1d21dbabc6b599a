"""Solve a logistic regression to its optimum, and measure how far it is from there.

Solvers stop at a small gradient or a small step. On unscaled columns, with rare events
or from a warm start, that can come long before the optimum. One Newton step tells what
is left to gain: half of ``g @ inv(H) @ g``, for the gradient g and the Hessian H.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.stats import entropy
from sklearn.utils import check_array

from .._data import Estimator, Floats, Ints, Table
from .._data.numbers import is_number
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.wrappers import final_step

_UNSAVED_SHARE = 2e-4  # of the null model's log loss; for more, a solver runs again
_STEPS = 25  # of conjugate gradients; each takes two passes, and only adds to the gain


def tighten_solver(estimator: Estimator, totals: Floats | Ints) -> None:
    """Lower a logistic regression's default `tol`, for classes of these weights.

    The gradient of the mean loss is of the order of the rare class's share from the
    start, so the default would end the fit before it has learnt much.
    """
    if adapter_for(model := final_step(estimator)).is_solved and model.tol == 1e-4:
        model.set_params(tol=min(model.tol, float(totals.min() / totals.sum()) / 50))


def solve(
    model: Estimator,
    start: Estimator,
    train: Callable[[], object],
    X: Table,
    codes: Ints,
    weights: Floats,
) -> float:
    """Train from an earlier solution, and again if need be; return the unsaved loss.

    The model's settings are left as they were.
    """
    settings = model.get_params(deep=False)
    tol, max_iter = model.tol, 10 * model.max_iter
    if "warm_start" in settings:
        model.set_params(warm_start=True)
        vars(model).update(coef_=start.coef_.copy(), intercept_=start.intercept_.copy())
    train()
    unsaved = remaining_loss(model, X, codes, weights)
    for finer in (0.1, 1e-4):
        if unsaved > _UNSAVED_SHARE * entropy(np.bincount(codes, weights)):
            model.set_params(tol=finer * tol, max_iter=max_iter)
            with quiet_libraries():  # the remaining loss shows whether it converged
                train()
            unsaved = remaining_loss(model, X, codes, weights)
    model.set_params(**settings)
    return unsaved


def remaining_loss(model: Estimator, X: Table, codes: Ints, weights: Floats) -> float:
    """Return the mean loss that a solver would still save on these weighted rows.

    It is 0 for a model whose penalty is unknown, which is then taken as it is.
    """
    if (penalties := _penalties(model)) is None:
        return 0.0
    proba = model.predict_proba(X).astype(np.float64)
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    coef = model.coef_.T.astype(np.float64)
    free = slice(-coef.shape[1], None)  # of two classes, only the second has a score
    misses = (proba - np.eye(proba.shape[1])[codes])[:, free] * weights[:, None]
    proba = proba[:, free]
    ridge, lasso = penalties

    # Centred columns of unit curvature let a few steps find nearly all of the gain.
    curvature = weights * (proba * (1 - proba)).mean(axis=1) + 1e-300
    centre = curvature @ X / curvature.sum() * model.fit_intercept
    squares = curvature @ (X.multiply(X) if sparse.issparse(X) else X * X)
    variance = np.maximum(squares - curvature.sum() * centre**2, 1e-9 * squares)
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
        scaling = getattr(model, "intercept_scaling", 1)
        scaling = scaling if is_number(scaling) else 1
        pull = ridge * model.intercept_ / scaling**2
        pull += lasso * np.sign(model.intercept_) / scaling
        gradient += (np.vstack([-np.outer(centre, pull), pull]) * units).ravel()
    hessian = LinearOperator((units.size,) * 2, times_hessian, dtype=np.float64)
    step = cg(hessian, gradient, rtol=0.01, maxiter=_STEPS)[0]
    return float(np.nan_to_num(gradient @ step / 2 / weights.sum()))


def _penalties(model: Estimator) -> tuple[float, float] | None:
    """Return the strengths of the L2 and L1 penalties, beside the summed loss."""
    params = model.get_params()
    # From scikit-learn 1.10, alpha replaces C. LogisticRegressionCV has neither.
    inverse, penalty = params.get("C"), params.get("penalty", "elasticnet")
    strength = 1 / inverse if is_number(inverse) else params.get("alpha")
    share = {"l2": 0.0, "l1": 1.0}.get(penalty, params.get("l1_ratio") or 0.0)
    if not (is_number(strength) and is_number(share)):
        return None
    return (0, 0) if penalty is None else (strength * (1 - share), strength * share)
