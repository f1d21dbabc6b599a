"""scikit-learn's own results on all rows are the truth.

They are matched exactly on a table that is too small to sample, and else closely.
"""

import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from undercal import AutoUndersampledClassifier, UndersampledSearchCV, sampling_curve
from undercal.metrics import sampled_scorer

from ..helpers import logistic_data

NAMES = ["neg_log_loss", "roc_auc", "average_precision", "neg_brier_score", "f1"]


def money(y, proba, amount):
    return -np.mean(amount * (y - proba) ** 2)


def mean_risk(estimator, X, y):
    assert estimator.n_features_in_ == 4
    return estimator.predict_proba(X)[y == 1, 1].mean()


def two_scores(estimator, X, y):
    return {"a": mean_risk(estimator, X, y), "b": estimator.score(X, y)}


def last_of_the_best(results):
    ranks = next(value for key, value in results.items() if key.startswith("rank_"))
    return np.flatnonzero(ranks == 1)[-1]


class Case:
    """A random mix of an estimator, scorers, weights, routing and a splitter."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.X, self.y, _ = logistic_data(self.pick(400, 2500), -2.2, seed)
        self.routed, self.params = self.pick(False, True), {}
        self.is_weighted = self.pick(False, True)
        self.cv = self.pick(
            KFold(3), StratifiedKFold(2), GroupKFold(3), TimeSeriesSplit(3)
        )
        if isinstance(self.cv, GroupKFold):
            self.params["groups"] = rng.integers(30, size=len(self.y))
        if self.is_weighted:
            self.params["sample_weight"] = rng.integers(1, 4, len(self.y))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def estimator_and_grid(self):
        base, name, values = self.pick(
            (LogisticRegression(), "C", [1e-3, 1e-2, 0.1, 1, 10]),
            (
                DecisionTreeClassifier(max_depth=3, random_state=0),
                "min_samples_leaf",
                [20, 40, 80, 99],
            ),
        )
        grid = {name: values + self.pick([], [-1])}
        if self.pick(False, False, True):
            grid["class_weight"] = [None, {0: 1, 1: 3}]
        if self.routed:
            base.set_fit_request(sample_weight=self.pick(True, True, False))
        if self.pick(False, self.routed or not self.is_weighted):
            scaler = StandardScaler()
            if self.routed:
                scaler.set_fit_request(sample_weight=False)
            base = Pipeline([("scale", scaler), ("model", base)])
            grid = {f"model__{key}": value for key, value in grid.items()}
            grid["scale__with_std"] = self.pick([True], [True, False])
        return base, grid

    def scorer(self):
        kind = self.pick("name", "name", "function", "money" if self.routed else "name")
        if kind == "function":
            return mean_risk
        if kind == "money":
            self.params["amount"] = self.rng.random(len(self.y))
            scorer = make_scorer(money, response_method="predict_proba")
            return scorer.set_score_request(amount=True)
        name = self.pick(*NAMES)
        if not self.routed:
            return name
        return get_scorer(name).set_score_request(sample_weight=self.pick(True, False))

    def scoring_and_refit(self):
        kind = self.pick("one", "one", "several", "several", "dict")
        if kind == "one":
            return self.scorer(), self.pick(True, False, last_of_the_best)
        several = two_scores
        if kind == "several":
            several = {"a": self.scorer(), "b": self.scorer()}
            if self.is_weighted and not self.routed:  # a function would fail on weights
                several = {"a": self.pick(*NAMES), "b": self.pick(*NAMES)}
        return several, self.pick("a", "b", False, True, last_of_the_best)


def outcome(function, *arguments, **keywords):
    """Return the result or the error, and the kinds of warning that are not ours."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except (ValueError, TypeError) as error:
            result = error
    return result, {each.category.__name__ for each in caught} - {"CalibrationWarning"}


