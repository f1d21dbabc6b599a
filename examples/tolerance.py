"""
Let fit find the sample
=======================

A tighter ``tolerance`` buys a larger sample. The rows are simulated, so the estimate in
``sampling_loss_`` can be set beside the true loss. Needs the ``examples`` extra.
"""

import numpy as np
from lightgbm import LGBMClassifier
from matplotlib import pyplot as plt
from scipy.special import expit, xlogy

from undercal import AutoUndersampledClassifier

rng = np.random.default_rng(0)
X = rng.standard_normal((450_000, 10))
truth = expit(X[:, 0] + np.sin(2 * X[:, 1]) + np.tanh(X[:, 2] * X[:, 3]) - 6.5)
X_new, truth_new = X[400_000:], truth[400_000:]
X, y = X[:400_000], rng.random(400_000) < truth[:400_000]


def log_loss(proba):
    return -np.mean(xlogy(truth_new, proba) + xlogy(1 - truth_new, 1 - proba))


booster = LGBMClassifier(
    num_leaves=8, learning_rate=0.07, reg_lambda=10, n_jobs=1, verbose=-1
)
on_all_rows = log_loss(booster.fit(X, y).predict_proba(X_new)[:, 1])
gain = log_loss(y.mean()) - on_all_rows

results = []
for tolerance in (0.1, 0.03, 0.01):
    model = AutoUndersampledClassifier(booster, tolerance=tolerance, random_state=0)
    model.fit(X, y)
    lost = (log_loss(model.predict_proba(X_new)[:, 1]) - on_all_rows) / gain
    results.append((len(model.sample_indices_), model.sampling_loss_, lost))
    print(
        "tolerance {}: {:,} rows, {:.3f} estimated, {:.3f} lost".format(
            tolerance, *results[-1]
        )
    )

rows, estimated, lost = zip(*results, strict=True)
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.plot(rows, estimated, "o-", label="sampling_loss_")
ax.plot(rows, lost, "s--", label="true loss")
ax.set(xlabel=f"rows kept, of {len(y):,}", ylabel="share of the skill lost")
ax.legend()
plt.show()
