"""The sizes that were tried, and the one that is chosen.

A size is the most rows to keep of any class.
"""

from dataclasses import dataclass, field

import numpy as np

from .._calibration.held_out import HeldOut
from .._data.labels import event_class
from .._data.types import Ints
from .._training.fit import Fitted
from .._training.workers import Progress

_KEYS = "n_rows", "beta", "sampling_loss", "held_out_d2", "fit_time"


@dataclass(frozen=True)
class ChosenSize:
    """The outcome of a search for the size."""

    size: int
    loss: float  # as a share of the skill
    fitted: Fitted | None = None  # the final model, if the search has made it
    error: BaseException | None = None  # the estimator's, if it ended the search
    trial: HeldOut | None = None  # the scores of one that shows the base to be sound


@dataclass(frozen=True)
class Record:
    """Keeps a row of `trials_` for each fit, and reports the choice."""

    counts: Ints
    progress: Progress
    rows: list[dict[str, float]] = field(default_factory=list)

    def add(
        self,
        size: float,
        n_rows: int,
        seconds: float,
        *,
        loss: float = np.nan,
        held_out_d2: float = np.nan,
    ) -> None:
        """Record a fit."""
        values = n_rows, size / self.counts.max(), loss, held_out_d2, seconds
        self.rows.append(dict(zip(_KEYS, values, strict=True)))

    def set_loss(self, size: int, loss: float) -> None:
        """Record what the latest fit loses."""
        self.rows[-1]["sampling_loss"] = loss
        self.progress.log(f"{self.title(size)} loses about {loss:.1%} of the skill")

    def choose(
        self, size: int, loss: float, fitted: Fitted | None = None
    ) -> ChosenSize:
        """End the search with a sample."""
        self.progress.announce(
            f"chose {self.title(size)}, which loses about {loss:.1%} of the skill"
        )
        return ChosenSize(size, loss, fitted)

    def choose_untried(self, size: int, reason: str) -> ChosenSize:
        """End the search with a size whose loss is unknown."""
        if size >= self.counts.max():
            return self.choose_all_rows("a sample would save too little")
        self.progress.announce(f"chose {self.title(size)} by rule, since {reason}")
        return ChosenSize(size, np.nan)

    def choose_all_rows(self, reason: str) -> ChosenSize:
        """End the search without a sample."""
        self.progress.announce(f"chose all {self.counts.sum():,} rows, since {reason}")
        return ChosenSize(int(self.counts.max()), 0.0)

    def title(self, size: int) -> str:
        """Put a size into words."""
        n_rows = np.minimum(self.counts, size).sum()
        return f"{ratio(size, self.counts)} ({n_rows:,} rows)"

    def table(self) -> dict[str, np.ndarray]:
        """Return `trials_`."""
        return {key: np.array([row[key] for row in self.rows]) for key in _KEYS}


def ratio(size: int, counts: Ints) -> str:
    """Put a size into words, as events to rows of another class."""
    return f"1:{size / counts[event_class(counts)]:,.1f}".removesuffix(".0")
