import numpy as np
import pytest

from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._evaluation.copies import fingerprints, has_copies


def test_large_integers_keep_their_own_fingerprints():
    assert len(set(fingerprints(2**60 + np.arange(100), np.arange(100)))) == 100


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("continuous", True),
        ("wide", True),
        ("texts", True),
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
        "ids": np.arange(1000)[:, None],
        "coarse": np.arange(1000)[:, None] % 70 + 0.5,  # events equal other rows too
    }[kind]
    X, y = np.repeat(rows, 3, axis=0), np.arange(3000) < 150
    assert has_copies(Data(X, read_labels(y))) == expected
    assert not has_copies(Data(rows[:60], read_labels(y[::3][:60])))
