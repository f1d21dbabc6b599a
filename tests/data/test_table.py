"""Weights that describe no population."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.class_weight import compute_sample_weight

from undercal import PriorCorrectedClassifier, UndersampledSearchCV

from ..helpers import auto, event_ratio, logistic_data, wrap

X, y, truth = logistic_data(6000)
BALANCING = compute_sample_weight("balanced", y)


@pytest.mark.parametrize(
    "model",
    [
        wrap(),
        auto(),
        UndersampledSearchCV(GaussianNB(), {}),
        PriorCorrectedClassifier(GaussianNB(), beta=0.5),
    ],
)
def test_weights_that_balance_the_classes_are_refused_in_folds_too(model):
    with pytest.raises(ValueError, match="balances the classes"):
        model.fit(X, y, BALANCING)
    options = {"cv": KFold(3), "error_score": "raise"}
    with pytest.raises(ValueError, match="balances the classes"):
        cross_validate(model, X, y, params={"sample_weight": BALANCING}, **options)


@pytest.mark.parametrize("undoing", [{"prevalence": y.mean()}, {"beta": y.mean()}])
def test_a_correction_can_undo_them(undoing):
    model = PriorCorrectedClassifier(GaussianNB(), **undoing).fit(X, y, BALANCING)
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("given", ["beta", "sample_beta"])
def test_weights_that_undo_the_same_downsampling_are_refused(given):
    X, y, _ = logistic_data(intercept=-1)
    model = PriorCorrectedClassifier(
        GaussianNB(), beta=0.1 if given == "beta" else None
    )
    rates = {} if given == "beta" else {"sample_beta": np.full(len(y), 0.1)}
    with pytest.raises(ValueError, match=r"corrected twice.* 10 times"):
        model.fit(X, y, sample_weight=np.where(y, 1, 10), **rates)
    model.fit(X, y, sample_weight=1 + np.arange(len(y)) % 10, **rates)
