"""`estimate_prevalence` against the mean score and plain EM."""

import numpy as np
from common import show
from learners import regularised
from scipy.optimize import brentq
from tasks import read_task

from undercal import UndersampledCalibratedClassifier, estimate_prevalence

TABLES, N_TRIALS = ["motor", "flights", "credit"], 100


def plain_em(proba, prior):
    """Solve for the point that EM converges to. It trusts the probabilities."""
    gap = proba / (1 - proba + 1e-12) * (1 - prior) / prior - 1

    def gradient(share):
        return np.mean(gap / (1 + share * gap))

    if gradient(1e-9) * gradient(1 - 1e-9) > 0:
        return float(gradient(0.5) > 0)
    return brentq(gradient, 1e-9, 1 - 1e-9, xtol=1e-7)


def compare(proba, y_reference, reference, prior, truth):
    rivals = {"true": truth, "mean score": proba.mean(), "EM": plain_em(proba, prior)}
    try:
        found = estimate_prevalence(proba, y_reference, reference)
    except ValueError:
        return rivals | {"undercal": np.nan, "covered": np.nan, "refused": True}
    is_covered = float(found.low <= truth <= found.high)
    return rivals | {
        "undercal": found.estimate,
        "covered": is_covered,
        "refused": False,
    }


def measure(folder, table, packages, n_seeds):
    """Halve the held-out rows, and downsample one class of the second half."""
    task, rng = read_task(folder, table), np.random.default_rng(0)
    train, test = task.split(share=min(2 * len(task.y) // 3, 400_000))
    base = regularised(num_leaves=8, n_estimators=150)
    model = UndersampledCalibratedClassifier(
        base, sampling_strategy=0.25, random_state=0
    )
    proba = model.fit(train.X, train.y).predict_proba(test.X)[:, 1]
    for change, factor in {"a third": 1 / 3, "three times": 3}.items():
        chance = np.minimum(1, np.where(test.y, factor, 1 / factor))
        for _ in range(N_TRIALS):
            then = rng.random(len(proba)) < 0.5
            now = ~then & (rng.random(len(proba)) < chance)
            reference = test.y[then], proba[then], train.y.mean()
            found = compare(proba[now], *reference, test.y[now].mean())
            yield found | {"table": table, "rate": change}
    if table == "flights":  # its rows are in time order, and the weather drifts
        first, *later = np.array_split(np.arange(len(task.y)), [len(task.y) // 2])
        train, known = task.take(first).split()
        model.fit(train.X, train.y)
        reference = known.y, model.predict_proba(known.X)[:, 1], train.y.mean()
        for rows in map(task.take, np.array_split(later[0], 6)):
            found = compare(
                model.predict_proba(rows.X)[:, 1], *reference, rows.y.mean()
            )
            yield found | {"table": table, "rate": "later months"}


def report(results):
    methods = ["mean score", "EM", "undercal"]
    results[methods] = (results[methods].div(results["true"], axis=0) - 1).abs()
    summary = dict.fromkeys(methods, "median") | dict.fromkeys(
        ["covered", "refused"], "mean"
    )
    show(
        "The median of |estimate / truth - 1|",
        results.groupby(["table", "rate"]).agg(summary),
        2,
    )
