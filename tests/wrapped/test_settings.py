"""Every setting of the tree libraries is accounted for on a sample."""

import inspect
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import ensemble, tree
from sklearn.base import clone

from undercal import UndersampledSearchCV
from undercal._wrapped.adapter import adapter_class, adapter_for
from undercal._wrapped.lightgbm import _ALIASES

from ..helpers import auto, learner, logistic_data, lost
from . import independent_settings

REBALANCING = {
    "LIGHTGBM": "class_weight is_unbalance scale_pos_weight pos_bagging_fraction "
    "neg_bagging_fraction",
    "XGBOOST": "scale_pos_weight",
    "CATBOOST": "auto_class_weights class_weights scale_pos_weight",
    "SCIKIT_LEARN": "class_weight",
}
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def lightgbm_aliases():
    return pytest.importorskip("lightgbm").basic._ConfigAliases._get_all_param_aliases()


def of_lightgbm():
    aliases = lightgbm_aliases()
    others = {name for names in aliases.values() for name in names}
    return set(aliases) | (set(learner("lightgbm").get_params()) - others)


def of_xgboost():
    names = set(learner("xgboost").get_params())

    def note(pairs):
        names.update(k for k, value in pairs if not isinstance(value, dict | list))
        return dict(pairs)

    for options in ({}, {"booster": "gblinear"}, {"tree_method": "exact"}):
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=1, **options)
        booster = model.fit(*logistic_data(200, -1)[:2]).get_booster()
        json.loads(booster.save_config(), object_pairs_hook=note)
    facts_of_the_model = "name num_feature num_target num_trees specified_updater"
    return names - {*facts_of_the_model.split(), "updater_seq"}


def of_catboost():
    return set(inspect.signature(type(learner("catboost"))).parameters)


def of_scikit_learn():
    kinds = (
        tree.DecisionTreeClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        ensemble.GradientBoostingClassifier,
        ensemble.HistGradientBoostingClassifier,
    )
    return {name for kind in kinds for name in kind().get_params()}


@pytest.mark.parametrize(
    ("library", "installed"),
    [
        ("LIGHTGBM", of_lightgbm),
        ("XGBOOST", of_xgboost),
        ("CATBOOST", of_catboost),
        ("SCIKIT_LEARN", of_scikit_learn),
    ],
)
def test_every_setting_is_of_one_kind(library, installed):
    known = adapter_class({"SCIKIT_LEARN": "sklearn"}.get(library, library.lower()))
    kinds = [known.scaled, known.pinned, known.need_all_rows]
    kinds += [getattr(independent_settings, library), REBALANCING[library]]
    listed = " ".join(kinds).split()
    assert sorted(installed() - set(listed)) == []
    assert len(listed) == len(set(listed))


@pytest.mark.parametrize("name", _ALIASES)
def test_lightgbms_names_are_read_in_its_own_order(name):
    # n_estimators is the wrapper's own, and gives way to every other name.
    names = [each for each in lightgbm_aliases()[name] if each != "n_estimators"]
    adapter = adapter_for(learner("lightgbm"))
    for first in range(len(names)):
        adapter.params = dict.fromkeys(names[first:], 1)
        assert adapter.setting(name) == (names[first], 1)


class StopAtOnce:
    def after_iteration(self, info):
        return False


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"n_estimators": 300},
        {"iterations": 20},
        {"l2_leaf_reg": 5},
        {"eta": 0.2, "leaf_estimation_method": "Gradient"},
        {"boost_from_average": True},
        {"eval_fraction": 0.25},
        {"loss_function": "CrossEntropy"},
        {"loss_function": "MultiClass"},
        {"loss_function": "MultiClass", "leaf_estimation_method": "Gradient"},
    ],
    ids=str,
)
@pytest.mark.parametrize("validates", [False, True])
def test_the_pinned_defaults_are_catboosts_own(given, validates):
    if validates and "eval_fraction" in given:
        pytest.skip("CatBoost refuses the two together")
    X, y, _ = logistic_data(3000, -1)
    X = pd.DataFrame(X).assign(kind=np.arange(len(y)) % 7)
    kind, arguments = type(learner("catboost")), {"cat_features": ["kind"]}
    arguments |= {"eval_set": (X, y)} if validates else {}
    model = kind(**QUIET, **given)
    pinned = adapter_for(model).defaults_for(np.bincount(y), arguments)
    own = model.fit(X, y, callbacks=[StopAtOnce()], **arguments).get_all_params()
    assert pinned == pytest.approx({name: own[name] for name in pinned}, rel=1e-3)
    assert ("learning_rate" in pinned) == ("eta" not in given)


@pytest.fixture
def catboost_fits(monkeypatch):
    """Record the settings that CatBoost resolves in each fit, but those of pilots."""
    kind, found = type(learner("catboost")), []

    def fit(self, *rows, original=kind.fit, **arguments):
        resolved = original(self, *rows, **arguments).get_all_params()
        if resolved["iterations"] != 24:
            found.append(resolved)
        return self

    monkeypatch.setattr(kind, "fit", fit)
    return found


