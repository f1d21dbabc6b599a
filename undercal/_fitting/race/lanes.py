"""Prepare the fits of a race, and let candidates share whatever they can.

They share each fold's transformed table, its pilots and its samples. Boosters that
differ only in their rounds share one fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.types import Estimator
from ..._fitted.model import Model, make_model
from ..._sample.draws import Randomness
from ..._sample.sample import Sample, Split, Subset
from ..._wrapped.walk import argument_path, final_step
from ..size.within import fit_within
from ..training.learner import Fit
from ..training.method import Steering
from ..training.plan import Plan, put_together
from ..training.samplers import Samplers
from .candidates import Candidate, Effort, identify
from .held_out import Pilot

# Transformed tables are kept for so many settings of the transformers, on each fold.
# That is every setting of most grids, and it bounds the memory for the others.
_KEPT_SETTINGS = 3
_FACTOR_BY_LEVEL = 2.5  # times a stage's rows; fewer would leave most levels empty
_LINEAR_TOLERANCE = 0.01  # the share of its skill that a linear candidate may lose


class Training(NamedTuple):
    """A fit that is ready for a worker."""

    run: Callable[[], Model]
    plan: Plan
    effort: Effort | None  # None if no further effort would change it


@dataclass
class _Lane:
    """What is shared by the candidates that get the same table."""

    plan: Plan | None = None  # on one fold's rows; None for the table itself
    samplers: dict[object, Samplers] = field(default_factory=dict)
    samples: dict[object, Sample] = field(default_factory=dict)


class Lanes:
    """Turns candidates into fits. All get the same seed, to be compared in pairs."""

    def __init__(self, splits: list[Split], seed: int) -> None:
        self.splits, self.seed = splits, seed
        self.whole = _Lane()
        self.on_folds: dict[tuple[object, int], _Lane] = {}

    @property
    def pilot(self) -> Pilot | None:
        """Some pilot that has guided a draw from the table itself."""
        guided = (each for each in self.whole.samplers.values() if each.pilot)
        return next((each.shared.scores.score for each in guided), None)

    def prepare(self, candidate: Candidate, fold: int, effort: Effort) -> Training:
        """Return a candidate's fit on a fold. This may fit transformers and pilots."""
        plan, lane, train = candidate.plan, self.whole, self.splits[fold].train
        if plan.has_transformers or _checks_dropped_rows(candidate, plan):
            plan, lane = self._on_fold(candidate, fold)
            train = plan.learner.whole
        factor = _FACTOR_BY_LEVEL if plan.method.levels else 1
        sizes = np.minimum(train.counts, int(factor * effort.size))
        is_whole = bool(candidate.needs_all_rows) or (sizes == train.counts).all()
        if not is_whole and _checks_dropped_rows(candidate, plan):
            plan = replace(plan, randomness=Randomness(self.seed))
            return Training(partial(_fit_within, plan), plan, None)

        learner = plan.learner.for_trials()
        if is_whole:
            sample = Sample(train.rows(), np.ones(len(sizes)))
        else:
            sample = _draw(lane, plan, fold, train, sizes)
        if effort.by_proxy:
            proxy = learner.base.with_settings(candidate.proxy_settings)
            learner = replace(learner, base=proxy)
        fit = learner.new_fit(sample, self.seed, train).with_own_callbacks()
        steps = plan.transformed.steps if plan.unwraps else None
        run = partial(_fit, fit, plan.base.estimator, steps)
        return Training(run, plan, None if is_whole and not effort.by_proxy else effort)

    def sharing(
        self, candidate: Candidate, effort: Effort
    ) -> tuple[object, int | None]:
        """Return a key for the candidates that share a fit, and this one's rounds."""
        base = candidate.plan.base
        schedule = base.adapter.schedule()
        is_plain = (
            base.is_adjustable and not base.validation and base.earlier_model is None
        )
        if not (is_plain and schedule and base.adapter.can_keep_first_rounds()):
            return candidate, None
        rounds, rate = schedule.rounds, schedule.rate
        if effort.by_proxy:
            rounds, rate = candidate.proxy_settings.values()
        prefix = "".join(f"{link.name}__" for link in argument_path(base.estimator)[1:])
        names = [prefix + name for name in schedule.names]
        others = {k: v for k, v in candidate.settings.items() if k not in names}
        # Some defaults follow the rounds, and have been pinned.
        pinned = set(base.adapter.settings.pinned.split()) - set(schedule.names)
        others |= {name: base.adapter.params.get(name) for name in pinned}
        return (identify(others), rate, bool(candidate.needs_all_rows)), rounds

    def effort_of(self, candidate: Candidate, fold: int, effort: Effort) -> Effort:
        """Return a stage's effort, with a proxy model only where that is of use."""
        is_sampled = effort.size < self.splits[fold].train.counts.max()
        by_proxy = bool(candidate.proxy_settings) and effort.by_proxy and is_sampled
        return Effort(effort.size, by_proxy)

    def _on_fold(self, candidate: Candidate, fold: int) -> tuple[Plan, _Lane]:
        """Return the candidate's plan for a fold's own table, which is made once."""
        own, train = candidate.plan, self.splits[fold].train
        key = candidate.transformers_key, fold
        lane = self.on_folds.pop(key, None) or _Lane()
        if lane.plan is None:
            while len(self.on_folds) >= _KEPT_SETTINGS * len(self.splits):
                del self.on_folds[next(iter(self.on_folds))]  # the least recently used
            first = own.within(train)
            lane.plan = replace(
                first, data=first.transformed.data, shared=first.transformed
            )
        self.on_folds[key] = lane
        base = own.base.take(train.rows())
        return replace(lane.plan, options=own.options, base=base), lane


def _checks_dropped_rows(candidate: Candidate, plan: Plan) -> bool:
    return not candidate.needs_all_rows and plan.method.steering is Steering.RISKS


def _draw(
    lane: _Lane, plan: Plan, fold: int, train: Subset, sizes: np.ndarray
) -> Sample:
    """Return the lane's sample for this kind of base. The first to ask draws it."""
    kind = (
        plan.options.sampler,
        plan.method.steering,
        type(final_step(plan.base.estimator)),
    )
    key = kind, fold, int(sizes.max())
    if key not in lane.samples:
        samplers = lane.samplers.get(kind) or plan.samplers
        (lane.samples[key],) = samplers.draw([train], [sizes], 1)
        lane.samplers[kind] = samplers  # only now, since its pilot may have failed
    return lane.samples[key]


def _fit(fit: Fit, estimator: Estimator, steps: list[Estimator] | None) -> Model:
    predictor = fit.run().predictor
    if steps is not None:
        put_together(predictor, estimator, steps)
    return make_model([predictor])


def _fit_within(plan: Plan) -> Model:
    return plan.finish(fit_within(plan, _LINEAR_TOLERANCE)[0])
