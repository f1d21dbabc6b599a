"""Run fits through joblib, and report their progress to the user."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._data.rows import chunk_size, chunks
from .._data.types import Floats, Ints, Table
from .fit import Fit, Fitted

T = TypeVar("T")

_logger = logging.getLogger("undercal")


@dataclass(frozen=True)
class Progress:
    """One task of a fit. ``Progress()`` prints nothing, and has no callbacks."""

    verbose: int = 0
    context: Any = None  # the context of scikit-learn's callbacks, if there are any
    owner: object = None  # the estimator that has the callbacks
    notes: list[str] = field(default_factory=list)  # for `report_`

    def child(self, name: str, n_children: int | None = 0) -> "Progress":
        """Return a task within this one."""
        if not self.context:
            return self
        context = self.context.subcontext(name, max_subtasks=n_children)
        return replace(self, context=context)

    @contextmanager
    def running(
        self, fitted: bool = False, inner: object = None, **data: object
    ) -> Iterator[None]:
        """Tell the callbacks of the start and the end of this task.

        `fitted` says that the owner can predict at the end. The callbacks also hear the
        steps inside the `fit` of an `inner` estimator.
        """
        if not self.context:
            yield
            return
        share = self.context.propagate_callback_context
        with share(inner) if hasattr(inner, "set_callbacks") else nullcontext():
            self.context.call_on_fit_task_begin(estimator=self.owner, **data)
            yield
            self.context.call_on_fit_task_end(
                estimator=self.owner,
                reconstruction_attributes={} if fitted else None,
                **data,
            )

    def log(self, message: str) -> None:
        """Log a line, and print it if `verbose` is set."""
        _logger.info(message)
        if self.verbose:
            print(f"[undercal] {message}", flush=True)

    def announce(self, message: str) -> None:
        """Log a decision, and tell the callbacks of it."""
        self.log(message)
        self.notes.append(f"{message[0].upper()}{message[1:]}.")
        with self.child(message, None).running():
            pass

    def note(self, sentence: str) -> None:
        """Log something that the report should say too. Repeats are dropped."""
        if sentence not in self.notes:
            self.notes.append(sentence)
            self.log(sentence)


@dataclass(frozen=True)
class Workers:
    """Runs work, and reports it. ``Workers()`` is silent, and stays in this process."""

    n_jobs: int | None = 1
    progress: Progress = field(default_factory=Progress)

    def fit(self, role: str, fits: Iterable[Fit], count: int) -> list[Fitted]:
        """Run `count` fits as one stage. `role` names them in progress reports."""
        stage = self.progress.child(f"{role}s" if role.isalpha() else role, count)
        tasks = [stage.child(role) for _ in range(count)]
        titles = [f"{role} {number + 1}/{count}" for number in range(count)]
        if count > 1 and effective_n_jobs(self.n_jobs) > 1:
            fits = (fit.with_own_callbacks() for fit in fits)
        # Callbacks hear that a trial runs, but not the steps inside it.
        shared = repeat(role in ("member", "pilot"), count)
        with stage.running():
            return self.map(_run, zip(fits, titles, tasks, shared, strict=True), count)

    def map(
        self,
        function: Callable[..., T],
        arguments: Iterable[tuple[object, ...]],
        count: int,
    ) -> list[T]:
        """Call `function` with each of `count` tuples of arguments."""
        if count < 2 or effective_n_jobs(self.n_jobs) == 1:
            return [function(*each) for each in arguments]
        return Parallel(self.n_jobs)(delayed(function)(*each) for each in arguments)

    def score(
        self, function: Callable[[Table], Floats], X: Table, rows: Ints
    ) -> Floats:
        """Apply a function to chosen rows, a chunk at a time."""
        count = -(-len(rows) // chunk_size(X))
        return np.concatenate(self.map(function, zip(chunks(X, rows)), count))


def _run(fit: Fit, title: str, task: Progress, is_shared: bool) -> Fitted:
    start = time.perf_counter()
    with task.running(inner=fit.estimator if is_shared else None, X=fit.X, y=fit.y):
        fitted = fit.run()
    seconds = time.perf_counter() - start
    task.log(f"fitted {title} on {len(fit.y):,} rows in {seconds:.2f} s")
    return fitted
