import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from undercal._numerics.draws import draw_rows

from ..helpers import wrap


@pytest.mark.parametrize("seed", range(20))
def test_draws_are_sorted_exact_and_share_rows_only_when_they_must(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat([0, 1, 2], [rng.integers(30, 900), 25, 6]))
    counts = np.bincount(codes)
    sizes = rng.integers(1, counts + 1)
    draws = draw_rows(codes, sizes, rng, n_draws=int(rng.integers(1, 7)))
    for rows in draws:
        assert np.all(np.diff(rows) > 0)
        assert_array_equal(np.bincount(codes[rows]), sizes)
    uses = np.bincount(np.concatenate(draws), minlength=len(codes))
    assert all(np.ptp(uses[codes == code]) <= 1 for code in range(3))


@pytest.mark.parametrize("n_rare", [3, 20])  # both ways of locating rows
def test_every_majority_row_is_equally_likely(n_rare):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 1], [50, n_rare]))
    draws = [draw_rows(codes, np.array([20, n_rare]), rng, 3)[2] for _ in range(1000)]
    uses = np.bincount(np.concatenate(draws))
    assert chisquare(uses[codes == 0]).pvalue > 0.001


@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng])
def test_random_state_repeats_and_varies(make, data):
    first, again, other = (
        wrap(random_state=make(seed)).fit(*data).sample_indices_ for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
