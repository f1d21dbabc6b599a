from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from undercal import PriorCorrectedClassifier, estimate_prevalence

from ..helpers import logistic_data, wrap


def scores(n_rows, rate, rng, apart=2.0, drift=0.0):
    """Return labels, and scores that are far from calibrated."""
    y = rng.random(n_rows) < rate
    return y, expit(2.5 * (rng.standard_normal(n_rows) + apart * y + drift) - 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "n_new", "n_reference", "apart"),
    [
        (0.5, 50_000, 5000, 1),
        (0.003, 50_000, 20_000, 2),
        (0.15, 50_000, 2000, 1.5),
        (0.02, 2000, 20_000, 4),
    ],
)
def test_the_interval_covers_at_about_its_rate_and_is_seldom_refused(
    rate, n_new, n_reference, apart
):
    rng, covered, errors = np.random.default_rng(0), [], []
    for _ in range(100):
        with suppress(ValueError):
            found = estimate_prevalence(
                scores(n_new, rate, rng, apart)[1],
                *scores(n_reference, 0.04, rng, apart),
            )
            covered.append(found.low <= rate <= found.high)
            errors.append(found.estimate - rate)
    assert 0.89 <= np.mean(covered) < 1
    assert abs(np.mean(errors)) < 0.1 * rate
    assert len(covered) >= 98


def test_a_smaller_reference_and_a_higher_confidence_widen_it():
    rng = np.random.default_rng(0)
    new, (y, reference) = scores(200_000, 0.1, rng)[1], scores(50_000, 0.05, rng)

    def width(n_rows, **options):
        found = estimate_prevalence(new, y[:n_rows], reference[:n_rows], **options)
        return found.high - found.low

    assert width(2000) > 3 * width(50_000) > 6 * width(50_000, confidence=0.5)


def test_drift_in_the_lowest_scores_alone_is_refused():
    rng = np.random.default_rng(0)
    new = scores(20_000, 0.05, rng)[1]
    raised = np.maximum(new, np.quantile(new, 0.05))
    with pytest.raises(ValueError, match="not a mixture"):
        estimate_prevalence(raised, *scores(20_000, 0.05, rng))


@pytest.mark.parametrize("drift", [-0.2, 0.2])
def test_scores_that_are_no_mixture_are_refused(drift):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="not a mixture"):
        estimate_prevalence(
            scores(20_000, 0.05, rng, drift=drift)[1], *scores(20_000, 0.05, rng)
        )


@pytest.mark.parametrize("kept_events", [0.0, 0.3])
def test_the_estimate_feeds_a_correction_of_the_prior(kept_events):
    names = np.array(["ok", "fraud"])
    (X, y, _), (X_ref, y_ref, _), (X_new, y_new, _) = (
        logistic_data(60_000, seed=seed) for seed in range(3)
    )
    kept = (y_new == 0) | (np.random.default_rng(0).random(len(y)) < kept_events)
    model = wrap().fit(X, names[y])
    found = estimate_prevalence(
        model.predict_proba(X_new[kept]),
        names[y_ref],
        model.predict_proba(X_ref),
        pos_label="fraud",
    )
    assert found.estimate == pytest.approx(y_new[kept].mean(), abs=0.005)
    moved = PriorCorrectedClassifier(
        FrozenEstimator(model), prevalence={"fraud": found.estimate}
    ).fit()
    assert moved.predict_proba(X_new[kept])[:, 0].mean() == pytest.approx(
        found.estimate, rel=0.15
    )


def test_scores_with_few_values_give_the_adjusted_count():
    y = np.repeat([0, 0, 1, 1], [900, 100, 20, 80])
    reference = np.repeat([0.0, 1, 0, 1], [900, 100, 20, 80])
    found = estimate_prevalence(np.repeat([0.0, 1], [760, 240]), y, reference)
    assert found.estimate == pytest.approx((0.24 - 0.1) / (0.8 - 0.1), abs=1e-6)


def test_bad_input():
    y, proba = scores(1000, 0.1, np.random.default_rng(0))
    for arguments, options, message in [
        ((proba, y & (np.arange(1000) < 30), proba), {}, "at least 10 rows of each"),
        ((proba, y, np.full(1000, 0.1)), {}, "all but constant"),
        (([], y, proba), {}, "one row or more"),
        (([1.5], y, proba), {}, r"y_proba must be in \[0, 1\]"),
        ((proba, y, proba), {"confidence": 95}, "confidence must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate_prevalence(*arguments, **options)


@pytest.mark.slow
@pytest.mark.parametrize("distance", [0, 1])
def test_the_interval_covers_a_high_rate_with_few_reference_events(distance):
    rng, covered = np.random.default_rng(0), []
    y_reference, y_now = np.arange(10_000) < 200, np.arange(5000) < 2500
    for _ in range(80):
        then, now = (expit(rng.normal(distance * y)) for y in (y_reference, y_now))
        with suppress(ValueError):
            found = estimate_prevalence(now, y_reference, then)
            covered.append(found.low <= 0.5 <= found.high)
    assert len(covered) >= 76
    assert np.mean(covered) >= 0.9
