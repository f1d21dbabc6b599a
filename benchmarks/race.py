"""Race AutoUndersampledClassifier and its rivals against a tuned learner on all rows.

    python benchmarks/race.py [TABLE ...] [--learner lightgbm] [--seeds 3] [--plot PNG]

`--rounds 5` gives the booster five times the rounds, at a fifth of the rate.
`--earlier` takes the path of another version's `undercal` folder, which then runs too.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import earlier_version, geometric_mean, show, timed, verdict
from tasks import GRIDS, WeightedSample, make, measure, read_tasks, tuned
from threadpoolctl import threadpool_limits

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

OURS, RIVAL, EARLIER = "AutoUndersampledClassifier", "weighted 1:20", "earlier version"
METHODS = {
    OURS: lambda base, seed: AutoUndersampledClassifier(base, random_state=seed),
    RIVAL: lambda base, seed: WeightedSample(base, 20, seed),
    "1:1 with the formula": lambda base, seed: UndersampledCalibratedClassifier(
        base, calibration=None, random_state=seed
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


def compare(task, learner, seed, methods, rounds):
    """Yield each method's result, as a ratio to that of all rows."""
    settings = tuned(learner, task)
    train, test = task.prepared(learner).split(seed)
    base = make(learner, train.X, **settings, random_state=seed)
    if rounds != 1:
        rate = base.get_params()["learning_rate"] / rounds
        base.set_params(
            n_estimators=rounds * settings["n_estimators"], learning_rate=rate
        )
    reference = run(base, train, test)
    for method, make_model in methods.items():
        result = run(make_model(base, seed), train, test)
        yield result | {
            "data": task.name,
            "method": method,
            "times faster": reference["seconds"] / result["seconds"],
            **{key: result[key] / reference[key] for key in RATIOS},
        }


def report(results, rounds):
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
    speed, skill = overall["times faster"], overall["skill"]
    verdict("times faster", speed[OURS], at_least=10)
    if RIVAL in speed and rounds > 1:
        verdict("skill below the rival's", skill[RIVAL] - skill[OURS], at_most=0.01)
        verdict("times the rival's speed", speed[OURS] / speed[RIVAL], at_least=2.5)
    if EARLIER in speed:
        print(f"times the earlier version's speed: {speed[OURS] / speed[EARLIER]:.3f}")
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
    parser.add_argument("--rounds", type=int, default=1, help="times the tuned rounds")
    parser.add_argument("--earlier", help="the package folder of another version")
    args = parser.parse_args()
    methods = {name: METHODS[name] for name in args.methods}
    if args.earlier:
        kind = earlier_version(args.earlier).AutoUndersampledClassifier
        methods[EARLIER] = lambda base, seed: kind(base, random_state=seed)
    results = pd.DataFrame(
        row
        for task in read_tasks(args.tables)
        for seed in range(args.seeds)
        for row in compare(task, args.learner, seed, methods, args.rounds)
    )
    by_set = report(results, args.rounds)
    if args.plot:
        plot(by_set, args.plot)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
