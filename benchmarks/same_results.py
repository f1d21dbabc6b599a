"""Show that a change alters no result: compare seeded fits with another version's.

python benchmarks/same_results.py FOLDER_OF_THE_OTHER_PACKAGE
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import simulate
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from learners import regularised, untuned
from run import earlier_version
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.svm import LinearSVC

import undercal

X, y, _ = simulate(40_000, 0.01, seed=0, n_columns=6)
X, rng = pd.DataFrame(X.round(1)).add_prefix("x"), np.random.default_rng(0)
SHOPS = X.assign(shop=pd.Categorical(rng.integers(300, size=len(y))))
WEIGHTS, RATES = rng.uniform(0.5, 2, len(y)), np.where(X.x0 > 0, 0.5, 0.2)


def bases():
    """Return each base with its table."""
    found = untuned() | {"regularised": regularised(n_estimators=60, num_leaves=8)}
    for name in ("random forest", "CatBoost"):
        found[name].set_params(n_estimators=40)
    del found["extra trees"]
    found["HistGradientBoosting"].set_params(max_iter=20)
    found |= {
        "margins": LinearSVC(),
        "stochastic": SGDClassifier(loss="log_loss"),
        "weighted": LogisticRegression(class_weight="balanced", C=0.01),
        "search": GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=2),
        "threshold": FixedThresholdClassifier(found["XGBoost"], threshold=0.1),
        "one-hot": make_pipeline(OneHotEncoder(), LogisticRegression()),
        "encoded": make_pipeline(TargetEncoder(), found["LightGBM"]),
    }
    levels = {"levels": (found["regularised"], SHOPS)}
    return {name: (base, X) for name, base in found.items()} | levels


def sampled(given=None, **options):
    def fit(package, base, X):
        model = package.UndersampledCalibratedClassifier(
            base, random_state=0, **options
        )
        return model.fit(X, y, **given or {})

    return fit


def automatic(given=None, **options):
    def fit(package, base, X):
        model = package.AutoUndersampledClassifier(base, random_state=0, **options)
        return model.fit(X, y, **given or {})

    return fit


def upstream(package, base, X):
    model = package.PriorCorrectedClassifier(seeded(base))
    return model.fit(X[:8000], y[:8000], sample_beta=RATES[:8000])


def frozen(package, base, X):
    base = FrozenEstimator(seeded(base).fit(X[:4000], y[:4000]))
    return package.PriorCorrectedClassifier(base, prevalence=0.002).fit(X, y)


def searched(package, base, X):
    return package.UndersampledSearchCV(base, {}, cv=2, random_state=0).fit(X, y)


def streamed(package, base, X):
    model = package.UndersampledCalibratedClassifier(base, beta=0.1, random_state=0)
    for rows in np.split(np.arange(len(y)), 4):
        model.partial_fit(X.iloc[rows], y[rows], classes=[0, 1])
    return model


def curve(package, base, X):
    model = package.AutoUndersampledClassifier(base)
    return package.sampling_curve(
        model, X[:8000], y[:8000], betas=[0.1], cv=2, random_state=0
    )


def seeded(base):
    names = [name for name in base.get_params() if name.endswith("random_state")]
    return base.set_params(**dict.fromkeys(names, 0))


FITS = [
    sampled(),
    sampled(calibration=None, n_estimators=2),
    sampled(sampler="guided", cv=2),
    sampled(sampler="guided", pilot=regularised(n_estimators=5), correct_in="fit"),
    sampled(calibration="spline", cv=2, ensemble=False),
    sampled(calibration="isotonic", cv=TimeSeriesSplit(2)),
    sampled(sampler=RandomUnderSampler(), cv=2),
    sampled(sampler=SMOTE(sampling_strategy=0.02), cv=2),
    sampled({"sample_weight": WEIGHTS}, tolerance=0.1),
    automatic(),
    automatic({"sample_beta": RATES, "groups": np.arange(len(y)) % 500}),
    *(upstream, frozen, searched, streamed, curve),
]


def outcome(fit, package, base, X):
    """Return what a user sees of a fit, or the words of its refusal."""
    try:
        model = fit(package, clone(base), X)
    except (ValueError, TypeError, AttributeError) as error:
        return repr(error)[:200]  # any traceback that follows names files
    if isinstance(model, dict):
        return model["score"].tolist()
    report = getattr(model, "best_estimator_", model).report_
    return model.predict_proba(X[:300]).tolist(), report


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    packages, n_same, n_refused = (undercal, earlier_version(sys.argv[1])), 0, 0
    cases = list(product(bases().items(), enumerate(FITS)))
    for (name, (base, rows)), (place, fit) in cases:
        new, old = (outcome(fit, each, base, rows) for each in packages)
        n_same, n_refused = n_same + (new == old), n_refused + isinstance(new, str)
        if new != old:
            print(f"{name}, fit {place}: {new!r:.150} against {old!r:.150}", flush=True)
    print(f"{n_same} of {len(cases)} are the same; {n_refused} of them are refusals.")
