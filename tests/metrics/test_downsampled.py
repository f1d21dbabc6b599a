import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from undercal import DecisionCurveDisplay, PriorCorrectedClassifier, ReliabilityDisplay
from undercal.metrics import population_scorer, sampling_weights, score_decomposition

from ..helpers import logistic_data, three_class_data, wrap

POPULATION, labels, _ = logistic_data(100_000, intercept=-5.5)
kept = (labels == 1) | (np.arange(len(labels)) % 50 == 0)
X, y = POPULATION[kept], labels[kept]


@pytest.mark.parametrize(
    ("labels", "beta", "expected"),
    [
        ([0, 0, 0], 0.1, [10, 10, 10]),
        ([1, 1, 1], 0.1, [1, 1, 1]),
        ([False] * 3, [0.1, 1], [10, 10, 10]),
        (["ok"], {"ok": 0.1, "fraud": 1}, [10]),
        (["fraud"], {"ok": 0.1}, [1]),
        (["a", "c"], {"a": 0.1, "b": 0.5, "c": 1}, [10, 1]),
        ([-1, 1, -1], [0.5, 0.1, 0.25], [2, 1, 4]),
        (["b", "a", "b"], [[1, 0.5], [0.2, 1], [1, 0.1]], [2, 5, 10]),
    ],
)
def test_weights_for_every_form_of_beta_and_for_days_without_events(
    labels, beta, expected
):
    assert_allclose(sampling_weights(labels, beta), expected)


def test_weights_from_a_models_own_shares():
    X, y, _ = three_class_data()
    model = wrap().fit(X, y)
    kept = y[model.sample_indices_]
    assert_allclose(
        np.bincount(kept, sampling_weights(kept, model.class_beta_)), np.bincount(y)
    )


def test_weights_that_could_be_read_in_two_ways_are_refused():
    with pytest.raises(ValueError, match="per row or per class"):
        sampling_weights([1, 0], [0.1, 1])
    with pytest.raises(ValueError, match="do not contain"):
        sampling_weights(["ok", "fraud"], {"OK": 0.1})


@pytest.mark.parametrize("proba", [[0.1, 0.3], [[0.9, 0.1], [0.7, 0.3]]])
def test_the_decomposition_of_a_day_without_events(proba):
    parts = score_decomposition([0, 0], proba)
    assert_allclose(list(parts.values()), [0.05, 0.05, 0, 0])


@pytest.mark.parametrize(
    "model",
    [
        PriorCorrectedClassifier(LogisticRegression(), beta=0.02),
        make_pipeline(
            StandardScaler(), PriorCorrectedClassifier(wrap(), prevalence=labels.mean())
        ),
        wrap(PriorCorrectedClassifier(LogisticRegression(), beta=0.02)),
    ],
    ids=range(3),
)
def test_the_scorer_estimates_the_populations_score(model):
    scorer = pickle.loads(pickle.dumps(population_scorer("neg_log_loss")))
    expected = log_loss(labels, model.fit(X, y).predict_proba(POPULATION))
    assert -scorer(model, X, y) == pytest.approx(expected, rel=0.02)


def test_a_model_of_undownsampled_rows_is_scored_as_it_is(data):
    model = wrap().fit(*data)
    assert population_scorer("accuracy")(model, *data) == pytest.approx(
        model.score(*data)
    )


def test_a_search_finds_the_true_beta_only_with_it():
    class Shifted(LogisticRegression):
        def predict_proba(self, X):
            odds = np.exp(self.decision_function(X)) * self.max_iter / 100
            return np.column_stack([1 / (1 + odds), odds / (1 + odds)])

    model = PriorCorrectedClassifier(
        Shifted(), beta=0.02, calibration=None, self_check=False
    )
    grid = {"estimator__max_iter": [100, 5000]}  # it doubles as a factor of the odds
    for scoring, best in [("neg_log_loss", 1), (population_scorer("neg_log_loss"), 0)]:
        search = GridSearchCV(model, grid, scoring=scoring)
        assert search.fit(X, y, sample_weight=np.ones(len(y))).best_index_ == best


def test_rates_of_each_row_reach_the_scorer_by_routing(request):
    rates = np.where(X[:, 0] > 0, 0.5, 0.02)
    model, scorer = (
        PriorCorrectedClassifier(LogisticRegression()),
        population_scorer("neg_log_loss"),
    )
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        scorer(model.fit(X, y, sample_beta=rates), X, y)
    request.getfixturevalue("routing")
    result = cross_validate(
        model,
        X,
        y,
        scoring=scorer,
        cv=KFold(2),
        params={"sample_beta": rates},
        return_estimator=True,
        return_indices=True,
    )
    rows = result["indices"]["test"][0]
    proba = result["estimator"][0].predict_proba(X[rows])
    expected = log_loss(y[rows], proba, sample_weight=np.where(y, 1, 1 / rates)[rows])
    assert -result["test_score"][0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [ReliabilityDisplay, DecisionCurveDisplay])
def test_a_plot_weights_downsampled_rows_and_no_others(kind):
    figure = pytest.importorskip("matplotlib.figure").Figure

    def lines(model, rows, labels, **weights):
        ax = figure().subplots()
        kind.from_estimator(model, rows, labels, ax=ax, **weights)
        return np.concatenate([line.get_xydata() for line in ax.lines])

    model = corrected().fit(X, y)
    weights = np.where(y, 1, 50)
    assert lines(model, X, y) == pytest.approx(
        lines(model, X, y, sample_weight=weights)
    )
    assert lines(model, POPULATION, labels) == pytest.approx(
        lines(model, POPULATION, labels, sample_weight=np.ones(len(labels)))
    )
    by_row = PriorCorrectedClassifier(LogisticRegression())
    rates = np.where(X[:, 3] > 0, 0.01, 0.03)
    by_row.fit(X, y, sample_beta=rates)
    with pytest.raises(ValueError, match="sampling_weights"):
        lines(by_row, X, y)
    assert len(lines(by_row, X, y, sample_weight=sampling_weights(y, rates)))


def corrected(beta=0.02):
    return PriorCorrectedClassifier(LogisticRegression(), beta=beta)


@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier([("a", corrected()), ("b", corrected())], voting="soft"),
        BaggingClassifier(corrected(), 3, random_state=0),
    ],
    ids=["vote", "bag"],
)
def test_the_scorer_looks_into_ensembles(model):
    expected = log_loss(labels, model.fit(X, y).predict_proba(POPULATION))
    score = population_scorer("neg_log_loss")(model, X, y)
    assert -score == pytest.approx(expected, rel=0.02)


def test_the_scorer_says_where_it_cannot_know_the_rates():
    vote = VotingClassifier([("a", corrected()), ("b", corrected(0.5))], voting="soft")
    with pytest.raises(ValueError, match="undo different keep rates"):
        population_scorer("neg_log_loss")(vote.fit(X, y), X, y)
    tuned = TunedThresholdClassifierCV(corrected(), scoring=population_scorer("f1"))
    with pytest.raises(ValueError, match="sampling_weights"):
        tuned.fit(X, y)
