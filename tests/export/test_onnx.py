import sys

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from undercal import PriorCorrectedClassifier
from undercal.export import to_onnx

from ..helpers import (
    CONFIGURATIONS,
    Spy,
    every_pair,
    learner,
    logistic_data,
    three_class_data,
    wrap,
)

runtime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
# These come from within the converters.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:Attribute `prob"
)

X, y = logistic_data()[0].astype(np.float32), logistic_data()[1]


def run(exported, inputs):
    session = runtime.InferenceSession(exported.SerializeToString())
    return session.run(["label", "probabilities"], inputs)


def check(model, rows=X):
    label, proba = run(to_onnx(model, rows), {"X": rows})
    # An isotonic step can be steep enough to show the float32 rounding of a score.
    has_steps = getattr(model, "calibration", None) == "isotonic"
    expected = model.predict_proba(rows)
    assert_allclose(proba, expected, atol=2e-3 if has_steps else 2e-5)
    assert np.abs(proba - expected).mean() < 2e-5
    assert np.mean(label == model.predict(rows)) > 0.998


@pytest.mark.slow
@every_pair(
    name=["logistic", "lightgbm", "xgboost"],
    n_classes=[2, 3],
    options=CONFIGURATIONS.values(),
)
def test_every_configuration(name, n_classes, options):
    rows, labels = (X, y) if n_classes == 2 else three_class_data(3000)[:2]
    rows = rows.astype(np.float32)
    if n_classes == 3 and isinstance(options.get("threshold"), float):
        options = options | {"threshold": {2: 0.1}}
    check(wrap(learner(name), self_check=False, **options).fit(rows, labels), rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        wrap(RandomForestClassifier(10, min_samples_leaf=5), self_check=False),
        wrap(make_pipeline(StandardScaler(), GaussianNB()), sampler="guided"),
        wrap(GridSearchCV(LogisticRegression(), {"C": [1]}), n_estimators=2),
        wrap(LinearSVC(), calibration="spline", cv=2, sampler="guided"),
        wrap(SVC(), calibration="sigmoid", cv=2),
        wrap(sampler="guided", pilot=LinearSVC()),
        wrap(sampler=SMOTE(), calibration="sigmoid", cv=2),
        make_pipeline(StandardScaler(), wrap(**CONFIGURATIONS["guided"])),
        PriorCorrectedClassifier(wrap(sampler="guided"), prevalence={"fraud": 0.01}),
    ],
    ids=range(9),
)
def test_other_bases_and_nestings_with_text_labels(model):
    check(model.fit(X, np.array(["ok", "fraud"])[y]))


def test_a_frozen_base_and_float64_input():
    frozen = FrozenEstimator(GaussianNB().fit(X, y))
    check(PriorCorrectedClassifier(frozen, beta=0.1).fit(), X.astype(np.float64))


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_a_booster_that_stopped_early(name):
    base = learner(name, n_estimators=300, learning_rate=0.5, early_stopping_rounds=3)
    quiet = {"verbose": False} if name == "xgboost" else {}
    pairs = [logistic_data(seed=1)[:2]]
    check(wrap(base, self_check=False).fit(X, y, eval_set=pairs, **quiet))


@pytest.mark.parametrize("name", ["encoded", "lightgbm", "xgboost"])
def test_a_frame_gives_an_input_for_each_column(name):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    if name == "encoded":
        frame["d"] = np.where(X[:, 3] > 0, "up", "down").astype(object)
        frame = frame.astype({"d": object})
        encoder = make_column_transformer(
            (OneHotEncoder(), ["d"]), (StandardScaler(), ["a", "b", "c"])
        )
        base = make_pipeline(encoder, LogisticRegression())
    else:
        base = learner(name)
    model = wrap(base, sampler="guided", self_check=False).fit(frame, y)
    inputs = {column: frame[[column]].to_numpy() for column in frame}
    assert_allclose(
        run(to_onnx(model, frame), inputs)[1], model.predict_proba(frame), atol=2e-5
    )


@pytest.mark.parametrize("options", [None, {"zipmap": False}])
def test_skl2onnx_converts_a_pipeline_that_ends_in_ours(options):
    model = make_pipeline(
        StandardScaler(), wrap(learner("lightgbm"), threshold="prior", n_estimators=2)
    )
    exported = skl2onnx.to_onnx(model.fit(X, y), X[:1], options=options)
    label, proba = run(exported, {"X": X})
    assert_allclose(proba, model.predict_proba(X), atol=2e-5)
    assert_array_equal(label, model.predict(X))


def test_an_inexact_converter_is_noticed(monkeypatch):
    model = wrap(n_estimators=2).fit(X, y)
    monkeypatch.setattr(
        LogisticRegression, "predict_proba", lambda _, X: np.full((len(X), 2), 0.5)
    )
    with pytest.raises(ValueError, match="ONNX model would differ"):
        to_onnx(model, X)


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="cannot convert Spy"):
        to_onnx(wrap(Spy()).fit(X, y), X)
    with pytest.raises(ValueError, match="one of undercal's estimators"):
        to_onnx(LogisticRegression().fit(X, y), X)
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(ImportError, match="'onnx' extra"):
        to_onnx(wrap().fit(X, y), X)


