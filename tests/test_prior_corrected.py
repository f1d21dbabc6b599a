import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.preprocessing import TargetEncoder
from sklearn.svm import LinearSVC

from undercal import PriorCorrectedClassifier

from .helpers import Spy, excess_loss, logistic_data, three_class_data, wrap

NAMES = np.array(["ok", "fraud"])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("option", ["beta", "prevalence"])
def test_upstream_downsampling_that_leaves_fraud_the_larger_class(named, option):
    X, y, truth = logistic_data(400_000, intercept=-5.6)
    kept = (y == 1) | (np.random.default_rng(1).random(len(y)) < 0.005)
    assert y[kept].mean() > 0.6
    value = {"beta": 0.005, "prevalence": y.mean()}[option]
    if named:
        value = {"ok" if option == "beta" else "fraud": value}
    model = PriorCorrectedClassifier(
        LogisticRegression(), threshold=0.05, **{option: value}
    )
    model.fit(X[kept], NAMES[y[kept]] if named else y[kept])

    fraud = 0 if named else 1
    proba = model.predict_proba(X)[:, fraud]
    assert excess_loss(np.column_stack([1 - proba, proba]), truth) < 0.005
    assert model.class_prior_[fraud] == pytest.approx(y.mean(), rel=0.06)
    assert model.beta_ == pytest.approx(0.005, rel=0.06)
    assert_array_equal(model.predict(X) == model.classes_[fraud], proba >= 0.05)


@pytest.mark.parametrize("freeze", [False, True])
def test_equals_the_sampling_estimator_on_its_sample(freeze):
    X, y, _ = three_class_data()
    main = wrap(threshold="prior").fit(X, y)
    rows, beta = main.sample_indices_, dict(enumerate(main.class_beta_))
    base = FrozenEstimator(main.estimator_) if freeze else LogisticRegression()
    coef = main.estimator_.coef_
    model = PriorCorrectedClassifier(base, beta=beta, threshold="prior")
    model = clone(model).fit(X[rows], y[rows])
    assert main.estimator_.coef_ is coef
    assert_allclose(model.predict_proba(X), main.predict_proba(X))
    assert_allclose(model.class_prior_, main.class_prior_)
    assert_array_equal(model.predict(X), main.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("freeze", [False, True])
def test_around_the_sampling_estimator(options, freeze, data):
    X, y = data
    inner = wrap(**options).fit(X, y)
    model = PriorCorrectedClassifier(
        FrozenEstimator(inner) if freeze else inner, prevalence=0.001
    )
    shift = np.log(0.001 / 0.999) - np.log(y.mean() / (1 - y.mean()))
    assert model.fit(X, y).log_odds_offset_ == pytest.approx(shift)
    assert_allclose(model.decision_function(X), inner.decision_function(X) + shift)


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        lambda inner: inner,
        FixedThresholdClassifier,
        lambda inner: make_pipeline(FixedThresholdClassifier(inner)),
        lambda inner: GridSearchCV(inner, {"threshold": [None]}),
        lambda inner: StackingClassifier([("a", LogisticRegression())], inner),
        lambda inner: make_pipeline(RandomUnderSampler(), inner),
        CalibratedClassifierCV,
        lambda inner: wrap(inner, calibration="sigmoid"),
    ],
)
def test_a_second_correction_starts_from_the_first(between, freeze, data):
    X, y = data
    base = between(PriorCorrectedClassifier(Spy(), beta=0.1))
    base = FrozenEstimator(base.fit(X, y)) if freeze else base
    model = PriorCorrectedClassifier(base, prevalence=0.3).fit(X, y)
    # The bases that recalibrate find the level only to within their smoothing.
    assert_allclose(model.predict_proba(X[:1]), [[0.7, 0.3]], atol=0.005)


@pytest.mark.slow
def test_a_new_prevalence_for_a_model_with_a_tuned_threshold(data):
    X, y = data
    inner = PriorCorrectedClassifier(LogisticRegression(), beta=0.1)
    tuned = FrozenEstimator(TunedThresholdClassifierCV(inner).fit(X, y))
    model = PriorCorrectedClassifier(tuned, prevalence=0.3).fit(X, y)
    direct = PriorCorrectedClassifier(LogisticRegression(), prevalence=0.3).fit(X, y)
    assert_allclose(model.predict_proba(X), direct.predict_proba(X))


