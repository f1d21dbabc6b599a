from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from undercal import correct_proba, undersampled_proba

from .helpers import Echo, bare

EDGES = [0.0, 1e-200, 1e-17, 1e-9, 0.3, 0.5, 1 - 1e-9, 1 - 2**-53, 1.0]


def exact(row, rates):
    scaled = [Fraction(float(p)) / Fraction(b) for p, b in zip(row, rates, strict=True)]
    return [float(value / sum(scaled)) for value in scaled]


@pytest.mark.parametrize("beta", [1e-9, 0.003, 0.1, 0.7, 1.0])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_matches_exact_fractions_in_both_columns(beta, dtype):
    p = np.r_[EDGES, np.random.default_rng(0).random(50)].astype(dtype)
    table = np.column_stack([1 - p, p])
    expected = [exact(row, [beta, 1]) for row in table]
    assert_allclose(correct_proba(table, [beta, 1]), expected, rtol=1e-15)
    rare = [exact([1 - Fraction(float(v)), v], [beta, 1])[1] for v in p]
    assert_allclose(correct_proba(p, beta), rare, rtol=1e-15)


def test_several_classes_match_exact_fractions():
    rng = np.random.default_rng(0)
    table, rates = rng.dirichlet(np.ones(5), 40), 10 ** rng.uniform(-9, 0, 5)
    expected = [exact(row, rates) for row in table]
    assert_allclose(correct_proba(table, rates), expected, rtol=1e-14)
    assert_allclose(undersampled_proba(expected, rates), table, rtol=1e-14)


@pytest.mark.parametrize("function", [correct_proba, undersampled_proba])
def test_ends_are_exact_for_any_beta(function):
    beta = 10 ** np.random.default_rng(0).uniform(-300, 0, 5000)
    assert_array_equal(function(np.ones(5000), beta), 1)
    assert_array_equal(function(np.zeros(5000), beta), 0)


@pytest.mark.parametrize("seed", range(5))
def test_is_monotone_invertible_and_composes(seed):
    rng = np.random.default_rng(seed)
    p_s, (a, b) = np.sort(rng.random(500)), rng.uniform(0.001, 1, 2)
    p = correct_proba(p_s, a)
    assert np.all(np.diff(p) > 0)
    assert_allclose(undersampled_proba(p, a), p_s, rtol=1e-12)
    assert_allclose(correct_proba(p, b), correct_proba(p_s, a * b), rtol=1e-12)


def test_scalars_and_per_row_beta():
    assert correct_proba(0.5, 0.25) == pytest.approx(1 / 5)
    assert isinstance(correct_proba(0.5, 0.25), float)
    assert_allclose(correct_proba([0.5, 0.5], [0.25, 0.5]), [1 / 5, 1 / 3])


@pytest.mark.parametrize(
    ("p", "beta", "message"),
    [
        ([1.2], 0.5, r"\[0, 1\]; got 1.2"),
        ([np.nan], 0.5, "NaN"),
        (["a"], 0.5, "numbers"),
        ([0.5], 0, r"beta must be in \(0, 1\]"),
        ([0.5], 1.5, "beta"),
        ([0.5], np.nan, "beta"),
        ([0.5], {0: 0.5}, "numbers"),
        ([0.5, 0.5, 0.5], [0.1, 1], "one per row"),
        ([[0.5, 0.5]], 0.1, "one share per class"),
        ([[0.1], [0.2]], [0.1], "sum to 1"),
        ([[[1.0]]], 0.1, "1-D or 2-D"),
    ],
)
@pytest.mark.parametrize("function", [correct_proba, undersampled_proba])
def test_bad_input(function, p, beta, message):
    with pytest.raises(ValueError, match=message):
        function(p, beta)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_estimator_is_exact_at_the_edges(dtype):
    y = np.r_[np.zeros(997, int), np.ones(3, int)]
    model = bare(Echo(), self_check=False).fit(np.zeros((1000, 1)), y)
    X = np.unique(np.array(EDGES, dtype=dtype))[:, None]
    rows = model.estimator_.predict_proba(X)
    expected = [exact(row, [Fraction(3, 997), 1]) for row in rows]
    assert_allclose(model.predict_proba(X), expected, rtol=1e-14)
    scores = model.decision_function(X)
    assert np.all(np.diff(scores) > 0)
    assert np.abs(scores).max() < 43
    assert model.predict_log_proba(X)[0].tolist() == [0, -np.inf]
