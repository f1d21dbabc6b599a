"""The configurations whose pickles are stored, and the command that stores them.

    python -m tests.saved_models

It adds missing files for the current format and never replaces one: a stored model
stands for what users have on disk. The pickles name the classes below, so those must
stay in this module.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from undercal import (
    AutoUndersampledClassifier,
    PriorCorrectedClassifier,
    UndersampledSearchCV,
)
from undercal._model.saved import FORMAT

from .helpers import CONFIGURATIONS, three_class_data, wrap

FOLDER = Path(__file__).parent / "saved"
METHODS = ["predict_proba", "predict_proba_uncorrected", "decision_function", "predict"]
ATTRIBUTES = [
    "classes_",
    "class_beta_",
    "class_prior_",
    "beta_",
    "log_odds_offset_",
    "sample_indices_",
    "sampling_loss_",
    "n_features_in_",
    "sampler_",
    "correct_in_",
    "calibration_",
    "best_score_",
]


class TinyMargins(ClassifierMixin, BaseEstimator):
    """Gaussian classes of unit variance, in NumPy alone, so that it never changes."""

    def fit(self, X, y):
        self.classes_, counts = np.unique(y, return_counts=True)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        self.bias_ = np.log(counts) - (self.means_**2).sum(axis=1) / 2
        return self

    def logits(self, X):
        return X @ self.means_.T + self.bias_

    def decision_function(self, X):
        logits = self.logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits


class Tiny(TinyMargins):
    def predict_proba(self, X):
        return softmax(self.logits(X), axis=1)


class Overconfident(Tiny):
    def logits(self, X):
        return 5 * super().logits(X)


class TinyKernel(Tiny):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


class TinyWeighted(Tiny):
    def fit(self, X, y, sample_weight=None):
        self.__dict__.pop("classes_", None)
        return self.partial_fit(X, y, np.unique(y), sample_weight)

    def partial_fit(self, X, y, classes=None, sample_weight=None):
        if not hasattr(self, "classes_"):
            self.classes_, self.totals_, self.sums_ = np.asarray(classes), 0, 0
        weights = np.asarray(y) == self.classes_[:, None]
        weights = weights * (1.0 if sample_weight is None else sample_weight)
        self.totals_ += weights.sum(axis=1)
        self.sums_ += weights @ X
        self.means_ = self.sums_ / self.totals_[:, None]
        self.bias_ = np.log(self.totals_) - (self.means_**2).sum(axis=1) / 2
        return self


def cases():
    """Return ``{name: (model, X, y)}``. A function in place of y fits the model."""
    X, three, _ = three_class_data(300)
    y = np.where(three == 1, "fraud", "ok")
    calibrated = {"calibration": "sigmoid", "cv": 2}
    binary = {
        name: wrap(TinyWeighted(), **options)
        for name, options in CONFIGURATIONS.items()
    }
    rates = np.column_stack([np.ones(len(y)), np.where(X[:, 0] > 0, 0.5, 0.2)])
    binary |= {
        "tolerance": wrap(TinyWeighted(), tolerance=0.1, threshold={"fraud": 0.2}),
        "auto": AutoUndersampledClassifier(TinyWeighted(), random_state=0),
        "search": UndersampledSearchCV(TinyWeighted(), {}, cv=2, random_state=0),
        "auto-threshold": AutoUndersampledClassifier(
            FixedThresholdClassifier(Tiny(), threshold=0.1, pos_label="fraud"),
            random_state=0,
        ),
        "auto-calibrated": wrap(Overconfident(), calibration="auto"),
        "prior-calibrated": PriorCorrectedClassifier(Overconfident(), beta={"ok": 0.1}),
        "margins-auto": wrap(TinyMargins()),
        "random-sampler": wrap(Tiny(), sampler=RandomUnderSampler()),
        "smote": wrap(Tiny(), sampler=SMOTE(), **calibrated),
        "margins": wrap(TinyMargins(), sampler="guided", **calibrated),
        "own-pilot": wrap(Tiny(), sampler="guided", pilot=TinyMargins()),
        "prior-beta": PriorCorrectedClassifier(
            Tiny(), beta={"ok": 0.1}, threshold=0.02
        ),
        "prior-nested": PriorCorrectedClassifier(
            wrap(Tiny()), prevalence={"fraud": 0.01}
        ),
        "prior-frozen": PriorCorrectedClassifier(
            FrozenEstimator(Tiny().fit(X, y)), beta={"ok": 0.1}
        ),
    }
    return {name: (model, X, y) for name, model in binary.items()} | {
        "kernel": (wrap(TinyKernel(), self_check=False), X @ X.T / 20, y),
        "three-classes": (wrap(Tiny(), threshold="prior"), X, three),
        "three-classes-spline": (wrap(Tiny(), calibration="spline", cv=2), X, three),
        "three-classes-guided": (wrap(Tiny(), sampler="guided"), X, three),
        "sample-beta": (
            PriorCorrectedClassifier(TinyWeighted()),
            X,
            lambda model: model.fit(X, y, sample_beta=rates),
        ),
        "stream": (
            wrap(TinyWeighted(), beta=0.5),
            X,
            lambda model: model.partial_fit(X, y, classes=["fraud", "ok"]),
        ),
        "no-labels": (
            PriorCorrectedClassifier(
                FrozenEstimator(Tiny().fit(X, y)), beta={"ok": 0.1}
            ),
            X,
            lambda model: model.fit(),
        ),
    }


def observe(model, X):
    """Return what the model shows its users, as plain lists."""
    seen = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This model's calibration comes after")
        seen |= {
            name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)
        }
    return {name: np.asarray(value).tolist() for name, value in seen.items()}


def store():
    for name, (model, X, y) in cases().items():
        path = FOLDER / f"format-{FORMAT}" / f"{name}.pickle"
        if not path.exists():
            y(model) if callable(y) else model.fit(X, y)
            case = {"model": model, "X": X[:25], "expected": observe(model, X[:25])}
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(case, protocol=4))


if __name__ == "__main__":
    from tests.saved_models import store  # so that no pickle refers to __main__

    store()
