from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from ..helpers import logistic_data, wrap


def test_a_target_encoder_is_seeded():
    X, y, _ = logistic_data()
    base = make_pipeline(TargetEncoder(), LogisticRegression())
    first, second = (
        wrap(base).fit(X.round(), y).predict_proba(X.round()) for _ in "ab"
    )
    assert_array_equal(first, second)
