"""How often the report's 95% intervals hold the truth, where the posterior is known."""

import numpy as np
from common import show, simulate, verdict
from learners import untuned

from undercal import AutoUndersampledClassifier, UndersampledCalibratedClassifier

TABLES = ["logistic regression", "LightGBM", "XGBoost", "random forest"]
N_ROWS, RATE, N_TABLES, N_COLUMNS = (20_000, 60_000), 0.01, 100, 8


def truth_of(model, X, truth):
    """Return the D² and the total that the model has on many new rows."""
    risk = model.predict_proba(X)[:, 1].clip(1e-15, 1 - 1e-15)
    loss, null_loss = (
        -np.mean(truth * np.log(each) + (1 - truth) * np.log1p(-each))
        for each in (risk, truth.mean())
    )
    return {"d2": 1 - loss / null_loss, "total": risk.sum() / truth.sum()}


def measure(folder, learner, packages, n_seeds):
    X_new, _, truth = simulate(50_000, RATE, N_TABLES, N_COLUMNS)
    for seed in range(N_TABLES):
        X, y, _ = simulate(N_ROWS[seed % 2], RATE, seed, N_COLUMNS)
        for kind in UndersampledCalibratedClassifier, AutoUndersampledClassifier:
            model = kind(untuned()[learner], random_state=seed).fit(X, y)
            result = {"learner": learner, "method": kind.__name__}
            for name, value in truth_of(model, X_new, truth).items():
                low, high = model.report_["held_out"][f"{name}_interval"]
                result |= {name: low <= value <= high, f"width of {name}": high - low}
            yield result


def report(results):
    table = results.groupby(["learner", "method"], sort=False).mean()
    show("Share of the intervals that hold the truth, and their mean width", table)
    verdict("lowest share", table[["d2", "total"]].min().min(), at_least=0.9)
