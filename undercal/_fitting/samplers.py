"""Turn the `sampler` and `pilot` options into samplers."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from .._data.data import Data
from .._data.types import Arguments, Ints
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
        return chain.from_iterable(
            [
                sampler.draw(subset, size, n_draws, self.runner.rng)
                for sampler, subset, size in zip(samplers, subsets, sizes, strict=True)
            ]
        )

    def _fit_pilots(
        self, pilot: Learner, subsets: list[Subset], wanted: list[Ints]
    ) -> None:
        uniform, runner = self.learner.uniform, self.runner
        fitted: list[Sampler]
        if self.learner.corrects_in_fit:
            self.shared = self.shared or crossed_pilots(pilot, uniform, runner)
            fitted = [self.shared] * len(subsets)
        else:
            fitted = [*kept_pilots(pilot, uniform, subsets, wanted, runner)]
        self.guided.update(zip(subsets, fitted, strict=True))


def _pilot(options: Options, learner: Learner, params: Arguments | None) -> Learner:
    """Return the pilot's learner, which does not undo upstream downsampling."""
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
    base = read_transformed(
        inspect_base(pilot, params, data), data, Runner(reports=False)
    )
    return Learner(base, data, is_pilot=True)