@pytest.mark.parametrize(
    "between",
    [
        BaggingClassifier,
        lambda inner: VotingClassifier([("a", inner), ("b", Spy())], voting="soft"),
        wrap,
        lambda inner: VotingClassifier([("a", wrap(inner))], voting="soft"),
    ],
)
def test_a_first_correction_that_cannot_be_followed_is_refused(between, data):
    base = between(PriorCorrectedClassifier(Spy(), beta=0.1))
    with pytest.raises(ValueError, match=r"estimator__\w+ is a PriorCorrected"):
        PriorCorrectedClassifier(base, prevalence=0.3).fit(*data)


def test_rebalancing_in_front_of_the_sampling_estimator_is_calibrated_away(data):
    base = make_pipeline(RandomUnderSampler(random_state=1), wrap())
    model = PriorCorrectedClassifier(base, beta=0.5).fit(*data)
    total = model.predict_proba(data[0])[:, 1] @ (2 - data[1])
    assert total == pytest.approx(data[1].sum(), rel=0.15)


@pytest.mark.parametrize("freeze", [False, True])
def test_weights_set_the_training_mix(freeze):
    X, y = np.zeros((6, 1)), ["a", "a", "a", "b", "b", "c"]
    weights, shares = [1, 2, 3, 4, 5, 6], {"a": 0.9, "b": 0.09, "c": 0.01}
    base = LogisticRegression(tol=1e-10).fit(X, y, weights)
    model = PriorCorrectedClassifier(
        FrozenEstimator(base) if freeze else base, prevalence=shares
    )
    assert_allclose(
        model.fit(X, y, weights).predict_proba(X[:1]), [[0.9, 0.09, 0.01]], rtol=1e-5
    )


def test_routed_weights_in_a_search(routing, data):
    X, y = data
    weights = np.linspace(1, 2, len(y))
    model = PriorCorrectedClassifier(
        Spy().set_fit_request(sample_weight=True), beta=0.5
    )
    search = GridSearchCV(model.set_score_request(sample_weight=False), {"beta": [0.5]})
    search.fit(X, y, sample_weight=weights)
    assert_array_equal(search.best_estimator_.estimator_.weight_, weights)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, [0, 1], "exactly one.*neither"),
        ({"beta": 0.1, "prevalence": 0.1}, [0, 1], "exactly one.*both"),
        ({"beta": 0.1}, ["a", "b"], r"beta=\{label: 0.1\}"),
        ({"prevalence": 0.1}, [1, 2], "needs 0/1"),
        ({"beta": 0.1}, [0, 1, 2], "needs 0/1"),
        ({"beta": 0}, [0, 1], r"\(0, 1\]"),
        ({"beta": {"x": 0.1}}, ["a", "b"], "do not contain"),
        ({"prevalence": np.nan}, [0, 1], "NaN"),
        ({"prevalence": 1.0}, [0, 1], "above 0"),
        ({"prevalence": {}}, [0, 1], "sum to 1"),
        ({"prevalence": {0: 0.9, 1: 0.2}}, [0, 1], "sum to 1"),
        (
            {"prevalence": {0: 0.9, 1: 0.1}},
            [0, 1, 2],
            r"each of the labels \[0, 1, 2\]",
        ),
    ],
)
def test_bad_options(options, labels, message):
    model = PriorCorrectedClassifier(Spy(), **options)
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((len(labels), 1)), labels)
    assert not hasattr(model, "classes_")


def test_bad_bases(data):
    X, y = data

    def fit(base):
        return PriorCorrectedClassifier(base, beta=0.1).fit(X, y)

    with pytest.raises(ValueError, match="no predict_proba"):
        fit(LinearSVC())
    with pytest.raises(ValueError, match="fitted on the classes"):
        fit(FrozenEstimator(LogisticRegression().fit(X, NAMES[y])))
    with pytest.raises(NotFittedError):
        fit(FrozenEstimator(LogisticRegression()))
    with pytest.raises(ValueError, match="unclear whether these rows were downsampled"):
        fit(FrozenEstimator(LogisticRegression(class_weight="balanced").fit(X, y)))


@pytest.mark.parametrize(
    "arguments", [(), (None, None), (logistic_data()[0],)], ids=len
)
def test_a_frozen_base_needs_no_labels_with_beta(arguments, data):
    X, y = data
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    expected = PriorCorrectedClassifier(frozen, beta=0.1).fit(X, y)
    model = PriorCorrectedClassifier(frozen, beta=0.1, threshold={1: 0.01}).fit(
        *arguments
    )
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_allclose(model.decision_function(X * 30), expected.decision_function(X * 30))
    assert_array_equal(model.predict(X), expected.predict_proba(X)[:, 1] >= 0.01)
    assert (model.beta_, model.n_features_in_) == (0.1, 4)
    with pytest.raises(ValueError, match="fitted without labels"):
        model.set_params(threshold="prior").predict(X)
    with pytest.raises(ValueError, match="Pass the training labels"):
        PriorCorrectedClassifier(frozen, prevalence=0.1).fit(*arguments)


