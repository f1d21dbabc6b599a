import os
import subprocess
import sys

import joblib
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from undercal import PriorCorrectedClassifier

from ..helpers import CONFIGURATIONS, formula, logistic_data, wrap

X, y, _ = logistic_data()
MODELS = {name: wrap(**options) for name, options in CONFIGURATIONS.items()} | {
    "random sampler": wrap(sampler=RandomUnderSampler()),
    "smote": wrap(sampler=SMOTE(), calibration="sigmoid", cv=2),
    "tolerance": wrap(tolerance=0.05, sampler="guided", correct_in="fit"),
    "margins": wrap(LinearSVC(), calibration="isotonic", cv=2),
    "prevalence": PriorCorrectedClassifier(wrap(), prevalence=0.01),
    "frozen": PriorCorrectedClassifier(
        FrozenEstimator(LogisticRegression().fit(X, y)), beta={0: 0.1}
    ),
}


@pytest.mark.slow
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
    model = formula(base).fit(X, y)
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


@pytest.mark.slow
def test_importing_loads_no_optional_package():
    # scikit-learn itself loads pandas where it is installed.
    optional = {"matplotlib", "polars", "dask", "lightgbm", "xgboost", "catboost"}
    optional |= {"onnx", "skl2onnx", "shap", "skops"}
    code = "import sys, undercal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not optional & set(loaded)


@pytest.mark.slow
def test_mlflow_does_not_log_the_uncorrected_base_by_itself(tmp_path):
    pytest.importorskip("mlflow")
    # Autologging patches scikit-learn for good, so it gets a process of its own.
    code = f"""
import mlflow, mlflow.sklearn
from sklearn.datasets import make_classification
from imblearn.over_sampling import SMOTE
from mlflow.utils.autologging_utils import disable_autologging
from undercal import UndersampledCalibratedClassifier
mlflow.set_tracking_uri({tmp_path.as_uri()!r})
mlflow.set_experiment("test")
mlflow.sklearn.autolog(log_models=False, log_datasets=False)
X, y = make_classification(2000, weights=[0.9], random_state=0)
UndersampledCalibratedClassifier(sampler=SMOTE(), calibration="isotonic").fit(X, y)
model = UndersampledCalibratedClassifier().fit(X, y)
with disable_autologging():  # it must stay off to the end of the user's own block
    model.fit(X, y).predict_proba(X)
    model.estimator_.fit(X, y)
print(len(mlflow.search_runs(output_format="list")))
model.estimator_.fit(X, y)
print(len(mlflow.search_runs(output_format="list")))
"""
    offline = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    runs = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ | offline
    )
    assert runs.split() == ["0", "1"]
