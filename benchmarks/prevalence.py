"""Compare `estimate_prevalence` with the mean score and with plain EM.

    python benchmarks/prevalence.py [TABLE ...] [--trials 200]

A table whose `time` holds timestamps is also followed month by month.
"""

import argparse

import numpy as np
import pandas as pd
from common import show, timed, verdict
from scipy.optimize import brentq
from scipy.special import expit
from tasks import make, read_tasks
from threadpoolctl import threadpool_limits

from undercal import UndersampledCalibratedClassifier, estimate_prevalence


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


def summarise(runs):
    runs = pd.DataFrame(runs)
    errors = runs[["mean score", "EM", "undercal"]].div(runs["true"], axis=0) - 1
    rates = runs[["covered", "refused"]].mean()
    return pd.concat([errors.abs().median().add_suffix(": error"), rates])


def simulated(trials):
    """The model's log-odds are half as steep again as they should be."""
    rng, rows = np.random.default_rng(0), {}

    def draw(n_rows, share):
        y = rng.random(n_rows) < share
        return y, expit(1.5 * (2 * rng.normal(2 * y) - 2) + np.log(0.05 / 0.95))

    for share in (0.003, 0.02, 0.15):
        rows[f"{share:.1%}"] = summarise(
            compare(draw(20_000, share)[1], *draw(20_000, 0.05), 0.05, share)
            for _ in range(trials)
        )
    show("Simulated, with a miscalibrated model", pd.DataFrame(rows).T, 2)
    seconds = timed(estimate_prevalence, draw(10**6, 0.02)[1], *draw(10**6, 0.05))[1]
    verdict("seconds for a million rows, and as many to refer to", seconds, at_most=1)


def fitted(X, y):
    base = make("lightgbm", X, num_leaves=8, n_estimators=150)
    model = UndersampledCalibratedClassifier(base, random_state=0, self_check=False)
    return model.set_params(sampling_strategy=0.25).fit(X, y)


def shifted(tasks, trials):
    """Halve the held-out rows, and thin one class of the second half."""
    rng, rows = np.random.default_rng(0), {}
    for task in tasks:
        train, test = task.split(0, share=min(2 * len(task.y) // 3, 400_000))
        proba = fitted(train.X, train.y).predict_proba(test.X)[:, 1]
        for factor in (1 / 3, 3):
            runs, chance = [], np.minimum(1, np.where(test.y, factor, 1 / factor))
            for _ in range(trials):
                then = rng.random(len(proba)) < 0.5
                now = ~then & (rng.random(len(proba)) < chance)
                reference = test.y[then], proba[then], train.y.mean()
                runs.append(compare(proba[now], *reference, test.y[now].mean()))
            rows[task.name, f"{np.mean([r['true'] for r in runs]):.1%}"] = summarise(
                runs
            )
    show("Real rows with shifted class shares", pd.DataFrame(rows).T, 2)


def by_month(path):
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.DataFrame()
    if "time" not in table or table["time"].dtype.kind != "M":
        return
    (task,), month = read_tasks([path]), table["time"].dt.strftime("%Y-%m").to_numpy()
    months = np.unique(month)
    early = month < months[len(months) // 2]
    trains = early & (np.random.default_rng(0).random(len(early)) < 2 / 3)
    proba = fitted(task.X[trains], task.y[trains]).predict_proba(task.X)[:, 1]
    reference = task.y[early & ~trains], proba[early & ~trains], task.y[trains].mean()
    rows = {
        each: compare(proba[month == each], *reference, task.y[month == each].mean())
        for each in months[len(months) // 2 :]
        if np.sum(month == each) > 1000
    }
    show(f"{task.name} by month", pd.DataFrame(rows).T.infer_objects(), 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    with threadpool_limits(1):
        simulated(args.trials)
        shifted(read_tasks(args.tables), args.trials // 2)
        for path in args.tables:
            by_month(path)
