"""Race AutoUndersampledClassifier against all rows, on tables of ids and words.

    python benchmarks/ids.py TABLE ... [--learners ...] [--seeds 3]

A table needs category columns with thousands of levels, and may have a column `text`.
Its last third is held out. The rival is a uniform 1:20 sample with weights.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import cpu_timed, geometric_mean, show, verdict
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer
from tasks import make, measure, read_tasks, tuned, weighted_sample
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, CalibrationWarning

BOOSTERS = "lightgbm", "xgboost", "catboost"
LEARNERS = *BOOSTERS, "one-hot", "TF-IDF"


def build(learner, task):
    """Return a booster that is tuned on all rows, or a Pipeline."""
    if learner in BOOSTERS:
        return make(learner, task.X, **tuned(learner, task))
    if learner == "TF-IDF":
        columns = [(TfidfVectorizer(min_df=5), "text")]
    else:
        encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=50)
        scaler = QuantileTransformer(n_quantiles=100, random_state=0)
        columns = [
            (encoder, list(task.X.select_dtypes("category"))),
            (scaler, list(task.X.select_dtypes("number"))),
        ]
    classifier = LogisticRegression(max_iter=1000, tol=1e-6)
    return make_pipeline(make_column_transformer(*columns), classifier)


def by_hand(base, train, seed):
    rows, weights = weighted_sample(train.y, 20, seed)
    step = f"{base.steps[-1][0]}__" if hasattr(base, "steps") else ""
    params = {f"{step}sample_weight": weights}
    return clone(base).fit(train.X.iloc[rows], train.y[rows], **params)


def heat(task, learner, n_seeds):
    base = build(learner, task)
    train, test = (task.prepared(learner) if learner in BOOSTERS else task).split(0)
    on_all_rows, slow = cpu_timed(clone(base).fit, train.X, train.y)
    best = measure(on_all_rows, train, test)["skill"]
    for seed in range(n_seeds):
        model = AutoUndersampledClassifier(base, random_state=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CalibrationWarning)
            fast = cpu_timed(model.fit, train.X, train.y)[1]
        rival, rivals_time = cpu_timed(by_hand, base, train, seed)
        yield {
            "data": task.name,
            "learner": learner,
            "skill kept": measure(model, train, test)["skill"] / best,
            "stated loss": model.sampling_loss_,
            "rows kept": len(model.sample_indices_) / len(train.y),
            "warned": any(each.category is CalibrationWarning for each in caught),
            "times faster": slow / fast,
            "rival's skill kept": measure(rival, train, test)["skill"] / best,
            "rival's times faster": slow / rivals_time,
        }


def report(results):
    means = dict.fromkeys(results.columns[2:], "mean")
    means |= dict.fromkeys(["times faster", "rival's times faster"], geometric_mean)
    groups = results.groupby(["data", "learner"], sort=False)
    table = groups.agg(means).assign(worst=groups["skill kept"].min())
    show("By table", table)
    understated = 1 - table["skill kept"] - table["stated loss"]
    verdict("least skill kept", table["skill kept"].min(), at_least=0.95)
    verdict("measured loss above the stated", understated.max(), at_most=0.03)
    verdict("most time", 1 / table["times faster"].min(), at_most=1.4)
    boosters = results["times faster"][np.isin(results["learner"], BOOSTERS)]
    if len(boosters):
        verdict("boosters, times faster", geometric_mean(boosters), at_least=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", help="files with a 0/1 'target' column")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        rows = [
            row
            for task in read_tasks(args.tables)
            for learner in args.learners
            if learner != "TF-IDF" or "text" in task.X
            for row in heat(task, learner, args.seeds)
        ]
    report(pd.DataFrame(rows))
