"""Transformers and thresholds that a wrapper hides from the sampling."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from undercal import (
    CalibrationWarning,
    PriorCorrectedClassifier,
)

from ..helpers import auto, logistic_data

X, y, _ = logistic_data(60_000, -6)

WRAPPERS = {
    "TunedThresholdClassifierCV": lambda inner: TunedThresholdClassifierCV(inner, cv=2),
    "VotingClassifier": lambda inner: VotingClassifier([("a", inner)], voting="soft"),
    "GridSearchCV": lambda inner: GridSearchCV(inner, {}, cv=2),
    "StackingClassifier": lambda inner: StackingClassifier([("a", inner)], cv=2),
    "CalibratedClassifierCV": lambda inner: CalibratedClassifierCV(inner, cv=2),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_warning_names_the_wrapper_and_its_advice_works(name):
    options = {"threshold": "prior", "tolerance": 0.2}
    hidden = WRAPPERS[name](make_pipeline(StandardScaler(), GaussianNB()))
    with pytest.warns(CalibrationWarning, match=rf"inside {name} \(StandardScaler\)"):
        auto(hidden, **options).fit(X, y)
    outside = make_pipeline(StandardScaler(), WRAPPERS[name](GaussianNB()))
    assert auto(outside, **options).fit(X, y).estimator_[0].n_samples_seen_ == len(y)


def test_a_transformer_that_learns_nothing_or_gets_all_rows_is_no_cause():
    for step, tolerance in [(FunctionTransformer(), 0.2), (StandardScaler(), 0)]:
        base = WRAPPERS["VotingClassifier"](make_pipeline(step, GaussianNB()))
        model = auto(base, tolerance=tolerance).fit(X, y)
        assert (model.beta_ < 1) == (tolerance > 0)


@pytest.mark.parametrize(
    "base",
    [
        TunedThresholdClassifierCV(GaussianNB(), cv=2),
        FixedThresholdClassifier(LinearSVC(), threshold=-0.7),
        FixedThresholdClassifier(LinearSVC(), threshold=0.3),
        GridSearchCV(FixedThresholdClassifier(GaussianNB()), {"threshold": [0.1]}),
    ],
    ids=["tuned", "negative margin", "positive margin", "searched"],
)
def test_a_threshold_on_another_scale_is_named_and_not_applied(base):
    with pytest.warns(CalibrationWarning, match="threshold of the .*ThresholdClass"):
        model = auto(base, calibration="sigmoid", cv=2).fit(X, y)
    assert_array_equal(model.predict(X), np.argmax(model.predict_proba(X), axis=1))


@pytest.mark.parametrize("given", ["beta", "sample_beta"])
def test_weights_that_undo_the_same_downsampling_warn(given):
    X, y, _ = logistic_data(intercept=-1)
    model = PriorCorrectedClassifier(
        GaussianNB(), beta=0.1 if given == "beta" else None
    )
    rates = {} if given == "beta" else {"sample_beta": np.full(len(y), 0.1)}
    with pytest.warns(CalibrationWarning, match="corrected twice.*about 10 times"):
        model.fit(X, y, sample_weight=np.where(y, 1, 10), **rates)
    model.fit(X, y, sample_weight=1 + np.arange(len(y)) % 10, **rates)
