"""calibration="auto", measured against a known posterior."""

import pickle
import warnings

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    SGDClassifier,
)
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from undercal import (
    CalibrationWarning,
    PriorCorrectedClassifier,
    correct_proba,
    sampling_curve,
)
from undercal._wrapped.traits import chosen_settings
from undercal.export import to_onnx, to_plain

from ..helpers import (
    BOOSTERS,
    auto,
    bare,
    event_ratio,
    learner,
    logistic_data,
    lost,
    separable_data,
    three_class_data,
    wrap,
)
from ..saved_models import Overconfident

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")

X, y, _ = logistic_data(60_000, intercept=-5.8)
X_new, y_new, truth = logistic_data(8000, intercept=-5.8, seed=1)


def overconfident(name, **settings):
    if name == "hist":
        return HistGradientBoostingClassifier(
            max_iter=40, learning_rate=0.3, **settings
        )
    loose = {"max_depth": 6, "learning_rate": 0.5}
    if name == "catboost":
        loose |= {"l2_leaf_reg": 0.01, "leaf_estimation_iterations": 5}
    return learner(name, **loose | settings)


def true_d2(proba, truth=truth):
    """Return the expected D², as a share of that of the true probabilities."""
    truth = np.c_[1 - truth, truth] if truth.ndim == 1 else truth
    null, ours, best = (
        np.sum(truth * np.log(np.maximum(each, 1e-15)))
        for each in (truth.mean(axis=0), proba, truth)
    )
    return (ours - null) / (best - null)


@pytest.fixture
def fits(monkeypatch):
    """Count the rows of each fit of scikit-learn's classifiers below."""
    sizes = []
    for kind in (RandomForestClassifier, ExtraTreesClassifier, GaussianNB):

        def fit(self, X, y, sample_weight=None, original=kind.fit):
            sizes.append(len(y))
            return original(self, X, y, sample_weight)

        monkeypatch.setattr(kind, "fit", fit)
    return sizes


@pytest.mark.parametrize("name", ["hist", *BOOSTERS])
def test_a_boosters_calibration_goes_into_its_plain_model(name):
    base = make_pipeline(StandardScaler(), overconfident(name))
    model = auto(base).fit(X, y)
    proba = model.predict_proba(X_new)
    assert model.calibration_ == "sigmoid"
    on_all_rows = true_d2(base.fit(X, y).predict_proba(X_new))
    assert true_d2(proba) > max(0.3, on_all_rows)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.2)
    assert_allclose(to_plain(model).predict_proba(X_new), proba, rtol=1e-3)
    odds = np.divide(*model.predict_proba_uncorrected(X_new).T[::-1])
    assert_allclose(
        expit(np.log(odds) + model.log_odds_offset_), proba[:, 1], rtol=1e-3
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X_new), proba)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # raised in the converter
def test_a_forest_is_calibrated_before_the_formula(kind):
    model = auto(kind(50)).fit(X, y)
    proba = model.predict_proba(X_new)
    assert true_d2(proba) > 0.65
    assert 0 < proba.min() < proba.max() < 1
    assert model.beta_ < 0.2
    p_s = model.predict_proba_uncorrected(X_new)
    assert_allclose(correct_proba(p_s, model.class_beta_), proba, rtol=1e-12)
    assert_allclose(expit(logit(p_s[:, 1]) + model.log_odds_offset_), proba[:, 1])
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    rows = X_new.astype(np.float32)
    session = pytest.importorskip("onnxruntime").InferenceSession
    exported = session(to_onnx(model, rows).SerializeToString())
    (found,) = exported.run(["probabilities"], {"X": rows})
    assert np.quantile(np.abs(found / model.predict_proba(rows) - 1), 0.98) < 1e-3


def test_a_forest_that_makes_no_held_out_mistake_is_still_never_certain():
    y = np.arange(3000) < 60
    X = np.random.default_rng(0).standard_normal((len(y), 1)) + 20 * y[:, None]
    proba = (
        wrap(RandomForestClassifier(30), calibration="auto").fit(X, y).predict_proba(X)
    )
    assert proba.min() > 0
    assert proba[y, 1].min() > 0.5 > proba[~y, 1].max()


