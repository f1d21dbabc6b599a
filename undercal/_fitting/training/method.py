"""Work out from the options how a base is trained on a table."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from ..._data.data import Data
from ..._data.levels import count_levels, level_codes
from ..._data.types import Ints
from ..._wrapped import policy
from ..._wrapped.adapter import Family
from ..._wrapped.arguments import can_set_argument, takes_weights
from ..._wrapped.base import Base
from ..._wrapped.rebalancing import rebalancing_settings
from ..._wrapped.validation import final_arguments
from ..._wrapped.walk import transformers_of
from .learner import Correction, Learner
from .options import Options

# Limits on the rows in a leaf are scaled down no further. Smaller leaves would hold
# single events, and so fit noise.
_SMALLEST_LEAF = 10
# A column has many levels if there are at least so many, with fewer events than this
# for each. A sample of a few rows for each event then leaves many levels nearly empty.
_MANY_LEVELS, _EVENTS_PER_LEVEL = 100, 10


class Steering(Enum):
    """What steers the draw under a tolerance, in place of the `sampler` option."""

    LEVELS = auto()  # the counts of the levels of category columns
    RISKS = auto()  # a linear model's probabilities for every row
    NOTHING = auto()  # not even a pilot


@dataclass(frozen=True)
class Method:
    """A learner, and what steers its draws, if anything does."""

    learner: Learner
    steering: Steering | None = None  # None leaves the draw to the `sampler` option
    levels: list[Ints] = field(default_factory=list)  # of each category column

    @property
    def is_steered(self) -> bool:
        """Whether a look at every row favours some of them."""
        return self.steering in (Steering.LEVELS, Steering.RISKS)


def choose_method(options: Options, base: Base, data: Data) -> Method:
    """Return the method. Under a tolerance, it is one that imitates all rows."""
    in_fit = options.correct_in == "fit"
    correction = Correction.IN_TRAINING if in_fit else Correction.IN_PREDICTION
    if options.tolerance is None:
        return Method(Learner(base, data, correction))

    learner = Learner(base, data, correction, _SMALLEST_LEAF)
    can_steer = (
        options.pilot is None
        and takes_weights(base.estimator)
        and can_set_argument(base.estimator)
    )
    if can_steer and _is_plain_glm(base, data):
        weights = Correction.BY_WEIGHTS if in_fit else Correction.BY_WEIGHTS_AND_BACK
        return Method(replace(learner, correction=weights), Steering.RISKS)
    columns = _category_columns(base, data) if can_steer else []
    learner = replace(learner, scales_weights=bool(columns) and base.is_adjustable)
    if levels := _many_levels(columns, data):
        if base.adapter.encodes_by_counts:
            # Favouring the levels that have events would leak the labels into those
            # counts, and a new level would look safe.
            return Method(learner, Steering.NOTHING)
        if in_fit and not policy.overshoots_on_rare_events(base.adapter):
            learner = replace(learner, correction=Correction.BY_WEIGHTS)
        if base.adapter.lists_levels:  # that can take half the time of a small fit
            learner = replace(learner, data=data.with_object_levels)
        learner = replace(
            learner, smallest_leaf=1 if base.adapter.lists_levels else _SMALLEST_LEAF
        )
        return Method(replace(learner, scales_weights=True), Steering.LEVELS, levels)
    # Weights bring a booster nearer to all rows, and so to their overconfidence too.
    will_calibrate = options.calibration and policy.is_unregularised(base.adapter)
    if in_fit and policy.gains_from_weights(base.adapter) and not will_calibrate:
        learner = replace(learner, correction=Correction.SHARED)
    return Method(learner)


def _is_plain_glm(base: Base, data: Data) -> bool:
    """Tell whether the base minimises the log loss of the rows as they are weighted."""
    adapter = base.adapter
    return (
        adapter.family is Family.LINEAR
        and adapter.estimator is base.estimator
        and adapter.is_logistic()
        and not rebalancing_settings(base.estimator, data.labels.counts, data.mix)
    )


def _category_columns(base: Base, data: Data) -> list[int]:
    if transformers_of(base.estimator):  # the columns of X are not the classifier's
        return []
    arguments = final_arguments(base.estimator, base.params)
    return base.adapter.category_columns(data.X, arguments)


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
