"""Race UndersampledSearchCV and its rivals against GridSearchCV on all rows.

    python benchmarks/search.py [TABLE ...] [--scoring average_precision] [--seeds 3]

All but FLAML try the same 24 settings of LightGBM on the same three folds, and all end
in a refitted model. The rivals take minutes, so their results are kept in files.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import sklearn
from common import cached, cpu_timed, geometric_mean, show, verdict
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, HalvingRandomSearchCV
from tasks import make, measure, read_tasks, weighted_sample
from threadpoolctl import threadpool_limits

import undercal

GRID = {
    "num_leaves": [4, 16, 48],
    "n_estimators": [60, 180],
    "learning_rate": [0.03, 0.08],
    "reg_lambda": [5, 50],
}
N_CANDIDATES, N_FOLDS = 24, 3
OURS, REFERENCE = "UndersampledSearchCV", "GridSearchCV"


def on_all_rows(base, train, folds, scoring, seed, budget):
    return GridSearchCV(base, GRID, scoring=scoring, cv=folds).fit(train.X, train.y)


def undersampled(base, train, folds, scoring, seed, budget):
    return undercal.UndersampledSearchCV(
        base, GRID, n_iter=N_CANDIDATES, scoring=scoring, cv=folds, random_state=seed
    ).fit(train.X, train.y)


def halving(base, train, folds, scoring, seed, budget):
    options = {"n_candidates": N_CANDIDATES, "min_resources": "exhaust"}
    return HalvingRandomSearchCV(
        base, GRID, scoring=scoring, cv=folds, random_state=seed, **options
    ).fit(train.X, train.y)


def on_weighted_sample(base, train, folds, scoring, seed, budget):
    """Run the grid search on a 1:50 sample, with weights in training and scoring."""
    rows, weights = weighted_sample(train.y, 50, seed)
    cv = [[np.flatnonzero(np.isin(rows, subset)) for subset in fold] for fold in folds]
    with sklearn.config_context(enable_metadata_routing=True):
        base = sklearn.clone(base).set_fit_request(sample_weight=True)
        scorer = get_scorer(scoring).set_score_request(sample_weight=True)
        search = GridSearchCV(base, GRID, scoring=scorer, cv=cv)
        return search.fit(train.X.iloc[rows], train.y[rows], sample_weight=weights)


def flaml(base, train, folds, scoring, seed, budget):
    """Let FLAML search its own space, for a thirtieth of the grid search's time."""
    from flaml import AutoML

    model = AutoML(
        task="classification",
        estimator_list=["lgbm"],
        metric={"neg_log_loss": "log_loss", "average_precision": "ap"}[scoring],
        time_budget=budget / 30,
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
    "GridSearchCV on a weighted 1:50 sample": on_weighted_sample,
    "HalvingRandomSearchCV": halving,
    "FLAML": flaml,
}


def race(task, methods, scoring, n_seeds):
    """Yield each method's result, as a ratio to that of the grid search."""
    train, test = task.split(0)
    base, folds = make("lightgbm", train.X, random_state=0), train.folds(N_FOLDS, 0)

    def run(method, seed=0, budget=None):
        arguments = base, train, folds, scoring, seed, budget
        model, seconds = cpu_timed(METHODS[method], *arguments)
        return measure(model, train, test) | {"seconds": seconds}

    def rival(method, budget=None):
        return cached(f"search/{task.name} {scoring} {method}", run, method, 0, budget)

    reference = rival(REFERENCE)
    for method in methods:
        if method == OURS:
            results = [run(OURS, seed) for seed in range(n_seeds)]
        else:
            results = [rival(method, reference["seconds"])]
        for result in results:
            yield {
                "data": task.name,
                "method": method,
                "skill kept": result["skill"] / reference["skill"],
                "average precision": result["average precision"]
                / reference["average precision"],
                "times faster": reference["seconds"] / result["seconds"],
                "seconds": result["seconds"],
            }


def report(results):
    means = dict.fromkeys(["skill kept", "average precision", "seconds"], "mean")
    means["times faster"] = geometric_mean
    by_set = results.groupby(["method", "data"], sort=False).agg(means)
    show("By table", by_set)
    overall = by_set.groupby("method", sort=False).agg(means)
    show("Means", overall)
    if OURS in overall.index:
        ours, mean = by_set.loc[OURS], overall.loc[OURS]
        verdict("mean skill kept", mean["skill kept"], at_least=0.975)
        verdict("least skill kept", ours["skill kept"].min(), at_least=0.93)
        verdict("times faster", mean["times faster"], at_least=30)
        verdict("least times faster", ours["times faster"].min(), at_least=10)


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
    rows = [
        row
        for task in read_tasks(args.tables)
        for row in race(task, args.methods, args.scoring, args.seeds)
    ]
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
