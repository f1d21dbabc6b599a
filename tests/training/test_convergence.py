"""The loss that a solver leaves unsaved, against that of solving to the end."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import minmax_scale

from undercal import AutoUndersampledClassifier
from undercal._training.convergence import remaining_loss

from ..helpers import logistic_data, lost, three_class_data


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("data", [logistic_data, three_class_data])
def test_it_is_what_solving_to_the_end_would_save(data, container):
    X, y, _ = data()
    X, weights = container(X * 30 + 100), np.where(y == 0, 3.0, 1)
    model = LogisticRegression(C=1e-3, solver="newton-cholesky", tol=1e-10)
    model.fit(X, y, sample_weight=weights)

    def objective():
        penalty = np.sum(model.coef_**2) / 2 / model.C / weights.sum()
        return log_loss(y, model.predict_proba(X), sample_weight=weights) + penalty

    least = objective()
    assert remaining_loss(model, X, y, weights) < 1e-10
    model.coef_[-1, 0] += 0.003
    model.intercept_[-1] -= 0.35
    assert remaining_loss(model, X, y, weights) == pytest.approx(
        objective() - least, rel=0.1
    )


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_nothing_remains_at_liblinears_optimum(penalty):
    X, y, _ = logistic_data()
    model = LogisticRegression(C=0.02, solver="liblinear", tol=1e-9)
    has_penalty = model.get_params().get("penalty") == "l2"  # until scikit-learn 1.8
    model.set_params(
        **{"penalty": penalty} if has_penalty else {"l1_ratio": int(penalty == "l1")}
    )
    assert remaining_loss(model.fit(X + 1, y), X + 1, y, np.ones(len(y))) < 1e-9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", ["liblinear", "lbfgs", "min-max"])
def test_a_solver_that_would_stop_early_loses_no_more_than_is_stated(case):
    rng = np.random.default_rng(0)
    Z = np.c_[rng.standard_normal((150_000, 5)), rng.lognormal(0, 1, 150_000)]
    truth = expit(Z @ [0.5, -0.5, 0.6, 0.7, -0.4, 0.1] - 6)
    y = rng.random(len(Z)) < truth
    X = Z * [1e4, 100, 1, 0.1, 10, 1e3] + [5e4, 0, 0, 0, 40, 0]
    X = minmax_scale(X) if case == "min-max" else X
    base = LogisticRegression(solver="liblinear" if case == "liblinear" else "lbfgs")
    model = AutoUndersampledClassifier(base, random_state=0).fit(X, y)
    assert model.estimator_.get_params()["max_iter"] == 100
    best = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(X, y)
    reference = base.fit(X, y) if model.beta_ == 1 else best
    assert lost(model, reference, X, truth) < model.sampling_loss_ + 0.015
