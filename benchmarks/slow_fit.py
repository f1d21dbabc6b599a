"""A table so large that a fit on all its rows takes minutes."""

import pandas as pd
from common import geometric_mean, show, simulate, verdict
from learners import WeightedSample, regularised
from tasks import Task, run, run_once

TABLES = ["simulated"]
AUTO, WEIGHTED = "automatic", "weighted 1:20"


def rows(n_rows, seed):
    X, y, _ = simulate(n_rows, 0.004, seed)
    return Task("simulated", pd.DataFrame(X, copy=False).add_prefix("x"), y)


def measure(folder, table, packages, n_seeds):
    """Yield each method's result, as a ratio to that of all rows."""
    train, test = rows(12_000_000, seed=0), rows(1_000_000, seed=1)
    base = regularised(n_estimators=200)
    whole = run_once(base, train, test)
    found = [(WEIGHTED, run_once(WeightedSample(base), train, test))]
    for seed in range(n_seeds):
        for suffix, package in packages.items():
            model = package.AutoUndersampledClassifier(base, random_state=seed)
            found.append((AUTO + suffix, run(model, train, test)))
    for method, result in found:
        yield {
            "method": method,
            "skill kept": result["D2"] / whole["D2"],
            "times faster": whole["cost"] / result["cost"],
            "rows": result["rows"],
            "minutes on all rows": whole["seconds"] / 60,
        }


def report(results):
    groups = results.groupby("method")
    means = dict.fromkeys(results.columns[1:], "mean") | {
        "times faster": geometric_mean
    }
    table = groups.agg(means).assign(worst=groups["skill kept"].min())
    show("12 million rows", table)
    speed = table["times faster"]
    verdict("skill kept", table.loc[AUTO, "skill kept"], at_least=0.98)
    verdict("times the rival's speed", speed[AUTO] / speed[WEIGHTED], at_least=4)
