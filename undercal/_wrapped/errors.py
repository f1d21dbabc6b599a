"""Tell the errors of the user's estimator from our own.

Every call into the user's code goes through `call`, which marks what it raises. Only a
marked error is ever caught, so a bug of ours cannot pass for a failed fit.
"""

from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

from .._warnings import CalibrationWarning

T = TypeVar("T")
Error = TypeVar("Error", bound=Exception)

_MARK = "undercal_blames_the_estimator"


def blamed(error: Error) -> Error:
    """Mark an error as the estimator's. It keeps its type, which callers may expect."""
    setattr(error, _MARK, True)
    return error


def call(method: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """Call a method of the user's estimator."""
    try:
        return method(*arguments, **keywords)
    except CalibrationWarning:  # the user has made it an error, to stop the fit
        raise
    except Exception as error:
        blamed(error)
        raise


class Attempt:
    """A context that ends early at an error of the estimator, and keeps that error."""

    error: BaseException | None = None

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if hasattr(error, _MARK):
            self.error = error
        return self.error is not None
