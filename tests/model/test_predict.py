import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC

from ..helpers import wrap


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_linear_svc_has_its_coefficients_for_each_two_classes(n_classes):
    X, y = make_classification(
        400, n_informative=5, n_classes=n_classes, random_state=0
    )
    options = {"calibration": "sigmoid", "ensemble": False}
    model = wrap(SVC(kernel="linear"), **options).fit(X, y)
    assert_array_equal(model.coef_, model.estimator_.coef_)
    assert not hasattr(model, "intercept_")


def test_the_intercept_of_a_base_that_is_not_logistic_is_refused(data):
    model = wrap(SGDClassifier(loss="modified_huber"), self_check=False).fit(*data)
    assert model.coef_.shape == (1, 4)
    with pytest.raises(AttributeError, match="No intercept_ gives"):
        model.intercept_  # noqa: B018
