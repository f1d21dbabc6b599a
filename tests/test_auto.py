import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from undercal import AutoUndersampledClassifier, CalibrationWarning
from undercal._evaluation import trials
from undercal._training import validation
from undercal.export import to_plain

from .data.test_gaps import with_rare_levels, with_rare_nan
from .helpers import (
    BOOSTERS,
    auto,
    event_ratio,
    excess_loss,
    learner,
    logistic_data,
    lost,
    proba_by_onnx,
    three_class_data,
    wrap,
)

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

X, y, _ = logistic_data(200_000, intercept=-6.2)
X_val, y_val, truth = logistic_data(60_000, intercept=-6.2, seed=1)


def regularised(name, **settings):
    penalty = {"reg_lambda": 10} if name in BOOSTERS else {}
    rounds = {"n_estimators": 80, "learning_rate": 0.1} if name in BOOSTERS else {}
    return learner(name, **penalty | rounds | settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("logistic", ("guided", "fit")),
        ("hist", ("uniform", "predict")),
        *((name, ("guided", "fit")) for name in BOOSTERS),
    ],
)
@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning"
)  # raised within the converters
def test_it_keeps_the_skill_in_one_model_that_exports(name, method):
    base = regularised(name, random_state=0)
    model = auto(make_pipeline(StandardScaler(), base)).fit(X, y)
    assert (model.sampler_, model.correct_in_) == method
    assert model.beta_ < 0.3
    assert lost(model, base.fit(X, y), X_val, truth) < model.sampling_loss_ + 0.025
    proba = model.predict_proba(X_val)
    assert_allclose(to_plain(model).predict_proba(X_val), proba, rtol=1e-3)
    if name in ("logistic", "lightgbm"):
        assert np.quantile(abs(proba_by_onnx(model, X_val) / proba - 1), 0.99) < 1e-3


def test_a_learner_without_weights_gets_the_formula():
    model = auto(QuadraticDiscriminantAnalysis()).fit(X, y)
    assert (model.sampler_, model.correct_in_) == ("uniform", "predict")
    assert model.beta_ < 0.3
    assert excess_loss(model.predict_proba(X_val), truth) < 0.01


def test_a_trial_that_fails_gives_all_rows_and_a_warning_that_quotes_it():
    class Fussy(GaussianNB):
        def fit(self, X, y):
            if len(y) < 100_000:
                raise RuntimeError("too few rows for me")
            return super().fit(X, y)

    with pytest.warns(CalibrationWarning, match="RuntimeError.*too few rows for me"):
        assert auto(Fussy()).fit(X, y).beta_ == 1


def test_an_error_of_our_own_is_not_taken_for_a_failed_trial(monkeypatch):
    monkeypatch.delattr(trials, "_disagreement")
    with pytest.raises(NameError, match="disagreement"):
        auto(GaussianNB()).fit(X, y)


@pytest.mark.parametrize("wrapper", [RFECV, OneVsRestClassifier])
def test_a_wrapper_that_passes_no_weights_on_gets_the_formula(wrapper):
    model = auto(wrapper(LogisticRegression())).fit(X, y)
    assert (model.correct_in_, model.beta_ < 0.3) == ("predict", True)
    assert excess_loss(model.predict_proba(X_val), truth) < 0.01


def test_a_large_leaf_size_that_is_scaled_gives_no_warning_of_a_constant():
    model = auto(regularised("lightgbm", min_child_samples=5000)).fit(X, y)
    assert len(model.sample_indices_) < 2 * 5000
    assert np.ptp(model.predict_proba(X_val)[:, 1]) > 0.01


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "catboost"])
def test_weights_under_routing(name, routing):
    base = regularised(name)
    if name == "catboost":  # it can request nothing, so the user gives no weights
        model = auto(make_pipeline(StandardScaler(), base)).fit(X, y)
        assert event_ratio(model, X_val, truth) == pytest.approx(1, abs=0.1)
        return
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    model = auto(make_pipeline(scaler, base.set_fit_request(sample_weight=True)))
    model.fit(X, y, sample_weight=np.where(y, 1, 2))
    assert event_ratio(model, X_val, truth / (2 - truth)) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("calibration", [None, "sigmoid"])
