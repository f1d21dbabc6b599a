"""Compare the ways to correct: the formula, weights and calibration.

python benchmarks/corrections.py [TABLE ...] [--seeds 3] [--only weights]
"""

import argparse
import warnings

import pandas as pd
from common import show
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from tasks import loss, make, null_loss, read_tasks, tuned
from threadpoolctl import threadpool_limits

from undercal import CalibrationWarning, UndersampledCalibratedClassifier, metrics

GUIDED = {"sampler": "guided", "sampling_strategy": 0.1}
IN_FIT = {"correct_in": "fit"}


def fit(base, train, seed, **options):
    options = {"calibration": None} | options
    model = UndersampledCalibratedClassifier(base, random_state=seed, **options)
    return model.fit(train.X, train.y)


def loss_ratios(task, base, settings, seeds):
    """Return each setting's mean log loss, over that of the base on all rows.

    Skill would mean nothing where a forest on all rows does no better than the null.
    """
    found = []
    for seed in range(seeds):
        train, test = task.split(seed)
        base.set_params(random_state=seed)
        unit = loss(base.fit(train.X, train.y), test)
        found.append(
            {
                k: loss(fit(base, train, seed, **each), test) / unit
                for k, each in settings.items()
            }
        )
    return pd.DataFrame(found).mean()


def weights(tasks, seeds):
    """Log loss at 1:10 over that on all rows, on up to 150,000 rows of each table."""
    bases = {
        "logistic": make("logistic", None, C=0.01),
        "HistGradientBoosting": HistGradientBoostingClassifier(
            learning_rate=0.05,
            max_leaf_nodes=8,
            l2_regularization=10,
            early_stopping=False,
        ),
        "forest": RandomForestClassifier(60, min_samples_leaf=5),
    }
    uniform = {"sampling_strategy": 0.1}
    settings = {
        "uniform, formula": uniform,
        "uniform, weights": uniform | IN_FIT,
        "guided, formula": GUIDED,
        "guided, weights": GUIDED | IN_FIT,
    }
    rows = {}
    for task in tasks:
        if len(task.y) > 150_000:
            task = task.split(0, share=150_000)[1]
        for name, base in bases.items():
            prepared = task.prepared("forest")
            rows[name, task.name] = loss_ratios(prepared, base, settings, seeds)
    show(weights.__doc__, pd.DataFrame(rows).T.sort_index())


def calibration(tasks, seeds):
    """LightGBM at 1:4 on tables in time order, with and without a sigmoid."""
    sigmoid = {"calibration": "sigmoid"}
    settings = {
        "formula": {},
        "sigmoid": sigmoid,
        "sigmoid, ensemble=False": sigmoid | {"ensemble": False},
        "sigmoid, unshuffled folds": sigmoid | {"cv": StratifiedKFold()},
    }
    rows = []
    for task in tasks:
        base = make("lightgbm", task.X, **tuned("lightgbm", task))
        for seed in range(seeds):
            train, test = task.split(seed)
            for name, options in settings.items():
                model = fit(base, train, seed, sampling_strategy=0.25, **options)
                proba = model.predict_proba(test.X)
                gain = 1 - loss(model, test) / null_loss(train, test)
                slope = metrics.calibration_slope(test.y, proba)
                rows.append((task.name, name, gain, slope))
    table = pd.DataFrame(
        rows, columns=["data", "method", "gain over the null", "slope"]
    )
    show(calibration.__doc__, table.groupby(["data", "method"], sort=False).mean())


def main():
    parts = {f.__name__: f for f in (weights, calibration)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    tasks = list(read_tasks(args.tables, by_time=True))
    at_random = [task for task in tasks if not task.in_time]
    dated = {task.name.removesuffix(" by time") for task in tasks if task.in_time}
    in_order = [task for task in tasks if task.in_time or task.name in dated]
    warnings.simplefilter("ignore", CalibrationWarning)  # poor settings are the point
    for name in args.only:
        chosen = (in_order or at_random) if name == "calibration" else at_random
        parts[name](chosen, args.seeds)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
