"""Real tables, split for a race, and learners that are tuned on all their rows."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, encoder, simulate
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.preprocessing import StandardScaler

CLIP = 1e-7  # or one exact 0 from a forest would decide its log loss
MOST_ROUNDS, PATIENCE = 2000, 30
# The one setting of each learner that is searched, from simple to flexible.
GRIDS = {
    "lightgbm": ("num_leaves", [4, 8, 16, 32, 64, 128]),
    "xgboost": ("max_depth", [2, 3, 4, 6, 8, 10]),
    "catboost": ("depth", [4, 6, 8, 10]),
    "logistic": ("C", [0.001, 0.01, 0.1, 1]),
}


@dataclass(frozen=True)
class Task:
    """A table. Rows of one group, such as a hospital stay, are never split.

    With `in_time`, its last rows are held out, not random ones.
    """

    name: str
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None = None
    in_time: bool = False

    def split(self, seed, share=1 / 3):
        """Return the training rows and the held-out rows."""
        if self.in_time:
            rows = np.arange(len(self.y))
            return list(map(self._take, np.split(rows, [int((1 - share) * len(rows))])))
        kind = StratifiedShuffleSplit if self.groups is None else GroupShuffleSplit
        splitter = kind(1, test_size=share, random_state=seed)
        subsets = next(splitter.split(self.X, self.y, self.groups))
        return [self._take(np.sort(rows)) for rows in subsets]

    def folds(self, n_folds, seed):
        """Return the folds of a cross-validation, as lists of positions."""
        if self.in_time:
            return list(TimeSeriesSplit(n_folds).split(self.X))
        kind = StratifiedKFold if self.groups is None else GroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=seed)
        return list(splitter.split(self.X, self.y, self.groups))

    def _take(self, rows):
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], groups=groups)

    def prepared(self, learner):
        """Encode once for all methods, so that only the learner is timed."""
        if "text" in self.X:  # only a Pipeline reads it
            return replace(self, X=self.X.drop(columns="text")).prepared(learner)
        if learner == "catboost":  # it takes no missing category
            kinds = self.X.select_dtypes("category")
            codes = {name: kinds[name].cat.codes.astype("category") for name in kinds}
            return replace(self, X=self.X.assign(**codes))
        if learner in ("logistic", "forest"):
            values = StandardScaler().fit_transform(encoder().fit_transform(self.X))
            return replace(self, X=pd.DataFrame(values))
        return self


def read_tasks(paths, by_time=False):
    """Yield each Parquet or CSV file with a 0/1 `target`, or else one simulated table.

    A column `time` is no feature. If it numbers many periods, these are the groups.
    A table of ids is split by time. With `by_time`, any other table whose `time` holds
    timestamps is split both ways. A column `text` holds words.
    """
    if not paths:
        X, y, _ = simulate(600_000, 0.003, seed=0)
        yield Task("simulated", pd.DataFrame(X).add_prefix("x"), y)
    for path in map(Path, paths):
        X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        y, time = X.pop("target").to_numpy(), X.pop("time") if "time" in X else None
        kinds = set(X.select_dtypes(exclude=["number", "bool"])) - {"text"}
        X, name = X.astype(dict.fromkeys(kinds, "category")), path.name.split(".")[0]
        if has_ids(X):
            yield Task(name, X, y, in_time=True)
            continue
        is_grouped = (
            time is not None and time.dtype.kind == "i" and time.nunique() > 500
        )
        yield Task(name, X, y, time.to_numpy() if is_grouped else None)
        if by_time and time is not None and time.dtype.kind == "M":
            order = np.argsort(time.to_numpy(), kind="stable")
            yield Task(f"{name} by time", X.iloc[order], y[order], in_time=True)


def has_ids(X):
    """Tell whether a category column has thousands of levels."""
    return any(
        len(X[name].cat.categories) > 2000 for name in X.select_dtypes("category")
    )


def make(learner, X, **settings):
    """Return a regularised learner on one thread."""
    if learner == "logistic":
        # The default solver stops early where events are very rare.
        return LogisticRegression(solver="newton-cholesky", tol=1e-6, **settings)
    if learner == "lightgbm":
        from lightgbm import LGBMClassifier

        fixed = {"learning_rate": 0.05, "min_child_samples": 100, "reg_lambda": 10}
        return LGBMClassifier(n_jobs=1, verbose=-1, **fixed | settings)
    if learner == "xgboost":
        from xgboost import XGBClassifier

        fixed = {"learning_rate": 0.05, "reg_lambda": 10, "enable_categorical": True}
        return XGBClassifier(n_jobs=1, **fixed | settings)
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        learning_rate=0.1,
        cat_features=tuple(X.select_dtypes("category").columns),
        one_hot_max_size=255,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
        **settings,
    )


def tuned(learner, task):
    """Return the best settings on all training rows. They are kept in a file."""
    path = RESULTS / "tuned" / f"{task.name} {learner}.json"
    if not path.exists():
        train, valid = task.prepared(learner).split(0)[0].split(0, share=0.2)
        name, values = GRIDS[learner]
        tried = [_try(learner, {name: value}, train, valid) for value in values]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(min(tried, key=lambda each: each[0])[1]))
    return json.loads(path.read_text())


def _try(learner, settings, train, valid):
    """Return the validation loss, and the settings with the best number of rounds."""
    if learner == "logistic":
        model = make(learner, train.X, **settings).fit(train.X, train.y)
        return loss(model, valid), settings
    stopping = {"n_estimators": MOST_ROUNDS, "early_stopping_rounds": PATIENCE}
    model = make(learner, train.X, **settings, **stopping)
    quiet = {} if learner == "lightgbm" else {"verbose": False}
    with warnings.catch_warnings():  # LightGBM 4.6 lacks what replaces eval_set
        warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
        model.fit(train.X, train.y, eval_set=[(valid.X, valid.y)], **quiet)
    best = model.best_iteration if learner == "xgboost" else model.best_iteration_
    rounds = int(best) + (learner != "lightgbm")  # the others count from 0
    return loss(model, valid), settings | {"n_estimators": rounds}


def loss(model, test):
    proba = np.clip(model.predict_proba(test.X).astype(np.float64), CLIP, 1)
    return log_loss(test.y, proba / proba.sum(axis=1, keepdims=True))


def null_loss(train, test):
    """Return the loss of predicting the training rows' class shares."""
    return -np.log(np.bincount(train.y) / len(train.y))[test.y].mean()


