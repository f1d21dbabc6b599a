import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import get_scorer, log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)

from undercal.metrics import sampled_scorer

from ..helpers import Spy, logistic_data, separable_data, three_class_data

X, y, _ = logistic_data(60_000, intercept=-6.5)
MODEL = LogisticRegression().fit(X, y)


class Counting(Spy):
    def predict_proba(self, X):
        self.calls_ = [*getattr(self, "calls_", []), len(X)]
        return super().predict_proba(X)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["neg_log_loss", "roc_auc", "neg_brier_score", "average_precision"]
)
@pytest.mark.parametrize("weights", [None, 1 + (X[:, 0] > 1) * 3.0], ids=["plain", "w"])
def test_its_mean_over_seeds_is_the_exact_score(name, weights):
    exact, null = (
        get_scorer(name)(model, X, y, sample_weight=weights)
        for model in (MODEL, DummyClassifier().fit(X, y, weights))
    )
    scores = [
        sampled_scorer(name, random_state=s)(MODEL, X, y, weights) for s in range(10)
    ]
    assert np.mean(scores) == pytest.approx(exact, abs=0.04 * (exact - null))


def test_three_classes_with_text_labels():
    X, y, _ = three_class_data(40_000)
    y = np.array(["c", "b", "a"])[y]
    model = LogisticRegression().fit(X, y)
    for name in ("neg_log_loss", "roc_auc_ovr", "roc_auc_ovo", "balanced_accuracy"):
        score = sampled_scorer(name, sampling_strategy=0.25)(model, X, y)
        assert score == pytest.approx(get_scorer(name)(model, X, y), rel=0.02)


@pytest.mark.parametrize(
    ("scoring", "rows_per_event"),
    [
        (["neg_log_loss", "roc_auc"], 26),
        ({"a": "neg_log_loss", "b": "neg_brier_score"}, 101),
        (["neg_log_loss", "average_precision"], None),
    ],
)
def test_several_metrics_predict_once_on_the_rows_that_they_need(
    scoring, rows_per_event
):
    model = Counting().fit(X, y)
    assert list(sampled_scorer(scoring)(model, X, y)) == list(scoring)
    assert model.calls_ == [rows_per_event * y.sum() if rows_per_event else len(y)]


def test_the_same_fold_gives_the_same_rows_even_without_a_seed():
    scorer = sampled_scorer("neg_log_loss", random_state=None)
    assert scorer(MODEL, X, y) == pickle.loads(pickle.dumps(scorer))(MODEL, X, y)


@pytest.mark.parametrize("routed", [False, True])
def test_in_scikit_learns_tools(routed, request):
    weights, base = np.where(y, 1, 3.0), LogisticRegression()
    if routed:
        request.getfixturevalue("routing")
        base.set_fit_request(sample_weight=True)
        several = sampled_scorer(["neg_log_loss", "roc_auc"])
        params = {"sample_weight": weights}
        scores = cross_validate(base, X, y, scoring=several, params=params, cv=2)
        exact = log_loss(
            y, base.fit(X, y, weights).predict_proba(X), sample_weight=weights
        )
        assert -scores["test_neg_log_loss"].mean() == pytest.approx(exact, rel=0.03)
    scorer = sampled_scorer("neg_log_loss")
    search = GridSearchCV(base, {"C": [1e-5, 1]}, scoring=scorer, cv=2)
    assert search.fit(X, y, sample_weight=weights).best_params_ == {"C": 1}
    found = permutation_importance(
        MODEL, X, y, scoring=scorer, n_repeats=1, random_state=0
    )
    assert np.argsort(found.importances_mean).tolist() == [3, 2, 1, 0]


@pytest.mark.slow
def test_a_threshold_search_takes_it_too():
    cuts = [
        TunedThresholdClassifierCV(MODEL, scoring=each, cv=2).fit(X, y).best_threshold_
        for each in ("balanced_accuracy", sampled_scorer("balanced_accuracy"))
    ]
    assert_allclose(*cuts)


@pytest.mark.parametrize("scoring", ["log_los", [], None, log_loss, ["roc_auc"] * 2])
def test_bad_scoring(scoring):
    with pytest.raises(ValueError, match=r"scor"):
        sampled_scorer(scoring)


@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score"])
def test_a_sharp_model_is_scored_on_more_rows(name):
    X, y = separable_data(300_000, 150, 0)
    model = LogisticRegression(tol=1e-8).fit(X, y)
    exact = get_scorer(name)(model, X, y)
    for seed in range(8):
        found = sampled_scorer(name, random_state=seed)(model, X, y)
        assert found == pytest.approx(exact, rel=0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of defaults that are to change
def test_in_logistic_regression_cv():
    ours, theirs = (
        LogisticRegressionCV(Cs=[1e-5, 1], cv=2, scoring=each).fit(X, y)
        for each in (sampled_scorer("neg_log_loss"), "neg_log_loss")
    )
    assert_allclose(ours.coef_, theirs.coef_)


def test_a_partial_auc_is_scored_on_every_row():
    X, y, _ = logistic_data(60_000, -7)
    scorer = make_scorer(roc_auc_score, response_method="predict_proba", max_fpr=0.001)
    model = LogisticRegression().fit(X, y)
    assert sampled_scorer(scorer)(model, X, y) == scorer(model, X, y)
