"""
Decisions from costs
====================

Decide which payments to review, and count the money saved against a 0.5 cut. Needs the
``plot`` extra.
"""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.model_selection import train_test_split

from undercal import UndersampledCalibratedClassifier, bayes_threshold

REVIEW = 5.0  # the cost of looking at one payment; a missed fraud costs its amount

rng = np.random.default_rng(0)
X = rng.standard_normal((400_000, 4))
amount = rng.lognormal(4.5, 1.2, len(X))
y = rng.random(len(X)) < 1 / (1 + np.exp(7 - X @ [1.6, -1.0, 0.6, 0]))
X_train, X_test, y_train, y_test, _, amount = train_test_split(
    X, y, amount, test_size=0.5, stratify=y, random_state=0
)

model = UndersampledCalibratedClassifier(random_state=0).fit(X_train, y_train)
proba = model.predict_proba(X_test)[:, 1]

# A caught fraud is reviewed too, so missing it costs only the amount beyond the review.
loss_if_missed = np.maximum(amount - REVIEW, 0)
rules = {
    "corrected, cut at 0.5": proba > 0.5,
    "uncorrected, cut at 0.5": model.predict_proba_uncorrected(X_test)[:, 1] > 0.5,
    "one Bayes threshold": proba > bayes_threshold(REVIEW, loss_if_missed.mean()),
    "a threshold per payment": proba > bayes_threshold(REVIEW, loss_if_missed),
}
costs = {
    name: REVIEW * reviewed.sum() + amount[y_test & ~reviewed].sum()
    for name, reviewed in rules.items()
}
print(f"{'':25}{'reviews':>9}{'cost':>10}{'saved':>10}")
for name, cost in costs.items():
    saved = costs["corrected, cut at 0.5"] - cost
    print(f"{name:25}{rules[name].sum():9,}{cost:10,.0f}{saved:10,.0f}")

figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.barh(list(costs), list(costs.values()))
ax.set(xlabel="cost of reviews and missed fraud")
ax.invert_yaxis()
plt.show()
