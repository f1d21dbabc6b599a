"""A linear model under a tolerance is checked on the rows that its sample dropped."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

from undercal import AutoUndersampledClassifier

from ..helpers import (
    COEF,
    excess_loss,
    logistic_data,
    lost,
    separable_data,
    three_class_data,
    wrap,
)

EXACT = LogisticRegression(tol=1e-8, max_iter=500)


def auto(estimator=EXACT, seed=0, **options):
    return AutoUndersampledClassifier(estimator, random_state=seed, **options)


def lost_in_training(model, on_all_rows, X, y, weights=None):
    null = np.tile(model.class_prior_, (len(y), 1))
    null, ours, best = (
        log_loss(y, proba, sample_weight=weights)
        for proba in (null, model.predict_proba(X), on_all_rows.predict_proba(X))
    )
    return (ours - best) / (null - best)


def one_hot(n_rows=120_000, n_levels=600):
    rng = np.random.default_rng(0)
    level = rng.integers(n_levels, size=n_rows)
    truth = expit(-5.5 + 1.3 * rng.standard_normal(n_levels)[level])
    X = sparse.csr_matrix((np.ones(n_rows), (np.arange(n_rows), level)))
    return X, (rng.random(n_rows) < truth).astype(int)


def wide(n_rows=100_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 60))
    return X, (rng.random(n_rows) < expit(X[:, :4] @ COEF - 6)).astype(int)


# The measure holds to second order, which overstates it for levels of a few events.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "most"), [("dense", 1.5), ("sparse", 2.2), ("weighted", 1.8)]
)
def test_the_stated_loss_is_near_that_of_this_very_model(case, most):
    X, y = one_hot() if case == "sparse" else wide()
    weights = (
        np.random.default_rng(1).gamma(2, size=len(y)) if case == "weighted" else None
    )
    on_all_rows = clone(EXACT).fit(X, y, weights)
    ratios = []
    for seed in range(15):  # single ratios scatter by a factor of two
        model = auto(seed=seed, tolerance=0.05, calibration=None).fit(X, y, weights)
        measured = lost_in_training(model, on_all_rows, X, y, weights)
        assert model.beta_ < 0.2
        assert measured / 4 < model.sampling_loss_ < min(4 * measured, 0.05)
        ratios.append(model.sampling_loss_ / measured)
    assert 0.8 < np.mean(ratios) < most


def test_each_fit_starts_from_the_solution_before_it(monkeypatch):
    fits, fit = [], LogisticRegression.fit

    def recording(self, X, y, sample_weight=None):
        start = np.array(self.coef_) if self.warm_start else None
        fits.append((start, fit(self, X, y, sample_weight).coef_.copy()))
        return self

    monkeypatch.setattr(LogisticRegression, "fit", recording)
    auto(tolerance=0.004, calibration=None).fit(*wide())
    assert len(fits) >= 3
    for (_, solution), (start, _) in pairwise(fits):
        assert_array_equal(start, solution)


def test_a_smaller_tolerance_draws_again_and_a_tiny_one_takes_all_rows():
    X, y = wide()
    loose, tight, tiny = (auto(tolerance=each).fit(X, y) for each in (0.1, 0.004, 1e-6))
    assert len(loose.trials_["n_rows"]) == 2 < len(tight.trials_["n_rows"])
    assert tight.trials_["n_rows"][-1] == len(tight.sample_indices_) < len(y) / 2
    assert tight.trials_["sampling_loss"][-1] == tight.sampling_loss_ <= 0.004
    assert tiny.trials_["n_rows"][:-1].sum() < 0.6 * len(y)
    assert_array_equal(tiny.estimator_.coef_, clone(EXACT).fit(X, y).coef_)


@pytest.mark.parametrize("seed", range(5))
def test_nearly_separable_classes_get_their_number_of_events_and_no_warning(seed):
    X, y = separable_data(200_000, 150, seed)
    model = AutoUndersampledClassifier(random_state=seed).fit(X, y)
    assert model.beta_ < 0.05
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(150, rel=0.05)


def test_three_classes():
    X, y, _ = three_class_data(200_000)
    keep = (y == 0) | (np.arange(len(y)) % 8 == 0)
    X, y = X[keep], y[keep]
    model = auto().fit(X, y)
    assert model.beta_ < 0.1
    assert lost_in_training(model, clone(EXACT).fit(X, y), X, y) < 0.005


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "base",
    [
        *(LogisticRegression(solver=name) for name in ("saga", "sag", "liblinear")),
        SGDClassifier(loss="log_loss", learning_rate="adaptive", eta0=0.01),
    ],
    ids=["saga", "sag", "liblinear", "sgd"],
)
def test_no_solver_is_derailed(base):
    X, y, truth = logistic_data(150_000, intercept=-6.8)
    model = auto(base).fit(X, y)
    assert model.beta_ < 0.2
    assert lost(model, clone(EXACT).fit(X, y), X, truth) < 0.02
    assert not model.estimator_.warm_start


def test_correct_in_predict_gives_the_same_model_on_the_samples_scale():
    X, y = wide()
    in_fit, in_predict = (
        wrap(EXACT, tolerance=0.02, correct_in=where).fit(X, y)
        for where in ("fit", "predict")
    )
    assert_allclose(in_fit.predict_proba(X), in_predict.predict_proba(X), rtol=1e-3)
    assert in_predict.log_odds_offset_ == pytest.approx(np.log(in_predict.beta_))
    assert in_predict.predict_proba_uncorrected(X)[:, 1].mean() > 5 * y.mean()


def test_skill_that_the_last_rows_do_not_confirm_calls_for_more_rows():
    X, y = wide()
    drifting = X * np.where(np.arange(len(y)) < 0.75 * len(y), 1, -1)[:, None]
    shuffled = np.random.default_rng(0).permutation(len(y))
    in_order, mixed = (
        auto(tolerance=0.9, cv=TimeSeriesSplit(3)).fit(drifting[rows], y[rows])
        for rows in (np.arange(len(y)), shuffled)
    )
    assert in_order.sampling_loss_ > 1.5 * mixed.sampling_loss_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_unscaled_columns_reach_the_optimum(container):
    X, y, truth = logistic_data(100_000, intercept=-5.5)
    raw = container(X * [1, 5e4, 0.01, 300] + [40, 1e5, 0, 700])
    model = auto(LogisticRegression(C=1e6, max_iter=1000)).fit(raw, y)
    assert excess_loss(model.predict_proba(raw), truth) < 0.004