def test_one_of_ours_inside_another():
    inner = wrap(sampler="guided", calibration="sigmoid", cv=2)
    check(PriorCorrectedClassifier(inner, prevalence=0.01).fit(X, y))
    check(wrap(PriorCorrectedClassifier(LogisticRegression(), beta=0.1)).fit(X, y))


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "xgboost"])
@pytest.mark.parametrize("rare", [0, 1])
def test_a_prevalence_of_one_in_a_million_keeps_its_digits(name, rare):
    model = PriorCorrectedClassifier(learner(name), prevalence={rare: 1e-6})
    model.fit(X, y if rare else 1 - y)
    proba = run(to_onnx(model, X), {"X": X})[1]
    assert_allclose(proba, model.predict_proba(X), rtol=5e-3)


def test_a_fault_in_the_riskiest_rows_alone_is_noticed(monkeypatch):
    model, right = wrap().fit(X, y), LogisticRegression.predict_proba

    def wrong_at_the_top(self, rows):
        proba = right(self, rows)
        proba[proba[:, 1] > np.quantile(proba[:, 1], 0.992), 0] *= 1.05
        return proba

    monkeypatch.setattr(LogisticRegression, "predict_proba", wrong_at_the_top)
    with pytest.raises(ValueError, match="riskiest rows"):
        to_onnx(model, X)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lightgbm", {"zero_as_missing": True}, "zero_as_missing=True"),
        ("xgboost", {"booster": "dart", "rate_drop": 0.3}, "dart"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart.*deprecated")
def test_a_setting_that_the_converter_gets_wrong_is_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(wrap(learner(name, **settings), self_check=False).fit(X, y), X)


@pytest.mark.parametrize("levels", [["up", "down"], [10, 20]])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_category_column_is_named(levels, name):
    frame = pytest.importorskip("pandas").DataFrame({"x": X[:, 0]})
    frame["kind"] = np.where(X[:, 1] > 0, *levels)
    frame = frame.astype({"kind": "category"})
    settings = {"enable_categorical": True} if name == "xgboost" else {}
    model = wrap(learner(name, **settings), self_check=False).fit(frame, y)
    with pytest.raises(ValueError, match=r"category columns \['kind'\]"):
        to_onnx(model, frame)


def test_a_tuned_threshold_is_not_silently_dropped():
    with pytest.raises(ValueError, match="cannot convert the threshold"):
        to_onnx(TunedThresholdClassifierCV(wrap()).fit(X, y), X)


@pytest.mark.parametrize("base", [RandomForestClassifier(10), LinearSVC(C=1e-4)])
def test_the_automatic_calibration_is_exported(base):
    model = wrap(base).fit(X, y)
    assert model.calibration_ == "sigmoid"
    check(model)


def test_a_forest_sends_missing_values_the_way_that_it_learnt():
    rows = X.copy()
    rows[np.random.default_rng(0).random(len(y)) < 0.1 + 0.4 * y, 0] = np.nan
    check(wrap(RandomForestClassifier(10, min_samples_leaf=5)).fit(rows, y), rows)


def test_xgboost_with_several_trees_in_a_round():
    check(wrap(learner("xgboost", num_parallel_tree=2, subsample=0.8)).fit(X, y))


def test_a_frame_with_floats_integers_and_text():
    frame = pytest.importorskip("pandas").DataFrame(
        {
            "amount": X[:, 0].astype(float),
            "age": (40 + 10 * X[:, 1]).astype(int),
            "shop": np.where(X[:, 2] > 0, "web", "street"),
        }
    )
    encoder = make_column_transformer(
        (SimpleImputer(), ["amount", "age"]), (OneHotEncoder(), ["shop"])
    )
    model = make_pipeline(encoder, wrap(learner("lightgbm"))).fit(frame, y)
    inputs = {name: frame[[name]].to_numpy(np.float32) for name in ("amount", "age")}
    inputs["shop"] = frame[["shop"]].to_numpy(object)
    proba = run(to_onnx(model, frame), inputs)[1]
    assert_allclose(proba, model.predict_proba(frame), atol=2e-5)


def test_a_converter_that_is_installed_but_broken_is_named(monkeypatch, tmp_path):
    (tmp_path / "skl2onnx.py").write_text("from sklearn.base import Gone")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "skl2onnx")
    with pytest.raises(ImportError, match="installed, but cannot be imported"):
        to_onnx(wrap().fit(X, y), X)


def test_lightgbms_forest_is_refused_by_its_name():
    base = learner("lightgbm", boosting_type="rf", subsample=0.5, subsample_freq=1)
    rows, labels, _ = logistic_data()
    with pytest.raises(ValueError, match="cannot reproduce boosting_type='rf'"):
        to_onnx(wrap(base).fit(rows, labels), rows.astype(np.float32))