@pytest.mark.parametrize(
    "seed",
    [*range(12), *(pytest.param(n, marks=pytest.mark.slow) for n in range(12, 28))],
)
def test_the_search_agrees_with_grid_search(seed):
    case = Case(seed)
    with sklearn.config_context(enable_metadata_routing=case.routed):
        (base, grid), (scoring, refit) = (
            case.estimator_and_grid(),
            case.scoring_and_refit(),
        )
        options = {"scoring": scoring, "refit": refit, "cv": case.cv}
        options["error_score"] = case.pick(np.nan, np.nan, -9, "raise")
        (theirs, their_warnings), (ours, our_warnings) = (
            outcome(search.fit, case.X, case.y, **case.params)
            for search in (
                GridSearchCV(base, grid, **options),
                UndersampledSearchCV(
                    base, grid, n_iter=99, calibration=None, **options
                ),
            )
        )
        if isinstance(theirs, Exception):
            # From scikit-learn 1.10, it refuses weights that every part has declined.
            is_declined = "{'sample_weight'}, which are not routed" in str(theirs)
            assert type(ours) is type(theirs) or is_declined
            return
        assert not isinstance(ours, Exception), ours
        assert ("FitFailedWarning" in our_warnings) == (
            "FitFailedWarning" in their_warnings
        )
        if refit and not (callable(refit) and theirs.multimetric_):
            given = {k: v for k, v in case.params.items() if k == "amount"}
            scores = [
                outcome(each.score, case.X, case.y, **given)[0]
                for each in (theirs, ours)
            ]
            if ours.best_index_ == theirs.best_index_ and not isinstance(
                scores[0], Exception
            ):
                assert scores[1] == pytest.approx(scores[0])

    found, expected = ours.cv_results_, theirs.cv_results_
    assert found.keys() - expected.keys() == {"stage", "n_folds", "n_rows"}
    is_complete = found["n_folds"] == theirs.n_splits_
    assert is_complete.sum() >= 3
    for key, values in expected.items():
        if key == "params":
            assert found[key] == values
            continue
        assert (type(found[key]), found[key].dtype) == (type(values), values.dtype)
        if key.startswith("split"):
            has_run = is_complete | ~np.isnan(found[key])
            assert_allclose(found[key][has_run], values[has_run], rtol=1e-6, atol=1e-12)
        elif key.startswith(("mean_test", "std_test")):
            assert_allclose(
                found[key][is_complete], values[is_complete], rtol=1e-5, atol=1e-9
            )
        elif key.startswith("rank") and is_complete.all():
            assert_array_equal(found[key], values)
    for name in (
        "best_index_",
        "best_score_",
        "best_params_",
        "best_estimator_",
        "refit_time_",
    ):
        assert hasattr(ours, name) == hasattr(theirs, name), name
    assert (ours.multimetric_, ours.n_splits_) == (
        theirs.multimetric_,
        theirs.n_splits_,
    )
    assert type(ours.scorer_) is type(theirs.scorer_)
    if is_complete.all() and hasattr(theirs, "best_index_"):
        assert ours.best_index_ == theirs.best_index_


@pytest.mark.parametrize("seed", range(20))
def test_the_sampled_scorer_and_the_curve_agree_with_cross_validate(seed):
    case = Case(seed)
    with sklearn.config_context(enable_metadata_routing=case.routed):
        base, scoring = case.estimator_and_grid()[0], case.scoring_and_refit()[0]
        params = dict(case.params)
        groups = None if case.routed else params.pop("groups", None)
        options = {"cv": case.cv, "groups": groups, "params": params}
        exact, sampled = (
            outcome(cross_validate, base, case.X, case.y, scoring=each, **options)[0]
            for each in (scoring, sampled_scorer(scoring))
        )
        model = AutoUndersampledClassifier(clone(base), calibration=None)
        curve, _ = outcome(
            sampling_curve, model, case.X, case.y, betas=[1], scoring=scoring, **options
        )
    if isinstance(exact, Exception):
        assert type(sampled) is type(curve) is type(exact)
        return
    keys = [key for key in exact if key.startswith("test_")]
    for key in keys:
        assert_allclose(sampled[key], exact[key])
    assert_allclose(curve["score"], [exact[key].mean() for key in keys], rtol=1e-6)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_scores_from_samples_are_close_to_those_of_grid_search(scoring):
    X, y, _ = logistic_data(120_000, -6)
    grid, cv = {"var_smoothing": [1e-9, 0.5, 3]}, StratifiedKFold(3)
    options = {"scoring": scoring, "cv": cv, "refit": False}
    truth = GridSearchCV(GaussianNB(), grid, **options).fit(X, y).cv_results_
    ours = UndersampledSearchCV(GaussianNB(), grid, random_state=0, **options).fit(X, y)
    assert ours.cv_results_["n_rows"].max() < len(y) / 10
    best = ours.best_index_
    for key in ("mean", "split0", "split1", "split2"):
        found, exact = (each[f"{key}_test_score"] for each in (ours.cv_results_, truth))
        assert found[best] == pytest.approx(exact[best], rel=0.02)
    assert truth["mean_test_score"][best] == pytest.approx(
        truth["mean_test_score"].max(), rel=0.005
    )
