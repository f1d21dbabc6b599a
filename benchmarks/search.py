"""Race UndersampledSearchCV and its rivals against GridSearchCV on all rows.

    python benchmarks/search.py [TABLE ...] [--scoring average_precision] [--seeds 3]

All but FLAML try the same 24 settings of LightGBM on the same three folds, and all end
in a refitted model. Each time is divided by that of a yardstick, one fit on all rows,
which is timed just before and after it. The rivals take minutes, so their results are
kept in files, in that unit.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import sklearn
from common import cached, cpu_timed, geometric_mean, show, verdict
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from tasks import has_ids, make, measure, read_tasks, weighted_sample
from threadpoolctl import threadpool_limits

import undercal

GRID = {
    "num_leaves": [4, 16, 48],
    "n_estimators": [60, 180],
    "learning_rate": [0.03, 0.08],
    "reg_lambda": [5, 50],
}
GRID_FOR_IDS = {
    "num_leaves": [8, 32],
    "min_child_samples": [20, 100, 500],
    "min_data_per_group": [20, 200],
    "cat_smooth": [10, 100],
}
N_CANDIDATES, N_FOLDS = 24, 3
OURS, REFERENCE = "UndersampledSearchCV", "GridSearchCV"
WEIGHTED = "GridSearchCV on a weighted 1:50 sample"


def grid_for(train):
    return GRID_FOR_IDS if has_ids(train.X) else GRID


def on_all_rows(base, train, folds, scoring, seed):
    search = GridSearchCV(base, grid_for(train), scoring=scoring, cv=folds)
    return search.fit(train.X, train.y)


def undersampled(base, train, folds, scoring, seed, **options):
    options |= {"n_iter": N_CANDIDATES, "scoring": scoring, "cv": folds}
    search = undercal.UndersampledSearchCV(
        base, grid_for(train), random_state=seed, **options
    )
    return search.fit(train.X, train.y)


def on_weighted_sample(base, train, folds, scoring, seed):
    """Run the grid search on a 1:50 sample, with weights in training and scoring."""
    rows, weights = weighted_sample(train.y, 50, seed)
    cv = [[np.flatnonzero(np.isin(rows, subset)) for subset in fold] for fold in folds]
    with sklearn.config_context(enable_metadata_routing=True):
        base = sklearn.clone(base).set_fit_request(sample_weight=True)
        scorer = get_scorer(scoring).set_score_request(sample_weight=True)
        search = GridSearchCV(base, grid_for(train), scoring=scorer, cv=cv)
        return search.fit(train.X.iloc[rows], train.y[rows], sample_weight=weights)


def flaml(base, train, folds, scoring, seed):
    """Let FLAML search its own space, for about a thirtieth of the grid's time."""
    from flaml import AutoML

    model = AutoML(
        task="classification",
        estimator_list=["lgbm"],
        metric={"neg_log_loss": "log_loss", "average_precision": "ap"}[scoring],
        time_budget=4 * yardstick(base, train),
        n_jobs=1,
        seed=seed,
        verbose=0,
    )
    grouped = {"split_type": "group", "groups": train.groups}
    model.fit(train.X, train.y, **({} if train.groups is None else grouped))
    return model


METHODS = {
    REFERENCE: on_all_rows,
    OURS: undersampled,
    "tolerance=0": lambda *arguments: undersampled(*arguments, tolerance=0),
    WEIGHTED: on_weighted_sample,
    "FLAML": flaml,
}
RIVALS = REFERENCE, WEIGHTED, "FLAML"


def yardstick(base, train):
    """Return the seconds of one fit on all rows, as the machine runs just now."""
    model = sklearn.clone(base).set_params(num_leaves=16, n_estimators=60)
    return cpu_timed(model.fit, train.X, train.y)[1]


def race(task, methods, scoring, n_seeds):
    """Yield each method's result, as a ratio to that of the grid search."""
    train, test = task.prepared("lightgbm").split(0)
    base, folds = make("lightgbm", train.X, random_state=0), train.folds(N_FOLDS, 0)

    def run(method, seeds):
        before, results = yardstick(base, train), []
        for seed in seeds:
            model, seconds = cpu_timed(
                METHODS[method], base, train, folds, scoring, seed
            )
            results.append(measure(model, train, test) | {"seconds": seconds})
        unit = (before + yardstick(base, train)) / 2
        return [each | {"cost": each["seconds"] / unit} for each in results]

    def results_of(method):
        if method not in RIVALS:
            return run(method, range(n_seeds))
        # Average precision is so noisy that the strongest rival needs its seeds too.
        is_noisy = method == WEIGHTED and scoring == "average_precision"
        seeds = range(n_seeds if is_noisy else 1)
        return cached(f"search/{task.name} {scoring} {method}", run, method, seeds)

    (reference,) = results_of(REFERENCE)
    for method in methods:
        for result in results_of(method):
            yield {
                "data": task.name,
                "method": method,
                "skill kept": result["skill"] / reference["skill"],
                "average precision": result["average precision"]
                / reference["average precision"],
                "times faster": reference["cost"] / result["cost"],
                "seconds": result["seconds"],
            }


def report(results, is_dense):
    means = dict.fromkeys(["skill kept", "average precision", "seconds"], "mean")
    means["times faster"] = geometric_mean
    groups = results.groupby(["method", "data"], sort=False)
    by_set = groups.agg(means)
    worst = groups[["skill kept", "average precision"]].min().add_prefix("worst ")
    show("By table", by_set.join(worst))
    overall = by_set.groupby("method", sort=False).agg(means)
    show("Means", overall)
    if OURS in overall.index:
        ours, mean = by_set.loc[OURS], overall.loc[OURS]
        on_average, on_each, speed = (0.98, 0.96, 35) if is_dense else (0.95, 0.95, 5)
        verdict("mean skill kept", mean["skill kept"], at_least=on_average)
        verdict("least skill kept", ours["skill kept"].min(), at_least=on_each)
        verdict("times faster", mean["times faster"], at_least=speed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument(
        "--scoring",
        choices=["neg_log_loss", "average_precision"],
        default="neg_log_loss",
    )
    parser.add_argument("--seeds", type=int, default=3, help="for undercal's search")
    args = parser.parse_args()
    rows, is_dense = [], False
    for task in read_tasks(args.tables):
        rows += race(task, args.methods, args.scoring, args.seeds)
        is_dense |= not has_ids(task.X)
    report(pd.DataFrame(rows), is_dense)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
