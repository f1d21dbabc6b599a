import json
import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import d2_log_loss_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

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


def test_a_total_that_was_solved_for_says_so():
    calibrated, sound = (
        wrap(base).fit(X, y).summary() for base in (Overconfident(), None)
    )
    assert ("set to 1" in calibrated, "set to 1" in sound) == (True, False)


def test_it_names_the_ways_to_more_skill_only_where_no_size_was_given():
    models = wrap(), wrap(beta=0.2), wrap(sampling_strategy=0.5), auto()
    texts = [each.fit(X, y).summary() for each in models]
    assert ["To keep more" in " ".join(k.split()) for k in texts] == [True] + 3 * [
        False
    ]


def test_the_intervals_and_bands_hold_on_new_rows():
    X_new, _, truth = logistic_data(50_000, seed=1)
    covered = []
    for seed in range(20):
        model = wrap(Overconfident(), random_state=seed)
        held_out = model.fit(*logistic_data(8000, seed=seed + 2)[:2]).report_[
            "held_out"
        ]
        risk = model.predict_proba(X_new)[:, 1]
        loss, null = (
            -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))
            for p in (risk, truth.mean())
        )
        found = (
            1 - loss / null,
            risk.sum() / truth.sum(),
            truth[np.argsort(-risk)[:500]].mean(),
        )
        intervals = (
            held_out["d2_interval"],
            held_out["total_interval"],
            held_out["bands"][0]["interval"],
        )
        covered.append([a < k < b for k, (a, b) in zip(found, intervals, strict=True)])
    assert np.mean(covered, axis=0).min() >= 0.85


def test_a_small_stochastic_model_is_judged_by_its_own_scores():
    X_new, y_new, _ = logistic_data(50_000, seed=1)
    for seed in range(4):
        model = wrap(SGDClassifier("log_loss"), random_state=seed).fit(X, y)
        found = d2_log_loss_score(y_new, model.predict_proba(X_new))
        assert model.report_["held_out"]["d2_after"] == pytest.approx(found, abs=0.025)


def test_a_setting_with_tuple_keys_is_no_obstacle():
    step = FunctionTransformer(lambda X, table: X, kw_args={"table": {("a", 1): 0.1}})
    model = wrap(make_pipeline(step, GaussianNB())).fit(X, y)
    assert model.report_["changed_settings"] == {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_report_of_format_6_is_still_shown():
    saved = pickle.loads((FOLDER / "format-6/auto-calibrated.pickle").read_bytes())
    assert "set to 1" in saved["model"].summary()


@pytest.mark.parametrize("is_sorted", [False, True], ids=["shuffled", "by label"])
def test_of_independent_rows_the_total_is_as_sure_as_the_count_of_events(is_sorted):
    X, y, _ = logistic_data(200_000, intercept=-5.5)
    order = np.argsort(y * is_sorted, kind="stable")
    low, high = wrap().fit(X[order], y[order]).report_["held_out"]["total_interval"]
    poisson = 2 * 1.96 / np.sqrt(y.sum())
    assert poisson <= np.log(high / low) < 1.4 * poisson


@pytest.mark.parametrize(
    ("interval", "is_named"), [([0.7, 0.9], True), ([0.9, 1.1], False)]
)
def test_a_total_that_is_left_somewhat_off_is_named(interval, is_named, data):
    model = wrap().fit(*data[:2])
    model.report_["held_out"]["total_interval"] = interval
    assert ("somewhat off" in " ".join(model.summary().split())) == is_named
