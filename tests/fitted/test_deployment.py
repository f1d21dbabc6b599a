import subprocess
import sys

import joblib
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from undercal import PriorCorrectedClassifier

from ..helpers import CONFIGURATIONS, logistic_data, wrap

X, y, _ = logistic_data()
MODELS = {name: wrap(**options) for name, options in CONFIGURATIONS.items()} | {
    "random sampler": wrap(sampler=RandomUnderSampler()),
    "smote": wrap(sampler=SMOTE(), calibration="sigmoid", cv=2),
    "margins": wrap(LinearSVC(), calibration="isotonic", cv=2),
    "prevalence": PriorCorrectedClassifier(wrap(), prevalence=0.01),
    "frozen": PriorCorrectedClassifier(
        FrozenEstimator(LogisticRegression().fit(X, y)), beta={0: 0.1}
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("tool", ["joblib", "skops"])
def test_round_trip(name, tool, tmp_path):
    model, path = MODELS[name].fit(X, y), tmp_path / "model"
    if tool == "joblib":
        joblib.dump(model, path)
        loaded = joblib.load(path)
    else:
        skops = pytest.importorskip("skops.io")
        skops.dump(model, path)
        types = skops.get_untrusted_types(file=path)
        ours = {
            each.rpartition(".")[2] for each in types if each.startswith("undercal")
        }
        assert ours <= {"UndersampledCalibratedClassifier", "PriorCorrectedClassifier"}
        loaded = skops.load(path, trusted=types)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "xgboost"])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
@pytest.mark.filterwarnings("ignore:LightGBM binary classifier with TreeExplainer")
def test_shap_values_and_the_offset_add_up_to_decision_function(name):
    shap = pytest.importorskip("shap")
    base = {
        "logistic": LogisticRegression,
        "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1),
        "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(
            n_estimators=20
        ),
    }[name]()
    model = wrap(base, self_check=False).fit(X, y)
    background = X[:100] if name == "logistic" else None
    explanation = shap.Explainer(model.estimator_, background)(X[:200])
    total = (
        explanation.values.sum(axis=1)
        + explanation.base_values
        + model.log_odds_offset_
    )
    assert_allclose(
        total,
        model.decision_function(X[:200]),
        atol=1e-4 if name == "xgboost" else 1e-9,
    )


def test_importing_loads_no_optional_package():
    # scikit-learn itself loads pandas where it is installed.
    optional = {"matplotlib", "polars", "dask", "lightgbm", "xgboost", "shap", "skops"}
    code = "import sys, undercal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not optional & set(loaded)


@pytest.mark.parametrize("base", ["logistic", "forest", "pipeline"])
@pytest.mark.parametrize("labels", [[0, 1], ["ok", "fraud"]])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # raised within the converter
def test_onnx_recipe_matches(base, labels):
    pytest.importorskip("skl2onnx")
    runtime = pytest.importorskip("onnxruntime")
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from examples.onnx_export import to_corrected_onnx

    estimator = {
        "logistic": LogisticRegression(),
        "forest": RandomForestClassifier(20, min_samples_leaf=5),
        "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    }[base]
    rows = X.astype(np.float32)
    model = wrap(estimator, self_check=False).fit(rows, np.array(labels)[y])
    session = runtime.InferenceSession(
        to_corrected_onnx(model, rows).SerializeToString()
    )
    (proba,) = session.run(None, {"X": rows})
    assert_allclose(proba, model.predict_proba(rows), atol=1e-5, rtol=0)
