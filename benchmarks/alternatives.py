"""Run what a user might pick in place of undercal, around the same tuned LightGBM.

    python benchmarks/alternatives.py [TABLE ...] [--seeds 3]

It needs the package imbalanced-calibrate.
"""

import argparse
import warnings
from dataclasses import replace

import pandas as pd
from common import cpu_timed, geometric_mean, show
from imbcalibrate import PriorCalibratedClassifier
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold
from tasks import WeightedSample, make, measure, read_tasks, tuned
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier


def methods(base, seed):
    sampler = RandomUnderSampler(sampling_strategy=0.1, random_state=seed)
    pipeline = make_pipeline(sampler, base)
    # The default folds are blocks of rows, which fail on a table in time order.
    folds = StratifiedKFold(shuffle=True, random_state=seed)
    return {
        "all rows": base,
        "AutoUndersampledClassifier": AutoUndersampledClassifier(
            base, random_state=seed
        ),
        "UndersampledCalibratedClassifier": UndersampledCalibratedClassifier(
            base, sampling_strategy=0.1, random_state=seed
        ),
        "weighted sample by hand": WeightedSample(base, 10, seed),
        "imbalanced-calibrate": PriorCalibratedClassifier(pipeline),
        "imbalanced-learn in CalibratedClassifierCV": CalibratedClassifierCV(
            pipeline, method="isotonic", cv=folds
        ),
    }


def runs(tables, n_seeds):
    for task in read_tasks(tables):
        # imbalanced-calibrate takes no categories and no NaN, so no method gets any.
        kinds = task.X.select_dtypes("category")
        X = task.X.assign(**{name: kinds[name].cat.codes for name in kinds})
        task = replace(task, X=X.fillna(X.median()))
        for seed in range(n_seeds):
            train, test = task.split(seed)
            base = make(
                "lightgbm", train.X, **tuned("lightgbm", task), random_state=seed
            )
            reference = None
            for name, model in methods(base, seed).items():
                seconds = cpu_timed(model.fit, train.X, train.y)[1]
                skill = measure(model, train, test)["skill"]
                reference = reference or (skill, seconds)
                yield name, task.name, skill / reference[0], reference[1] / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        columns = ["method", "data", "skill kept", "times faster"]
        results = pd.DataFrame(runs(args.tables, args.seeds), columns=columns)
    means = {"skill kept": "mean", "times faster": geometric_mean}
    show(
        "At 1:10, where a size is set",
        results.groupby(columns[:2], sort=False).agg(means),
    )
