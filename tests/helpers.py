"""Data with a known posterior, and bases that record or dictate what happens."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier
from undercal.export import to_onnx

COEF = np.array([1.2, -0.8, 0.5, 0.0])


def logistic_data(n_rows=3000, intercept=-4.0, seed=0):
    """Return X, y and the true probabilities; about 4.5% are events by default."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, len(COEF)))
    truth = expit(X @ COEF + intercept)
    return X, (rng.random(n_rows) < truth).astype(int), truth


def three_class_data(n_rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 2))
    truth = softmax(X @ [[0, 1.0, -0.5], [0, 0.3, 1.0]] + [0, -2.3, -3.8], axis=1)
    y = (rng.random((n_rows, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    return X, y, truth


def separable_data(n_rows, n_events, seed):
    """Return two Gaussian classes that are 4.5 standard deviations apart."""
    rng = np.random.default_rng(seed)
    y = np.zeros(n_rows, dtype=int)
    y[rng.choice(n_rows, n_events, replace=False)] = 1
    return rng.standard_normal((n_rows, 2)) + np.outer(y, [4.5, 0]), y


def excess_loss(proba, truth):
    """Return expected log loss over the least possible, minus 1."""
    if truth.ndim == 1:
        truth = np.column_stack([1 - truth, truth])
    return np.sum(truth * np.log(proba)) / np.sum(truth * np.log(truth)) - 1


def lost(model, on_all_rows, X, truth):
    """Return the true share of the all-rows skill that a model lacks."""
    null = np.tile(model.class_prior_, (len(truth), 1))
    null, ours, best = (
        excess_loss(proba, truth)
        for proba in (null, model.predict_proba(X), on_all_rows.predict_proba(X))
    )
    return (ours - best) / (null - best)


def auto(estimator=None, **options):
    return AutoUndersampledClassifier(estimator, **{"random_state": 0, **options})


def wrap(estimator=None, **options):
    return UndersampledCalibratedClassifier(estimator, **{"random_state": 0, **options})


def bare(estimator=None, **options):
    """Return the estimator that applies the formula alone."""
    return wrap(estimator, calibration=None, **options)


def formula(estimator=None, **options):
    """Return it without a check too. A calibration would hide a wrong correction."""
    return wrap(estimator, **{"calibration": None, "self_check": False, **options})


BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def learner(name, **settings):
    """Return a small, sound learner; skip the test if its library is missing."""
    if name == "logistic":
        return LogisticRegression(**settings)
    if name == "hist":
        return HistGradientBoostingClassifier(
            **{
                "max_iter": 40,
                "l2_regularization": 5,
                "max_depth": 2,
                "learning_rate": 0.2,
            }
            | settings
        )
    library = pytest.importorskip(name)
    settings = {"n_estimators": 40, "max_depth": 2, "learning_rate": 0.2} | settings
    if name == "lightgbm":
        return library.LGBMClassifier(verbose=-1, n_jobs=1, **settings)
    if name == "xgboost":
        return library.XGBClassifier(n_jobs=1, **settings)
    return library.CatBoostClassifier(
        verbose=0, thread_count=1, allow_writing_files=False, **settings
    )


def every_pair(**axes):
    """Parametrize over half of all combinations, in which any two values still meet."""
    assert len(axes) > 2
    combinations = product(*map(enumerate, axes.values()))
    cases = (zip(*each, strict=True) for each in combinations)
    half = [values for places, values in cases if sum(places) % 2 == 0]
    return pytest.mark.parametrize(list(axes), half)


def event_ratio(model, X, truth):
    """Return the events predicted over the events expected."""
    return model.predict_proba(X)[:, 1].sum() / truth.sum()


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps what `fit` was given, and predicts the class shares."""

    def fit(self, X, y, sample_weight=None, **params):
        self.X_, self.y_, self.weight_, self.params_ = X, y, sample_weight, params
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        counts = np.bincount(codes, sample_weight)
        self.shares_ = counts / counts.sum()
        return self

    def predict_proba(self, X):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return np.tile(self.shares_, (n_rows, 1))


class Echo(ClassifierMixin, BaseEstimator):
    """Predicts the first column of X as the probability of the second class."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


# Options that between them reach every kind of fitted state.
CONFIGURATIONS = {
    "plain": {},
    "draws": {"n_estimators": 3, "threshold": "prior"},
    "guided": {"sampler": "guided", "sampling_strategy": 0.25, "threshold": 0.1},
    "sigmoid": {"calibration": "sigmoid", "cv": 3},
    "spline": {"calibration": "spline", "cv": 3, "n_estimators": 2},
    "isotonic": {"calibration": "isotonic", "cv": 3},
    "guided-spline": {
        "sampler": "guided",
        "sampling_strategy": 0.25,
        "calibration": "spline",
        "cv": 3,
        "n_estimators": 2,
    },
    "in-fit": {"sampler": "guided", "sampling_strategy": 0.25, "correct_in": "fit"},
    "one-model": {"calibration": "sigmoid", "cv": 3, "ensemble": False},
}


def proba_by_onnx(model, X):
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    rows = X.astype(np.float32)
    exported = to_onnx(model, rows).SerializeToString()
    session = pytest.importorskip("onnxruntime").InferenceSession(exported)
    return session.run(["probabilities"], {"X": rows})[0]
