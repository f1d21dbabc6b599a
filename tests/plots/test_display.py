import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from undercal import ReliabilityDisplay, SamplingCurveDisplay

from ..helpers import logistic_data, three_class_data, wrap

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_from_estimator_equals_from_predictions(data):
    X, y = data
    names = np.array(["ok", "fraud"])[y]
    model = wrap().fit(X, names)
    display = ReliabilityDisplay.from_estimator(
        model, X, names, pos_label="fraud", color="red"
    )
    same = ReliabilityDisplay.from_predictions(y, model.predict_proba(X)[:, 0])
    assert_allclose(display.line_.get_xydata(), same.line_.get_xydata())
    assert display.line_.get_label() == "UndersampledCalibratedClassifier"
    assert display.line_.get_color() == "red"
    assert (display.ax_.get_xscale(), display.ax_.get_yscale()) == ("log", "log")
    assert display.figure_ is display.ax_.figure


def test_several_models_share_the_axes_and_one_diagonal():
    _, y, truth = logistic_data(20_000)
    first = ReliabilityDisplay.from_predictions(y, truth / 100, name="low")
    second = ReliabilityDisplay.from_predictions(
        y, truth**0.3, name="high", ax=first.ax_
    )
    legend = [text.get_text() for text in second.ax_.get_legend().get_texts()]
    assert legend == ["Perfectly calibrated", "low", "high"]
    low, high = second.ax_.get_xlim()
    assert low < first.prob_pred.min() < second.prob_pred.max() < high


@pytest.mark.parametrize(
    ("y", "proba", "markers"),
    [
        ([0, 1, 0, 1], [0, 0, 0.5, 0.5], "<"),
        ([0, 0, 0, 1], [0, 0, 0, 0], "<"),
        ([0, 0, 0, 0], [0, 0, 0.1, 0.1], "<v"),
        ([0, 0, 1, 1], [0, 0, 1, 1], "<"),
    ],
)
def test_zeros_are_marked_on_the_edges(y, proba, markers):
    display = ReliabilityDisplay.from_predictions(y, proba)
    display.figure_.canvas.draw()
    drawn = [line.get_marker() for line in display.ax_.lines]
    assert "".join(marker for marker in drawn if marker in "<v") == markers
    assert display.prob_pred[0] == 0


def test_bad_input(data):
    X, y, _ = three_class_data()
    with pytest.raises(ValueError, match="binary classifier"):
        ReliabilityDisplay.from_estimator(wrap().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        ReliabilityDisplay.from_estimator(wrap(), *data)
    for option in ("n_bins", "confidence_level"):
        with pytest.raises(ValueError, match=f"{option}.* must be"):
            ReliabilityDisplay.from_predictions([0, 1], [0.1, 0.2], **{option: 0})


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        ReliabilityDisplay.from_predictions([0, 1], [0.1, 0.2])


def test_a_plain_savefig_clips_no_label_of_the_sampling_curve(data):
    display = SamplingCurveDisplay.from_estimator(wrap(), *data, betas=[0.1], cv=2)
    figure = display.figure_
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert figure.bbox_inches.contains(*drawn.min)
    assert figure.bbox_inches.contains(*drawn.max)
