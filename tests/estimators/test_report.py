import json
import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import d2_log_loss_score
from sklearn.naive_bayes import GaussianNB

from undercal import PriorCorrectedClassifier

from ..helpers import CONFIGURATIONS, auto, bare, logistic_data, wrap
from ..saved_models import FOLDER, Overconfident

X, y, _ = logistic_data(20_000)


def test_its_figures_are_those_of_new_rows():
    model = wrap(Overconfident()).fit(X, y)
    plain = bare(Overconfident(), self_check=False).fit(X, y)
    X_new, y_new, _ = logistic_data(50_000, seed=1)
    held_out = model.report_["held_out"]
    for when, each in (("before", plain), ("after", model)):
        proba = each.predict_proba(X_new)[:, 1]
        d2, total = d2_log_loss_score(y_new, proba), proba.sum() / y_new.sum()
        assert held_out[f"d2_{when}"] == pytest.approx(d2, rel=0.25)
        assert held_out[f"total_{when}"] == pytest.approx(total, rel=0.15)
    assert model.report_["calibration"]["slope"] == pytest.approx(1 / 5, rel=0.25)


def test_its_numbers_give_the_model():
    model = wrap(RandomForestClassifier(20)).fit(X, y)
    numbers, beta = model.report_["calibration"], model.report_["beta"]
    votes = model.estimator_.predict_proba(X[:50]) + numbers["epsilon"]
    odds = (votes / beta) ** numbers["slope"] * np.exp(numbers["intercepts"])
    assert model.predict_proba(X[:50]) == pytest.approx(odds / odds.sum(1)[:, None])


def test_the_summary_says_what_was_done_and_why():
    model = wrap(RandomForestClassifier(20, class_weight={"yes": 9}))
    model.fit(X, np.where(y, "yes", "no"))
    words, n_events = " ".join(model.summary().split()), y.sum()
    assert f"'no' {len(y) - n_events:,} {n_events:,} {model.beta_:.4g}" in words
    assert "Changed class_weight from {'yes': 9} to None." in words
    assert "Calibrated before the formula, since the estimator gives" in words
    assert repr(model.summary()) == str(model.summary())


def test_it_is_plain_and_fits_on_a_screen():
    models = (
        *(wrap(**options).fit(X, y) for options in CONFIGURATIONS.values()),
        auto().fit(X, y),
        PriorCorrectedClassifier(GaussianNB(), beta=0.5).fit(X, y),
        PriorCorrectedClassifier(
            FrozenEstimator(GaussianNB().fit(X, y)), beta=0.5
        ).fit(),
        wrap(GaussianNB(), beta=0.5).partial_fit(X, y, classes=[0, 1]),
    )
    for model in models:
        assert json.loads(json.dumps(model.report_)) == model.report_
        assert model.report_.keys() == models[0].report_.keys()
        lines = model.summary().splitlines()
        assert len(lines) <= 24
        assert max(map(len, lines)) <= 88


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_it_needs_a_fit_of_this_version():
    with pytest.raises(NotFittedError):
        wrap().summary()
    saved = pickle.loads((FOLDER / "format-5/plain.pickle").read_bytes())["model"]
    with pytest.raises(ValueError, match="saved without a report"):
        saved.summary()
