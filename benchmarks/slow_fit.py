"""Race on a table so large that a fit on all its rows takes minutes.

    python benchmarks/slow_fit.py [--rows 12000000] [--threads 1] [--seeds 3]

The rows are simulated, so skill is measured against their true probabilities.
"""

import argparse
import tracemalloc

import numpy as np
import pandas as pd
from common import geometric_mean, show, simulate, timed, verdict
from race import METHODS, OURS, RIVAL
from sklearn.base import clone
from tasks import make
from threadpoolctl import threadpool_limits

PREVALENCE = 0.004


def true_skill(model, X, truth):
    """Return the expected gain in log loss over predicting the event rate."""
    truth = np.c_[1 - truth, truth]
    return np.sum(truth * np.log(model.predict_proba(X) / truth.mean(axis=0))) / len(X)


def peak_megabytes(model, X, y):
    """Return the peak size of a fit's arrays, without the booster's own memory."""
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(args):
    X, y, _ = simulate(args.rows, PREVALENCE, seed=0)
    X_new, _, truth = simulate(500_000, PREVALENCE, seed=1)
    X, X_new = (pd.DataFrame(each, copy=False).add_prefix("x") for each in (X, X_new))
    base = make("lightgbm", X, n_estimators=200).set_params(n_jobs=args.threads)
    reference, slow = timed(clone(base).fit, X, y)
    print(f"All rows take {slow:.0f} s, and X has {X.to_numpy().nbytes / 1e6:.0f} MB.")
    full_skill, results = true_skill(reference, X_new, truth), {}
    for name in (OURS, RIVAL):
        fits = [
            timed(METHODS[name](base, seed).fit, X, y) for seed in range(args.seeds)
        ]
        kept = [true_skill(model, X_new, truth) / full_skill for model, _ in fits]
        results[name] = {
            "skill kept": np.mean(kept),
            "worst": min(kept),
            "times faster": geometric_mean([slow / seconds for _, seconds in fits]),
            "rows kept": np.mean([len(m.sample_indices_) for m, _ in fits]) / len(y),
            "peak MB": peak_megabytes(METHODS[name](base, 0), X, y),
        }
    table = pd.DataFrame(results).T
    show(f"{args.rows:,} rows on {args.threads} thread(s)", table)
    speed = table["times faster"]
    verdict("skill kept", table.loc[OURS, "skill kept"], at_least=0.98)
    verdict("times the rival's speed", speed[OURS] / speed[RIVAL], at_least=4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with threadpool_limits(arguments.threads):
        main(arguments)
