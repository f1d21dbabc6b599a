"""An integer `cv` deals out runs of rows, and folds in time order set the level."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import d2_log_loss_score
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._evaluation.holdout import Holdout
from undercal._evaluation.runs import N_RUNS, cut_into_runs

from ..helpers import auto, learner, logistic_data, wrap


def fold_of(y, cv=5, seed=0):
    data = Data(np.arange(len(y))[:, None], read_labels(y))
    tests = [
        split.test.codes == y for split in Holdout(data, cv, {}, seed).every_split()
    ]
    assert (np.sum(tests, axis=0) == 1).all()
    return np.argmax(tests, axis=0)


def test_neighbours_are_held_out_together():
    folds = fold_of(logistic_data(30_000)[1])
    assert np.count_nonzero(np.diff(folds)) < N_RUNS
    assert np.bincount(folds).tolist() == [6000] * 5


@pytest.mark.parametrize("order", ["as drawn", "by label", "in bursts"])
@pytest.mark.parametrize("seed", range(5))
def test_every_fold_gets_its_share_of_every_class(order, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, int(rng.integers(3000, 30_000)), p=[0.95, 0.04, 0.01])
    if order == "by label":
        y.sort()
    elif order == "in bursts":
        y[1000:1100] = 1
    folds = fold_of(y, seed=seed)
    for code in range(3):
        shares = np.bincount(folds[y == code], minlength=5) / np.sum(y == code)
        assert np.abs(shares - 0.2).max() < 0.1


def test_a_run_with_many_of_the_events_is_halved():
    events = np.r_[np.arange(0, 15_000, 100), 1:40]
    starts, run_of = cut_into_runs(15_000, events, np.ones(len(events), int), 5)
    assert np.bincount(run_of).max() <= 0.05 * len(events)
    assert {end - start for start, end in pairwise(starts[starts >= 100])} == {100}


def test_an_absurd_number_of_folds_takes_no_longer(capsys):
    model = wrap(cv=10**9, verbose=1).fit(*logistic_data()[:2])
    assert capsys.readouterr().out.count("fitted fold") <= 20
    assert model.report_["held_out"]["n_events"] > 100


def stays(seed, n_stays, length):
    rng = np.random.default_rng(seed)
    stay = np.repeat(np.arange(n_stays), length)
    X = np.c_[rng.standard_normal((n_stays, 5))[stay], rng.standard_normal(len(stay))]
    frailty = 1.5 * rng.standard_normal(n_stays)[stay]
    return X, rng.random(len(stay)) < expit(
        -6 + 0.6 * X[:, 0] + 0.8 * X[:, -1] + frailty
    )


def test_the_report_holds_for_new_stays_without_groups():
    """Shuffled folds would meet each held-out stay in training, and claim far more."""
    X_new, y_new = stays(99, 100_000, 1)
    n_held = 0
    for seed in range(6):
        model = auto(learner("lightgbm", max_depth=6)).fit(*stays(seed, 500, 150))
        low, high = model.report_["held_out"]["d2_interval"]
        d2 = d2_log_loss_score(y_new, model.predict_proba(X_new))
        assert d2 > 0.02
        assert high < 0.15
        n_held += low < d2 < high
    assert n_held >= 5


@pytest.mark.parametrize(
    ("cv", "expected"),
    [
        (5, False),
        (KFold(), False),
        (ShuffleSplit(train_size=0.5, test_size=0.1), False),
        (TimeSeriesSplit(max_train_size=500), True),
        ([(np.arange(3000) < 2000, np.arange(3000) >= 2000)], True),
    ],
)
def test_which_splitters_follow_time(cv, expected, data):
    assert (
        Holdout(Data(data[0], read_labels(data[1])), cv, {}, 0).follows_time == expected
    )


@pytest.mark.parametrize("step", [1, -1], ids=["earliest first", "latest first"])
def test_the_latest_fold_is_used_first(step, data):
    cv = list(TimeSeriesSplit(3).split(data[0]))[::step]
    holdout = Holdout(Data(data[0], read_labels(data[1])), cv, {}, 0)
    assert next(holdout.usable_splits()).test.rows().max() == len(data[1]) - 1


@pytest.mark.parametrize(
    "model",
    [
        wrap(),
        auto(),
        auto(learner("hist")),
        wrap(calibration="sigmoid"),
        wrap(calibration="spline", ensemble=False),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("later", [-5.8, -4.2])
def test_the_latest_period_sets_the_level(model, later):
    parts = logistic_data(40_000, -5), logistic_data(20_000, later, seed=1)
    X, y, _ = map(np.concatenate, zip(*parts, strict=True))
    model.set_params(cv=[(np.arange(40_000), np.arange(40_000, 60_000))]).fit(X, y)
    assert model.predict_proba(parts[1][0])[:, 1].sum() == pytest.approx(
        y[40_000:].sum(), rel=0.12
    )
    assert abs(np.log(model.report_["held_out"]["total_before"])) > 0.25


def test_without_drift_a_sound_base_stays_at_the_formula():
    assert (
        wrap(cv=TimeSeriesSplit()).fit(*logistic_data(30_000)[:2]).calibration_ is None
    )


@pytest.mark.parametrize("n_folds", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_small_classes_of_equal_size_are_each_spread_over_the_folds(n_folds, seed):
    y = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2, 3], [9, 3, 3, 3]))
    folds = fold_of(y, n_folds, seed)
    assert all(len(set(folds[y == code])) == n_folds for code in range(4))
