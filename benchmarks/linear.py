"""Race logistic regression on a sample against all rows, on three hard tables.

    python benchmarks/linear.py [TABLE ...] [--seeds 12] [--solver lbfgs]

Each table is put on a spline basis first. Two simulated ones are added: a small risky
segment, and nearly separable classes.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from common import cpu_timed, encoder, geometric_mean, show, verdict
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from tasks import Task, measure, read_tasks
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, CalibrationWarning


def tables(paths, n_rows=600_000):
    for task in read_tasks(paths) if paths else ():
        kinds = task.X.select_dtypes("category")
        X = task.X.assign(**{name: kinds[name].cat.codes for name in kinds})
        basis = make_pipeline(encoder(), SplineTransformer(n_knots=3), StandardScaler())
        yield replace(task, X=pd.DataFrame(basis.fit_transform(X)))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 20))
    y = rng.random(n_rows) < 0.0008
    yield Task("separable", pd.DataFrame(X + np.outer(y, [4.8] + [0] * 19)), y * 1)
    X[:, 0] = rng.random(n_rows) < 0.004
    y = rng.random(n_rows) < expit(-6.3 + 4 * X[:, 0] + 0.5 * X[:, 1])
    yield Task("segment", pd.DataFrame(X), y * 1)


def heat(task, base, n_seeds):
    train, test = task.split(0)
    X, test = train.X.to_numpy().copy(order="C"), replace(test, X=test.X.to_numpy())
    for seed in range(n_seeds):
        if seed % 4 == 0:  # timed again, since the machine's speed drifts
            on_all_rows, slow = cpu_timed(clone(base).fit, X, train.y)
            best = measure(on_all_rows, train, test)["skill"]
        model = AutoUndersampledClassifier(base, random_state=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CalibrationWarning)
            fast = cpu_timed(model.fit, X, train.y)[1]
        yield {
            "data": task.name,
            "skill kept": measure(model, train, test)["skill"] / best,
            "stated loss": model.sampling_loss_,
            "rows kept": len(model.sample_indices_) / len(train.y),
            "warned": any(each.category is CalibrationWarning for each in caught),
            "times faster": slow / fast,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--solver", default="lbfgs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    # The default tol ends the fit on all rows before it has converged.
    tol = 1e-3 if args.solver.startswith("sag") else 1e-6
    base = LogisticRegression(solver=args.solver, tol=tol, max_iter=1000)
    with threadpool_limits(1):
        results = pd.DataFrame(
            row for task in tables(args.tables) for row in heat(task, base, args.seeds)
        )
    means = dict.fromkeys(results.columns[1:], "mean") | {
        "times faster": geometric_mean
    }
    groups = results.groupby("data", sort=False)
    table = groups.agg(means).assign(worst=groups["skill kept"].min())
    show("By table", table)
    verdict("worst seed's skill kept", table["worst"].min(), at_least=0.95)
    verdict("least times faster", table["times faster"].min(), at_least=2)
