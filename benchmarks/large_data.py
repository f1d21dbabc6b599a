"""Measure `undersample` on generated Parquet files, beside the engines' own scans.

It writes 2 GB to a temporary folder. Each measurement has its own process, whose peak
resident memory includes the imports.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import in_own_process, peak_megabytes, show, timed, verdict

from undercal import undersample

FILE_ROWS, N_ROWS = 500_000, 5_000_000
TASKS = [
    "polars filter",
    "polars undersample",
    "dask filter",
    "dask undersample",
    "pandas + imblearn",
]


def write(folder, n_rows):
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, FILE_ROWS):
        size = min(FILE_ROWS, n_rows - start)
        frame = pd.DataFrame(rng.random((size, 10), dtype=np.float32)).add_prefix("x")
        frame["y"] = (rng.random(size) < 0.001).astype(int)
        frame.to_parquet(Path(folder) / f"{start:012}.parquet", use_dictionary=["y"])


def prepare(task, folder):
    """Import what the task needs, and return the work to be timed."""
    if task.startswith("polars"):
        import polars as pl

        frame = pl.scan_parquet(folder)
        # As many rows as a 1:1 sample, and picked by a feature where they are not rare.
        plain = frame.filter((pl.col("y") == 1) | (pl.col("x0") < 0.001))
        scan = partial(plain.collect, engine="streaming")
    elif task.startswith("dask"):
        import dask.dataframe as dd

        frame = dd.read_parquet(folder)
        scan = frame[(frame["y"] == 1) | (frame["x0"] < 0.001)].compute
    else:
        from imblearn.under_sampling import RandomUnderSampler

        def load_and_sample():
            X = pd.read_parquet(folder)
            y = X.pop("y")
            return RandomUnderSampler(random_state=0).fit_resample(X, y)

        return load_and_sample
    return (
        scan
        if task.endswith("filter")
        else partial(undersample, frame, "y", random_state=0)
    )


def measure(task, folder):
    """Return the least seconds and the most memory of three runs."""
    runs = in_own_process(__file__, task, folder, DASK_NUM_WORKERS="2")
    return runs[:, 0].min(), runs[:, 1].max()


def main():
    tables = []
    for n_rows in (N_ROWS, 10 * N_ROWS):
        with TemporaryDirectory() as folder:
            write(folder, n_rows)
            runs = [measure(task, folder) for task in TASKS]
        tables.append(
            pd.DataFrame(runs, pd.Index(TASKS, name="task"), ["seconds", "MB"])
        )
        show(f"{n_rows:,} rows", tables[-1], 2)
    small, large = tables
    for engine in ("polars", "dask"):
        ours = f"{engine} undersample"
        growth = large.loc[ours] / small.loc[ours]
        print(
            f"\n{engine}: 10 times the rows take {growth['seconds']:.1f} times as long"
        )
        verdict("peak MB", large.loc[ours, "MB"], at_most=1000)
        verdict("growth of memory", growth["MB"], at_most=2)
        for table in tables:
            ratio = (
                table.loc[ours, "seconds"] / table.loc[f"{engine} filter", "seconds"]
            )
            verdict(
                f"time / plain filter, {'smaller' if table is small else 'larger'} set",
                ratio,
                at_most=2,
            )


if __name__ == "__main__":  # the process of one measurement
    print(timed(prepare(*sys.argv[1:]))[1], peak_megabytes())
