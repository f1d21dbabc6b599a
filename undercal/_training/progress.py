"""Run work through joblib, and report its progress to the user."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

T = TypeVar("T")

_logger = logging.getLogger("undercal")


@dataclass(frozen=True)
class Progress:
    """One task of a fit. ``Progress()`` is silent, and stays in this process."""

    verbose: int = 0
    n_jobs: int | None = 1
    context: Any = None  # the context of scikit-learn's callbacks, if there are any
    owner: object = None  # the estimator that has the callbacks
    notes: list[str] = field(default_factory=list)  # for `report_`

    def map(self, function: Callable[..., T], arguments: Iterable[Any]) -> list[T]:
        """Call `function` with each tuple of arguments.

        They are made here, since joblib's own thread lacks the user's configuration,
        and a few at a time, to bound the memory.
        """
        arguments, results = iter(arguments), []
        n_jobs = effective_n_jobs(self.n_jobs)
        while batch := list(islice(arguments, 4 * n_jobs if n_jobs > 1 else 1)):
            if len(batch) == 1:
                results.append(function(*batch.pop()))
            else:
                tasks = (delayed(function)(*each) for each in batch)
                results += Parallel(self.n_jobs)(tasks)
        return results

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
        """Log a decision, and tell the report and the callbacks of it."""
        self.log(message)
        self.notes.append(f"{message[0].upper()}{message[1:]}.")
        with self.child(message, None).running():
            pass

    def note(self, sentence: str) -> None:
        """Log something that the report should say too. Repeats are dropped."""
        if sentence not in self.notes:
            self.notes.append(sentence)
            self.log(sentence)
