"""The methods of sampling, and the choice of one for a base and a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from .._core.draws import Randomness
from .._data.data import Data, Subset
from .._data.gaps import missing_values_beyond
from .._data.levels import count_levels, level_codes
from .._data.rows import spread
from .._data.types import Ints
from .._samplers.external import ExternalSampler
from .._samplers.guided import GuidedSampler
from .._samplers.sample import Sample, Sampler
from .._samplers.steered import by_level
from .._wrapped import policy
from .._wrapped.adapter import Family
from .._wrapped.arguments import can_set_argument, takes_weights
from .._wrapped.base import Base
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.walk import transformers_of
from .learner import (
    OFFSETS,
    OFFSETS_AND_WEIGHTS,
    SHIFT,
    WEIGHTS,
    WEIGHTS_THEN_FORMULA,
    Learner,
)
from .options import Options
from .pilots import crossed_pilots, kept_pilots
from .risks import first_fit, row_losses, steered_by
from .workers import Workers

# Limits on the rows in a leaf are scaled down no further. Smaller leaves would hold
# single events, and so fit noise.
_SMALLEST_LEAF = 10
# A column has many levels if it has at least 100, with fewer than 10 events for each. A
# sample of a few rows for each event then leaves many of the levels nearly empty.
_MANY_LEVELS, _EVENTS_PER_LEVEL = 100, 10
# Rows that are added for each column whose missing values no event has. A tree learns
# where they go from a few; more would only lengthen the sample.
_ROWS_PER_GAP = 30


# What a draw favours: nothing, the rows that a pilot model finds hard, the levels that
# are rich in events, or the rows that a first logistic regression gets wrong.
Kind = Literal["uniform", "pilot", "level", "risk"]


@dataclass
class Method:
    """Draws samples for a learner. It remembers any pilots that it has fitted."""

    kind: Kind
    learner: Learner
    options: Options
    randomness: Randomness
    workers: Workers
    own_pilot: Learner | None = None  # the user's, which reads X as it was given
    levels: list[Ints] = field(default_factory=list)  # of each column, for "level"
    _samplers: dict[Subset, Sampler] = field(default_factory=dict)

    def draw(
        self, subsets: list[Subset], sizes: list[Ints], n_draws: int
    ) -> Iterable[Sample]:
        """Return `n_draws` samples for each subset in turn."""
        pairs, rng = list(zip(subsets, sizes, strict=True)), self.randomness.rng
        # A subset that is kept whole needs no pilot, nor any other guidance.
        wanted = {each: n * n_draws for each, n in pairs if (n < each.counts).any()}
        samplers = self.samplers(wanted) if wanted else {}
        draws = [
            (each, samplers.get(each, self.default).draw(each, size, n_draws, rng))
            for each, size in pairs
        ]
        return (self.complete(one, each) for each, drawn in draws for one in drawn)

    @cached_property
    def default(self) -> Sampler:
        """The sampler for any subset that `samplers` gives none for."""
        if isinstance(self.options.sampler, str):
            return self.learner.uniform
        return ExternalSampler(self.options.sampler, self.learner.data)

    def samplers(self, wanted: dict[Subset, Ints]) -> Mapping[Subset, Sampler]:
        """Return a sampler for each subset, given the rows wanted of each class."""
        if self.kind == "uniform":
            return {}
        if self.kind == "pilot" and self.learner.corrects_in_fit:
            return dict.fromkeys(wanted, self.shared)
        known = self._samplers
        new = {each: n for each, n in wanted.items() if each not in known}
        if self.kind != "pilot":
            known |= {each: self._steer(each) for each in new}
            # Only the latest is kept, since it holds a number for every row.
            self._samplers = {each: known[each] for each in list(wanted)[-1:]}
        elif new:
            pilot, uniform = self._pilot(), self.learner.uniform
            known |= kept_pilots(pilot, uniform, new, self.randomness, self.workers)
        return known

    def complete(self, sample: Sample, subset: Subset) -> Sample:
        """Add rows with the missing values and levels that a booster must have seen."""
        base = self.learner.base
        sample = replace(sample, has_hidden_beta=self.own_pilot is not None)
        if (sample.beta == 1).all() or not isinstance(self.options.sampler, str):
            return sample
        if not (base.adapter.offset_argument and can_set_argument(base.estimator)):
            return sample
        n_drawn = len(sample.rows)
        for rows in self._gaps:
            rows = rows[subset.codes[rows] < len(subset.counts)]
            # At a given size, the sample is the user's own choice, and gets the least.
            if len(rows) and (
                self.options.tolerance or not np.isin(rows, sample.rows).any()
            ):
                some = rows[spread(len(rows), _ROWS_PER_GAP)]
                sample = sample.including(some, subset.codes)
        sample = self.learner.with_every_level(sample, self.learner.whole)
        if len(sample.rows) > n_drawn:
            self.workers.progress.note(
                "Added a few rows with missing values or levels that a sample would "
                "lack, at weights that let each represent only itself."
            )
        return sample

    @cached_property
    def _gaps(self) -> list[Ints]:
        """For each column in which no event has a missing value, the rows that have."""
        data = self.learner.data
        events = np.flatnonzero(data.labels.codes == data.rare)
        return list(missing_values_beyond(data.X, events).values())

    @cached_property
    def shared(self) -> GuidedSampler:
        """The one sampler for all subsets, where prediction will need no pilot."""
        uniform, has_trials = self.learner.uniform, self.options.tolerance is not None
        return crossed_pilots(
            self._pilot(), uniform, has_trials, self.randomness, self.workers
        )

    def _pilot(self) -> Learner:
        """Return the user's pilot, or one like the base. Neither undoes sample_beta."""
        if self.own_pilot:
            return self.own_pilot
        base, data = self.learner.base, replace(self.learner.data, upstream=None)
        if not self.learner.corrects_in_fit:
            return Learner(base.as_pilot(shrink=False), data)
        base = base.as_trial().as_pilot(shrink=True)  # it is dropped after the draw
        if self.options.tolerance is not None:
            base = base.with_settings(base.adapter.depth_settings(policy.PILOT_DEPTH))
        return Learner(base, data)

    def _steer(self, subset: Subset) -> Sampler:
        data = self.learner.data
        if self.kind == "level":
            return by_level(self.levels, subset, data.population_weights)
        first = first_fit(self.learner, subset, self.randomness.rng, self.workers)
        return steered_by(first, row_losses(first, data), data)