def test_three_classes_with_text_labels(calibration):
    X, y, truth = three_class_data(100_000)
    keep = (y == 0) | (np.arange(len(y)) % 10 == 0)
    truth = truth * [1, 0.1, 0.1] / (truth @ [1, 0.1, 0.1])[:, None]
    model = auto(regularised("lightgbm"), calibration=calibration, cv=2)
    model.fit(X[keep], np.array(["a", "b", "c"])[y[keep]])
    assert len(model.estimators_) == 1
    assert model.beta_ < 0.3
    assert excess_loss(model.predict_proba(X), truth) < 0.02


@pytest.mark.parametrize("alias", ["min_child_samples", "min_data_in_leaf", "min_data"])
def test_a_small_risky_segment_survives_a_large_leaf_size(alias):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(300_000) < 0.004, rng.standard_normal(300_000)])
    truth = expit(-6.5 + 4 * X[:, 0] + 0.5 * X[:, 1])
    y, in_segment = rng.random(len(X)) < truth, X[:, 0] == 1
    base = regularised("lightgbm", **{alias: 400})
    model = auto(base).fit(X, y)
    assert model.beta_ < 0.2
    assert model.estimator_.get_params()[alias] < 80
    # Unscaled, the limit leaves the segment without a leaf of its own.
    risk = model.predict_proba(X[in_segment])[:, 1]
    assert risk.mean() == pytest.approx(y[in_segment].mean(), rel=0.35)
    fixed = wrap(base, beta=0.05, self_check=False).fit(X, y)
    assert fixed.estimator_.get_params()[alias] == 400


def test_limits_are_scaled_inside_ensembles_too():
    forest = RandomForestClassifier(10, min_samples_leaf=2000, max_samples=150_000)
    vote = VotingClassifier([("forest", forest)], voting="soft")
    model = wrap(vote, tolerance=0.2, self_check=False).fit(X, y)
    share = len(model.sample_indices_) / len(y)
    assert share < 0.2
    assert model.estimator_.estimators_[0].min_samples_leaf == round(2000 * share)


