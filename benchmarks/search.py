"""Race at equal time: a random search on undercal's samples, and one on all rows.

    python benchmarks/search.py [TABLE ...] [--budget 5] [--seeds 3]

Both try the same LightGBM settings in the same order, are judged on the same validation
rows, and end with a fit of their best on every training row or a sample of those.
"""

import argparse
import time

import numpy as np
import pandas as pd
from common import show, timed
from scipy.stats import loguniform, randint, uniform
from sklearn.metrics import log_loss
from sklearn.model_selection import ParameterSampler
from tasks import HEADLINE, loss, make, null_loss, read_tasks, skill, tuned
from threadpoolctl import threadpool_limits

from undercal import UndersampledCalibratedClassifier, metrics, undersample

SPACE = {
    "num_leaves": [4, 8, 16, 32, 64, 128],
    "n_estimators": randint(50, 300),
    "learning_rate": loguniform(0.02, 0.2),
    "min_child_samples": [20, 50, 100, 200, 500],
    "reg_lambda": loguniform(1, 100),
    "colsample_bytree": uniform(0.5, 0.5),
}


def judge_on(valid):
    """Return a loss on thinned rows, so that scoring takes little of either budget."""
    frame = valid.X.assign(target=valid.y)
    X, beta = undersample(frame, "target", sampling_strategy=0.04, random_state=0)
    y = X.pop("target")
    weights = metrics.sampling_weights(y, beta)
    return lambda model: log_loss(y, model.predict_proba(X), sample_weight=weights)


def search(wrap, train, seconds, seed):
    """Return the best model found, the settings tried, and the time with the refit."""
    start, tried = time.perf_counter(), []
    inner, valid = train.split(seed, share=0.2)
    judge, options = judge_on(valid), HEADLINE
    for settings in ParameterSampler(SPACE, 10_000, random_state=seed):
        base = make("lightgbm", train.X, **settings, random_state=seed)
        model, took = timed(wrap(base, options).fit, inner.X, inner.y)
        if not tried and hasattr(model, "beta_"):  # the size is found once
            options = HEADLINE | {"tolerance": None, "beta": model.beta_}
        tried.append((judge(model), took, model))
        _, refit, best = min(tried, key=lambda each: each[0])
        if time.perf_counter() - start + 1.25 * refit >= seconds:
            break
    return best.fit(train.X, train.y), len(tried), time.perf_counter() - start


def heat(task, budget, seed):
    def on_samples(base, options):
        return UndersampledCalibratedClassifier(
            base, **options, self_check=False, random_state=seed
        )

    train, test = task.split(seed)
    base = make("lightgbm", train.X, **tuned("lightgbm", task), random_state=seed)
    reference, one_fit = timed(base.fit, train.X, train.y)
    scale = loss(reference, test), null_loss(train, test)
    seconds = budget * one_fit
    # A fit cannot be cut short, so the samples get the time that all rows really took.
    for name, wrap in [("all rows", lambda base, _: base), ("samples", on_samples)]:
        best, n_tried, seconds = search(wrap, train, seconds, seed)
        yield {
            "data": task.name,
            "search on": name,
            "settings tried": n_tried,
            "seconds": seconds,
            "skill": skill(loss(best, test), *scale),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--budget", type=float, default=5, help="in fits on all rows")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    results = pd.DataFrame(
        row
        for task in read_tasks(args.tables)
        for seed in range(args.seeds)
        for row in heat(task, args.budget, seed)
    )
    groups = results.groupby(["data", "search on"], sort=False)
    table = groups.mean().assign(worst=groups["skill"].agg(np.min))
    show("Skill, relative to the tuned learner of race.py", table)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
