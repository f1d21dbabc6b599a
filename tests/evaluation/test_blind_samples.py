"""A 1:1 sample must not hide a signal from the base."""

import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, SMOTE
from imblearn.pipeline import make_pipeline as with_samplers
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from undercal import UndersampledSearchCV, correct_proba
from undercal.export import to_plain

from ..helpers import auto, excess_loss, learner, logistic_data, wrap

X, y, truth = logistic_data(40_000, intercept=-5.5)


def default_lightgbm():
    return pytest.importorskip("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1)


def flagged(share, risk, n_rows, intercept=-6.3):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(n_rows) < share, rng.standard_normal((n_rows, 2))]
    return X, rng.random(n_rows) < np.where(X[:, 0], risk, expit(intercept + X[:, 1]))


@pytest.mark.parametrize(
    "base",
    [
        lambda: learner("lightgbm", min_child_samples=100),
        lambda: learner("hist", min_samples_leaf=100),
        lambda: make_pipeline(
            StandardScaler(), RandomForestClassifier(30, min_samples_leaf=100)
        ),
    ],
    ids=["lightgbm", "hist", "forest"],
)
def test_a_limit_that_hides_a_risky_segment_is_scaled(base):
    X, y = flagged(0.01, 0.1, 60_000)
    model = wrap(base()).fit(X, y)
    assert [100, 3] in model.report_["changed_settings"].values()
    assert model.predict_proba(X[X[:, 0] == 1])[:, 1].mean() > 0.02


@pytest.mark.parametrize("searches_the_limit", [False, True])
def test_a_search_in_the_base_gets_the_limits_that_it_leaves_open(searches_the_limit):
    X, y = flagged(0.01, 0.1, 60_000)
    grid = {"min_child_samples": [3]} if searches_the_limit else {"max_depth": [2, 3]}
    search = GridSearchCV(learner("lightgbm", min_child_samples=100), grid, cv=2)
    model = wrap(search).fit(X, y)
    changed = {"estimator__min_child_samples": [100, 3]}
    assert model.report_["changed_settings"] == ({} if searches_the_limit else changed)
    assert model.estimator_.param_grid == grid
    assert model.report_["held_out"]["source"].endswith("folds")
    assert model.predict_proba(X[X[:, 0] == 1])[:, 1].mean() > 0.02


def test_an_encoder_that_sees_only_the_sample_has_its_limit_scaled():
    rng = np.random.default_rng(0)
    region = rng.integers(20, size=(100_000, 1))
    y = rng.random(len(region)) < np.where(region[:, 0] < 3, 0.016, 0.002)
    encoder = OneHotEncoder(min_frequency=500, handle_unknown="infrequent_if_exist")
    member = make_pipeline(encoder, LogisticRegression())
    model = wrap(VotingClassifier([("a", member)], voting="soft")).fit(region, y)
    assert model.predict_proba([[0], [1], [2]])[:, 1].mean() > 0.01


def test_a_limit_that_suits_the_sample_stays():
    """On new rows it beats the scaled one by a tenth, which the folds mostly see."""
    model = wrap(RandomForestClassifier(30, min_samples_leaf=30))
    changes = [
        model.fit(*logistic_data(40_000, -5.5, seed=k)[:2]).report_["changed_settings"]
        for k in range(6)
    ]
    assert changes.count({}) >= 5


def test_lightgbm_splits_on_a_category_in_a_small_sample():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    level = rng.integers(10, size=30_000)
    frame = pd.DataFrame({"level": pd.Categorical(level), "x": rng.random(len(level))})
    y = rng.random(len(level)) < np.where(level % 3, 0.0005, 0.007)
    risk = wrap(default_lightgbm()).fit(frame, y).predict_proba(frame)[:, 1]
    assert risk[level % 3 == 0].mean() > 2 * risk[level % 3 > 0].mean()


@pytest.mark.parametrize("calibration", ["auto", None, "sigmoid"])
def test_a_vocabulary_is_learnt_from_all_rows(calibration):
    levels = np.r_[99, np.arange(1, len(y)) % 20]
    words = [f"word{each}" for each in levels]
    for step, rows in (
        (OneHotEncoder(), levels[:, None]),
        (CountVectorizer(min_df=1000), words),
    ):
        model = wrap(make_pipeline(step, LogisticRegression()), calibration=calibration)
        encoder = model.fit(rows, y).estimators_[0][0]
        assert len(encoder.get_feature_names_out()) == 20 + (rows is not words)
        assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(
            y.mean(), rel=0.1
        )


