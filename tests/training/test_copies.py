import numpy as np

from undercal._training.copies import fingerprints


def test_large_integers_keep_their_own_fingerprints():
    assert len(set(fingerprints(2**60 + np.arange(100), np.arange(100)))) == 100
