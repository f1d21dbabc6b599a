"""Draw what samples of several sizes cost and save."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Estimator, Floats, Table
from .._tuning.curve import measure_curve, sampling_curve
from .reliability import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_HEIGHTS = 12, -20, 34, -42, 56  # in points, from the point that is labelled


@dataclass(eq=False, repr=False)
class SamplingCurveDisplay:
    """The held-out score at each size of sample, relative to that on all rows.

    A second axis shows the share of the all-rows gain that is kept, beside the
    tolerance. Each point has its confidence interval, and is labelled with how many
    times faster than all rows it was to fit. Build one with :meth:`from_estimator`, or
    from the result of :func:`sampling_curve`. It needs matplotlib, from the ``plot``
    extra.

    Parameters
    ----------
    curve : dict of array-like
        The result of :func:`sampling_curve`.
    chosen_beta : float, default=None
        The size to mark as the estimator's own.
    tolerance : float, default=None
        The share of the skill that the estimator may lose, to draw as a line.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    band_ : matplotlib PolyCollection
        The confidence intervals.
    ax_ : matplotlib Axes
        The axes that hold them.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from undercal import SamplingCurveDisplay, UndersampledCalibratedClassifier
    >>> X, y = make_classification(10_000, weights=[0.98], random_state=0)
    >>> model = UndersampledCalibratedClassifier(beta=0.1)
    >>> display = SamplingCurveDisplay.from_estimator(model, X, y, cv=3, random_state=0)
    >>> round(display.chosen_beta, 2)
    0.1
    """

    curve: Mapping[str, ArrayLike]
    chosen_beta: float | None = field(default=None, kw_only=True)
    tolerance: float | None = field(default=None, kw_only=True)

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: Table,
        *,
        metric: str | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> "SamplingCurveDisplay":
        """Measure a sampling estimator's curve, and draw it.

        Parameters
        ----------
        estimator, X, y
            As in :func:`sampling_curve`.
        metric, ax
            As in :meth:`plot`.
        **kwargs : dict
            Any other argument of :func:`sampling_curve`, such as `scoring` or `groups`.

        Returns
        -------
        display : SamplingCurveDisplay
            The plotted display. Its `curve` holds the figures.
        """
        ax = new_axes() if ax is None else ax  # a missing matplotlib should fail first
        options = (sampling_curve.__kwdefaults__ or {}) | kwargs
        curve, chosen_beta = measure_curve(estimator, X, y, **options)
        display = cls(curve, chosen_beta=chosen_beta, tolerance=estimator.tolerance)
        return display.plot(ax, metric=metric)

    def plot(
        self, ax: "Axes | None" = None, *, metric: str | None = None, **kwargs: Any
    ) -> "SamplingCurveDisplay":
        """Draw the stored curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        metric : str, default=None
            The metric to draw, if the curve has several. None means the first.
        **kwargs : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        self : SamplingCurveDisplay
            The display.
        """
        names = list(dict.fromkeys(np.asarray(self.curve["metric"]).tolist()))
        metric = names[0] if metric is None else metric
        if metric not in names:
            raise ValueError(f"metric must be one of {names}; got {metric!r}.")
        is_shown = np.asarray(self.curve["metric"]) == metric
        shown = {key: np.asarray(each)[is_shown] for key, each in self.curve.items()}
        rows, difference = shown["n_rows"], shown["difference"]
        speedups = shown["fit_time"][-1] / shown["fit_time"]

        ax = new_axes() if ax is None else ax
        ax.axhline(0, color="k", linestyle=":", label="All rows")
        style: dict[str, Any] = {"marker": "o", "label": "Sample, and times faster"}
        (self.line_,) = ax.plot(rows, difference, **style | kwargs)
        color = self.line_.get_color()
        self.band_ = ax.fill_between(
            rows, shown["low"], shown["high"], color=color, alpha=0.2, linewidth=0
        )
        ax.set(xscale="log", xlabel="Training rows", ylabel=f"Change in {metric}")
        gain = _gain(shown)
        if gain:
            conversions: Any = (lambda y: 1 + y / gain), (lambda y: (y - 1) * gain)
            axis = ax.secondary_yaxis("right", functions=conversions)
            axis.set_ylabel("Share of the all-rows gain that is kept")
            axis.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        # The tolerance is a share of the gain in log loss, and of no other metric's.
        if gain and self.tolerance and "log_loss" in metric:
            label = f"Tolerance of {100 * self.tolerance:g}%"
            ax.axhline(-self.tolerance * gain, color="C3", linestyle="--", label=label)

        for index in np.flatnonzero(shown["beta"] == self.chosen_beta):
            ring: dict[str, Any] = {"markersize": 13, "fillstyle": "none", "mew": 2}
            ax.plot(rows[index], difference[index], "oC3", label="Chosen size", **ring)
            title = (
                f"Chosen: {rows[index] / rows[-1]:.1%} of the rows, "
                f"{_times(speedups[index])} as fast"
            )
            if gain:
                keys = "kept", "kept_low", "kept_high"
                kept, low, high = (shown[key][index] for key in keys)
                title += f"\nIt keeps {kept:.1%} of the gain ({low:.1%} to {high:.1%})"
            ax.set_title(title, fontsize="medium")
        ax.margins(x=0.08, y=0.2)
        ax.legend(loc="lower right")
        ax.autoscale_view()
        _label_points(ax, rows[:-1], difference[:-1], map(_times, speedups[:-1]))
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _gain(shown: dict[str, np.ndarray]) -> float | None:
    """Return what all rows gain over the class shares, if the curve tells that."""
    index = np.abs(shown["difference"]).argmax()
    change = shown["kept"][index] - 1 if "kept" in shown else np.nan
    return float(shown["difference"][index] / change) if abs(change) > 0 else None


def _label_points(ax: "Axes", xs: Floats, ys: Floats, texts: Iterable[str]) -> None:
    """Put each label in the nearest place above or below that no other has taken."""
    taken: list[Any] = []
    # Labels lie close to the level lines, which would strike through them.
    backing = {"color": ax.get_facecolor(), "alpha": 0.85, "pad": 0.5}
    for x, y, text in zip(xs, ys, texts, strict=True):
        label = ax.annotate(
            text, (x, y), (0, 0), textcoords="offset points", ha="center", bbox=backing
        )
        for height in _LABEL_HEIGHTS:
            label.set_position((0, height))
            box = label.get_window_extent().padded(3)
            if not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            label.remove()


def _times(speedup: float) -> str:
    return f"{speedup:.{0 if speedup >= 10 else 1}f}×"
