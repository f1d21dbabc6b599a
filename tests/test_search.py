import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import d2_log_loss_score, get_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ParameterSampler,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from undercal import AutoUndersampledClassifier, UndersampledSearchCV
from undercal._tuning import candidates
from undercal.export import to_plain

from .helpers import (
    BOOSTERS,
    Spy,
    excess_loss,
    learner,
    logistic_data,
    proba_by_onnx,
    three_class_data,
)

X, y, truth = logistic_data(60_000, intercept=-5.8)
PENALTIES = {"C": np.geomspace(1e-6, 1, 16).tolist()}


def search(estimator=None, space=PENALTIES, **options):
    options = {"cv": 3, "random_state": 0, "error_score": "raise", **options}
    return UndersampledSearchCV(estimator or LogisticRegression(), space, **options)


def test_it_finds_the_best_candidate_and_says_how_far_each_got(capsys):
    model = search(verbose=1).fit(X, y)
    results = model.cv_results_
    assert model.best_params_["C"] > 0.05
    assert results["params"][model.best_index_] == model.best_params_
    assert results["mean_test_score"][model.best_index_] == model.best_score_
    assert np.bincount(results["stage"]).tolist() == [8, 5, 3]
    assert_array_equal(results["n_folds"], np.where(results["stage"], 3, 1))
    assert_array_equal(np.isnan(results["split0_test_score"]), results["stage"] == 0)
    assert sorted(results["rank_test_score"]) == list(range(1, 17))
    assert isinstance(model.best_estimator_, AutoUndersampledClassifier)
    assert excess_loss(model.predict_proba(X), truth) < 0.01
    assert model.score(X, y) == get_scorer("neg_log_loss")(model, X, y)
    assert "stage 2: 3 candidates on 3 folds" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "hist", "lightgbm"])
def test_scores_estimate_those_on_all_rows(name):
    base, folds = learner(name, random_state=0), KFold(3)
    if name == "lightgbm":
        base.set_params(reg_lambda=10)
    errors = {"neg_log_loss": 0.015, "roc_auc": 0.015, "average_precision": 0.15}
    exact = cross_validate(base, X, y, cv=folds, scoring=list(errors))
    for scoring, error in errors.items():
        found = search(base, {}, cv=folds, scoring=scoring, refit=False).fit(X, y)
        expected = exact[f"test_{scoring}"].mean()
        assert found.best_score_ == pytest.approx(expected, rel=error), scoring
        assert not hasattr(found, "predict")


@pytest.mark.slow
@pytest.mark.parametrize("name", BOOSTERS)
def test_candidates_that_differ_in_rounds_share_a_fit_and_score_the_same(
    name, monkeypatch
):
    fits, train = [], candidates.fit_and_score
    monkeypatch.setattr(
        candidates, "fit_and_score", lambda *fit: fits.append(1) or train(*fit)
    )
    base, space = learner(name), {"n_estimators": [30, 40, 60]}
    shared = search(base, space, cv=2, refit=False).fit(X, y).cv_results_
    assert len(fits) == 2
    monkeypatch.setattr(candidates, "identify", lambda settings: object())
    apart = search(base, space, cv=2, refit=False).fit(X, y).cv_results_
    assert_allclose(shared["mean_test_score"], apart["mean_test_score"], rtol=1e-5)


class Witness(Spy):
    """Records the row numbers that it is trained and scored on."""

    seen = ()

    def predict_proba(self, X):
        Witness.seen += ((self.X_[:, 0], X[:, 0]),)
        return super().predict_proba(X)


@pytest.mark.parametrize("cv", [3, GroupKFold(3), TimeSeriesSplit(3)], ids=str)
def test_rows_are_split_before_they_are_sampled(cv, monkeypatch):
    monkeypatch.setattr(Witness, "seen", ())
    numbers = np.arange(len(y))
    in_time = isinstance(cv, TimeSeriesSplit)
    groups = None if in_time else numbers // 100
    search(Witness(), {}, cv=cv, refit=False).fit(numbers[:, None], y, groups=groups)
    assert len(Witness.seen) >= 3
    for trained, scored in Witness.seen:
        assert len(trained) < 21_000
        assert not set(trained // (1 if in_time else 100)) & set(
            scored // (1 if in_time else 100)
        )
        assert trained.max() < scored.min() or not in_time


