"""
Quickstart
==========

Train on 2% of the rows, and get the probabilities right all the same.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from undercal import UndersampledCalibratedClassifier

rng = np.random.default_rng(0)
X = rng.standard_normal((300_000, 5))
y = rng.random(len(X)) < 1 / (1 + np.exp(5.7 - X @ [1.2, -0.8, 0.5, 0, 0]))
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = UndersampledCalibratedClassifier(LogisticRegression(), random_state=0)
model.fit(X_train, y_train)
on_all_rows = LogisticRegression().fit(X_train, y_train)

print(f"Trained on {len(model.sample_indices_):,} of {len(y_train):,} rows.")
print(f"true rate    {y_test.mean():6.2%}")
for name, proba in [
    ("uncorrected", model.predict_proba_uncorrected(X_test)),
    ("corrected", model.predict_proba(X_test)),
    ("on all rows", on_all_rows.predict_proba(X_test)),
]:
    print(
        f"{name:12} {proba[:, 1].mean():6.2%}   log loss {log_loss(y_test, proba):.4f}"
    )
