"""Estimate the skill that a sample costs, from two fits and no held-out events.

Skill is the gain in log loss over predicting the class shares. Two fits on different
draws disagree by what each loses against a fit on all rows, and that loss falls with
the size of the draw in a known way. See docs/methods.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from .._data.types import Floats
from .evidence import Scored

_LEAST = 1e-4  # or one exact 0 from a tree would decide a mean log loss


@dataclass(frozen=True)
class LossCurve:
    """Loss against rows kept: ``scale * (1 / size - 1 / n_rows) ** power``."""

    n_rows: int
    power: float
    scale: float = 1.0

    def at(self, size: int) -> float:
        return self.scale * max(1 / size - 1 / self.n_rows, 0) ** self.power

    def through(self, loss: float, *sizes: int) -> "LossCurve":
        """Return the curve whose losses at these sizes add up to `loss`."""
        scale = self.scale * loss / sum(self.at(size) for size in sizes)
        return LossCurve(self.n_rows, self.power, max(scale, 1e-12))

    def after_gaining(self, gained: float, smaller: int, larger: int) -> float:
        """Return the loss that is left, if the step between two sizes gained this."""
        return gained * self.at(larger) / (self.at(smaller) - self.at(larger))

    def size_for(self, loss: float) -> int:
        return int(
            np.ceil(1 / ((loss / self.scale) ** (1 / self.power) + 1 / self.n_rows))
        )


def compare(smaller: Scored, larger: Scored, prior: Floats) -> tuple[float, float]:
    """Return the disagreement and the larger fit's level loss, as shares of skill."""
    claimed = gain(larger, prior)
    if claimed < 1e-9 * prior.min():  # it has learnt nothing, but may with more rows
        return 1.0, 0.0
    apart, off_level = disagreement(smaller, larger), level_loss(larger, prior)
    return min(apart / claimed, 1), min(off_level / claimed, 1)


def gain(rows: Scored, prior: Floats) -> float:
    """Return the gain over the class shares that these probabilities claim."""
    return float(
        np.average(rel_entr(rows.proba, prior).sum(axis=1), weights=rows.weights)
    )


def disagreement(first: Scored, second: Scored) -> float:
    """Return the log loss that one model would add, were the other true.

    This is the divergence to second order, which a tree's exact zeros leave finite.
    """
    gaps = (first.proba - second.proba) ** 2 / (first.proba + second.proba + 1e-300)
    return float(np.average(gaps.sum(axis=1), weights=first.weights))


def level_loss(rows: Scored, prior: Floats) -> float:
    """Return the log loss that a wrong number of events adds, beyond doubt.

    A bias that two fits share does not show in their disagreement.
    """
    share = (rows.weights / rows.weights.sum())[:, None]
    predicted = share * rows.proba
    noise = 2 * np.sqrt(((predicted - share * predicted.sum(axis=0)) ** 2).sum(axis=0))
    # Training raises a row's own class, so a total that is too high omits those rows.
    elsewhere = np.where(np.eye(len(prior), dtype=bool)[rows.codes], 0, predicted)
    nearest = np.clip(
        prior, elsewhere.sum(axis=0) - noise, predicted.sum(axis=0) + noise
    )
    ratio = np.maximum(nearest / prior, 1e-6)
    return float(prior @ (ratio - 1 - np.log(ratio)))


def overfit_loss(table: Scored, own: Scored, majority: int, prior: Floats) -> float:
    """Return the share of skill lost by fitting the drawn majority rows too closely.

    `own` holds those rows, weighted to stand for their class. To second order, their
    loss falls as far below that of a fit on all rows as the table's rises above it.
    """

    def mean_and_variance(rows: Scored) -> tuple[float, float]:
        rows = rows.only(rows.codes == majority)
        losses = -np.log(np.maximum(rows.proba[:, majority], _LEAST))
        share = rows.weights / rows.weights.sum()
        return share @ losses, np.sum((share * (losses - share @ losses)) ** 2)

    (outside, noise), (inside, more) = map(mean_and_variance, (table, own))
    gap = prior[majority] * (outside - inside - np.sqrt(noise + more))
    return float(np.clip(gap / 2 / max(gain(table, prior), 1e-300), 0, 1))


def improvement(smaller: Scored, larger: Scored, prior: Floats) -> float:
    """Return the share of skill by which the larger fit is better, beyond doubt.

    A bias that shrinks slowly with the size shows here, and hardly in the disagreement.
    The events were trained on, so this holds only for a model that cannot recall them.
    """
    own = np.arange(len(larger.codes)), larger.codes
    before, after = (np.maximum(each.proba[own], 1e-7) for each in (smaller, larger))
    parts = np.log(after / before) * larger.weights / larger.weights.sum()
    surely = parts.sum() - 2 * np.sqrt(parts @ parts)
    return float(np.clip(surely / max(gain(larger, prior), 1e-300), 0, 1))
