"""`sample_beta`: rows that were downsampled elsewhere, each at a rate of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from undercal import PriorCorrectedClassifier

from ..helpers import (
    BOOSTERS,
    Spy,
    every_pair,
    excess_loss,
    formula,
    learner,
    logistic_data,
    three_class_data,
)

POPULATION, labels, truth = logistic_data(300_000, intercept=-5.5)
rng = np.random.default_rng(1)
country = np.digitize(POPULATION[:, 0] + rng.standard_normal(len(labels)), [-0.5, 0.5])
RATE = np.array([0.02, 0.1, 0.5])[country]
kept = (labels == 1) | (rng.random(len(labels)) < RATE)
X, y, rates = POPULATION[kept], labels[kept], RATE[kept]

MODELS = {
    "prior": PriorCorrectedClassifier,
    "sampled": lambda base: formula(base, sampling_strategy=0.2),
    "guided": lambda base: formula(base, sampling_strategy=0.2, sampler="guided"),
    "headline": lambda base: formula(
        base, tolerance=0.01, sampler="guided", correct_in="fit"
    ),
    "calibrated": lambda base: formula(
        base, sampling_strategy=0.2, calibration="sigmoid", cv=3
    ),
}


@pytest.mark.slow
@every_pair(kind=MODELS, name=["logistic", "lightgbm"], is_feature=[False, True])
def test_each_segment_gets_its_true_number_of_events(kind, name, is_feature):
    table = np.column_stack([POPULATION, country]) if is_feature else POPULATION
    base = learner(name) if name == "logistic" else learner(name, n_estimators=100)
    model = MODELS[kind](base).fit(table[kept], y, sample_beta=rates)
    predicted = np.bincount(country[::8], model.predict_proba(table[::8])[:, 1])
    assert_allclose(predicted, np.bincount(country[::8], truth[::8]), rtol=0.15)
    assert model.class_prior_[1] == pytest.approx(labels.mean(), rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hist", *BOOSTERS])
def test_a_rate_for_each_of_three_classes(name):
    X, y, truth = three_class_data(60_000)
    rates = np.where(X[:, :1] > 0, [0.05, 0.5, 1], [0.3, 1, 0.8])
    kept = np.random.default_rng(1).random(len(y)) < rates[np.arange(len(y)), y]
    model = PriorCorrectedClassifier(learner(name)).fit(
        X[kept], y[kept], sample_beta=rates[kept]
    )
    assert excess_loss(model.predict_proba(X), truth) < 0.02
    assert_allclose(model.class_beta_, np.bincount(y[kept]) / np.bincount(y), rtol=0.05)


def test_beta_and_prevalence_apply_on_top():
    plain = PriorCorrectedClassifier(LogisticRegression()).fit(X, y, sample_beta=rates)
    both = PriorCorrectedClassifier(LogisticRegression(), beta=0.5).fit(
        X, y, sample_beta=rates
    )
    assert_allclose(both.decision_function(X), plain.decision_function(X) + np.log(0.5))
    moved = PriorCorrectedClassifier(LogisticRegression(), prevalence=0.05).fit(
        X, y, sample_beta=rates
    )
    shift = np.log(0.05 / 0.95 * plain.class_prior_[0] / plain.class_prior_[1])
    assert_allclose(moved.decision_function(X), plain.decision_function(X) + shift)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prior", "sampled"])
@pytest.mark.parametrize("routed", [False, True])
def test_it_is_cut_with_the_rows_in_pipelines_and_searches(kind, routed, request):
    model = make_pipeline(StandardScaler(), MODELS[kind](LogisticRegression()))
    key = f"{model.steps[-1][0]}__sample_beta"
    if routed:
        request.getfixturevalue("routing")
        key = "sample_beta"
    proba = cross_val_predict(
        GridSearchCV(model, {}, cv=2),
        X,
        y,
        cv=2,
        method="predict_proba",
        params={key: rates},
    )
    assert excess_loss(proba, truth[kept]) < 0.003


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_a_validation_set_that_is_downsampled_alike_is_weighted_back():
    class Booster(Spy):
        def fit(self, X, y, sample_weight=None, eval_set=None, eval_sample_weight=None):
            return super().fit(X, y, weights=eval_sample_weight)

    model = PriorCorrectedClassifier(Booster(), self_check=False)
    model.fit(X, y, sample_beta=np.full(len(y), 0.1), eval_set=[(X[:9000], y[:9000])])
    weights = model.estimator_.params_["weights"][0]
    assert np.average(y[:9000], weights=weights) == pytest.approx(model.class_prior_[1])


@pytest.mark.parametrize(
    "model", [formula(), PriorCorrectedClassifier(LogisticRegression())]
)
@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [
        ([0.1, 0.1, 0, 1], [0, 0, 1, 1], r"sample_beta must be in \(0, 1\]"),
        ([0.1, 0.1, 2, 1], [0, 0, 1, 1], r"sample_beta must be in \(0, 1\]"),
        ([0.1, np.nan, 1, 1], [0, 0, 1, 1], "NaN"),
        ([0.1, 0.1], [0, 0, 1, 1], "one rate per row"),
        (0.1, [0, 0, 1, 1], "one rate per row"),
        ([0.1] * 4, list("aabb"), "one column per class"),
    ],
)
def test_bad_rates(model, values, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), labels, sample_beta=values)


def test_bases_that_cannot_take_them():
    with pytest.raises(ValueError, match="sample_beta corrects in training"):
        formula(KNeighborsClassifier()).fit(X, y, sample_beta=rates)
    with pytest.raises(ValueError, match="FrozenEstimator is not trained"):
        PriorCorrectedClassifier(FrozenEstimator(Spy().fit(X, y))).fit(
            X, y, sample_beta=rates
        )


def shops(seed):
    """Return a population of two shops whose risk the features do not tell."""
    X, _, truth = logistic_data(200_000, intercept=-6.5, seed=seed)
    rng = np.random.default_rng(seed)
    is_risky = rng.random(len(X)) < 0.3
    y = rng.random(len(X)) < np.where(is_risky, 4, 0.5) * truth
    return X, y, np.where(is_risky, 0.1, 0.01), rng


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hist", *BOOSTERS])
def test_rates_that_tell_of_the_label_are_not_undone_by_offsets(name):
    X, y, rates, rng = shops(0)
    kept = y | (rng.random(len(y)) < rates)
    model = PriorCorrectedClassifier(learner(name))
    model.fit(X[kept], y[kept], sample_beta=rates[kept])
    # Offsets give 1.5 times the events. What is left is from overfitting heavy rows.
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.16)


def test_a_users_pilot_may_read_columns_that_the_base_does_not():
    X, y, rates, _ = shops(1)
    table = np.column_stack([X, rates > 0.05])
    blind = make_column_transformer(("passthrough", [0, 1, 2, 3]))
    model = formula(
        make_pipeline(blind, learner("lightgbm")),
        sampler="guided",
        pilot=LogisticRegression(),
        correct_in="fit",
        sampling_strategy=0.2,
    ).fit(table, y)
    assert model.predict_proba(table)[:, 1].sum() == pytest.approx(y.sum(), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hist", "lightgbm"])
def test_a_constant_rate_for_each_row_is_the_same_as_beta(name):
    constant = np.full(len(y), 0.01)
    base = learner(name, random_state=0)
    by_row = PriorCorrectedClassifier(base).fit(X, y, sample_beta=constant)
    by_class = PriorCorrectedClassifier(base, beta=0.01).fit(X, y)
    expected = by_class.predict_proba(X)
    assert_allclose(by_row.estimator_.predict_proba(X), expected, rtol=1e-4)


@pytest.mark.slow
def test_a_total_that_is_off_for_the_population_is_mended():
    X, y, rates, rng = shops(0)
    kept = y | (rng.random(len(y)) < rates)
    model = PriorCorrectedClassifier(
        learner("lightgbm", max_depth=-1, n_estimators=100)
    )
    model.fit(X[kept], y[kept], sample_beta=rates[kept])
    assert model.report_["held_out"]["total_before"] > 1.5
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.2)
