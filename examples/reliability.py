"""
Reliability before and after the correction
===========================================

Needs the ``plot`` extra. Give it a file name to save the picture.
"""

import sys

import numpy as np
from matplotlib import pyplot as plt

from undercal import ReliabilityDisplay, UndersampledCalibratedClassifier
from undercal.metrics import calibration_slope, expected_observed_ratio

rng = np.random.default_rng(0)
X = rng.standard_normal((2_000_000, 4))
y = rng.random(len(X)) < 1 / (1 + np.exp(8.5 - X @ [1.5, -0.9, 0.5, 0]))
(X_train, X_test), (y_train, y_test) = np.split(X, 2), np.split(y, 2)

model = UndersampledCalibratedClassifier(random_state=0).fit(X_train, y_train)

figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
for name, color, proba in [
    ("undersampled", "tab:orange", model.predict_proba_uncorrected(X_test)),
    ("corrected", "tab:blue", model.predict_proba(X_test)),
]:
    ReliabilityDisplay.from_predictions(y_test, proba, name=name, color=color, ax=ax)
    print(
        f"{name}: {expected_observed_ratio(y_test, proba):.2f} events predicted per "
        f"event seen, slope {calibration_slope(y_test, proba):.2f}"
    )
n_kept = len(model.sample_indices_)
ax.set_title(f"{y.mean():.1%} events; trained on {n_kept:,} of {len(y_train):,} rows")
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=100)
else:
    plt.show()
