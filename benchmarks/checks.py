"""Measure how often `fit` warns, of faulty and of sound models, and what that costs.

python benchmarks/checks.py [TABLE ...] [--seeds 50]
"""

import argparse
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from common import fastest, show, simulate, verdict
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from tasks import make, read_tasks
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from undercal import (
    AutoUndersampledClassifier,
    CalibrationWarning,
    PriorCorrectedClassifier,
    UndersampledCalibratedClassifier,
)


class Distorted(ClassifierMixin, BaseEstimator):
    """Logistic regression with wrong log-odds, and no setting that gives it away."""

    def __init__(self, odds=1.0, slope=1.0):
        self.odds, self.slope = odds, slope

    def fit(self, X, y):
        self._model = LogisticRegression().fit(X, y)
        self.classes_ = self._model.classes_
        return self

    def predict_proba(self, X):
        p = expit(self.slope * self._model.decision_function(X) + np.log(self.odds))
        return np.column_stack([1 - p, p])


BOOSTER = LGBMClassifier(
    n_estimators=60, num_leaves=4, reg_lambda=10, n_jobs=1, verbose=-1
)
SOUND_BASES = {"logistic": LogisticRegression(max_iter=1000), "booster": BOOSTER}
GUIDED = {"sampler": "guided", "sampling_strategy": 0.25}
SOUND_OPTIONS = {
    "defaults": {},
    "1:10": {"sampling_strategy": 0.1},
    "guided": GUIDED,
    "guided, in fit": GUIDED | {"correct_in": "fit"},
    "tolerance": {"tolerance": 0.02, "sampler": "guided", "correct_in": "fit"},
    "sigmoid": {"calibration": "sigmoid", "cv": 3},
    "guided, spline": GUIDED | {"calibration": "spline", "cv": 3},
    "isotonic": {"calibration": "isotonic", "cv": 3, "ensemble": False},
}
FAULTY = {
    "odds 2 times too high": Distorted(odds=2),
    "odds 2 times too low": Distorted(odds=0.5),
    "odds 1.3 times too high": Distorted(odds=1.3),
    "log-odds 3 times too steep": Distorted(slope=3),
    "log-odds 3 times too flat": Distorted(slope=1 / 3),
    "default XGBoost": XGBClassifier(n_jobs=1),
    "a single tree": DecisionTreeClassifier(),
    "nearest neighbours": KNeighborsClassifier(),
    "a forest of 20 trees": RandomForestClassifier(20),
}


def logistic_rows(seed, n_rows=30_000, intercept=-5.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 5))
    truth = expit(intercept + X @ [1.2, -0.8, 0.5, 0, 0])
    return X, (rng.random(n_rows) < truth).astype(int), truth


def separable_rows(seed, n_rows=100_000):
    """Return 150 events whose true AUC is 0.999."""
    X = np.random.default_rng(seed).standard_normal((n_rows, 5))
    y = (np.arange(n_rows) % (n_rows // 150) == 0).astype(int)
    return X + np.outer(y, [4.4, 0, 0, 0, 0]), y, None


def warns(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    return any(each.category is CalibrationWarning for each in caught)


def detection(seeds):
    runs = []
    for seed, (name, base) in product(range(seeds), FAULTY.items()):
        X, y, _ = logistic_rows(seed)
        X_new, _, truth = logistic_rows(seeds + seed)
        kept = (y == 1) | (np.random.default_rng(seed).random(len(y)) < 0.02)
        sampled = UndersampledCalibratedClassifier(base, random_state=seed)
        thinned = PriorCorrectedClassifier(base, beta=0.02)
        runs.append(
            {
                "base": name,
                "sampling estimator": warns(sampled, X, y),
                "PriorCorrectedClassifier": warns(thinned, X[kept], y[kept]),
                "predicted / true events": sampled.predict_proba(X_new)[:, 1].sum()
                / truth.sum(),
            }
        )
    table = pd.DataFrame(runs).groupby("base", sort=False).mean()
    show("Share of fits that warn", table, 2)


def false_alarms(tasks, seeds):
    sets = {
        "simulated, 500 events": [partial(logistic_rows, s) for s in range(seeds)],
        "simulated, 100 events": [
            partial(logistic_rows, s, intercept=-6.8) for s in range(seeds)
        ],
    }
    for task in tasks:
        task = task.prepared("logistic")
        sets[task.name] = [partial(_rows_of, task, s) for s in range(seeds // 10 or 1)]
    runs = []
    for name, loaders in sets.items():
        for seed, load in enumerate(loaders):
            X, y, _ = load()
            for base, option in product(SOUND_BASES, SOUND_OPTIONS):
                model = UndersampledCalibratedClassifier(
                    SOUND_BASES[base], random_state=seed, **SOUND_OPTIONS[option]
                )
                runs.append((name, base, option, warns(model, X, y)))
    runs = pd.DataFrame(runs, columns=["data", "base", "options", "warned"])
    for keys in (["data", "base"], ["options"]):
        table = runs.groupby(keys, sort=False)["warned"].agg(["sum", "count"])
        show("Warnings about sound models", table)
    verdict("share of fits that warn", runs["warned"].mean(), at_most=0.02)
    # At a fixed size, such classes do get wrong probabilities, and warnings are right.
    alarms = [
        warns(AutoUndersampledClassifier(base, random_state=s), *separable_rows(s)[:2])
        for base, s in product(SOUND_BASES.values(), range(seeds))
    ]
    verdict("the same at an AUC of 0.999", np.mean(alarms), at_most=0.02)


def _rows_of(task, seed):
    train, _ = task.split(seed)
    return train.X.to_numpy(), train.y, None


def cost():
    rows = {}
    for n_rows in (200_000, 2_000_000):
        X, y, _ = simulate(n_rows, 2000 / n_rows, seed=0)
        bases = {"logistic": LogisticRegression(), "LightGBM": make("lightgbm", X)}
        for name, base in bases.items():
            checked = UndersampledCalibratedClassifier(base, random_state=0)
            bare = clone(checked).set_params(self_check=False)
            on, off = fastest(
                partial(warns, checked, X, y), partial(warns, bare, X, y), repeats=9
            )
            rows[name, f"{n_rows:,}"] = {"fit": 1e3 * on, "check": 1e3 * (on - off)}
    show("Milliseconds at 1:1, with 2,000 events", pd.DataFrame(rows).T.sort_index(), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--seeds", type=int, default=50)
    args = parser.parse_args()
    with threadpool_limits(1):
        detection(args.seeds)
        cost()
        false_alarms(list(read_tasks(args.tables)) if args.tables else [], args.seeds)
