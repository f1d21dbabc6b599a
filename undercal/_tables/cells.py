"""A table's rows by segment and class: how many there are, and how many to keep."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.sizes import sample_sizes
from .._data.labels import check_classes, event_class, sort_classes
from .._data.types import Classes, Floats, Ints, Shares, Strategy, Table
from .engines import Engine, distinct_rows


@dataclass(frozen=True)
class Cells:
    """The counts of a table. Without `by` it is one segment."""

    target: Hashable
    by: list[Hashable]
    classes: Classes
    segments: dict[tuple[Any, ...], int]
    counts: Ints  # (segments, classes)

    @classmethod
    def count(cls, engine: Engine, target: Hashable, by: list[Hashable]) -> "Cells":
        counted, name = engine.count([*by, target]), f"Column {target!r}"
        by_label = Counter[Any]()
        for key, count in counted.items():
            by_label[key[-1]] += count
        classes, _ = sort_classes(by_label, name)
        check_classes(classes, name)
        # In a fixed order, since engines count in any, and a seed must repeat.
        keys = sorted({key[:-1] for key in counted}, key=repr)
        segments = {key: index for index, key in enumerate(keys)}
        counts, labels = np.zeros((len(keys), len(classes)), np.int64), classes.tolist()
        for key, count in counted.items():
            counts[segments[key[:-1]], labels.index(key[-1])] += count
        return cls(target, by, classes, segments, counts)

    def sizes(self, strategy: Strategy, beta: Shares | None) -> Ints:
        """Apply the strategy in each segment; the table says which class is rare."""
        totals = self.counts.sum(axis=0)
        rare, largest = event_class(totals), int(totals.argmax())
        # A segment without events keeps what it would at the table's event rate.
        expected = np.ceil(self.counts.sum(axis=1) * totals[rare] / totals.sum())
        n_rare = np.where(self.counts[:, rare] > 0, self.counts[:, rare], expected)
        return np.array(
            [
                sample_sizes(
                    self.classes, counts, strategy, beta, largest=largest, n_rare=int(n)
                )
                for counts, n in zip(self.counts, n_rare, strict=True)
            ]
        )

    def beta(self, sizes: Ints) -> Floats:
        """Return the share kept in each cell; an empty cell has lost nothing."""
        return np.where(self.counts > 0, sizes / np.maximum(self.counts, 1), 1)

    def locate(self, chunk: Table) -> tuple[Ints, Ints]:
        """Return each row's segment and class."""
        keys, index = distinct_rows(chunk, [*self.by, self.target])
        labels = self.classes.tolist()
        if any(key[:-1] not in self.segments or key[-1] not in labels for key in keys):
            raise changed_between_passes()
        segments = np.array([self.segments[key[:-1]] for key in keys], dtype=np.intp)
        codes = np.array([labels.index(key[-1]) for key in keys], dtype=np.intp)
        return segments[index], codes[index]

    def recount(self, segments: Ints, codes: Ints) -> Ints:
        """Count located rows, in the shape of `counts`."""
        flat = segments * len(self.classes) + codes
        return np.bincount(flat, minlength=self.counts.size).reshape(self.counts.shape)

    def generous_chances(self, sizes: Ints) -> Floats:
        """Return chances that give fewer than `sizes` rows less than once in 1e13."""
        # Chernoff: with mean m, P(count < size) <= exp(-(m - size)² / 2m) <= exp(-32).
        return (sizes + 8 * np.sqrt(sizes) + 64) / np.maximum(self.counts, 1)

    def check_enough(self, found: Ints, sizes: Ints) -> None:
        """Refuse a second pass that cannot have seen the table that was counted."""
        if np.where(sizes == self.counts, found != self.counts, found < sizes).any():
            raise changed_between_passes()


def changed_between_passes() -> ValueError:
    """Return the error for a table that is not the same when it is read again."""
    return ValueError(
        "The table's labels changed between the two passes over it, so the share kept "
        "is unknown. Write it to files that stay as they are, and scan those."
    )
