"""Turn a task into a trainer: fit any transformers on all rows, and follow the plan."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import cast

from .._data import Estimator, Ints
from .._data.containers import level_codes
from .._data.table import Data
from .._model.records import Member
from .._numerics.draws import new_seed
from .._wrapped.clones import seeded_copy
from .._wrapped.traits import is_pairwise, learns_vocabulary
from .._wrapped.transformers import fit_transformers, removable_wrappers
from .._wrapped.wrappers import transformers_of
from .external import is_random_sampler, resample
from .first_fit import draw_by_first_fit
from .guided import GuidedSampler
from .levels import draw_by_level
from .plan import Options, Plan, choose_plan
from .sample import Sample, Sampler
from .trainer import Task, Trainer

# A Pipeline's fitted transformers, and the table as it comes out of them.
Transformed = tuple[list[Estimator], Data]


def make_trainer(task: Task, transformed: Transformed | None = None) -> Trainer:
    """Return the trainer for a task, whose table may be `transformed` already."""
    base, (steps, data) = task.base, transformed or transform_table(task)
    is_split = _trains_classifier_alone(base.estimator, task.options)
    base = base.strip_transformers(steps) if is_split else base
    plan = choose_plan(base, data, task.options)
    trainer = Trainer(plan, base, data, task.rng, task.progress)
    trainer = replace(trainer, sampler=_sampler_for(trainer, task.pilot))
    if not is_split:
        return trainer
    return replace(trainer, pipeline=task.base.estimator, steps=steps, task=task)


def refit_on_rows(trainer: Trainer, rows: Ints, is_quiet: bool) -> Trainer:
    """Return a trainer for only these rows, whose transformers have seen no others."""
    assert trainer.task is not None
    task = trainer.task.take(rows)
    task = replace(task, base=task.base.silenced()) if is_quiet else task
    return make_trainer(task).with_settings(trainer.settings)


def transform_table(task: Task) -> Transformed:
    """Fit any transformers that are to learn from all rows, and apply them."""
    base, data, options = task.base, task.data, task.options
    if not (
        transformers_of(base.estimator)
        and _trains_classifier_alone(base.estimator, options)
    ):
        return [], data
    # From a copy, so that the draws are the same with the transformers outside.
    seed = new_seed(deepcopy(task.rng)) if options.is_seeded else None
    path = removable_wrappers(seeded_copy(base.estimator, seed))
    steps, X = fit_transformers(path, data.X, data.labels.as_given(), base.params)
    return steps, replace(data, X=X)


def _trains_classifier_alone(estimator: Estimator, options: Options) -> bool:
    """Tell whether the classifier is taken out of its Pipeline or threshold."""
    sampler = options.sampler
    if sampler is None or len(removable_wrappers(estimator)) == 1:
        return False
    # A pilot that is part of each prediction must read the same X as the base.
    keeps_pilot = options.has_own_pilot and options.correct_in == "predict"
    if keeps_pilot or is_pairwise(estimator):
        return False
    if options.tolerance is not None or not transformers_of(estimator):
        return True
    # A sample lacks levels and words, or has too few rows of them. But a sampler that
    # reads the features must get them as they are.
    ignores_features = isinstance(sampler, str) or is_random_sampler(sampler)
    return ignores_features and learns_vocabulary(estimator)


def _sampler_for(trainer: Trainer, own_pilot: Task | None) -> Sampler | None:
    """Return what draws as the plan says. None stands for the uniform draw."""
    plan, data = trainer.plan, trainer.data
    if plan.draw == "external":
        return partial(resample, cast(Estimator, plan.sampler), data)
    if plan.draw == "risk":
        return partial(draw_by_first_fit, trainer)
    if plan.draw == "level":
        levels = [data.cached(level_codes, each) for each in plan.level_columns]
        return partial(draw_by_level, data, levels)
    if plan.draw == "uniform":
        return None
    if own_pilot:
        base, table = own_pilot.base, own_pilot.data
    else:  # undercal's own pilot is like the base, and small unless it is kept
        base, table = trainer.base.without([trainer.base.adapter.resume_argument]), data
        base = base.as_small_pilot() if plan.corrects_in_fit else base
    # A pilot undoes no downsampling.
    plain, table = Plan(is_seeded=plan.is_seeded), replace(table, upstream=None)
    fit = partial(
        _fit_pilots, Trainer(plain, base, table, trainer.rng, trainer.progress)
    )
    return GuidedSampler(data, fit, not plan.corrects_in_fit, trainer.progress)


def _fit_pilots(pilot: Trainer, samples: list[Sample]) -> list[Member]:
    samples = [pilot.with_every_level(sample) for sample in samples]
    if pilot.data.weights is None:  # a pilot without weights needs no factors for them
        samples = [replace(sample, weight_factors=None) for sample in samples]
    return [each.model.member for each in pilot.fit(samples, len(samples), "pilot")]
