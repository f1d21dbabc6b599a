"""
Tune on samples
===============

All candidates run on a small sample, and only the best go on to a larger one. Needs the
``examples`` extra.
"""

import numpy as np
from lightgbm import LGBMClassifier
from matplotlib import pyplot as plt
from scipy.special import expit

from undercal import UndersampledSearchCV

rng = np.random.default_rng(0)
X = rng.standard_normal((400_000, 6))
y = rng.random(len(X)) < expit(X[:, 0] + np.tanh(2 * X[:, 1] * X[:, 2]) - 6.5)

space = {
    "num_leaves": [2, 4, 8, 32],
    "n_estimators": [20, 60, 180],
    "reg_lambda": [3, 30],
}
booster = LGBMClassifier(learning_rate=0.07, n_jobs=1, verbose=-1)
search = UndersampledSearchCV(booster, space, n_iter=24, cv=3, random_state=0).fit(X, y)
print(f"Best leaves: {search.best_params_['num_leaves']}, of {search.best_params_}")

results = search.cv_results_
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for stage, name in enumerate(["one fold", "all folds", "all folds, larger sample"]):
    reached = results["stage"] == stage
    ranks, scores = (
        results["rank_test_score"][reached],
        results["mean_test_score"][reached],
    )
    ax.plot(ranks, -scores, "o", label=name)
ax.set(xlabel="Rank of the candidate", ylabel="Estimated log loss")
ax.legend(title="Last scored on")
plt.show()
