import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from undercal._numerics.logistic import fit_intercepts, fit_logistic, of_two_classes


def test_it_matches_scikit_learn_with_and_without_a_bound():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 3)), rng.uniform(0, 3, 2000)
    y = (rng.random(2000) < expit(X @ [1, -2, 0.5] - 1)).astype(int)
    theirs = LogisticRegression(C=0.1, tol=1e-10).fit(X, y, weights)
    given = of_two_classes(X.T), y, weights
    free = fit_logistic(*given, penalty=10 * np.eye(3))
    assert_allclose(free[0], theirs.coef_[0], atol=1e-6)
    assert_allclose(free[1], [0, *theirs.intercept_], atol=1e-6)
    bound = fit_logistic(*given, penalty=10 * np.eye(3), bounds=(0, np.inf))
    without = theirs.fit(X[:, ::2], y, weights).coef_[0]
    assert_allclose(bound[0], np.insert(without, 1, 0), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3, 8])
@pytest.mark.parametrize("scale", [0, 1, 30, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_intercepts_give_every_class_its_total(n_classes, scale, seed):
    rng = np.random.default_rng(seed)
    logs, weights = scale * rng.normal(size=(600, n_classes)), rng.uniform(0, 3, 600)
    codes = np.r_[np.arange(n_classes), rng.geometric(0.6, 600 - n_classes) % n_classes]
    proba = softmax(logs + fit_intercepts(logs, codes, weights), axis=1)
    assert_allclose(weights @ proba, np.bincount(codes, weights), rtol=1e-3)