@pytest.mark.parametrize("routed", [False, True])
def test_weights_and_groups_reach_training_and_scoring(routed, request):
    base, weights = LogisticRegression(), np.where(y, 1, 4.0)
    expected = get_scorer("neg_log_loss")(
        clone(base).fit(X, y, weights), X, y, sample_weight=weights
    )
    if routed:
        request.getfixturevalue("routing")
        base.set_fit_request(sample_weight=True)
    model = search(base, {"C": [1]}).fit(X, y, weights, groups=np.arange(len(y)) // 9)
    assert model.best_score_ == pytest.approx(expected, rel=0.02)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean() / 4, rel=0.1)


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning"
)  # raised within the converters
def test_candidates_swap_the_estimator_and_the_winner_exports():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", LogisticRegression())])
    booster = learner("lightgbm")
    space = [
        {"model": [booster], "model__max_depth": [1]},
        {"model": [GaussianNB(priors=[0.5, 0.5])]},
        {"model__C": [1]},
    ]
    model = search(pipeline, space).fit(X, y)
    assert model.best_params_ == {"model__C": 1}
    assert model.cv_results_["param_model__C"].mask.tolist() == [True, True, False]
    assert booster.max_depth == 2
    assert_allclose(to_plain(model).predict_proba(X), model.predict_proba(X))
    assert_allclose(proba_by_onnx(model, X), model.predict_proba(X), rtol=1e-2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_early_stopping_and_three_classes():
    (X, y, truth), validation = three_class_data(30_000), three_class_data(9000, 1)[:2]
    base = learner("lightgbm", n_estimators=500, early_stopping_rounds=5)
    model = search(base, {"max_depth": [2, 6]}, cv=2).fit(X, y, eval_set=[validation])
    assert model.best_params_ == {"max_depth": 2}
    assert model.best_estimator_.estimator_.best_iteration_ < 200
    assert excess_loss(model.predict_proba(X), truth) < 0.02


@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
def test_failures_are_handled_as_scikit_learn_does():
    space = {"C": [-1, 1]}
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        model = search(space=space, error_score=np.nan).fit(X, y)
    assert np.isnan(model.cv_results_["mean_test_score"][0])
    assert model.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="'C' parameter"):
        search(space=space).fit(X, y)
    failing = search(space={"C": [-1, -2]}, error_score=0)
    with pytest.raises(ValueError, match=r"(?s)All the \d+ fits failed.*'C' parameter"):
        failing.fit(X, y)
    assert not hasattr(failing, "classes_")


def test_a_seed_gives_scikit_learns_candidates_and_any_n_jobs_the_same_result():
    space = {"C": loguniform(1e-4, 1)}
    first, second = (search(space=space, n_iter=4, n_jobs=n).fit(X, y) for n in (1, 2))
    assert first.cv_results_["params"] == list(
        ParameterSampler(space, 4, random_state=0)
    )
    assert_array_equal(
        *(each.cv_results_["mean_test_score"] for each in (first, second))
    )
    loaded = pickle.loads(pickle.dumps(second))
    assert_array_equal(first.predict_proba(X), loaded.predict_proba(X))


@pytest.mark.slow
def test_on_a_dask_cluster(dask_client):
    with (
        joblib.parallel_config(backend="dask", client=dask_client),
        pytest.importorskip("distributed").get_task_stream(dask_client) as tasks,
    ):
        remote = search(n_jobs=2).fit(X, y)
    assert len(tasks.data) >= 3
    assert_allclose(remote.best_score_, search().fit(X, y).best_score_)


def test_workers_get_only_sampled_rows(monkeypatch):
    sizes, run = [], candidates.fit_and_score

    def measuring(*arguments):
        sizes.append(len(pickle.dumps(arguments)))
        return run(*arguments)

    monkeypatch.setattr(candidates, "fit_and_score", measuring)
    X, y = np.zeros((1_000_000, 5)), np.arange(1_000_000) % 5000 == 0
    search(Spy(), {}, refit=False).fit(X, y, np.ones(len(y)))
    assert max(sizes) < X.nbytes / 20


def test_it_nests_in_cross_validate():
    scores = cross_validate(
        search(space={"C": [1e-6, 1]}), X, y, cv=2, scoring="roc_auc"
    )
    assert scores["test_score"].min() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_iter": 0}, "n_iter must be"),
        ({"n_iter": 10**9}, "at most 10,000"),
        ({"scoring": ["roc_auc", "f1"]}, "refit must be set"),
        ({"error_score": "skip"}, "error_score must be"),
        ({"cv": 1}, "cv must be"),
        ({"tolerance": 2}, "tolerance must be"),
        ({"estimator": FrozenEstimator(LogisticRegression()), "space": {}}, "Frozen"),
        ({"refit": 3}, "refit must be"),
        ({"space": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"estimator": AutoUndersampledClassifier(), "space": {}}, "bare estimator"),
    ],
    ids=str,
)
def test_bad_options(options, message, data):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(*data)


def test_skops_needs_to_trust_only_the_two_estimators(data):
    skops = pytest.importorskip("skops.io")
    model = search(space={"C": [0.1, 1]}).fit(*data)
    trusted = [UndersampledSearchCV, AutoUndersampledClassifier]
    loaded = skops.loads(skops.dumps(model), trusted=trusted)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.cv_results_["param_C"].tolist() == [0.1, 1]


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


@pytest.mark.parametrize("tolerance", [0.01, 0])
def test_the_refit_is_calibrated_on_the_searchs_own_folds(tolerance):
    (X, y, _), (X_new, y_new, _) = logistic_data(6000), logistic_data(20_000, seed=1)
    options = {"cv": TimeSeriesSplit(2), "tolerance": tolerance, "random_state": 0}
    model = UndersampledSearchCV(
        RandomForestClassifier(15), {"max_features": [1, 2]}, **options
    )
    assert d2_log_loss_score(y_new, model.fit(X, y).predict_proba(X_new)) > 0.03
    assert model.best_estimator_.report_["held_out"]["n_events"] == y[4000:].sum()
