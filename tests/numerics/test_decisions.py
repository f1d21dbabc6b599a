import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from undercal import PriorCorrectedClassifier, bayes_threshold

from ..helpers import Echo, bare, logistic_data, three_class_data, wrap


@pytest.mark.parametrize(
    "base", [None, KNeighborsClassifier(4), RandomForestClassifier(10)]
)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [logistic_data, three_class_data])
def test_prior_keeps_the_uncorrected_decisions_even_on_ties(base, seed, make):
    X, y, _ = make(2000, seed=seed)
    y = y if seed % 2 else y.max() - y
    model = bare(base, threshold="prior", self_check=False).fit(X, y)
    assert_array_equal(model.predict(X), model.estimator_.predict(X))


def test_prior_at_another_ratio_cuts_at_the_samples_prior(data):
    X, y = data
    model = wrap(sampling_strategy=0.25, threshold="prior").fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba_uncorrected(X)[:, 1] > 0.2)


def test_a_number_applies_to_the_rare_class_and_needs_no_refit(data):
    X, y = data[0], np.array(["ok", "fraud"])[data[1]]
    model = wrap().fit(X, y).set_params(threshold=0.1)
    assert_array_equal(model.predict(X) == "fraud", model.predict_proba(X)[:, 0] >= 0.1)
    with pytest.raises(ValueError, match="threshold must be"):
        model.set_params(threshold=10).predict(X)
    with pytest.raises(ValueError, match="needs two classes"):
        wrap(threshold=0.1).fit(*three_class_data()[:2])


def test_bayes_threshold_picks_the_cheaper_action():
    rng = np.random.default_rng(0)
    p, false_alarm, miss = rng.random((3, 1000)) * [[1], [10], [50]]
    assert_array_equal(
        p > bayes_threshold(false_alarm, miss), (1 - p) * false_alarm < p * miss
    )
    assert bayes_threshold(1, 3) == 0.25
    assert_allclose(bayes_threshold(2, [0, 6]), [1, 0.25])


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ((-1, 1), "cost_fp must be finite and not negative"),
        ((1, [1, np.nan]), "cost_fn .* NaN"),
        ((1, np.inf), "finite"),
        ((0, [1, 0]), "both zero"),
        (([1, 2], [1, 2, 3]), "same length"),
        (([[1], [2]], 1), "1-D"),
    ],
)
def test_bad_costs(costs, message):
    with pytest.raises(ValueError, match=message):
        bayes_threshold(*costs)


@pytest.mark.parametrize("threshold", [0.5, {True: 0.5}])
def test_a_probability_at_the_threshold_is_flagged(threshold):
    model = bare(Echo(), beta=1, threshold=threshold, self_check=False)
    model.fit(np.zeros((10, 1)), np.arange(10) < 2)
    assert model.predict(np.array([[0.4999], [0.5]])).tolist() == [False, True]


@pytest.mark.parametrize("prevalence", [0.4, 0.6])
def test_a_named_threshold_stays_with_its_class(prevalence, data):
    X, y = data[0], np.array(["ok", "fraud"])[data[1]]
    model = PriorCorrectedClassifier(
        wrap(), prevalence={"fraud": prevalence}, threshold={"fraud": 0.3}
    )
    assert_array_equal(
        model.fit(X, y).predict(X) == "fraud", model.predict_proba(X)[:, 0] >= 0.3
    )


def test_a_named_threshold_among_three_classes_and_bad_ones():
    X, y, _ = three_class_data()
    model = wrap(threshold={2: 0.1}).fit(X, y)
    proba = model.predict_proba(X)
    assert_array_equal(
        model.predict(X), np.where(proba[:, 2] >= 0.1, 2, proba[:, :2].argmax(axis=1))
    )
    for bad, message in [
        ({3: 0.1}, "do not contain"),
        ({1: 0.1, 2: 0.1}, "one label"),
        ({1: 2}, "threshold must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            wrap(threshold=bad).fit(X, y)
