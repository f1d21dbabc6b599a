"""The candidates of a search, and how far each has got."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from ..._core.skill import Estimate
from ..._data.types import Arguments
from ..._fitted.model import Model
from ..._wrapped.adapters import adapter_for
from ..._wrapped.policy import common_proxy_settings
from ..._wrapped.rebalancing import rebalancing_settings
from ..._wrapped.transformers import shell_of
from ..._wrapped.walk import scoring_parts
from ..scoring import Adopt
from ..training.plan import Plan


class Effort(NamedTuple):
    """How a candidate is trained on a fold."""

    size: int  # the most rows of any class
    by_proxy: bool


@dataclass(frozen=True)
class Result:
    """What one candidate scored on one fold."""

    scores: Any  # a number, or a dict of them
    fit_time: float = 0.0
    score_time: float = 0.0
    n_rows: int = 0
    error: str | None = None  # the traceback of a fit that failed
    skill: Estimate | None = None  # in log loss, whatever the scorer is
    # The rows that pass a probability of 0.5, for each event. NaN with another cut.
    flagged: float = float("nan")
    row_limits: str = ""  # those that the fit had, after any scaling
    growth: float = 1.0  # how many times the held-out rows a precise score would need
    effort: Effort | None = None  # None if no further effort would change it
    model: tuple[Model, Adopt] | None = None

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
    adopter: Callable[[Plan], Adopt]  # gives what makes an estimator of a plan's model
    stage: int = 0
    results: dict[int, Result] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        """Its plan for the whole table. An unsuitable estimator fails here."""
        return self.prepare()

    def has_result(self, fold: int, effort: Effort) -> bool:
        """Tell whether a fit with this effort would only repeat an earlier one."""
        return fold in self.results and self.results[fold].effort in (None, effort)

    @cached_property
    def needs_all_rows(self) -> list[str]:
        """The settings that would mean something else on a sample, by their names."""
        estimator, data = self.plan.base.estimator, self.plan.data
        rebalancing = rebalancing_settings(estimator, data.labels.counts, data.mix)
        return [*map(str, rebalancing), *self.plan.base.needs_all_rows()] + [
            name
            for _, part in scoring_parts(estimator)
            for name in adapter_for(part).tied_to_class_mix(data.prior.min())
        ]

    @cached_property
    def proxy_settings(self) -> Arguments:
        """The rounds and the learning rate of its proxy model, if it can have one."""
        return (
            {} if self.needs_all_rows else common_proxy_settings(self.plan.base.adapter)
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


def identify(settings: Arguments) -> object:
    """Return a key that equal settings share; a grid repeats the very same objects."""
    return frozenset(
        (name, value if isinstance(value, str | Real) else id(value), type(value))
        for name, value in settings.items()
    )
