"""A decision curve: net benefit against the threshold."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Arguments, Label
from ..metrics._measures import benefit_curve, check_thresholds, read_outcomes
from .reliability import ProbabilityDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALL, _NONE = "Act on all", "Act on none"


@dataclass(eq=False, repr=False)
class DecisionCurveDisplay(ProbabilityDisplay):
    """Net benefit against the threshold, beside acting on all rows and on none.

    A model is useful at the thresholds where its curve is above both. Build one with
    :meth:`from_estimator` or :meth:`from_predictions`, and pass the same `ax` again to
    compare models. It needs matplotlib, from the ``plot`` extra.

    Parameters
    ----------
    thresholds : ndarray of shape (n_thresholds,)
        The probabilities from which one would act.
    net_benefit : ndarray of shape (n_thresholds,)
        The model's :func:`~undercal.metrics.net_benefit` at each.
    prevalence : float
        The event rate, which gives the benefit of acting on all.
    name : str, default=None
        The curve's label in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_ : matplotlib Axes
        The axes that hold it.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from undercal import DecisionCurveDisplay
    >>> rng = np.random.default_rng(0)
    >>> proba = rng.beta(0.5, 20, 10_000)
    >>> y = rng.random(10_000) < proba
    >>> DecisionCurveDisplay.from_predictions(y, proba).ax_.get_ylabel()
    'Net benefit'
    """

    thresholds: ArrayLike
    net_benefit: ArrayLike
    prevalence: float
    name: str | None = field(default=None, kw_only=True)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_proba: ArrayLike,
        *,
        thresholds: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Label | None = None,
        name: str | None = None,
        ax: "Axes | None" = None,
        ref_line: bool = True,
        **kwargs: Any,
    ) -> "DecisionCurveDisplay":
        """Plot the decision curve of predicted probabilities.

        Parameters
        ----------
        y_true, y_proba, sample_weight, pos_label
            As in :func:`undercal.metrics.net_benefit`.
        thresholds : array-like of shape (n_thresholds,), default=None
            Probabilities in [0, 1). None means 100 even steps, up to the probability
            that a tenth of the events reach, or three times the event rate if higher.
        name, ax, ref_line, **kwargs
            As in :meth:`plot`.

        Returns
        -------
        display : DecisionCurveDisplay
            The plotted display.
        """
        outcomes = read_outcomes(y_true, y_proba, sample_weight, pos_label)
        events, proba, weights = outcomes
        prevalence = float(np.average(events, weights=weights))
        if thresholds is None:
            reach = np.quantile(proba[events == 1] if events.any() else proba, 0.9)
            thresholds = np.linspace(0, min(max(reach, 3 * prevalence), 0.99), 101)[1:]
        cuts = np.sort(np.atleast_1d(check_thresholds(thresholds)))
        display = cls(cuts, benefit_curve(*outcomes, cuts), prevalence, name=name)
        return display.plot(ax, ref_line=ref_line, **kwargs)

    def _draw(self, ax: "Axes", ref_line: bool, style: Arguments) -> None:
        cuts, rate = np.asarray(self.thresholds, dtype=np.float64), self.prevalence
        if ref_line and _ALL not in ax.get_legend_handles_labels()[1]:
            ax.plot(cuts, rate - (1 - rate) * cuts / (1 - cuts), "k--", label=_ALL)
            ax.axhline(0, color="k", linestyle=":", label=_NONE)
        (self.line_,) = ax.plot(cuts, self.net_benefit, **style)
        if rate > 0:  # acting on all falls far below what is of interest
            ax.set_ylim(-0.25 * rate, 1.1 * rate)
        ax.set(xlabel="Threshold probability", ylabel="Net benefit")
        ax.legend(loc="upper right")
