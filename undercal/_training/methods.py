"""Choose how to draw and how to correct, for a base and a table.

At a given size the options alone decide. Under a tolerance, the method is the one that
best imitates a fit on all rows.
"""

from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._core.draws import strata_of
from .._correction import normalise
from .._data import Arguments, Estimator, Floats, Ints, Rng
from .._data.containers import blocks, level_codes
from .._data.table import Data, Subset
from .._model.plain import slope_and_shift
from .._model.records import Member
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.calls import read_margins
from .._wrapped.traits import (
    fresh_copy,
    is_pairwise,
    learns_vocabulary,
    rebalancing_settings,
    seeded_copy,
)
from .._wrapped.transformers import fit_transformers, shell_of
from .._wrapped.wrappers import transformers_of
from .base import open_base
from .guided import GuidedSampler
from .job import Fitted
from .sample import Sample, Sampler, draw_samples, is_random_sampler, resample
from .trainer import Trainer

# A column has many levels if it has at least 100, with fewer than 10 events for each. A
# sample of a few rows for each event then leaves many of the levels nearly empty.
_MANY_LEVELS, _EVENTS_PER_LEVEL = 100, 10
# A level's event rate is smoothed as if it had this many more events, at the overall
# rate. More would treat a level with a single event like one with none.
_PRIOR_EVENTS = 0.3
SMALLEST_FIT = 500  # rows of a class; fewer would save no time, and tell little


def prepare(opened: Trainer, table: tuple[list[Any], Data] | None = None) -> Trainer:
    """Complete a trainer that has only the user's base, table and options.

    `table` is the result of `transform`, if another trainer has that already.
    """
    new = copy(opened)
    new.steps, new.data = table or transform(opened)
    if _unwraps(opened):
        new.pipeline, new.base = opened.base.estimator, opened.base.behind(new.steps)
        new.within = partial(_within, opened)
    if new.in_fit or new.data.upstream is not None:
        _choose_correction(new)
    if new.kind == "external":
        new.sampler = partial(resample, opened.sampler, new.data)
        new.is_random = is_random_sampler(opened.sampler)
    elif new.tolerance is not None:
        _imitate_all_rows(new)
    if new.kind == "pilot":
        # undercal's own pilot is like the base, and small unless it is kept.
        base = new.base.without([new.base.adapter.resume_argument])
        pilot = new.pilot or new.for_pilot(
            base.as_small_pilot() if new.in_fit else base
        )
        fit_pilots = partial(_fit_pilots, pilot)
        new.sampler = GuidedSampler(new.data, fit_pilots, not new.in_fit, new.progress)
    return new


def transform(opened: Trainer) -> tuple[list[Estimator], Data]:
    """Return any transformers that learn from all rows, fitted, and their output."""
    base, data = opened.base, opened.data
    if not (_unwraps(opened) and transformers_of(base.estimator)):
        return [], data
    # From a copy, so that the draws are the same with the transformers outside.
    seed = replace(opened, rng=deepcopy(opened.rng)).seed()
    path = shell_of(seeded_copy(base.estimator, seed))
    y = data.labels.as_given()
    steps, X = fit_transformers(path, data.X, y, base.params)
    return steps, replace(data, X=X)


def open_pilot(pilot: Estimator, params: Arguments | None, trainer: Trainer) -> Trainer:
    """Return a trainer for the user's pilot."""
    pilot, data = fresh_copy(pilot), trainer.data
    if params is None:
        params = {}
        if data.weights is not None and takes_weights(pilot) and not routing_enabled():
            set_argument(pilot, params, "sample_weight", data.weights)
    base, data = open_base(pilot, params, data)
    return replace(trainer, data=data).for_pilot(base)


