import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC

from undercal import (
    AutoUndersampledClassifier,
    CalibrationWarning,
    PriorCorrectedClassifier,
    UndersampledSearchCV,
)
from undercal._training.copies import fingerprints
from undercal.metrics import sampled_scorer

from .helpers import learner, logistic_data, separable_data, wrap


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_linear_svc_has_its_coefficients_for_each_two_classes(n_classes):
    X, y = make_classification(
        400, n_informative=5, n_classes=n_classes, random_state=0
    )
    options = {"calibration": "sigmoid", "ensemble": False}
    model = wrap(SVC(kernel="linear"), **options).fit(X, y)
    assert_array_equal(model.coef_, model.estimator_.coef_)
    with pytest.warns(CalibrationWarning, match="not its log-odds"):
        assert_array_equal(model.intercept_, model.estimator_.intercept_)


def test_the_intercept_of_a_base_that_is_not_logistic_warns(data):
    model = wrap(SGDClassifier(loss="modified_huber"), self_check=False).fit(*data)
    with pytest.warns(CalibrationWarning, match="not its log-odds"):
        assert model.intercept_.shape == (1,)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_in_another_order_give_the_same_probabilities(data, library):
    X, y = (
        pytest.importorskip(library).DataFrame(
            dict(zip("abcd", data[0].T, strict=True))
        ),
        data[1],
    )
    model, turned = wrap(learner("lightgbm")).fit(X, y), X[list("dcba")]
    for name in ("predict_proba", "decision_function", "predict_proba_uncorrected"):
        assert_array_equal(getattr(model, name)(turned), getattr(model, name)(X))
    with pytest.raises(ValueError, match="same order"):  # as scikit-learn's own do
        wrap().fit(X, y).predict(turned)


@pytest.mark.parametrize("given", ["beta", "sample_beta"])
def test_weights_that_undo_the_same_downsampling_warn(given):
    X, y, _ = logistic_data(intercept=-1)
    model = PriorCorrectedClassifier(
        GaussianNB(), beta=0.1 if given == "beta" else None
    )
    rates = {} if given == "beta" else {"sample_beta": np.full(len(y), 0.1)}
    with pytest.warns(CalibrationWarning, match="corrected twice.*about 10 times"):
        model.fit(X, y, sample_weight=np.where(y, 1, 10), **rates)
    model.fit(X, y, sample_weight=1 + np.arange(len(y)) % 10, **rates)


def test_a_callable_refit_picks_among_scores_from_every_fold():
    X, y, _ = logistic_data(30_000, -4)
    # The last fold comes first in the race, and has fewer events, so a smaller loss.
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
    assert search.cv_results_["n_folds"][search.best_index_] == 3
    assert search.best_params_["var_smoothing"] < 0.3


def test_a_transformer_that_works_in_place_changes_no_score():
    X, y, _ = logistic_data(20_000)
    scores = [
        UndersampledSearchCV(
            make_pipeline(StandardScaler(copy=copy), GaussianNB()),
            {"gaussiannb__var_smoothing": [1e-3, 0.1, 1]},
            refit=False,
            random_state=0,
        )
        .fit(5 * X + 3, y)
        .cv_results_["mean_test_score"]
        for copy in (True, False)
    ]
    assert_allclose(*scores)


def test_the_search_fits_nothing_again_when_its_held_out_rows_grow(monkeypatch, capsys):
    X, y = separable_data(150_000, 400, 0)[:2]
    sizes, fit, score = [], GaussianNB.fit, GaussianNB.predict_proba
    scored = set()
    monkeypatch.setattr(
        GaussianNB,
        "fit",
        lambda m, X, y: sizes.append((m.var_smoothing, X.sum())) or fit(m, X, y),
    )
    monkeypatch.setattr(
        GaussianNB, "predict_proba", lambda m, X: scored.add(len(X)) or score(m, X)
    )
    space = {"var_smoothing": [1e-9, 0.1, 1]}
    UndersampledSearchCV(GaussianNB(), space, cv=3, refit=False, random_state=0).fit(
        X, y
    )
    assert max(scored) > 3 * min(scored)
    assert len(sizes) == len(set(sizes))


def test_a_target_encoder_is_seeded():
    X, y, _ = logistic_data()
    base = make_pipeline(TargetEncoder(), LogisticRegression())
    first, second = (
        wrap(base).fit(X.round(), y).predict_proba(X.round()) for _ in "ab"
    )
    assert_array_equal(first, second)


def test_a_partial_auc_is_scored_on_every_row():
    X, y, _ = logistic_data(60_000, -7)
    scorer = make_scorer(roc_auc_score, response_method="predict_proba", max_fpr=0.001)
    model = LogisticRegression().fit(X, y)
    assert sampled_scorer(scorer)(model, X, y) == scorer(model, X, y)


def test_missing_values_are_added_under_lightgbms_cross_entropy():
    X, y, _ = logistic_data(100_000, -6)
    gaps = np.flatnonzero(y == 0)[:40]
    X[gaps, 0] = np.nan
    base = learner("lightgbm", objective="cross_entropy")
    model = AutoUndersampledClassifier(base, random_state=0).fit(X, y)
    assert model.beta_ < 0.2
    assert np.isin(gaps, model.sample_indices_).sum() >= 30


def test_large_integers_keep_their_own_fingerprints():
    assert len(set(fingerprints(2**60 + np.arange(100), np.arange(100)))) == 100


def test_all_rows_are_not_called_a_guided_sample(data):
    assert AutoUndersampledClassifier(tolerance=0).fit(*data).sampler_ == "uniform"


def test_catboosts_own_forms_of_input_get_a_message_of_their_own(data):
    X, y = pd.DataFrame(data[0]), data[1]
    model = wrap(learner("catboost")).fit(X, y)
    with pytest.raises(ValueError, match="For a single row"):
        model.predict_proba(X.iloc[0])
    pool = pytest.importorskip("catboost").Pool(X, y)
    assert_array_equal(model.predict_proba(pool), model.predict_proba(X))
    for labels in (y, None):
        with pytest.raises(TypeError, match="X is a Pool"):
            model.fit(pool, labels)


def test_a_trial_is_named_by_its_own_ratio(capsys):
    X, y, _ = logistic_data(400_000, -3.5)
    AutoUndersampledClassifier(GaussianNB(), verbose=1, random_state=0).fit(X, y)
    assert "fitted trial at 1:1 " in capsys.readouterr().out
