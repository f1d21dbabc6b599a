"""The folds choose the rounds of a booster that overfits, before its one fit."""

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as imblearn_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from undercal._evaluation import rounds
from undercal._evaluation.rounds import best_step, has_stopped_gaining, rounds_to_try
from undercal._wrapped.adapter import Schedule, adapter_for
from undercal._wrapped.calls import as_logs

from ..helpers import (
    BOOSTERS,
    auto,
    bare,
    excess_loss,
    learner,
    logistic_data,
    three_class_data,
    wrap,
)

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

X, y, _ = logistic_data(40_000, intercept=-5)
X_new, y_new, truth = logistic_data(10_000, intercept=-5, seed=1)
ALL_BOOSTERS = [*BOOSTERS, "hist", "exact"]


def overfitting(name, **settings):
    loose = {"learning_rate": 0.3, "max_depth": 5, "random_state": 0} | settings
    if name == "hist":
        return HistGradientBoostingClassifier(max_iter=60, **loose)
    if name == "exact":
        return GradientBoostingClassifier(n_estimators=60, **loose)
    return learner(name, n_estimators=60, **loose)


def chosen_rounds(model):
    changed = model.report_["changed_settings"].items()
    found = (
        used for k, (_, used) in changed if k.endswith(("n_estimators", "max_iter"))
    )
    return next(found, None)


def test_the_rounds_double_in_two_steps():
    schedule = Schedule(("n_estimators", "learning_rate"), 100, 0.1)
    assert rounds_to_try(schedule) == [9, 12, 18, 25, 35, 50, 71, 100]
    assert rounds_to_try(schedule._replace(rounds=2)) == [2]
    assert rounds_to_try(schedule._replace(rounds=3, rate=9)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("skills", "stops"),
    [
        ([0.3, 0.2, 0.1], False),
        ([0.1, 0.2, 0.19, 0.18], True),
        ([0.1, 0.2, 0.201, 0.201], True),
        ([0.1, 0.2, 0.19, 0.21], False),
        ([0.1, 0.15, 0.2, 0.19], False),
    ],
)
def test_it_stops_when_twice_the_rounds_gain_nothing(skills, stops):
    assert has_stopped_gaining(skills) == stops


def test_one_lucky_step_does_not_win():
    assert best_step([0.1, 0.21, 0.1, 0.19, 0.2, 0.19]) == 4
    assert best_step([0.1, 0.15, 0.16]) == 2


@pytest.mark.parametrize("name", ALL_BOOSTERS)
def test_the_estimator_is_what_its_library_fits_with_the_settings_shown(name):
    base = overfitting(name)
    model = wrap(base).fit(X, y)
    rows, changed = model.sample_indices_, model.report_["changed_settings"]
    assert chosen_rounds(model) < 30
    assert model.beta_ == y.sum() / (1 - y).sum()
    by_hand = clone(base).set_params(**{k: used for k, (_, used) in changed.items()})
    by_hand.fit(X[rows], y[rows])
    assert_array_equal(model.estimator_.predict_proba(X), by_hand.predict_proba(X))


@pytest.mark.parametrize("make", [wrap, auto])
@pytest.mark.parametrize("name", BOOSTERS)
def test_fewer_rounds_beat_all_of_them_calibrated(name, make, monkeypatch):
    base = overfitting(name, learning_rate=0.6)
    model = make(base).fit(X, y)
    monkeypatch.setattr(rounds, "rounds_to_try", lambda schedule: [schedule.rounds])
    with_all = make(base).fit(X, y)
    assert (chosen_rounds(with_all), with_all.calibration_) == (None, "sigmoid")
    ours, theirs = (
        excess_loss(k.predict_proba(X_new), truth) for k in (model, with_all)
    )
    assert ours < 0.85 * theirs


