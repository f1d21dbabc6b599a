"""Try AutoUndersampledClassifier with many regularised learners.

    python benchmarks/zoo.py [TABLE ...] [--learners ...] [--seeds 3] [--rows 300000]

Beside the tables, it runs on three simulated ones. A table of ids keeps its categories,
and gets the boosters that take them and a one-hot Pipeline.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import cpu_timed, geometric_mean, show, simulate, verdict
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from tasks import Task, has_ids, make, measure, read_tasks
from threadpoolctl import threadpool_limits

import undercal

_BOOSTERS = "LightGBM", "XGBoost", "CatBoost"


def learners(X):
    from catboost import CatBoostClassifier

    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return {
        "LightGBM": make("lightgbm", X, num_leaves=16, n_estimators=150),
        "XGBoost": make("xgboost", X, max_depth=4, n_estimators=200),
        "CatBoost": CatBoostClassifier(200, 0.08, depth=5, **quiet),
        "HistGradientBoosting": HistGradientBoostingClassifier(
            max_leaf_nodes=16, l2_regularization=10, random_state=0
        ),
        "forest": RandomForestClassifier(30, min_samples_leaf=10, random_state=0),
        "linear Pipeline": make_pipeline(
            SplineTransformer(n_knots=3), StandardScaler(), LogisticRegression()
        ),
        "small network": MLPClassifier((32,), random_state=0),
        "no weights (LDA)": LinearDiscriminantAnalysis(),
    }


def learners_for_ids(X):
    kinds = list(X.select_dtypes("category"))
    chosen = {
        name: base for name, base in learners(X).items() if name.startswith(_BOOSTERS)
    }
    chosen["CatBoost"].set_params(cat_features=tuple(kinds))
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, kinds), remainder=QuantileTransformer())
    return chosen | {"linear Pipeline": make_pipeline(columns, LogisticRegression())}


def simulated(n_rows):
    """Yield smooth risk, sharp clusters, and a small segment with a sixth of events."""
    X, y, _ = simulate(n_rows, 0.004, seed=0)
    yield "smooth", X, y
    shape = {"n_informative": 8, "weights": [0.995], "flip_y": 0.002}
    yield "clusters", *make_classification(n_rows, random_state=0, **shape)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 10))
    X[:, 0] = rng.random(n_rows) < 0.004
    yield "segment", X, rng.random(n_rows) < expit(-6.3 + 4 * X[:, 0] + 0.5 * X[:, 1])


def tables(paths, n_rows):
    for name, X, y in simulated(n_rows):
        yield Task(name, pd.DataFrame(X).add_prefix("x"), y.astype(int))
    for task in read_tasks(paths) if paths else ():
        if len(task.y) > n_rows:
            task = task.split(0, share=1 - n_rows / len(task.y))[0]
        if has_ids(task.X):
            yield task.prepared("catboost")
            continue
        kinds = task.X.select_dtypes("category")
        X = task.X.assign(**{name: kinds[name].cat.codes for name in kinds})
        X = StandardScaler().fit_transform(X.fillna(X.median()))
        yield Task(task.name, pd.DataFrame(X).add_prefix("x"), task.y, task.groups)


def on_all_rows(base, train, test):
    model, seconds = cpu_timed(base.fit, train.X, train.y)
    return measure(model, train, test) | {"seconds": seconds}


def runs(args):
    for task in tables(args.tables, args.rows):
        train, test = task.split(0)
        chosen = {
            name: base
            for name, base in (learners_for_ids if has_ids(train.X) else learners)(
                train.X
            ).items()
            if any(word in name for word in args.learners)
        }
        references = {
            name: on_all_rows(clone(base), train, test) for name, base in chosen.items()
        }
        # A poor learner's own skill can be negative, so it cannot be the unit.
        best = max(each["skill"] for each in references.values())
        for (name, base), seed in product(chosen.items(), range(args.seeds)):
            model = undercal.AutoUndersampledClassifier(base, random_state=seed)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", undercal.CalibrationWarning)
                seconds = cpu_timed(model.fit, train.X, train.y)[1]
            skill, reference = measure(model, train, test)["skill"], references[name]
            yield {
                "learner": name,
                "data": task.name,
                "times faster": reference["seconds"] / seconds,
                "rows kept": len(model.sample_indices_) / len(train.y),
                "skill": skill / best,
                "against all rows": (skill - reference["skill"]) / best,
                "stated loss": model.sampling_loss_,
                "warned": any(
                    each.category is undercal.CalibrationWarning for each in caught
                ),
            }


def report(results):
    means = dict.fromkeys(results.columns[2:], "mean") | {
        "times faster": geometric_mean
    }
    show("By table", results.groupby(["learner", "data"], sort=False).agg(means))
    groups = results.groupby("learner", sort=False)
    summary = groups.agg(means)[["times faster", "against all rows", "warned"]]
    summary.insert(1, "slowest", groups["times faster"].min())
    summary.insert(3, "worst", groups["against all rows"].min())
    show("By learner", summary)
    by_table = results.groupby(["learner", "data"], sort=False)
    silent = by_table.agg(means).query("warned < 1")["against all rows"]
    verdict("times faster", geometric_mean(results["times faster"]), at_least=2)
    verdict("most time", 1 / by_table.agg(means)["times faster"].min(), at_most=1.4)
    verdict("largest silent loss of a mean over seeds", -silent.min(), at_most=0.05)
    misses = ~results["warned"] & (results["against all rows"] < -0.05)
    title = f"{np.sum(misses)} of {len(results)} single fits lose more, silently"
    show(title, results.loc[misses, ["learner", "data", "against all rows"]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--learners", nargs="+", default=[""], help="parts of names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=300_000, help="at most, per table")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        report(pd.DataFrame(runs(parser.parse_args())))
