"""Default boosters and forests on whole large tables, split at random and in order.

With ``--earlier``, this is where two versions are raced against each other.
"""

from dataclasses import replace

from common import geometric_mean, show, verdict
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from learners import WeightedSample, isotonic_rival, seeded, untuned
from tasks import DENSE, read_task, run_grouped, run_once

IN_ORDER = ["flights", "online_retail", "soccer", "sepsis"]
TABLES = [*DENSE, "online_retail"]
RANDOM, LATER = "random rows", "later rows"
CLASSES = {
    "Auto": "AutoUndersampledClassifier",
    "default class": "UndersampledCalibratedClassifier",
}
# For a version, against the one before: its D², and how many times faster it is.
TARGETS = {
    (RANDOM, "LightGBM", "Auto"): (0.995, 1.4),
    (RANDOM, "XGBoost", "Auto"): (0.995, 1.4),
    (RANDOM, "LightGBM", "default class"): (1.03, 1.3),
    (RANDOM, "XGBoost", "default class"): (1.03, 1.3),
    (RANDOM, "random forest", "Auto"): (1.01, 1.8),
    (LATER, "LightGBM", "Auto"): (1.1, 1.25),
}


def heats(task):
    """Yield each split with its learners. The later rows come without their groups."""
    if task.name in DENSE:
        yield RANDOM, ["LightGBM", "XGBoost", "random forest"], task.split()
    if task.name in IN_ORDER:
        yield LATER, ["LightGBM"], replace(task, in_time=True, groups=None).split()


def measure(folder, table, packages, n_seeds):
    """Yield each method's result."""
    for split, learners, (train, test) in heats(read_task(folder, table).as_numbers()):
        for learner in learners:
            base, found = untuned()[learner], []
            if learner == "LightGBM" and table in IN_ORDER:
                fixed = seeded(base)
                rivals = {"all rows": fixed, "weighted": WeightedSample(fixed)}
                rivals["imbalanced-learn"] = make_pipeline(
                    RandomUnderSampler(random_state=0), fixed
                )
                rivals["isotonic"] = isotonic_rival(fixed)
                found = [(k, run_once(each, train, test)) for k, each in rivals.items()]
            for seed in range(n_seeds):
                for method, name in CLASSES.items():
                    for suffix, package in packages.items():
                        model = getattr(package, name)(base, random_state=seed)
                        found.append((method + suffix, run_grouped(model, train, test)))
            where = {"split": split, "learner": learner, "table": table}
            yield from (each | where | {"method": method} for method, each in found)


def report(results):
    groups = results.groupby(["split", "learner", "method", "table"])
    means = (
        groups[["D2", "total", "precision", "cost", "seconds"]]
        .mean()
        .assign(worst=groups["D2"].min())
    )
    show("By table", means)
    for key, (d2, speed) in TARGETS.items():
        earlier = (*key[:2], f"{key[2]}, earlier")
        if earlier in means.index:
            ratios, name = means.loc[key] / means.loc[earlier], ", ".join(key)
            show(f"{name}, over the earlier version", ratios[["D2", "cost"]])
            verdict(f"{name}, D²", ratios["D2"].mean(), at_least=d2)
            verdict(f"{name}, lowest table's D²", ratios["D2"].min(), at_least=0.9)
            verdict(
                f"{name}, times faster",
                1 / geometric_mean(ratios["cost"]),
                at_least=speed,
            )
