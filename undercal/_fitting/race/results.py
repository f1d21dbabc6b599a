"""Turn the results of a race into `cv_results_`."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._data.compat import insert_error_scores, report_fit_failures
from ..._data.types import Arguments
from .candidates import Candidate
from .race import Race


def tabulate(
    race: Race, candidates: list[Candidate], format_results: Callable[..., Arguments]
) -> tuple[Arguments, list[str] | None]:
    """Return `cv_results_`, and the names of the metrics if there are several.

    scikit-learn's `format_results` lays it out. That expects every candidate on every
    fold, so each missing fold is filled in with the mean, and then blanked.
    """
    by_fold = [
        {
            fold: {
                "test_scores": result.scores,
                "fit_time": result.fit_time,
                "score_time": result.score_time,
                "fit_error": result.error,
            }
            for fold, result in each.results.items()
        }
        for each in candidates
    ]
    fits = [fit for own in by_fold for fit in own.values()]
    report_fit_failures(fits, race.track.judge.error_score)
    insert_error_scores(fits, race.track.judge.error_score)

    folds = range(len(race.splits))
    has_run = np.array([[fold in own for fold in folds] for own in by_fold])
    filled = [
        own.get(fold) or _mean_of(list(own.values()))
        for own in by_fold
        for fold in folds
    ]
    more = {
        "stage": [each.stage for each in candidates],
        "n_folds": has_run.sum(axis=1),
        "n_rows": [
            round(np.mean([result.n_rows for result in each.results.values()]))
            for each in candidates
        ],
    }
    table = format_results(
        [each.settings for each in candidates], len(folds), filled, more
    )

    scores = fits[0]["test_scores"]
    metrics = list(scores) if isinstance(scores, dict) else None
    for key in [key for key in table if key.startswith("std_")]:
        table[key] /= np.sqrt(has_run.mean(axis=1))  # the filling had no spread
    for metric in metrics or ["score"]:
        for fold in folds:
            table[f"split{fold}_test_{metric}"][~has_run[:, fold]] = np.nan
        standings = [race.standing(each, metric) for each in candidates]
        ordered = sorted(standings)
        ranks = [bisect_left(ordered, each) + 1 for each in standings]
        table[f"rank_test_{metric}"] = np.array(ranks, dtype=np.int32)
    return table, metrics


def _mean_of(values: list[Any]) -> Any:
    """Average numbers, or dicts of them key by key. Anything else becomes None."""
    if isinstance(values[0], dict):
        return {key: _mean_of([each[key] for each in values]) for key in values[0]}
    return (
        None
        if any(isinstance(each, str | None) for each in values)
        else np.mean(values)
    )
