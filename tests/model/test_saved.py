"""Models that a release has saved keep predicting the same."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import log_loss

import undercal
from undercal._model.saved import FORMAT

from ..helpers import wrap
from ..saved_models import FOLDER, cases, observe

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
    state = wrap().fit(*data).__getstate__()
    state["_model"]["format"] = FORMAT + 1
    with pytest.raises(ValueError, match="Upgrade undercal"):
        wrap().__setstate__(state)


@pytest.mark.parametrize(
    "path",
    [
        "_undersampled.UndersampledCalibratedClassifier",
        "_prior_corrected.PriorCorrectedClassifier",
        "_auto.AutoUndersampledClassifier",
        "_search.UndersampledSearchCV",
        "metrics._SampledScorer",
        "_correction.correct_proba",
        "_correction.undersampled_proba",
        "_warnings.CalibrationWarning",
        "metrics.calibration_slope",
        "metrics._Parts",
        "metrics._PopulationScorer",
    ],
)
def test_a_name_that_a_saved_model_may_hold_still_loads(path):
    module, _, name = path.rpartition(".")
    loaded = pickle.loads(f"cundercal.{module}\n{name}\n.".encode())
    assert loaded.__name__ == name


def test_the_estimators_keep_the_modules_that_skops_files_trust():
    assert type(wrap()).__module__ == "undercal._undersampled"
    assert undercal.PriorCorrectedClassifier.__module__ == "undercal._prior_corrected"
