"""What a sample lacks is made up for."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier

from undercal import AutoUndersampledClassifier

from ..helpers import formula, learner, logistic_data, wrap


def with_rare_nan(container):
    """Low values are risky, and LightGBM reads a NaN that it never saw as 0."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (200_000, 2))
    y = rng.random(len(X)) < expit(-2.5 - 2 * X[:, 0])
    discarded = np.setdiff1d(np.arange(len(y)), wrap().fit(X, y).sample_indices_)
    X[discarded[:60], 0] = np.nan
    if container != "array":
        X = pytest.importorskip(container).DataFrame({"a": X[:, 0], "b": X[:, 1]})
    return X, y, discarded[:60]


def with_rare_levels():
    pl = pytest.importorskip("polars")
    X, y, _ = logistic_data(100_000, intercept=-6)
    kind = np.where(X[:, 0] > 0, "a", "b").astype("U4")
    kind[np.flatnonzero(y == 0)[-20:]] = [f"z{index}" for index in range(20)]
    frame = pl.DataFrame({"x": X[:, 1], "kind": kind})
    return frame.cast({"kind": pl.Categorical}), y


@pytest.mark.parametrize("container", ["array", "pandas", "polars"])
def test_missing_values_that_no_sampled_row_has(container):
    version = pytest.importorskip("lightgbm").__version__
    if container == "polars" and version.startswith("4.6"):
        pytest.skip("LightGBM 4.6 cannot be fitted on a Polars frame.")
    X, y, missing = with_rare_nan(container)
    model = wrap(learner("lightgbm")).fit(X, y)
    assert model.predict_proba(X)[missing, 1].mean() < 0.02
    assert len(model.sample_indices_) == 2 * y.sum() + 30


def test_such_rows_at_an_ordinary_risk_are_no_cause_for_a_warning():
    X, y, _ = logistic_data(100_000, intercept=-5.5)
    discarded = np.setdiff1d(np.arange(len(y)), wrap().fit(X, y).sample_indices_)
    X[discarded[:400], 3] = np.nan  # this column tells nothing
    model = wrap(learner("lightgbm", reg_lambda=10)).fit(X, y)
    assert model.predict_proba(X[discarded[:400]])[:, 1].sum() > 2


def test_levels_that_no_sampled_row_has():
    frame, y = with_rare_levels()
    base = learner("xgboost", enable_categorical=True)
    try:
        clone(base).fit(frame[:1000], y[:1000])
    except ValueError:
        pytest.skip("XGBoost 3.4 refuses a Polars Categorical.")
    proba = wrap(base).fit(frame, y).predict_proba(frame)[:, 1]
    assert proba.mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("options", [{}, {"sampler": "guided", "correct_in": "fit"}])
def test_leaves_larger_than_half_the_sample(options):
    X, y, truth = logistic_data(40_000, intercept=-5)
    model = wrap(learner("lightgbm", min_child_samples=1000), **options).fit(X, y)
    scaled = round(1000 * len(model.sample_indices_) / len(y))
    assert model.report_["changed_settings"] == {"min_child_samples": [1000, scaled]}
    assert np.corrcoef(model.decision_function(X), np.log(truth))[0, 1] > 0.85
    # Without folds to choose, only a limit that leaves no split is changed.
    for limit, is_changed in (1000, True), (300, False):
        alone = formula(learner("lightgbm", min_child_samples=limit), **options).fit(
            X, y
        )
        assert bool(alone.report_["changed_settings"]) == is_changed


def test_automatic_early_stopping_is_on_if_all_rows_would_turn_it_on():
    X, y, _ = logistic_data(40_000, intercept=-5)
    base = HistGradientBoostingClassifier(max_iter=1000, max_depth=3)
    assert wrap(base, sampling_strategy=0.1).fit(X, y).estimator_.n_iter_ < 150


def test_missing_values_are_added_under_lightgbms_cross_entropy():
    X, y, _ = logistic_data(100_000, -6)
    gaps = np.flatnonzero(y == 0)[:40]
    X[gaps, 0] = np.nan
    base = learner("lightgbm", objective="cross_entropy")
    model = AutoUndersampledClassifier(base, random_state=0).fit(X, y)
    assert model.beta_ < 0.5
    assert np.isin(gaps, model.sample_indices_).sum() >= 30
