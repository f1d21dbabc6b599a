"""No fitted model is edited but on a copy, and nothing of the user's is changed."""

import json
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from undercal import PriorCorrectedClassifier
from undercal._wrapped.adapter import LIBRARIES, adapter_class
from undercal.export import to_plain

from ..helpers import BOOSTERS, auto, event_ratio, learner, logistic_data, wrap

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

X, y, truth = logistic_data(12_000)
LOOSE = {"learning_rate": 0.5, "max_depth": 5}


@pytest.mark.parametrize("name", ["logistic", "hist", *BOOSTERS])
@pytest.mark.parametrize("rates", [None, np.full(len(y), 0.5)], ids=["all", "upstream"])
def test_correct_in_predict_edits_nothing(name, rates, monkeypatch):
    for library in LIBRARIES:
        monkeypatch.setattr(adapter_class(library), "rescale", None)
    base = learner(name, **{"C": 1e-3} if name == "logistic" else LOOSE)
    model = wrap(base).fit(X, y, sample_beta=rates)
    assert model.calibration_ == "sigmoid"
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(
        model.class_prior_[1], rel=0.25
    )


@pytest.mark.parametrize(
    "around",
    [
        lambda base: base,
        lambda base: make_pipeline(StandardScaler(), base),
    ],
    ids=["bare", "pipeline"],
)
@pytest.mark.parametrize("name", ["hist", *BOOSTERS])
def test_correct_in_fit_leaves_the_whole_model_in_the_estimator(name, around):
    base = around(learner(name, **LOOSE))
    model = wrap(base, correct_in="fit", beta=0.2).fit(X, y)
    assert (type(model.estimator_), model.calibration_) == (type(base), "sigmoid")
    assert not any(
        "loss_function" in each for each in model.report_["changed_settings"]
    )
    assert_allclose(
        model.estimator_.predict_proba(X), model.predict_proba(X), atol=1e-6
    )
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.2)


def test_a_search_stays_a_search():
    model = wrap(GridSearchCV(LogisticRegression(), {"C": [1e-4]}), correct_in="fit")
    search = model.fit(X, y).estimator_
    assert (search.best_params_, model.calibration_) == ({"C": 1e-4}, "sigmoid")
    assert_allclose(search.predict_proba(X), model.predict_proba(X))


def test_an_edit_that_fails_its_check_is_not_kept(monkeypatch):
    model = wrap(learner("lightgbm"), correct_in="fit")
    expected, kind = model.fit(X, y).predict_proba(X), adapter_class("lightgbm")
    right = kind.rescale
    monkeypatch.setattr(kind, "rescale", lambda self, a, b: right(self, a, b + 0.01))
    assert_allclose(model.fit(X, y).predict_proba(X), expected)
    assert "could not be written" in model.summary()
    assert model.estimator_.predict_proba(X)[:, 1].mean() > 3 * y.mean()


def shops():
    pd = pytest.importorskip("pandas")
    shop = pd.Categorical.from_codes((X[:, 0] + 2).clip(0, 4).astype(int), [*"abcde"])
    return pd.DataFrame({'Größe "x"\\\x01': X[:, 1], "shop": shop})


def test_an_xgboost_that_stopped_early_keeps_its_names_in_the_plain_model():
    settings = {"early_stopping_rounds": 3, "enable_categorical": True}
    frame, model = shops(), wrap(learner("xgboost", **LOOSE | settings))
    model.fit(frame[::2], y[::2], eval_set=[(frame[1::2], y[1::2])], verbose=False)
    plain, rows = to_plain(model), frame[frame.shop.isin(["b", "d"])]
    batch = rows.astype({"shop": str}).astype({"shop": "category"})
    assert (
        plain.get_booster().num_boosted_rounds() == model.estimator_.best_iteration + 1
    )
    assert_allclose(plain.predict_proba(batch), model.predict_proba(rows), rtol=1e-4)


def test_an_edit_that_loses_the_levels_is_refused(monkeypatch):
    model = wrap(learner("xgboost", enable_categorical=True)).fit(shops(), y)
    dumps = json.dumps
    monkeypatch.setattr(
        json, "dumps", lambda *a, **k: dumps(*a, **k).replace("97, 98", "98, 97")
    )
    with pytest.raises(ValueError, match="does not give the model's probabilities"):
        to_plain(model)


def test_new_trees_count_after_an_xgboost_that_stopped_early():
    first = learner("xgboost", early_stopping_rounds=2, **LOOSE)
    first.fit(X[::2], y[::2], eval_set=[(X[1::2], y[1::2])], verbose=False)
    before, later = first.get_booster().save_raw(), np.roll(X, 1, axis=1)
    model = wrap(learner("xgboost")).fit(later, y, xgb_model=first)
    assert np.corrcoef(model.predict_proba(later)[:, 1], truth)[0, 1] > 0.6
    assert first.get_booster().save_raw() == before


def frozen_inside():
    """Yield bases that each hold frozen parts, with those parts."""
    codes = X.round()
    trained = HistGradientBoostingClassifier(
        max_iter=20, min_samples_leaf=500, verbose=0
    )
    trained.set_params(class_weight="balanced").fit(codes, y)
    for encoder in OrdinalEncoder(), OneHotEncoder():
        columns = make_column_transformer((encoder, [0, 1])).fit(codes)
        yield make_pipeline(FrozenEstimator(columns), LogisticRegression()), columns
    yield CalibratedClassifierCV(FrozenEstimator(trained)), trained
    yield make_pipeline(FrozenEstimator(trained)), trained
    members = [("old", FrozenEstimator(trained)), ("new", LogisticRegression())]
    yield VotingClassifier(members, voting="soft"), trained


@pytest.mark.parametrize("place", range(5))
def test_what_is_frozen_stays_as_it_was(place):
    base, frozen = list(frozen_inside())[place]
    before = joblib.hash(frozen)
    models = [PriorCorrectedClassifier(base, prevalence=0.01, self_check=False)]
    models += [wrap(base), auto(base)] if place < 3 else []
    for model in *models, wrap(sampler="guided", pilot=base):
        model.fit(X.round(), y)
        assert joblib.hash(frozen) == before


def test_a_pipeline_that_ends_in_a_frozen_model_is_a_frozen_base():
    kept = (y == 1) | (np.arange(len(y)) % 5 == 0)
    forest = RandomForestClassifier(20, random_state=0).fit(X[kept], y[kept])
    bases = FrozenEstimator(forest), make_pipeline(FrozenEstimator(forest))
    bare, piped = (
        PriorCorrectedClassifier(k, beta=0.2).fit(X[kept], y[kept]) for k in bases
    )
    assert_allclose(piped.predict_proba(X), bare.predict_proba(X))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_folds_accept_a_new_level_in_an_encoder_of_any_type(dtype):
    encoder = OrdinalEncoder(dtype=dtype)
    levels = np.where(y & (np.arange(len(y)) % 40 == 0), np.arange(len(y)), 0)
    base = make_pipeline(
        make_column_transformer((encoder, [0]), remainder="passthrough"),
        learner("hist"),
    )
    model = wrap(base).fit(np.c_[levels, X], y)
    assert "fold" in model.report_["held_out"]["source"]
    assert b"use_encoded_value" not in pickle.dumps(model.estimator_)


def test_early_stopping_is_not_forced_on_a_handful_of_events():
    base = HistGradientBoostingClassifier(max_iter=101)
    model = wrap(base).fit(X, np.arange(len(y)) < 5)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(5 / len(y), rel=0.5)