def test_any_other_pipeline_sees_the_sample_alone():
    model = wrap(make_pipeline(StandardScaler(), LogisticRegression())).fit(X, y)
    assert model.estimator_[0].n_samples_seen_ == len(model.sample_indices_)


@pytest.mark.parametrize("make", [wrap, auto])
@pytest.mark.parametrize(
    ("name", "settings", "used"),
    [
        ("xgboost", {"scale_pos_weight": 100, "min_child_weight": 300}, 3),
        ("lightgbm", {"class_weight": {1: 100}, "min_child_weight": 200}, 2),
        (
            "lightgbm",
            {"is_unbalance": True, "reg_lambda": 900},
            900 * y.sum() / (1 - y).sum(),
        ),
        (
            "hist",
            {"class_weight": "balanced", "l2_regularization": 900},
            1800 * y.mean(),
        ),
        ("logistic", {"class_weight": {1: 100}, "C": 0.001}, 0.1),
    ],
    ids=range(5),
)
def test_penalties_keep_their_effect_without_class_weights(name, settings, used, make):
    model = make(learner(name, **settings)).fit(X, y)
    assert model.report_["changed_settings"][[*settings][1]][1] == pytest.approx(used)
    assert excess_loss(model.predict_proba(X), truth) < 0.04


@pytest.mark.parametrize("limit", ["ccp_alpha", "min_impurity_decrease"])
def test_a_limit_on_impurity_keeps_the_class_weights_that_it_relies_on(limit):
    model = auto(DecisionTreeClassifier(class_weight="balanced", **{limit: 0.01}))
    proba = model.fit(X, y).predict_proba(X)
    constant = np.tile(model.class_prior_, (len(y), 1))
    assert excess_loss(proba, truth) < 0.7 * excess_loss(constant, truth)
    assert proba[:, 1].sum() == pytest.approx(y.sum(), rel=0.15)


def test_a_search_over_class_weights_by_labels_is_refused():
    space = {"class_weight": [None, "balanced"]}
    search = UndersampledSearchCV(LogisticRegression(), space, scoring="f1", cv=2)
    with pytest.raises(ValueError, match=r"over class_weight.*choose a threshold"):
        search.fit(X, y)


@pytest.mark.parametrize(
    "samplers",
    [
        [RandomUnderSampler(sampling_strategy=0.2), ADASYN()],
        [SMOTE(sampling_strategy=0.1), RandomUnderSampler(sampling_strategy=0.5)],
        [RandomUnderSampler(sampling_strategy={0: 5000})],
    ],
    ids=range(3),
)
def test_a_sampler_whose_ratio_the_sample_meets_is_passed_over(samplers):
    model = wrap(with_samplers(*samplers, LogisticRegression())).fit(X, y)
    assert_allclose(model.predict_proba(X), wrap().fit(X, y).predict_proba(X))
    passed_over = [[type(each).__name__, "passthrough"] for each in samplers]
    assert sorted(model.report_["changed_settings"].values()) == sorted(passed_over)


@pytest.mark.slow
def test_a_very_risky_segment_bends_the_line_unless_the_model_is_to_be_plain():
    X, y = flagged(0.001, 0.8, 200_000)
    model, risky = wrap(default_lightgbm()).fit(X, y), X[X[:, 0] == 1]
    assert model.calibration_ == "spline"
    assert model.predict_proba(risky)[:, 1].mean() > 0.45
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.15)
    p_s = model.predict_proba_uncorrected(risky)
    assert_allclose(correct_proba(p_s, model.class_beta_), model.predict_proba(risky))
    with pytest.raises(ValueError, match="correct_in='fit'"):
        to_plain(model)
    for plain in model.set_params(correct_in="fit"), auto(default_lightgbm()):
        assert_allclose(
            to_plain(plain.fit(X, y)).predict_proba(risky),
            plain.predict_proba(risky),
            1e-5,
        )


@pytest.mark.parametrize(("given", "is_changed"), [(200, False), (8000, True)])
def test_rows_to_draw_are_scaled_only_if_the_sample_is_too_small(given, is_changed):
    model = wrap(RandomForestClassifier(10, max_samples=given)).fit(X, y)
    assert ("max_samples" in model.report_["changed_settings"]) == is_changed
