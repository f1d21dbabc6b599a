"""Draws from tables in which a row can stand for many."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._numerics.draws import proportional_chances
from undercal._training.sample import Sample

from ..helpers import Spy, formula, logistic_data


@pytest.mark.parametrize("seed", range(20))
def test_chances_add_up_and_are_proportional_below_one(seed):
    rng = np.random.default_rng(seed)
    measure = rng.choice([0, 1, 1, 2, 50, 1000], 60) * rng.choice([1, 1.5], 60)
    size = rng.integers(1, np.count_nonzero(measure))
    chances = proportional_chances(measure, size)
    assert chances.sum() == pytest.approx(size)
    free = (chances < 1) & (measure > 0)
    scale = chances[free][0] / measure[free][0]
    assert_allclose(chances, np.minimum(1, scale * measure))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_an_aggregated_table_gives_the_model_of_the_rows_it_stands_for(options, seed):
    X, y, truth = logistic_data(30_000, intercept=-4.5, seed=seed)
    heavy = (y == 0) & (np.random.default_rng(seed).random(len(y)) < 0.005)
    model = formula(**options, random_state=seed).fit(X, y, np.where(heavy, 200, 1))
    # The heavy rows double the majority, which halves the odds.
    expected = expit(
        np.log(truth / (1 - truth))
        - np.log((1 - y).sum() + 199 * heavy.sum())
        + np.log((1 - y).sum())
    )
    assert model.predict_proba(X)[:, 1].sum() / expected.sum() == pytest.approx(
        1, abs=0.25
    )


def test_heavy_rows_are_kept_and_the_weight_of_the_class_is_exact():
    y = np.arange(5000) % 50 == 0
    weights = np.where(np.arange(5000) % 250 == 1, 1000.0, 1)
    weights[2::5] = 0
    model = formula(Spy(), self_check=False).fit(np.arange(5000)[:, None], y, weights)
    rows, given = model.sample_indices_, model.estimator_.weight_
    assert model.beta_ == 100 / 4900
    assert (len(rows), np.sum(weights[rows] == 1000), weights[rows].min()) == (
        200,
        20,
        1,
    )
    assert given[~y[rows]].sum() == pytest.approx(model.beta_ * weights[~y].sum())
    assert_array_equal(given[y[rows]], 1)


def test_mildly_unequal_weights_leave_the_draw_alone(data):
    weights = np.random.default_rng(0).exponential(size=len(data[1]))
    assert_array_equal(
        formula().fit(*data, weights).sample_indices_,
        formula().fit(*data).sample_indices_,
    )


def test_a_row_that_is_forced_into_a_sample_represents_only_itself():
    codes = np.array([0, 0, 0, 0, 0, 1])
    sample = Sample(np.array([1, 3, 5]), np.array([0.4, 1])).including(
        np.array([0, 3]), codes
    )
    assert sample.rows.tolist() == [0, 1, 3, 5]
    assert sample.population_weights(Data(None, read_labels(codes))).tolist() == [
        1,
        2.5,
        1,
        1,
    ]
