"""Go from Parquet files to a plain booster, by a guided scan and by a uniform one.

    python benchmarks/log_to_model.py [--rows 50000000]

It writes 2 GB by default to a temporary folder. Each route has its own process, whose
peak resident memory includes the imports.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from common import in_own_process, peak_megabytes, show, simulate, timed, verdict
from lightgbm import Booster, LGBMClassifier
from scipy.special import xlogy
from tasks import skill

from undercal import PriorCorrectedClassifier, undersample
from undercal.export import to_plain

FILE_ROWS, PREVALENCE = 500_000, 0.0005
FEATURES = [f"x{i}" for i in range(10)]
ROUTES = ["plain scan", "uniform", "guided"]


def booster(**settings):
    return LGBMClassifier(n_jobs=2, verbose=-1, random_state=0, **settings)


def write(folder, n_rows):
    for seed in range(n_rows // FILE_ROWS):
        X, y, _ = simulate(FILE_ROWS, PREVALENCE, seed + 1, len(FEATURES))
        frame = pl.DataFrame(X, schema=FEATURES).with_columns(y=pl.Series(y))
        frame.write_parquet(Path(folder) / f"{seed:05}.parquet", compression="snappy")


def run(route, folder):
    """Return the seconds up to the sample, and those of the final fit."""
    table = pl.scan_parquet(f"{folder}/*.parquet")
    if route == "plain scan":  # it reads every column, and keeps about as many rows
        query = table.filter((pl.col("y") == 1) | (pl.col("x9") > 3.09))
        return timed(query.collect, engine="streaming")[1], 0

    def draw():
        pilot = None
        if route == "guided":
            first, _ = undersample(table.head(10 * FILE_ROWS), "y", random_state=0)
            pilot = booster(n_estimators=12, learning_rate=0.3, num_leaves=16)
            pilot.fit(first[FEATURES], first["y"])
        return undersample(
            table, "y", sampling_strategy=0.5, pilot=pilot, random_state=1
        )

    def fit(sample, beta):
        base = booster(n_estimators=300, learning_rate=0.05, reg_lambda=10)
        model = PriorCorrectedClassifier(base)
        rates = beta if route == "guided" else np.full(len(sample), beta[0])
        model.fit(sample[FEATURES], sample["y"], sample_beta=rates)
        to_plain(model).booster_.save_model(Path(folder) / f"{route}.txt")

    drawn, seconds = timed(draw)
    return seconds, timed(fit, *drawn)[1]


def skill_of(path):
    """Return the share of the true posterior's gain that a saved booster has."""
    X, _, truth = simulate(FILE_ROWS, PREVALENCE, 0, len(FEATURES))
    proba = Booster(model_file=path).predict(X)
    null, own, best = (
        -np.mean(xlogy(truth, p) + xlogy(1 - truth, 1 - p))
        for p in (truth.mean(), proba, truth)
    )
    return skill(own, best, null), proba.sum() / truth.sum()


def measure(route, folder):
    runs = in_own_process(__file__, route, folder, OMP_NUM_THREADS="2")
    scan, fit, _ = np.min(runs, axis=0)
    row = {"scan, s": scan, "fit, s": fit, "peak MB": np.max(runs, axis=0)[2]}
    if route != "plain scan":
        row["skill"], row["predicted / true"] = skill_of(Path(folder) / f"{route}.txt")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(*run(*args.child), peak_megabytes())
        return
    with TemporaryDirectory() as folder:
        write(folder, args.rows)
        table = pd.DataFrame({route: measure(route, folder) for route in ROUTES}).T
    plain = table.loc["plain scan", "scan, s"]
    table["scan / plain"] = table["scan, s"] / plain
    table["all / plain"] = (table["scan, s"] + table["fit, s"]) / plain
    show(f"{args.rows:,} rows; skill is relative to the true posterior", table)
    verdict("peak MB", table.loc["guided", "peak MB"], at_most=1000)


if __name__ == "__main__":
    main()
