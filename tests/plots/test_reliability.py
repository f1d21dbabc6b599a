import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from undercal._plots.reliability import reliability_curve

from ..helpers import logistic_data


def test_bands_are_clopper_pearson():
    proba = np.repeat([0.0, 0.01, 0.2, 1.0], [500, 1000, 100, 12])
    hits = [(0, 500), (13, 1000), (17, 100), (12, 12)]
    events = np.concatenate([np.arange(n) < k for k, n in hits]) * 1.0
    forecast, rate, *bounds = reliability_curve(
        events, proba, np.full(1612, 0.3), 10, 0.9
    )
    assert_allclose(forecast, [0, 0.01, 0.2, 1])
    assert_allclose(rate, [k / n for k, n in hits])
    assert_allclose(
        np.transpose(bounds), [binomtest(*h).proportion_ci(0.9) for h in hits]
    )


@pytest.mark.parametrize("beta", [1, 0.01])
def test_bands_cover_the_truth_at_one_in_a_thousand(beta):
    covered = []
    for seed in range(15):
        _, y, truth = logistic_data(150_000, intercept=-8, seed=seed)
        kept = (y == 1) | (np.random.default_rng(seed + 99).random(len(y)) < beta)
        weights = np.where(y[kept], 1, 1 / beta)
        forecast, _, lower, upper = reliability_curve(
            y[kept] * 1.0, truth[kept], weights, 10, 0.95
        )
        assert len(forecast) >= 5
        covered += list((lower <= forecast) & (forecast <= upper))
    assert np.mean(covered) > 0.92
