"""
From a partitioned log to a deployed booster
============================================

Each country's non-clicks were logged at a rate of its own. A guided scan downsamples
them again, both are undone in training, and LightGBM's own file serves the result.
Needs the ``examples`` extra.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from lightgbm import Booster, LGBMClassifier
from matplotlib import pyplot as plt
from scipy.special import expit

from undercal import PriorCorrectedClassifier, undersample
from undercal.export import to_plain

FEATURES = ["a", "b", "c"]
LOGGED = {"de": 0.1, "fr": 0.3, "us": 1.0}  # the share of non-clicks that is written
rng = np.random.default_rng(0)


def traffic(n_rows=300_000):
    """Return one day's impressions, before any is dropped."""
    country = rng.integers(3, size=n_rows)
    a, b, c = rng.standard_normal((3, n_rows))
    a += (country - 1) / 2
    clicked = rng.random(n_rows) < expit(a + np.sin(2 * b) + np.abs(c) - 7)
    names = np.array(list(LOGGED))[country]
    return pl.DataFrame({"country": names, "a": a, "b": b, "c": c, "clicked": clicked})


# %%
# The log has a folder for each day. Every row, clicks too, carries the rate at which
# its country's non-clicks were kept.
scratch = TemporaryDirectory()
folder = Path(scratch.name)
for day in range(7):
    rows = traffic().with_columns(rate=pl.col("country").replace_strict(LOGGED))
    rows = rows.filter(rows["clicked"] | (rows["rate"] > rng.random(len(rows))))
    rows.write_parquet(folder / f"log/day={day}/0.parquet", mkdir=True)
log = pl.scan_parquet(folder / "log", hive_partitioning=True)

# %%
# A small pilot learns from the first day, and guides the scan of the others.
first, _ = undersample(log.filter(pl.col("day") == 0), "clicked", random_state=0)
pilot = LGBMClassifier(
    n_estimators=12, learning_rate=0.3, num_leaves=8, n_jobs=1, verbose=-1
)
pilot.fit(first[FEATURES].to_pandas(), first["clicked"])
sample, beta = undersample(
    log.filter(pl.col("day") > 0),
    "clicked",
    sampling_strategy=0.2,
    pilot=pilot,
    random_state=0,
)
print(f"Loaded {len(sample):,} rows.")

# %%
# A row passed two draws, so its rates multiply. The country need not be a feature.
booster = LGBMClassifier(
    n_estimators=150, num_leaves=8, reg_lambda=10, n_jobs=1, verbose=-1
)
model = PriorCorrectedClassifier(booster).fit(
    sample[FEATURES], sample["clicked"], sample_beta=beta * sample["rate"].to_numpy()
)
to_plain(model).booster_.save_model(folder / "clicks.txt")

# %%
# The server needs LightGBM alone, and no rates.
served = Booster(model_file=folder / "clicks.txt")
scratch.cleanup()
today = traffic(600_000)
today = today.with_columns(predicted=served.predict(today[FEATURES].to_numpy()))
totals = today.group_by("country").agg(pl.sum("predicted", "clicked")).sort("country")
for country, predicted, seen in totals.rows():
    print(f"Clicks in {country}: {predicted:.0f} predicted, {seen} seen")

totals.to_pandas().plot.bar(x="country", rot=0, ylabel="clicks today")
plt.show()
