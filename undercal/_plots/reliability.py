"""A reliability diagram on log axes, and what the displays share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._data import Arguments, Estimator, Floats, Ints, Label, Table
from .._data.numbers import check_fraction
from ..metrics._downsampled import weights_if_downsampled
from ..metrics._measures import positive_label, read_outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIAGONAL = "Perfectly calibrated"
_EVENTS_PER_BIN = 5  # a point with fewer is mostly noise


class ProbabilityDisplay:
    """A plot of predicted probabilities against outcomes."""

    from_predictions: ClassVar[Callable[..., Any]]
    _draw: ClassVar[Callable[..., None]]
    name: str | None

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        *,
        pos_label: Label | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Plot a fitted binary classifier's results on held-out rows.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier with `predict_proba`.
        X : any container that the estimator takes
            Rows that it was not trained on.
        y : array-like of shape (n_samples,)
            Their labels.
        pos_label : label, default=None
            The event. None means ``estimator.classes_[1]``.
        name : str, default=None
            The label in the legend. None means the estimator's class name.
        **kwargs : dict
            Any other option of :meth:`from_predictions`, such as `sample_weight`.
            Rows that are downsampled at the model's own `beta` are weighted without it.
            For other rates, see :func:`undercal.metrics.sampling_weights`.

        Returns
        -------
        display : object
            The plotted display.
        """
        check_is_fitted(estimator)
        classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
        if len(classes) != 2 or not hasattr(estimator, "predict_proba"):
            raise ValueError(
                "from_estimator needs a binary classifier with predict_proba; got "
                f"{type(estimator).__name__} with classes {classes}. For one class of "
                "several, use from_predictions(y == label, proba[:, column])."
            )
        label = classes[1] if pos_label is None else positive_label(classes, pos_label)
        if kwargs.get("sample_weight") is None:
            kwargs["sample_weight"] = weights_if_downsampled(estimator, y)
        proba = np.asarray(estimator.predict_proba(X))[:, classes.index(label)]
        name = type(estimator).__name__ if name is None else name
        return cls.from_predictions(y, proba, pos_label=label, name=name, **kwargs)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        name: str | None = None,
        ref_line: bool = True,
        **kwargs: Any,
    ) -> Any:
        """Draw the stored curve.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        name : str, default=None
            The label in the legend, in place of the stored one.
        ref_line : bool, default=True
            Draw the lines to compare with: the diagonal of perfect calibration, or
            the benefit of acting on all rows and on none.
        **kwargs : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        self : object
            The display.
        """
        ax = new_axes() if ax is None else ax
        self._draw(ax, ref_line, {"label": name or self.name or "Classifier"} | kwargs)
        self.ax_, self.figure_ = ax, ax.figure
        return self


@dataclass(eq=False, repr=False)
class ReliabilityDisplay(ProbabilityDisplay):
    """Observed event rate against predicted probability, on log axes.

    Build one with :meth:`from_estimator` or :meth:`from_predictions`, and pass the same
    `ax` again to compare models. It needs matplotlib, from the ``plot`` extra.

    A log axis has no 0. Rows predicted exactly 0 are shown by a triangle on the left
    edge, and a bin without events by one on the bottom edge.

    Parameters
    ----------
    prob_true : ndarray of shape (n_bins,)
        The event rate in each bin.
    prob_pred : ndarray of shape (n_bins,)
        The mean prediction in each bin.
    lower, upper : ndarray of shape (n_bins,)
        The confidence interval of each event rate.
    name : str, default=None
        The curve's label in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    band_ : matplotlib PolyCollection
        The confidence band.
    ax_ : matplotlib Axes
        The axes that hold them.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from undercal import ReliabilityDisplay
    >>> rng = np.random.default_rng(0)
    >>> proba = 10 ** rng.uniform(-4, -1, 100_000)
    >>> y = rng.random(100_000) < proba
    >>> display = ReliabilityDisplay.from_predictions(y, proba, name="truth")
    >>> display.ax_.get_xscale()
    'log'
    """

    prob_true: ArrayLike
    prob_pred: ArrayLike
    lower: ArrayLike
    upper: ArrayLike
    name: str | None = field(default=None, kw_only=True)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        pos_label: Label | None = None,
        n_bins: int = 10,
        confidence_level: float = 0.95,
        name: str | None = None,
        ax: "Axes | None" = None,
        ref_line: bool = True,
        **kwargs: Any,
    ) -> "ReliabilityDisplay":
        """Plot the reliability of predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, sample_weight, pos_label
            As in :func:`undercal.metrics.expected_observed_ratio`.
        n_bins : int, default=10
            The most points to draw, beside one for exact zeros. Bins are even on the
            log scale, and merged where few events are expected.
        confidence_level : float, default=0.95
            Of each point's Clopper-Pearson interval.
        name, ax, ref_line, **kwargs
            As in :meth:`plot`.

        Returns
        -------
        display : ReliabilityDisplay
            The plotted display.
        """
        check_scalar(n_bins, "n_bins", Integral, min_val=1)
        check_fraction(confidence_level, "confidence_level")
        outcomes = read_outcomes(y_true, y_proba, sample_weight, pos_label)
        forecast, rate, *bounds = reliability_curve(*outcomes, n_bins, confidence_level)
        display = cls(rate, forecast, bounds[0], bounds[1], name=name)
        return display.plot(ax=ax, ref_line=ref_line, **kwargs)

    def _draw(self, ax: "Axes", ref_line: bool, style: Arguments) -> None:
        points = self.prob_pred, self.prob_true, self.lower, self.upper
        x, y, lower, upper = np.array(points, dtype=np.float64)
        _frame_axes(ax, np.concatenate([x, y, upper]), ref_line)
        drawn, style = (x > 0) & (y > 0), {"marker": "o"} | style
        (self.line_,) = ax.plot(x[drawn], y[drawn], **style)
        color = self.line_.get_color()
        self.band_ = ax.fill_between(
            x[x > 0], lower[x > 0], upper[x > 0], color=color, alpha=0.2, linewidth=0
        )
        for i in np.flatnonzero(~drawn):
            _mark_zero(ax, x[i], y[i], lower[i], upper[i], color)
        ax.legend(loc="upper left")


