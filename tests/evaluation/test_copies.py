import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, SMOTE
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold

from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._evaluation.copies import (
    chance_of_a_tie,
    fingerprints,
    has_copies,
    has_synthetic_events,
)
from undercal._evaluation.holdout import Holdout

from ..helpers import logistic_data


def test_large_integers_keep_their_own_fingerprints():
    assert len(set(fingerprints(2**60 + np.arange(100), np.arange(100)))) == 100


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("continuous", True),
        ("wide", True),
        ("texts", True),
        ("rounded", True),
        ("flags", True),
        ("whole numbers", True),  # chance would give one tie in a few such tables
        ("ids", False),
        ("coarse", False),
    ],
)
def test_rows_are_copies_only_where_a_tie_cannot_be_chance(kind, expected):
    rng = np.random.default_rng(0)
    rows = {
        "continuous": rng.standard_normal((1000, 1)),
        "wide": rng.integers(10_000, size=(1000, 3)),
        "texts": np.array([f"the row that is number {each}" for each in range(1000)]),
        "rounded": rng.standard_normal((1000, 10)).round(1),
        "flags": rng.random((1000, 40)) < 0.5,
        "whole numbers": rng.integers(4, size=(1000, 8)),
        "ids": np.arange(1000)[:, None],
        "coarse": np.arange(1000)[:, None] % 70 + 0.5,  # events equal other rows too
    }[kind]
    X, y = np.repeat(rows, 3, axis=0), np.arange(3000) < 150
    assert has_copies(Data(X, read_labels(y))) == expected
    assert not has_copies(Data(rows[:60], read_labels(y[::3][:60])))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_chance_of_a_tie_is_the_product_over_the_columns(container):
    # Of the 6 pairs of rows, 2 tie in the first column and 3 in the second.
    rows = container(np.array([[0, 1], [0, 2], [3, 2], [3, 2]]))
    assert chance_of_a_tie(rows) == pytest.approx(2 / 6 * 3 / 6)


@pytest.mark.parametrize("cv", [5, StratifiedKFold(shuffle=True, random_state=0)])
def test_copies_stay_together_under_any_cv(cv):
    X, y, _ = logistic_data()
    origin = np.random.default_rng(0).permutation(np.tile(np.arange(len(y)), 3))
    for train, test in Holdout(
        Data(X[origin], read_labels(y[origin])), cv, {}, 0
    ).every_split():
        assert not set(origin[train.rows()]) & set(origin[test.rows()])
        assert train.n_rows + test.n_rows == len(origin)


def test_a_splitter_that_holds_out_only_copies_is_refused():
    X, y, _ = logistic_data()
    twice = Data(np.r_[X, X], read_labels(np.r_[y, y]))
    with pytest.raises(ValueError, match=r"no training rows|only copies"):
        Holdout(twice, KFold(2), {}, 0).every_split()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sampler", [SMOTE(), SMOTE(sampling_strategy=0.15), ADASYN()])
def test_an_oversamplers_events_are_recognised(sampler, dtype):
    X, y, _ = logistic_data()
    made_X, made_y = sampler.set_params(random_state=0).fit_resample(X.astype(dtype), y)
    order = np.random.default_rng(0).permutation(len(made_y))
    rarer = np.array([0.01, 1])
    assert has_synthetic_events(
        Data(made_X[order], read_labels(made_y[order]), upstream_class_beta=rarer)
    )


def test_real_events_are_not_taken_for_an_oversamplers():
    X, y, _ = logistic_data(20_000)
    for rows in X, X.round(1), X[:, :1] * [1, 2, 3], X[:, :2], X.round():
        assert not has_synthetic_events(Data(rows, read_labels(y)))
