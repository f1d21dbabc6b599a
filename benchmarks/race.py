"""Race AutoUndersampledClassifier and its rivals against a tuned learner on all rows.

python benchmarks/race.py [TABLE ...] [--learner lightgbm] [--seeds 3] [--plot PNG]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import geometric_mean, show, timed, verdict
from tasks import GRIDS, WeightedSample, make, measure, read_tasks, tuned
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

OURS = "AutoUndersampledClassifier"
METHODS = {
    OURS: lambda base, seed: AutoUndersampledClassifier(base, random_state=seed),
    "weighted 1:10": lambda base, seed: WeightedSample(base, 10, seed),
    "weighted 1:50": lambda base, seed: WeightedSample(base, 50, seed),
    "1:1 with the formula": lambda base, seed: UndersampledCalibratedClassifier(
        base, random_state=seed
    ),
}
RATIOS = "skill", "average precision", "riskiest"


def run(model, train, test):
    seconds = timed(model.fit, train.X, train.y)[1]
    final = model.trials_["fit_time"][-1] if hasattr(model, "trials_") else seconds
    return measure(model, train, test) | {
        "seconds": seconds,
        "rows kept": len(getattr(model, "sample_indices_", train.y)) / len(train.y),
        "stated loss": getattr(model, "sampling_loss_", np.nan),
        "final fit's share": final / seconds,
    }


def heat(task, learner, seed, methods):
    """Yield each method's result, as a ratio to that of all rows."""
    settings = tuned(learner, task)
    train, test = task.prepared(learner).split(seed)
    base = make(learner, train.X, **settings, random_state=seed)
    reference = run(base, train, test)
    for method in methods:
        result = run(METHODS[method](base, seed), train, test)
        yield result | {
            "data": task.name,
            "method": method,
            "times faster": reference["seconds"] / result["seconds"],
            **{key: result[key] / reference[key] for key in RATIOS},
        }


def report(results):
    means = dict.fromkeys([*RATIOS, "stated loss", "rows kept", "seconds"], "mean")
    means |= {"final fit's share": "mean", "times faster": geometric_mean}
    groups = results.groupby(["method", "data"], sort=False)
    by_set = groups.agg(means).assign(worst=groups["skill"].min())
    show("By table; the first three are ratios to all rows", by_set)
    overall = by_set.groupby("method", sort=False).agg(means)
    show("Means", overall)
    ours = by_set.loc[OURS]
    understated = 1 - ours["skill"] - ours["stated loss"]
    verdict("mean skill kept", ours["skill"].mean(), at_least=0.98)
    verdict("measured loss above the stated", understated.max(), at_most=0.03)
    verdict("times faster", overall.loc[OURS, "times faster"], at_least=10)
    return by_set


def plot(by_set, path):
    """Draw a line for each table, with the methods' skill and speed side by side."""
    from matplotlib import pyplot as plt

    figure, axes = plt.subplots(
        1, 2, figsize=(10, 4.2), sharey=True, layout="constrained"
    )
    for place, method in enumerate(by_set.index.unique("method")):
        points = by_set.loc[method]
        style = {
            "marker": "os^x"[place],
            "s": 80 if method == OURS else 35,
            "label": method,
        }
        for ax, column in zip(axes, ["skill", "times faster"], strict=True):
            ax.scatter(
                points[column], points.index, zorder=3 - (method == OURS), **style
            )
    for ax in axes:
        ax.axvline(1, color="k", linestyle=":")
        ax.grid(axis="y", alpha=0.3)
    axes[0].invert_yaxis()
    axes[0].set(xlabel="Skill kept")
    axes[1].set(xlabel="Times faster than all rows", xscale="log")
    axes[1].xaxis.set_major_formatter("{x:g}")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4
    )
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="files with a 0/1 'target' column")
    parser.add_argument("--learner", choices=GRIDS, default="lightgbm")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", help="where to save the picture")
    args = parser.parse_args()
    by_set = report(
        pd.DataFrame(
            row
            for task in read_tasks(args.tables)
            for seed in range(args.seeds)
            for row in heat(task, args.learner, seed, args.methods)
        )
    )
    if args.plot:
        plot(by_set, args.plot)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
