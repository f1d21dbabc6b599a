import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import d2_log_loss_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from undercal import CalibrationWarning, PriorCorrectedClassifier

from ..helpers import (
    BOOSTERS,
    Echo,
    Spy,
    learner,
    logistic_data,
    separable_data,
    three_class_data,
    wrap,
)


def one_percent(seed):
    return logistic_data(20_000, intercept=-5.65, seed=seed)[:2]


def fires(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    return any("times too high" in str(each.message) for each in caught)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xgboost", "neighbours", "tree"])
def test_catches_overconfident_bases(name):
    base = {
        "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(),
        "neighbours": KNeighborsClassifier,
        "tree": DecisionTreeClassifier,
    }[name]()
    assert all(fires(wrap(base, random_state=s), *one_percent(s)) for s in range(20))


@pytest.mark.slow
def test_rarely_fires_on_a_well_specified_model():
    assert sum(fires(wrap(random_state=s), *one_percent(s)) for s in range(100)) <= 1


def test_the_warning_gives_the_factor_and_the_remedies():
    y = np.arange(10_000) % 100 == 0
    # With p = 0.04 for all rows, four times the true 1% is predicted.
    X = np.full((len(y), 1), 0.04 / (0.04 + 0.96 / 99))
    with pytest.warns(CalibrationWarning, match="calibration='auto'") as caught:
        model = wrap(Echo()).fit(X, y)
    assert re.search("about 4.0 times too high", str(caught[0].message))
    silent = wrap(Echo(), self_check=False).fit(X, y)
    assert_array_equal(model.sample_indices_, silent.sample_indices_)


def test_several_classes():
    X, y, _ = three_class_data()
    assert fires(wrap(DecisionTreeClassifier()), X, y)
    assert not fires(wrap(), X, y)


def test_a_base_that_fails_on_unseen_rows_still_fits():
    X, y = np.arange(1000)[:, None] % 300, np.arange(1000) % 50 == 0
    model = wrap(make_pipeline(OneHotEncoder(), LogisticRegression()))
    with pytest.warns(CalibrationWarning, match="unknown categories"):
        model.fit(X, y)
    assert len(model.sample_indices_) == 40


def test_malformed_data_is_an_error_whichever_rows_are_drawn():
    X, y = np.ones((20, 1), dtype=object), np.repeat([0, 1, 2], [7, 10, 3])
    X[0, 0] = {}
    for seed in range(10):
        with pytest.raises(TypeError, match="dict"):
            wrap(random_state=seed).fit(X, y)


class Distorted(LogisticRegression):
    """A logistic model with a fault that no parameter of a known library names."""

    def __init__(self, gain=1.0, lift=0.0):
        super().__init__()
        self.gain, self.lift = gain, lift

    def predict_proba(self, X):
        p = expit(self.gain * self.decision_function(X) + self.lift)
        return np.column_stack([1 - p, p])


def both(base, frozen=False):
    """Yield the base inside each estimator, with rows that suit it."""
    X, y, _ = logistic_data(30_000, intercept=-5)
    kept = (y == 1) | (np.arange(len(y)) % 10 == 0)
    if frozen:
        base = FrozenEstimator(pickle.loads(pickle.dumps(base.fit(X[kept], y[kept]))))
    else:
        yield wrap(base, sampling_strategy=0.2), X, y
    yield PriorCorrectedClassifier(base, beta=0.1), X[kept], y[kept]


@pytest.mark.parametrize(
    ("lift", "message"), [(1, "times too high"), (-1, "times too low")]
)
@pytest.mark.parametrize("frozen", [False, True])
def test_rebalancing_by_unknown_means_shows_in_both_directions(lift, message, frozen):
    for model, X, y in both(Distorted(lift=lift), frozen):
        with pytest.warns(CalibrationWarning, match=rf"about 2\.\d {message}"):
            model.fit(X, y)
        assert model.set_params(self_check=False).fit(X, y).beta_ < 1


@pytest.mark.parametrize(
    ("gain", "message"), [(0.25, "underconfident"), (4, "too extreme|too high")]
)
def test_a_slope_that_is_far_off(gain, message):
    X, y, _ = logistic_data(30_000, intercept=-5)
    with pytest.warns(CalibrationWarning, match=message):
        wrap(Distorted(gain)).fit(X, y)
    rows = wrap().fit(X, y).sample_indices_
    with pytest.warns(CalibrationWarning, match=message):
        PriorCorrectedClassifier(Distorted(gain), beta=0.02).fit(X[rows], y[rows])


@pytest.mark.parametrize("seed", range(3))
def test_under_prediction_where_a_penalty_shrinks_a_separable_fit(seed):
    X, y = separable_data(1_500_000, 150, seed)
    with pytest.warns(CalibrationWarning, match="too low"):
        model = wrap().fit(X, y)
    assert model.predict_proba(X)[:, 1].sum() < 0.6 * 150


class Unnormalised(Spy):
    def predict_proba(self, X):
        return super().predict_proba(X) / 2


def test_scores_that_are_no_probabilities_are_refused():
    for base in (Unnormalised(), learner("xgboost", objective="binary:logitraw")):
        for frozen in (False, True):
            for model, X, y in both(base, frozen):
                with pytest.raises(
                    ValueError, match=r"predict_proba returns.*not prob"
                ):
                    model.fit(X, y)
                assert not hasattr(model, "classes_")


def test_a_base_that_cannot_predict_is_refused():
    class Needy(Spy):
        def predict_proba(self, X, context):
            return super().predict_proba(X)

    for model, X, y in both(Needy()):
        with pytest.raises(ValueError, match=r"Needy cannot predict.*context"):
            model.fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "hist", *BOOSTERS])
