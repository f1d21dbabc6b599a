import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ..helpers import Spy, bare, excess_loss, logistic_data, wrap


def piped(model):
    return Pipeline([("skip", "passthrough"), ("model", model)])


@pytest.mark.parametrize("container", [np.array, list])
def test_per_row_arguments_are_cut_and_others_are_not(container, data, options):
    X, y = data
    rows = container(range(1, len(y) + 1))
    whole = {"feature_weights": rows, "label": "x" * len(y), "depth": 3, "few": [1, 2]}
    model = wrap(Spy(), **options).fit(
        X, y, rows, base_margin=rows, custom=rows, **whole
    )
    for member, kept in zip(model.estimators_, model.estimators_samples_, strict=True):
        for name in ("base_margin", "custom"):
            assert_array_equal(member.params_[name], kept + 1)
        # A correction in training adds to the weights of the class that was
        # downsampled.
        whole_class = y[kept] == 1 if "correct_in" in options else slice(None)
        assert_array_equal(
            np.asarray(member.weight_)[whole_class], kept[whole_class] + 1
        )
        assert all(member.params_[key] is value for key, value in whole.items())


def test_weights_move_the_prior_but_not_beta(data):
    X, y = data
    weights = np.where(y, 1.0, 5.0)
    model = wrap(piped(Spy()), self_check=False).fit(X, y, model__sample_weight=weights)
    assert_array_equal(model.estimator_[-1].weight_, weights[model.sample_indices_])
    assert model.beta_ == y.sum() / (1 - y).sum()
    assert model.class_prior_[1] == pytest.approx(y.sum() / weights.sum())


@pytest.mark.slow
def test_weights_give_the_weighted_population(options):
    X, y, truth = logistic_data(40_000)
    # Each majority row stands for four.
    model = wrap(**options).fit(X, y, sample_weight=np.where(y, 1, 4))
    expected = truth / (truth + 4 * (1 - truth))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(
        expected.mean(), rel=0.1
    )


@pytest.mark.parametrize("name", ["sample_weight", "w"])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_routed_weights(routing, name, in_pipeline, data):
    X, y = data
    weights = np.arange(1.0, len(y) + 1)
    base = Spy().set_fit_request(
        sample_weight=True if name == "sample_weight" else name
    )
    result = cross_validate(
        wrap(piped(base) if in_pipeline else base),
        X,
        y,
        scoring=lambda *_: 0,
        params={name: weights},
        return_estimator=True,
        return_indices=True,
    )
    model, train = result["estimator"][0], result["indices"]["train"][0]
    spy = model.estimator_[-1] if in_pipeline else model.estimator_
    assert_array_equal(spy.weight_, weights[train][model.sample_indices_])
    assert model.class_prior_[1] == pytest.approx(
        np.average(y[train], weights=weights[train])
    )


def test_weights_that_would_be_lost_are_an_error(data):
    X, y = data
    with pytest.raises(ValueError, match="does not take sample_weight"):
        wrap(KNeighborsClassifier()).fit(X, y, np.ones(len(y)))
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit does not take"):
        wrap(piped(KNeighborsClassifier())).fit(X, y, np.ones(len(y)))
    with pytest.raises(ValueError, match="model__sample_weight mean the same"):
        wrap(piped(Spy())).fit(X, y, y + 1, model__sample_weight=y + 1)


def test_plain_weights_reach_a_pipelines_last_step_as_bagging_needs():
    X, y, truth = logistic_data(20_000)
    base = wrap(make_pipeline(StandardScaler(), LogisticRegression()))
    bag = BaggingClassifier(base, n_estimators=4, random_state=0).fit(X, y)
    assert excess_loss(bag.predict_proba(X), truth) < 0.005


def test_weights_that_only_a_transformer_requests_leave_the_shares_alone(routing, data):
    X, y = data
    base = make_pipeline(
        StandardScaler().set_fit_request(sample_weight=True),
        LogisticRegression().set_fit_request(sample_weight=False),
    )
    model = wrap(base, calibration="sigmoid").fit(X, y, np.where(y, 1, 10))
    assert model.class_prior_[1] == pytest.approx(y.mean())
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_forest_that_requests_its_weights_under_an_alias(routing, data):
    X, y = data
    forest = RandomForestClassifier(5).set_fit_request(sample_weight="w")
    weights = np.where(y, 1, 10)
    model = wrap(piped(forest), self_check=False).fit(X, y, w=weights)
    assert model.class_prior_[1] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize("cv", [PredefinedSplit(np.arange(3000) % 2), [([0], [1])]])
def test_folds_that_name_rows_by_position_are_refused(cv, data):
    with pytest.raises(ValueError, match="The cv of GridSearchCV names rows"):
        wrap(piped(GridSearchCV(LogisticRegression(), {}, cv=cv))).fit(*data)


def test_weights_that_are_not_requested_are_an_error(routing, data):
    X, y = data
    weights = np.ones(len(y))
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        wrap(Spy()).fit(X, y, weights)
    model = wrap(KNeighborsClassifier())
    with pytest.raises(TypeError, match="sample_weight"):
        model.fit(X, y, weights)
    with pytest.raises(ValueError, match="weights would be lost"):
        model.set_fit_request(sample_weight=True).fit(X, y, weights)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sample_weight": [1, 1]}, "one value per row"),
        ({"sample_weight": [1, 1, -1, 1]}, "not negative"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "NaN"),
        ({"sample_weight": [1, 1, 1, 0]}, r"zero for every row of class \[1\]"),
        ({"groups": [1, 2]}, "groups must have one value per row"),
        ({"base_margin": [1, 2]}, "base_margin must have one value per row"),
    ],
)
def test_bad_per_row_arguments(params, message):
    with pytest.raises(ValueError, match=message):
        wrap(Spy()).fit(np.zeros((4, 1)), [0, 0, 0, 1], **params)


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("calibration", [None, "sigmoid"])
def test_groups_reach_a_search_in_the_base(routed, calibration, request, data):
    if routed:
        request.getfixturevalue("routing")
    X, y = data
    groups = np.arange(len(y)) % 12
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2))
    model = wrap(search, calibration=calibration, cv=2).fit(X, y, groups=groups)
    rows = model.estimators_samples_[0]
    expected = search.fit(X[rows], y[rows], groups=groups[rows]).best_score_
    assert model.estimators_[0].best_score_ == expected


def test_a_time_series_search_sees_rows_in_time_order(data):
    X, y = data
    timed = np.column_stack([np.arange(len(y)), X])
    search = GridSearchCV(Spy(), {}, cv=TimeSeriesSplit(3), scoring="neg_log_loss")
    model = wrap(search).fit(timed, y)
    assert np.all(np.diff(model.estimator_.best_estimator_.X_[:, 0]) > 0)


def test_xgboost_base_margin(data):
    xgboost = pytest.importorskip("xgboost")
    X, y = data
    base, margin = xgboost.XGBClassifier(n_estimators=5), X[:, 0] / 2
    model = bare(base, self_check=False).fit(X, y, base_margin=margin)
    rows = model.sample_indices_
    expected = base.fit(X[rows], y[rows], base_margin=margin[rows]).predict_proba(X)
    assert_allclose(model.predict_proba_uncorrected(X), expected)
