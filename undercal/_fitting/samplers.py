"""Turn the `sampler` and `pilot` options into samplers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from .._data.data import Data
from .._data.gaps import find_gaps
from .._data.labels import rarest
from .._data.types import Arguments, Ints
from .._sample.draws import sorted_unique
from .._sample.external import ExternalSampler
from .._sample.sample import Sample, Sampler, Subset
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.base import given_weights, inspect_base
from .._wrapped.traits import fresh_copy
from .cautions import warn_of_constraints
from .learner import Learner
from .options import Options
from .pilots import crossed_pilots, kept_pilots
from .runner import Runner
from .transformed import read_transformed

# Rows that are added for each column whose missing values no event has. A tree learns
# where they go from a few; more would only lengthen the sample.
_ROWS_PER_GAP = 30


class Samplers:
    """Draws from any subset of the rows, and fits each pilot when first needed."""

    def __init__(
        self,
        options: Options,
        learner: Learner,
        pilot_params: Arguments | None,
        runner: Runner,
    ) -> None:
        self.learner, self.runner = learner, runner
        self.default: Sampler = learner.uniform
        if not isinstance(options.sampler, str):
            self.default = ExternalSampler(options.sampler, learner.data)
        self.pilot = (
            _pilot(options, learner, pilot_params)
            if options.sampler == "guided"
            else None
        )
        self.guided: dict[Subset, Sampler] = {}
        self.shared: Sampler | None = None

    def draw(
        self, subsets: list[Subset], sizes: list[Ints], n_draws: int
    ) -> Iterable[Sample]:
        """Return `n_draws` samples for each subset in turn."""
        # A subset that keeps all of its rows needs no guide.
        downsampled = [
            (subset, size * n_draws)
            for subset, size in zip(subsets, sizes, strict=True)
            if (size < subset.counts).any() and subset not in self.guided
        ]
        if self.pilot and downsampled:
            self._fit_pilots(self.pilot, *map(list, zip(*downsampled, strict=True)))
        samplers = [self.guided.get(subset, self.default) for subset in subsets]
        samples = chain.from_iterable(
            [
                sampler.draw(subset, size, n_draws, self.runner.rng)
                for sampler, subset, size in zip(samplers, subsets, sizes, strict=True)
            ]
        )

        return map(
            self._with_rare_kinds,
            samples,
            (each for each in subsets for _ in range(n_draws)),
        )

    def _with_rare_kinds(self, sample: Sample, subset: Subset) -> Sample:
        """Add those of the `rare_kinds` that the subset has, if any row was dropped."""
        if (sample.shares == 1).all() or not len(self.rare_kinds):
            return sample
        rows = self.rare_kinds[subset.codes[self.rare_kinds] < len(subset.counts)]
        return sample.including(rows, subset.codes)

    @cached_property
    def rare_kinds(self) -> Ints:
        """Majority rows with missing values or categories that no event has.

        A booster misreads such rows unless it has seen some. They are added only where
        the size of the sample is not the user's own choice.
        """
        learner, labels = self.learner, self.learner.data.labels
        if not (learner.imitates_all_rows and learner.uses_offsets):
            return np.empty(0, dtype=np.intp)
        events = np.flatnonzero(labels.codes == rarest(labels.counts))
        gaps = find_gaps(learner.data.X, events, most_missing=_ROWS_PER_GAP)
        return sorted_unique(np.concatenate([events[:0], *gaps.values()]))

    def _fit_pilots(
        self, pilot: Learner, subsets: list[Subset], wanted: list[Ints]
    ) -> None:
        uniform, runner = self.learner.uniform, self.runner
        fitted: list[Sampler]
        if self.learner.corrects_in_fit:
            self.shared = self.shared or crossed_pilots(
                pilot, uniform, runner, self.learner.imitates_all_rows
            )
            fitted = [self.shared] * len(subsets)
        else:
            fitted = [*kept_pilots(pilot, uniform, subsets, wanted, runner)]
        self.guided.update(zip(subsets, fitted, strict=True))


def _pilot(options: Options, learner: Learner, params: Arguments | None) -> Learner:
    """Return the pilot's learner, which does not undo upstream downsampling."""
    data = replace(learner.data, upstream=None)
    if options.pilot is None:
        # A pilot that is dropped after the draw is as private as a trial.
        base = learner.base.as_trial() if learner.corrects_in_fit else learner.base
        return Learner(
            base.as_pilot(shrink=learner.corrects_in_fit), data, is_pilot=True
        )
    if not learner.corrects_in_fit:
        warn_of_constraints(learner.base, options.pilot)
    pilot = fresh_copy(options.pilot)
    if params is None:
        params = {}
        if data.weights is not None and takes_weights(pilot) and not routing_enabled():
            set_argument(pilot, params, "sample_weight", data.weights)
    weights = given_weights(pilot, params, data.n_rows)
    data = Data(data.X, data.labels, weights)
    base = read_transformed(
        inspect_base(pilot, params, data), data, Runner(reports=False)
    )
    return Learner(base, data, is_pilot=True)
