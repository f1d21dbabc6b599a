"""A logistic regression on a weighted sample, against one that is solved to the end."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import minmax_scale

from undercal import AutoUndersampledClassifier

from ..helpers import lost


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
    assert ("tol" in model.report_["changed_settings"]) == (model.beta_ < 1)
    best = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(X, y)
    reference = base.fit(X, y) if model.beta_ == 1 else best
    assert lost(model, reference, X, truth) < model.sampling_loss_ + 0.015
