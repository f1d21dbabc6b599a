import pickle
import subprocess
import sys
import tracemalloc
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from undercal import PriorCorrectedClassifier
from undercal._model.plain import verify_edit
from undercal.export import to_plain

from ..helpers import (
    BOOSTERS,
    bare,
    every_pair,
    learner,
    logistic_data,
    three_class_data,
    wrap,
)

X, y, _ = logistic_data()
ONE_MODEL = {"calibration": "sigmoid", "ensemble": False, "cv": 3}
MODES = {
    "formula": {},
    "fit": {"correct_in": "fit", "sampler": "guided", "sampling_strategy": 0.25},
    "sigmoid": ONE_MODEL,
    "fit-sigmoid": {"correct_in": "fit", "sampler": "guided", **ONE_MODEL},
}


def check(model, rows=X, atol=2e-6):
    before = model.predict_proba(rows)
    plain = to_plain(model)
    assert_allclose(plain.predict_proba(rows), before, atol=atol, rtol=1e-5)
    assert_array_equal(model.predict_proba(rows), before)
    assert b"undercal." not in pickle.dumps(plain)
    return plain


@pytest.mark.slow
@every_pair(
    name=["logistic", *BOOSTERS],
    mode=MODES,
    labels=["rare 1", "rare 0", "three"],
    piped=[False, True],
)
def test_gives_the_same_probabilities(name, mode, labels, piped):
    rows, target = three_class_data(3000)[:2] if labels == "three" else (X, y)
    base = make_pipeline(StandardScaler(), learner(name)) if piped else learner(name)
    model = wrap(base, self_check=False, **MODES[mode])
    model.fit(rows, 1 - target if labels == "rare 0" else target)
    assert type(check(model, rows)) is type(base)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"boosting_type": "dart"}),
        ("lightgbm", {"min_child_samples": 5000}),
        ("xgboost", {"booster": "dart", "rate_drop": 0.5}),
        ("xgboost", {"booster": "gblinear", "max_depth": None}),
        ("xgboost", {"num_parallel_tree": 3, "base_score": 0.2}),
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", ["formula", "fit-sigmoid"])
@pytest.mark.filterwarnings("ignore:.*dart.*deprecated")
def test_other_kinds_of_booster(name, settings, mode):
    check(wrap(learner(name, **settings), self_check=False, **MODES[mode]).fit(X, y))


@pytest.mark.parametrize(
    "model",
    [
        wrap(LinearDiscriminantAnalysis()),
        wrap(SGDClassifier("log_loss", alpha=0.1), **ONE_MODEL),
        wrap(GaussianNB(), correct_in="fit"),
        wrap(GridSearchCV(LogisticRegression(), {"C": [1]})),
        GridSearchCV(wrap(), {"beta": [0.1]}),
        make_pipeline(StandardScaler(), wrap(**ONE_MODEL)),
        PriorCorrectedClassifier(wrap(**ONE_MODEL), prevalence=0.002),
        PriorCorrectedClassifier(
            FrozenEstimator(LogisticRegression().fit(X, y)), beta=0.1
        ),
        wrap(PriorCorrectedClassifier(LogisticRegression(), beta=0.1), **ONE_MODEL),
    ],
    ids=range(9),
)
def test_other_bases_and_nestings(model):
    plain = check(model.fit(X, y), atol=1e-12)
    assert isinstance(plain, Pipeline) == isinstance(model, Pipeline)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_coefficients_are_the_populations(mode):
    rows = logistic_data(150_000)[:2]
    plain, on_all = (
        to_plain(wrap(**MODES[mode]).fit(*rows)),
        LogisticRegression().fit(*rows),
    )
    assert_allclose(plain.coef_, on_all.coef_, atol=0.06)
    assert_allclose(plain.intercept_, on_all.intercept_, atol=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", *BOOSTERS])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
@pytest.mark.filterwarnings("ignore:LightGBM binary classifier with TreeExplainer")
def test_shap_values_add_up_to_decision_function(name, mode):
    shap = pytest.importorskip("shap")
    model = wrap(learner(name), self_check=False, **MODES[mode]).fit(X, y)
    background = X[:100] if name == "logistic" else None
    explanation = shap.Explainer(to_plain(model), background)(X[:200])
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, model.decision_function(X[:200]), atol=2e-5)


LOAD = """
import pickle, sys
sys.modules["undercal"] = None
import catboost, lightgbm, numpy as np, xgboost
X, models = pickle.load(open("all.pickle", "rb"))
reloaded = catboost.CatBoostClassifier().load_model("catboost.cbm")
own_files = {
    "lightgbm": lightgbm.Booster(model_file="lightgbm.txt").predict(X),
    "xgboost": xgboost.Booster(model_file="xgboost.json").inplace_predict(X),
    "catboost": reloaded.predict_proba(X)[:, 1],
}
for name, (plain, expected) in models.items():
    np.testing.assert_allclose(plain.predict_proba(X)[:, 1], expected, atol=2e-6)
    np.testing.assert_allclose(own_files[name], expected, atol=2e-6)
"""


