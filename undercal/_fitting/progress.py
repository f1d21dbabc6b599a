"""Tell the user how a fit is going: by printing, logging, warnings and callbacks."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from .._data.types import Estimator
from .._warnings import Finding, warn

_logger = logging.getLogger("undercal")


@dataclass(frozen=True)
class Progress:
    """One task of a fit. ``Progress()`` prints nothing, and has no callbacks."""

    verbose: int = 0
    context: Any = None  # that of scikit-learn's callbacks, if there are any
    owner: object = None  # the estimator that has the callbacks
    reported: set[Finding] = field(default_factory=set)

    def child(self, name: str, n_children: int | None = 0) -> "Progress":
        """Return a task within this one."""
        if not self.context:
            return self
        context = self.context.subcontext(name, max_subtasks=n_children)
        return replace(self, context=context)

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

    def shared_with(self, estimator: Estimator) -> AbstractContextManager[object]:
        """Let the callbacks hear the steps inside an estimator's own `fit` too."""
        if self.context and hasattr(estimator, "set_callbacks"):
            return self.context.propagate_callback_context(estimator)
        return nullcontext()

    def log(self, message: str) -> None:
        """Log a line, and print it if `verbose` is set."""
        _logger.info(message)
        if self.verbose:
            print(f"[undercal] {message}", flush=True)

    def announce(self, message: str) -> None:
        """Log a decision, and tell the callbacks of it."""
        self.log(message)
        with self.child(message, None).running():
            pass

    def report(self, findings: Iterable[Finding]) -> None:
        """Log what was inferred, and warn if it is unclear. Repeats are dropped."""
        for finding in findings:
            if finding not in self.reported:
                self.reported.add(finding)
                self.log(finding.statement)
                if finding.is_unclear:
                    warn(finding.statement)
