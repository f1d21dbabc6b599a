"""Real tables, split into training and held-out rows, and the scores of a fit."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from references import cached, cost_of
from sklearn.metrics import average_precision_score
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

DENSE = ["motor", "flights", "card_fraud", "infant", "soccer", "sepsis", "mortality"]
IDS = ["online_retail", "reddit_titles"]
SMALL = [
    "bank",
    "celeba",
    "cover",
    "credit",
    "hypothyroid",
    "mammography",
    "oil",
    "page_blocks",
    "satimage",
    "wilt",
]
GROUPED = "soccer", "sepsis"  # their column `time` numbers the match or the stay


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

    def split(self, share=1 / 3):
        """Return the training rows and the held-out rows."""
        if self.in_time:
            rows = np.arange(len(self.y))
            return list(map(self.take, np.split(rows, [int((1 - share) * len(rows))])))
        kind = StratifiedShuffleSplit if self.groups is None else GroupShuffleSplit
        splitter = kind(1, test_size=share, random_state=0)
        subsets = next(splitter.split(self.X, self.y, self.groups))
        return [self.take(np.sort(rows)) for rows in subsets]

    def folds(self, n_folds):
        """Return the folds of a cross-validation, as lists of positions."""
        kind = StratifiedKFold if self.groups is None else GroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=0)
        return list(splitter.split(self.X, self.y, self.groups))

    def take(self, rows):
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], groups=groups)

    def at_most(self, n_rows):
        """Return a part of the table with its class shares."""
        n_all = len(self.y)
        return self if n_all <= n_rows else self.split(1 - n_rows / n_all)[0]

    def without_text(self):
        return replace(self, X=self.X.drop(columns="text", errors="ignore"))

    def as_numbers(self):
        """Put codes in place of categories, for learners that take none."""
        X = self.without_text().X
        codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
        return replace(self, X=X.assign(**codes).astype(np.float32))


def read_task(folder, name):
    """Read a Parquet or CSV file with a column `target`, from anywhere in a folder."""
    path = next(Path(folder).rglob(f"{name}.*"), None)
    if path is None:
        raise FileNotFoundError(
            f"{folder} has no table {name}; see docs/benchmarks.md."
        )
    X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    y = np.unique(X.pop("target"), return_inverse=True)[1]
    time = X.pop("time").to_numpy() if "time" in X else None
    kinds = set(X.select_dtypes(exclude=["number", "bool"])) - {"text"}
    X = X.astype(dict.fromkeys(kinds, "category"))
    return Task(name, X, y, time if name in GROUPED else None, in_time=name in IDS)


def run(model, train, test, **params):
    """Fit a model, and return its cost and its held-out scores."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cost, seconds = cost_of(model.fit, train.X, train.y, **params)
    counts, proba = np.bincount(train.y), model.predict_proba(test.X).astype(float)
    rare, majority = counts.argmin(), counts.argmax()
    own = np.maximum(proba[np.arange(len(proba)), test.y], np.finfo(float).eps)
    return {
        "D2": 1 - np.log(own).mean() / np.log(counts / counts.sum())[test.y].mean(),
        "total": np.mean(1 - proba[:, majority]) / np.mean(test.y != majority),
        "precision": average_precision_score(test.y == rare, proba[:, rare]),
        "cost": cost,
        "seconds": seconds,
        "rows": len(getattr(model, "sample_indices_", train.y)) / len(train.y),
        "stated loss": getattr(model, "sampling_loss_", np.nan),
        "bent": getattr(model, "calibration_", None) == "spline",
        "warned": any(w.category.__name__ == "CalibrationWarning" for w in caught),
    }


def run_once(model, train, test):
    """Do the same for a fit that undercal has no part in, and keep its result."""
    key = model, train.X.shape, train.y, list(map(str, train.X.dtypes))
    return cached(f"{train.name} {type(model).__name__}", key, run, model, train, test)


def run_grouped(model, train, test):
    """Do the same for one of undercal's estimators, which is told of any groups."""
    groups = {} if train.groups is None else {"groups": train.groups}
    return run(model, train, test, **groups)
