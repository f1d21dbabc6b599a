"""Turn the `sampler` and `pilot` options into samplers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._data.gaps import missing_values_beyond
from ..._data.labels import rarest
from ..._data.rows import spread
from ..._data.types import Ints
from ..._sample.draws import Randomness, sorted_unique
from ..._sample.external import ExternalSampler
from ..._sample.guided import GuidedSampler
from ..._sample.sample import Sample, Sampler, Subset
from ..._sample.steered import SteeredSampler, by_level
from ..._wrapped.arguments import can_set_argument
from .learner import Learner
from .method import Method, Steering
from .options import Options
from .pilots import crossed_pilots, kept_pilots
from .risks import first_fit, row_losses, steered_by
from .workers import Workers

# Rows that are added for each column whose missing values no event has. A tree learns
# where they go from a few; more would only lengthen the sample.
_ROWS_PER_GAP = 30


class Samplers:
    """Draws from any subset of the rows, and fits each pilot when first needed."""

    def __init__(
        self,
        options: Options,
        method: Method,
        pilot: Learner | None,
        randomness: Randomness,
        workers: Workers,
    ) -> None:
        learner = method.learner
        self.options = options
        self.method = method
        self.learner = learner
        self.pilot = pilot
        self.randomness, self.workers = randomness, workers
        self.default: Sampler = learner.uniform
        if not isinstance(options.sampler, str):
            self.default = ExternalSampler(options.sampler, learner.data)
        self.with_own_pilot: dict[Subset, GuidedSampler] = {}
        # Only the latest is kept, since it holds numbers for every row.
        self._steered: tuple[Subset, SteeredSampler] | None = None

    def draw(
        self, subsets: list[Subset], sizes: list[Ints], n_draws: int
    ) -> Iterable[Sample]:
        """Return `n_draws` samples for each subset in turn."""
        samplers = self._samplers_for(subsets, sizes, n_draws)
        draws = [
            (subset, sampler.draw(subset, size, n_draws, self.randomness.rng))
            for sampler, subset, size in zip(samplers, subsets, sizes, strict=True)
        ]
        is_hidden = self.pilot is not None and self.options.pilot is not None
        return (
            replace(self.with_rare_kinds(sample, subset), has_hidden_rates=is_hidden)
            for subset, samples in draws
            for sample in samples
        )

    @cached_property
    def shared(self) -> GuidedSampler:
        """The guided sampler for all subsets, whose pilots are not kept."""
        assert self.pilot is not None
        uniform, has_trials = self.learner.uniform, self.options.tolerance is not None
        return crossed_pilots(
            self.pilot, uniform, has_trials, self.randomness, self.workers
        )

    def steered(self, subset: Subset) -> SteeredSampler:
        """Return the steered sampler of a subset, which learns from no other row."""
        if self._steered is None or self._steered[0] is not subset:
            learner, data = self.learner, self.learner.data
            if self.method.steering is Steering.LEVELS:
                sampler = by_level(self.method.levels, subset, data.population_weights)
            else:
                first = first_fit(learner, subset, self.randomness.rng, self.workers)
                sampler = steered_by(first, row_losses(first, data), data)
            self._steered = subset, sampler
        return self._steered[1]

    def _samplers_for(
        self, subsets: list[Subset], sizes: list[Ints], n_draws: int
    ) -> list[Sampler]:
        """Choose each subset's sampler. One that keeps all its rows needs no pilot."""
        wanted = {
            subset: size * n_draws
            for subset, size in zip(subsets, sizes, strict=True)
            if (size < subset.counts).any()
        }
        if self.method.is_steered:
            return [
                self.steered(each) if each in wanted else self.default
                for each in subsets
            ]
        if self.pilot is None:
            return [self.default] * len(subsets)
        if self.learner.corrects_in_fit:
            return [self.shared if each in wanted else self.default for each in subsets]
        new = [subset for subset in wanted if subset not in self.with_own_pilot]
        if new:
            rows, uniform = [wanted[subset] for subset in new], self.learner.uniform
            fitted = kept_pilots(
                self.pilot, uniform, new, rows, self.randomness, self.workers
            )
            self.with_own_pilot.update(zip(new, fitted, strict=True))
        return [self.with_own_pilot.get(subset, self.default) for subset in subsets]

    def with_rare_kinds(self, sample: Sample, subset: Subset) -> Sample:
        """Add rows with the missing values and levels that a booster must have seen.

        They are added only where the size of the sample is not the user's own choice.
        """
        base = self.learner.base
        is_booster = base.adapter.offset_argument and can_set_argument(base.estimator)
        is_chosen = self.options.tolerance is not None and is_booster
        if not is_chosen or (sample.shares == 1).all():
            return sample
        added = [rows[subset.codes[rows] < len(subset.counts)] for rows in self._gaps]
        if any(map(len, added)):
            sample = sample.including(
                sorted_unique(np.concatenate(added)), subset.codes
            )
        return self.learner.with_every_level(sample, subset)

    @cached_property
    def _gaps(self) -> list[Ints]:
        """Some rows of each column with missing values that no event has."""
        data = self.learner.data
        events = np.flatnonzero(data.labels.codes == rarest(data.labels.counts))
        gaps = missing_values_beyond(data.X, events).values()
        return [rows[spread(len(rows), _ROWS_PER_GAP)] for rows in gaps]
