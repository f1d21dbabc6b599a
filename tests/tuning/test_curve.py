import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from undercal import AutoUndersampledClassifier, SamplingCurveDisplay, sampling_curve

from ..helpers import bare, excess_loss, learner, logistic_data, wrap

X, y, _ = logistic_data(40_000, intercept=-5.8)


def test_the_scores_are_those_of_cross_validation():
    metrics, folds = ["neg_log_loss", "roc_auc"], KFold(3)
    curve = sampling_curve(wrap(), X, y, betas=[0.1], scoring=metrics, cv=folds)
    assert curve["beta"].tolist() == [0.1, 0.1, 1, 1]
    assert curve["metric"].tolist() == metrics * 2
    expected = [
        cross_val_score(model, X, y, scoring=metric, cv=folds).mean()
        for model in (wrap(beta=0.1), LogisticRegression())
        for metric in metrics
    ]
    assert_allclose(curve["score"], expected, rtol=1e-9)
    assert_allclose(
        curve["difference"], curve["score"] - np.tile(expected[2:], 2), atol=1e-9
    )
    assert curve["n_rows"][-1] == round(len(y) * 2 / 3)
    assert (curve["low"][:2] < curve["high"][:2]).all()
    null = [
        cross_val_score(DummyClassifier(), X, y, scoring=m, cv=folds).mean()
        for m in metrics
    ]
    gains = np.reshape(expected, (2, 2)) - null
    assert_allclose(curve["kept"], (gains / gains[1]).ravel())
    assert (curve["kept_low"][:2] < curve["kept"][:2]).all()
    assert curve["kept_low"][2:].tolist() == curve["kept_high"][2:].tolist() == [1, 1]


def test_the_interval_of_the_share_kept_is_fiellers_where_the_gain_is_clear():
    folds = KFold(5)
    curve = sampling_curve(wrap(), X, y, betas=[0.01], cv=folds)
    null, sampled, full = (
        cross_val_score(model, X, y, scoring="neg_log_loss", cv=folds)
        for model in (DummyClassifier(), wrap(beta=0.01), LogisticRegression())
    )
    # Fieller's interval holds each ratio that a paired t-test does not reject.
    ratios = np.linspace(0.5, 1.5, 10_001)
    test = stats.ttest_1samp(sampled - null - np.outer(ratios, full - null), 0, axis=1)
    width = np.ptp(ratios[test.pvalue >= 0.05])
    assert curve["kept_high"][0] - curve["kept_low"][0] == pytest.approx(width, rel=0.1)


def test_folds_that_are_repeated_do_not_narrow_the_interval():
    folds = list(KFold(4).split(X))
    once, thrice = (
        sampling_curve(wrap(), X, y, betas=[0.02], cv=folds * n) for n in (1, 3)
    )
    # The same four differences: only the degrees of freedom differ.
    ratio = stats.t.ppf(0.975, 11) / stats.t.ppf(0.975, 3) * np.sqrt(9 / 11)
    widths = [each["high"][0] - each["low"][0] for each in (once, thrice)]
    assert widths[1] == pytest.approx(ratio * widths[0])


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_params_reach_every_fit():
    base = learner("lightgbm", n_estimators=300, early_stopping_rounds=3, reg_lambda=10)
    validation = logistic_data(30_000, intercept=-5.8, seed=1)[:2]
    params = {"sample_weight": 1 + (X[:, 0] > 0), "eval_set": [validation]}
    options = {"params": params, "cv": KFold(2), "scoring": "neg_log_loss"}
    curve = sampling_curve(
        AutoUndersampledClassifier(base), X, y, betas=[0.2], **options
    )
    assert curve["score"][1] == pytest.approx(
        cross_val_score(base, X, y, **options).mean()
    )
    assert curve["kept"][0] > 0.85


def test_the_estimators_own_folds_get_the_groups():
    model = wrap(calibration="sigmoid", cv=GroupKFold(2))
    curve = sampling_curve(
        model, X, y, betas=[0.1], groups=np.arange(len(y)) // 50, cv=2
    )
    assert curve["kept"][0] > 0.9


def test_every_entry_is_trained_at_the_size_that_it_names():
    curve = sampling_curve(AutoUndersampledClassifier(random_state=0), X, y, cv=2)
    expected = (y.sum() + curve["beta"] * np.sum(y == 0)) / 2
    assert_allclose(curve["n_rows"], expected, atol=2)


