"""Learners at their default settings: on all rows, in two rivals, and in undercal."""

import numpy as np
from common import geometric_mean, show, verdict
from learners import WeightedSample, isotonic_rival, seeded, untuned
from tasks import DENSE, SMALL, read_task, run_grouped, run_once

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

TABLES = [*DENSE, "online_retail", *SMALL]
MOST_ROWS, LARGE = 150_000, 100_000  # for training; speeds count from the second
BARE, DEFAULT, AUTO = "formula alone", "default class", "automatic"


def measure(folder, table, packages, n_seeds):
    """Yield each method's result with each learner."""
    train, test = (
        k.at_most(MOST_ROWS) for k in read_task(folder, table).as_numbers().split()
    )
    for learner, base in untuned().items():
        where = {"table": table, "learner": learner, "is large": len(train.y) >= LARGE}
        fixed = seeded(base)
        rivals = {"weighted": WeightedSample(fixed), "isotonic": isotonic_rival(fixed)}
        for method, model in ({"all rows": fixed} | rivals).items():
            yield run_once(model, train, test) | where | {"method": method}
        for seed in range(min(n_seeds, 2)):
            models = {
                BARE: UndersampledCalibratedClassifier(base, calibration=None),
                DEFAULT: UndersampledCalibratedClassifier(base),
                AUTO: AutoUndersampledClassifier(base),
            }
            for method, model in models.items():
                model.set_params(random_state=seed)
                yield run_grouped(model, train, test) | where | {"method": method}


def report(results):
    results["off"] = np.abs(np.log(results["total"])) > np.log(1.3)
    results["worse"] = results["D2"] < -0.01
    d2 = results.groupby(["learner", "method"], sort=False)["D2"]
    cells = d2.agg(lambda each: f"{each.mean():.3f} ({each.min():.2f})")
    show("Mean D², and the worst fit's", cells.unstack(sort=False))

    keys = ["learner", "table", "is large", "method"]
    means = results.groupby(keys, sort=False)[["cost", "precision"]].mean()
    cost, precision = (means[each].unstack(sort=False) for each in means)
    faster = cost.rdiv(cost["all rows"], axis=0).xs(True, level="is large")
    by_learner = faster.groupby("learner", sort=False).agg(geometric_mean)
    show("Times faster than all rows, on the large tables", by_learner, 1)

    groups = results.groupby("method", sort=False)
    overall = groups[["worse", "off", "warned"]].sum().assign(fits=groups.size())
    overall["mean D2"] = groups["D2"].mean()
    overall["precision kept"] = precision.mean() / precision["all rows"].mean()
    overall["times faster"] = faster.agg(geometric_mean)
    show("Over all learners", overall)
    for method in (DEFAULT, AUTO):
        own = results[results["method"] == method]
        verdict(f"{method}, lowest D²", own["D2"].min(), at_least=-0.01)
        verdict(f"{method}, share of totals off", own["off"].mean(), at_most=0.03)
    is_booster = results["learner"].str.contains("Boost|GBM")
    bent = results.loc[is_booster & (results["method"] == DEFAULT), "bent"]
    verdict("boosters that the default class bends", bent.mean(), at_most=0.05)
    without_oil = results[results["table"] != "oil"].groupby("method")["D2"].mean()
    show("Mean D² without oil", without_oil.to_frame())
    lead = without_oil[AUTO] - without_oil["isotonic"]
    verdict("without oil, D² above the isotonic rival's", lead, at_least=0)
    speed = overall["times faster"]
    verdict("times that rival's speed", speed[AUTO] / speed["isotonic"], at_least=4)
    ratio = geometric_mean(cost[DEFAULT] / cost[BARE])
    verdict("time of the default class over the formula alone", ratio, at_most=4)