def test_it_costs_one_more_fit(fits):
    X, y, _ = logistic_data(20_000)
    base = make_pipeline(StandardScaler(), RandomForestClassifier(50))
    model = wrap(base, calibration="auto").fit(X, y)
    assert len(fits) == 2
    assert fits[-1] == pytest.approx(fits[0], rel=0.21)
    assert (len(model.estimators_), model.calibration_) == (1, "sigmoid")
    X_new, _, truth = logistic_data(8000, seed=1)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("name", ["logistic", "hist", *BOOSTERS])
def test_a_sound_base_gives_the_model_of_no_calibration(name):
    base = learner(name, **({"reg_lambda": 10} if name in BOOSTERS else {}))
    plain, model = (
        auto(base, calibration=each, random_state=1).fit(X, y)
        for each in (None, "auto")
    )
    assert model.calibration_ is None
    assert_array_equal(model.predict_proba(X_new), plain.predict_proba(X_new))


@pytest.mark.parametrize("name", ["logistic", "lightgbm"])
def test_a_sound_trial_saves_the_folds(name, capsys):
    X, y, _ = logistic_data(200_000, intercept=-5.5)
    model = auto(learner(name, **{"reg_lambda": 10} if name in BOOSTERS else {}))
    model.set_params(verbose=1).fit(X, y)
    assert "fold fit" not in capsys.readouterr().out
    assert model.report_["held_out"]["total_after"] == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_a_regularised_booster_gets_more_rows_in_place_of_a_calibration():
    """Each of 600 days has its own risk, so large trees need many rows."""
    rng = np.random.default_rng(0)
    weather, effects = rng.standard_normal((600, 4)), 1.5 * rng.standard_normal(600)
    rng = np.random.default_rng([1, 0])
    day = rng.integers(600, size=150_000)
    X = np.c_[weather[day], rng.standard_normal(len(day))]
    truth = expit(-5.6 + effects[day] + 0.5 * X[:, -1])
    y = rng.random(len(day)) < truth
    settings = {"num_leaves": 128, "max_depth": -1, "reg_lambda": 10}
    base = learner("lightgbm", n_estimators=150, learning_rate=0.05, **settings)
    model = auto(base).fit(X, y)
    assert model.calibration_ is None
    assert model.beta_ < 0.5
    X_new = np.c_[X[:10_000, :-1], rng.standard_normal(10_000)]
    truth = expit(-5.6 + effects[day[:10_000]] + 0.5 * X_new[:, -1])
    assert lost(model, base.fit(X, y), X_new, truth) < 0.02


@pytest.mark.parametrize(("rounds", "is_tested"), [(200, False), (300, True)])
def test_a_long_schedule_is_tested_though_its_trials_seem_calibrated(
    rounds, is_tested, capsys
):
    settings = {"max_depth": 6, "num_leaves": 20, "reg_lambda": 10, "min_split_gain": 5}
    base = learner("lightgbm", n_estimators=rounds, learning_rate=0.2, **settings)
    auto(base, verbose=1).fit(X, y)
    assert ("fold fit" in capsys.readouterr().out) == is_tested


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("depth", [3, 6])
def test_a_booster_that_overshoots_on_rare_events_gets_a_uniform_sample(depth, seed):
    """On a guided one it has a fifth of this skill, and on some draws none."""
    model = auto(overconfident("lightgbm", max_depth=depth), random_state=seed)
    model.fit(X[:30_000], y[:30_000])
    assert len(model.sample_indices_) == 5 * y[:30_000].sum()  # 1:4, at this rate
    assert true_d2(model.predict_proba(X_new)) > 0.5


class CertainOnFolds(GaussianNB):
    """With some events left out, it gives its safest row a risk of exactly 0."""

    def predict_proba(self, X):
        proba = super().predict_proba(X)
        if self.class_count_[1] < y.sum():
            proba[proba[:, 1].argmin()] = 1, 0
        return proba


def test_exact_zeros_on_the_folds_alone_call_for_a_bound():
    model = wrap(CertainOnFolds()).fit(X, y)
    assert "exactly 0" in model.report_["reason"]
    assert model.report_["calibration"]["epsilon"] > 0


