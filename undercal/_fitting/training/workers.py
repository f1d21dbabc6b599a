"""Run fits and predictions through joblib."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from ..._data.rows import chunk_size, chunks
from ..._data.types import Floats, Ints, Table
from ..progress import Progress
from .learner import Fit, FittedSample

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """Runs work, and reports it. ``Workers()`` is silent, and stays in this process."""

    n_jobs: int | None = 1
    progress: Progress = field(default_factory=Progress)

    def fit(self, role: str, fits: Iterable[Fit], count: int) -> list[FittedSample]:
        """Run `count` fits as one stage. `role` names them in progress reports."""
        stage = self.progress.child(f"{role}s" if role.isalpha() else role, count)
        tasks = [stage.child(role) for _ in range(count)]
        titles = [f"{role} {number + 1}/{count}" for number in range(count)]
        if self.is_parallel(count):
            fits = (fit.with_own_callbacks() for fit in fits)
        # Callbacks hear that a trial runs, but not the steps inside it.
        shared = repeat(role in ("member", "pilot"), count)
        with stage.running():
            return self.map(_run, zip(fits, titles, tasks, shared, strict=True), count)

    def is_parallel(self, count: int) -> bool:
        """Tell whether so many calls would go to joblib."""
        return count > 1 and effective_n_jobs(self.n_jobs) > 1

    def map(
        self,
        function: Callable[..., T],
        arguments: Iterable[tuple[object, ...]],
        count: int,
    ) -> list[T]:
        """Call `function` with each of `count` tuples of arguments."""
        if not self.is_parallel(count):
            return [function(*each) for each in arguments]
        return Parallel(self.n_jobs)(delayed(function)(*each) for each in arguments)

    def score(
        self, function: Callable[[Table], Floats], X: Table, rows: Ints
    ) -> Floats:
        """Apply a function to chosen rows, a chunk at a time."""
        count = -(-len(rows) // chunk_size(X))
        return np.concatenate(self.map(function, zip(chunks(X, rows)), count))


def _run(fit: Fit, title: str, task: Progress, is_shared: bool) -> FittedSample:
    job, start = fit.job, time.perf_counter()
    listener = task if is_shared else Progress()
    with listener.shared_with(job.estimator), task.running(X=job.X, y=job.y):
        fitted = fit.run()
    seconds = time.perf_counter() - start
    task.log(f"fitted {title} on {len(job.y):,} rows in {seconds:.2f} s")
    return fitted
