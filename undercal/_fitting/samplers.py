"""Turn the `sampler` and `pilot` options into samplers."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from .._data.data import Data
from .._data.types import Arguments, Ints
from .._sample.external import ExternalSampler
from .._sample.sample import Part, Sample, Sampler
from .._wrapped.arguments import routing_enabled, set_argument, takes_weights
from .._wrapped.base import given_weights, inspect_base
from .._wrapped.traits import fresh_copy
from .cautions import warn_of_constraints
from .learner import Learner
from .options import Options
from .pilots import crossed_pilots, kept_pilots
from .runner import Runner


class Samplers:
    """Draws from any part of the rows, and fits each pilot when it is first needed."""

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
        # Parts are told apart by identity; they are kept here, so no id is reused.
        self.guided: dict[int, tuple[Part, Sampler]] = {}
        self.shared: Sampler | None = None

    def draw(
        self, parts: list[Part], sizes: list[Ints], n_draws: int
    ) -> Iterable[Sample]:
        """Return `n_draws` samples for each part in turn."""
        # A part that keeps all of its rows needs no guide.
        thinned = [
            (part, size * n_draws)
            for part, size in zip(parts, sizes, strict=True)
            if (size < part.counts).any() and id(part) not in self.guided
        ]
        if self.pilot and thinned:
            self._fit_pilots(self.pilot, *map(list, zip(*thinned, strict=True)))
        samplers = [
            self.guided.get(id(part), (part, self.default))[1] for part in parts
        ]
        return chain.from_iterable(
            [
                sampler.draw(part, size, n_draws, self.runner.rng)
                for sampler, part, size in zip(samplers, parts, sizes, strict=True)
            ]
        )

    def _fit_pilots(
        self, pilot: Learner, parts: list[Part], wanted: list[Ints]
    ) -> None:
        uniform, runner = self.learner.uniform, self.runner
        fitted: list[Sampler]
        if self.learner.corrects_in_fit:
            self.shared = self.shared or crossed_pilots(pilot, uniform, runner)
            fitted = [self.shared] * len(parts)
        else:
            fitted = [*kept_pilots(pilot, uniform, parts, wanted, runner)]
        for part, sampler in zip(parts, fitted, strict=True):
            self.guided[id(part)] = part, sampler


def _pilot(options: Options, learner: Learner, params: Arguments | None) -> Learner:
    """Return the pilot, which learns from the rows as they are given."""
    data = replace(learner.data, upstream=None)
    if options.pilot is None:
        return Learner(
            learner.base.as_pilot(shrink=learner.corrects_in_fit), data, is_pilot=True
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
    return Learner(inspect_base(pilot, params, data), data, is_pilot=True)
