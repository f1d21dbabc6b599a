"""Choose how to draw and how to correct, for a base and a table.

At a given size the options alone decide. Under a tolerance, the plan is the one that
best imitates a fit on all rows. Nothing here fits or changes anything.
"""

from dataclasses import dataclass, replace
from typing import Literal

from .._data import Estimator
from .._data.containers import level_codes
from .._data.table import Data
from .._wrapped.adapter import SMALLEST_LEAF
from .._wrapped.arguments import takes_weights
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.wrappers import transformers_of
from .base import EstimatorSpec
from .external import is_random_sampler

# A column has many levels if it has at least 100, with fewer than 10 events for each. A
# sample of a few rows for each event then leaves many of the levels nearly empty.
_MANY_LEVELS, _EVENTS_PER_LEVEL = 100, 10


@dataclass(frozen=True)
class Options:
    """What the user has asked for, in the terms of the estimators' parameters."""

    # Besides the user's values: "auto" leaves it to the plan, and None draws no rows.
    sampler: str | Estimator | None = "uniform"
    correct_in: str = "predict"
    has_own_pilot: bool = False
    n_draws: int = 1
    tolerance: float | None = None
    calibration: str | None = None
    ensemble: bool = False
    self_check: bool = True
    is_seeded: bool = True  # if not, the estimators keep a `random_state` of None


@dataclass(frozen=True)
class Plan(Options):
    """The options, with what follows from them. The defaults are the paper's method."""

    # What a draw favours: no rows, those that a pilot finds hard, the levels that are
    # rich in events, the rows that a first fit gets wrong, or what a sampler picks.
    draw: Literal["uniform", "pilot", "level", "risk", "external"] = "uniform"
    level_columns: tuple[int, ...] = ()  # for a draw by level
    has_known_rates: bool = True  # every row has a keep rate, as the formula needs
    corrects_in_fit: bool = False  # the fitted base itself predicts for the population
    # The part of the keep rates that offsets undo, or a shift after training. Weights
    # undo the rest. None leaves all of them to the formula.
    offset_part: Literal["all", "most", "constant", "none"] | None = None
    smallest_leaf: int = SMALLEST_LEAF  # limits on rows are scaled down no further
    scales_weights: bool = False  # see `Adapter.in_sample_units`

    @property
    def may_share_trees(self) -> bool:
        """Whether a forest's trees may learn from different draws."""
        return self.sampler == "auto" and self.calibration == "auto"


def choose_plan(base: EstimatorSpec, data: Data, options: Options) -> Plan:
    """Return the plan for this base, on the table as its classifier gets it."""
    sampler = options.sampler
    plan = Plan(**vars(options), corrects_in_fit=options.correct_in == "fit")
    if sampler == "auto":
        plan = _for_this_kind_of_base(plan, base, data)
    elif sampler == "guided":
        plan = replace(plan, draw="pilot")
    elif sampler not in ("uniform", None):
        plan = replace(
            plan, draw="external", has_known_rates=is_random_sampler(sampler)
        )
    if plan.corrects_in_fit or data.upstream is not None:
        plan = _with_correction_in_training(plan, base, len(data.classes))
    if plan.tolerance is not None:
        plan = _imitating_all_rows(plan, base, data)
    return plan


def _for_this_kind_of_base(plan: Plan, base: EstimatorSpec, data: Data) -> Plan:
    """Guide the draw and correct in training, for the bases that gain by that.

    The formula alone is biased where a linear model is misspecified. But forests make
    little use of weights, scikit-learn's boosters are slowed by them, and large ones
    derail stochastic gradient descent.
    """
    adapter = base.adapter
    is_boosted = adapter.offset_argument and adapter.family != "forest"
    if not ((is_boosted or adapter.is_solved_logistic) and base.takes_weights):
        return plan
    # A pilot's offsets would make unbounded steps diverge. On a uniform draw the
    # formula will do, unless the user gives offsets too.
    if adapter.has_unbounded_steps:
        return replace(plan, corrects_in_fit=data.offsets is not None)
    return replace(plan, draw="pilot", corrects_in_fit=True)


def _with_correction_in_training(
    plan: Plan, base: EstimatorSpec, n_classes: int
) -> Plan:
    """Divide the keep rates between offsets and weights, or refuse the base."""
    in_fit = plan.corrects_in_fit
    if not (base.takes_offsets or takes_weights(base.estimator)):
        cause = "correct_in='fit'" if in_fit else "sample_beta"
        remedy = "give one beta for all rows to PriorCorrectedClassifier"
        remedy = "set correct_in='predict'" if in_fit else remedy
        raise ValueError(
            f"{cause} corrects in training, with offsets or sample_weight, and "
            f"{type(base.adapter.estimator).__name__} takes neither. Use an "
            f"estimator that takes weights, or {remedy}."
        )
    if not in_fit:
        return plan
    # An offset is valid only for a keep rate that tells no more about the label than
    # the base's features do. That holds for a constant, and for undercal's own pilot.
    if base.takes_offsets or base.can_move_earlier_model:
        is_valid = base.takes_offsets and not plan.has_own_pilot
        return replace(plan, offset_part="all" if is_valid else "constant")
    # Large weights would derail a base that steps by them.
    can_shift = base.is_shifted_after_training(n_classes)
    is_shifted = can_shift and base.adapter.steps_by_weight()
    return replace(plan, offset_part="constant" if is_shifted else "none")


def _imitating_all_rows(plan: Plan, base: EstimatorSpec, data: Data) -> Plan:
    """Steer the draw where a cheap look at all rows shows what a sample would lack."""
    adapter, may_steer = base.adapter, base.takes_weights and not plan.has_own_pilot
    is_bare_glm = adapter.is_solved_logistic and adapter.estimator is base.estimator
    if may_steer and is_bare_glm and adapter.is_logistic():
        if rebalancing_settings(base.estimator, data.labels, data.class_shares):
            return plan
        return replace(plan, draw="risk", offset_part="none")

    columns = []
    if may_steer and not transformers_of(base.estimator):
        columns = adapter.category_columns(data.X, base.final_arguments)
    plan = replace(plan, scales_weights=bool(columns) and base.is_bare_or_in_pipelines)
    many = max(_MANY_LEVELS, (data.n_rows - data.counts.max()) / _EVENTS_PER_LEVEL)
    if any(int(data.cached(level_codes, each).max()) + 1 >= many for each in columns):
        return _for_many_levels(plan, base, tuple(columns))
    if plan.tolerance and plan.calibration and base.is_overconfident:
        # Weights or smaller leaves would only add to its overconfidence.
        return replace(plan, smallest_leaf=2 * SMALLEST_LEAF)
    takes_both = not (adapter.has_unbounded_steps or adapter.scales_penalty_by_weight)
    if plan.offset_part == "all" and takes_both:
        return replace(plan, offset_part="most")
    return plan


def _for_many_levels(plan: Plan, base: EstimatorSpec, columns: tuple[int, ...]) -> Plan:
    adapter = base.adapter
    # Favouring the levels that have events would leak the labels into such an encoding,
    # and a new level would look safe.
    if adapter.encodes_by_counts:
        return replace(plan, draw="uniform")
    by_weights = plan.corrects_in_fit and not adapter.has_unbounded_steps
    return replace(
        plan,
        draw="level",
        level_columns=columns,
        scales_weights=True,
        offset_part="none" if by_weights else plan.offset_part,
        smallest_leaf=1 if adapter.drops_rare_levels else SMALLEST_LEAF,
    )
