"""Choose the rows on which each fold of a race is scored."""

from collections.abc import Callable

import numpy as np

from ..._data.compat import metric_of, parts_of
from ..._data.labels import rarest
from ..._data.rows import take_rows
from ..._data.types import Floats, Ints
from ..._sample.evaluation import EvaluationSet, class_limits
from ..._sample.sample import Subset
from ...metrics._sampled import sample_factor, sums_a_loss
from ..scoring import Judge
from .heats import HeldOut, Probe

# Majority rows for each event: drawn uniformly, and then kept by a pilot. A metric of
# the top ranks lets the pilot see every row, and keeps the larger number.
_DRAWN, _FOCUSED, _FOCUSED_FOR_RANKS = 25, 5, 25
_LEAST_ROWS = 2000
_PROBE_EVENTS = 500  # where the probe is scored beside other rows

Pilot = Callable[[Ints], Floats]  # gives rows of the table their probabilities


def draw_held_out(
    judge: Judge,
    test: Subset,
    growth: float,
    pilot: Pilot | None,
    rng: np.random.Generator,
) -> HeldOut:
    """Draw from a fold's test rows, `growth` times as many as usual."""
    data = judge.data
    factor = sample_factor(judge.scorer) if judge.can_reweight else None
    n_events = test.counts[rarest(data.labels.counts)]

    def size(per_event: int) -> int:
        return int(min(growth * max(per_event * n_events, _LEAST_ROWS), test.n_rows))

    n_drawn = size(factor * _DRAWN) if factor else test.n_rows
    some = EvaluationSet.draw(data, test, np.full(len(test.counts), n_drawn), rng)
    if pilot and judge.can_reweight and _are_means_over_rows(judge):
        n_kept = size(factor * _FOCUSED if factor else _FOCUSED_FOR_RANKS)
        if n_kept < len(some.rows):
            some, _ = some.focused_on_risk(pilot(some.rows), n_kept, rng)

    is_sampled = len(some.rows) < test.n_rows
    rows = judge.on_sample(some) if is_sampled else judge.on_every_row(some.rows)
    is_probe = is_sampled and sums_a_loss(judge.scorer)
    few, X = some, rows.X
    if not is_probe:
        few = some.reduced(class_limits(test.counts, _LEAST_ROWS, _PROBE_EVENTS), rng)
        X = take_rows(data.X, few.rows)
    probe = Probe(X, few.rows, few.codes, few.weights, few.chances, data.prior)
    return HeldOut(rows, some.rows, probe, is_probe)


def _are_means_over_rows(judge: Judge) -> bool:
    """Tell whether every metric is scikit-learn's, and so reads weights as rows."""
    metrics = map(metric_of, parts_of(judge.scorer).values())
    return all(
        name and options.get("multi_class") != "ovo" for name, options in metrics
    )
