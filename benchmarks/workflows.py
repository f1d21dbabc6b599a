"""Time cross-validation and early stopping on samples, and measure a search's memory.

python benchmarks/workflows.py [TABLE ...]
"""

import argparse
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from common import cpu_timed, show, simulate, verdict
from sklearn.model_selection import cross_validate
from tasks import MOST_ROUNDS, PATIENCE, make, measure, read_tasks, tuned
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, UndersampledSearchCV
from undercal.metrics import sampled_scorer


def cross_validation(task):
    """Five folds of the whole table, each scored by log loss."""
    base, folds = make("lightgbm", task.X, **tuned("lightgbm", task)), task.folds(5, 0)
    sampled = AutoUndersampledClassifier(base, random_state=0)
    (exact, slow), (found, fast) = (
        cpu_timed(cross_validate, model, task.X, task.y, cv=folds, scoring=scoring)
        for model, scoring in [
            (base, "neg_log_loss"),
            (sampled, sampled_scorer("neg_log_loss")),
        ]
    )
    shares = np.bincount(task.y) / len(task.y)
    skills = [
        each["test_score"].mean() - shares @ np.log(shares) for each in (found, exact)
    ]
    return skills[0] / skills[1], slow / fast


def early_stopping(task):
    """A quarter of the training rows is the validation set."""
    train, test = task.split(0)
    train, valid = train.split(0, share=0.25)
    stopping = {"n_estimators": MOST_ROUNDS, "early_stopping_rounds": PATIENCE}
    base = make("lightgbm", task.X, **tuned("lightgbm", task) | stopping)
    (found, fast), (exact, slow) = (
        cpu_timed(model.fit, train.X, train.y, eval_set=[(valid.X, valid.y)])
        for model in (AutoUndersampledClassifier(base, random_state=0), base)
    )
    skills = [measure(model, train, test)["skill"] for model in (found, exact)]
    return skills[0] / skills[1], slow / fast


def memory():
    """The peak of Python and NumPy memory beyond the input, with the same events."""
    rows = {}
    for n_rows in (500_000, 5_000_000):
        X, y, _ = simulate(n_rows, 1500 / n_rows, seed=0)
        base = make("lightgbm", X, n_estimators=50)
        models = {
            "one fit": AutoUndersampledClassifier(base, random_state=0),
            "a search": UndersampledSearchCV(
                base, {"num_leaves": [4, 8]}, random_state=0
            ),
        }
        rows[f"{n_rows:,}"] = {"X": X.nbytes / 1e6}
        for name, model in models.items():
            tracemalloc.start()
            model.fit(X, y)
            rows[f"{n_rows:,}"][name] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
    show("Megabytes", pd.DataFrame(rows).T, digits=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    results = {
        (job.__name__, task.name): job(task)
        for task in read_tasks(parser.parse_args().tables)
        for job in (cross_validation, early_stopping)
    }
    table = pd.DataFrame(results, index=["skill kept", "times faster"]).T
    show("Against the same job on all rows", table)
    for job, target in [("cross_validation", 6), ("early_stopping", 3)]:
        verdict(job, table.loc[job, "times faster"].min(), at_least=target)
    memory()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
