"""Turn the `sampler` and `pilot` options into samplers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._data.gaps import find_gaps
from ..._data.labels import rarest
from ..._data.types import Ints
from ..._sample.draws import Randomness, sorted_unique
from ..._sample.external import ExternalSampler
from ..._sample.guided import GuidedSampler
from ..._sample.sample import Sample, Sampler, Subset
from .learner import Learner
from .options import Options
from .pilots import crossed_pilots, kept_pilots
from .workers import Workers

# Rows that are added for each column whose missing values no event has. A tree learns
# where they go from a few; more would only lengthen the sample.
_ROWS_PER_GAP = 30


class Samplers:
    """Draws from any subset of the rows, and fits each pilot when first needed."""

    def __init__(
        self,
        options: Options,
        learner: Learner,
        pilot: Learner | None,
        randomness: Randomness,
        workers: Workers,
    ) -> None:
        self.options, self.learner, self.pilot = options, learner, pilot
        self.randomness, self.workers = randomness, workers
        self.default: Sampler = learner.uniform
        if not isinstance(options.sampler, str):
            self.default = ExternalSampler(options.sampler, learner.data)
        self.with_own_pilot: dict[Subset, GuidedSampler] = {}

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
            replace(self._with_rare_kinds(sample, subset), has_hidden_rates=is_hidden)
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

    def _samplers_for(
        self, subsets: list[Subset], sizes: list[Ints], n_draws: int
    ) -> list[Sampler]:
        """Choose each subset's sampler. One that keeps all its rows needs no pilot."""
        wanted = {
            subset: size * n_draws
            for subset, size in zip(subsets, sizes, strict=True)
            if (size < subset.counts).any()
        }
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
        if self.options.tolerance is None or not learner.uses_offsets:
            return np.empty(0, dtype=np.intp)
        events = np.flatnonzero(labels.codes == rarest(labels.counts))
        gaps = find_gaps(learner.data.X, events, most_missing=_ROWS_PER_GAP)
        return sorted_unique(np.concatenate([events[:0], *gaps.values()]))
