"""Continue boosting from an earlier model, which may have seen other class shares."""

import numpy as np

from .._core.logistic import fit_intercepts
from .._data.rows import count_rows, spread, take_rows
from .._data.types import Estimator, Floats, Ints, Table
from .._warnings import Finding
from .adapter import Adapter
from .scores import as_logs
from .transformers import apply_transformers

# The new trees soon make up a gap in log-odds below this (a factor of 1.5), so such a
# model is continued as it is. A larger gap would use up many of their rounds.
_TOLERATED_GAP = 0.4
# The gap must also be this many standard errors, or a day with few events would move
# a model that is right.
_STANDARD_ERRORS = 4
# Rows on which joined trees are compared with their two halves. A mismatch of columns
# or categories shows in most rows.
_ROWS_COMPARED = 500


def measure_shift(
    logs: Floats, codes: Ints, weights: Floats
) -> tuple[Floats, list[Finding]]:
    """Return what to add to an earlier model's log-odds, for them to suit these rows.

    It is zero unless the model's predicted number of events is clearly wrong, as it is
    if the model was trained at another keep rate.
    """
    intercepts = fit_intercepts(logs, codes, weights)
    gap, n_events = np.ptp(intercepts), np.bincount(codes).min()
    error = 1 / np.sqrt(n_events)
    seen = f"The earlier model's odds are off by a factor of {np.exp(gap):.2g} here"
    if gap > max(_TOLERATED_GAP, _STANDARD_ERRORS * error):
        return intercepts, [Finding(f"{seen}, so its intercept is moved to match.")]
    if gap > _TOLERATED_GAP + 2 * error:
        message = (
            f"{seen}, but {n_events} events are too few to be sure, so it is continued "
            "as it is. If it was trained at another beta, the probabilities will be "
            "off. Use correct_in='fit' for both models, or continue on more rows."
        )
        return 0 * intercepts, [Finding(message, is_unclear=True)]
    return 0 * intercepts, [Finding(f"{seen}, so it is continued as it is.")]


def join_trees(
    adapter: Adapter, earlier: object, X: Table, transformers: list[Estimator]
) -> None:
    """Put the earlier model's trees in front of the new ones, and verify the result."""
    X = take_rows(X, spread(count_rows(X) or 0, _ROWS_COMPARED))
    X = apply_transformers(transformers, X)
    apart = as_logs(adapter.raw_scores(X)) + as_logs(adapter.earlier_scores(earlier, X))
    adapter.prepend(earlier)
    if not np.allclose(as_logs(adapter.raw_scores(X)), apart, atol=1e-3):
        raise ValueError(
            f"The trees of {adapter.resume_argument} score these rows differently once "
            "they are joined to the new ones. Give X the same columns, and the same "
            "categories in the same order, as the earlier model had."
        )