@pytest.mark.parametrize("name", ALL_BOOSTERS)
def test_the_stages_are_shorter_fits_and_growth_stops(name):
    rows, seen = slice(3000), {}

    def is_done(n_rounds, scores):
        seen[n_rounds] = as_logs(scores)
        return n_rounds == 6

    def fit(booster, **more):
        booster.fit(X[rows], y[rows], **more)

    stages = [2, 3, 4, 6, 9, 12, 30, 60]
    grown = adapter_for(overfitting(name)).fit_in_stages(fit, X_new, stages, is_done)
    assert list(seen) == [2, 3, 4, 6]
    names = adapter_for(grown).schedule().names
    for n_rounds, logs in seen.items():
        short = (
            overfitting(name).set_params(**{names[0]: n_rounds}).fit(X[rows], y[rows])
        )
        assert_allclose(logs, as_logs(adapter_for(short).raw_scores(X_new)), atol=1e-5)
    longest = overfitting(name).set_params(
        **{names[0]: 6 if name in BOOSTERS[:2] else 9}
    )
    longest.fit(X[rows], y[rows])
    assert_allclose(grown.predict_proba(X_new), longest.predict_proba(X_new), atol=1e-6)


def test_a_booster_that_needs_all_its_rounds_keeps_them():
    rng = np.random.default_rng(0)
    X = rng.random((60_000, 2))
    y = (np.sin(40 * X).prod(axis=1) > 0.9).astype(int)
    base = learner("xgboost", n_estimators=12, max_depth=5, learning_rate=0.3)
    assert auto(base).fit(X, y).estimator_.get_booster().num_boosted_rounds() == 12


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 2, "n_jobs": 2},
        {"sampler": "guided"},
        {"sampler": "guided", "correct_in": "fit"},
        {"calibration": "spline", "cv": 3},
        {"beta": 0.2},
    ],
    ids=str,
)
def test_with_other_options(options):
    model = wrap(overfitting("lightgbm"), **options).fit(X, y)
    assert {each.booster_.num_trees() for each in model.estimators_} == {
        chosen_rounds(model)
    }
    assert excess_loss(model.predict_proba(X_new), truth) < 0.07


@pytest.mark.parametrize("make", [wrap, auto])
@pytest.mark.parametrize(
    "around",
    [
        lambda base: make_pipeline(StandardScaler(), base),
        lambda base: imblearn_pipeline(StandardScaler(), make_pipeline(base)),
        lambda base: make_pipeline(TargetEncoder(), base),
        FixedThresholdClassifier,
    ],
)
def test_inside_wrappers(around, make):
    model = make(around(overfitting("xgboost"))).fit(X.round(), y)
    assert chosen_rounds(model) < 30
    assert excess_loss(model.predict_proba(X_new.round()), truth) < 0.07


@pytest.mark.parametrize("name", BOOSTERS)
def test_three_classes_and_a_set_that_is_only_watched(name):
    (X, y, _), (X_new, y_new, truth) = three_class_data(), three_class_data(seed=1)
    quiet = {"verbose": False} if name == "xgboost" else {}
    model = wrap(overfitting(name)).fit(X, y, eval_set=[(X_new, y_new)], **quiet)
    # With such a set, CatBoost keeps its best rounds by itself.
    assert (chosen_rounds(model) is None) == (name == "catboost")
    assert excess_loss(model.predict_proba(X_new), truth) < 0.06


def test_the_rounds_stay_if_the_user_stops_early_or_wants_the_formula_alone():
    stopped = wrap(overfitting("lightgbm", early_stopping_round=5))
    stopped.fit(X, y, eval_set=[(X_new, y_new)])
    own = wrap(overfitting("hist", early_stopping=True)).fit(X, y)
    alone = bare(overfitting("lightgbm"), self_check=False).fit(X, y)
    assert [chosen_rounds(each) for each in (stopped, own, alone)] == [None] * 3


def test_catboost_keeps_the_defaults_that_follow_its_rounds():
    base = learner("catboost", n_estimators=300, max_depth=6, learning_rate=0.3)
    model, rows = wrap(base).fit(X[:8000], y[:8000]), slice(500)
    used, own = (
        k.get_all_params() for k in (model.estimator_, base.fit(X[rows], y[rows]))
    )
    assert used["iterations"] < 200
    assert used["leaf_estimation_iterations"] == own["leaf_estimation_iterations"]


@pytest.mark.parametrize("make", [wrap, auto])
def test_a_wrong_setting_raises_its_own_error(make):
    with pytest.raises(ValueError, match="min_samples_leaf"):
        make(overfitting("hist", min_samples_leaf=-1)).fit(X, y)


def test_an_error_of_ours_inside_the_boosters_fit_is_not_blamed_on_it(monkeypatch):
    monkeypatch.setattr(rounds, "calibrated_skill", lambda scores: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wrap(overfitting("lightgbm")).fit(X, y)
