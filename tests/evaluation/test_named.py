from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from undercal.metrics import calibration_slope

from ..helpers import (
    Spy,
    event_ratio,
    excess_loss,
    learner,
    logistic_data,
    separable_data,
    three_class_data,
    wrap,
)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sigmoid", "spline", "isotonic"])
@pytest.mark.parametrize(
    ("base", "limit"),
    [
        (DecisionTreeClassifier(), None),
        (LogisticRegression(class_weight={1: 10}), 0.012),
        (LinearSVC(), 0.01),
        (SVC(), 0.06),
    ],
    ids=["tree", "rebalanced", "LinearSVC", "SVC"],
)
def test_mends_bases_that_the_formula_cannot(base, limit, method):
    X, y, _ = logistic_data(30_000, intercept=-5)
    X_new, _, truth = logistic_data(5_000, intercept=-5, seed=1)
    model = wrap(base, calibration=method).fit(X, y)
    proba = model.predict_proba(X_new)
    assert proba[:, 1].mean() == pytest.approx(truth.mean(), rel=0.1)
    # A full-depth tree ranks poorly; it only has to beat the base rate.
    base_rate = np.tile([1 - truth.mean(), truth.mean()], (len(truth), 1))
    assert excess_loss(proba, truth) < (limit or excess_loss(base_rate, truth))
    assert hasattr(model, "predict_proba_uncorrected") == hasattr(base, "predict_proba")


def test_margins_of_three_classes():
    X, y, truth = three_class_data(20_000)
    model = wrap(LinearSVC(), calibration="spline").fit(X, y)
    assert excess_loss(model.predict_proba(X), truth) < 0.02
    with pytest.raises(ValueError, match="'ovr'"):
        wrap(SVC(decision_function_shape="ovo"), calibration="sigmoid").fit(X, y)


class Witness(Spy):
    """Records the row numbers, held in the first column, that it is asked to score."""

    def predict_proba(self, X):
        self.scored_ = X[:, 0].astype(int)
        return super().predict_proba(X)


def witnesses(y, *, groups=None, **options):
    model = wrap(Witness(), calibration="sigmoid", **options)
    params = {} if groups is None else {"groups": groups}
    model.fit(np.arange(len(y))[:, None], y, **params)
    pilots = [
        each.guide.pilot.estimator for each in model._model.predictors if each.guide
    ]
    return [(each.X_[:, 0], each.scored_) for each in model.estimators_ + pilots]


@pytest.mark.parametrize("sampler", ["uniform", "guided"])
@pytest.mark.parametrize(
    "cv",
    [
        3,
        KFold(3, shuffle=True, random_state=0),
        ShuffleSplit(3, test_size=0.3, random_state=0),
        [(np.arange(3000) % 3 != k, np.arange(3000) % 3 == k) for k in range(3)],
    ],
    ids=["int", "shuffled", "overlapping", "masks"],
)
def test_no_row_calibrates_a_model_that_saw_it(cv, sampler, data):
    found = witnesses(data[1], cv=cv, sampler=sampler, n_estimators=2)
    assert len(found) == (6 if sampler == "uniform" else 9)
    for seen, scored in found:
        assert np.all(np.diff(seen) > 0)
        assert len(scored) > 0
        assert not set(seen) & set(scored)


@pytest.mark.parametrize(
    ("cv", "routed"), [(3, False), (GroupKFold(3), False), (GroupKFold(3), True)]
)
def test_groups_stay_together(cv, routed, request, data):
    if routed:
        request.getfixturevalue("routing")
    groups = np.arange(len(data[1])) % 30
    for seen, scored in witnesses(data[1], cv=cv, groups=groups):
        assert not set(groups[seen]) & set(groups[scored])


def test_time_ordered_folds_never_look_ahead(data):
    found = witnesses(data[1], cv=TimeSeriesSplit(4))
    assert [seen.max() < scored.min() for seen, scored in found] == [True] * 4


def test_cost_follows_the_rare_class_and_the_level_stays_right():
    y = (np.arange(400_000) % 2000 == 0).astype(int)
    assert sum(len(scored) for _, scored in witnesses(y)) <= 51 * y.sum()
    model = wrap(Spy(), calibration="sigmoid").fit(y[:, None], y)
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(y.mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (5, "3 rows, fewer than the 5 folds"),
        (KFold(2), "no training rows of class"),
        ([(np.arange(60), np.arange(30))], "both its training and its test"),
        ([(np.arange(30), np.arange(30, 60))], "hold out no rows of class"),
        (iter([]), "no folds"),
    ],
)
def test_unusable_folds(cv, message):
    y = (np.arange(60) < 3).astype(int)
    with pytest.raises(ValueError, match=message):
        wrap(calibration="sigmoid", cv=cv).fit(y[:, None], y)


