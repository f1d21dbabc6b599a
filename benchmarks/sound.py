"""How often the default fit changes a logistic regression that is the true model."""

import numpy as np
from common import show, verdict
from scipy.optimize import brentq
from scipy.special import expit

from undercal import UndersampledCalibratedClassifier

# Events, columns, and the standard deviation of the true log-odds.
TABLES = [
    *((400, 6, spread) for spread in (0.6, 1.5, 3)),
    (1000, 10, 2),
    (4000, 20, 1.5),
    (400, 20, 1.5),
]
RATE, N_TABLES = 0.01, 100


def table(n_rows, n_columns, spread, rng):
    fixed = spread * np.random.default_rng(0).standard_normal(100_000)
    intercept = brentq(lambda b: expit(fixed + b).mean() - RATE, -30, 0)
    X = rng.standard_normal((n_rows, n_columns))
    truth = expit(X[:, :3].sum(axis=1) * spread / np.sqrt(3) + intercept)
    return X, rng.random(n_rows) < truth, np.c_[1 - truth, truth]


def skill(model, X, truth):
    return np.sum(truth * np.log(model.predict_proba(X) / [1 - RATE, RATE]))


def measure(folder, case, packages, n_seeds):
    n_events, n_columns, spread = case
    where = {"events": n_events, "columns": n_columns, "spread": spread}
    for seed in range(N_TABLES):
        rng = np.random.default_rng(seed)
        X, y, _ = table(int(n_events / RATE), n_columns, spread, rng)
        model = UndersampledCalibratedClassifier(random_state=seed).fit(X, y)
        gain = np.nan
        if changed := model.calibration_ is not None:
            X_new, _, truth = table(50_000, n_columns, spread, rng)
            calibrated = skill(model, X_new, truth)
            model.set_params(calibration=None, self_check=False).fit(X, y)
            gain = calibrated / skill(model, X_new, truth) - 1
        yield where | {"changed": changed, "skill gained where changed": gain}


def report(results):
    show("By case", results.groupby(["events", "columns", "spread"]).mean())
    verdict("share that is changed", results["changed"].mean(), at_most=0.05)
