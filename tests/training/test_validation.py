import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from undercal import PriorCorrectedClassifier

from ..helpers import (
    BOOSTERS,
    Spy,
    auto,
    bare,
    event_ratio,
    every_pair,
    excess_loss,
    formula,
    learner,
    logistic_data,
)

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

X, y, truth = logistic_data(20_000, intercept=-5)
X_val, y_val, _ = logistic_data(20_000, intercept=-5, seed=1)  # as long as X
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y_val))
# They bring the set to the class shares of the table.
LIKE_TABLE = (np.bincount(y) / np.bincount(y_val))[y_val]


def booster(kind, weights=None):
    """Return a real booster, its fit arguments, and a reader of its last loss."""
    listed = None if weights is None else [weights]
    if kind == "hist":
        base = HistGradientBoostingClassifier(early_stopping=True, max_depth=3)
        params = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights}
    elif kind == "xgboost":
        base = pytest.importorskip("xgboost").XGBClassifier(n_estimators=9, max_depth=2)
        params = {"eval_set": [(X_val, y_val)], "sample_weight_eval_set": listed}
        params["verbose"] = False
    else:
        base = pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=9, verbose=-1
        )
        params = {
            "eval_set": {"eval_set": [(X_val, y_val)]},
            "one pair": {"eval_set": (X_val, y_val)},
            "eval_X": {"eval_X": X_val, "eval_y": y_val},
            "eval_X tuple": {"eval_X": (X_val,), "eval_y": (y_val,)},
        }[kind] | {"eval_sample_weight": listed}
    if not has_fit_parameter(base, next(iter(params))):
        pytest.skip("This version lacks the argument.")

    def last_loss(fitted):
        if kind == "hist":
            return -fitted.validation_score_[-1]
        (history,) = fitted.evals_result_.values()
        return next(iter(history.values()))[-1]

    return base, {k: v for k, v in params.items() if v is not None}, last_loss


KINDS = ["eval_set", "one pair", "eval_X", "eval_X tuple", "xgboost", "hist"]


@pytest.mark.slow
@every_pair(
    kind=KINDS, weights=[None, WEIGHTS], setting=["bare", "pipeline", "routed pipeline"]
)
def test_the_booster_measures_its_loss_at_the_samples_mix(
    kind, weights, setting, request
):
    base, params, last_loss = booster(kind, weights)
    if setting == "routed pipeline":
        request.getfixturevalue("routing")
        base.set_fit_request(**dict.fromkeys(params, True))
    elif setting == "pipeline":
        params = {f"model__{key}": value for key, value in params.items()}
    outer = base if setting == "bare" else Pipeline([("model", base)])
    model = bare(outer, sampling_strategy=0.25, self_check=False).fit(X, y, **params)

    mix = np.where(y_val, 1, model.beta_) * (LIKE_TABLE if weights is None else weights)
    expected = log_loss(
        y_val, model.predict_proba_uncorrected(X_val), sample_weight=mix
    )
    fitted = model.estimator_ if setting == "bare" else model.estimator_[-1]
    assert last_loss(fitted) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_guided_sampling_weights_each_validation_row_by_its_own_beta(in_pipeline):
    base, params, last_loss = booster("eval_set")
    if in_pipeline:
        base = Pipeline([("skip", "passthrough"), ("model", base)])
        params = {f"model__{key}": value for key, value in params.items()}
    model = bare(base, sampler="guided", sampling_strategy=0.25, self_check=False)
    before = model.fit(X, y, **params).predict_proba_uncorrected(X_val)
    after = model.predict_proba(X_val)
    beta = after[:, 1] / after[:, 0] * before[:, 0] / before[:, 1]
    expected = log_loss(
        y_val, before, sample_weight=np.where(y_val, 1, beta) * LIKE_TABLE
    )
    fitted = model.estimator_[-1] if in_pipeline else model.estimator_
    assert last_loss(fitted) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_early_stopping_stops_sooner_and_scores_better():
    lightgbm = pytest.importorskip("lightgbm")
    base = lightgbm.LGBMClassifier(n_estimators=500, learning_rate=0.03, verbose=-1)
    params = {
        "eval_set": [(X_val, y_val)],
        "callbacks": [lightgbm.early_stopping(20, verbose=False)],
    }
    model = formula(base, sampling_strategy=0.1).fit(X, y, **params)
    misled = base.fit(X[model.sample_indices_], y[model.sample_indices_], **params)
    assert 2 * model.estimator_.best_iteration_ < misled.best_iteration_

    X_new, _, truth_new = logistic_data(20_000, intercept=-5, seed=2)
    shifted = misled.predict_proba(X_new) / model.class_beta_
    shifted /= shifted.sum(axis=1, keepdims=True)
    ours = excess_loss(model.predict_proba(X_new), truth_new)
    assert ours < excess_loss(shifted, truth_new)


