"""The calibration intercept, net benefit and its curve, beside their peers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from undercal import DecisionCurveDisplay
from undercal.metrics import calibration_intercept, net_benefit, sampling_weights

from ..helpers import logistic_data

_, y, truth = logistic_data(20_000, intercept=-3)
proba = expit(0.8 * logit(truth) + 0.3)
CUTS = np.array([0.0, 0.02, 0.1, 0.3, 0.9])
kept = (y == 1) | (np.arange(len(y)) % 5 == 0)
WEIGHTS = sampling_weights(y[kept], 0.2)


@pytest.mark.slow
def test_the_intercept_matches_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    options = {
        "family": sm.families.Binomial(),
        "offset": logit(proba[kept]),
        "freq_weights": WEIGHTS,
    }
    expected = sm.GLM(y[kept], np.ones(kept.sum()), **options).fit().params[0]
    assert calibration_intercept(
        y[kept], proba[kept], sample_weight=WEIGHTS
    ) == pytest.approx(expected)


def test_the_intercept_recovers_a_known_shift_and_is_infinite_for_one_class():
    assert calibration_intercept(y, expit(logit(truth) + 2)) == pytest.approx(
        -2, abs=0.06
    )
    assert calibration_intercept([0, 0], [0.1, 0.0]) == -np.inf
    assert calibration_intercept(
        ["a", "b"], [0.5, 0.5], pos_label="a"
    ) == pytest.approx(0)


@pytest.mark.filterwarnings("ignore")  # the peer's own
@pytest.mark.parametrize("case_control", [False, True])
def test_net_benefit_matches_dcurves(case_control):
    dcurves, pd = pytest.importorskip("dcurves"), pytest.importorskip("pandas")
    rows = kept if case_control else slice(None)
    weights = WEIGHTS if case_control else None
    theirs = dcurves.dca(
        pd.DataFrame({"y": y[rows], "p": proba[rows]}),
        "y",
        ["p"],
        thresholds=CUTS,
        prevalence=np.average(y[rows], weights=weights),
    )
    ours = net_benefit(y[rows], proba[rows], CUTS, sample_weight=weights)
    assert_allclose(ours, theirs[theirs["model"] == "p"]["net_benefit"], atol=1e-12)


def test_net_benefit_by_its_definition_with_ties_at_the_cut():
    assert net_benefit([0, 1, 0, 1], [0.2, 0.2, 0.1, 0.7], 0.2) == pytest.approx(
        (2 - 1 / 4) / 4
    )
    expected = [np.mean((proba >= t) * (y - (1 - y) * t / (1 - t))) for t in CUTS]
    assert_allclose(net_benefit(y, proba, CUTS), expected)


@pytest.mark.parametrize("cuts", [1.0, [-0.1], [], [[0.1]], [np.nan]], ids=str)
def test_bad_thresholds(cuts):
    with pytest.raises(ValueError, match="thresholds must"):
        net_benefit(y, proba, cuts)


def test_the_curve_shows_the_metric_beside_one_pair_of_references():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    DecisionCurveDisplay.from_predictions(y, truth, ax=ax, name="truth")
    options = {"sample_weight": WEIGHTS, "thresholds": CUTS}
    display = DecisionCurveDisplay.from_predictions(
        y[kept], proba[kept], ax=ax, **options
    )
    assert_allclose(
        display.line_.get_ydata(), net_benefit(y[kept], proba[kept], **options)
    )
    assert ax.get_legend_handles_labels()[1] == [
        "Act on all",
        "Act on none",
        "truth",
        "Classifier",
    ]
    cuts, on_all = ax.lines[0].get_data()
    assert_allclose(on_all, net_benefit(y, np.ones(len(y)), cuts))