@pytest.mark.parametrize(
    "options", [{}, {"sampler": "guided", "correct_in": "fit"}], ids=str
)
def test_sound_models_draw_no_warning(name, options):
    for seed in range(5):
        X, y, truth = logistic_data(30_000, intercept=-5, seed=seed)
        model = wrap(
            learner(name), sampling_strategy=0.25, random_state=seed, **options
        )
        assert model.fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(
            truth.mean(), rel=0.2
        )


class ByRow(Spy):
    """Predicts X's second column for rows that it has not seen, and else the truth."""

    def predict_proba(self, X):
        self.n_scored_ = getattr(self, "n_scored_", 0) + len(X)
        p = np.where(np.isin(X[:, 0], self.X_[:, 0]), self.shares_[1], X[:, 1])
        return np.column_stack([1 - p, p])


def by_row(odds, **options):
    """Return a model, and rows on which its odds are `odds` times the right ones."""
    y = np.arange(len(odds)) % 50 == 0
    return (
        wrap(ByRow(), **options),
        np.column_stack([np.arange(len(y)), odds / (1 + odds)]),
        y,
    )


def test_it_judges_discarded_rows_and_not_the_training_rows():
    y = np.arange(10_000) % 50 == 0
    share = 2.2 * 200 / (0.8 * 9800)
    X = np.column_stack([np.arange(len(y)), np.full(len(y), share / (1 + share))])
    assert fires(wrap(ByRow(), beta=0.8), X, y)


def test_a_second_look_settles_what_the_first_only_suspects():
    odds = np.where(np.random.default_rng(0).random(100_000) < 0.4, 1e-3, 1.0)
    odds[np.arange(len(odds)) % 45 == 1] = 1e6
    model, X, y = by_row(odds)
    assert fires(model, X, y)
    assert model.estimator_.n_scored_ > 20_000


