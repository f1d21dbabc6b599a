"""UndersampledSearchCV and its rivals against GridSearchCV on all rows.

All but FLAML try the same 24 settings of LightGBM on the same three folds, and all end
in a refitted model.
"""

import numpy as np
import sklearn
from common import geometric_mean, show, verdict
from flaml import AutoML
from learners import regularised, weighted_sample
from references import cached
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from tasks import DENSE, read_task, run, run_grouped

TABLES = DENSE[:5]  # on the two largest, the grid alone would take half an hour
GRID = {
    "num_leaves": [4, 16, 48],
    "n_estimators": [60, 180],
    "learning_rate": [0.03, 0.08],
    "reg_lambda": [5, 50],
}
OURS = "UndersampledSearchCV"


class WeightedGrid:
    """The grid search on a 1:50 sample, with weights in training and in scoring."""

    def __init__(self, folds):
        self.folds = folds

    def fit(self, X, y):
        rows, weights = weighted_sample(y, 50, seed=0)
        cv = [[np.flatnonzero(np.isin(rows, k)) for k in fold] for fold in self.folds]
        with sklearn.config_context(enable_metadata_routing=True):
            base = regularised().set_fit_request(sample_weight=True)
            scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
            search = GridSearchCV(base, GRID, scoring=scorer, cv=cv)
            search.fit(X.iloc[rows], y[rows], sample_weight=weights)
        self.predict_proba = search.predict_proba


def flaml(train, test, seconds):
    """Let FLAML search its own space of LightGBM's settings for so long."""
    options = {"estimator_list": ["lgbm"], "metric": "log_loss", "n_jobs": 1}
    model = AutoML(task="classification", time_budget=seconds, verbose=0, **options)
    grouped = {"split_type": "group", "groups": train.groups}
    return run(model, train, test, **({} if train.groups is None else grouped))


def measure(folder, table, packages, n_seeds):
    """Yield each method's result, as a ratio to that of the grid search."""
    train, test = read_task(folder, table).split()
    folds, key = train.folds(3), (GRID, regularised(), train.y)
    grid = GridSearchCV(regularised(), GRID, scoring="neg_log_loss", cv=folds)
    whole = cached(f"{table} grid", key, run, grid, train, test)
    weighted = cached(
        f"{table} weighted grid", key, run, WeightedGrid(folds), train, test
    )
    by_flaml = cached(f"{table} FLAML", key, flaml, train, test, whole["seconds"] / 20)
    found = [("weighted 1:50", weighted), ("FLAML", by_flaml)]
    for seed in range(n_seeds):
        for suffix, package in packages.items():
            options = {"n_iter": 24, "cv": folds, "random_state": seed}
            search = package.UndersampledSearchCV(regularised(), GRID, **options)
            found.append((OURS + suffix, run_grouped(search, train, test)))
    for method, result in found:
        yield {
            "table": table,
            "method": method,
            "skill kept": result["D2"] / whole["D2"],
            "times faster": whole["cost"] / result["cost"],
            "the grid's minutes": whole["seconds"] / 60,
        }


def report(results):
    means = dict.fromkeys(results.columns[2:], "mean") | {
        "times faster": geometric_mean
    }
    for keys in (["method", "table"], ["method"]):
        groups = results.groupby(keys)
        table = groups.agg(means).assign(worst=groups["skill kept"].min())
        show(f"By {keys[-1]}", table)
    verdict("skill kept", table.loc[OURS, "skill kept"], at_least=0.98)
    verdict("times faster", table.loc[OURS, "times faster"], at_least=25)
