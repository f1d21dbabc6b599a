import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from undercal import CalibrationWarning, PriorCorrectedClassifier, correct_proba

from .helpers import (
    COEF,
    Echo,
    Spy,
    bare,
    excess_loss,
    logistic_data,
    three_class_data,
    wrap,
)


def test_recovers_a_known_posterior(options):
    X, y, truth = logistic_data(60_000, intercept=-5)
    model = wrap(**options).fit(X, y)
    proba = model.predict_proba(X)
    assert proba[:, 1].mean() == pytest.approx(truth.mean(), rel=0.08)
    assert excess_loss(proba, truth) < 0.01
    is_off = model.predict_proba_uncorrected(X)[:, 1].mean() > 5 * truth.mean()
    assert is_off == (model.correct_in == "predict")


@pytest.mark.slow
@pytest.mark.parametrize("calibration", [None, "sigmoid", "spline", "isotonic"])
def test_recovers_a_known_posterior_of_three_classes(calibration):
    X, y, truth = three_class_data(40_000)
    model = wrap(calibration=calibration).fit(X, y)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert_allclose(proba.mean(axis=0), truth.mean(axis=0), rtol=0.08)
    assert excess_loss(proba, truth) < 0.01
    assert_allclose(np.exp(model.decision_function(X)), proba)


@pytest.mark.parametrize("rare", [0, 1])
def test_the_correction_is_the_intercept_shift(rare):
    X, y, _ = logistic_data(200_000)
    sign = 1 if rare else -1
    model = wrap(LogisticRegression(C=1e6)).fit(X, y if rare else 1 - y)
    base = model.estimator_
    assert model.log_odds_offset_ == pytest.approx(
        sign * np.log(y.sum() / (1 - y).sum())
    )
    assert base.intercept_[0] + model.log_odds_offset_ == pytest.approx(
        -4 * sign, abs=0.06
    )
    assert_allclose(base.coef_[0], sign * COEF, atol=0.06)
    far = X[:300] * np.geomspace(0.1, 1000, 300)[:, None]  # probabilities saturate
    assert_allclose(
        model.decision_function(far),
        base.decision_function(far) + model.log_odds_offset_,
        atol=1e-6,
    )


def test_prediction_methods_agree(options, data):
    X, y = data
    model = wrap(**options).fit(X, y).set_params(threshold=None)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), proba)
    assert_allclose(expit(model.decision_function(X)), proba[:, 1])
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    assert_allclose(model.predict_proba(X[5:6]), proba[5:6])


def test_members_are_averaged_before_the_correction(data):
    X, y = data
    model = bare(KNeighborsClassifier(), n_estimators=4, self_check=False).fit(X, y)
    mean = np.mean([each.predict_proba(X) for each in model.estimators_], axis=0)
    assert_allclose(model.predict_proba_uncorrected(X), mean)
    assert_allclose(model.predict_proba(X), correct_proba(mean, model.class_beta_))
    majority = np.concatenate(
        [rows[y[rows] == 0] for rows in model.estimators_samples_]
    )
    assert len(set(majority)) == 4 * y.sum()


def test_correction_keeps_the_ranking(data):
    X, y = data
    model = wrap().fit(X, y)
    before = roc_auc_score(y, model.predict_proba_uncorrected(X)[:, 1])
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) == before


def test_attributes_exist_only_where_they_apply(data):
    X, y = data
    single = {"estimator_", "sample_indices_"}
    optional = {
        *single,
        "log_odds_offset_",
        "feature_importances_",
        "feature_names_in_",
    }

    def present(model):
        return {name for name in optional if hasattr(model, name)}

    model = wrap()
    assert present(model) == set()
    assert present(model.fit(X, y)) == {*single, "log_odds_offset_"}
    assert_allclose(model.class_prior_, [1 - y.mean(), y.mean()])
    assert present(model.set_params(sampler="guided").fit(X, y)) == single
    assert present(model.set_params(calibration="sigmoid").fit(X, y)) == set()
    assert present(wrap().fit(*three_class_data()[:2])) == single

    forests = wrap(RandomForestClassifier(20), n_estimators=2, self_check=False).fit(
        X, y
    )
    assert present(forests) == {"log_odds_offset_", "feature_importances_"}
    each = [forest.feature_importances_ for forest in forests.estimators_]
    assert_allclose(forests.feature_importances_, np.mean(each, axis=0))