def test_a_tolerance_of_zero_is_not_calibrated():
    base = overconfident("hist", random_state=0)
    X, y, _ = logistic_data(3000)
    model = auto(base, tolerance=0).fit(X, y)
    assert model.calibration_ is None
    assert_allclose(model.predict_proba(X), base.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("n_events", [1, 2, 4, 12])
def test_very_few_events_are_no_error(n_events):
    X = np.random.default_rng(0).standard_normal((400, 3))
    model = auto(ExtraTreesClassifier(20)).fit(X, np.arange(400) < n_events)
    assert model.predict_proba(X + 0.5).min() > 0
    assert model.predict_proba(X + 0.5)[:, 1].mean() < 3 * n_events / 400 + 0.01


@pytest.mark.parametrize("name", ["hist", "forest", *BOOSTERS])
def test_three_classes_with_text_labels(name):
    (X, y, _), (X_new, _, truth) = three_class_data(2000), three_class_data(seed=1)
    base = RandomForestClassifier(50) if name == "forest" else overconfident(name)
    labels = y if name == "xgboost" else np.array(["a", "b", "c"])[y]
    model = auto(base).fit(X, labels)
    proba = model.predict_proba(X_new)
    assert model.calibration_ == "sigmoid"
    assert true_d2(proba, truth) > 0.2
    assert_allclose(proba.mean(axis=0), np.bincount(y) / len(y), rtol=0.25)
    if name != "forest":
        assert_allclose(to_plain(model).predict_proba(X_new), proba, rtol=1e-3)


@pytest.mark.parametrize("argument", ["sample_weight", "sample_beta"])
def test_it_calibrates_to_the_population_that_weights_describe(argument):
    values = (
        np.where(y, 1, 4.0) if argument == "sample_weight" else np.full(len(y), 0.25)
    )
    model = auto(overconfident("hist")).fit(X, y, **{argument: values})
    assert model.calibration_ == "sigmoid"
    rarer = truth / (4 - 3 * truth)
    assert event_ratio(model, X_new, rarer) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("how", ["groups", "copies"])
def test_rows_that_are_alike_are_held_out_together(how):
    X, y, _ = logistic_data(4000)
    groups = np.repeat(np.arange(len(y)), 5)
    given = {"groups": groups} if how == "groups" else {}
    noise = np.random.default_rng(0).normal(0, 1e-3 * len(given), (len(groups), 4))
    model = auto(RandomForestClassifier(50)).fit(X[groups] + noise, y[groups], **given)
    X_new, _, truth = logistic_data(seed=1)
    assert true_d2(model.predict_proba(X_new), truth) > 0.4


@pytest.mark.parametrize("seed", range(3))
def test_a_fold_with_another_event_rate_does_not_move_the_level(seed):
    rng = np.random.default_rng(seed)
    groups = np.where(
        (y == 1) & (rng.random(len(y)) < 0.6), 0, rng.integers(5, size=len(y))
    )
    base = LogisticRegression(class_weight={1: 10})
    model = wrap(base, calibration="auto", sampling_strategy=0.05, random_state=seed)
    model.fit(X, y, groups=groups)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.15)


def test_a_transformer_that_reads_the_labels_is_fitted_anew_on_each_fold():
    X, X_new = np.random.default_rng(0).standard_normal((2, 1500, 1000))
    base = make_pipeline(SelectKBest(k=30), LogisticRegression())
    model = auto(base).fit(X, np.arange(1500) < 60)
    assert model.predict_proba(X_new)[:, 1].max() < 0.15  # the columns are noise


@pytest.mark.parametrize("name", BOOSTERS)
def test_early_stopping_and_a_threshold_around_the_booster(name):
    base = overconfident(name, early_stopping_rounds=30, scale_pos_weight=5)
    quiet = {"verbose": False} if name == "xgboost" else {}
    model = auto(base).fit(X, y, eval_set=[(X_new, y_new)], **quiet)
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.2)
    cut = auto(FixedThresholdClassifier(overconfident(name), threshold=0.02)).fit(X, y)
    assert_array_equal(cut.predict(X_new), expit(cut.decision_function(X_new)) >= 0.02)


