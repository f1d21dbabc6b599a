"""
Quickstart
==========

Undersample and correct, and then let undercal choose the sample. It needs no extras,
and draws its picture only where matplotlib is installed.
"""

import time
from importlib.util import find_spec

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

rng = np.random.default_rng(0)
X = rng.standard_normal((1_000_000, 10))
y = rng.random(len(X)) < 1 / (1 + np.exp(7.5 - X[:, 0] - np.abs(X[:, 1] * 1.2)))
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

booster = HistGradientBoostingClassifier(
    max_leaf_nodes=6, l2_regularization=10, random_state=0
)
models = {
    "on all rows": booster,
    "corrected": UndersampledCalibratedClassifier(booster, random_state=0),
    "automatic": AutoUndersampledClassifier(booster, random_state=0),
}
seconds, proba = {}, {}
for name, model in models.items():
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds[name] = time.perf_counter() - start
    proba[name] = model.predict_proba(X_test)[:, 1]

# %%
# The second model keeps one majority row for each event. Without its correction, the
# probabilities are far too high. The third chooses a sample that costs little log loss.
seconds["uncorrected"] = seconds["corrected"]
proba["uncorrected"] = models["corrected"].predict_proba_uncorrected(X_test)[:, 1]
print(f"{'':12}{'mean':>8}{'log loss':>10}{'seconds':>9}")
print(f"{'true rate':12}{y_test.mean():8.2%}")
for name in ("on all rows", "uncorrected", "corrected", "automatic"):
    loss = log_loss(y_test, proba[name])
    print(f"{name:12}{proba[name].mean():8.2%}{loss:10.5f}{seconds[name]:9.2f}")

if find_spec("matplotlib"):
    from matplotlib import pyplot as plt

    figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
    ax.barh(list(models), [seconds[name] for name in models])
    ax.set(xlabel="Seconds to fit")
    ax.invert_yaxis()
    plt.show()
