from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp
from sklearn.isotonic import IsotonicRegression

from undercal._correction import against_rest, to_logs, to_proba
from undercal._numerics.bends import fit_bends
from undercal._numerics.calibrators import EPSILONS, METHODS, best_sigmoid, calibrated
from undercal._numerics.scores import Scores

from ..helpers import excess_loss


def fitted_curve(method, p_s, y, weights=None):
    scores = np.column_stack([1 - p_s, p_s])
    rates = np.tile([0.05, 1.0], (len(y), 1))
    weights = np.ones(len(y)) if weights is None else weights
    rows = Scores(np.arange(len(y)), y, weights, to_logs(scores), rates, 0 * rates)
    fitted = best_sigmoid(rows.thinned(), list(EPSILONS))
    if method != "sigmoid":
        fitted = replace(fitted, bends=fit_bends(method, calibrated(rows, fitted)))
    return lambda p: to_proba(
        fitted(to_logs(np.column_stack([1 - p, p])), rates[0]) - np.log(rates[0])
    )


def test_isotonic_steps_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    z, weights = rng.normal(-2, 1, 1500).round(1), rng.uniform(0.5, 2, 1500)
    y = (rng.random(len(z)) < expit(z)).astype(int)
    (bend,) = fit_bends("isotonic", Scores.of(np.c_[0 * z, z], y, weights))
    peer, grid = IsotonicRegression().fit(z, y, weights), np.linspace(-4, 0, 99)
    assert_allclose(np.interp(grid, bend.knots, bend.values), peer.predict(grid))


def test_curves_mend_a_bend_that_the_sigmoid_cannot():
    rng = np.random.default_rng(0)
    z = rng.uniform(-4, 4, 60_000)
    truth = expit(-5 + 2 * np.maximum(z - 1.5, 0) + 0.9 * np.minimum(z + 2, 0))
    y = (rng.random(len(z)) < truth).astype(int)
    excess = {
        m: excess_loss(fitted_curve(m, expit(z), y)(expit(z)), truth) for m in METHODS
    }
    assert max(excess["spline"], excess["isotonic"]) < min(0.01, excess["sigmoid"] / 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "kind", ["noise", "reversed", "separable", "constant", "votes"]
)
@pytest.mark.parametrize("seed", range(3))
def test_any_scores_give_a_monotone_curve_with_the_right_total(method, kind, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(1500) < 0.04).astype(int)
    p_s = {
        "noise": rng.random(len(y)),
        "reversed": expit(rng.normal(size=len(y)) - 2 * y),
        "separable": y * 1.0,
        "constant": np.full(len(y), 0.5),
        "votes": rng.binomial(3, 0.1 + 0.6 * y) / 3,
    }[kind]
    curve = fitted_curve(method, p_s, y)
    assert curve(p_s)[:, 1].sum() == pytest.approx(y.sum(), rel=0.01)
    grid = curve(np.linspace(0, 1, 500))
    assert np.all(np.diff(grid[:, 1]) >= -1e-12)
    assert np.all(grid > 0)


@pytest.mark.parametrize("method", METHODS)
def test_the_scale_of_the_weights_is_immaterial(method):
    rng = np.random.default_rng(0)
    p_s, weights = rng.random(2000), rng.uniform(0, 2, 2000)
    y = (rng.random(2000) < p_s / 8).astype(int)
    small, large = (fitted_curve(method, p_s, y, weights * c)(p_s) for c in (1e-6, 1e6))
    assert_allclose(small, large, rtol=1e-6)


def test_an_epsilon_is_searched_for_a_tree_that_votes_exactly():
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 1.5, 40_000)
    truth = expit(z - 3)
    y = (rng.random(len(z)) < truth).astype(int)
    votes = rng.binomial(6, expit(z)) / 6
    rates = [y[votes == level].mean() for level in np.unique(votes)]
    assert_allclose(
        fitted_curve("sigmoid", votes, y)(np.unique(votes))[:, 1], rates, rtol=0.3
    )


def test_downsampling_many_held_out_rows_leaves_the_curve_as_it_is(monkeypatch):
    rng = np.random.default_rng(0)
    p_s = expit(rng.normal(-2, 2, 100_000))
    y = (rng.random(len(p_s)) < p_s**2 / 8).astype(int)
    downsampled = fitted_curve("sigmoid", p_s, y)(p_s)
    monkeypatch.setattr("undercal._numerics.scores.SOME_ROWS", 10**6)
    assert_allclose(downsampled, fitted_curve("sigmoid", p_s, y)(p_s), rtol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("scale", [1, 100])
def test_log_odds_against_the_rest_match_their_definition(n_classes, scale):
    rng = np.random.default_rng(0)
    logs = scale * rng.normal(size=(50, n_classes))
    rest = [logsumexp(np.delete(logs, k, axis=1), axis=1) for k in range(n_classes)]
    assert_allclose(against_rest(logs), logs - np.transpose(rest), atol=1e-10)
