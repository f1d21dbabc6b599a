"""The two promises: old programs keep running, and old models keep predicting."""

import inspect
import pickle
from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss

import undercal
from undercal._model import FORMAT

from .helpers import wrap
from .saved_models import FOLDER, cases, observe

STORED = sorted(FOLDER.glob("*/*.pickle"))


@pytest.mark.parametrize(
    "path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_predicts_as_it_did(path):
    case = pickle.loads(path.read_bytes())
    seen = observe(case["model"], case["X"])
    for name, expected in case["expected"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(seen[name], expected, rtol=1e-10, err_msg=name)
        else:
            assert seen[name] == expected
    # An argument that was added later needs a value in old models too.
    assert repr(clone(case["model"])) == repr(case["model"])


def test_every_configuration_is_stored_in_the_current_format():
    current = {path.stem for path in STORED if path.parent.name == f"format-{FORMAT}"}
    assert current == set(cases())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stream_of_format_2_can_be_continued():
    model = pickle.loads((FOLDER / "format-2/stream.pickle").read_bytes())["model"]
    _, X, _ = cases()["stream"]
    before = model.class_prior_
    model.partial_fit(X[:20], ["ok"] * 20)
    assert model.class_prior_[0] == pytest.approx(before[0] * 300 / 320)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_search_of_format_3_still_scores():
    search = pickle.loads((FOLDER / "format-3/search.pickle").read_bytes())["model"]
    _, X, y = cases()["search"]
    assert search.score(X, y) == pytest.approx(-log_loss(y, search.predict_proba(X)))
    assert not search.multimetric_


def test_a_model_from_a_later_release_is_refused(data):
    model = wrap().fit(*data)
    model._model["format"] = FORMAT + 1
    with pytest.raises(ValueError, match="Upgrade undercal"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "path",
    [
        "_undersampled.UndersampledCalibratedClassifier",
        "_prior_corrected.PriorCorrectedClassifier",
        "_auto.AutoUndersampledClassifier",
        "_search.UndersampledSearchCV",
        "_curve.sampling_curve",
        "_curve_display.SamplingCurveDisplay",
        "metrics._SampledScorer",
        "_correction.correct_proba",
        "_correction.undersampled_proba",
        "_decisions.bayes_threshold",
        "_frames.undersample",
        "_display.ReliabilityDisplay",
        "_decision_curve.DecisionCurveDisplay",
        "_prevalence.estimate_prevalence",
        "_warnings.CalibrationWarning",
        "metrics.calibration_slope",
        "metrics._Parts",
        "metrics._PopulationScorer",
    ],
)
def test_a_name_in_a_released_pickle_still_loads(path):
    module, _, name = path.rpartition(".")
    loaded = pickle.loads(f"cundercal.{module}\n{name}\n.".encode())
    assert loaded.__name__ == name


def test_the_estimators_keep_the_modules_that_skops_files_trust():
    assert type(wrap()).__module__ == "undercal._undersampled"
    assert undercal.PriorCorrectedClassifier.__module__ == "undercal._prior_corrected"


OUTCOMES = "y_true, y_proba, *, sample_weight=None, pos_label=None"
FIT = "sample_weight=None, *, sample_beta=None"
FROM_ESTIMATOR = "estimator, X, y, *, pos_label=None, name=None"
PLOT = "name=None, ax=None, ref_line=True"
RELEASED = {
    "UndersampledCalibratedClassifier": "estimator=None, *, sampling_strategy='auto', "
    "beta=None, tolerance=None, sampler='uniform', pilot=None, correct_in='predict', "
    "n_estimators=1, calibration=None, cv=5, ensemble=True, threshold=None, "
    "self_check=True, n_jobs=None, random_state=None, verbose=0",
    "UndersampledCalibratedClassifier.fit": f"self, X, y, {FIT}",
    "UndersampledCalibratedClassifier.partial_fit": f"self, X, y, classes=None, {FIT}",
    "PriorCorrectedClassifier": "estimator, *, beta=None, prevalence=None, "
    "threshold=None, self_check=True",
    "PriorCorrectedClassifier.fit": f"self, X=None, y=None, {FIT}",
    "AutoUndersampledClassifier": "estimator=None, *, tolerance=0.02, "
    "calibration='auto', cv=5, threshold=None, n_jobs=None, random_state=None, "
    "verbose=0",
    "UndersampledSearchCV": "estimator, param_distributions, *, n_iter=20, "
    "scoring='neg_log_loss', cv=5, tolerance=0.01, refit=True, n_jobs=None, "
    "random_state=None, verbose=0, error_score=np.nan",
    "sampling_curve": "estimator, X, y, *, betas=None, scoring='neg_log_loss', cv=5, "
    "groups=None, params=None, confidence=0.95, n_jobs=None, random_state=None",
    "SamplingCurveDisplay": "curve, *, chosen_beta=None, tolerance=None",
    "metrics.sampled_scorer": "scoring, *, sampling_strategy=0.04, random_state=0",
    "correct_proba": "p_s, beta",
    "undersampled_proba": "p, beta",
    "bayes_threshold": "cost_fp, cost_fn",
    "undersample": "frame, target, *, sampling_strategy='auto', beta=None, by=None, "
    "pilot=None, random_state=None",
    "estimate_prevalence": "y_proba, y_reference, proba_reference, *, "
    "confidence=0.95, pos_label=None",
    "export.to_plain": "model",
    "export.to_onnx": "model, X",
    "metrics.population_scorer": "scoring",
    "metrics.calibration_intercept": OUTCOMES,
    "metrics.net_benefit": "y_true, y_proba, thresholds, *, sample_weight=None, "
    "pos_label=None",
    "DecisionCurveDisplay": "thresholds, net_benefit, prevalence, *, name=None",
    "DecisionCurveDisplay.from_estimator": FROM_ESTIMATOR,
    "DecisionCurveDisplay.from_predictions": f"{OUTCOMES}, thresholds=None, {PLOT}",
    "metrics.sampling_weights": "y, beta",
    "metrics.expected_observed_ratio": OUTCOMES,
    "metrics.calibration_slope": OUTCOMES,
    "metrics.score_decomposition": f"{OUTCOMES}, loss='brier', component=None",
    "ReliabilityDisplay": "prob_true, prob_pred, lower, upper, *, name=None",
    "ReliabilityDisplay.from_estimator": FROM_ESTIMATOR,
    "ReliabilityDisplay.from_predictions": f"{OUTCOMES}, n_bins=10, "
    f"confidence_level=0.95, {PLOT}",
}


@pytest.mark.parametrize("name", RELEASED)
def test_released_arguments_keep_their_places_and_defaults(name):
    released = inspect.signature(eval(f"lambda {RELEASED[name]}: None")).parameters
    current = inspect.signature(attrgetter(name)(undercal)).parameters
    for place, (key, old) in enumerate(released.items()):
        assert (current[key].kind, current[key].default) == (old.kind, old.default)
        assert old.kind is old.KEYWORD_ONLY or list(current)[place] == key
