"""The correction made in training: offsets, weights and continued boosting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from undercal import CalibrationWarning, PriorCorrectedClassifier

from ..helpers import (
    BOOSTERS,
    Spy,
    auto,
    event_ratio,
    every_pair,
    excess_loss,
    formula,
    learner,
    logistic_data,
    three_class_data,
)

X, y, truth = logistic_data(40_000, intercept=-5)
X_new, y_new, truth_new = logistic_data(40_000, intercept=-5, seed=1)
RESUME = {"lightgbm": "init_model", "xgboost": "xgb_model", "catboost": "init_model"}
OFFSET = {"lightgbm": "init_score", "xgboost": "base_margin", "catboost": "baseline"}


def in_fit(base=None, **options):
    return formula(base, **{"correct_in": "fit", "sampling_strategy": 0.1, **options})


@pytest.mark.slow
@every_pair(
    name=["logistic", "hist", *BOOSTERS],
    sampler=["uniform", "guided"],
    setting=["bare", "pipeline", "routed pipeline", "weighted"],
)
def test_the_base_itself_predicts_for_the_population(name, sampler, setting, request):
    base, weights, expected = learner(name), None, truth_new
    if "pipeline" in setting:
        base = make_pipeline(StandardScaler(), base)
    if setting == "weighted":
        weights, expected = np.where(y, 1, 2), truth_new / (2 - truth_new)
    model = in_fit(base, sampler=sampler)
    if setting == "routed pipeline":
        request.getfixturevalue("routing")
        if name == "catboost":
            with pytest.raises(ValueError, match="Turn routing off"):
                model.fit(X, y)
            return
    proba = model.fit(X, y, weights).predict_proba(X_new)
    assert proba[:, 1].sum() == pytest.approx(expected.sum(), rel=0.1)
    assert excess_loss(proba, expected) < 0.045
    assert_allclose(model.estimator_.predict_proba(X_new[::9]), proba[::9], atol=1e-7)
    assert model.log_odds_offset_ == 0
    assert model.beta_ == 10 * y.sum() / (1 - y).sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize(
    "options", [{}, {"n_estimators": 2, "calibration": "sigmoid", "cv": 2}], ids=str
)
def test_three_classes_get_an_offset_each(name, options):
    X, y, truth = three_class_data(30_000)
    model = in_fit(
        learner(name), sampler="guided", sampling_strategy=0.5, **options
    ).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), truth.mean(axis=0), rtol=0.08)
    assert excess_loss(model.predict_proba(X), truth) < 0.025


def test_offsets_are_the_prevalence_less_the_log_of_the_rate():
    model = in_fit(learner("lightgbm")).fit(X, y)
    rows, level = model.sample_indices_, np.log(y.sum() / (1 - y).sum())
    peer = learner("lightgbm").fit(
        X[rows], y[rows], init_score=np.full(len(rows), level - np.log(model.beta_))
    )
    assert_allclose(
        model.decision_function(X), peer.predict(X, raw_score=True) + level, atol=1e-6
    )


def test_weights_are_one_over_the_rate():
    model = in_fit(Spy(), self_check=False).fit(X, y, np.full(len(y), 2))
    assert_allclose(
        model.estimator_.weight_, np.where(y[model.sample_indices_], 2, 2 / model.beta_)
    )


def test_a_search_gets_weights_since_it_would_score_without_offsets():
    search = GridSearchCV(learner("lightgbm"), {"max_depth": [2]}, cv=2)
    model = in_fit(search, sampler="guided").fit(X, y)
    assert event_ratio(model, X_new, truth_new) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "pilot", [DecisionTreeClassifier(), RandomForestClassifier(20)], ids=str
)
def test_a_pilot_that_knows_its_rows_by_heart_leaks_no_label(pilot):
    model = in_fit(learner("lightgbm"), sampler="guided", pilot=pilot).fit(X, y)
    assert event_ratio(model, X_new, truth_new) == pytest.approx(1, abs=0.1)
    assert excess_loss(model.predict_proba(X_new), truth_new) < 0.035


def test_nothing_dropped_is_the_base_on_all_rows(data):
    model = formula(
        learner("lightgbm"), beta=1, sampler="guided", correct_in="fit"
    ).fit(*data)
    assert_allclose(
        model.predict_proba(X), learner("lightgbm").fit(*data).predict_proba(X)
    )


def test_bases_that_cannot_be_corrected_in_training(data):
    with pytest.raises(ValueError, match="KNeighborsClassifier takes neither"):
        in_fit(make_pipeline(StandardScaler(), KNeighborsClassifier())).fit(*data)
    with pytest.raises(ValueError, match="one beta for all rows to PriorCorrected"):
        auto(KNeighborsClassifier()).fit(*data, sample_beta=np.full(len(data[1]), 0.5))
    forest = in_fit(RandomForestClassifier(20), sampling_strategy="auto")
    forest.set_params(calibration="auto").fit(*data)
    assert forest.predict_proba(X_new)[:, 1].mean() == pytest.approx(
        data[1].mean(), 0.2
    )


def test_monotone_constraints_hold_without_a_pilot_in_prediction():
    base = learner("lightgbm", monotone_constraints=[1, 0, 0, 0])
    options = {
        "sampler": "guided",
        "pilot": RandomForestClassifier(10, min_samples_leaf=20),
    }
    line = np.zeros((400, 4)) + np.outer(np.linspace(-3, 3, 400), [1, 0, 0, 0])
    assert np.diff(in_fit(base, **options).fit(X, y).decision_function(line)).min() >= 0
    with pytest.raises(ValueError, match="monotone constraints"):
        formula(base, **options).fit(X, y)
    assert (
        np.diff(formula(base, sampler="guided").fit(X, y).decision_function(line)).min()
        >= 0
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize(
    ("correct_in", "sampler"),
    [("fit", "uniform"), ("fit", "guided"), ("predict", "uniform")],
)
def test_boosting_continues_across_a_change_of_beta(name, correct_in, sampler):
    options = {"correct_in": correct_in, "sampler": sampler}
    first = formula(learner(name, n_estimators=50), beta=0.2, **options).fit(X, y)
    before = first.predict_proba(X)
    model = formula(
        learner(name, n_estimators=3, learning_rate=0.05), beta=0.04, **options
    )
    model.fit(X_new, y_new, **{RESUME[name]: first.estimator_})
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.12)
    assert (
        excess_loss(model.predict_proba(X), truth) < 0.035
    )  # three trees alone give 0.2
    assert_array_equal(first.predict_proba(X), before)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_continuing_three_classes_from_a_file_with_early_stopping(name, tmp_path):
    (X, y, truth), later, judged = (three_class_data(20_000, seed) for seed in range(3))
    first = (
        in_fit(learner(name, n_estimators=20), sampling_strategy=0.5)
        .fit(X, y)
        .estimator_
    )
    path = str(tmp_path / "model.json")
    (first.booster_ if name == "lightgbm" else first).save_model(path)
    params = {RESUME[name]: path, "eval_set": [judged[:2]]} | (
        {"verbose": False} if name == "xgboost" else {}
    )
    base = learner(name, n_estimators=200, early_stopping_rounds=5)
    model = in_fit(base, sampling_strategy=0.2, sampler="guided").fit(
        *later[:2], **params
    )
    assert excess_loss(model.predict_proba(X), truth) < excess_loss(
        first.predict_proba(X), truth
    )


def test_continuing_under_a_new_pilot_is_refused():
    first = formula(learner("lightgbm"), sampler="guided").fit(X, y)
    with pytest.raises(ValueError, match=r"init_model.*correct_in='fit'"):
        clone(first).fit(X_new, y_new, init_model=first.estimator_)


@pytest.mark.parametrize("name", BOOSTERS)
def test_the_users_own_offsets_warn_and_are_kept(name):
    offsets = {OFFSET[name]: 1.2 * X[:, 0] - 5}
    for model in (
        formula(learner(name), self_check=True),
        PriorCorrectedClassifier(learner(name), beta=0.5),
    ):
        with pytest.warns(CalibrationWarning, match=f"trained from {OFFSET[name]}"):
            model.fit(X[:, 1:], y, **offsets)
    if name == "lightgbm":
        fitted = (
            in_fit(learner(name), self_check=False)
            .fit(X[:, 1:], y, **offsets)
            .estimator_
        )
        odds = np.exp(fitted.predict(X[:, 1:], raw_score=True) + offsets["init_score"])
        assert np.sum(odds / (1 + odds)) == pytest.approx(y.sum(), rel=0.1)


def test_catboost_with_named_categories_fits_and_can_be_searched():
    frame = pytest.importorskip("pandas").DataFrame(
        {"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")}
    )
    model = in_fit(learner("catboost", cat_features=["kind"]), sampler="guided")
    search = GridSearchCV(
        model, {"estimator__max_depth": [2]}, cv=2, scoring="neg_log_loss"
    )
    search.fit(frame, y, eval_set=(frame[:3000], y[:3000]))
    assert event_ratio(search, frame, truth) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [{"n_estimators": 3}, {"sampler": "guided"}, {"calibration": "sigmoid"}],
    ids=str,
)
def test_a_transformer_that_writes_into_x_harms_no_other_member(options):
    raw = X * 3 + 5
    models = [
        formula(
            make_pipeline(StandardScaler(copy=copy), LogisticRegression()), **options
        ).fit(raw, y)
        for copy in (True, False)
    ]
    assert_allclose(*(model.predict_proba(raw) for model in models))
    assert_array_equal(raw, X * 3 + 5)
