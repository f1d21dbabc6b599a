import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from undercal._correction import correct, to_logs
from undercal._numerics.calibrators import (
    Calibrator,
    calibrated,
    fit_sigmoid,
    possible_epsilons,
)
from undercal._numerics.intervals import cluster_inflation
from undercal._numerics.logistic import of_two_classes
from undercal._numerics.scores import Scores
from undercal._numerics.verdict import Verdict, bent_if_needed, choose_calibrator

from ..helpers import logistic_data, three_class_data


def scores_of(logs, y, weights=1.0, offsets=0.0):
    logs = of_two_classes(logs) if logs.ndim == 1 else logs
    ones = np.ones(logs.shape)
    return Scores(
        np.arange(len(y)), y, weights * ones[:, 0], logs, ones, offsets * ones
    )


@pytest.mark.parametrize("gain", [0.3, 1, 4, 1000])
def test_two_classes_agree_with_scikit_learns_logistic_regression(gain):
    _, y, truth = logistic_data(40_000)
    z, weights = gain * logit(truth) + 2, np.where(y, 1.0, 3)
    line = fit_sigmoid(scores_of(z, y, weights), None)
    peer = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-9)
    peer.fit(z[:, None] / gain, y, weights)
    assert line.slope * gain == pytest.approx(peer.coef_[0, 0], rel=0.01)
    assert_allclose(line.intercepts, [0, peer.intercept_[0]], atol=0.03)


def test_three_classes_and_offsets_recover_the_true_probabilities():
    X, y, truth = three_class_data(60_000)
    offsets = np.outer(X[:, 0], [0, 0.5, -0.5])
    scores = scores_of(2.5 * (np.log(truth) - offsets) + [0, 1, -2], y, 1, offsets)
    line = fit_sigmoid(scores, None)
    assert line.slope == pytest.approx(0.4, rel=0.04)
    assert_allclose(calibrated(scores, line).proba, truth, atol=0.03)


def test_scores_without_signal_still_rank_the_rows():
    _, y, truth = logistic_data(5000)
    assert 0 < fit_sigmoid(scores_of(-np.log(truth), y), None).slope < 0.05


@pytest.mark.parametrize("weight", [1, 30])
@pytest.mark.parametrize(("gain", "shares"), [(1, (0, 0.05)), (2.5, (0.9, 1))])
def test_right_probabilities_are_seldom_changed(gain, shares, weight):
    verdicts = []
    for seed in range(40):
        _, y, truth = logistic_data(6000, seed=seed)
        kept = (y == 1) | (np.arange(len(y)) % weight == 0)
        z = gain * (logit(truth[kept]) + 3) - 3
        scores = scores_of(z, y[kept], np.where(y[kept], 1.0, weight))
        verdict = choose_calibrator(scores, scores, are_alike=True, epsilons=[None])
        verdicts.append(verdict.calibrator is not None)
    assert shares[0] <= np.mean(verdicts) <= shares[1]


@pytest.mark.parametrize("are_alike", [True, False])
def test_the_slope_is_that_of_the_folds_and_the_level_that_of_the_model(are_alike):
    _, y, truth = logistic_data(30_000)
    by_folds = scores_of(2 * logit(truth), y)
    # The model's scores are lower throughout, and only the folds have scored events.
    by_model = scores_of(2 * logit(truth) - 3 * (1 - y), y)
    line = choose_calibrator(
        by_folds, by_model, are_alike=are_alike, epsilons=[None]
    ).calibrator
    assert line.slope == pytest.approx(0.5, rel=0.06)
    assert calibrated(by_model, line).total() == pytest.approx(1, abs=0.01)


def test_wild_scores_of_the_kept_model_lower_the_slope():
    _, y, truth = logistic_data(30_000)
    is_wild = (y == 0) & (np.arange(len(y)) % 50 == 0)
    by_model = scores_of(logit(truth) + 15 * is_wild, y)
    by_folds = scores_of(logit(truth), y)
    line = choose_calibrator(
        by_folds, by_model, are_alike=True, epsilons=[None]
    ).calibrator
    assert by_model.d2() < -0.5
    assert calibrated(by_model, line).d2() > 0


