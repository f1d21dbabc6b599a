"""The warning that probabilities may be off."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class CalibrationWarning(UserWarning):
    """Category of every warning that predicted probabilities may be off.

    Examples
    --------
    Make such warnings stop a training job:

    >>> import warnings
    >>> from undercal import CalibrationWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", CalibrationWarning)
    """


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide other libraries' warnings about a fit or a prediction that is only a check.

    The filter names their modules, so that even if threads leave it in place by
    accident, it can never hide a `CalibrationWarning`.
    """
    with warnings.catch_warnings():
        libraries = r"(sklearn|scipy|numpy|lightgbm|xgboost|catboost)(\.|$)"
        warnings.filterwarnings("ignore", module=libraries)
        yield


def warn(message: str) -> None:
    """Issue a `CalibrationWarning` that points at the caller's own line."""
    level, frame = 1, inspect.currentframe()
    libraries = "undercal.", "sklearn.", "contextlib"
    while frame and frame.f_globals.get("__name__", "").startswith(libraries):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, CalibrationWarning, stacklevel=level)