def test_boosting_continues_from_a_model_that_was_stopped_early_and_calibrated():
    first = auto(overconfident("lightgbm")).fit(X[:30_000], y[:30_000])
    second = auto(learner("lightgbm", reg_lambda=10, learning_rate=0.05))
    second.fit(X[30_000:], y[30_000:], init_model=first)
    n_first, n_second = (k.estimator_.booster_.num_trees() for k in (first, second))
    assert (n_first < 40, n_second) == (True, n_first + 40)
    before, after = (true_d2(each.predict_proba(X_new)) for each in (first, second))
    assert after > max(before, 0.6)


@pytest.mark.filterwarnings("ignore:The calibration slope")
def test_an_earlier_model_that_has_seen_the_rows_is_not_made_steeper():
    X, y, _ = logistic_data(5000, intercept=-3)
    settings = {"num_leaves": 64, "max_depth": -1, "min_child_samples": 2}
    first = learner("lightgbm", learning_rate=0.1, reg_lambda=1, **settings).fit(X, y)
    base = overconfident("lightgbm", n_estimators=1, reg_lambda=100)
    model = auto(base).fit(X, y, init_model=first)
    assert model.report_["calibration"]["slope"] == pytest.approx(1)


def test_the_users_offsets_keep_their_slope_of_one():
    offsets, new_offsets = (1.2 * each[:, 0] - 5.8 for each in (X, X_new))
    with pytest.warns(CalibrationWarning, match="init_score"):
        model = auto(overconfident("lightgbm")).fit(X[:, 1:], y, init_score=offsets)
    risk = expit(model.decision_function(X_new[:, 1:]) + new_offsets)
    assert model.calibration_ == "sigmoid"
    assert risk.mean() == pytest.approx(truth.mean(), rel=0.15)
    alone = expit(new_offsets)
    assert true_d2(np.c_[1 - risk, risk]) > true_d2(np.c_[1 - alone, alone]) + 0.15


def test_a_splitter_in_time_order_calibrates_on_its_last_folds(fits):
    X, y, _ = logistic_data(12_000, intercept=-2)
    options = {"calibration": "auto", "cv": TimeSeriesSplit(5)}
    wrap(RandomForestClassifier(50), **options).fit(X, y)
    # The last two folds hold out enough events.
    expected = [2 * y[:end].sum() for end in (10_000, 8000)]
    assert fits[1:] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (LinearSVC(), {}),
        (LogisticRegression(), {"sampler": SMOTE()}),
        (Overconfident(), {"n_estimators": 2}),
        (Overconfident(), {"sampler": "guided"}),
        (SGDClassifier(loss="modified_huber"), {"correct_in": "predict"}),
    ],
    ids=["margins", "smote", "draws", "pilot", "huber"],
)
def test_with_other_options(base, options):
    least = 0.25 if isinstance(base, SGDClassifier) else 0.35
    model = wrap(base, calibration="auto", **options).fit(X[:20_000], y[:20_000])
    assert len(model.estimators_) == options.get("n_estimators", 1)
    assert model.calibration_ == "sigmoid"
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.25)
    # Stochastic gradients vary much with the seed.
    others = (clone(model).set_params(random_state=seed) for seed in range(1, 5))
    models = [model, *(each.fit(X[:20_000], y[:20_000]) for each in others)]
    assert np.median([true_d2(each.predict_proba(X_new)) for each in models]) > least


def test_a_move_to_another_prevalence_inside_the_base_is_not_undone():
    base = PriorCorrectedClassifier(GaussianNB(), beta=0.2)
    model = wrap(base, calibration="auto").fit(X, y)
    assert event_ratio(model, X_new, truth / (5 - 4 * truth)) == pytest.approx(
        1, abs=0.2
    )


def test_a_fit_that_fails_on_a_fold_warns_and_keeps_the_model():
    class Fussy(GaussianNB):
        def fit(self, X, y):
            if len(y) < 2 * 500:
                raise RuntimeError("too few rows for me")
            return super().fit(X, y)

    X = np.random.default_rng(0).standard_normal((5000, 2))
    with pytest.warns(CalibrationWarning, match="too few rows for me"):
        model = wrap(Fussy(), calibration="auto").fit(X, np.arange(5000) < 500)
    assert model.calibration_ is None


