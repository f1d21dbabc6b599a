"""The race drops a candidate only on evidence, and trains it as all rows would."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_html_repr

from undercal import CalibrationWarning, UndersampledSearchCV

from ..helpers import COEF, Spy, event_ratio, learner, logistic_data, separable_data
from ..training.test_pipelines import Counting

X, y, truth = logistic_data(60_000, intercept=-5.8)
SMOOTHING = {"var_smoothing": np.geomspace(30, 1e-3, 12).tolist()}  # the last are best
pytestmark = pytest.mark.filterwarnings("ignore:One or more of the test scores")


def search(estimator, space, **options):
    options = {"cv": KFold(3), "random_state": 0, "error_score": "raise", **options}
    return UndersampledSearchCV(estimator, space, **options)


@pytest.mark.filterwarnings("ignore:Scoring failed")
@pytest.mark.parametrize("empty", [0, 2])
def test_a_fold_without_events_is_left_out_with_a_warning(empty):
    labels = np.where(np.arange(len(y)) // 20_000 == empty, 0, y)
    model = search(GaussianNB(), SMOOTHING, error_score=np.nan, refit=False)
    with pytest.warns(
        CalibrationWarning, match=rf"folds \[{empty}\] of cv lack a class"
    ):
        model.fit(X, labels)
    assert model.best_params_["var_smoothing"] < 0.5
    assert model.cv_results_["stage"][model.best_index_] == 2


@pytest.mark.filterwarnings("ignore:No positive class found")
def test_a_pilot_chooses_no_rows_of_a_fold_without_events():
    labels = np.where(np.arange(len(y)) < 20_000, 0, y)
    base, space = learner("lightgbm", reg_lambda=10), {"n_estimators": [1, 30]}
    model = search(base, space, scoring="average_precision", refit=False)
    assert model.fit(X, labels).best_params_ == {"n_estimators": 30}


@pytest.mark.parametrize("order", [1, -1])
def test_a_metric_that_ties_is_broken_by_log_loss_with_a_warning(order):
    space = {"var_smoothing": [300, 100, 30, 10, 3, 1][::order]}
    with pytest.warns(CalibrationWarning, match="of 0.5.*FixedThresholdClassifier"):
        model = search(GaussianNB(), space, scoring="f1", refit=False).fit(X, y)
    assert model.best_params_ == {"var_smoothing": 1}


@pytest.mark.slow
def test_limits_that_a_sample_makes_equal_are_compared_on_more_rows():
    X, y, _ = logistic_data(300_000, intercept=-7)
    base = DecisionTreeClassifier(max_depth=12, random_state=0)
    space = {"min_samples_leaf": [20, 40, 100]}
    model = search(base, space, cv=KFold(2), refit=False).fit(X, y)
    assert model.cv_results_["stage"].min() >= 3
    assert sorted(model.cv_results_["rank_test_score"]) == [1, 2, 3]
    space = {"min_samples_leaf": [11, 12]}
    with pytest.warns(CalibrationWarning, match="too small to differ on a sample"):
        search(base.set_params(max_depth=1), space, refit=False).fit(
            *logistic_data(1_000_000, intercept=-8)[:2]
        )


def test_a_candidate_that_trails_on_the_first_fold_alone_can_still_win():
    class Biased(GaussianNB):
        """Its odds are too high by a factor for each fold, which X[:, -1] names."""

        def __init__(self, factors=(1, 1, 1)):
            super().__init__()
            self.factors = factors

        def fit(self, X, y):
            return super().fit(X[:, :-1], y)

        def predict_proba(self, X):
            proba = super().predict_proba(X[:, :-1])
            proba[:, 1] *= np.take(self.factors, X[:, -1].astype(int))
            return proba / proba.sum(axis=1, keepdims=True)

    lucky, poor = [(k, k, 1) for k in (3, 4, 5)], [(k, k, k) for k in (6, 7, 8, 9)]
    model = search(Biased(), {"factors": [*lucky, (1, 1, 2), *poor]}, refit=False)
    model.fit(np.c_[X, np.arange(len(y)) // 20_000], y)
    assert model.cv_results_["n_folds"].min() == 1
    assert model.best_params_ == {"factors": (1, 1, 2)}


def test_if_every_finalist_fails_the_next_best_run():
    class Fragile(GaussianNB):
        def fit(self, X, y):
            if self.var_smoothing < 0.1 and X[:, -1].max() > 40_000:
                raise RuntimeError("only the last fold works")
            return super().fit(X[:, :-1], y)

        def predict_proba(self, X):
            return super().predict_proba(X[:, :-1])

    model = search(Fragile(), SMOOTHING, error_score=np.nan, refit=False)
    with pytest.warns(RuntimeWarning, match="only the last fold works"):
        model.fit(np.c_[X, np.arange(len(y))], y)
    assert 0.1 < model.best_params_["var_smoothing"] < 0.3
    assert model.cv_results_["n_folds"][model.best_index_] == 3


@pytest.mark.parametrize(
    ("scoring", "n_rows", "n_folds"),
    [("roc_auc", 60_000, 1), ("roc_auc", 24_000, 2), ("average_precision", 60_000, 3)],
)
def test_the_first_stage_takes_more_folds_for_weaker_evidence(scoring, n_rows, n_folds):
    space = {"max_depth": [1, 2, 3, 4, 5]}
    model = search(DecisionTreeClassifier(), space, scoring=scoring, refit=False)
    assert model.fit(X[:n_rows], y[:n_rows]).cv_results_["n_folds"].min() == n_folds


@pytest.mark.filterwarnings("ignore:The estimator rebalances")
@pytest.mark.parametrize(
    ("name", "space", "scoring"),
    [
        (
            "logistic",
            {"class_weight": ["balanced", {0: 1, 1: 20}]},
            "balanced_accuracy",
        ),
        ("xgboost", {"scale_pos_weight": [10, 100]}, "balanced_accuracy"),
        ("tree", {"ccp_alpha": [1e-5, 1e-2]}, "neg_log_loss"),
    ],
)
def test_a_setting_that_a_sample_would_change_is_tried_on_all_rows(
    name, space, scoring
):
    base = DecisionTreeClassifier(max_depth=3) if name == "tree" else learner(name)
    base.set_params(random_state=0)
    ours = search(base, space, scoring=scoring, calibration=None).fit(X, y)
    theirs = GridSearchCV(base, space, scoring=scoring, cv=KFold(3)).fit(X, y)
    assert_allclose(
        *(each.cv_results_["mean_test_score"] for each in (ours, theirs)), rtol=0.01
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_the_threshold_of_a_wrapper_is_searched_and_used():
    base = FixedThresholdClassifier(learner("lightgbm", reg_lambda=10))
    model = search(base, {"threshold": [0.5, 0.01, 1e-5]}, scoring="balanced_accuracy")
    assert model.fit(X, y).best_params_ == {"threshold": 0.01}
    assert model.best_score_ > 0.72
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.01)


@pytest.mark.slow
def test_a_wrapper_that_passes_no_weights_on():
    model = search(
        RFECV(LogisticRegression(), scoring="roc_auc"), {"estimator__C": [1e-6, 1]}
    )
    assert model.fit(X, y).best_params_ == {"estimator__C": 1}


@pytest.mark.filterwarnings("ignore:.*was trained from init_score")
def test_folds_are_scored_with_the_users_offsets():
    offsets = COEF[0] * X[:, 0] - 5.8
    model = search(learner("lightgbm", reg_lambda=10), {"n_estimators": [1, 30]})
    model.fit(X[:, 1:], y, init_score=offsets)
    least = np.mean(np.log(np.where(y, truth, 1 - truth)))
    assert model.best_params_ == {"n_estimators": 30}
    assert model.best_score_ == pytest.approx(least, rel=0.03)


def test_sample_beta_reaches_the_scores_and_the_refit():
    kept = (y == 1) | (np.arange(len(y)) % 7 == 0)
    rates = np.full(kept.sum(), 1 / 7)
    model = search(LogisticRegression(), {"C": [1]}, cv=3)
    model.fit(X[kept], y[kept], sample_beta=rates)
    assert model.best_score_ == pytest.approx(
        get_scorer("neg_log_loss")(model, X, y), rel=0.03
    )
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.12)
    with pytest.raises(ValueError, match="every scorer must take sample_weight"):
        model.set_params(scoring=lambda *_: 0).fit(X[kept], y[kept], sample_beta=rates)


def test_the_last_stage_fits_again_on_more_rows_and_without_a_proxy():
    X, y, _ = logistic_data(150_000, intercept=-6)
    seen = []

    def watching(estimator, X, y):
        rounds = estimator.estimator_.n_estimators
        seen.append((rounds, np.sum(estimator.sample_indices_ >= 0), estimator.beta_))
        assert (estimator.n_features_in_, estimator.sampler_) == (4, "guided")
        return 0.0

    base = learner("lightgbm", reg_lambda=10, learning_rate=0.05)
    model = search(base, {}, scoring=watching, refit=False).fit(X, y)
    rounds, n_rows, betas = np.transpose(seen)
    assert rounds.tolist() == [20] * 3 + [40] * 3
    assert_allclose(betas * 100_000, [5000] * 3 + [7000] * 3, rtol=0.02)
    assert model.cv_results_["n_rows"][0] == round(n_rows[3:].mean())


def test_a_sharp_model_is_scored_on_more_rows():
    X, y = separable_data(300_000, 450, 0)
    exact = cross_val_score(GaussianNB(), X, y, cv=KFold(3), scoring="neg_log_loss")
    for seed in range(3):
        model = search(GaussianNB(), {}, refit=False, random_state=seed).fit(X, y)
        assert model.best_score_ == pytest.approx(exact.mean(), rel=0.03)


def test_transformers_learn_from_each_whole_fold_once_for_each_setting():
    Counting.sizes.clear()
    space = {
        "counting__with_std": [True, False],
        "gaussiannb__var_smoothing": [1e-9, 1e-3],
    }
    search(make_pipeline(Counting(), GaussianNB()), space, calibration=None).fit(X, y)
    assert sorted(Counting.sizes) == [40_000] * 6 + [60_000]


def test_a_tolerance_of_zero_ships_the_model_of_all_rows():
    base = learner("lightgbm", reg_lambda=10, random_state=0)
    model = search(base, {"max_depth": [1, 2]}, tolerance=0).fit(X, y)
    assert model.cv_results_["n_rows"].max() < 6000
    exact = clone(base).set_params(**model.best_params_).fit(X, y)
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), rtol=1e-12)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_candidates():
    class Any(Spy):
        def __init__(self, setting=0):
            self.setting = setting

    X, y = np.zeros((100_000, 1)), np.arange(100_000) % 500 == 0
    params = {
        "sample_weight": np.ones(len(y), int),
        "sample_beta": np.full(len(y), 0.5),
    }
    peaks = []
    for count in (4, 20):
        tracemalloc.start()
        search(Any(), {"setting": range(count)}, cv=2, refit=False).fit(X, y, **params)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_too_many_classes_are_refused_before_the_folds():
    with pytest.raises(ValueError, match="20,000 classes"):
        search(GaussianNB(), {}, cv=5).fit(X, np.arange(len(y)) % 20_000)


def test_verbose_prints_the_stages_and_the_winner_and_the_diagram_shows_it(capsys):
    model = search(learner("lightgbm"), {"max_bin": [2, 77]}, verbose=1).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines] == ["stage"] * 3 + ["refitting"]
    assert "best_estimator_" in estimator_html_repr(model)


def test_a_search_by_f1_says_that_the_cut_at_one_half_is_the_cause():
    X, y, _ = logistic_data(20_000, intercept=-4.5)
    options = {"scoring": "f1", "cv": 2, "random_state": 0}
    with pytest.warns(CalibrationWarning, match="seldom pass a probability of 0.5"):
        search = UndersampledSearchCV(LogisticRegression(), {"C": [0.1, 1]}, **options)
        search.fit(X, y)
    base = FixedThresholdClassifier(LogisticRegression(), threshold=0.12)
    advised = UndersampledSearchCV(base, {"estimator__C": [0.1, 1]}, **options)
    assert advised.fit(X, y).best_score_ > 0.2 > 0.1 > search.best_score_ > 0


def test_a_callable_refit_picks_among_scores_from_every_fold():
    X, y, _ = logistic_data(30_000, -4)
    # The last fold comes first in the search, and has fewer events, so a smaller loss.
    groups = np.arange(len(y)) % 3
    last = list(GroupKFold(3).split(X, y, groups))[-1][1]
    y[last[::2]] = 0
    search = UndersampledSearchCV(
        GaussianNB(),
        {"var_smoothing": np.geomspace(1e-3, 3, 10)},
        cv=GroupKFold(3),
        refit=lambda results: np.argmax(results["mean_test_score"]),
        random_state=0,
    ).fit(X, y, groups=groups)
    results = search.cv_results_
    assert results["n_folds"][search.best_index_] == 3
    # The dropped candidates have the better scores, and still rank last.
    results = search.set_params(refit=False).fit(X, y, groups=groups).cv_results_
    scores, ranks = results["mean_test_score"], results["rank_test_score"]
    is_dropped = results["stage"] == 0
    assert scores[is_dropped].max() > scores[~is_dropped].max()
    assert ranks[is_dropped].min() > ranks[~is_dropped].max()
    assert search.best_params_["var_smoothing"] < 0.3


def test_a_candidate_with_a_tuned_threshold_fails_alone():
    tuned = TunedThresholdClassifierCV(GaussianNB())
    base, space = Pipeline([("model", GaussianNB())]), {"model": [tuned, GaussianNB()]}
    with pytest.warns(RuntimeWarning, match="would not be on the scale"):
        model = search(base, space, error_score=np.nan).fit(X, y)
    assert model.best_index_ == 1
