import numpy as np
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from ..helpers import Spy, logistic_data, wrap


def kept(counts, **options):
    y = np.repeat(np.arange(len(counts)), counts)
    model = wrap(Spy(), **options).fit(y[:, None], y)
    sizes = np.bincount(y[model.sample_indices_])
    assert_array_equal(model.class_beta_, sizes / counts)
    assert model.beta_ == model.class_beta_[np.argmax(counts)]
    return sizes.tolist()


@pytest.mark.parametrize(
    ("counts", "strategy"),
    [
        *[
            ([60, 500, 30], name)
            for name in ("auto", "majority", "not minority", "not majority", "all")
        ],
        ([60, 500, 30], {1: 77, 2: 10}),
        ([60, 500, 30], lambda y: {1: int(np.sum(y == 0))}),
        ([500, 20], 0.3),
        ([20, 500], 1.0),
    ],
)
def test_sizes_match_imbalanced_learn(counts, strategy):
    y = np.repeat(np.arange(len(counts)), counts)
    _, theirs = RandomUnderSampler(sampling_strategy=strategy).fit_resample(
        y[:, None], y
    )
    assert kept(counts, sampling_strategy=strategy) == np.bincount(theirs).tolist()


@pytest.mark.parametrize(
    ("counts", "options", "expected"),
    [
        ([500, 7], {"sampling_strategy": 0.07}, [100, 7]),
        ([500, 7], {"sampling_strategy": np.float32(0.07)}, [100, 7]),
        ([500, 7], {"sampling_strategy": 1e-300}, [500, 7]),
        ([500, 7], {"sampling_strategy": {0: 900}}, [500, 7]),
        ([500, 40, 30], {"sampling_strategy": 0.25}, [120, 40, 30]),
        # A class of a few rows sets no size, unless no minority class is larger.
        ([500, 30, 10], {"sampling_strategy": 0.25}, [120, 30, 10]),
        ([500, 60, 29], {}, [60, 60, 29]),
        ([500, 1, 20], {}, [20, 1, 20]),
        ([7, 100], {"beta": 0.29}, [7, 29]),
        ([500, 7], {"beta": 1e-9}, [1, 7]),
        ([500, 30, 10], {"beta": 0.1}, [50, 30, 10]),
        ([500, 30, 10], {"beta": {0: 0.1, 1: 0.5}}, [50, 15, 10]),
    ],
)
def test_sizes(counts, options, expected):
    assert kept(counts, **options) == expected


def test_percent_ratios_are_exact():
    for percent in range(1, 101):
        assert kept([2200, 21], sampling_strategy=percent / 100)[0] == 2100 // percent


@pytest.mark.parametrize(
    "options",
    [
        {"sampling_strategy": 0.01},
        {"beta": 1},
        {"sampling_strategy": 0.01, "sampler": "guided"},
        {"sampler": RandomUnderSampler(sampling_strategy=0.01)},
    ],
)
def test_a_ratio_that_is_met_changes_nothing(options):
    X, y, _ = logistic_data()
    model = wrap(**options).fit(X, y)
    assert model.beta_ == 1
    assert_allclose(
        model.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[
            ({"beta": v}, "beta must be")
            for v in (0, -1, 1.1, np.nan, "a", True, [0.1])
        ],
        ({"beta": {0: 2}}, "beta must be"),
        ({"beta": {"ok": 0.5}}, r"\['ok'\].*among \[0, 1\]"),
        ({"sampling_strategy": {2: 5}}, r"\[2\]"),
        ({"sampling_strategy": {0: 0}}, "at least 1"),
        ({"sampling_strategy": {0: 0.5}}, "use beta"),
        ({"sampling_strategy": 4}, "0.25 for 1:4"),
        ({"sampling_strategy": np.nan}, "sampling_strategy"),
        ({"sampling_strategy": "minority"}, "must be one of"),
        ({"sampling_strategy": 0.5, "beta": 0.5}, "Give one"),
    ],
)
def test_bad_sizes(options, message, data):
    with pytest.raises(ValueError, match=message):
        wrap(**options).fit(*data)