def _unwraps(opened: Trainer) -> bool:
    """Tell whether the classifier is taken out of its Pipeline or threshold."""
    # A pilot that is part of each prediction must read the same X as the base.
    estimator, keeps_pilot = opened.base.estimator, opened.pilot and not opened.in_fit
    if len(shell_of(estimator)) == 1 or keeps_pilot or is_pairwise(estimator):
        return False
    if opened.tolerance is not None:
        return True
    # A sample lacks levels and words, or has too few rows of them. But a sampler that
    # reads the features must get them as they are.
    reads_features = opened.kind == "external" and not is_random_sampler(opened.sampler)
    return opened.draws_rows and not reads_features and learns_vocabulary(estimator)


def _within(opened: Trainer, rows: Ints, is_quiet: bool) -> Trainer:
    def take(each: Trainer) -> Trainer:
        return replace(each, base=each.base.take(rows), data=each.data.take(rows))

    part = take(opened.for_trials() if is_quiet else opened)
    return prepare(replace(part, pilot=opened.pilot and take(opened.pilot)))


def _choose_correction(trainer: Trainer) -> None:
    base, in_fit = trainer.base, trainer.in_fit
    if not (base.takes_offsets or takes_weights(base.estimator)):
        cause = "correct_in='fit'" if in_fit else "sample_beta"
        remedy = "give one beta for all rows to PriorCorrectedClassifier"
        remedy = "set correct_in='predict'" if in_fit else remedy
        raise ValueError(
            f"{cause} corrects in training, with offsets or sample_weight, and "
            f"{type(base.adapter.estimator).__name__} takes neither. Use an "
            f"estimator that takes weights, or {remedy}."
        )
    # An offset is valid only for a keep rate that tells no more about the label than
    # the base's features do. That holds for a constant, and for undercal's own pilot.
    if in_fit and (base.takes_offsets or base.can_move_earlier_model):
        is_valid = base.takes_offsets and not trainer.pilot
        trainer.by_offsets = "all" if is_valid else "constant"
    elif in_fit:  # large weights would derail a base that steps by them
        is_shifted = base.is_shifted_after_training(len(trainer.data.prior))
        is_shifted &= base.adapter.steps_by_weight()
        trainer.by_offsets = "constant" if is_shifted else "none"


def _imitate_all_rows(trainer: Trainer) -> None:
    """Steer the draw where a cheap look at all rows shows what a sample would lack."""
    base, data, adapter = trainer.base, trainer.data, trainer.base.adapter
    may_steer = base.takes_weights and trainer.pilot is None
    is_bare_glm = adapter.is_solved and adapter.estimator is base.estimator
    if may_steer and is_bare_glm and adapter.is_logistic():
        if not rebalancing_settings(base.estimator, data.labels, data.mix):
            trainer.kind, trainer.by_offsets = "risk", "none"
            trainer.sampler = partial(draw_by_first_fit, replace(trainer, within=None))
        return
    levels = []
    if may_steer and not transformers_of(base.estimator):
        columns = adapter.category_columns(data.X, base.final_arguments)
        levels = [data.once(level_codes, position) for position in columns]
    trainer.scales_weights = bool(levels) and base.is_adjustable
    many = max(_MANY_LEVELS, (data.n_rows - data.counts.max()) / _EVENTS_PER_LEVEL)
    if all(int(each.max()) + 1 < many for each in levels):
        if trainer.overfits:
            # Weights or smaller leaves would only add to its overconfidence.
            trainer.smallest_leaf *= 2
        elif trainer.by_offsets == "all" and not adapter.overshoots:
            trainer.by_offsets = "all" if adapter.scales_penalty_by_weight else "most"
    elif adapter.encodes_by_counts:
        # Favouring the levels that have events would leak the labels into those
        # counts, and a new level would look safe.
        trainer.kind = "uniform"
    else:
        trainer.kind, trainer.sampler = "level", partial(draw_by_level, data, levels)
        trainer.scales_weights = True
        if trainer.in_fit and not adapter.overshoots:
            trainer.by_offsets = "none"
        if adapter.drops_rare_levels:
            trainer.smallest_leaf = 1


