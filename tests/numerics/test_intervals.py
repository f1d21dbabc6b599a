import numpy as np
import pytest
from scipy.special import expit

from undercal._numerics.intervals import d2_interval, design_effect, risk_bands
from undercal._numerics.scores import Scores


def scored(risks, y, weights=1.0):
    return Scores.of(
        np.log(np.c_[1 - risks, risks]), y.astype(int), weights + 0 * risks
    )


def clustered(seed, n_clusters, size):
    rng = np.random.default_rng(seed)
    risks = expit(rng.normal(-3, 1.2, n_clusters))
    cluster = np.repeat(np.arange(n_clusters), size)
    return scored(risks[cluster], (rng.random(n_clusters) < risks)[cluster]), cluster


@pytest.mark.parametrize("size", [1, 5])
def test_the_interval_covers_the_true_d2_even_for_rows_that_repeat(size):
    true = clustered(0, 500_000, 1)[0].d2()
    low, high = np.transpose(
        [d2_interval(*clustered(k, 2000, size)) for k in range(200)]
    )
    assert 0.91 < np.mean((low < true) & (true < high)) < 0.995


def test_rows_that_repeat_five_times_count_a_fifth():
    assert design_effect(*clustered(0, 2000, 5)) == pytest.approx(5, rel=0.01)


def test_bands_by_hand():
    # The 20 rows at a risk of a half straddle the first two bands.
    risks = np.repeat([0.5, 0.1, 0.01], [20, 80, 900])
    y = np.isin(np.arange(1000), [*range(8), 20, 21, *range(100, 118)])
    bands = risk_bands(scored(risks, y), 1.0)
    assert [each["rows"] for each in bands] == [0.01, 0.09, 0.9]
    assert [each["predicted"] for each in bands] == pytest.approx([0.5, 13 / 90, 0.01])
    assert [each["observed"] for each in bands] == pytest.approx([0.4, 6 / 90, 0.02])
    # Wilson's interval for 18 of 900 is 0.0127 to 0.0314.
    assert bands[2]["interval"] == pytest.approx([0.0127, 0.0314], rel=0.04)