def without_schedule(params):
    free = "iterations", "learning_rate", "random_seed"
    return {name: value for name, value in params.items() if name not in free}


def test_catboosts_trials_and_final_fit_are_the_learner_of_all_rows(catboost_fits):
    X, y, _ = logistic_data(200_000, -7)
    X = pd.DataFrame(X).assign(kind=np.arange(len(y)) % 5)
    base = type(learner("catboost"))(1000, depth=1, cat_features=["kind"], **QUIET)
    base.copy().fit(X, y, callbacks=[StopAtOnce()])
    auto(base.set_params(learning_rate=0.02, iterations=250)).fit(X, y)
    on_all_rows, first_trial, *others = catboost_fits
    assert first_trial["iterations"] < 200 < others[-1]["iterations"]
    for each in (first_trial, *others):
        assert without_schedule(each) == without_schedule(on_all_rows)


def test_catboost_on_a_sample_has_the_learning_rate_of_all_rows():
    X, y, _ = logistic_data(200_000, -7)
    base = type(learner("catboost"))(200, depth=1, **QUIET)
    model = auto(base).fit(X, y)
    base.fit(X, y, callbacks=[StopAtOnce()])
    assert model.beta_ < 0.2
    assert model.estimator_.learning_rate_ == pytest.approx(base.learning_rate_, 1e-3)


def test_catboost_candidates_share_a_fit_only_with_the_same_defaults(catboost_fits):
    X, y, _ = logistic_data(40_000, -5)
    base = learner("catboost", max_depth=1, learning_rate=0.03)
    space = {"n_estimators": [200, 220]}
    search = UndersampledSearchCV(base, space, cv=2, refit=False, random_state=0)
    assert (search.fit(X, y).cv_results_["n_rows"] < 10_000).all()
    assert {each["leaf_estimation_iterations"] for each in catboost_fits} == {10}

    catboost_fits.clear()
    search.set_params(
        param_distributions={"n_estimators": [150, 200]}, estimator__learning_rate=0.1
    ).fit(X, y)
    steps = {(f["iterations"], f["leaf_estimation_iterations"]) for f in catboost_fits}
    assert steps == {(150, 1), (200, 10)}


def test_lightgbms_cat_smooth_keeps_its_meaning_with_few_levels():
    rng = np.random.default_rng(0)
    effects, levels = rng.normal(size=95), rng.integers(95, size=(2, 150_000))
    X, X_new = (pd.DataFrame({"kind": pd.Categorical(each)}) for each in levels)
    risk, truth = expit(effects[levels] - 5.3)
    y = rng.random(len(risk)) < risk
    base = learner("lightgbm", cat_smooth=100, reg_lambda=5)
    model = auto(base).fit(X, y)
    assert model.beta_ < 0.2
    assert lost(model, base.fit(X, y), X_new, truth) < 0.05


@pytest.mark.parametrize(("given", "penalty"), [(10, 5), (20, 2.5), (3, 5)])
def test_lightgbms_cat_smooth_is_not_scaled_below_ten_rows(given, penalty):
    """Below that, deep trees fit the noise of rare levels, and lose in a search."""
    X, y, _ = logistic_data(150_000, -6.5)
    kinds = pd.Categorical(np.arange(len(y)) % 30)
    base = learner("lightgbm", cat_smooth=given, reg_lambda=5)
    model = auto(base).fit(pd.DataFrame(X).add_prefix("x").assign(kind=kinds), y)
    found = model.estimator_.get_params()
    assert model.beta_ < 0.2
    assert (found["cat_smooth"], found["reg_lambda"]) == (min(given, 10), penalty)


def test_settings_that_count_rows_are_scaled():
    X, y, _ = logistic_data(200_000, -6.5)
    base = learner("lightgbm", path_smooth=500, min_data=4000, min_data_in_bin=900)
    model = auto(base).fit(X, y)
    share, found = len(model.sample_indices_) / len(y), model.estimator_.get_params()
    for name in ("path_smooth", "min_data", "min_data_in_bin"):
        assert found[name] == pytest.approx(share * base.get_params()[name], abs=0.5)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("tree", {"ccp_alpha": 1e-5}),
        ("lightgbm", {"cegb_penalty_split": 1e-4}),
        ("catboost", {"posterior_sampling": True}),
    ],
)
def test_a_setting_that_no_sample_imitates_gets_all_rows(name, given, capsys):
    X, y, _ = logistic_data(60_000, -6.5)
    if name == "tree":
        base = tree.DecisionTreeClassifier(max_depth=3, random_state=0, **given)
    else:
        base = learner(name, random_state=0, **given)
    model = auto(base, calibration=None, verbose=1).fit(X, y)
    assert f"since {next(iter(given))} means something else" in capsys.readouterr().out
    assert_array_equal(model.predict(X), clone(base).fit(X, y).predict(X))
    assert model.beta_ == 1
