"""Measure what the wrapper itself costs, beside imbalanced-learn's pipeline."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from common import fastest, simulate, verdict
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from undercal import UndersampledCalibratedClassifier


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def table(n_rows):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, 20)), (rng.random(n_rows) < 0.01).astype(int)


def fitting(n_rows):
    ours = UndersampledCalibratedClassifier(
        DummyClassifier(), calibration=None, random_state=0
    )
    theirs = make_pipeline(RandomUnderSampler(random_state=0), DummyClassifier())
    X, y = table(n_rows)
    names = np.where(y, "fraud", "ok")
    for kind, labels, target in [
        ("integer", y, 15),
        ("pandas string", pd.Series(names, dtype="string"), 50),
        ("pandas object", pd.Series(names, dtype=object), 50),
    ]:
        fit = partial(ours.fit, X, labels)
        mine, peer = fastest(fit, partial(theirs.fit, X, labels), repeats=5)
        print(f"\nfit, {kind} labels: {mine * 1e3:.1f} ms against {peer * 1e3:.0f} ms")
        verdict("times faster", peer / mine, at_least=target)
        extra = peak_bytes(fit) - X[ours.sample_indices_].nbytes
        verdict("peak bytes a row beyond the sample", extra / n_rows, at_most=16)

    fits = partial(ours.fit, X, y), partial(ours.fit, *table(10 * n_rows))
    small, large = fastest(*fits, repeats=5)
    growth = peak_bytes(fits[1]) / peak_bytes(fits[0])
    print(f"\n10 times the rows: time × {large / small:.1f}, memory × {growth:.1f}")


def predicting(n_rows):
    X, y, _ = simulate(n_rows // 2, 0.01, seed=0)
    model = UndersampledCalibratedClassifier(
        HistGradientBoostingClassifier(), random_state=0
    )
    base = model.fit(X, y).estimator_
    print(f"\npredict_proba, over that of a booster with {base.n_iter_} trees")
    for rows, repeats in [(X[:1], 1000), (X, 3)]:
        mine, alone = fastest(
            partial(model.predict_proba, rows),
            partial(base.predict_proba, rows),
            repeats=repeats,
        )
        verdict(
            f"{len(rows):,} rows, {alone * 1e3:.2f} ms alone",
            mine / alone,
            at_most=1.25,
        )


def main():
    with threadpool_limits(1):
        fitting(2_000_000)
        predicting(2_000_000)
