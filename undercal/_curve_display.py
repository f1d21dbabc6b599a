"""Draw what samples of several sizes cost and save."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._curve import measure_curve
from ._data.types import Estimator, Table
from .metrics._plotting import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SamplingCurveDisplay:
    """The held-out score at each size of sample, relative to that on all rows.

    Each point has its confidence interval, and is labelled with how many times faster
    than all rows it was to fit. Build one with :meth:`from_estimator`, or from the
    result of :func:`sampling_curve`. It needs matplotlib, from the ``plot`` extra.

    Parameters
    ----------
    curve : dict of array-like
        The result of :func:`sampling_curve`.
    chosen_beta : float, default=None
        The size to mark as the estimator's own.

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

    def __init__(
        self, curve: Mapping[str, ArrayLike], *, chosen_beta: float | None = None
    ) -> None:
        self.curve = curve
        self.chosen_beta = chosen_beta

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
        curve, chosen_beta = measure_curve(estimator, X, y, **kwargs)
        return cls(curve, chosen_beta=chosen_beta).plot(ax, metric=metric)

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
        shown = {
            key: np.asarray(values)[is_shown] for key, values in self.curve.items()
        }
        rows, difference = shown["n_rows"], shown["difference"]
        speedups = shown["fit_time"][-1] / shown["fit_time"]

        ax = new_axes() if ax is None else ax
        ax.axhline(0, color="k", linestyle=":", label="All rows")
        style: dict[str, Any] = {"marker": "o", "label": "Sample, and times faster"}
        (self.line_,) = ax.plot(rows, difference, **style | kwargs)
        self.band_ = ax.fill_between(
            rows,
            shown["low"],
            shown["high"],
            color=self.line_.get_color(),
            alpha=0.2,
            linewidth=0,
        )
        for *point, speedup in zip(
            rows[:-1], difference[:-1], speedups[:-1], strict=True
        ):
            offset: dict[str, Any] = {"xytext": (0, 12), "textcoords": "offset points"}
            ax.annotate(_times(speedup), tuple(point), ha="center", **offset)

        for index in np.flatnonzero(shown["beta"] == self.chosen_beta):
            ring: dict[str, Any] = {
                "markersize": 13,
                "fillstyle": "none",
                "markeredgewidth": 2,
            }
            ax.plot(rows[index], difference[index], "oC3", label="Chosen size", **ring)
            ax.set_title(
                f"Chosen: {rows[index] / rows[-1]:.1%} of the rows, "
                f"{_times(speedups[index])} as fast\n{metric}: "
                f"{shown['score'][-1]:.3g} on all rows, change "
                f"{_signed(difference[index])}",
                fontsize="medium",
            )
        ax.set(xscale="log", xlabel="Training rows", ylabel=f"Change in {metric}")
        ax.margins(x=0.08, y=0.12)
        ax.legend(loc="lower right")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _signed(value: float) -> str:
    """Write two digits of a small number without an exponent."""
    return np.format_float_positional(value, 2, fractional=False, sign=True, trim="-")


def _times(speedup: float) -> str:
    return f"{speedup:.{0 if speedup >= 10 else 1}f}×"