@pytest.mark.slow
def test_a_booster_that_overshoots_on_all_rows_does_better_on_a_sample():
    base = learner("lightgbm", max_depth=-1, n_estimators=100, learning_rate=0.1)
    model = auto(base).fit(X, y)
    on_all_rows = base.fit(X, y).predict_proba(X_val).clip(1e-7)
    class_shares = np.tile(model.class_prior_, (len(truth), 1))
    assert model.beta_ < 0.3
    assert excess_loss(model.predict_proba(X_val), truth) < excess_loss(
        class_shares, truth
    )
    assert excess_loss(model.predict_proba(X_val), truth) < excess_loss(
        on_all_rows, truth
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
def test_early_stopping_on_a_sample_of_the_validation_set(name, drawn):
    base = regularised(name, n_estimators=1000, early_stopping_rounds=10)
    quiet = {"verbose": False} if name == "xgboost" else {}
    model = auto(base).fit(X, y, eval_set=[(X_val, y_val)], **quiet)
    assert set(drawn) == {5000 + y_val.sum()}
    history = next(iter(list(model.estimator_.evals_result_.values())[-1].values()))
    assert 30 < len(history) < 500
    # The sample is weighted, so its loss estimates that of the whole set.
    own = model.predict_proba(X_val)[np.arange(len(y_val)), y_val]
    weights = (np.bincount(y) / np.bincount(y_val))[y_val]
    whole = -np.average(np.log(own), weights=weights)
    assert min(history) == pytest.approx(whole, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lightgbm", "hist"])
def test_validation_labels_that_come_apart_are_sampled_too(name):
    names = ("eval_X", "eval_y") if name == "lightgbm" else ("X_val", "y_val")
    base, labels = regularised(name), np.array(["ok", "fraud"])
    if not has_fit_parameter(base, names[0]):
        pytest.skip("This version lacks the argument.")
    params = dict(zip(names, (X_val, labels[y_val]), strict=True))
    model = auto(base).fit(X, labels[y], **params)
    assert excess_loss(model.predict_proba(X_val)[:, ::-1], truth) < 0.03


@pytest.mark.parametrize(
    ("name", "settings", "params", "is_sampled"),
    [
        ("lightgbm", {"metric": "auc"}, {}, True),
        ("lightgbm", {"metric": "average_precision"}, {}, False),
        ("lightgbm", {}, {"eval_metric": ["auc", "average_precision"]}, False),
        ("xgboost", {"eval_metric": "aucpr"}, {"verbose": False}, False),
        ("catboost", {"eval_metric": "PRAUC"}, {}, False),
        ("catboost", {"eval_metric": "Logloss"}, {}, True),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The calibration slope")  # of a stop in round 3
def test_a_validation_set_is_sampled_only_for_a_metric_that_allows_it(
    name, settings, params, is_sampled, drawn
):
    model = auto(regularised(name, n_estimators=25, **settings), tolerance=0.2)
    model.fit(X, y, eval_set=[(X_val, y_val)], **params)
    assert bool(drawn) == is_sampled
    if name == "xgboost":
        exact = average_precision_score(y_val, model.predict_proba(X_val)[:, 1])
        found = model.estimator_.evals_result_["validation_0"]["aucpr"][-1]
        assert found == pytest.approx(exact, rel=0.1)


def test_groups_need_no_request_under_routing(routing):
    with pytest.raises(ValueError, match="groups must have one value per row"):
        auto().fit(X, y, groups=[1, 2])


def test_lightgbms_callbacks_hear_the_final_fit_only(capsys):
    lightgbm, heard = pytest.importorskip("lightgbm"), []
    callbacks = [
        lambda env: heard.append(env.iteration),
        lightgbm.reset_parameter(learning_rate=[0.1] * 500),
        lightgbm.early_stopping(10),
    ]
    model = auto(regularised("lightgbm", n_estimators=500))
    model.fit(X, y, eval_set=[(X_val, y_val)], callbacks=callbacks)
    assert len(model.trials_["n_rows"]) >= 3
    assert heard == list(range(model.estimator_.best_iteration_ + 10))
    assert capsys.readouterr().out.count("Early stopping") == 1


def test_xgboosts_callbacks_and_log_hear_the_final_fit_only(capsys):
    heard = []

    class Listener(pytest.importorskip("xgboost").callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            heard.append(epoch)

    model = auto(regularised("xgboost", callbacks=[Listener()]))
    model.fit(X, y, eval_set=[(X_val, y_val)])
    assert len(model.trials_["n_rows"]) >= 3
    assert heard == list(range(80))
    assert capsys.readouterr().out.count("[0]") == 1


def test_catboosts_callbacks_hear_the_final_fit_only():
    heard = []

    class Listener:
        def after_iteration(self, info):
            heard.append(info.iteration)
            return True

    base = Pipeline([("model", regularised("catboost"))])
    auto(base).fit(X, y, model__callbacks=[Listener()])
    assert heard == list(range(1, 81))


@pytest.mark.slow
def test_rows_of_a_kind_that_no_event_has_are_added():
    X, y, rows = with_rare_nan("array")
    model = auto(regularised("lightgbm")).fit(X, y)
    assert model.beta_ < 0.3
    assert model.predict_proba(X[rows])[:, 1].mean() < 0.005
    frame, y = with_rare_levels()
    model = auto(regularised("xgboost", enable_categorical=True), tolerance=0.2)
    assert model.fit(frame, y).predict_proba(frame)[:, 1].mean() < 2 * y.mean()


def test_a_seed_repeats_it_whatever_n_jobs_is():
    first, second = (auto(LogisticRegression(), n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(first.predict_proba(X_val), second.predict_proba(X_val))


@pytest.mark.parametrize("tolerance", [None, -0.1, 1, np.nan, "0.02"])
def test_a_bad_tolerance(tolerance, data):
    with pytest.raises(ValueError, match=r"tolerance must be a number in \[0, 1\)"):
        auto(tolerance=tolerance).fit(*data)


def test_all_rows_are_not_called_a_guided_sample(data):
    assert AutoUndersampledClassifier(tolerance=0).fit(*data).sampler_ == "uniform"


@pytest.fixture
def drawn(monkeypatch):
    """List the rows of each sample that is drawn from a validation set."""
    sizes, draw = [], validation.draw_to_score

    def counting(*arguments):
        rows, weights = draw(*arguments)
        sizes.append(len(rows))
        return rows, weights

    monkeypatch.setattr(validation, "draw_to_score", counting)
    return sizes
