from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, make_scorer
from sklearn.model_selection import cross_validate

from undercal.metrics import (
    calibration_slope,
    expected_observed_ratio,
    sampling_weights,
    score_decomposition,
)

from ..helpers import logistic_data, wrap

METRICS = [
    expected_observed_ratio,
    calibration_slope,
    partial(score_decomposition, component="miscalibration"),
    partial(score_decomposition, component="discrimination", loss="log_loss"),
]
_, Y, TRUTH = logistic_data(5000)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))


@pytest.mark.slow
def test_known_distortions_at_one_in_a_thousand():
    _, y, truth = logistic_data(1_000_000, intercept=-8)
    assert expected_observed_ratio(y, truth / 3) == pytest.approx(1 / 3, rel=0.1)
    assert calibration_slope(y, expit(2 * logit(truth) + 5)) == pytest.approx(
        0.5, abs=0.03
    )
    right, wrong = (
        score_decomposition(y, p, loss="log_loss") for p in (truth, truth**0.5)
    )
    assert wrong.discrimination == pytest.approx(right.discrimination)
    assert wrong.miscalibration > 100 * right.miscalibration


def test_slope_matches_scikit_learn():
    z = logit(TRUTH)[:, None]
    theirs = LogisticRegression(C=1e12, tol=1e-12).fit(z, Y, WEIGHTS).coef_[0, 0]
    assert calibration_slope(Y, TRUTH, sample_weight=WEIGHTS) == pytest.approx(
        theirs, rel=1e-6
    )


def test_slope_at_the_extremes():
    assert calibration_slope([0, 0, 1], [0.1, 0.2, 0.3]) == np.inf
    assert calibration_slope([1, 0, 0], [0.1, 0.2, 0.3]) == -np.inf
    assert 0 < calibration_slope([0, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 1]) < 0.1


@pytest.mark.parametrize(
    ("loss", "function"), [("brier", brier_score_loss), ("log_loss", log_loss)]
)
@pytest.mark.parametrize("proba", [TRUTH**0.7, TRUTH.round(1)], ids=["smooth", "zeros"])
def test_parts_add_up_to_scikit_learns_loss(loss, function, proba):
    parts = score_decomposition(Y, proba, sample_weight=WEIGHTS, loss=loss)
    total = parts.miscalibration - parts.discrimination + parts.uncertainty
    assert_allclose([parts.score, total], function(Y, proba, sample_weight=WEIGHTS))


@pytest.mark.parametrize(
    ("loss", "name"), [("brier", "SquaredError"), ("log_loss", "LogLoss")]
)
@pytest.mark.parametrize(
    "proba", [TRUTH**0.7, TRUTH.round(2).clip(0.01)], ids=["smooth", "ties"]
)
def test_decomposition_matches_model_diagnostics(loss, name, proba):
    peer = pytest.importorskip("model_diagnostics.scoring")
    theirs = peer.decompose(
        Y, proba, WEIGHTS + 1.0, scoring_function=getattr(peer, name)()
    )
    ours = score_decomposition(Y, proba, sample_weight=WEIGHTS + 1.0, loss=loss)
    assert dict(ours) == pytest.approx({key: theirs[key][0] for key in ours}, rel=1e-9)


@pytest.mark.parametrize("metric", METRICS)
def test_weights_equal_repeated_rows(metric):
    repeated = metric(Y.repeat(WEIGHTS), TRUTH.repeat(WEIGHTS))
    assert metric(Y, TRUTH, sample_weight=WEIGHTS) == pytest.approx(repeated)


@pytest.mark.parametrize("metric", METRICS)
def test_scorers_and_two_columns_follow_pos_label(metric, data):
    X, y = data
    names = np.array(["ok", "fraud"])[y]
    model = wrap().fit(X, names)
    proba = model.predict_proba(X)
    expected = pytest.approx(metric(y, proba[:, 0]))
    scorer = make_scorer(metric, response_method="predict_proba", pos_label="fraud")
    assert scorer(model, X, names) == expected
    assert metric(names, proba, pos_label="fraud") == expected
    assert (
        make_scorer(metric, response_method="predict_proba")(wrap().fit(X, y), X, y)
        == expected
    )


def test_the_whole_decomposition_as_a_scorer(data):
    scorer = make_scorer(
        score_decomposition, response_method="predict_proba", greater_is_better=False
    )
    parts = cross_validate(wrap(), *data, scoring=scorer)
    brier = cross_validate(wrap(), *data, scoring="neg_brier_score")["test_score"]
    total = parts["test_miscalibration"] - parts["test_discrimination"]
    assert_allclose(total + parts["test_uncertainty"], brier)


def test_sampling_weights_recover_the_populations_loss():
    _, y, truth = logistic_data(200_000)
    kept = (y == 1) | (np.random.default_rng(1).random(len(y)) < 0.1)
    weights = sampling_weights(y[kept], 0.1)
    assert_allclose(weights, np.where(y[kept], 1, 10))
    downsampled = log_loss(y[kept], truth[kept], sample_weight=weights)
    assert downsampled == pytest.approx(log_loss(y, truth), rel=0.02)
    with pytest.raises(ValueError, match="name the class"):
        sampling_weights(["a", "b"], 0.1)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("y", "proba", "options", "message"),
    [
        ([0, 1], [0.1, 1.1], {}, r"\[0, 1\]"),
        ([0, 1], [0.1, np.nan], {}, "NaN"),
        ([0, 1], [0.1], {}, "each of the 2 rows"),
        ([0, None], [0.1, 0.2], {}, "1 missing label"),
        ([0, 1, 2], [0.1] * 3, {}, "binary"),
        (["a", "b"], [0.1, 0.2], {}, "Pass pos_label"),
        ([0, 1], [0.1, 0.2], {"pos_label": 2}, "not among"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1, -1]}, "not negative"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [0, 0]}, "zero"),
    ],
)
def test_bad_input(metric, y, proba, options, message):
    with pytest.raises(ValueError, match=message):
        metric(y, proba, **options)


def test_undefined_results_are_errors():
    with pytest.raises(ValueError, match="no event"):
        expected_observed_ratio([0, 0], [0.1, 0.2])
    with pytest.raises(ValueError, match="not constant"):
        calibration_slope([0, 1], [0.1, 0.1])
    for option in ("loss", "component"):
        with pytest.raises(ValueError, match=f"{option} must be"):
            score_decomposition([0, 1], [0.1, 0.2], **{option: "other"})
