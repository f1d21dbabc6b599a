"""The estimators inside scikit-learn's own checks and tools."""

import numpy as np
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from undercal import (
    AutoUndersampledClassifier,
    PriorCorrectedClassifier,
    UndersampledCalibratedClassifier,
    UndersampledSearchCV,
)

from ..helpers import COEF, excess_loss, logistic_data, wrap

ESTIMATORS = [
    UndersampledCalibratedClassifier(),
    UndersampledCalibratedClassifier(DecisionTreeClassifier(), n_estimators=2, cv=2),
    UndersampledCalibratedClassifier(sampler=RandomUnderSampler(), cv=2),
    UndersampledCalibratedClassifier(
        sampler="guided", correct_in="fit", calibration="sigmoid", cv=2, ensemble=False
    ),
    UndersampledCalibratedClassifier(GaussianNB(), beta=0.8, cv=2),
    UndersampledCalibratedClassifier(
        LinearSVC(), sampler="guided", calibration="spline", cv=2
    ),
    AutoUndersampledClassifier(cv=2),
    AutoUndersampledClassifier(DecisionTreeClassifier(), calibration="isotonic", cv=2),
    UndersampledSearchCV(
        LogisticRegression(), {"C": [0.1, 1]}, cv=2, error_score="raise"
    ),
    # The checks use many kinds of label, and only this beta suits them all.
    PriorCorrectedClassifier(LogisticRegression(), beta=1.0, cv=2),
]


def expected_failures(estimator):
    if isinstance(estimator, PriorCorrectedClassifier):
        return {}
    reason = "A random draw from repeated rows differs from one from weighted rows."
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@pytest.mark.slow
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore")  # the checks feed in degenerate data on purpose
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [ESTIMATORS[0], ESTIMATORS[-1]])
def test_column_names_check(estimator):
    pytest.importorskip("pandas")
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_tags_follow_the_base():
    def tags(base):
        return get_tags(wrap(base)).input_tags

    assert tags(HistGradientBoostingClassifier()).allow_nan
    assert not tags(None).allow_nan
    assert tags(None) == get_tags(LogisticRegression()).input_tags
    assert tags(MultinomialNB()).positive_only
    assert tags(SVC(kernel="precomputed")).pairwise


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), wrap()),
        wrap(make_pipeline(StandardScaler(), LogisticRegression())),
        CalibratedClassifierCV(wrap()),
        StackingClassifier(
            [("a", wrap())], LogisticRegression(), stack_method="decision_function"
        ),
        wrap(StackingClassifier([("a", LinearSVC())])),
    ],
    ids=["last step", "around", "calibrated", "stacked", "around a stack"],
)
def test_held_out_probabilities_are_right_inside_other_estimators(model):
    X, y, truth = logistic_data(20_000)
    proba = cross_val_predict(model, X, y, cv=3, method="predict_proba")
    assert excess_loss(proba, truth) < 0.01


def test_scorers_see_one_ranking(data):
    scores = cross_validate(wrap(), *data, scoring=["roc_auc", "roc_auc_ovr"])
    assert_allclose(scores["test_roc_auc"], scores["test_roc_auc_ovr"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The calibration slope")  # C=1e-5 is far too timid
def test_grid_search_over_own_and_nested_parameters(data):
    grid = {
        "estimator__logisticregression__C": [1e-5, 1],
        "sampling_strategy": ["auto", 0.25],
        "sampler": ["uniform", "guided"],
        "calibration": [None, "sigmoid"],
        "n_estimators": [1, 2],
    }
    model = wrap(make_pipeline(StandardScaler(), LogisticRegression()), cv=2)
    search = GridSearchCV(
        model, grid, scoring="neg_log_loss", cv=2, n_jobs=2, error_score="raise"
    ).fit(*data)
    assert len(np.unique(search.cv_results_["mean_test_score"])) == 32
    assert search.best_score_ > -0.16


@pytest.mark.slow
def test_tuned_threshold_on_log_odds_finds_the_prior():
    X, y, _ = logistic_data(40_000, intercept=-6.5)
    tuned = TunedThresholdClassifierCV(wrap(), response_method="decision_function")
    score = balanced_accuracy_score(y, tuned.fit(X, y).predict(X))
    # The prior is the best threshold for balanced accuracy.
    assert tuned.best_threshold_ == pytest.approx(np.log(y.mean()), abs=0.7)
    assert score > 0.73


@pytest.mark.parametrize("options", [{}, {"calibration": "sigmoid", "cv": 2}], ids=str)
def test_feature_selection_reads_a_linear_bases_coefficients(options):
    X, y, _ = logistic_data(30_000)
    model = wrap(**options)
    assert RFE(model, n_features_to_select=3).fit(X, y).support_.tolist() == [
        1,
        1,
        1,
        0,
    ]
    assert SelectFromModel(model, threshold=0.3).fit(X, y).get_support().sum() == 3
    assert_allclose(model.fit(X, y).coef_[0], COEF, atol=0.1)
    assert not hasattr(wrap(sampler="guided").fit(X, y), "coef_")


def test_groups_are_accepted_without_calibration(data):
    grouped = wrap().fit(*data, groups=np.arange(len(data[1])) // 3)
    assert_allclose(grouped.coef_, wrap().fit(*data).coef_)


def test_sizes_beyond_the_stated_limits_are_refused(data):
    with pytest.raises(ValueError, match="at most 10,000"):
        wrap(n_estimators=10**9).fit(*data)
    with pytest.raises(ValueError, match="5,000 classes"):
        wrap(sampler="guided").fit(np.zeros((20_000, 1)), np.arange(20_000) % 5000)


@pytest.mark.parametrize("names", [["ok", "fraud"], [1, 2], [2, 1]])
def test_cross_val_predict_with_options_that_name_a_label(names):
    X, y, _ = logistic_data()
    labels, (majority, event) = np.array(names)[y], names
    column = sorted(names).index(event)

    def predict(model, labels):
        return cross_val_predict(model, X, labels, cv=3, method="predict_proba")

    proba = predict(wrap(threshold={event: 0.1}), labels)
    assert proba[:, column].mean() == pytest.approx(y.mean(), rel=0.15)
    # It renames the classes to 0 and 1, so a rate by label can no longer be placed.
    with pytest.raises(ValueError, match="cross_val_predict"):
        predict(wrap(beta={majority: 0.2}), labels)
    proba = predict(wrap(beta={majority: 0.2, event: 1}), labels)
    assert_allclose(proba[:, column], predict(wrap(beta=0.2), y)[:, 1], rtol=0.02)
