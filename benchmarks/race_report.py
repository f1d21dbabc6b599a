"""Tables and a picture from the results of race.py."""

from common import geometric_mean, show, verdict

HEADLINE = "undercal, tolerance 0.02"
CALIBRATED = "undercal, guided 1:4, sigmoid"
MEANS = {"skill": "mean", "times faster": geometric_mean}


def at_random(results):
    """Leave out splits by time, where drift outweighs what a sample costs."""
    return results[~results["data"].str.endswith(" by time")]


def report(results):
    for learner, runs in results.groupby("learner", sort=False):
        by_set = runs.groupby(["method", "data"], sort=False).agg(MEANS)
        overall = at_random(runs).groupby("method", sort=False).agg(MEANS)
        table = by_set.apply(_cell, axis=1).unstack(sort=False)
        table["mean of random splits"] = overall.apply(_cell, axis=1)
        show(f"{learner}: skill (times faster)", table.drop("all rows"))

        full, ours = (
            runs[runs["method"] == method].groupby("data", sort=False)
            for method in ("all rows", HEADLINE)
        )
        details = ours[["seconds", "rows kept", "sampling_loss_", "warned"]].mean()
        details["measured loss"] = 1 - ours["skill"].mean()
        details["worst loss"] = 1 - ours["skill"].min()
        details["all rows: seconds"] = full["seconds"].mean()
        details["all rows: gain over the null"] = full["gain over the null"].mean()
        show(f"{learner}: {HEADLINE}", details)
        if learner == "lightgbm":
            _targets(at_random(runs), overall)


def _cell(row):
    speed = row["times faster"]
    return f"{row['skill']:.3f} ({speed:.{1 if speed < 10 else 0}f})"


def _targets(runs, overall):
    ours = runs[runs["method"] == HEADLINE].groupby("data")
    by_set = ours.agg(MEANS | {"sampling_loss_": "mean"})
    error = (1 - by_set["skill"] - by_set["sampling_loss_"]).abs().max()
    print()
    verdict("least skill", by_set["skill"].min(), at_least=0.96)
    verdict("mean skill", overall.loc[HEADLINE, "skill"], at_least=0.975)
    verdict("least times faster", by_set["times faster"].min(), at_least=2)
    verdict("times faster", overall.loc[HEADLINE, "times faster"], at_least=10)
    verdict("largest error of sampling_loss_", error, at_most=0.03)
    verdict(CALIBRATED, overall.loc[CALIBRATED, "times faster"], at_least=2)


def plot(results, path):
    from matplotlib import pyplot as plt

    table = at_random(results).groupby(["learner", "method"], sort=False).agg(MEANS)
    learners, methods = results["learner"].unique(), results["method"].unique()
    colours = dict(
        zip(methods, plt.cm.tab10.colors + plt.cm.Dark2.colors, strict=False)
    )
    figure, axes = plt.subplots(
        1, len(learners), figsize=(12, 5), layout="constrained", squeeze=False
    )
    handles, floor = {}, 0.8
    for ax, learner in zip(axes[0], learners, strict=True):
        for method, (skill, speed) in table.loc[learner].iterrows():
            marker = (
                "*" if method == "all rows" else "o" if "undercal" in method else "X"
            )
            style = {"color": colours[method], "s": 80}
            handles[method] = ax.scatter(1 / speed, skill, marker=marker, **style)
            if skill < floor:
                ax.scatter(1 / speed, floor + 0.004, marker="v", **style)
                ax.annotate(f"{skill:.2f}", (1 / speed, floor + 0.01), ha="center")
        ax.axhline(1, color="grey", linewidth=0.5)
        ax.set(title=learner, xscale="log", ylim=(floor, 1.1))
        ax.set_xlabel("fit time / all rows")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
    axes[0, 0].set_ylabel("skill")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)
