"""Under a tolerance, a Pipeline's transformers learn from all of the training rows."""

from typing import ClassVar

import numpy as np
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as make_imblearn_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import parse as parse_version
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from ..helpers import auto, bare, event_ratio, learner, logistic_data, wrap

X, y, truth = logistic_data(80_000, intercept=-5.8)
OLD_ENCODER = parse_version(sklearn.__version__) < parse_version(
    "1.9"
)  # cv was a count
LEVELS = np.digitize(X[:, :2], np.linspace(-3, 3, 60))


class Counting(StandardScaler):
    sizes: ClassVar[list[int]] = []

    def fit(self, X, y=None, sample_weight=None):
        self.sizes.append(len(X))
        return super().fit(X, y, sample_weight)


@pytest.fixture
def sizes():
    Counting.sizes.clear()
    return Counting.sizes


@pytest.mark.parametrize(
    ("encoder", "name"),
    [
        (OneHotEncoder(min_frequency=500), "logistic"),
        (TargetEncoder(cv=KFold(3)), "logistic"),
        (TargetEncoder(cv=KFold(3)), "xgboost"),
    ],
    ids=["one-hot", "target", "target and booster"],
)
def test_it_does_not_matter_on_which_side_the_transformers_stand(encoder, name):
    if isinstance(encoder, TargetEncoder):
        encoder = TargetEncoder(cv=3, shuffle=False) if OLD_ENCODER else encoder
        encoder = make_pipeline(encoder, StandardScaler())
    inside = auto(make_pipeline(encoder, learner(name))).fit(LEVELS, y)
    outside = make_pipeline(clone(encoder), auto(learner(name))).fit(LEVELS, y)
    assert inside.beta_ < 0.3
    assert_array_equal(inside.sample_indices_, outside[-1].sample_indices_)
    assert_allclose(inside.predict_proba(LEVELS), outside.predict_proba(LEVELS))


@pytest.mark.parametrize("make", [make_pipeline, make_imblearn_pipeline])
def test_they_are_fitted_once_however_they_are_nested(make, sizes):
    base = make(Counting(), "passthrough", make_pipeline(Counting(), GaussianNB()))
    model = auto(base).fit(X, y)
    # A transformer that is not scikit-learn's may read y, so a fold fits it again.
    assert sizes[:2] == [len(y)] * 2
    assert all(size < len(y) for size in sizes[2:])
    assert model.beta_ < 0.3
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("ensemble", [True, False])
def test_a_folds_transformers_never_see_its_held_out_rows(ensemble, sizes):
    options = {"calibration": "sigmoid", "cv": KFold(2), "ensemble": ensemble}
    base = make_pipeline(Counting(), LogisticRegression())
    model = wrap(base, tolerance=0.02, **options).fit(X, y)
    assert sizes == [len(y), len(y) // 2, len(y) // 2]
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.1)
    if ensemble:
        first, second = model.estimators_samples_
        assert second.max() < len(y) // 2 <= first.min()
        assert y[first].sum() == y[len(y) // 2 :].sum()


def test_a_fixed_size_fits_them_on_the_sample(sizes):
    bare(make_pipeline(Counting(), LogisticRegression())).fit(X, y)
    assert sizes == [2 * y.sum()]


@pytest.mark.parametrize("routed", [False, True])
def test_each_step_gets_its_own_weights(routed, request):
    scaler, classifier = StandardScaler(), LogisticRegression()
    own, weights = 1.0 * (X[:, 0] > 0), np.where(y, 1, 2.0)
    params = {"scale__sample_weight": own, "sample_weight": weights}
    if routed:
        request.getfixturevalue("routing")
        scaler.set_fit_request(sample_weight="own")
        classifier.set_fit_request(sample_weight=True)
        params = {"own": own, "sample_weight": weights}
    model = auto(Pipeline([("scale", scaler), ("model", classifier)])).fit(
        X, y, **params
    )
    assert_allclose(model.estimator_[0].mean_, X[X[:, 0] > 0].mean(axis=0))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean() / 2, rel=0.1)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_a_raw_validation_set_goes_through_them():
    booster = learner(
        "lightgbm", n_estimators=500, early_stopping_rounds=5, reg_lambda=9
    )
    base = Pipeline([("scale", StandardScaler()), ("model", booster)])
    X_val, y_val, _ = logistic_data(40_000, intercept=-5.8, seed=1)
    model = auto(base).fit(X + 50, y, model__eval_set=[(X_val + 50, y_val)])
    best = model.estimator_[-1].best_score_["valid_0"]["binary_logloss"]
    proba = model.predict_proba(X_val + 50)[np.arange(len(y_val)), y_val]
    assert best == pytest.approx(-np.log(proba).mean(), rel=0.03)


def test_a_kept_pilot_reads_raw_rows_too():
    base = make_pipeline(StandardScaler(), GaussianNB())
    model = wrap(base, tolerance=0.05, sampler="guided").fit(X + 50, y)
    assert model.beta_ < 0.3
    assert event_ratio(model, X + 50, truth) == pytest.approx(1, abs=0.15)
    model.set_params(pilot=GaussianNB()).fit(X + 50, y)
    assert event_ratio(model, X + 50, truth) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_a_fixed_threshold_applies_to_the_corrected_probabilities(name):
    base = FixedThresholdClassifier(learner(name), threshold=0.02)
    model = auto(base).fit(X, y)
    assert model.beta_ < 0.3
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.02)
    assert 0 < model.predict(X).mean() < 0.2
    assert not model.set_params(threshold=0.99).predict(X).any()


def test_a_fixed_threshold_does_not_keep_the_weights_from_its_classifier(data):
    X, y = data[:2]
    cut = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    inside, alone = (wrap(k, correct_in="fit").fit(X, y) for k in (cut, cut.estimator))
    assert_allclose(inside.predict_proba(X), alone.predict_proba(X))
    assert (inside.predict(X) == (alone.predict_proba(X)[:, 1] >= 0.1)).all()
