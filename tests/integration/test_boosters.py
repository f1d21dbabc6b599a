"""Over the boosters' settings and our corrections: right, and exported or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from undercal.export import to_onnx, to_plain

from ..helpers import bare, excess_loss, learner, logistic_data, wrap

pytestmark = pytest.mark.filterwarnings(
    "ignore:The argument 'eval_set' is deprecated",
    "ignore:.*dart.*deprecated",
    "ignore::DeprecationWarning",  # raised within the converters
)

X, y, truth = logistic_data(12_000, intercept=-4.3)
X = X.astype(np.float32)
VALIDATION = [logistic_data(6000, intercept=-4.3, seed=1)[:2]]
STOPS = {"n_estimators": 200, "early_stopping_rounds": 5}
SETTINGS = [
    ("lightgbm", {}),
    ("lightgbm", STOPS),
    ("lightgbm", {"objective": "multiclass", "num_class": 2}),
    ("lightgbm", {"objective": "cross_entropy"}),
    ("lightgbm", {"sigmoid": 0.7}),
    ("lightgbm", {"linear_tree": True}),
    ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.02}),
    ("lightgbm", {"data_sample_strategy": "goss", "top_rate": 0.4, "other_rate": 0.4}),
    ("xgboost", {}),
    ("xgboost", STOPS),
    ("xgboost", {"objective": "multi:softprob", "num_class": 2}),
    ("xgboost", {"objective": "reg:logistic", "base_score": 0.1}),
    ("xgboost", {"booster": "dart", "rate_drop": 0.02} | STOPS | {"n_estimators": 50}),
    ("xgboost", {"booster": "gblinear", "max_depth": None, "learning_rate": 0.8}),
    ("xgboost", {"num_parallel_tree": 2} | STOPS),
    ("catboost", {}),
    ("catboost", STOPS),
    ("catboost", {"loss_function": "MultiClass"}),
    ("catboost", {"boost_from_average": True}),
    ("catboost", {"class_names": [1, 0]}),
    ("catboost", {"posterior_sampling": True}),
    ("catboost", {"grow_policy": "Depthwise"}),
    ("catboost", {"monotone_constraints": [1, 0, 0, 0]}),
]
NO_ONNX = [SETTINGS[place] for place in (3, 4, 5, 10, 12, 13)]
CORRECTIONS = {
    "formula": {},
    "fit": {"correct_in": "fit", "sampler": "guided"},
    "sigmoid": {"correct_in": "fit", "calibration": "sigmoid", "ensemble": False},
}


def run(exported, rows):
    session = pytest.importorskip("onnxruntime").InferenceSession(exported)
    proba = session.run(None, {session.get_inputs()[0].name: rows})[1]
    return np.array([row[1] for row in proba])


def from_own_file(name, plain, rows, folder):
    library, path = pytest.importorskip(name), str(folder / "model.json")
    if name == "lightgbm":
        plain.booster_.save_model(path)
        proba = library.Booster(model_file=path).predict(rows)
    elif name == "xgboost":
        plain.save_model(path)
        proba = library.Booster(model_file=path).predict(library.DMatrix(rows))
    else:
        plain.save_model(path)
        proba = library.CatBoostClassifier().load_model(path).predict_proba(rows)
    return proba if proba.ndim == 1 else proba[:, 1]


@pytest.mark.slow
@pytest.mark.parametrize("correction", CORRECTIONS)
@pytest.mark.parametrize(("name", "settings"), SETTINGS, ids=str)
def test_it_is_right_and_each_export_equals_it(name, settings, correction, tmp_path):
    params = {"eval_set": VALIDATION} if "early_stopping_rounds" in settings else {}
    if params and name == "xgboost":
        params["verbose"] = False
    options = {"sampling_strategy": 0.15, "cv": 2, **CORRECTIONS[correction]}
    model = wrap(learner(name, **settings), **options).fit(X, y, **params)
    proba = model.predict_proba(X)
    assert proba[:, 1].sum() == pytest.approx(truth.sum(), rel=0.2)
    assert excess_loss(proba, truth) < 0.06  # the class shares alone give 0.24

    rows, expected = X[:300], proba[:300, 1]
    is_reordered = "class_names" in settings
    is_logistic = "sigmoid" not in settings and "cross_entropy" not in settings.values()
    if is_reordered or not (is_logistic or correction == "fit"):
        with pytest.raises(
            ValueError, match=r"cannot be folded|another order|no straight"
        ):
            to_plain(model)
    else:
        plain = to_plain(model)
        assert_allclose(plain.predict_proba(rows)[:, 1], expected, rtol=1e-3)
        assert_allclose(from_own_file(name, plain, rows, tmp_path), expected, rtol=1e-3)
        if name == "catboost" and "grow_policy" not in settings:
            plain.save_model(str(tmp_path / "model.onnx"), format="onnx")
            own = run(str(tmp_path / "model.onnx"), rows)
            assert_allclose(own, expected, rtol=1e-2)

    pytest.importorskip("skl2onnx", exc_type=ImportError)
    if name == "catboost" or (name, settings) in NO_ONNX:
        with pytest.raises(ValueError, match="to_plain"):
            to_onnx(model, X)
    else:
        exported = to_onnx(model, X)
        assert_allclose(run(exported.SerializeToString(), rows), expected, rtol=1e-2)


@pytest.mark.parametrize("correct_in", ["predict", "fit"])
def test_catboost_sorts_text_labels_as_numbers(correct_in):
    model = bare(learner("catboost"), correct_in=correct_in)
    expected = clone(model).fit(X, np.where(y, "a", "b")).predict_proba(X)
    model.fit(X, np.where(y, "10", "2"))
    assert model.classes_.tolist() == ["10", "2"]
    assert_allclose(
        model.predict_proba(X).mean(axis=0), expected.mean(axis=0), rtol=0.05
    )


def test_a_linear_xgboost_that_was_trained_on_a_frame():
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("x")
    base = learner("xgboost", booster="gblinear", max_depth=None)
    model = bare(base).fit(frame, y)
    assert_allclose(
        to_plain(model).predict_proba(frame), model.predict_proba(frame), rtol=1e-3
    )
