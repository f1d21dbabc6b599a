"""Try learners with their default settings: on all rows, by a rival, and by undercal.

    python benchmarks/untuned.py [TABLE ...] [--learners ...] [--seeds 3] [--fresh]

All rows, the rival and a weighted 1:20 sample are fitted once, and their results are
kept in files. With `--fresh` they are fitted again, so that all the times are of one
run. `--earlier` takes the path of another version's `undercal` folder, which runs too.
"""

import argparse
import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from common import cached, cpu_timed, earlier_version, geometric_mean, show, verdict
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from tasks import make, null_loss, read_tasks, weighted_sample
from threadpoolctl import threadpool_limits

import undercal

MOST_ROWS, LARGE = 150_000, 100_000  # for training; speeds count from the second
AUTO, DEFAULT, BARE = "automatic", "default class", "bare formula"
REFERENCES = "all rows", "rival", "weighted"


def learners():
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return {
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(n_jobs=1),
        "CatBoost": CatBoostClassifier(**quiet),
        "HistGradientBoosting": HistGradientBoostingClassifier(),
        "random forest": RandomForestClassifier(),
        "extra trees": ExtraTreesClassifier(),
        "logistic": scaled(LogisticRegression()),
        "logistic, class weights": scaled(LogisticRegression(class_weight="balanced")),
        "naive Bayes": scaled(GaussianNB()),
        "single tree": DecisionTreeClassifier(),
        "regularised booster": make("lightgbm", None, num_leaves=8, n_estimators=200),
    }


def scaled(classifier):
    return Pipeline(
        [("fill", SimpleImputer()), ("scale", StandardScaler()), ("last", classifier)]
    )


def split(task, seed=0):
    """Return training and test rows, with codes in place of categories and labels."""
    kinds = task.X.select_dtypes("category")
    X = task.X.assign(**{name: kinds[name].cat.codes for name in kinds})
    y = np.unique(task.y, return_inverse=True)[1]
    parts = replace(task, X=X.astype(np.float32), y=y).split(seed)
    return [
        part.split(seed, share=1 - MOST_ROWS / len(part.y))[0]
        if len(part.y) > MOST_ROWS
        else part
        for part in parts
    ]