def held_out_loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def test_an_integer_cv_is_honoured_with_groups(data):
    groups = np.arange(len(data[1])) // 2
    found = witnesses(data[1], cv=3, groups=groups)
    assert len(found) == 3
    events = [data[1][scored].sum() for _, scored in found]
    assert np.ptp(events) <= 2
    with pytest.raises(ValueError, match="2 groups, fewer than the 3 folds"):
        witnesses(data[1], cv=3, groups=groups % 2)


def test_rows_in_time_order_with_bursts_of_events():
    rng = np.random.default_rng(0)
    day = np.sort(rng.integers(60, size=60_000))
    X = np.column_stack([day, rng.standard_normal(len(day))])
    truth = expit(-5 + 1.5 * rng.standard_normal(60)[day] + 0.3 * X[:, 1])
    y, y_new = rng.random((2, len(day))) < truth
    base = learner("hist", max_depth=4)
    model = wrap(base, sampling_strategy=0.1, calibration="sigmoid").fit(X, y)
    assert calibration_slope(y_new, model.predict_proba(X)) == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.slow
@pytest.mark.parametrize("container", ["array", "pandas", "polars", "sparse"])
def test_copies_of_a_row_stay_in_one_fold(container):
    X, y, _ = logistic_data(8000, intercept=-4.5)
    X_new, _, truth = logistic_data(8000, intercept=-4.5, seed=1)
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(y)), 3))
    X, y = X[order], y[order]
    build = {"array": np.asarray, "sparse": sparse.csr_array}.get(container)
    build = build or partial(
        lambda kind, X: kind(dict(zip("abcd", X.T, strict=True))),
        pytest.importorskip(container).DataFrame,
    )
    forest = RandomForestClassifier(15)
    model = wrap(
        forest, sampler="guided", sampling_strategy=0.25, calibration="sigmoid", cv=3
    )
    assert event_ratio(model.fit(build(X), y), build(X_new), truth) == pytest.approx(
        1, abs=0.2
    )
    model.set_params(cv=KFold(3, shuffle=True, random_state=0)).fit(build(X), y)
    assert event_ratio(model, build(X_new), truth) == pytest.approx(1, abs=0.2)
    assert model.report_["held_out"]["d2_after"] < 0.25


def test_coarse_features_are_not_taken_for_copies():
    X, y, _ = logistic_data(30_000)
    coarse = X[:, :2].round()
    model = wrap(DecisionTreeClassifier(), calibration="sigmoid", cv=KFold(3))
    expected = held_out_loss(model.fit(coarse, y), coarse, y)
    assert (
        held_out_loss(model.set_params(cv=3).fit(coarse, y), coarse, y)
        < 1.01 * expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ensemble", [True, False])
def test_nearly_separable_classes_with_few_events(seed, ensemble):
    X, y = separable_data(600_000, 30, seed)
    model = wrap(calibration="sigmoid", ensemble=ensemble).fit(X, y)
    assert model.predict_proba(X)[:, 1].sum() / 30 == pytest.approx(1, abs=0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("sampler", ["uniform", "guided"])
def test_margins_too_large_to_add_a_shift_to(sampler):
    X, y, truth = logistic_data(30_000, intercept=-5)
    model = wrap(
        SGDClassifier(loss="squared_hinge"), calibration="sigmoid", sampler=sampler
    )
    model.fit(X * 1e4 + 1e4, y)
    assert np.abs(model.estimators_[0].decision_function(X * 1e4 + 1e4)).max() > 1e16
    assert event_ratio(model, X * 1e4 + 1e4, truth) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("sampler", ["uniform", "guided"])
@pytest.mark.parametrize("correct_in", ["predict", "fit"])
def test_without_an_ensemble_one_model_learns_from_every_event(
    sampler, correct_in, capsys
):
    X, y, truth = logistic_data(40_000, intercept=-5)
    base = LogisticRegression(class_weight={1: 5})
    options = {"sampler": sampler, "correct_in": correct_in, "sampling_strategy": 0.25}
    model = wrap(base, calibration="sigmoid", ensemble=False, verbose=1, **options).fit(
        X, y
    )
    assert y[model.sample_indices_].sum() == y.sum()
    assert excess_loss(model.predict_proba(X), truth) < 0.01
    n_pilots = {"predict": 6, "fit": 2}[correct_in] * (sampler == "guided")
    assert capsys.readouterr().out.count("fitted pilot") == n_pilots
