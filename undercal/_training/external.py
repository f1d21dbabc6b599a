"""Let a sampler of imbalanced-learn draw the sample, in place of undercal's draw."""

from collections.abc import Iterator
from importlib.util import find_spec

import narwhals as nw
import numpy as np

from .._data import Estimator, Ints, Rng, Table
from .._data.containers import library_of, take_rows
from .._data.numbers import is_number, sample_sizes
from .._data.table import Data, Subset
from .._numerics.draws import new_seed
from .._wrapped.clones import seeded_copy
from .._wrapped.traits import is_pairwise
from .._wrapped.wrappers import is_sampler
from .sample import Sample


def check_external(
    sampler: object, base: Estimator, calibration: str | None, correct_in: str
) -> None:
    """Refuse a sampler whose effect could not be undone."""
    if not is_sampler(sampler):
        raise ValueError(
            "sampler must be 'uniform', 'guided' or an imbalanced-learn sampler such "
            f"as RandomUnderSampler(); got {sampler!r}."
        )
    name = type(sampler).__name__
    steps = [step for _, step in getattr(sampler, "steps", [])]
    if any(hasattr(step, "transform") for step in steps):
        raise ValueError(
            "sampler is a Pipeline with a transformer, so the estimator would be "
            "trained on transformed rows and predict on raw ones. Put the transformer "
            "in front of this estimator, and leave only samplers in sampler."
        )
    if getattr(sampler, "replacement", False):
        raise ValueError(
            f"{name} draws with replacement, and beta is the share of distinct rows "
            "kept. Set replacement=False."
        )
    if is_random_sampler(sampler):
        return
    if calibration is None:
        raise ValueError(
            f"The formula assumes random sampling, and {name} picks or makes rows in "
            "another way. Set calibration='auto' to learn the correction from "
            "held-out rows, or use sampler='uniform'."
        )
    if correct_in == "fit":
        raise ValueError(
            f"correct_in='fit' needs the rate at which each row was kept, and {name} "
            "has none. Use correct_in='predict', or sampler='uniform' or 'guided'."
        )
    if is_pairwise(base):
        raise ValueError(
            f"{name} needs features, and X is a precomputed kernel. Use "
            "sampler='uniform' or 'guided'."
        )


def resample(
    sampler: Estimator, data: Data, subset: Subset, sizes: Ints, n_draws: int, rng: Rng
) -> Iterator[Sample]:
    """Let the sampler choose the rows and their number, one large draw at a time."""
    # The first draw keeps the sampler's own seed, and so a user's existing rows.
    copies = [
        seeded_copy(sampler, new_seed(rng), override=k > 0) for k in range(n_draws)
    ]
    return (_resample(data, subset, each) for each in copies)


def _resample(data: Data, subset: Subset, sampler: Estimator) -> Sample:
    classes, rows = data.classes, subset.rows()
    y = classes[subset.codes[rows]]
    if is_random_sampler(sampler):
        ratio = sampler.sampling_strategy
        # imbalanced-learn raises where the data meets the ratio already.
        if is_number(ratio) and np.array_equal(
            sample_sizes(classes, subset.counts, ratio, None), subset.counts
        ):
            return Sample(rows, np.ones(len(classes)))
        made = sampler.fit_resample(rows[:, None], y)  # it has no need of X
    else:
        made = _fit_resample(sampler, take_rows(data.X, rows), y)

    counts = np.array([np.sum(np.asarray(made[1]) == label) for label in classes])
    if not counts.all():
        raise ValueError(
            f"{type(sampler).__name__} left no rows of class "
            f"{classes[counts == 0].tolist()}. Change its sampling_strategy."
        )
    kept = getattr(sampler, "sample_indices_", None)
    # Smoothed over-sampling reports the rows that it perturbed, not the rows it made.
    if kept is None or getattr(sampler, "shrinkage", None) is not None:
        return Sample(rows, counts / subset.counts, synthetic=made)
    return Sample(np.sort(rows[kept]), counts / subset.counts)


def _fit_resample(sampler: Estimator, X: Table, y: Table) -> tuple[Table, Table]:
    """Resample, converting a Polars or Arrow table for imbalanced-learn and back."""
    if library_of(X) not in ("polars", "pyarrow"):
        return sampler.fit_resample(X, y)
    frame = nw.from_native(X, eager_only=True)
    backend = nw.get_native_namespace(frame)
    if not find_spec("pandas"):
        values, y = sampler.fit_resample(frame.to_numpy(), y)
        return nw.from_numpy(values, frame.columns, backend=backend).to_native(), y
    columns = {name: frame[name].to_numpy() for name in frame.columns}
    as_pandas = nw.from_dict(columns, backend="pandas").to_native()
    made, y = sampler.fit_resample(as_pandas, y)
    columns = {name: made[name].to_numpy() for name in frame.columns}
    return nw.from_dict(columns, frame.schema, backend=backend).to_native(), y


def is_random_sampler(sampler: object) -> bool:
    """Tell whether a sampler of imbalanced-learn ignores the features."""
    # Imported late: it is slow to load, and only users who pass a sampler need it.
    from imblearn.under_sampling import RandomUnderSampler

    return type(sampler) is RandomUnderSampler  # a subclass may draw in any way
