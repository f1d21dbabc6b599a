"""Try learners with their default settings: on all rows, by a rival, and by undercal.

    python benchmarks/untuned.py [TABLE ...] [--learners ...] [--seeds 3] [--fresh]

A weighted 1:20 sample is tried too. It, all rows and the rival are fitted once, and
their results are kept in files. With `--fresh` they are fitted again, so that all the
times are of one run.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from common import cached, cpu_timed, geometric_mean, show, verdict
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from tasks import loss, null_loss, read_tasks, weighted_sample
from threadpoolctl import threadpool_limits

import undercal

MOST_ROWS, LARGE = 150_000, 100_000  # for training; speeds count from the second
AUTO, DEFAULT, MENDED = "automatic", "default class", "default class, mended"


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
    }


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
        make_pipeline(sampler, base), method="isotonic", cv=folds
    )


def run(model, train, test, sample=None, **params):
    """Fit on the training rows, or on a sample of them, and score the test rows."""
    rows = sample or train
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", undercal.CalibrationWarning)
        seconds = cpu_timed(model.fit, rows.X, rows.y, **params)[1]
    rare = int(np.bincount(train.y).argmin())
    return {
        "D2": 1 - loss(model, test) / null_loss(train, test),
        "precision": average_precision_score(
            test.y == rare, model.predict_proba(test.X)[:, rare]
        ),
        "seconds": seconds,
        "warned": any(each.category is undercal.CalibrationWarning for each in caught),
    }


def by_hand(base, train, test):
    """Fit on a uniform 1:20 sample with weights."""
    is_event = train.y != np.bincount(train.y).argmax()
    rows, weights = weighted_sample(is_event, 20, seed=0)
    sample = replace(train, X=train.X.iloc[rows], y=train.y[rows], groups=None)
    return run(clone(base), train, test, sample, sample_weight=weights)


def ours(base, seed, train, test, methods):
    """Yield each method's name and result."""
    groups = {} if train.groups is None else {"groups": train.groups}
    if AUTO in methods:
        model = undercal.AutoUndersampledClassifier(base, random_state=seed)
        result = run(model, train, test, **groups)
        share = len(model.sample_indices_) / len(train.y)
        yield AUTO, result | {"rows": share, "calibrated": bool(model.calibration_)}
    if DEFAULT in methods:
        model = undercal.UndersampledCalibratedClassifier(base, random_state=seed)
        result = run(model, train, test, **groups)
        yield DEFAULT, result
        if result["warned"]:  # follow the warning's advice
            model.set_params(calibration="auto")
            yield MENDED, run(model, train, test, **groups)


def runs(args):
    for task in read_tasks(args.tables):
        train, test = split(task)
        for name, base in learners().items():
            if not any(word in name for word in args.learners):
                continue
            seeded = clone(base).set_params(random_state=0)
            others = {"all rows": seeded, "rival": rival(seeded)}
            for method, model in others.items():
                key = f"untuned/{task.name} {name} {method}"
                others[method] = cached(key, run, model, train, test, fresh=args.fresh)
            key, rest = f"untuned/{task.name} {name} weighted", (seeded, train, test)
            others["weighted"] = cached(key, by_hand, *rest, fresh=args.fresh)
            own = [
                pair
                for seed in range(args.seeds)
                for pair in ours(base, seed, train, test, args.methods)
            ]
            reference = others["all rows"]
            for method, result in [*others.items(), *own]:
                yield result | {
                    "learner": name,
                    "data": task.name,
                    "method": method,
                    "is large": len(train.y) >= LARGE,
                    "precision kept": result["precision"] / reference["precision"],
                    "times faster": reference["seconds"] / result["seconds"],
                }


def report(results):
    by_table = results.groupby(["learner", "data", "method"], sort=False)["D2"].mean()
    by_table = by_table.unstack(sort=False)
    show("Mean D² by table", by_table)
    by_learner = by_table.groupby("learner", sort=False).mean()
    show("Mean D² by learner", by_learner.drop(columns=MENDED, errors="ignore"))

    groups = results.groupby(["method", "learner"], sort=False)
    large = results[results["is large"]].groupby(["method", "learner"], sort=False)
    summary = {
        "worst D²": groups["D2"].min(),
        "average precision kept": groups["precision kept"].mean(),
        "times faster, large tables": large["times faster"].agg(geometric_mean),
        "warned": groups["warned"].mean(),
    }
    show("By method", pd.DataFrame(summary).sort_index(level=0, sort_remaining=False))

    if AUTO in by_table:
        auto = results[results["method"] == AUTO]
        best = by_learner[["all rows", "rival"]].max(axis=1)
        gaps = by_table["all rows"] - by_table[AUTO]
        faster = geometric_mean(auto.loc[auto["is large"], "times faster"])
        verdict("lowest D²", auto["D2"].min(), at_least=-0.01)
        verdict("largest gap of a mean to all rows", gaps.max(), at_most=0.03)
        share = (by_learner[AUTO] / best).min()
        verdict("least share of the better rival's D²", share, at_least=0.96)
        verdict("average precision kept", auto["precision kept"].mean(), at_least=0.97)
        verdict("times faster", faster, at_least=3)
    if MENDED in by_table:
        poor = results[(results["method"] == DEFAULT) & (results["D2"] < -0.25)]
        mended = results.loc[results["method"] == MENDED, "D2"]
        print(f"{len(poor)} fits of the default class have a D² below -0.25")
        verdict("share of them that warn", poor["warned"].mean(), at_least=1)
        verdict("lowest D² after the advice", mended.min(), at_least=-0.25)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 'target' column")
    parser.add_argument("--learners", nargs="+", default=[""], help="parts of names")
    both = [AUTO, DEFAULT]
    parser.add_argument("--methods", nargs="+", choices=both, default=both)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fresh", action="store_true")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        report(pd.DataFrame(runs(parser.parse_args())))