def test_no_vote_counts_as_a_third_of_one():
    votes = np.arange(1000) % 21 / 20
    scores = scores_of(to_logs(np.c_[1 - votes, votes]), np.arange(1000) % 21 // 20)
    assert min(possible_epsilons(scores)) == pytest.approx(1 / 60)


def test_the_line_acts_on_the_corrected_odds_and_leaves_the_formula_to_follow():
    line = Calibrator(0.5, np.log([1, 2]))
    beta = np.array([0.01, 1])
    # Odds of 4 on the sample are 1/25 in the population, and 2/5 after the line.
    p_s = np.exp(line(np.log([[0.2, 0.8]]), beta))
    assert_allclose(correct(p_s, beta), [[5 / 7, 2 / 7]])


def test_a_total_that_rests_on_one_heavy_row_is_not_called_off():
    codes = (np.arange(1010) < 10).astype(int)
    one_row, every_row = np.full((2, len(codes)), 0.01) * [[1], [1.9]]
    one_row[-1] = 0.91
    for risks, is_off in (one_row, False), (every_row, True):
        weights = np.where(np.arange(len(codes)) == len(codes) - 1, 10, 1)
        rows = Scores.of(np.log(np.c_[1 - risks, risks]), codes, weights)
        assert rows.total() == pytest.approx(1.9, abs=0.05)
        assert rows.is_off(1.3) == is_off


def flat(risk, n_rows=2000, n_events=100):
    return scores_of(np.full(n_rows, logit(risk)), (np.arange(n_rows) < n_events) * 1)


@pytest.mark.parametrize(
    ("total", "is_mended"), [(1.25, False), (1.35, True), (0.75, True)]
)
def test_a_wrong_total_is_mended_whatever_the_gain(total, is_mended):
    verdict = choose_calibrator(
        flat(0.05), flat(0.05 * total), are_alike=False, epsilons=[None]
    )
    assert (verdict.calibrator is not None) == is_mended
    assert (f"predicts {total} times" in verdict.reason) == is_mended


@pytest.mark.parametrize(("top", "is_bent"), [(0.8, True), (None, False)])
def test_the_line_bends_only_where_the_riskiest_rows_are_clearly_off(top, is_bent):
    rng = np.random.default_rng(0)
    z = rng.normal(-5, 1, 40_000)
    truth = np.where(z > -2.3, top or expit(z), expit(z))
    rows = scores_of(z, (rng.random(len(z)) < truth) * 1)
    straight = choose_calibrator(
        rows, rows, are_alike=True, epsilons=[None], needed_since="-"
    )
    verdict = bent_if_needed(straight, rows)
    assert bool(verdict.calibrator.bends) == is_bent
    assert verdict.after.d2() >= straight.after.d2()
    assert calibrated(rows, verdict.calibrator).total() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("noise", "is_bent"), [(1, True), (50, False)])
def test_the_formula_is_bent_too_unless_chance_explains_its_riskiest_rows(
    noise, is_bent
):
    rng = np.random.default_rng(0)
    z = rng.normal(-5, 1, 100_000)
    z[:200] = -1  # where the true risk is 0.9
    y = rng.random(len(z)) < np.where(z == -1, 0.9, expit(z))
    rows = scores_of(z, y.astype(int))
    bent = bent_if_needed(
        Verdict(None, "", rows.thinned(), rows.thinned(), noise), rows
    )
    assert (calibrated(rows, bent.calibrator).event_proba[0] > 0.6) == is_bent


@pytest.mark.parametrize(("n_copies", "expected"), [(1, 1), (20, 10)])
def test_runs_of_copies_raise_the_noise_by_half_their_length(n_copies, expected):
    run = np.repeat(np.arange(1000), n_copies)
    rows = scores_of(np.full(len(run), logit(0.1)), (run % 10 == 0).astype(int))
    assert cluster_inflation(rows, run) == pytest.approx(expected, rel=0.01)


def test_a_gain_that_rests_on_a_few_unlike_runs_is_not_clear():
    """The model is right on average, but each run has a level of its own."""
    n_clear = np.zeros(3)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        run = np.repeat(np.arange(12), 4000)
        z = rng.normal(-3, 0.5, 12)[run] + 0.2 * rng.standard_normal(len(run))
        risk = expit(z) * rng.gamma(8, 1 / 8, 12)[run]
        scores = scores_of(z, (rng.random(len(z)) < risk).astype(int))
        cases = (np.asarray, None), (run.take, None), (run.take, 1e-9)
        for place, (clusters_of, epsilon) in enumerate(cases):
            options = {"are_alike": True, "epsilons": [epsilon]}
            found = choose_calibrator(
                scores, scores, clusters_of=clusters_of, **options
            )
            n_clear[place] += found.calibrator is not None
    assert n_clear[0] >= 8
    assert n_clear[1] <= 2
    assert n_clear[2] == n_clear[0]  # scores that need a bound get no such allowance


def test_one_outlier_flattens_the_slope_unless_it_is_capped():
    _, y, truth = logistic_data(40_000)
    z = logit(truth)
    sound = fit_sigmoid(scores_of(z, y), None).slope
    z[np.flatnonzero(y == 0)[0]] = 5000
    scores = scores_of(z, y)
    assert fit_sigmoid(scores, None).slope < 0.1
    capped = scores.capped_at_events()
    assert fit_sigmoid(capped, None).slope == pytest.approx(sound, rel=0.02)
    assert_allclose(capped.proba[y == 1], scores.proba[y == 1])
