"""Undersample a table, whether or not it fits in memory.

A first pass counts the rows of each segment and class. A second keeps each row at
random, with a chance that gives a few rows too many. An exact draw in memory then
removes the surplus. So the two passes need not see the same order or partitions, which
query optimisers change at will.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._correction import reweight, to_logs
from .._data import Classes, Estimator, Floats, Ints, Rng, Seed, Shares, Strategy, Table
from .._data.containers import chunks, take_rows
from .._data.labels import (
    check_classes,
    event_class,
    is_standard,
    rarest,
    read_labels,
    sort_classes,
)
from .._data.numbers import check_strategy, sample_sizes
from .._data.table import own_beta
from .._model.predict import pilot_proba
from .._model.records import make_member
from .._numerics.draws import (
    KeepRule,
    difficulties,
    draw_rows,
    fit_rule,
    guided_beta,
    make_rng,
    new_seed,
)
from .._numerics.logistic import fit_intercepts
from .._numerics.scores import MANY_ROWS
from .._training.guided import POOL_PER_KEPT_ROW
from .._wrapped.traits import gives_scores
from .engines import Engine, columns_of, distinct_rows, engine_for

_POOL_PER_EVENT = 100  # rows that the pilot scores; more hold harder rows
# The scan keeps this many times the rows wanted, in case the preview was unlucky.
_SURPLUS = 1.15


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
            raise _changed_between_passes()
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
            raise _changed_between_passes()


def undersample(
    frame: Table,
    target: Hashable,
    *,
    sampling_strategy: Strategy = "auto",
    beta: Shares | None = None,
    by: Hashable | list[Hashable] | None = None,
    pilot: Estimator | None = None,
    random_state: Seed = None,
) -> tuple[Table, Any]:
    """Draw an undersampled set from a table, without loading the rest of it.

    Rows are drawn without replacement, and keep their order. A lazy table is read
    twice: its label column, then all of it. With `pilot` it is read once more.

    Parameters
    ----------
    frame : pandas or Polars DataFrame, Polars LazyFrame or Dask DataFrame
        The table. Select the columns that you need first.
    target : str
        The name of the label column.
    sampling_strategy : str, float or dict, default="auto"
        As in :class:`UndersampledCalibratedClassifier`, except for a callable.
    beta : float or dict, default=None
        Instead: the share of the largest class to keep, or ``{label: share}``.
    by : str or list of str, default=None
        Columns whose values make segments, each of which is sampled by itself. One
        without events keeps what it would at the whole table's event rate.
    pilot : fitted classifier, default=None
        Keep the rows that this model finds hard more often. It is given the columns
        that it was fitted on, on the engine's workers. Keep it small, or fit it on
        other rows: one that has overfit the table's events leaks their labels. With
        `by`, a segment of easy rows may get fewer than its size.
    random_state : int, RandomState or Generator, default=None
        A seed gives the same rows again for the same table, partitions and engine
        version.

    Returns
    -------
    sample : DataFrame
        The rows kept, in memory and with every column: a Polars frame for Polars
        input, otherwise a pandas frame.
    beta : dict or ndarray
        ``{label: share kept}``, as :class:`PriorCorrectedClassifier` takes it. With
        `by` or `pilot`, the rates for `sample_beta` instead: 1-D where only the
        negative class of 0/1, -1/1 or boolean labels was downsampled, else (n_samples,
        n_classes).

    Examples
    --------
    >>> import pandas as pd
    >>> from undercal import undersample
    >>> frame = pd.DataFrame({"x": range(1000), "label": ["fraud"] * 10 + ["ok"] * 990})
    >>> sample, beta = undersample(frame, "label", beta=0.1, random_state=0)
    >>> len(sample), beta
    (109, {'fraud': 1.0, 'ok': 0.1})
    """
    check_strategy(sampling_strategy, beta)
    columns = columns_of(frame)
    keys = [] if by is None else list(by) if isinstance(by, list) else [by]
    _check_columns(columns, target, keys)
    if not (pilot is None or (gives_scores(pilot) and hasattr(pilot, "classes_"))):
        raise ValueError(
            "pilot must be a fitted classifier with predict_proba or "
            f"decision_function; got {pilot!r:.120}. Fit a small one on a first, "
            "uniform sample."
        )
    engine, rng = engine_for(frame), make_rng(random_state)
    cells = Cells.count(engine, target, keys)
    sizes = cells.sizes(sampling_strategy, beta)

    if pilot is not None:
        score = _read_pilot(pilot, columns, cells)
        sample, row_beta = _scan_guided(engine, cells, sizes, score, rng)
    elif by is not None:
        sample, row_beta = _scan_segments(engine, cells, sizes, rng)
    else:
        shares = zip(cells.classes.tolist(), cells.beta(sizes)[0].tolist(), strict=True)
        return _scan_classes(engine, cells, sizes, rng), dict(shares)
    is_one_column = is_standard(cells.classes) and (row_beta[:, 1] == 1).all()
    return sample, np.ascontiguousarray(row_beta[:, 0]) if is_one_column else row_beta


def _check_columns(
    columns: list[Hashable], target: Hashable, by: list[Hashable]
) -> None:
    for option, name in [("target", target), *(("by", name) for name in by)]:
        found = columns.count(name) if isinstance(name, Hashable) else 0
        if found != 1:
            raise ValueError(
                f"{option} must name exactly one column, and the frame has "
                f"{found or 'no'} columns named {name!r:.80}. Its columns are "
                f"{columns!r:.400}."
            )
    if len({*by, target}) <= len(by):
        raise ValueError(
            f"by must name each column once, and not the target; got {by}."
        )


def _changed_between_passes() -> ValueError:
    """Return the error for a table that is not the same when it is read again."""
    return ValueError(
        "The table's labels changed between the two passes over it, so the share kept "
        "is unknown. Write it to files that stay as they are, and scan those."
    )


def _scan_classes(engine: Engine, cells: Cells, sizes: Ints, rng: Rng) -> Table:
    """Draw exact numbers of each class from a table of one segment."""
    chances = cells.generous_chances(sizes)[0].tolist()
    by_label = zip(cells.classes.tolist(), chances, strict=True)
    downsampled = {label: chance for label, chance in by_label if chance < 1}
    frame = engine.filter_classes(cells.target, downsampled, new_seed(rng))
    labels = read_labels(frame[cells.target], f"Column {cells.target!r}")
    if labels.classes.tolist() != cells.classes.tolist():
        raise _changed_between_passes()
    cells.check_enough(labels.counts[None], sizes)
    return take_rows(frame, draw_rows(labels.codes, sizes[0], rng)[0])


def _scan_segments(
    engine: Engine, cells: Cells, sizes: Ints, rng: Rng
) -> tuple[Table, Floats]:
    """Draw exact numbers from each cell; return the rows and their (n, k) rates."""
    chances = cells.generous_chances(sizes)

    def choose(chunk: Table, coins: Floats) -> Ints:
        return np.flatnonzero(coins < chances[cells.locate(chunk)])

    frame = engine.filter(choose, new_seed(rng))
    segments, codes = cells.locate(frame)
    cells.check_enough(cells.recount(segments, codes), sizes)
    kept, _ = _lowest(rng.random(len(codes)), segments, codes, sizes)
    return take_rows(frame, kept), cells.beta(sizes)[segments[kept]]


def _scan_guided(
    engine: Engine, cells: Cells, sizes: Ints, score: Callable[..., Floats], rng: Rng
) -> tuple[Table, Floats]:
    """Draw hard rows more often; return the rows and their (n, k) rates.

    A row's keep rate is its cell's share, times a factor for the row's difficulty. The
    rule for that factor is solved on a preview.
    """
    totals = cells.counts.sum(axis=0)
    wanted = sizes.sum(axis=0)
    beta = cells.beta(sizes)

    def for_preview(chunk: Table, coins: Floats) -> Ints:
        return np.flatnonzero(coins < (MANY_ROWS / totals)[cells.locate(chunk)[1]])

    preview = engine.filter(for_preview, new_seed(rng))
    codes = cells.locate(preview)[1]
    proba, equal = score(preview, np.arange(len(codes))), 1 / np.bincount(codes)[codes]
    # These factors put the pilot's probabilities on the scale of 1:1.
    balance = np.exp(fit_intercepts(to_logs(proba + 1e-12), codes, equal))
    rules: list[KeepRule | None] = [None] * len(totals)  # each has a mean rate of 1
    # A limit is the share of a cell that is scored, and so its highest rate.
    scales, limits = cells.generous_chances(sizes), np.ones(beta.shape)
    for code in set(np.flatnonzero(wanted < totals).tolist()) - {rarest(totals)}:
        n_pool = max(_POOL_PER_EVENT * totals.min(), POOL_PER_KEPT_ROW * wanted[code])
        pooled = float(min(n_pool, totals[code]) / wanted[code])
        difficulty = difficulties(reweight(proba[codes == code], balance), code)
        rules[code] = replace(fit_rule(difficulty, 1 / pooled), pool=pooled)
        scales[:, code] *= _SURPLUS
        limits[:, code] = np.minimum(1, scales[:, code] * pooled)
    limits[beta == 1], scales[beta == 1] = 1, 1e9  # such a cell keeps every row

    def unbounded_beta(chunk: Table, rows: Ints, segments: Ints) -> Floats:
        proba = reweight(score(chunk, rows), balance)
        return scales[segments[rows]] * guided_beta(rules, proba, np.ones(len(totals)))

    def choose(chunk: Table, coins: Floats) -> Ints:
        segments, codes = cells.locate(chunk)
        rows = np.flatnonzero(coins < limits[segments, codes])  # only these could pass
        rates = own_beta(unbounded_beta(chunk, rows, segments), codes[rows])
        return rows[coins[rows] < rates]

    frame = engine.filter(choose, new_seed(rng))
    segments, codes = cells.locate(frame)
    cells.check_enough(cells.recount(segments, codes), np.where(beta == 1, sizes, 0))
    rates = unbounded_beta(frame, np.arange(len(codes)), segments)
    # This is priority sampling. A smaller scan would have kept the rows whose random
    # numbers are lowest relative to their rate. Keep those, and scale the rates alike.
    ceilings = np.minimum(1, limits[segments, codes] / own_beta(rates, codes))
    kept, cuts = _lowest(rng.random(len(codes)) * ceilings, segments, codes, sizes)
    row_beta = np.minimum(limits[segments], rates * cuts[segments])
    return take_rows(frame, kept), np.where(beta[segments] == 1, 1, row_beta)[kept]


def _read_pilot(
    model: Estimator, columns: list[Hashable], cells: Cells
) -> Callable[[Table, Ints], Floats]:
    """Return a function that scores some rows of a frame, by the model's columns."""
    names = np.asarray(getattr(model, "feature_names_in_", ())).tolist()
    others = [name for name in columns if name != cells.target]
    lacking = [name for name in names if name not in others]
    width = getattr(model, "n_features_in_", len(others))
    if width != len(others):
        others = [name for name in others if name not in cells.by]
    # LightGBM makes up names for the columns of an array.
    has_names = bool(names) and names != [f"Column_{i}" for i in range(width)]
    if lacking if has_names else width != len(others):
        wants = f"the columns {lacking}" if has_names else f"{width} unnamed columns"
        raise ValueError(
            f"pilot needs {wants}, and the frame's features are {others!r:.400}. "
            "Fit the pilot on a data frame with columns of this one."
        )
    member = make_member(model, cells.classes, np.ones(len(cells.classes)), None, 0)

    def score(frame: Table, rows: Ints) -> Floats:
        parts = [np.empty((0, len(cells.classes)))]
        for chunk in chunks(frame, rows):
            X = chunk[names] if has_names else chunk[others].to_numpy()
            parts.append(pilot_proba(member, X))
        return np.concatenate(parts)

    return score


def _lowest(
    priority: Floats, segments: Ints, codes: Ints, sizes: Ints
) -> tuple[Ints, Floats]:
    """Keep each cell's rows of lowest priority; return them, and the first left out."""
    flat = segments * sizes.shape[1] + codes
    order = np.lexsort((priority, flat))
    cell = flat[order]
    rank = np.arange(len(order)) - np.searchsorted(cell, cell)
    cuts, is_next = np.ones(sizes.size), rank == sizes.ravel()[cell]
    cuts[cell[is_next]] = priority[order[is_next]]
    return np.sort(order[rank < sizes.ravel()[cell]]), cuts.reshape(sizes.shape)