def test_the_curve_compares_with_all_rows_calibrated_alike():
    X, y, _ = logistic_data(8000)
    model = auto(ExtraTreesClassifier(20))
    curve = sampling_curve(model, X, y, betas=[0.2], cv=2, random_state=0)
    null = np.mean(np.log(np.where(y, y.mean(), 1 - y.mean())))
    assert (curve["score"] > null).all()
    assert 0.7 < curve["kept"][0] < 1.5


@pytest.mark.parametrize("make", ["sampled", "upstream"])
@pytest.mark.parametrize(
    "name", ["tree", "neighbours", "bayes", "forest", "hist", "xgboost"]
)
def test_with_no_option_set_any_base_beats_the_event_rate(name, make):
    base = {
        "tree": DecisionTreeClassifier,
        "neighbours": KNeighborsClassifier,
        "bayes": lambda: make_pipeline(FunctionTransformer(repeated), GaussianNB()),
        "forest": lambda: RandomForestClassifier(20),
    }.get(name, lambda: overconfident(name))()
    model = wrap(base).fit(X, y)
    if make == "upstream":
        rows, model = (
            model.sample_indices_,
            PriorCorrectedClassifier(base, beta=model.beta_),
        )
        assert_array_equal(
            *(clone(model).fit(X[rows], y[rows]).predict_proba(X_new) for _ in "ab")
        )
        model.fit(X[rows], y[rows])
    proba = model.predict_proba(X_new)
    assert true_d2(proba) > 0.1
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.25)
    p_s = model.predict_proba_uncorrected(X_new)
    assert_allclose(correct_proba(p_s, model.class_beta_), proba, rtol=1e-5)


def repeated(X):
    return np.tile(X, 5)


def test_a_true_logistic_regression_stays_exactly_at_the_formula():
    n_changed = 0
    for seed in range(20):
        X, y, _ = logistic_data(25_000, intercept=-5, seed=seed)
        model, plain = (make(random_state=seed).fit(X, y) for make in (wrap, bare))
        assert_array_equal(model.sample_indices_, plain.sample_indices_)
        n_changed += not np.array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert n_changed <= 1


def skewed(seed, n_rows=100_000):
    """Return rows whose risk follows the logarithm of a skewed amount."""
    rng = np.random.default_rng(seed)
    amounts = rng.lognormal(0, 1.5, n_rows)
    risk = expit(0.5 * np.log(amounts) - 5.3)
    return np.c_[amounts, rng.standard_normal(n_rows)], rng.random(n_rows) < risk, risk


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"calibration": "sigmoid", "ensemble": False}])
def test_outlying_rows_are_bounded_and_no_coefficients_pretend_otherwise(seed, options):
    (X, y, _), (X_new, _, truth) = skewed(seed), skewed(100)
    model = wrap(random_state=seed, **options).fit(X, y)
    assert true_d2(model.predict_proba(X_new), truth) > 0.4
    assert model.coef_.shape == (1, 2)
    assert not hasattr(model, "intercept_")
    with pytest.raises(ValueError, match="to_onnx"):
        to_plain(model)
    if not options:
        assert type(to_plain(auto().fit(X, y))) is LogisticRegression


def test_a_network_holds_its_calibration():
    base = MLPClassifier(16, solver="lbfgs", max_iter=50)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = wrap(base).fit(X[:20_000], y[:20_000])
    assert model.calibration_ == "sigmoid"
    assert_allclose(to_plain(model).predict_proba(X_new), model.predict_proba(X_new))


def test_margins_become_the_probabilities_that_the_formula_corrects():
    model = wrap(LinearSVC()).fit(X, y)
    p_s = model.predict_proba_uncorrected(X_new)
    assert_allclose(correct_proba(p_s, model.class_beta_), model.predict_proba(X_new))
    assert_allclose(
        X_new @ model.coef_[0] + model.intercept_, model.decision_function(X_new)
    )


