"""The manual's recipes: several draws for steadiness, and folds that follow time."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from common import show
from learners import untuned
from sklearn.model_selection import TimeSeriesSplit
from tasks import read_task, run_grouped

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

TABLES = ["motor", "flights", "soccer", "online_retail"]
IN_TIME_ORDER = ["flights", "online_retail"]


def by_draws(base):
    several = {"sampling_strategy": 1 / 3, "n_estimators": 5}
    return {
        "one draw at 1:1": UndersampledCalibratedClassifier(base),
        "five draws at 1:3": UndersampledCalibratedClassifier(base, **several),
        "automatic": AutoUndersampledClassifier(base),
    }


def by_folds(base):
    return {
        "runs of rows": UndersampledCalibratedClassifier(base),
        "TimeSeriesSplit": UndersampledCalibratedClassifier(base, cv=TimeSeriesSplit()),
    }


def measure(folder, table, packages, n_seeds):
    """Yield each recipe's results around a default LightGBM."""
    task, base = read_task(folder, table).as_numbers(), untuned()["LightGBM"]
    heats = [] if task.in_time else [("draws", by_draws(base), task)]
    if table in IN_TIME_ORDER:
        heats.append(("time", by_folds(base), replace(task, in_time=True)))
    for recipe, models, rows in heats:
        train, test = rows.split()
        for method, model in models.items():
            results, riskiest = [], []
            for seed in range(n_seeds):
                model.set_params(random_state=seed)
                results.append(run_grouped(model, train, test))
                order = np.argsort(-model.predict_proba(test.X)[:, 1])
                riskiest.append(order[: len(order) // 100])
            shared = [np.isin(*pair).mean() for pair in combinations(riskiest, 2)]
            where = {"recipe": recipe, "table": table, "method": method}
            yield from (k | where | {"shared": np.mean(shared)} for k in results)


def report(results):
    groups = results.groupby(["recipe", "table", "method"], sort=False)
    means = groups[["D2", "total", "shared", "cost"]].mean()
    title = "`shared` is the part of the riskiest 1% of rows that two seeds agree on"
    show(
        title,
        means.assign(worst=groups["D2"].min()).sort_index(
            level=0, sort_remaining=False
        ),
    )