def rival(base):
    """Return imbalanced-learn's sampler at 1:10, inside an isotonic calibration."""

    def at_most_ten_for_each_event(y):
        counts = np.bincount(y)
        return dict(enumerate(np.minimum(counts, 10 * counts.min())))

    sampler = RandomUnderSampler(
        sampling_strategy=at_most_ten_for_each_event, random_state=0
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return CalibratedClassifierCV(
        make_pipeline(sampler, *(base if isinstance(base, Pipeline) else [base])),
        method="isotonic",
        cv=folds,
    )


def run(model, train, test, sample=None, **params):
    """Fit on the training rows, or on a sample of them, and score the test rows."""
    rows = sample or train
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds = cpu_timed(model.fit, rows.X, rows.y, **params)[1]
    counts, proba = np.bincount(train.y), model.predict_proba(test.X).astype(float)
    rare, majority = counts.argmin(), counts.argmax()
    own = np.maximum(proba[np.arange(len(proba)), test.y], np.finfo(float).eps)
    return {
        "D2": 1 + np.log(own).mean() / null_loss(train, test),
        "total": np.mean(1 - proba[:, majority]) / np.mean(test.y != majority),
        "precision": average_precision_score(test.y == rare, proba[:, rare]),
        "seconds": seconds,
        "warned": any(w.category.__name__ == "CalibrationWarning" for w in caught),
    }


def by_hand(base, train, test):
    """Fit on a uniform 1:20 sample with weights."""
    is_event = train.y != np.bincount(train.y).argmax()
    rows, weights = weighted_sample(is_event, 20, seed=0)
    sample = replace(train, X=train.X.iloc[rows], y=train.y[rows], groups=None)
    key = "last__sample_weight" if isinstance(base, Pipeline) else "sample_weight"
    return run(clone(base), train, test, sample, **{key: weights})


def ours(package, method, base, seed):
    if method == AUTO:
        return package.AutoUndersampledClassifier(base, random_state=seed)
    calibration = "auto" if method == DEFAULT else None
    return package.UndersampledCalibratedClassifier(
        base, calibration=calibration, random_state=seed
    )


def heat(base, train, test, key, args, packages):
    """Yield each method's name and result, for one learner on one table."""
    seeded = clone(base)
    if "random_state" in base.get_params() or "CatBoost" in key:
        seeded.set_params(random_state=0)
    groups = {} if train.groups is None else {"groups": train.groups}
    for method in args.methods:
        if method in REFERENCES:
            model = rival(seeded) if method == "rival" else clone(seeded)
            job = by_hand if method == "weighted" else run, model, train, test
            yield method, cached(f"untuned/{key} {method}", *job, fresh=args.fresh)
            continue
        for seed, (suffix, package) in product(range(args.seeds), packages.items()):
            if not (suffix and method == BARE):
                model = ours(package, method, base, seed)
                yield method + suffix, run(model, train, test, **groups)


def runs(args):
    packages = {"": undercal}
    if args.earlier:
        packages[", earlier"] = earlier_version(args.earlier)
    for task in read_tasks(args.tables):
        train, test = split(task)
        for name, base in learners().items():
            if any(word in name for word in args.learners):
                key, is_large = f"{task.name} {name}", len(train.y) >= LARGE
                for method, result in heat(base, train, test, key, args, packages):
                    where = {"learner": name, "data": task.name, "is large": is_large}
                    yield result | where | {"method": method}


def report(results):
    results["off"] = np.abs(np.log(results["total"])) > np.log(1.3)
    results["worse"] = results["D2"] < -0.01
    cells = results.groupby(["learner", "data", "is large", "method"], sort=False)
    means = cells[["D2", "precision", "seconds"]].mean().unstack(sort=False)
    show("Mean D² by table", means["D2"].droplevel("is large"))
    columns = {
        "D2": ["mean", "min"],
        "precision": "mean",
        "seconds": "sum",
        **dict.fromkeys(["worse", "off", "warned"], "sum"),
    }
    for keys in (["method", "learner"], ["method"]):
        table = results.groupby(keys, sort=False).agg(columns).sort_index()
        show("By method", table.set_axis(table.columns.map(" ".join), axis=1))

    d2, seconds = means["D2"], means["seconds"]
    if "all rows" in d2:
        large = seconds.xs(True, level="is large")
        faster = large.rdiv(large["all rows"], axis=0)
        by_learner = faster.groupby("learner", sort=False).agg(geometric_mean)
        show("Times faster than all rows, on the large tables", by_learner, 1)
    for method in (DEFAULT, AUTO):
        own = results[results["method"] == method]
        if len(own):
            print(f"\n{method}")
            verdict("lowest D²", own["D2"].min(), at_least=-0.01)
            verdict("share of totals off by 1.3", own["off"].mean(), at_most=0.03)
            verdict("share that warn", own["warned"].mean(), at_most=0.02)
        if (earlier := f"{method}, earlier") in d2:
            share = d2[method].mean() / d2[earlier].mean()
            verdict("share of the earlier version's D²", share, at_least=0.99)
    if DEFAULT in d2 and BARE in d2:
        in_all = seconds[DEFAULT].sum() / seconds[BARE].sum()
        typical = geometric_mean(seconds[DEFAULT] / seconds[BARE])
        verdict("default class over the bare formula, total time", in_all, at_most=4)
        verdict("the same, geometric mean", typical, at_most=4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 'target' column")
    parser.add_argument("--learners", nargs="+", default=[""], help="parts of names")
    every = [AUTO, DEFAULT, BARE, *REFERENCES]
    parser.add_argument("--methods", nargs="+", choices=every, default=every)
    parser.add_argument("--earlier", help="the package folder of another version")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fresh", action="store_true")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        report(pd.DataFrame(runs(parser.parse_args())))
