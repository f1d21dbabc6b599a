import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import d2_log_loss_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier

from undercal import CalibrationWarning
from undercal.export import to_plain

from ..helpers import bare, event_ratio, logistic_data, wrap

X, y, truth = logistic_data(100_000, intercept=-5)


class Memoriser(GaussianNB):
    """It is right on the rows that it has learnt from, and guesses on any others."""

    def partial_fit(self, X, y, classes=None):
        self.known_ = getattr(self, "known_", {}) | dict(zip(X[:, 3], y, strict=True))
        return super().partial_fit(X, y, classes)

    def predict_proba(self, X):
        p = np.array([self.known_.get(each, each > 0) for each in X[:, 3]]) * 0.8 + 0.1
        return np.c_[1 - p, p]


def stream(model, rows, size=1000, labels=y, **per_row):
    classes = np.unique(labels)
    for batch in np.array_split(rows, len(rows) // size):
        cut = {key: value[batch] for key, value in per_row.items()}
        model.partial_fit(X[batch], labels[batch], classes=classes, **cut)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"correct_in": "fit"}, {"n_estimators": 2}], ids=str
)
@pytest.mark.parametrize(
    "base",
    [
        GaussianNB(),
        SGDClassifier("log_loss", learning_rate="constant", eta0=0.002),
    ],
    ids=["bayes", "sgd"],
)
def test_batches_give_the_populations_probabilities(base, options):
    model = wrap(base, beta=0.1, **options)
    # Small steps take some passes to get there, and until then a warning is right.
    for is_settled in (False, False, False, True):
        checks = is_settled or isinstance(base, GaussianNB)
        stream(model.set_params(self_check=checks), np.arange(len(y)), 10_000)
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.2)
    assert_allclose(model.class_prior_, [1 - y.mean(), y.mean()])
    assert model.beta_ == 0.1


@pytest.mark.slow
def test_tiny_batches_without_events_keep_the_rate_exact():
    names = np.array(["ok", "fraud"])[y]
    model = stream(wrap(GaussianNB(), beta={"ok": 0.03}), np.arange(10_000), 20, names)
    assert_allclose(
        model.estimator_.class_count_, [y[:10_000].sum(), 0.03 * 9800], rtol=0.1
    )
    assert not hasattr(model, "sample_indices_")


@pytest.mark.parametrize("correct_in", ["predict", "fit"])
def test_it_continues_a_fit_at_another_beta_and_with_upstream_rates(correct_in):
    model = wrap(GaussianNB(), beta=0.2, correct_in=correct_in).fit(
        X[:30_000], y[:30_000]
    )
    model = pickle.loads(pickle.dumps(model)).set_params(beta=0.05)
    later = np.flatnonzero(
        (np.arange(len(y)) >= 30_000) & ((y == 1) | (np.arange(len(y)) % 2 == 0))
    )
    stream(model, later, sample_beta=np.full(len(y), 0.5))
    counts = model.estimator_.class_count_ * np.exp([0, model.log_odds_offset_])
    assert counts[1] / counts.sum() == pytest.approx(y.mean(), rel=0.02)
    assert model.class_prior_[1] == pytest.approx(y.mean(), rel=0.01)


def test_a_seed_repeats_the_stream_and_batches_draw_anew():
    first, second = (
        stream(wrap(GaussianNB(), beta=0.1), np.arange(5000)) for _ in range(2)
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    once = stream(wrap(GaussianNB(), beta=0.1), np.arange(1000))
    means = once.estimator_.theta_.copy()
    assert not np.allclose(stream(once, np.arange(1000)).estimator_.theta_[0], means[0])


def test_it_exists_where_the_base_has_it_and_refuses_what_needs_all_rows():
    assert not hasattr(wrap(beta=0.1), "partial_fit")
    for options, classes, message in [
        ({}, [0, 1], "needs beta"),
        ({"beta": 0.1}, None, "classes must be passed"),
        ({"beta": 0.1}, [0, 2], r"labels \[1\]"),
        ({"beta": 0.1, "sampler": "guided"}, [0, 1], "needs all rows"),
        ({"beta": 0.1, "calibration": "sigmoid"}, [0, 1], "needs all rows"),
    ]:
        model = wrap(MLPClassifier(), **options)
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, y, classes=classes)
        assert not hasattr(model, "classes_")


@pytest.mark.slow
@pytest.mark.parametrize("correct_in", ["predict", "fit"])
@pytest.mark.parametrize("seed", range(2))
def test_a_learner_with_large_steps_is_calibrated_or_else_warned_of(correct_in, seed):
    base = SGDClassifier("log_loss")
    model = wrap(base, beta=0.01, correct_in=correct_in, random_state=seed)
    proba = stream(model, np.arange(len(y)), 5000).predict_proba(X)
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.3)
    assert d2_log_loss_score(y, proba) > -0.01
    assert_allclose(to_plain(model).predict_proba(X), proba, rtol=1e-6)
    unchecked = clone(model).set_params(calibration=None)
    with pytest.warns(CalibrationWarning, match="calibration='auto'"):
        stream(unchecked, np.arange(len(y)), 5000)


@pytest.mark.parametrize(
    "base",
    [
        SGDClassifier(
            "log_loss", learning_rate="constant", eta0=0.01, class_weight={0: 1, 1: 10}
        ),
        GaussianNB(priors=[0.1, 0.9]),
    ],
    ids=["class_weight", "priors"],
)
def test_a_base_that_rebalances_is_mended_or_else_named(base):
    model = stream(wrap(base, beta=0.1), np.arange(40_000), 5000)
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.25)
    with pytest.warns(CalibrationWarning, match="rebalances the classes too"):
        stream(bare(base, beta=0.02, self_check=False), np.arange(5000), 5000)


def test_each_batch_is_scored_before_it_is_learnt():
    model = stream(wrap(Memoriser(), beta=0.5), np.arange(40_000), 5000)
    assert model.report_["held_out"]["d2_before"] < 0
    assert model.report_["calibration"]["slope"] < 0.2
    assert len(pickle.dumps(model._stream)) < 1e6


def test_rows_that_stand_for_many_are_always_drawn():
    is_heavy = (y == 0) & (X[:, 0] > 0.5) & (np.arange(len(y)) % 150 == 0)
    weights = np.where(is_heavy, 500, 1)
    for seed in range(3):
        model = wrap(GaussianNB(), beta=0.02, random_state=seed, self_check=False)
        stream(model, np.arange(len(y)), 5000, sample_weight=weights)
        counts = model.estimator_.class_count_
        assert counts[0] / 0.02 == pytest.approx(weights[y == 0].sum(), rel=0.02)


def test_no_row_is_flagged_by_its_prior_before_any_event_is_seen():
    X = np.random.default_rng(0).standard_normal((1000, 2))
    model = wrap(SGDClassifier("log_loss", alpha=0.1), beta=0.1, threshold="prior")
    assert (
        not model.partial_fit(X, np.zeros(1000, int), classes=[0, 1]).predict(X).any()
    )