def _frame_axes(ax: "Axes", values: Floats, ref_line: bool) -> None:
    """Give both axes one log range, which holds this curve and any drawn before."""
    low, high = values[values > 0].min() / 3, min(values.max() * 2, 1.2)
    if ax.lines and ax.get_xscale() == "log":
        low, high = min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1])
    low = max(low, high * 1e-12)  # one absurd forecast must not squash the rest
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    ax.set(xlabel="Mean predicted probability", ylabel="Observed event rate")
    if ref_line and _DIAGONAL not in ax.get_legend_handles_labels()[1]:
        ax.plot([1e-15, 1], [1e-15, 1], "k:", label=_DIAGONAL)


def _mark_zero(
    ax: "Axes", x: float, y: float, lower: float, upper: float, color: object
) -> None:
    """Pin a point with a coordinate of 0 to the edge, wherever later curves move it."""
    style: dict[str, Any] = {"color": color, "linestyle": "", "clip_on": False}
    if x > 0:
        ax.plot([x], [0], marker="v", transform=ax.get_xaxis_transform(), **style)
        return
    edge = ax.get_yaxis_transform()
    ax.plot([0, 0], [lower, upper], color=color, alpha=0.4, linewidth=8, transform=edge)
    if y > 0:
        ax.plot([0], [y], marker="<", transform=edge, **style)
    else:
        ax.plot([0], [0], marker="<", transform=ax.transAxes, **style)
    ax.annotate(
        "predicted 0",
        (0, y or upper),
        xycoords=edge,
        xytext=(8, 0),
        textcoords="offset points",
        color=color,
        fontsize="small",
        verticalalignment="center",
    )


def new_axes() -> "Axes":
    """Return the axes of a new figure."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install undercal's 'plot' extra: "
            'pip install ".[plot]" in a clone, or pip install matplotlib.'
        ) from error
    return pyplot.subplots(layout="constrained")[1]  # or labels may be clipped


def reliability_curve(
    events: Floats, proba: Floats, weights: Floats, n_bins: int, confidence_level: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each bin's mean forecast, its event rate, and the rate's interval."""
    bins = _assign_bins(proba, weights, int(events.sum()), n_bins)
    totals = np.bincount(bins, weights)
    forecast = np.bincount(bins, weights * proba) / totals
    rate = np.bincount(bins, weights * events) / totals

    # Clopper-Pearson on effective counts, taken per class because sampling weights
    # differ between classes; the odds are then scaled back by the weight of a count.
    hits, hit_weight = _effective_counts(bins, weights * events)
    misses, miss_weight = _effective_counts(bins, weights * (1 - events))
    tail = (1 - confidence_level) / 2
    lower = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0)
    upper = betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail)
    upper[misses == 0] = 1
    lower, upper = (
        bound * hit_weight / (bound * hit_weight + (1 - bound) * miss_weight)
        for bound in (lower, upper)
    )
    return forecast, rate, lower, upper


def _assign_bins(proba: Floats, weights: Floats, n_events: int, n_bins: int) -> Ints:
    """Cut evenly on a log scale, and merge bins in which few events are expected.

    Edges depend on the forecasts and on the total of events, but not on which rows
    had them, which would bias the rates. Exact zeros get a bin of their own.
    """
    if not proba.any():
        return np.zeros(len(proba), dtype=np.intp)
    order = np.argsort(proba)
    ranked = proba[order]
    expected = np.cumsum(ranked * weights[order])
    expected /= expected[-1]
    enough = min(_EVENTS_PER_BIN / max(n_events, 1), 1 / n_bins)

    lowest = ranked[np.searchsorted(expected, enough)]
    edges, closed = [0.0], 0.0
    for edge in np.geomspace(lowest, ranked[-1], n_bins)[:-1]:
        below = expected[max(np.searchsorted(ranked, edge, "right") - 1, 0)]
        if below - closed >= enough and 1 - below >= enough:
            edges.append(edge)
            closed = below
    return np.unique(np.searchsorted(edges, proba), return_inverse=True)[1]


def _effective_counts(bins: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return Kish's effective count in each bin, and the weight that one stands for."""
    sums, squares = np.bincount(bins, weights), np.bincount(bins, weights**2)
    typical = squares.sum() / sums.sum() if sums.any() else 1.0
    unit = np.divide(squares, sums, out=np.full(len(sums), typical), where=sums > 0)
    return sums / unit, unit