class Booster(Spy):
    def fit(self, X, y, eval_set=None, eval_sample_weight=None):
        return super().fit(X, y, eval_set=eval_set, weights=eval_sample_weight)


def test_several_sets_string_labels_and_partial_weights():
    names = np.array(["ok", "fraud"])
    sets = [(X_val, names[y_val]), (X_val[:3], ["ok"] * 3)]
    given = [None, np.array([1.0, 2, 3])]
    model = formula(Booster()).fit(X, names[y], eval_set=sets, eval_sample_weight=given)
    seen = model.estimator_.params_
    assert seen["eval_set"] is sets
    assert np.average(y_val, weights=seen["weights"][0]) == pytest.approx(0.5)
    assert_allclose(seen["weights"][1], model.beta_ * np.array([1, 2, 3]))
    assert given[0] is None
    assert given[1].tolist() == [1, 2, 3]


def test_a_base_without_validation_weights_gets_a_sample_of_its_set():
    seen = formula(Spy(), sampling_strategy=0.25).fit(X, y, X_val=X_val, y_val=y_val)
    rows, labels = seen.estimator_.params_["X_val"], seen.estimator_.params_["y_val"]
    assert_allclose(rows[labels == 1], X_val[y_val == 1])
    assert labels.mean() == pytest.approx(0.2, abs=0.002)


def test_bad_validation_sets():
    with pytest.raises(ValueError, match=r"labels \[2\], which y lacks"):
        formula(Booster()).fit(X, y, eval_set=[(X_val, y_val * 2)])
    with pytest.raises(ValueError, match="lengths must match"):
        formula(Booster()).fit(X, y, eval_set=[(X_val[:5], y_val)])
    with pytest.raises(ValueError, match=r"rows have the shape \(3,\)"):
        formula(Booster()).fit(X, y, eval_set=[(X_val[:, :3], y_val)])
    base = Pipeline([("scale", StandardScaler()), ("model", Booster())])
    with pytest.raises(ValueError, match="4 of its columns are on another scale"):
        formula(base, sampler="guided", pilot=LogisticRegression()).fit(
            X * 100 + 500, y, model__eval_set=[(X_val, y_val)]
        )


def stopping(name, **settings):
    settings = {"n_estimators": 400, "early_stopping_rounds": 10, **settings}
    return learner(name, **settings), {"verbose": False} if name == "xgboost" else {}


def best_round(booster):
    return getattr(booster, "best_iteration_", None) or booster.best_iteration


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("correct_in", ["predict", "fit"])
@pytest.mark.parametrize("sampler", ["uniform", "guided"])
def test_early_stopping_in_every_mode_and_behind_a_scaler(name, correct_in, sampler):
    base, quiet = stopping(name)
    options = {"sampler": sampler, "correct_in": correct_in, "sampling_strategy": 0.1}
    bare = formula(base, **options).fit(X, y, eval_set=[(X_val, y_val)], **quiet)
    assert 10 < best_round(bare.estimator_) < 200
    assert event_ratio(bare, X, truth) == pytest.approx(1, abs=0.12)

    piped = formula(Pipeline([("scale", StandardScaler()), ("model", base)]), **options)
    params = {"eval_set": [(X_val * 100 + 500, y_val)], **quiet}
    piped.fit(
        X * 100 + 500, y, **{f"model__{key}": each for key, each in params.items()}
    )
    assert 10 < best_round(piped.estimator_[-1]) < 200
    assert excess_loss(piped.predict_proba(X * 100 + 500), truth) < 0.05


