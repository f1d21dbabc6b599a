"""Let the folds choose the settings that suit a sample, before the base is fitted.

They choose a booster's rounds, and between the user's limits on rows and smaller ones.
The user may have meant a limit for the sample or for the table, so it is not guessed.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from .._data import Arguments
from .._data.containers import typed_categories
from .._training.sample import Sample
from .._training.trainer import Trainer
from .._wrapped.traits import search_grids
from .folds import FoldSamples, HeldOutTest, fit_folds, score_test
from .holdout import Holdout
from .rounds import calibrated_skill, choose_rounds

_LARGE_LIMIT = 0.03  # of the sample; a larger leaf can hide a rare flag or a level


def choose_settings(
    trainer: Trainer, holdout: Holdout, samples: list[Sample]
) -> HeldOutTest | None:
    """Return the test of the best settings, or None if there is nothing to choose.

    A search in the base is slow, so its own estimator is tried in place of it. The test
    then has no scores, since those must come from the search's winner.
    """
    limits = smaller_limits(trainer, len(samples[0].rows))
    if not (limits or trainer.base.has_rounds_to_choose):
        return None
    grids = search_grids(trainer.base.estimator)
    trainer = trainer.with_settings({name: {} for name in grids})
    tests, start = [], deepcopy(holdout.rng.bit_generator.state)
    for settings in [{}, limits] if limits else [{}]:
        holdout.rng.bit_generator.state = start  # so that both score the same rows
        test = _test(trainer.with_settings(settings), holdout, samples)
        tests.append(replace(test, settings=settings | test.settings))
    best = max(tests, key=_skill) if limits else tests[0]
    return HeldOutTest(None, settings=best.settings) if grids else best


def _skill(test: HeldOutTest) -> float:
    return calibrated_skill(test.scores) if test.scores else -np.inf


def smaller_limits(trainer: Trainer, n_rows: int) -> Arguments:
    """Return limits that are scaled to a sample of so many rows, if any is large."""
    base, data = trainer.base, trainer.data
    # A tolerance scales every limit.
    if trainer.plan.tolerance is not None or n_rows >= data.n_rows:
        return {}
    has_levels = bool(typed_categories(data.X)) or (
        base.adapter.estimator is base.estimator
        and bool(base.adapter.category_columns(data.X, base.final_arguments))
    )
    limits = base.smaller_limits(n_rows, n_rows / data.n_rows, _LARGE_LIMIT, has_levels)
    searched = repr(search_grids(base.estimator))  # a search sets its own limits
    return {k: n for k, n in limits.items() if k.rpartition("__")[2] not in searched}


def _test(trainer: Trainer, holdout: Holdout, samples: list[Sample]) -> HeldOutTest:
    schedule = trainer.base.adapter.schedule()
    if schedule and trainer.base.has_rounds_to_choose:
        return choose_rounds(trainer, holdout, samples, schedule)
    folds, error = fit_folds(trainer, holdout, samples, FoldSamples.fit, {})
    return score_test(trainer, holdout, folds, error)