def test_a_refit_forgets_feature_names(data):
    X, y = data
    model = wrap().fit(
        pytest.importorskip("pandas").DataFrame(X, columns=list("abcd")), y
    )
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_columns_follow_classes_whatever_the_base_order(data):
    class Backwards(Spy):
        def fit(self, X, y):
            super().fit(X, y)
            self.classes_, self.shares_ = self.classes_[::-1], self.shares_[::-1]
            return self

    X, y = data
    model = wrap(Backwards(), sampling_strategy=0.25).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[1 - y.mean(), y.mean()]])


def test_nan_from_the_base_is_an_error(data):
    model = bare(Echo(), self_check=False).fit(*data)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.array([[np.nan]]))


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "random"},
        {"sampler": None},
        {"calibration": "platt"},
        {"calibration": True},
        {"threshold": "best"},
        {"threshold": 1.5},
        {"threshold": np.nan},
        {"n_estimators": 0},
        {"tolerance": -1},
        {"tolerance": 1},
        {"tolerance": np.nan},
        {"tolerance": "auto"},
        {"correct_in": "train"},
        {"ensemble": "auto"},
        {"n_estimators": 2.0},
        {"cv": 1},
        {"cv": "prefit"},
        {"pilot": LinearRegression()},
        {"self_check": "yes"},
        {"n_jobs": 0},
        {"verbose": -1},
        {"random_state": "seed"},
        {"estimator": LogisticRegression},
    ],
    ids=str,
)
def test_unknown_options_are_named(options, data):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        wrap(**options).fit(*data)


def test_unusable_bases(data):
    frozen = FrozenEstimator(LogisticRegression().fit(*data))
    for base in (frozen, make_pipeline(StandardScaler(), frozen)):
        with pytest.raises(ValueError, match="PriorCorrectedClassifier"):
            wrap(base).fit(*data)
    with pytest.raises(ValueError, match=r"no predict_proba.*calibration='auto'"):
        bare(LinearSVC()).fit(*data)
    with pytest.raises(ValueError, match="neither predict_proba nor"):
        wrap(LinearRegression(), calibration="sigmoid").fit(*data)


def test_margins_are_never_taken_for_probabilities(data):
    search = GridSearchCV(SGDClassifier("log_loss"), {"loss": ["hinge"]})
    with pytest.raises(ValueError, match="lost predict_proba"):
        bare(search).fit(*data)


def test_a_frozen_transformer_is_fine(data):
    X, y = data
    scaler = StandardScaler().fit(X)
    inside = wrap(make_pipeline(FrozenEstimator(scaler), LogisticRegression())).fit(
        X, y
    )
    scaled = scaler.transform(X)
    assert_allclose(
        inside.predict_proba(X), wrap().fit(scaled, y).predict_proba(scaled)
    )


def test_a_failed_fit_changes_nothing(data):
    X, y = data
    broken = np.where(y[:, None], np.nan, X)
    before = copy.deepcopy((broken, y))
    model = bare(LogisticRegression())
    with pytest.raises(ValueError, match="NaN"):
        model.fit(broken, y)
    assert vars(model).keys() == vars(clone(model)).keys()
    with pytest.raises(NotFittedError):
        model.predict(X)
    np.testing.assert_equal((broken, y), before)

    expected = model.fit(X, y).predict_proba(X)
    assert not hasattr(model.estimator, "coef_")
    model.set_params(estimator__class_weight={1: 9})
    with pytest.raises(CalibrationWarning):  # the suite turns warnings into errors
        model.fit(X, y)
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"correct_in": "fit"}, {"calibration": "sigmoid", "ensemble": False}],
    ids=str,
)
def test_coef_and_intercept_give_the_corrected_log_odds(options, rare, data):
    X, y = data
    model = wrap(**options).fit(X, y == rare)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X))


def test_coef_and_intercept_of_three_classes_and_of_a_prior_correction(data):
    X, y, _ = three_class_data()
    model = wrap().fit(X, y)
    logs = X @ model.coef_.T + model.intercept_
    assert_allclose(softmax(logs, axis=1), model.predict_proba(X))
    model = PriorCorrectedClassifier(LogisticRegression(), beta=0.1).fit(*data)
    assert_allclose(model.intercept_, model.estimator_.intercept_ + np.log(0.1))
    assert not hasattr(wrap(Spy()).fit(*data), "intercept_")
