"""The candidates of a search, and how far each has got."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from .._core.skill import Estimate
from .._data.types import Arguments
from .._model import Model
from .._training.plan import Plan
from .._wrapped.adapter import adapter_for
from .._wrapped.policy import search_settings
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.transformers import shell_of
from .._wrapped.walk import argument_path, scoring_parts
from ..metrics._folds import ToEstimator


class Resources(NamedTuple):
    """What a candidate is given for its fit on a fold."""

    size: int  # the most rows of any class
    by_proxy: bool  # a booster is fitted in fewer rounds, at a higher learning rate


@dataclass(frozen=True)
class Score:
    """What one candidate scored on one fold."""

    scores: Any  # a number, or a dict of them
    fit_time: float = 0.0
    score_time: float = 0.0
    n_rows: int = 0
    error: str | None = None  # the traceback of a fit that failed
    skill: Estimate | None = None  # in log loss, whatever the scorer is
    # The rows that `predict` flags for each true event; NaN with a threshold.
    flagged: float = float("nan")
    row_limits: str = ""  # the settings that count rows, as the fit had them
    growth: float = 1.0  # a precise score needs this many times the held-out rows
    resources: Resources | None = None  # None if more resources would not change it
    model: tuple[Model, ToEstimator] | None = None  # kept while it may be scored again

    def score(self, metric: str | None) -> float:
        """Return the score by one metric. None means the first."""
        if not isinstance(self.scores, dict):
            return self.scores
        return self.scores.get(metric, next(iter(self.scores.values())))


@dataclass(eq=False)
class Candidate:
    """A setting of the parameters. Its results are those of its last stage, by fold."""

    settings: Arguments
    prepare: Callable[[], Plan]
    # For a plan, it gives the function that wraps the plan's models as estimators.
    estimator_maker: Callable[[Plan], ToEstimator]
    stage: int = 0
    results: dict[int, Score] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        """Its plan for the whole table. An unsuitable estimator fails here."""
        return self.prepare()

    def has_score(self, fold: int, resources: Resources) -> bool:
        """Tell whether a fit with these resources would only repeat an earlier one."""
        earlier = self.results.get(fold)
        return earlier is not None and earlier.resources in (None, resources)

    @cached_property
    def needs_all_rows(self) -> list[str]:
        """The settings that would mean something else on a sample, by their names."""
        estimator, data = self.plan.base.estimator, self.plan.data
        rebalancing = rebalancing_settings(estimator, data.labels.counts, data.mix)
        return [*rebalancing, *self.plan.base.needs_all_rows()] + [
            name
            for _, part in scoring_parts(estimator)
            for name in adapter_for(part).tied_to_class_mix(data.prior.min())
        ]

    @cached_property
    def proxy_settings(self) -> Arguments:
        """The rounds and the learning rate of its proxy model, if it can have one."""
        base = self.plan.base
        return (
            {}
            if self.needs_all_rows or base.has_schedule
            else search_settings(base.adapter)
        )

    @cached_property
    def transformers_key(self) -> object:
        """A key that candidates share if their Pipelines transform X alike."""
        prefix, steps = "", []
        for link in shell_of(self.plan.base.estimator)[1:]:
            steps += [f"{prefix}{name}__" for name, _ in link.transformers]
            prefix += f"{link.name}__"
        own = {
            name: value
            for name, value in self.settings.items()
            if name.endswith("steps")
            or any(
                f"{name}__".startswith(step) or step.startswith(f"{name}__")
                for step in steps
            )
        }
        return tuple(steps), identify(own)

    def shared_fit(self, by_proxy: bool) -> tuple[object, int | None]:
        """Return a key for the candidates that share a fit, and this one's rounds."""
        base = self.plan.base
        schedule = base.adapter.schedule()
        has_extras = base.validation or base.earlier_model is not None
        is_plain = base.is_adjustable and not has_extras
        if not (is_plain and schedule and base.adapter.can_keep_first_rounds()):
            return self, None
        rounds, rate = self.proxy_settings.values() if by_proxy else schedule[1:]
        prefix = "".join(f"{link.name}__" for link in argument_path(base.estimator)[1:])
        names = [prefix + name for name in schedule.names]
        others = {k: v for k, v in self.settings.items() if k not in names}
        # Some defaults follow the rounds, and have been pinned.
        pinned = set(base.adapter.settings.pinned.split()) - set(schedule.names)
        others |= {name: base.adapter.params.get(name) for name in pinned}
        return (identify(others), rate, bool(self.needs_all_rows)), rounds


def identify(settings: Arguments) -> object:
    """Return a key that equal settings share. Objects are compared by identity."""
    return frozenset(
        (name, value if isinstance(value, str | Real) else id(value), type(value))
        for name, value in settings.items()
    )
