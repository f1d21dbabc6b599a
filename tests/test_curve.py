import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

from undercal import AutoUndersampledClassifier, SamplingCurveDisplay, sampling_curve

from .helpers import excess_loss, logistic_data, wrap

X, y, _ = logistic_data(40_000, intercept=-5.8)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 5], ids=["rows", "groups"])
def test_the_intervals_cover_the_true_difference(copies):
    X_new, _, truth = logistic_data(20_000, seed=999)
    least = -np.mean(truth * np.log(truth) + (1 - truth) * np.log(1 - truth))
    intervals, differences = [], []
    for seed in range(60):
        X, y, _ = logistic_data(2500, seed=seed)
        groups = np.tile(np.arange(len(y)), copies)
        model = wrap(beta=0.05, random_state=None, self_check=False)
        curve = sampling_curve(
            model,
            X[groups],
            y[groups],
            betas=[0.05],
            groups=groups,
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
