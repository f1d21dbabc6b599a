"""Let a logistic regression reach its optimum on a weighted sample."""

import numpy as np
from sklearn.utils import check_array

from .._data import Estimator, Floats, Table
from .._data.containers import CHUNK_CELLS
from .._warnings import quiet_libraries
from .._wrapped.calls import call
from .._wrapped.clones import fresh_copy

_TOL_PER_SHARE = 2e-4  # its `tol`, for each unit of the rare class's share
_MOST_STEPS = 1000  # its `max_iter`, where it is to imitate all rows
_UNSCALED = 1000  # a value this large shows a column that was not scaled


def tighten_tolerance(model: Estimator, class_totals: Floats) -> None:
    """Lower a default `tol`, which would end the fit before it has learnt much.

    The gradient of the mean loss is of the order of the rare class's share from the
    start.
    """
    if model.tol == 1e-4:  # values that the user has chosen stay
        tol = _TOL_PER_SHARE * float(class_totals.min() / class_totals.sum())
        # liblinear's is a share of the first gradient, which large values inflate.
        model.set_params(tol=tol / 1000 if model.solver == "liblinear" else tol)


def start_from(
    model: Estimator, start: tuple[Floats, Floats], X: Table, y: Table, weights: Floats
) -> None:
    """Let an unfitted model start from these coefficients and intercepts.

    On a column of large values, the default solver takes its slow progress for
    convergence. It then starts from the optimum, which Newton's method finds.
    """
    if model.max_iter == 100:
        model.set_params(max_iter=_MOST_STEPS)
    if "warm_start" not in vars(model):
        return
    if model.solver == "lbfgs":
        X = call(check_array, X, accept_sparse="csr", dtype=np.float64)
        if max(X.max(), -X.min()) >= _UNSCALED:
            solver = (
                "newton-cholesky" if X.shape[1] ** 2 <= CHUNK_CELLS else "newton-cg"
            )
            newton = fresh_copy(model).set_params(solver=solver, verbose=0)
            with quiet_libraries():
                call(newton.fit, X, y, sample_weight=weights)
            start = newton.coef_, newton.intercept_
    model.set_params(warm_start=True)
    vars(model).update(coef_=start[0].copy(), intercept_=start[1].copy())
