import tracemalloc

import numpy as np
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from undercal import AutoUndersampledClassifier, CalibrationWarning
from undercal._evaluation.trials import _loss
from undercal._numerics.scores import Scores

from ..helpers import (
    BOOSTERS,
    COEF,
    bare,
    excess_loss,
    learner,
    logistic_data,
    lost,
    separable_data,
    three_class_data,
    wrap,
)
from ..training.test_progress import Recorder

HEADLINE = {"tolerance": 0.02, "sampler": "guided", "correct_in": "fit"}


def wide(n_rows, seed):
    """Forty columns, of which few matter, so that a small sample costs skill."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 40))
    truth = expit(X[:, :4] @ [0.9, -0.6, 0.4, 0.3] - 6)
    return X, (rng.random(n_rows) < truth).astype(int), truth


X, y, _ = wide(150_000, 0)
X_new, _, truth = wide(30_000, 1)


class ByTrials(LogisticRegression):
    """A linear model that is not known for one, and so is sized by trials."""

    def predict_proba(self, X):
        return super().predict_proba(X)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["uniform", "guided"])
@pytest.mark.parametrize("correct_in", ["predict", "fit"])
def test_the_loss_is_within_the_tolerance_and_near_its_estimate(sampler, correct_in):
    on_all, sizes = LogisticRegression().fit(X, y), []
    for tolerance in (0.1, 0.005):
        options = {"sampler": sampler, "correct_in": correct_in, "self_check": False}
        # The estimate is of the mean loss, around which single draws scatter.
        models = [
            wrap(ByTrials(), tolerance=tolerance, **options)
            .set_params(random_state=seed)
            .fit(X, y)
            for seed in range(4)
        ]
        estimates = [model.sampling_loss_ for model in models]
        assert 0 < min(estimates) <= max(estimates) <= tolerance
        assert np.mean(
            [lost(model, on_all, X_new, truth) for model in models]
        ) == pytest.approx(np.mean(estimates), abs=0.01 + tolerance / 3)
        sizes.append(np.mean([len(model.sample_indices_) for model in models]))
    assert 2 * sizes[0] < sizes[1] <= len(y)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lightgbm", "hist"])
def test_a_booster_is_tried_by_proxy_and_fitted_in_full(name, capsys):
    rounds = "max_iter" if name == "hist" else "n_estimators"
    base = learner(name, learning_rate=0.05, **{rounds: 120})
    model = wrap(base, **HEADLINE, verbose=1).fit(X[:, :6], y)
    assert model.estimator_.get_params()[rounds] == 120
    assert lost(model, base.fit(X[:, :6], y), X_new[:, :6], truth) < 0.04
    printed = capsys.readouterr().out
    assert printed.count("fitted trial at 1:") == len(model.trials_["n_rows"]) - 1 >= 2
    assert f"{len(model.sample_indices_):,} rows), which loses" in printed


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (LogisticRegression(), {"n_estimators": 2}),
        (LogisticRegression(), {"calibration": "spline", "cv": 3}),
        (
            LogisticRegression(class_weight="balanced"),
            {"calibration": "sigmoid", "ensemble": False},
        ),
        (LinearSVC(), {"calibration": "sigmoid", "cv": 2}),
        (GaussianNB(), {}),
    ],
    ids=["draws", "spline", "rebalanced", "margins", "bayes"],
)
def test_with_other_bases_and_options(base, options):
    X, y, truth = logistic_data(100_000, intercept=-5.5)
    model = wrap(base, tolerance=0.02, **options).fit(X, y, np.linspace(1, 2, len(y)))
    assert model.beta_ < 0.2
    assert lost(model, LogisticRegression().fit(X, y), X, truth) < 0.04


def test_three_classes():
    X, y, truth = three_class_data(100_000)
    model = wrap(ByTrials(), **HEADLINE).fit(X, y)
    assert model.beta_ < 0.2
    assert lost(model, LogisticRegression().fit(X, y), X, truth) < 0.02


def test_a_bias_that_two_small_fits_share_calls_for_more_rows():
    X, y = separable_data(1_000_000, 150, 0)
    model = wrap(ByTrials(), tolerance=0.005, self_check=False).fit(X, y)
    assert model.predict_proba(X)[:, 1].sum() > 0.65 * 150


@pytest.mark.parametrize("case", ["mild imbalance", "tiny tolerance", "no signal"])
def test_takes_all_rows_after_little_work_where_no_sample_will_do(case):
    rows = []

    class Counting(LogisticRegression):
        def fit(self, X, y):
            rows.append(len(y))
            return super().fit(X, y)

    X, y, _ = logistic_data(40_000, intercept=-2 if case == "mild imbalance" else -5.5)
    X = X[::-1] if case == "no signal" else X
    model = bare(Counting(), tolerance=1e-5 if case == "tiny tolerance" else 0.002).fit(
        X, y
    )
    assert (model.beta_, model.sampling_loss_) == (1, 0)
    assert sum(rows) < 1.1 * len(y)
    assert_allclose(
        model.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X)
    )


def test_a_seed_repeats_it_and_a_refit_without_it_forgets_the_loss():
    first, second = (wrap(**HEADLINE, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(first.sample_indices_, second.sample_indices_)
    assert first.sampling_loss_ == pytest.approx(second.sampling_loss_)
    assert not hasattr(
        first.set_params(tolerance=None, self_check=False).fit(X, y), "sampling_loss_"
    )


def test_callbacks_hear_what_was_tried_and_chosen():
    pytest.importorskip("sklearn.callback")
    recorder = Recorder()
    wrap(ByTrials(), **HEADLINE).set_callbacks(recorder).fit(X, y)
    assert any(event.startswith("<trial at 1:") for event in recorder.events)
    assert any(event.startswith("<chose 1:") for event in recorder.events)


def very_rare():
    X, y = separable_data(2_000_000, 300, 0)
    return np.tile(X / [3, 1] + np.random.default_rng(0).standard_normal(X.shape), 5), y


def test_weights_do_not_stop_a_logistic_fit_early():
    X, y = very_rare()
    model = wrap(**HEADLINE, self_check=False).fit(X, y)
    assert len(model.sample_indices_) < 5000
    # The classes are 1.5 apart in a column of variance 1 + 1/9, repeated five times.
    assert model.estimator_.coef_[0, ::2].sum() == pytest.approx(1.35, abs=0.2)


def test_memory_follows_the_sample():
    X, y = very_rare()
    tracemalloc.start()
    wrap(ByTrials(), **HEADLINE, self_check=False).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


@pytest.mark.parametrize(
    "other",
    [{"beta": 0.1}, {"sampling_strategy": 0.5}, {"sampler": RandomUnderSampler()}],
    ids=str,
)
def test_a_second_size_is_refused(other, data):
    with pytest.raises(ValueError, match="tolerance"):
        wrap(tolerance=0.02, **other).fit(*data)


@pytest.mark.slow
def test_fits_that_agree_on_the_same_mistakes_do_not_end_the_search():
    """Both first trials miss the few hard majority rows, and lose a tenth of skill."""
    X, y = make_classification(200_000, weights=[0.995], flip_y=0, random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    base = HistGradientBoostingClassifier(
        max_leaf_nodes=8, l2_regularization=10, random_state=0
    )
    ours, best = (
        log_loss(y_test, model.fit(X, y).predict_proba(X_test))
        for model in (wrap(base, **HEADLINE), base)
    )
    null = log_loss(y_test, np.full(len(y_test), y.mean()))
    assert (ours - best) / (null - best) < 0.035


@pytest.mark.slow
def test_the_bias_of_a_misspecified_linear_model_is_counted():
    """It loses a fifth of its skill at 1:2, where two draws differ by a fiftieth."""
    classes = {"n_classes": 3, "weights": [0.985, 0.01], "flip_y": 0}
    X, y = make_classification(200_000, n_informative=8, random_state=4, **classes)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, shuffle=False)
    ours, best = (
        log_loss(y_test, model.fit(X, y).predict_proba(X_test))
        for model in (wrap(ByTrials(), tolerance=0.02), LogisticRegression())
    )
    null = -np.log(np.bincount(y) / len(y))[y_test].mean()
    assert (ours - best) / (null - best) < 0.04


def test_trials_lists_each_size_and_ends_in_the_chosen_one():
    model = wrap(ByTrials(), tolerance=0.008, correct_in="fit").fit(X, y)
    trials = model.trials_
    assert {len(column) for column in trials.values()} == {len(trials["n_rows"])}
    assert trials["n_rows"][-1] == len(model.sample_indices_)
    assert trials["sampling_loss"][-1] == model.sampling_loss_
    assert (trials["fit_time"] > 0).all()
    # The loss falls nearly as 1 / rows, so the last trial tells the final fit's.
    assert len(trials["n_rows"]) >= 4
    last, final = (trials["sampling_loss"] * trials["beta"])[-2:]
    assert final == pytest.approx(last, rel=0.2)
    on_all_rows, at_last = LogisticRegression().fit(X, y), {"beta": trials["beta"][-2]}
    draws = [wrap(**at_last, correct_in="fit", random_state=seed) for seed in range(4)]
    measured = np.mean(
        [lost(each.fit(X, y), on_all_rows, X_new, truth) for each in draws]
    )
    assert measured / 3 < trials["sampling_loss"][-2] < 3 * measured
    assert not hasattr(model.set_params(tolerance=None).fit(X, y), "trials_")


def test_a_wrong_total_that_the_trials_share_counts_as_a_loss():
    class Inflated(LogisticRegression):
        def predict_proba(self, X):
            proba = super().predict_proba(X) * [1, 2]
            return proba / proba.sum(axis=1, keepdims=True)

    X, y, _ = logistic_data(100_000, intercept=-5.5)
    assert wrap(ByTrials(), tolerance=0.02).fit(X, y).beta_ < 0.2
    assert bare(Inflated(), tolerance=0.02, self_check=False).fit(X, y).beta_ == 1


def test_the_skill_lost_by_a_wrong_total_is_the_divergence_of_the_counts():
    codes, prior = np.arange(1000) < 10, np.array([0.99, 0.01])
    rows = Scores.of(
        np.tile(np.log([0.98, 0.02]), (1000, 1)), codes.astype(int), np.ones(1000)
    )
    exact = prior @ np.log(prior / [0.98, 0.02])
    assert rows.skill(prior) == pytest.approx(-exact)


@pytest.mark.parametrize("how", ["groups", "copies"])
def test_trials_hold_out_near_copies_together(how):
    _, y, _ = logistic_data(12_000, intercept=-5)
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(len(y)), 20)
    noise = rng.standard_normal((len(y), 4))[groups]
    given = {"groups": groups} if how == "groups" else {}
    noise += rng.normal(0, 0.001 * len(given), noise.shape)
    base = KNeighborsClassifier(3)
    model = wrap(base, tolerance=0.02).fit(noise, y[groups], **given)
    assert np.nanmax(model.trials_["held_out_d2"]) < 0
    assert np.isnan(model.sampling_loss_)


@pytest.mark.parametrize("name", BOOSTERS)
def test_trials_are_scored_with_the_users_offsets(name):
    X, y, truth = logistic_data(150_000, intercept=-6)
    argument = {"lightgbm": "init_score", "xgboost": "base_margin"}.get(
        name, "baseline"
    )
    offsets = COEF[0] * X[:, 0] - 6
    model = AutoUndersampledClassifier(learner(name, reg_lambda=10), random_state=0)
    with pytest.warns(CalibrationWarning, match=r"decision_function\(X\)") as caught:
        model.fit(X[:, 1:], y, **{argument: offsets})
    (ours,) = (each for each in caught if each.category is CalibrationWarning)
    assert "self_check" not in str(ours.message)
    assert model.beta_ < 0.2
    assert 0.1 < model.trials_["held_out_d2"][-2] < 0.25
    proba = expit(model.decision_function(X[:, 1:]) + offsets)
    assert excess_loss(np.column_stack([1 - proba, proba]), truth) < 0.02


@pytest.mark.parametrize("name", ["logistic", "hist", *BOOSTERS])
def test_a_tolerance_of_zero_gives_exactly_the_model_of_all_rows(name):
    X, y, _ = logistic_data(30_000, intercept=-5.5)
    base = make_pipeline(StandardScaler(), learner(name, random_state=0))
    model = AutoUndersampledClassifier(base, tolerance=0).fit(X, y)
    assert (model.beta_, model.sampling_loss_, len(model.trials_["beta"])) == (1, 0, 1)
    assert_array_equal(
        model.estimator_.predict_proba(X), base.fit(X, y).predict_proba(X)
    )


def test_with_the_formula_alone_the_rows_that_cost_nothing_are_taken():
    X, y, _ = logistic_data(200_000, intercept=-6.2)
    model = wrap(learner("hist"), tolerance=0.5).fit(X, y)
    assert len(model.sample_indices_) - y.sum() == 4000 + 1000 * 2**2


def test_a_flexible_base_is_expected_to_gain_more_slowly_from_a_uniform_sample():
    X, y, _ = logistic_data(200_000, intercept=-6.2)
    powers = []
    for base in (GaussianNB(), QuadraticDiscriminantAnalysis()):  # the last is unknown
        trials = wrap(base, tolerance=0.5).fit(X, y).trials_
        losses, sizes = trials["sampling_loss"][-2:], 1 / trials["beta"][-2:] - 1
        powers.append(np.diff(np.log(losses))[0] / np.diff(np.log(sizes))[0])
    assert_allclose(powers, [0.85, 0.7])


def test_a_base_that_overfits_gets_a_ratio_that_the_tolerance_moves():
    X, y, _ = logistic_data(60_000, intercept=-5)
    base, sizes = ExtraTreesClassifier(5), []
    for tolerance in (0.08, 0.02, 0.005):
        model = wrap(base, tolerance=tolerance).fit(X, y)
        assert (len(model.trials_["beta"]), model.calibration_) == (1, "sigmoid")
        assert np.isnan(model.sampling_loss_)
        sizes.append(len(model.sample_indices_) / y.sum() - 1)
    assert_allclose(sizes, [3, 6, 12], rtol=0.01)
    assert bare(base, tolerance=0.02, self_check=False).fit(X, y).beta_ == 1


@pytest.mark.parametrize(
    ("rate", "leaf", "ratio", "n_fits"),
    [(0.1, 1, 20, 1), (1, 50, 2, 1), (0.2, 20, 10, 2)],
)
def test_a_booster_that_diverges_gets_fewer_rows(rate, leaf, ratio, n_fits):
    """Its settings show that, or else a first fit does."""
    X, y, _ = logistic_data(8000, intercept=-6.2)
    X_new, _, truth = logistic_data(20_000, intercept=-6.2, seed=1)
    base = GradientBoostingClassifier(n_estimators=20, learning_rate=rate)
    base.set_params(min_samples_leaf=leaf)
    model = AutoUndersampledClassifier(base, random_state=0).fit(X, y)
    assert len(model.sample_indices_) == (1 + ratio) * y.sum()
    assert len(model.trials_["n_rows"]) == n_fits
    constant = np.tile(model.class_prior_, (len(truth), 1))
    ours = excess_loss(model.predict_proba(X_new), truth)
    assert ours < 0.75 * excess_loss(constant, truth)


def test_trials_that_end_in_all_rows_waste_at_most_a_quarter_of_a_fit():
    X, y, _ = wide(150_000, 0)
    model = wrap(GaussianNB(), tolerance=1e-5).fit(X, y)
    *tried, final = model.trials_["n_rows"]
    assert final == len(y)
    assert len(tried) > 2
    assert sum(tried) < 0.25 * len(y)


def test_a_trial_is_named_by_its_own_ratio(capsys):
    X, y, _ = logistic_data(400_000, -3.5)
    AutoUndersampledClassifier(GaussianNB(), verbose=1, random_state=0).fit(X, y)
    assert "fitted trial at 1:1 " in capsys.readouterr().out


def test_disagreement_that_more_rows_do_not_lessen_is_mostly_no_loss():
    rng, codes = np.random.default_rng(0), (np.arange(5000) < 50).astype(int)
    risks = 0.01 * rng.lognormal(0, 0.3, (3, len(codes)))
    logs = (np.log(np.c_[1 - risk, risk]) for risk in risks * np.where(codes, 20, 1))
    scores = [Scores.of(each, codes, np.ones(len(codes))) for each in logs]
    done = list(zip(np.array([1, 4, 16]) ** -0.85, scores, strict=True))
    prior = np.array([0.99, 0.01])
    of_two, of_three = (_loss(some, prior, True) for some in (done[1:], done))
    assert 0 < of_three < of_two / 3