def choose_method(
    options: Options, base: Base, data: Data
) -> tuple[Kind, Learner, list[Ints]]:
    """Return the method, its learner and any levels that steer its draws.

    At a given size the options alone decide. Under a tolerance, the method is the one
    that best imitates a fit on all rows.
    """
    in_fit = options.correct_in == "fit"
    learner = make_learner(base, data, in_fit)
    asked_for: Kind = "pilot" if options.sampler == "guided" else "uniform"
    if options.tolerance is None:
        return asked_for, learner, []
    learner, adapter = replace(learner, smallest_leaf=_SMALLEST_LEAF), base.adapter
    can_steer = (
        options.pilot is None
        and takes_weights(base.estimator)
        and can_set_argument(base.estimator)
    )
    if can_steer and _is_plain_glm(base, data):
        weights = WEIGHTS if in_fit else WEIGHTS_THEN_FORMULA
        return "risk", replace(learner, correction=weights), []
    columns = _category_columns(base, data) if can_steer else []
    learner = replace(learner, scales_weights=bool(columns) and base.is_adjustable)
    if levels := _many_levels(columns, data):
        if adapter.encodes_by_counts:
            # Favouring the levels that have events would leak the labels into those
            # counts, and a new level would look safe.
            return "uniform", learner, []
        if in_fit and not policy.overshoots_on_rare_events(adapter):
            learner = replace(learner, correction=WEIGHTS)
        if adapter.lists_levels:  # listing them can take half the time of a small fit
            learner = replace(learner, data=data.with_object_levels, smallest_leaf=1)
        return "level", replace(learner, scales_weights=True), levels
    # Weights bring a booster nearer to all rows, and so to their overconfidence too.
    will_calibrate = options.calibration and base.is_overconfident
    gains = policy.gains_from_weights(adapter) and not will_calibrate
    if learner.correction is OFFSETS and gains:
        learner = replace(learner, correction=OFFSETS_AND_WEIGHTS)
    return asked_for, learner, []


def make_learner(base: Base, data: Data, in_fit: bool) -> Learner:
    """Return a learner that corrects where it is asked to, if the base can do that."""
    if not in_fit and data.upstream is None:
        return Learner(base, data)
    if not (base.takes_offsets or takes_weights(base.estimator)):
        cause = "correct_in='fit'" if in_fit else "sample_beta"
        remedy = "give one beta for all rows to PriorCorrectedClassifier"
        remedy = "set correct_in='predict'" if in_fit else remedy
        raise ValueError(
            f"{cause} corrects in training, with offsets or sample_weight, and "
            f"{type(base.adapter.estimator).__name__} takes neither. Use an "
            f"estimator that takes weights, or {remedy}."
        )
    is_shifted = base.is_shifted_after_training(len(data.labels.classes))
    correction = SHIFT if is_shifted and base.adapter.steps_by_weight() else WEIGHTS
    correction = OFFSETS if base.takes_offsets else correction
    return Learner(base, data, correction if in_fit else None)


def _is_plain_glm(base: Base, data: Data) -> bool:
    """Tell whether the base minimises the log loss of the rows as they are weighted."""
    adapter = base.adapter
    return (
        adapter.family is Family.LINEAR
        and adapter.estimator is base.estimator
        and adapter.is_logistic()
        and not adapter.steps_by_weight()
        and not rebalancing_settings(base.estimator, data.labels.counts, data.mix)
    )


def _category_columns(base: Base, data: Data) -> list[int]:
    if transformers_of(base.estimator):  # the columns of X are not the classifier's
        return []
    return base.adapter.category_columns(data.X, base.final_arguments)


def _many_levels(columns: list[int], data: Data) -> list[Ints]:
    """Return the levels of these category columns, if one of them has many."""
    n_events = data.n_rows - data.labels.counts.max()
    many = max(_MANY_LEVELS, n_events / _EVENTS_PER_LEVEL)
    if not any(data.once(_count_levels, position) >= many for position in columns):
        return []
    return [data.once(_level_codes, position) for position in columns]


def _count_levels(data: Data, position: int) -> int:
    return count_levels(data.X, position)


def _level_codes(data: Data, position: int) -> Ints:
    return level_codes(data.X, position)
