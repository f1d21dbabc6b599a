"""
From Parquet files to probabilities
===================================

Only the sample is loaded. Needs the ``polars`` and ``plot`` extras.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from matplotlib import pyplot as plt
from sklearn.linear_model import LogisticRegression

from undercal import PriorCorrectedClassifier, undersample

FEATURES = ["a", "b", "c"]
rng = np.random.default_rng(0)


def one_day(n_rows=500_000):
    X = rng.standard_normal((n_rows, 3))
    is_fraud = rng.random(n_rows) < 1 / (1 + np.exp(8 - X @ [1.2, -0.8, 0.5]))
    label = pl.Series("label", np.where(is_fraud, "fraud", "ok"))
    return pl.DataFrame(X, schema=FEATURES).with_columns(label)


with TemporaryDirectory() as folder:
    for day in range(6):
        one_day().write_parquet(Path(folder) / f"day-{day}.parquet")
    table = pl.scan_parquet(folder)  # or dask.dataframe.read_parquet(folder)
    sample, beta = undersample(table, "label", sampling_strategy=0.1, random_state=0)

model = PriorCorrectedClassifier(LogisticRegression(), beta=beta)
model.fit(sample[FEATURES], sample["label"])

today = one_day()
proba = model.predict_proba(today[FEATURES])[:, list(model.classes_).index("fraud")]
print(f"Loaded {len(sample):,} rows; beta = {beta}")
seen = (today["label"] == "fraud").sum()
print(f"Frauds today: {proba.sum():.0f} predicted, {seen} seen")

order = np.argsort(-proba)
reviewed = np.arange(1, len(order) + 1)
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.semilogx(reviewed, np.cumsum(proba[order]), label="predicted")
ax.semilogx(
    reviewed, np.cumsum((today["label"] == "fraud").to_numpy()[order]), label="seen"
)
ax.set(xlabel="Today's riskiest rows", ylabel="Frauds among them")
ax.legend()
plt.show()