def skill(own, on_all_rows, null):
    return (null - own) / (null - on_all_rows)


def measure(model, train, test):
    """Return a model's held-out scores, to be divided by those of a reference."""
    proba = np.clip(model.predict_proba(test.X)[:, 1].astype(float), CLIP, 1 - CLIP)
    return {
        "skill": null_loss(train, test) - log_loss(test.y, proba),
        "average precision": average_precision_score(test.y, proba),
        "riskiest": np.sort(proba)[-len(proba) // 100 :].mean(),  # the top 1% of rows
    }


class WeightedSample(ClassifierMixin, BaseEstimator):
    """The rival: `ratio` random majority rows for each event, weighted by 1 / beta."""

    def __init__(self, estimator, ratio, seed):
        self.estimator, self.ratio, self.seed = estimator, ratio, seed

    def fit(self, X, y):
        rows, weights = weighted_sample(y, self.ratio, self.seed)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X.iloc[rows], y[rows], sample_weight=weights)
        self.classes_, self.sample_indices_ = self.estimator_.classes_, rows
        return self

    def predict_proba(self, X):
        return self.estimator_.predict_proba(X)


def weighted_sample(y, ratio, seed):
    """Return the rows of a uniform sample, and their weights."""
    events, others = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
    size = min(ratio * len(events), len(others))
    kept = np.random.default_rng(seed).choice(others, size, replace=False)
    rows = np.sort(np.r_[events, kept])
    return rows, np.where(y[rows] == 1, 1, len(others) / size)
