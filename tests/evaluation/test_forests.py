"""A forest whose trees are shared out over draws, and the slope for all its trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

from undercal import correct_proba
from undercal.metrics import calibration_slope

from ..helpers import auto, event_ratio, logistic_data, three_class_data, wrap

X, y, _ = logistic_data(40_000, intercept=-5)
X_new, y_new, truth = logistic_data(40_000, intercept=-5, seed=1)


@pytest.fixture
def trees(monkeypatch):
    """Record the last column, which numbers the rows, for every tree that is grown."""
    seen, original = [], DecisionTreeClassifier._fit

    def fit(self, X, *arguments, **options):
        seen.append(X[:, -1].astype(int))
        return original(self, X, *arguments, **options)

    monkeypatch.setattr(DecisionTreeClassifier, "_fit", fit)
    return seen


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_one_ordinary_forest_and_no_further_tree(kind, trees):
    base = kind(45, random_state=0)
    model = auto(base).fit(np.c_[X, np.arange(len(y))], y)
    assert model.estimator_.get_params() == base.get_params()
    assert len(model.estimator_.estimators_) == len(trees) == 45
    assert len({each.tobytes() for each in trees}) == 10
    assert model.sample_indices_.tolist() == sorted(set(np.concatenate(trees)))
    unseen = [sum(row not in each for each in trees) for row in np.flatnonzero(y)[:20]]
    assert set(unseen) == {9}


def test_a_group_is_unseen_by_the_same_trees(trees):
    groups = np.arange(len(y)) % 50
    auto(RandomForestClassifier(20)).fit(np.c_[X, np.arange(len(y))], y, groups=groups)
    assert {len(set(groups[each])) for each in trees} == {40}


@pytest.mark.parametrize(
    ("make", "n_trees"), [(auto, 20), (auto, 50), (wrap, 90)], ids=["20", "50", "third"]
)
def test_the_slope_suits_all_the_trees(make, n_trees):
    model = make(RandomForestClassifier(n_trees)).fit(X, y)
    proba = model.predict_proba(X_new)
    assert calibration_slope(y_new, proba) == pytest.approx(1, abs=0.22)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.1)
    p_s = model.predict_proba_uncorrected(X_new[:50])
    assert_allclose(correct_proba(p_s, model.class_beta_), proba[:50])


def test_three_classes_and_weights():
    (X, y, _), (X_new, _, _) = three_class_data(15_000), three_class_data(seed=1)
    weights = np.where(y == 0, 2.0, 1.0)
    model = auto(RandomForestClassifier(30)).fit(X, y, weights)
    assert "shared out" in model.summary()
    assert_allclose(model.predict_proba(X_new).mean(0), model.class_prior_, rtol=0.15)


@pytest.mark.parametrize(
    "model",
    [
        wrap(RandomForestClassifier(20), tolerance=0.02),
        auto(RandomForestClassifier(40, oob_score=True)),
        auto(RandomForestClassifier(20), cv=TimeSeriesSplit(3)),
        auto(RandomForestClassifier(20), calibration="sigmoid", cv=3),
        auto(RandomForestClassifier(10)),
    ],
    ids=["default class", "oob", "splitter", "named", "few trees"],
)
def test_where_the_trees_share_one_draw(model):
    model.fit(X[:10_000], y[:10_000])
    assert "shared out" not in model.summary()
    assert model.report_["n_kept"][0] == round(model.beta_ * model.report_["n_rows"][0])
