"""Race undercal and its rivals against a tuned learner on all rows.

    python benchmarks/race.py [TABLE ...] [--learners lightgbm] [--seeds 3] [--plot PNG]

Each heat (one table, learner and seed) is saved when it ends, and is not run again.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import RESULTS, timed
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from race_report import plot, report
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold
from tasks import GRIDS, HEADLINE, loss, make, null_loss, read_tasks, skill, tuned
from threadpoolctl import threadpool_limits

from undercal import CalibrationWarning, UndersampledCalibratedClassifier

# Each library's own way to learn from a tenth of the rows.
BUILT_IN = {
    "lightgbm": (
        "GOSS, 5% + 5%",
        {"data_sample_strategy": "goss", "top_rate": 0.05, "other_rate": 0.05},
    ),
    "xgboost": (
        "gradient_based, 10%",
        {"sampling_method": "gradient_based", "subsample": 0.1},
    ),
    "catboost": ("MVS, 10%", {"bootstrap_type": "MVS", "subsample": 0.1}),
}


class Reweighted:
    """Keep `ratio` majority rows for each event, and weight them by 1 / beta."""

    def __init__(self, base, ratio, seed):
        self.base, self.ratio, self.seed = base, ratio, seed

    def fit(self, X, y):
        events, others = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
        size = min(self.ratio * len(events), len(others))
        kept = np.random.default_rng(self.seed).choice(others, size, replace=False)
        rows = np.sort(np.r_[events, kept])
        weights = np.where(y[rows] == 1, 1, len(others) / size)
        self.base.fit(X.iloc[rows], y[rows], sample_weight=weights)
        return self

    def predict_proba(self, X):
        return self.base.predict_proba(X)


def methods(learner, settings, train, seed):
    """Return the unfitted models by name. All get the same settings."""

    def base(**more):
        return make(learner, train.X, **settings, **more, random_state=seed)

    def ours(**options):
        return UndersampledCalibratedClassifier(base(), random_state=seed, **options)

    def calibrated(ratio):
        size = min(ratio * int(train.y.sum()), int(np.sum(train.y == 0)))
        sampler = RandomUnderSampler(sampling_strategy={0: size}, random_state=seed)
        # The default folds are blocks of rows, which fail on a table in time order.
        cv = StratifiedKFold(shuffle=True, random_state=seed)
        pipeline = make_pipeline(sampler, base())
        return CalibratedClassifierCV(pipeline, method="isotonic", cv=cv)

    found = {"all rows": base(), "undercal, tolerance 0.02": ours(**HEADLINE)}
    if learner in BUILT_IN:
        name, more = BUILT_IN[learner]
        found[name] = base(**more)
    found["undercal, defaults"] = ours()
    found["uniform 1:10, weights"] = Reweighted(base(), 10, seed)
    found["uniform 1:50, weights"] = Reweighted(base(), 50, seed)
    if learner != "catboost":
        found["imblearn 1:10 in CalibratedClassifierCV"] = calibrated(10)
    if learner == "lightgbm":
        sigmoid = {"calibration": "sigmoid", "ensemble": False}
        guided = {"sampler": "guided", "sampling_strategy": 0.25, "correct_in": "fit"}
        found |= {
            "undercal, tolerance 0.05": ours(**HEADLINE | {"tolerance": 0.05}),
            "undercal, tolerance 0.02, uniform": ours(tolerance=0.02),
            "undercal, tolerance 0.02, sigmoid": ours(**HEADLINE, **sigmoid),
            "undercal, guided 1:4, sigmoid": ours(**guided, **sigmoid),
        }
    return found


def heat(task, learner, seed):
    """Yield each method's result. Times are compared within the heat only."""
    settings = tuned(learner, task)
    train, test = task.prepared(learner).split(seed)
    null, reference = null_loss(train, test), None
    for method, model in methods(learner, settings, train, seed).items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            seconds = timed(model.fit, train.X, train.y)[1]
        own = loss(model, test)
        reference = reference or (own, seconds)
        yield {
            "data": task.name,
            "learner": learner,
            "seed": seed,
            "method": method,
            "skill": skill(own, reference[0], null),
            "gain over the null": 1 - own / null,
            "seconds": seconds,
            "times faster": reference[1] / seconds,
            "rows kept": len(getattr(model, "sample_indices_", ())) / len(train.y),
            "sampling_loss_": getattr(model, "sampling_loss_", np.nan),
            "warned": any(each.category is CalibrationWarning for each in caught),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--learners", nargs="+", choices=GRIDS, default=list(GRIDS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", help="where to save the picture")
    args = parser.parse_args()

    heats, tasks = [], read_tasks(args.tables, by_time=True)
    for learner in args.learners:
        for task in tasks:
            for seed in range(args.seeds):
                path = RESULTS / "race" / f"{task.name} {learner} {seed}.csv"
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    pd.DataFrame(heat(task, learner, seed)).to_csv(path, index=False)
                heats.append(pd.read_csv(path))
            print(f"{task.name}, {learner}: {tuned(learner, task)}", flush=True)
    report(pd.concat(heats))
    if args.plot:
        plot(pd.concat(heats), args.plot)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
