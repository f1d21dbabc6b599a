"""Undersample a table, whether or not it fits in memory."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ._core.draws import make_rng
from ._core.sizes import check_strategy
from ._data.labels import is_standard
from ._data.types import Estimator, Seed, Shares, Strategy, Table
from ._tables.cells import Cells
from ._tables.engines import columns_of, engine_for
from ._tables.scans import Pilot, scan_classes, scan_guided, scan_segments
from ._wrapped.traits import gives_scores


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
    if pilot is not None:
        _check_pilot(pilot)
    engine, rng = engine_for(frame), make_rng(random_state)
    cells = Cells.count(engine, target, keys)
    sizes = cells.sizes(sampling_strategy, beta)

    if pilot is not None:
        guide = Pilot.read(pilot, columns, cells)
        sample, row_beta = scan_guided(engine, cells, sizes, guide, rng)
    elif by is not None:
        sample, row_beta = scan_segments(engine, cells, sizes, rng)
    else:
        shares = zip(cells.classes.tolist(), cells.beta(sizes)[0].tolist(), strict=True)
        return scan_classes(engine, cells, sizes, rng), dict(shares)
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


def _check_pilot(pilot: Estimator) -> None:
    if not (gives_scores(pilot) and hasattr(pilot, "classes_")):
        raise ValueError(
            "pilot must be a fitted classifier with predict_proba or "
            f"decision_function; got {pilot!r:.120}. Fit a small one on a first, "
            "uniform sample."
        )
