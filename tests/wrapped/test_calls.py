import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ..helpers import learner, wrap


def test_catboosts_own_forms_of_input_get_a_message_of_their_own(data):
    X, y = pd.DataFrame(data[0]), data[1]
    model = wrap(learner("catboost")).fit(X, y)
    with pytest.raises(ValueError, match="For a single row"):
        model.predict_proba(X.iloc[0])
    pool = pytest.importorskip("catboost").Pool(X, y)
    assert_array_equal(model.predict_proba(pool), model.predict_proba(X))
    for labels in (y, None):
        with pytest.raises(TypeError, match="X is a Pool"):
            model.fit(pool, labels)
