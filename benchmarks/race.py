"""AutoUndersampledClassifier and its rivals against all rows, on whole large tables."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from common import geometric_mean, show, verdict
from learners import (
    WeightedSample,
    isotonic_rival,
    one_hot,
    seeded,
    solved,
    tf_idf,
    tuned,
    untuned,
)
from matplotlib.figure import Figure
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import DENSE, IDS, read_task, run_grouped, run_once

TABLES = [*DENSE, *IDS]
AUTO, DEFAULT, WEIGHTED = "automatic", "default class", "weighted 1:20"
TUNED, LOOSE = "tuned LightGBM", ["LightGBM", "XGBoost"]
PICTURE = Path(__file__).parent.parent / "docs" / "img" / "race.png"


def heats(task):
    """Yield each learner, with the training and held-out rows in the form it takes."""
    train, test = task.without_text().split()
    yield f"{TUNED} on ids" if task.name in IDS else TUNED, tuned(train), train, test
    if task.name in IDS:
        yield "one-hot", one_hot(train.X), train, test
        if "text" in task.X:
            yield "TF-IDF", tf_idf(), *task.split()
        return
    train, test = task.as_numbers().split()
    for name in LOOSE:
        yield name, seeded(untuned()[name]), train, test
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(train.X)
    scaled = (pd.DataFrame(scaler.transform(k.X), dtype=float) for k in (train, test))
    yield (
        "logistic",
        solved(),
        replace(train, X=next(scaled)),
        replace(test, X=next(scaled)),
    )


def measure(folder, table, packages, n_seeds):
    """Yield each method's result, with its ratios to that of all rows."""
    best = None
    for learner, base, train, test in heats(read_task(folder, table)):
        whole = run_once(base, train, test)
        best = best or whole["D2"]
        rivals = [WeightedSample(base, seed=seed) for seed in range(3)]
        found = [(WEIGHTED, run_once(each, train, test)) for each in rivals]
        if learner == TUNED:
            found.append(("isotonic", run_once(isotonic_rival(base), train, test)))
        for seed in range(n_seeds):
            kinds = {
                AUTO + k: v.AutoUndersampledClassifier for k, v in packages.items()
            }
            if learner == TUNED:
                kinds[DEFAULT] = packages[""].UndersampledCalibratedClassifier
            for method, kind in kinds.items():
                model = kind(base, random_state=seed)
                found.append((method, run_grouped(model, train, test)))
        for method, result in [*found, ("all rows", whole)]:
            yield result | {
                "table": table,
                "learner": learner,
                "method": method,
                "skill kept": result["D2"] / whole["D2"],
                "of tuned": result["D2"] / best,
                "precision kept": result["precision"] / whole["precision"],
                "times faster": whole["cost"] / result["cost"],
            }


def report(results):
    columns = ["skill kept", "of tuned", "precision kept", "stated loss", "rows"]
    means = dict.fromkeys(columns, "mean") | {"times faster": geometric_mean}

    def summarise(keys):
        groups = results.groupby(keys, sort=False)
        worst = groups[columns[:2]].min().add_prefix("worst ")
        return groups.agg(means).join(worst).sort_index(level=0, sort_remaining=False)

    by_table = summarise(["learner", "method", "table"])
    overall = summarise(["learner", "method"])
    show("By table", by_table.drop(index="all rows", level="method"))
    show("Means", overall)
    ours = by_table.xs(TUNED).xs(AUTO)
    understated = 1 - ours["skill kept"] - ours["stated loss"]
    verdict("tuned, skill kept", ours["skill kept"].mean(), at_least=0.98)
    verdict("tuned, measured loss above the stated", understated.max(), at_most=0.03)
    loose = overall.xs(AUTO, level="method").loc[LOOSE]
    verdict("defaults, share of the tuned D²", loose["of tuned"].mean(), at_least=0.89)
    verdict(
        "defaults, times faster", geometric_mean(loose["times faster"]), at_least=5.5
    )
    plot(by_table.xs(TUNED))


def plot(by_table):
    """Draw a line for each table, with the methods' skill and speed side by side."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    names = {AUTO: "AutoUndersampledClassifier", WEIGHTED: WEIGHTED}
    names[DEFAULT] = "UndersampledCalibratedClassifier, at 1:1"
    for marker, (method, label) in zip("os^", names.items(), strict=True):
        points, size = by_table.loc[method], 80 if method == AUTO else 35
        for ax, column in zip(axes, ["skill kept", "times faster"], strict=True):
            ax.scatter(points[column], points.index, size, marker=marker, label=label)
    for ax in axes:
        ax.axvline(1, color="k", linestyle=":")
        ax.grid(axis="y", alpha=0.3)
    axes[0].invert_yaxis()
    axes[0].set(xlabel="Skill kept")
    axes[1].set(xlabel="Times faster than all rows", xscale="log")
    axes[1].xaxis.set_major_formatter("{x:g}")
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=90)