def test_a_frozen_estimator_of_ours_knows_its_own_shares(data):
    model = PriorCorrectedClassifier(FrozenEstimator(wrap().fit(*data)), prevalence=0.2)
    expected = clone(model).fit(*data).predict_proba(data[0])
    assert_array_equal(model.fit().predict_proba(data[0]), expected)
    assert_allclose(model.class_prior_, [0.8, 0.2])


@pytest.mark.parametrize("freeze", [False, True])
def test_beta_undoes_class_weights_without_a_warning(freeze):
    X, y, truth = logistic_data(20_000)
    base = LogisticRegression(class_weight={0: 1, 1: 10})
    model = PriorCorrectedClassifier(
        FrozenEstimator(base.fit(X, y)) if freeze else base, beta=0.1
    )
    assert excess_loss(model.fit(X, y).predict_proba(X), truth) < 0.003
    assert model.class_prior_[1] == pytest.approx(y.mean())


def test_either_nesting_flags_the_same_rows():
    X, y, _ = logistic_data(20_000)
    around = PriorCorrectedClassifier(wrap(), beta=0.1, threshold="prior").fit(X, y)
    inside = wrap(
        PriorCorrectedClassifier(LogisticRegression(), beta=0.1), threshold="prior"
    )
    assert_allclose(inside.fit(X, y).class_prior_, around.class_prior_)
    assert_array_equal(inside.predict(X), around.predict(X))


@pytest.mark.parametrize("library", ["statsmodels.api", "lightgbm", "xgboost"])
def test_a_model_without_scikit_learns_interface_points_to_the_formula(library, data):
    module, (X, y) = pytest.importorskip(library), data
    native = {
        "statsmodels.api": lambda: module.Logit(y, X).fit(disp=False),
        "lightgbm": lambda: module.train({"verbose": -1}, module.Dataset(X, y), 1),
        "xgboost": lambda: module.train({}, module.DMatrix(X, y), 1),
    }[library]()
    for base in (native, FrozenEstimator(native)):
        for model in (PriorCorrectedClassifier(base, beta=0.1), wrap(base)):
            with pytest.raises(ValueError, match="correct_proba"):
                model.fit(X, y)


@pytest.mark.parametrize("beta", [0.1, 0.5])
def test_what_beta_undoes_is_reported_and_other_weights_are_calibrated_away(beta, data):
    model = PriorCorrectedClassifier(
        LogisticRegression(class_weight={1: 10}), beta=beta
    )
    X, y = data
    assert ("like the population" in model.fit(X, y).summary()) == (beta == 0.1)
    weights = np.where(y, 1, 1 if beta == 0.1 else 2)
    assert model.predict_proba(X)[:, 1] @ weights == pytest.approx(y.sum(), rel=0.15)


def test_prevalence_starts_from_the_shares_that_a_frozen_base_shows():
    X, y, truth = logistic_data(30_000, intercept=-5)
    kept = (y == 1) | (np.arange(len(y)) % 20 == 0)
    frozen = FrozenEstimator(LogisticRegression().fit(X[kept], y[kept]))
    model = PriorCorrectedClassifier(frozen, prevalence=y.mean()).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.15)


def test_downsampled_rows_are_held_out_until_they_can_fix_the_level():
    X, y, _ = logistic_data(6000, intercept=0)
    model = PriorCorrectedClassifier(LogisticRegression(), beta=0.01).fit(X, y)
    # One fold has enough events, but only 600 of the 3,000 other rows.
    assert model.report_["held_out"]["source"] == "4 folds"


def test_an_encoder_that_reads_the_labels_is_tested_on_the_rows_as_they_are():
    X, y, truth = logistic_data(30_000)
    kept = (y == 1) | (np.arange(len(y)) % 5 == 0)
    base = make_pipeline(TargetEncoder(), LogisticRegression(C=100))
    model = PriorCorrectedClassifier(base, beta=0.2).fit(X[kept].round(), y[kept])
    assert model.report_["held_out"]["total_before"] == pytest.approx(1, abs=0.1)
    assert excess_loss(model.predict_proba(X.round()), truth) < 0.06