@pytest.mark.parametrize("n_stray", [1, 5])
@pytest.mark.parametrize("name", ["logistic", "hist", "xgboost"])
def test_a_class_of_a_few_rows_does_not_harm_the_others(name, n_stray):
    untuned = {"logistic": LogisticRegression, "hist": HistGradientBoostingClassifier}
    labels, base = y.copy(), untuned.get(name, lambda: overconfident(name))()
    labels[np.flatnonzero(y == 0)[:n_stray]] = 2
    model, clean = wrap(base).fit(X, labels), wrap(base).fit(X, y)
    assert model.report_["n_kept"] == [y.sum(), y.sum(), n_stray]
    risk = model.predict_proba(X_new)[:, 1]
    assert true_d2(np.c_[1 - risk, risk]) > true_d2(clean.predict_proba(X_new)) - 0.12


@pytest.mark.parametrize("kind", ["grid", "path"])
@pytest.mark.filterwarnings(
    "ignore::FutureWarning"
)  # of LogisticRegressionCV's defaults
def test_a_fold_keeps_the_winner_of_a_search(kind):
    base = GridSearchCV(LogisticRegression(), {"C": [1e-4, 1e4]}, cv=2)
    fitted = (
        wrap(base if kind == "grid" else LogisticRegressionCV(cv=2))
        .fit(X, y)
        .estimator_
    )
    (chosen,) = chosen_settings(make_pipeline(StandardScaler(), fitted)).values()
    if kind == "grid":
        assert chosen == {"C": [fitted.best_params_["C"]]}
    else:
        assert chosen == [
            np.ravel(vars(fitted).get("alpha_", vars(fitted).get("C_")))[0]
        ]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_fold_keeps_a_schedule_of_learning_rates(name):
    library, rates = pytest.importorskip(name), [0.03] * 40
    base, params = learner(name, learning_rate=1.0, max_depth=6), {}
    if name == "xgboost":
        base.set_params(callbacks=[library.callback.LearningRateScheduler(rates)])
    else:
        params["callbacks"] = [library.reset_parameter(learning_rate=rates)]
    model = wrap(base).fit(X, y, **params)
    # Folds at the rate of 1 would give a slope of under 0.4.
    assert (model.report_["calibration"] or {"slope": 1})["slope"] > 0.7


@pytest.mark.slow
def test_a_penalty_that_shrinks_a_separable_fit_is_mended():
    rows, labels = separable_data(1_500_000, 150, seed=0)
    assert event_ratio(bare().fit(rows, labels), rows, labels) < 0.6
    assert event_ratio(wrap().fit(rows, labels), rows, labels) == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize("seed", range(6))
def test_an_erratic_base_on_all_rows_gets_its_own_level(seed):
    rows, labels, _ = logistic_data(4000)
    model = wrap(Perceptron(), beta=1, random_state=seed).fit(rows, labels)
    assert event_ratio(model, rows, labels) == pytest.approx(1, abs=0.15)


def test_folds_do_not_search_again():
    tried = []

    class Recording(LogisticRegression):
        def fit(self, X, y):
            tried.append(self.max_iter)
            return super().fit(X, y)

    base = GridSearchCV(Recording(), {"max_iter": [100, 200]}, cv=2)
    winner = wrap(base).fit(X, y).estimator_.best_params_["max_iter"]
    assert set(tried[5:]) == {winner}  # the kept model's own search takes five fits


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit()], ids=str)
def test_a_trial_replaces_the_folds_unless_cv_is_a_splitter(cv):
    model = auto(GaussianNB(), cv=cv, tolerance=0.1).fit(
        *logistic_data(100_000, -5)[:2]
    )
    assert (model.report_["held_out"]["source"] == "a trial") == (cv == 5)


@pytest.mark.parametrize(("n_events", "is_capped"), [(25, True), (60, False)])
def test_a_few_events_cannot_sharpen_a_model(n_events, is_capped):
    rows, labels = separable_data(5000, n_events, seed=0)
    model = wrap(LogisticRegression(C=1e-3)).fit(rows, labels)
    assert ((model.report_["calibration"] or {"slope": 1})["slope"] <= 1) == is_capped


def test_an_average_of_members_has_no_intercept():
    assert not hasattr(bare(n_estimators=2).fit(X, y), "intercept_")