def test_too_many_classes_are_refused_before_the_folds():
    with pytest.raises(ValueError, match="20,000 classes"):
        sampling_curve(wrap(), X, np.arange(len(y)) % 20_000, betas=[0.5])


def test_the_plot_shows_the_tolerance_and_no_labels_overlap():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    n_rows = np.array([1000, 1050, 1100, 1150, 9000])
    difference = np.array([-4, -3.9, -3.8, -3.7, 0]) / 1000
    curve = {
        "n_rows": n_rows,
        "beta": n_rows / 9000,
        "fit_time": n_rows,
        "metric": ["neg_log_loss"] * 5,
    }
    curve |= dict.fromkeys(["score", "difference", "low", "high"], difference)
    curve |= dict.fromkeys(["kept", "kept_low", "kept_high"], 1 + difference / 0.05)
    SamplingCurveDisplay(curve, tolerance=0.02).plot(ax)
    (line,) = (each for each in ax.lines if each.get_label() == "Tolerance of 2%")
    assert_allclose(line.get_ydata(), -0.02 * 0.05)
    boxes = [each.get_window_extent() for each in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4


@pytest.mark.slow
def test_the_default_sizes_include_the_estimators_own_and_any_n_jobs_agrees(capsys):
    model = AutoUndersampledClassifier(random_state=0, verbose=1)
    first, second = (
        sampling_curve(model, X, y, cv=2, n_jobs=n_jobs, random_state=0)
        for n_jobs in (1, 2)
    )
    assert not hasattr(model, "beta_")
    assert "fitted beta 1, fold 2 of 2" in capsys.readouterr().out
    assert first["beta"][0] < model.fit(X, y).beta_ < first["beta"][-2]
    assert model.beta_ in first["beta"]
    assert_array_equal(first["score"], second["score"])


def neg_log_loss(model, X, y):
    """Do without scikit-learn's checks of the input, which take most of the time."""
    return np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 5], ids=["rows", "groups"])
def test_the_intervals_cover_the_true_difference(copies):
    X_new, _, truth = logistic_data(20_000, seed=999)
    least = -np.mean(truth * np.log(truth) + (1 - truth) * np.log(1 - truth))
    intervals, differences = [], []
    for seed in range(60):
        X, y, _ = logistic_data(2500, seed=seed)
        groups = np.tile(np.arange(len(y)), copies)
        model = bare(beta=0.05, random_state=None, self_check=False)
        curve = sampling_curve(
            model,
            X[groups],
            y[groups],
            betas=[0.05],
            groups=groups,
            scoring=neg_log_loss,
            confidence=0.8,
            random_state=seed,
        )
        intervals.append((curve["low"][0], curve["high"][0]))
        seen = groups[groups < 2000]
        on_all_rows, sampled = (
            excess_loss(each.fit(X[seen], y[seen]).predict_proba(X_new), truth)
            for each in (LogisticRegression(), model.set_params(random_state=seed))
        )
        differences.append(least * (on_all_rows - sampled))
    low, high = np.transpose(intervals)
    covered = (low <= np.mean(differences)) & (np.mean(differences) <= high)
    assert 0.65 <= covered.mean() <= 0.95


@pytest.mark.slow
def test_the_plot_marks_the_chosen_size():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    display = SamplingCurveDisplay.from_estimator(
        wrap(beta=0.05),
        X,
        y,
        scoring=["roc_auc", "neg_log_loss"],
        cv=2,
        metric="neg_log_loss",
        ax=ax,
    )
    curve = display.curve
    assert_allclose(display.line_.get_ydata(), curve["difference"][1::2])
    assert ax.get_title().startswith("Chosen: 5.8% of the rows")
    assert len(ax.texts) == len(curve["beta"]) // 2 - 1
    with pytest.raises(ValueError, match="metric must be one of"):
        display.plot(ax, metric="f1")


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (LogisticRegression(), {}, "must be an AutoUndersampledClassifier"),
        (wrap(), {"betas": [0, 0.5]}, r"betas must be in \(0, 1\]"),
        (wrap(), {"betas": []}, "1 to 100 shares"),
        (wrap(), {"confidence": 95}, "confidence must be"),
        (wrap(), {"groups": [1, 2]}, "one value per row"),
        (
            wrap(),
            {"cv": [(np.arange(2000), np.arange(2000, 3000))]},
            "at least 2 folds",
        ),
    ],
    ids=range(6),
)
def test_bad_input(estimator, options, message, data):
    with pytest.raises(ValueError, match=message):
        sampling_curve(estimator, *data, **options)
