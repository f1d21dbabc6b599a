"""The one solver of undercal: a small logistic fit with offsets, bounds and a penalty.

scikit-learn's LogisticRegression has none of the three, and calibrators need them.
SciPy's bounded minimisers use no Hessian, and took at least twice as long.
"""

import numpy as np
from scipy.optimize import lsq_linear

from .._data import Floats, Ints


def fit_logistic(
    features: Floats,
    codes: Ints,
    weights: Floats,
    *,
    offsets: Floats | float = 0.0,
    penalty: Floats | float = 0.0,
    centre: float = 0.0,
    bounds: tuple[Floats | float, Floats | float] = (-np.inf, np.inf),
) -> tuple[Floats, Floats]:
    """Minimise the summed log loss plus ``d @ penalty @ d / 2``, for d = coef - centre.

    `features` has the shape (m, n, k). The logs of the k classes are their sum weighted
    by `coef`, plus `offsets`, plus an intercept for each class. The result is `coef`,
    and the intercepts, of which the first is 0.
    """
    m, n, k = features.shape
    # NumPy is slow along a short last axis, so the rows go last.
    features = np.ascontiguousarray(features.transpose(0, 2, 1))
    offsets = np.ascontiguousarray(np.broadcast_to(offsets, (n, k)).T)
    means = features.mean(axis=2)
    features = features - means[..., None]
    own, totals = (codes, np.arange(n)), np.bincount(codes, weights, k)
    penalty = np.broadcast_to(penalty, (m, m))
    lower, upper = (
        np.r_[np.broadcast_to(bound, m), np.full(k - 1, free)]
        for bound, free in zip(bounds, (-np.inf, np.inf), strict=True)
    )

    def evaluate(terms: Floats) -> tuple[float, Floats]:
        logs = np.tensordot(terms[:m], features, 1) + offsets
        logs[1:] += terms[m:, None]
        logs -= logs.max(axis=0)
        proba = np.exp(logs)
        sums, moved = proba.sum(axis=0), terms[:m] - centre
        loss = weights @ (np.log(sums) - logs[own]) + moved @ penalty @ moved / 2
        return float(loss), proba / sums

    # From flat scores and the class shares, the steps are sound on extreme features.
    start = np.log(totals + 1e-12 * totals.sum()) - np.median(offsets, axis=1)
    terms = np.r_[np.zeros(m), start[1:] - start[0]].clip(lower, upper)
    loss, proba = evaluate(terms)
    for _ in range(100):
        weighted = proba * weights
        expected = weighted.sum(axis=1)
        centred = features - (features * proba).sum(axis=1, keepdims=True)
        by_coef = penalty @ (terms[:m] - centre) - centred[:, own[0], own[1]] @ weights
        gradient, spread = np.r_[by_coef, (expected - totals)[1:]], centred * weighted
        mixed = spread.sum(axis=2)[:, 1:]
        of_coef = np.tensordot(spread, centred, ((1, 2), (1, 2))) + penalty
        of_intercepts = (np.diag(expected) - weighted @ proba.T)[1:, 1:]
        hessian = np.block([[of_coef, mixed], [mixed.T, of_intercepts]])
        # Where every probability is 0 or 1, the loss has no curvature.
        hessian += np.diag(1e-10 * np.abs(np.diag(hessian)) + 1e-12 * totals.sum())
        step = _newton_step(gradient, hessian, lower - terms, upper - terms)
        if -gradient @ step <= 1e-11 * (loss + 1):
            terms = terms + step / max(np.abs(step).max(), 1)
            break
        for _ in range(60):
            new_loss, proba = evaluate(terms + step)
            if new_loss < loss:
                break
            step = step / 2
        else:
            break  # rounding error hides any further gain
        terms, loss = terms + step, new_loss
    intercepts = np.r_[0, terms[m:]] - terms[:m] @ means
    return terms[:m], intercepts - intercepts[0]


def fit_intercepts(logs: Floats, codes: Ints, weights: Floats) -> Floats:
    """Return what to add to each column of `logs`, to predict the true class totals."""
    no_features = np.empty((0, *logs.shape))
    return fit_logistic(no_features, codes, weights, offsets=logs)[1]


def of_two_classes(log_odds: Floats) -> Floats:
    """Turn log-odds of any shape into logs, by a last axis that starts with 0."""
    return np.stack([np.zeros(log_odds.shape), log_odds], axis=-1)


def _newton_step(
    gradient: Floats, hessian: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Minimise the local quadratic over the steps within these bounds."""
    step = np.linalg.solve(hessian, -gradient).astype(np.float64)
    if ((lower <= step) & (step <= upper)).all():
        return step
    root = np.linalg.cholesky(hessian).T
    return lsq_linear(root, root @ step, bounds=(lower, upper), method="bvls").x