@pytest.mark.parametrize("name", BOOSTERS)
def test_with_offsets_the_booster_logs_the_populations_loss(name):
    model = bare(learner(name), correct_in="fit", sampling_strategy=0.1)
    quiet = {
        "lightgbm": {},
        "xgboost": {"verbose": False},
        "catboost": {"use_best_model": False},
    }
    model.fit(X, y, eval_set=[(X_val, y_val)], **quiet[name])
    history = list(model.estimator_.evals_result_.values())[-1]
    expected = log_loss(y_val, model.predict_proba(X_val), sample_weight=LIKE_TABLE)
    assert next(iter(history.values()))[-1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("given", ["raw", "transform_input"])
@pytest.mark.parametrize("search", [False, True])
def test_validation_rows_are_scaled_once_for_the_booster_and_the_pilot(
    given, search, request
):
    class Scaled(LogisticRegression):
        def fit(self, X, y, X_val=None, y_val=None, sample_weight_val=None):
            self.seen_ = X_val, sample_weight_val
            return super().fit(X, y)

    raw, raw_val = X * 100 + 500, X_val * 100 + 500
    base = Pipeline([("scale", StandardScaler()), ("model", Scaled())])
    params = {"X_val": raw_val, "y_val": y_val}
    if given == "transform_input":
        request.getfixturevalue("routing")
        base.set_params(transform_input=["X_val"])[-1].set_fit_request(
            X_val=True, y_val=True
        )
    else:
        params = {f"model__{key}": value for key, value in params.items()}
    if search:
        base = GridSearchCV(base, {"model__C": [1]}, cv=2)
        params = {key: value[:5000] for key, value in params.items()}
    model = formula(base, sampler="guided", sampling_strategy=0.25).fit(
        raw, y, **params
    )
    fitted = model.estimator_.best_estimator_ if search else model.estimator_
    features, weights = fitted[-1].seen_
    assert np.abs(features.mean(axis=0)).max() < 1
    majority = y_val[: len(weights)] == 0
    assert 0.7 < weights[majority].mean() / model.beta_ < 1.3


def one_wild_column(n_rows, seed):
    """Twenty standard columns, so that a scaler changes only one of them much."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 20))
    y = (rng.random(n_rows) < expit(X[:, :3] @ [1.2, -0.8, 0.5] - 4.5)).astype(int)
    return X, y


@pytest.mark.slow
@pytest.mark.parametrize("column", [0, 10], ids=["informative", "noise"])
def test_one_column_tells_whether_the_set_is_transformed(column):
    (X, y), (X_val, y_val) = one_wild_column(20_000, 0), one_wild_column(10_000, 1)
    for table in (X, X_val):
        table[:, column] = 100 * table[:, column] + 200
    base = Pipeline([("scale", StandardScaler()), ("model", stopping("lightgbm")[0])])
    model = formula(base, sampling_strategy=0.1)
    model.fit(X, y, model__eval_set=[(X_val, y_val)])
    scaled = StandardScaler().fit(X).transform(X_val)
    with pytest.raises(ValueError, match=r"another scale.*it as raw as X"):
        model.fit(X, y, model__eval_set=[(scaled, y_val)])
    assert best_round(model.estimator_[-1]) > 15


@pytest.mark.parametrize("routed", [False, True])
def test_the_scalers_own_weights_reach_the_copy_that_scales_the_set(routed, request):
    base = Pipeline([("scale", StandardScaler()), ("model", Booster())])
    weights = np.where(X[:, 0] > 1, 50.0, 1)
    params = {"scale__sample_weight": weights, "model__eval_set": [(X_val, y_val)]}
    if routed:
        request.getfixturevalue("routing")
        base[0].set_fit_request(sample_weight="scaler_weight")
        base[1].set_fit_request(eval_set=True)
        params = {"scaler_weight": weights, "eval_set": [(X_val, y_val)]}
    fitted = formula(base).fit(X, y, **params).estimator_
    assert_allclose(fitted[1].params_["eval_set"][0][0], fitted[0].transform(X_val))


@pytest.mark.parametrize("ratio", [1, 0.12, 0.001])
def test_it_does_not_matter_whether_the_set_was_downsampled(ratio):
    rows = bare(sampling_strategy=ratio).fit(X_val, y_val).sample_indices_
    model = formula(Booster(), sampling_strategy=0.25)
    model.fit(X, y, eval_set=[(X_val[rows], y_val[rows])])
    (weights,) = model.estimator_.params_["weights"]
    assert np.average(y_val[rows], weights=weights) == pytest.approx(0.2)


def test_a_frame_is_put_in_the_order_of_x_and_other_columns_are_refused():
    pandas = pytest.importorskip("pandas")
    frame, given = (pandas.DataFrame(each, columns=[*"abcd"]) for each in (X, X_val))
    model = formula(Booster()).fit(frame, y, eval_set=[(given[[*"dcba"]], y_val)])
    assert model.estimator_.params_["eval_set"][0][0].equals(given)
    with pytest.raises(ValueError, match="its columns are"):
        model.fit(frame, y, eval_set=[(given.add_prefix("scaled "), y_val)])


def test_a_validation_set_turns_automatic_early_stopping_on_as_all_rows_would():
    base = HistGradientBoostingClassifier()
    if not has_fit_parameter(base, "X_val"):
        pytest.skip("This version lacks the argument.")
    model = formula(base).fit(X, y, X_val=X_val, y_val=y_val)
    assert model.estimator_.n_iter_ < 60
    assert base.early_stopping == "auto"


@pytest.mark.slow
@pytest.mark.parametrize("names", [[1, 2], ["ok", "fraud"]])
@pytest.mark.parametrize("prior", [False, True])
def test_lightgbm_gets_its_validation_labels_encoded(names, prior):
    base, names = stopping("lightgbm")[0], np.array(names)
    if not has_fit_parameter(base, "eval_X"):
        pytest.skip("This version lacks the argument.")
    model = (
        PriorCorrectedClassifier(base, beta=1)
        if prior
        else formula(base, sampling_strategy=0.1)
    )
    expected = best_round(model.fit(X, y, eval_X=X_val, eval_y=y_val).estimator_)
    model.fit(X, names[y], eval_X=X_val, eval_y=names[y_val])
    assert best_round(model.estimator_) == expected > 5


def test_a_catboost_pool_is_weighted_once_and_left_unchanged():
    base, catboost = stopping("catboost")[0], pytest.importorskip("catboost")
    model = formula(base, sampling_strategy=0.1)
    expected = best_round(model.fit(X, y, eval_set=(X_val, y_val)).estimator_)
    weights = 2 * LIKE_TABLE
    pool = catboost.Pool(X_val, y_val, weight=weights)
    assert best_round(model.fit(X, y, eval_set=pool).estimator_) == expected
    assert_allclose(pool.get_weight(), weights, rtol=1e-6)


def test_threads_do_not_share_an_early_stopping_callback():
    lightgbm = pytest.importorskip("lightgbm")
    params = {
        "eval_set": [(X_val, y_val)],
        "callbacks": [lightgbm.early_stopping(10, verbose=False)],
    }
    rounds = []
    for n_jobs in (1, 2):
        model = formula(
            learner("lightgbm", n_estimators=300), n_estimators=6, n_jobs=n_jobs
        )
        with joblib.parallel_config(backend="threading"):
            rounds.append(
                [best_round(each) for each in model.fit(X, y, **params).estimators_]
            )
    assert rounds[0] == rounds[1]


def test_a_base_that_names_its_validation_set_as_ngboost_does():
    class Natural(Spy):
        def fit(self, X, y, X_val=None, Y_val=None, val_sample_weight=None):
            self.validation_ = np.bincount(Y_val, val_sample_weight)
            return super().fit(X, y)

    X, y, _ = logistic_data()
    model = formula(Natural()).fit(X, y, X_val=X, Y_val=y)
    assert_allclose(model.estimator_.validation_, [y.sum(), y.sum()])


def test_a_sampled_set_keeps_the_class_shares_that_its_own_weights_give():
    X_val, y_val, _ = logistic_data(60_000, intercept=-5.5, seed=1)
    weights, seen = np.where(y_val, 1.0, 3.0), []

    class Watching(type(learner("xgboost"))):
        def fit(self, X, y, *, eval_set, sample_weight_eval_set, **others):
            ((_, labels),), (own,) = eval_set, sample_weight_eval_set
            seen.append((len(labels), np.average(labels, weights=own)))
            sets = {"eval_set": eval_set, "sample_weight_eval_set": [own]}
            return super().fit(X, y, **sets, **others | {"verbose": False})

    base = Watching(n_estimators=20, max_depth=2, learning_rate=0.1, n_jobs=1)
    given = {"eval_set": [(X_val, y_val)], "sample_weight_eval_set": [weights]}
    auto(base, calibration=None).fit(*logistic_data(60_000, -5.5)[:2], **given)
    n_rows, share = seen[-1]
    assert n_rows < 10_000
    assert share == pytest.approx(np.average(y_val, weights=weights))
