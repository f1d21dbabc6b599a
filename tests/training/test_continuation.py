"""Continued boosting works wherever the library alone would, or says why not."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from ..helpers import (
    BOOSTERS,
    bare,
    event_ratio,
    excess_loss,
    formula,
    learner,
    logistic_data,
)

RESUME = {"lightgbm": "init_model", "xgboost": "xgb_model", "catboost": "init_model"}
X, y, truth = logistic_data(30_000, intercept=-5)
X_new, y_new, _ = logistic_data(30_000, intercept=-5, seed=1)


def day(seed, levels=300):
    """Every tenth level is common and has an effect; the others are rare."""
    rng = np.random.default_rng(seed)
    common = rng.random(30_000) < 0.99
    level = np.where(common, 10 * rng.integers(levels // 10, size=30_000), 0)
    level[~common] = rng.integers(levels, size=np.sum(~common))
    x = rng.standard_normal(len(level))
    truth = expit(-5.5 + 0.5 * x + 2.5 * (level // 50 % 2))
    frame = pytest.importorskip("pandas").DataFrame(
        {"kind": [f"{each:03}" for each in level], "x": x}
    )
    return frame, rng.random(len(x)) < truth, truth


def short(name, **settings):
    return learner(name, n_estimators=3, learning_rate=0.05, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("correct_in", ["fit", "predict"])
def test_it_continues_from_an_undercal_model(name, correct_in):
    first = formula(learner(name), beta=0.2).fit(X, y)
    before = first.predict_proba(X)
    model = formula(short(name), beta=0.04, correct_in=correct_in)
    model.fit(X_new, y_new, **{RESUME[name]: first})
    assert excess_loss(model.predict_proba(X), truth) < 0.04
    assert model.report_["notes"] == []  # its beta is known, and need not be measured
    assert_array_equal(first.predict_proba(X), before)


def test_a_model_without_one_booster_is_refused():
    first = formula(learner("lightgbm"), beta=0.2, n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="no one booster to continue"):
        clone(first).fit(X, y, init_model=first)
    piped = Pipeline([("scale", StandardScaler()), ("model", learner("lightgbm"))])
    with pytest.raises(ValueError, match="one Pipeline with the same steps"):
        clone(first).fit(X, y, init_model=piped.fit(X, y))


@pytest.mark.slow
def test_an_encoder_is_reused_or_else_refused():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    base = Pipeline([("encode", columns), ("model", learner("lightgbm", max_depth=3))])
    first = formula(base, sampling_strategy=0.25, correct_in="fit").fit(*day(0)[:2])
    frame, labels, truth = day(1, levels=150)
    model = clone(first).set_params(estimator__model__n_estimators=3)
    for earlier in (first, model):  # a reused encoder can be reused again
        model.fit(frame, labels, model__init_model=earlier)
        assert excess_loss(model.predict_proba(frame), truth) < 0.03
    with pytest.raises(ValueError, match="Pass the whole earlier model"):
        model.fit(frame, labels, model__init_model=first.estimator_[-1])


def test_a_refitted_scaler_draws_no_warning():
    base = Pipeline([("scale", StandardScaler()), ("model", learner("lightgbm"))])
    first = formula(base, beta=0.1, correct_in="fit").fit(X, y)
    model = clone(first).fit(X_new, y_new, model__init_model=first.estimator_[-1])
    assert event_ratio(model, X_new, y_new) == pytest.approx(1, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("correct_in", ["fit", "predict"])
@pytest.mark.parametrize("name", ["xgboost", "catboost"])
def test_categories_on_a_day_that_lacks_some(name, correct_in):
    settings = {"cat_features": ["kind"]}
    if name == "xgboost":
        settings = {"enable_categorical": True}
    (old, old_y, _), (new, new_y, truth) = day(0), day(1, levels=200)
    old, new = (frame.astype({"kind": "category"}) for frame in (old, new))
    first = formula(learner(name, **settings), beta=0.4, correct_in=correct_in)
    first.fit(old, old_y)
    model = formula(short(name, **settings), beta=0.1, correct_in=correct_in)
    model.fit(new, new_y, **{RESUME[name]: first.estimator_})
    assert event_ratio(model, new, truth) == pytest.approx(1, abs=0.15)
    assert excess_loss(model.predict_proba(new), truth) < 0.03


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"booster": "gblinear", "max_depth": None, "learning_rate": 0.8},) * 2,
        ({}, {"process_type": "update", "updater": "refresh", "tree_method": "exact"}),
    ],
    ids=["gblinear", "update"],
)
@pytest.mark.filterwarnings("ignore:(?s).*manually specified the `updater`")
def test_xgboost_continues_in_its_own_way_where_trees_cannot_be_joined(earlier, later):
    options = {"beta": 0.1, "correct_in": "fit"}
    first = formula(learner("xgboost", **earlier), **options).fit(X, y)
    model = formula(learner("xgboost", **later), **options)
    model.fit(X_new, y_new, xgb_model=first.estimator_)
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.15)


def test_a_gap_that_is_beyond_chance_moves_the_earlier_model():
    flat = np.zeros((1000, 1))
    first = learner("lightgbm").fit(flat, np.arange(1000) < 30)
    model = formula(short("lightgbm"), beta=1, self_check=False)
    # Ten events where 30 were expected: a gap of 1.1, which is 3.5 standard errors.
    model.fit(flat, np.arange(1000) < 10, init_model=first)
    assert "its intercept was moved" in model.summary().replace("\n", " ")
    assert model.predict_proba(flat)[0, 1] == pytest.approx(0.01, rel=0.01)


def test_joined_trees_that_score_otherwise_are_refused():
    (old, old_y, _), (new, new_y, _) = day(0), day(1)
    old = old.astype({"kind": "category"})
    backwards = sorted(set(new["kind"]), reverse=True)
    new["kind"] = new["kind"].astype("category").cat.reorder_categories(backwards)
    first = formula(learner("lightgbm"), beta=0.2, correct_in="fit").fit(old, old_y)
    with pytest.raises(ValueError, match="score these rows differently"):
        clone(first).fit(new, new_y, init_model=first.estimator_)


@pytest.mark.parametrize("correct_in", ["predict", "fit"])
@pytest.mark.parametrize("policy", ["Depthwise", "Lossguide"])
def test_catboost_continues_trees_that_are_not_symmetric(policy, correct_in):
    X, y, truth = logistic_data(30_000, intercept=-5)
    base = learner("catboost", grow_policy=policy, n_estimators=25)
    first = formula(base, beta=0.3, correct_in=correct_in).fit(X, y)
    second = formula(base, beta=0.1, correct_in=correct_in).fit(X, y, init_model=first)
    assert second.estimator_.tree_count_ == 50
    assert event_ratio(second, X, truth) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("beta", [0.02, 0.5])
def test_the_earlier_models_keep_rate_is_allowed_for(beta):
    (X, y, _), (X_new, y_new, truth) = logistic_data(20_000), logistic_data(seed=1)
    earlier = bare(learner("lightgbm"), beta=beta).fit(X, y)
    model = bare(learner("lightgbm", n_estimators=2, learning_rate=0.01))
    model.fit(X_new, y_new, init_model=earlier)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.2)
