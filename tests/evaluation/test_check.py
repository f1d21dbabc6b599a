import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from undercal import CalibrationWarning, PriorCorrectedClassifier

from ..helpers import (
    BOOSTERS,
    Echo,
    Spy,
    bare,
    learner,
    logistic_data,
    three_class_data,
    wrap,
)


def one_percent(seed):
    return logistic_data(20_000, intercept=-5.65, seed=seed)[:2]


def fires(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    return any(each.category is CalibrationWarning for each in caught)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xgboost", "neighbours", "tree"])
def test_catches_overconfident_bases(name):
    base = {
        "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(),
        "neighbours": KNeighborsClassifier,
        "tree": DecisionTreeClassifier,
    }[name]()
    assert all(fires(bare(base, random_state=s), *one_percent(s)) for s in range(5))


@pytest.mark.slow
def test_rarely_fires_on_a_well_specified_model():
    assert sum(fires(bare(random_state=s), *one_percent(s)) for s in range(50)) == 0


def test_the_warning_gives_the_factor_and_the_remedies():
    y = np.arange(10_000) % 100 == 0
    # With p = 0.04 for all rows, four times the true 1% is predicted.
    X = np.full((len(y), 1), 0.04 / (0.04 + 0.96 / 99))
    with pytest.warns(CalibrationWarning, match="calibration='auto'") as caught:
        model = bare(Echo()).fit(X, y)
    assert re.search("predicts 4 times the true number", str(caught[0].message))
    mended = clone(model).set_params(calibration="auto").fit(X, y)
    assert mended.predict_proba(X)[0, 1] == pytest.approx(0.01, rel=1e-3)
    silent = bare(Echo(), self_check=False).fit(X, y)
    assert_array_equal(model.sample_indices_, silent.sample_indices_)


def test_several_classes():
    X, y, _ = three_class_data()
    assert fires(bare(DecisionTreeClassifier()), X, y)
    assert not fires(bare(), X, y)


@pytest.mark.parametrize("calibration", ["auto", None, "sigmoid"])
@pytest.mark.parametrize("name", ["encoder", "bayes"])
def test_a_level_in_one_dropped_row_is_refused_and_the_advice_works(name, calibration):
    X, y = np.arange(50_000)[:, None] % 3, np.arange(50_000) % 100 == 0
    X[1] = 3
    strict, lenient = CategoricalNB(), CategoricalNB(min_categories=4)
    if name == "encoder":
        strict, lenient = (
            # Inside a search, the encoder sees the sample alone.
            GridSearchCV(
                make_pipeline(OneHotEncoder(handle_unknown=each), LogisticRegression()),
                {},
                cv=2,
            )
            for each in ("error", "ignore")
        )
    with pytest.raises(ValueError, match=r"(?s)not in its sample.*handle_unknown"):
        wrap(strict, calibration=calibration).fit(X, y)
    proba = wrap(lenient, calibration=calibration).fit(X, y).predict_proba(X)
    assert proba[:, 1].mean() == pytest.approx(0.01, rel=0.1)


def test_malformed_data_is_an_error_whichever_rows_are_drawn():
    X, y = np.ones((20, 1), dtype=object), np.repeat([0, 1, 2], [7, 10, 3])
    X[0, 0] = {}
    for seed in range(10):
        with pytest.raises(TypeError, match="dict"):
            bare(random_state=seed).fit(X, y)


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
        yield bare(base, sampling_strategy=0.2), X, y
    yield PriorCorrectedClassifier(base, beta=0.1, calibration=None), X[kept], y[kept]


@pytest.mark.parametrize(("lift", "message"), [(1, r"[12]\.\d"), (-1, r"0\.[345]")])
@pytest.mark.parametrize("frozen", [False, True])
def test_rebalancing_by_unknown_means_shows_in_both_directions(lift, message, frozen):
    for model, X, y in both(Distorted(lift=lift), frozen):
        with pytest.warns(CalibrationWarning, match=f"predicts {message}"):
            model.fit(X, y)
        assert model.set_params(self_check=False).fit(X, y).beta_ < 1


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
    for seed in range(2):
        X, y, truth = logistic_data(30_000, intercept=-5, seed=seed)
        model = bare(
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
        bare(ByRow(), **options),
        np.column_stack([np.arange(len(y)), odds / (1 + odds)]),
        y,
    )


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


def test_stochastic_gradient_descent_is_shifted_and_not_weighted():
    X, y, _ = logistic_data(100_000, intercept=-6)
    base, options = SGDClassifier(loss="log_loss"), {"sampling_strategy": 0.25}
    in_fit, in_predict = (
        bare(base, correct_in=each, self_check=False, **options).fit(X, y)
        for each in ("fit", "predict")
    )
    assert_allclose(in_fit.estimator_.predict_proba(X), in_predict.predict_proba(X))


@pytest.mark.parametrize("solver", ["sag", "saga"])
def test_solvers_that_step_by_weight_get_no_large_weights(solver):
    X, y, _ = logistic_data(60_000, intercept=-6.5)
    base = LogisticRegression(solver=solver)
    in_fit, in_predict = (
        bare(base, correct_in=each).fit(X, y) for each in ("fit", "predict")
    )
    assert_allclose(in_fit.estimator_.predict_proba(X), in_predict.predict_proba(X))
