import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from undercal._core.calibrators import fit_line
from undercal._core.evidence import Scored
from undercal._core.skill import calibration_helps

from ..helpers import logistic_data, three_class_data


@pytest.mark.parametrize("gain", [0.3, 1, 4, 1000])
def test_two_classes_agree_with_scikit_learns_logistic_regression(gain):
    _, y, truth = logistic_data(40_000)
    z, weights = gain * np.log(truth / (1 - truth)) + 2, np.where(y, 1.0, 3)
    line = fit_line(np.c_[0 * z, z], y, weights)
    peer = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-9)
    peer.fit(z[:, None] / gain, y, weights)
    assert line.slope * gain == pytest.approx(peer.coef_[0, 0], rel=0.01)
    assert_allclose(line.intercepts, [0, peer.intercept_[0]], atol=0.03)


def test_three_classes_and_offsets_recover_the_true_probabilities():
    X, y, truth = three_class_data(60_000)
    offsets = np.outer(X[:, 0], [0, 0.5, -0.5])
    logs = 2.5 * (np.log(truth) - offsets) + [0, 1, -2]
    line = fit_line(logs, y, np.ones(len(y)), offsets)
    assert line.slope == pytest.approx(0.4, rel=0.04)
    assert_allclose(softmax(line.apply(logs) + offsets, axis=1), truth, atol=0.03)


def test_scores_without_signal_still_rank_the_rows():
    _, y, truth = logistic_data(5000)
    line = fit_line(np.c_[0 * truth, -np.log(truth)], y, np.ones(len(y)))
    assert 0 < line.slope < 0.05


@pytest.mark.parametrize(("gain", "shares"), [(1, (0, 0.13)), (1.6, (0.95, 1))])
def test_the_test_seldom_finds_a_gain_for_right_probabilities(gain, shares):
    verdicts = []
    for seed in range(100):
        _, y, truth = logistic_data(6000, seed=seed)
        kept = (y == 1) | (np.arange(len(y)) % 10 == 0)
        y, z = y[kept], np.log(truth / (1 - truth))[kept]
        z, weights = gain * (z + 3) - 3, np.where(y, 1.0, 10)
        line = fit_line(np.c_[0 * z, z], y, weights)
        before, after = (
            Scored(np.c_[expit(-each), expit(each)], y, weights)
            for each in (z, line.slope * z + line.intercepts[1])
        )
        verdicts.append(calibration_helps(before, after, 0))
    assert shares[0] <= np.mean(verdicts) <= shares[1]
