"""Randomness, parallel work and progress, for one call to `fit`."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._data.rows import chunk_size, chunks
from .._data.types import Estimator, Floats, Ints, Seed, Table
from .._sample.draws import make_rng, new_seed
from .._warnings import Finding, warn
from .._wrapped.training import Job, Trained, train

T = TypeVar("T")

_logger = logging.getLogger("undercal")


@dataclass(frozen=True)
class Task:
    """A piece of work as scikit-learn's callbacks see it, if there are any."""

    context: Any = None
    owner: object = None

    def child(self, name: str, n_children: int | None = 0) -> "Task":
        """Return a task within this one."""
        if not self.context:
            return self
        return Task(self.context.subcontext(name, max_subtasks=n_children), self.owner)

    @contextmanager
    def running(self, fitted: bool = False, **data: object) -> Iterator[None]:
        """Report the start and the end. With `fitted`, the owner can then predict."""
        if self.context:
            self.context.call_on_fit_task_begin(estimator=self.owner, **data)
        yield
        if self.context:
            self.context.call_on_fit_task_end(
                estimator=self.owner,
                reconstruction_attributes={} if fitted else None,
                **data,
            )


class Runner:
    """Holds the random state, runs the fits through joblib, and reports progress.

    With ``reports=False`` it keeps findings to itself, as suits a fit that only serves
    a check.
    """

    def __init__(
        self,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        task: Task | None = None,
        reports: bool = True,
    ) -> None:
        self.rng = make_rng(random_state)
        self.repeatable = random_state is not None
        self.n_jobs, self.verbose, self.task = n_jobs, verbose, task or Task()
        self.reports = reports
        self.reported: set[Finding] = set()

    def seeds(self, count: int) -> list[int | None]:
        """Return seeds for the members, or None for each if the user gave no seed."""
        return [new_seed(self.rng) if self.repeatable else None for _ in range(count)]

    def train(self, role: str, jobs: Iterable[Job], count: int) -> list[Estimator]:
        """Run `count` jobs as one stage."""
        stage = self.task.child(f"{role}s" if role.isalpha() else role, count)
        tasks = [stage.child(role) for _ in range(count)]
        if count > 1 and effective_n_jobs(self.n_jobs) > 1:
            jobs = map(with_own_callbacks, jobs)
        # Callbacks hear that a trial runs, but not the steps inside it.
        shared = repeat(role in ("member", "pilot"), count)
        titles = [
            f"{role} {i + 1}/{count}" if self.verbose else "" for i in range(count)
        ]
        with stage.running():
            results = self.map(
                _run, zip(jobs, titles, tasks, shared, strict=True), count
            )
        for finding in (finding for each in results for finding in each.findings):
            self.report(finding)
        return [each.estimator for each in results]

    def map(
        self,
        function: Callable[..., T],
        arguments: Iterable[tuple[object, ...]],
        count: int,
    ) -> list[T]:
        """Call `function` `count` times; a single call stays in this process."""
        if count == 1 or effective_n_jobs(self.n_jobs) == 1:
            return [function(*each) for each in arguments]
        return Parallel(self.n_jobs)(delayed(function)(*each) for each in arguments)

    def score(
        self, function: Callable[[Table], Floats], X: Table, rows: Ints
    ) -> Floats:
        """Apply a function to chosen rows, a chunk at a time."""
        count = -(-len(rows) // chunk_size(X))
        return np.concatenate(self.map(function, zip(chunks(X, rows)), count))

    def log(self, message: str, *, announce: bool = False) -> None:
        """Print a line if `verbose` is set. With `announce`, tell the callbacks too."""
        _logger.info(message)
        if self.verbose:
            _print(message)
        if announce:
            with self.task.child(message, None).running():
                pass

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Drop the findings of some fits; the final fit will make its own."""
        reports, self.reports = self.reports, False
        try:
            yield
        finally:
            self.reports = reports

    def report(self, finding: Finding) -> None:
        """Log what was inferred, and warn if it is unclear. Repeats are dropped."""
        if self.reports and finding not in self.reported:
            self.reported.add(finding)
            self.log(finding.statement)
            if finding.is_unclear:
                warn(finding.statement)


def _run(job: Job, title: str, task: Task, is_shared: bool) -> Trained:
    start = time.perf_counter()
    shares_callbacks = (
        is_shared and task.context and hasattr(job.estimator, "set_callbacks")
    )
    with (
        task.context.propagate_callback_context(job.estimator)
        if shares_callbacks
        else nullcontext(),
        task.running(X=job.X, y=job.y),
    ):
        trained = train(job)
    if title:
        seconds = time.perf_counter() - start
        _print(f"fitted {title} on {len(job.y):,} rows in {seconds:.2f} s")
    return trained


def with_own_callbacks(job: Job) -> Job:
    """Copy the callbacks, or threads would share state such as the best round."""
    own = {
        key: deepcopy(value)
        for key, value in job.params.items()
        if key.endswith("callbacks") or _is_list_of_callables(value)
    }
    return replace(job, params=job.params | own)


def _is_list_of_callables(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and callable(value[0])


def _print(message: str) -> None:
    print(f"[undercal] {message}", flush=True)
