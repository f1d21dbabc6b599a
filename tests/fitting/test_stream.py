import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier

from ..helpers import event_ratio, logistic_data, wrap

X, y, truth = logistic_data(100_000, intercept=-5)


def stream(model, rows, size=1000, labels=y, **per_row):
    classes = np.unique(labels)
    for batch in np.array_split(rows, len(rows) // size):
        cut = {key: value[batch] for key, value in per_row.items()}
        model.partial_fit(X[batch], labels[batch], classes=classes, **cut)
    return model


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
    for _ in range(4):
        stream(model, np.arange(len(y)))
    assert event_ratio(model, X, truth) == pytest.approx(1, abs=0.2)
    assert_allclose(model.class_prior_, [1 - y.mean(), y.mean()])
    assert model.beta_ == 0.1


def test_tiny_batches_without_events_keep_the_rate_exact():
    names = np.array(["ok", "fraud"])[y]
    model = stream(wrap(GaussianNB(), beta={"ok": 0.03}), np.arange(20_000), 10, names)
    assert_allclose(
        model.estimator_.class_count_, [y[:20_000].sum(), 0.03 * 19_600], rtol=0.1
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
