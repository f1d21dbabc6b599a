"""What a fit of any size costs, as a share of the time of one fit on all rows.

Costs are worked out from row counts and never from a clock, so that a seeded fit makes
the same choices on any machine.
"""

import numpy as np

from ..._data.types import Arguments
from ..._wrapped.policy import trial_cost
from ..training.method import Method


class Costs:
    """The costs of the fits of one learner."""

    def __init__(self, method: Method, trial_settings: Arguments) -> None:
        adapter = method.learner.base.adapter
        self.counts, self.of_proxy = (
            method.learner.whole.counts,
            trial_cost(adapter, trial_settings),
        )
        self.overhead = adapter.overhead_rows(list(map(np.bincount, method.levels)))

    def of_fit(self, size: int) -> float:
        """Return the cost of the base's fit with at most `size` rows of each class."""
        return self._of_rows(np.minimum(self.counts, size).sum())

    def of_trial(self, size: int, n_events: int) -> float:
        """Return that of a trial, which has a proxy model and only some events."""
        n_rows = np.minimum(self.counts, size).sum() - min(self.counts.min(), size)
        return self.of_proxy * self._of_rows(n_rows + n_events)

    def _of_rows(self, n_rows: int) -> float:
        return float((n_rows + self.overhead) / (self.counts.sum() + self.overhead))