def draw_by_level(
    data: Data, columns: list[Ints], subset: Subset, sizes: Ints, n_draws: int, rng: Rng
) -> list[Sample]:
    """Favour the levels that are rich in events, by the counts of the subset alone.

    `columns` hold the level of each row. The chances depend on the labels, so offsets
    could not undo them.
    """
    inside, weights = subset.rows(), data.population_weights
    is_event = subset.codes[inside] != subset.counts.argmax()
    weights = np.ones(len(inside)) if weights is None else weights[inside]
    weights = weights / weights[is_event].mean()  # as the smoothing assumes
    rate, risks = is_event.sum() / weights.sum(), np.ones(data.n_rows)
    for levels in columns:
        own, n_levels = levels.take(inside), int(levels.max()) + 1
        n_rows = np.bincount(own, weights, n_levels)
        n_events = np.bincount(own[is_event], weights[is_event], n_levels)
        lifts = (n_events + _PRIOR_EVENTS) / (n_rows * rate + _PRIOR_EVENTS)
        risks *= np.sqrt(lifts).take(levels)
    strata = max(columns, key=np.max)
    return draw_samples(data, subset, sizes, n_draws, rng, risks, strata)


def _fit_pilots(pilot: Trainer, samples: list[Sample]) -> list[Member]:
    samples = [pilot.with_every_level(sample) for sample in samples]
    if pilot.data.weights is None:  # a pilot without weights needs no factors for them
        samples = [replace(sample, weight_factors=None) for sample in samples]
    return [each.model.member for each in pilot.fit(samples, len(samples), "pilot")]


def first_size(subset: Subset) -> int:
    """Return the most rows of any class that the first fit gets."""
    return 2 * max(subset.n_events, SMALLEST_FIT)


def first_fit(trainer: Trainer, subset: Subset) -> Fitted:
    """Fit on a small uniform sample, which the formula corrects to the whole table.

    It needs no large weights, which would derail a solver that starts far away.
    """
    data, sizes = trainer.data, np.minimum(subset.counts, first_size(subset))
    plain = replace(trainer.for_trials(), by_offsets=None, n_draws=1)
    with quiet_libraries():
        samples = draw_samples(data, subset, sizes, 1, trainer.rng)
        (fitted,) = plain.fit(samples, role="first fit")
    beta = samples[0].beta * data.totals(subset.codes) / data.population
    return replace(fitted, model=fitted.model.with_predictor(beta=beta))


def row_losses(fitted: Fitted, data: Data) -> Floats:
    """Return the log loss of every row of the table, in float32 to save memory."""
    codes, n_classes = data.codes, len(data.classes)
    _, shift = slope_and_shift(fitted.model)
    losses: Floats = np.empty(data.n_rows, np.float32)
    for rows, X in blocks(data.X):
        logs = read_margins(fitted.model.member.estimator, X, n_classes) + shift
        if n_classes == 2:  # several times faster than a softmax
            log_odds = logs[:, 1] - logs[:, 0]
            against = np.where(codes[rows] == 1, -log_odds, log_odds)
            losses[rows] = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            losses[rows] = -normalise(logs)[np.arange(len(logs)), codes[rows]]
    return losses


def steered_by(fitted: Fitted, losses: Floats, data: Data) -> Sampler:
    """Return a sampler that favours the rows which a fit got wrong."""
    risks, linear = -np.expm1(-losses), fitted.model.member.estimator
    shift = adapter_for(linear).to_scores(slope_and_shift(fitted.model)[1])
    start = linear.coef_, (linear.intercept_ + shift).astype(linear.coef_.dtype)
    draw = partial(draw_samples, data, risks=risks, strata=strata_of(risks))
    return lambda *arguments: [replace(each, start=start) for each in draw(*arguments)]


def draw_by_first_fit(
    trainer: Trainer, subset: Subset, *arguments: Any
) -> Iterable[Sample]:
    """Make a first fit on a subset, and let it steer the draw."""
    first, data = first_fit(trainer, subset), trainer.data
    return steered_by(first, row_losses(first, data), data)(subset, *arguments)