def test_it_heeds_the_weights():
    is_odd = np.arange(20_000) % 4 == 1
    model, X, y = by_row(np.where(is_odd, 12, 0.9))
    assert fires(model, X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.fit(X, y, np.where(is_odd, 0.01, 1))


def test_its_cost_does_not_grow_with_the_rows():
    model, X, y = by_row(np.ones(400_000))
    assert model.fit(X, y).estimator_.n_scored_ < 4000


def test_a_forest_is_not_refitted_to_judge_its_slope(monkeypatch):
    fits, fit = [], RandomForestClassifier.fit
    monkeypatch.setattr(
        RandomForestClassifier, "fit", lambda *rows: fits.append(1) or fit(*rows)
    )
    fires(wrap(RandomForestClassifier(50), sampling_strategy=0.1), *one_percent(0))
    assert len(fits) == 1


def d2(model, X, y):
    return d2_log_loss_score(y, model.predict_proba(X))


def skewed(seed, n_rows=100_000):
    """Return rows whose risk follows the logarithm of a skewed amount."""
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(0, 1.5, n_rows)
    y = rng.random(n_rows) < expit(0.5 * np.log(amounts) - 5.3)
    return np.c_[amounts, rng.standard_normal(n_rows)], y


@pytest.mark.parametrize("seed", range(4))
def test_outlying_rows_that_spoil_the_log_loss_warn_and_the_advice_mends_them(seed):
    (X, y), new = skewed(seed), skewed(100, 300_000)
    with pytest.warns(CalibrationWarning, match="log loss.*calibration='auto'") as seen:
        model = wrap(random_state=seed).fit(X, y)
    stated = float(re.search(r"D² = (-[\d.]+\d)", str(seen[0].message))[1])
    assert stated == pytest.approx(d2(model, X, y), rel=0.5)
    assert (
        d2(model.set_params(calibration="auto").fit(X, y), *new) > 0.015
    )  # all rows: 0.009


def test_outlying_rows_do_not_flatten_the_sigmoid_of_one_model():
    (X, y), new = skewed(0), skewed(100, 300_000)
    one, five = (
        d2(wrap(calibration="sigmoid", ensemble=each).fit(X, y), *new)
        for each in (False, True)
    )
    assert one > 0.75 * five > 0.018


def test_a_probability_of_one_on_a_dropped_row_is_named():
    odds = np.where(np.arange(100_000) % 50 == 0, 1, 1e-2)
    model, X, y = by_row(odds)
    X[np.arange(len(y)) % 1000 == 1, 1] = 1
    with pytest.warns(CalibrationWarning, match="probability of exactly 1"):
        model.fit(X, y)


def test_memorised_events_show_in_a_second_fit_and_the_advice_mends_them():
    X, y, _ = logistic_data(10_000)
    X = np.c_[X[:, 3], X[::-1, 3]]  # noise
    base, new = ExtraTreesClassifier(10), np.random.default_rng(1).normal(size=X.shape)
    for model in (wrap(base, beta=1), wrap(base, beta=0.9)):
        with pytest.warns(CalibrationWarning, match="worse than the class shares"):
            assert d2(model.fit(X, y), new, y) < -0.25
        assert d2(model.set_params(calibration="auto").fit(X, y), new, y) > -0.01


def test_stochastic_gradient_descent_is_shifted_and_not_weighted():
    X, y, _ = logistic_data(100_000, intercept=-6)
    base, options = SGDClassifier(loss="log_loss"), {"sampling_strategy": 0.25}
    in_fit, in_predict = (
        wrap(base, correct_in=each, self_check=False, **options).fit(X, y)
        for each in ("fit", "predict")
    )
    assert_allclose(in_fit.estimator_.predict_proba(X), in_predict.predict_proba(X))
    with pytest.warns(CalibrationWarning, match="derail stochastic gradient descent"):
        wrap(base, correct_in="fit", sampler="guided", **options).fit(X, y)


def test_one_certain_mistake_is_named_though_the_log_loss_is_good():
    y = np.arange(3000) < 600
    X = np.random.default_rng(0).standard_normal((len(y), 1)) + 20 * y[:, None]
    X[-3] = 20  # a majority row among the events, which the draw drops
    with pytest.warns(CalibrationWarning, match=r"D² = 0\.9.*1 of the .* exactly 1"):
        wrap(DecisionTreeClassifier()).fit(X, y)
