"""Transformers and thresholds that a wrapper hides from the sampling."""

from functools import partial

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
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

from undercal import PriorCorrectedClassifier

from ..helpers import auto, logistic_data, wrap

X, y, _ = logistic_data(60_000, -6)

WRAPPERS = {
    "TunedThresholdClassifierCV": lambda inner: TunedThresholdClassifierCV(inner, cv=2),
    "VotingClassifier": lambda inner: VotingClassifier([("a", inner)], voting="soft"),
    "GridSearchCV": lambda inner: GridSearchCV(inner, {}, cv=2),
    "StackingClassifier": lambda inner: StackingClassifier([("a", inner)], cv=2),
    "CalibratedClassifierCV": lambda inner: CalibratedClassifierCV(inner, cv=2),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_hidden_transformer_gets_all_rows_unless_it_only_scales(name):
    options = {"threshold": "prior", "tolerance": 0.2}
    hidden = WRAPPERS[name](make_pipeline(PCA(), GaussianNB()))
    model = auto(hidden, **options).fit(X, y)
    assert (model.beta_, "PCA" in model.summary()) == (1, True)
    outside = make_pipeline(
        PCA(), WRAPPERS[name](make_pipeline(StandardScaler(), GaussianNB()))
    )
    model = auto(outside, **options).fit(X, y)
    assert (model.estimator_[0].n_samples_, model.beta_ < 1) == (len(y), True)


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
    ],
    ids=["tuned", "negative margin", "positive margin"],
)
def test_a_threshold_on_another_scale_is_refused(base):
    for make in (auto, wrap):
        with pytest.raises(
            ValueError, match=r"threshold of the .*ThresholdClass.*around"
        ):
            make(base).fit(X, y)
    outside = clone(base).set_params(estimator=wrap(base.estimator))
    if hasattr(outside, "threshold"):
        outside.set_params(threshold=0.01)
    assert 0.01 < outside.fit(X, y).predict(X).mean() < 0.5


@pytest.mark.parametrize(
    "make", [wrap, auto, partial(PriorCorrectedClassifier, beta=0.5)]
)
def test_a_fixed_threshold_cuts_the_corrected_probabilities(make):
    base = FixedThresholdClassifier(GaussianNB(), threshold=0.01)
    model = make(base).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.01)
    assert model.predict(X).any()


def test_a_searched_threshold_is_refused():
    base = GridSearchCV(FixedThresholdClassifier(GaussianNB()), {"threshold": [0.1]})
    with pytest.raises(ValueError, match="threshold of the FixedThresholdClassifier"):
        wrap(base).fit(X, y)
