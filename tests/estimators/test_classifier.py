import pytest
from numpy.testing import assert_array_equal

from ..helpers import learner, wrap


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_in_another_order_give_the_same_probabilities(data, library):
    version = pytest.importorskip("lightgbm").__version__
    if library == "polars" and version.startswith("4.6"):
        pytest.skip("LightGBM 4.6 cannot be fitted on a Polars frame.")
    X, y = (
        pytest.importorskip(library).DataFrame(
            dict(zip("abcd", data[0].T, strict=True))
        ),
        data[1],
    )
    model, turned = wrap(learner("lightgbm")).fit(X, y), X[list("dcba")]
    for name in ("predict_proba", "decision_function", "predict_proba_uncorrected"):
        assert_array_equal(getattr(model, name)(turned), getattr(model, name)(X))
    with pytest.raises(ValueError, match="same order"):  # as scikit-learn's own do
        wrap().fit(X, y).predict(turned)