@pytest.mark.slow
def test_pickles_and_the_boosters_own_files_load_without_undercal(tmp_path):
    models = {
        name: wrap(learner(name), **MODES["fit-sigmoid"]).fit(X, y) for name in BOOSTERS
    }
    plain = {
        name: (to_plain(each), each.predict_proba(X)[:, 1])
        for name, each in models.items()
    }
    plain["lightgbm"][0].booster_.save_model(tmp_path / "lightgbm.txt")
    plain["xgboost"][0].get_booster().save_model(tmp_path / "xgboost.json")
    plain["catboost"][0].save_model(str(tmp_path / "catboost.cbm"))
    (tmp_path / "all.pickle").write_bytes(pickle.dumps((X, plain)))
    result = subprocess.run(
        [sys.executable, "-c", LOAD], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wrap(n_estimators=2), "several members.*n_estimators=1"),
        (wrap(calibration="sigmoid"), "several members.*ensemble=False"),
        (wrap(sampler="guided"), "a pilot.*correct_in='fit'"),
        (wrap(calibration="spline", ensemble=False), "no straight line"),
        (wrap(LinearSVC(), **ONE_MODEL), "without predict_proba"),
        (
            bare(RandomForestClassifier(5), self_check=False),
            "cannot be folded.*to_onnx",
        ),
        (wrap(RandomForestClassifier(5)), "bounds.*cannot be folded.*to_onnx"),
        (wrap(SGDClassifier("modified_huber"), self_check=False), "cannot be folded"),
        (
            wrap(VotingClassifier([("a", wrap())], voting="soft"), correct_in="fit"),
            "holds an undercal estimator",
        ),
        (LogisticRegression(), "one of undercal's estimators"),
    ],
    ids=range(10),
)
def test_what_cannot_be_folded_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        to_plain(model.fit(X, y))


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        to_plain(wrap())


@pytest.mark.parametrize(
    "base",
    [
        learner("hist"),
        GradientBoostingClassifier(n_estimators=20),
        MLPClassifier((8,), learning_rate_init=0.05, tol=0.01),
    ],
    ids=["hist", "boosting", "network"],
)
@pytest.mark.parametrize("mode", ["formula", "sigmoid", "three"])
def test_scikit_learns_boosters_and_networks(base, mode):
    rows, target = three_class_data(3000)[:2] if mode == "three" else (X, y)
    model = wrap(base, self_check=False, **MODES.get(mode, {})).fit(rows, target)
    check(model, rows)


@pytest.mark.parametrize("name", ["hist", *BOOSTERS])
def test_category_columns(name):
    frame = pytest.importorskip("pandas").DataFrame({"x": X[:, 0]})
    frame["kind"] = np.where(X[:, 1] > 0, "up", "down")
    frame = frame.astype({"kind": "category"})
    settings = {
        "xgboost": {"enable_categorical": True},
        "catboost": {"cat_features": ["kind"]},
    }
    model = wrap(learner(name, **settings.get(name, {})), self_check=False)
    check(pickle.loads(pickle.dumps(model.fit(frame, y))), frame)


def test_an_edit_that_goes_wrong_is_refused():
    class Doubled(LogisticRegression):
        def decision_function(self, X):
            return 2 * super().decision_function(X)

    with pytest.raises(ValueError, match="does not give the model's probabilities"):
        to_plain(wrap(Doubled(), self_check=False).fit(X, y))


def test_a_calibrator_that_smooths_the_scores_is_refused():
    model = wrap(**ONE_MODEL).fit(X, y)
    bounded = replace(model._model.calibrator, epsilon=0.01)
    model._model = replace(model._model, calibrator=bounded)
    with pytest.raises(ValueError, match="calibration bounds"):
        to_plain(model)


def test_a_very_wide_sparse_model_is_verified_in_little_memory():
    X, y, _ = logistic_data()
    wide = sparse.hstack([X, sparse.csr_array((len(y), 2**18))], format="csr")
    model = wrap(LogisticRegression(solver="liblinear")).fit(wide, y)
    tracemalloc.start()
    plain = to_plain(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert_allclose(plain.predict_proba(wide), model.predict_proba(wide))


def test_an_edit_that_is_off_by_a_hundredth_is_refused(data):
    base = LogisticRegression().fit(*data)
    edited = deepcopy(base)
    edited.intercept_ += 0.01
    verify_edit(base, edited, 1.0, np.array([0, 0.01]))
    with pytest.raises(ValueError, match="does not give the model's probabilities"):
        verify_edit(base, edited, 1.0, np.zeros(2))
