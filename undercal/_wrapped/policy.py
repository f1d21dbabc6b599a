"""How undercal samples for each kind of classifier, given what its adapter knows."""

from typing import NamedTuple

from .._data.types import Arguments, Estimator
from .adapter import Adapter, Family

# The size of a small pilot. It only has to rank rows roughly, and every tree adds to
# the time of scoring the pool. Larger leaves would leave its few rows without a split.
_PILOT_TREES, _PILOT_RATE, _PILOT_LEAF = 12, 0.3, 20
PILOT_DEPTH = 4  # at most, where its pool is large
# The largest learning rate of a proxy model, and its fewest trees. Larger steps would
# be quicker, but would be noisier than the model that the proxy represents.
_PROXY_RATE, _PROXY_TREES = 0.2, 25
# The same in a race, where larger steps would make deep trees look worse than they are,
# and rounding would blur a shorter proxy.
_RACE_RATE, _RACE_TREES = 0.1, 10


class Method(NamedTuple):
    """A way to sample and correct, in the words of the estimators' options."""

    sampler: str
    correct_in: str


GUIDED = Method("guided", "fit")
FORMULA = Method("uniform", "predict")  # it asks nothing of the estimator


def best_method(adapter: Adapter) -> Method:
    """Return the method that keeps most of a classifier's skill in the least time.

    The formula alone is biased where a linear model is misspecified. But forests make
    little use of weights, scikit-learn's boosters are slowed by them, and large ones
    derail stochastic gradient descent.
    """
    takes_offsets = adapter.offset_argument and adapter.family is not Family.FOREST
    return GUIDED if takes_offsets or adapter.family is Family.LINEAR else FORMULA


def can_overfit(adapter: Adapter) -> bool:
    """Tell whether a classifier is flexible enough to memorise its events."""
    return adapter.family not in (Family.LINEAR, Family.PARAMETRIC)


def overshoots_on_rare_events(adapter: Adapter) -> bool:
    """Tell whether it is a booster whose leaves have no penalty.

    A leaf's step is then its event rate over the predicted rate, which is huge where
    events are very rare, or are weighted as if they were.
    """
    return adapter.family is Family.BOOSTER and not adapter.has_leaf_penalty()


def gains_from_weights(adapter: Adapter) -> bool:
    """Tell whether weights beside offsets bring a booster nearer to all rows."""
    return not (adapter.scales_penalty_by_weight or overshoots_on_rare_events(adapter))


def small_pilot(adapter: Adapter) -> Estimator | None:
    """Return a similar classifier that is quick to fit and to score, if any."""
    return adapter.shortened(_PILOT_TREES, _PILOT_RATE, _PILOT_LEAF)


def proxy_settings(adapter: Adapter) -> Arguments:
    """Return settings that reach a similar booster in fewer, larger steps, if any."""
    schedule = adapter.schedule()
    if schedule is None:
        return {}
    factor = min(_PROXY_RATE / schedule.rate, schedule.rounds / _PROXY_TREES)
    if factor < 1.5:
        return {}
    return schedule.settings(round(schedule.rounds / factor), schedule.rate * factor)


def common_proxy_settings(adapter: Adapter) -> Arguments:
    """Return a proxy model at one fixed rate, so that boosters can share a fit."""
    schedule = adapter.schedule()
    if schedule is None or overshoots_on_rare_events(adapter):
        return {}
    rounds = round(schedule.rounds * schedule.rate / _RACE_RATE)
    is_quicker = _RACE_TREES <= rounds < schedule.rounds
    return schedule.settings(rounds, _RACE_RATE) if is_quicker else {}


def proxy_cost(adapter: Adapter) -> float:
    """Return the time of a proxy model's fit, as a share of a full fit's."""
    schedule, settings = adapter.schedule(), proxy_settings(adapter)
    return settings[schedule.names[0]] / schedule.rounds if schedule and settings else 1


def how_to_regularise(adapter: Adapter) -> str:
    """Advise settings that are each tighter than those that the classifier has."""
    advice = []
    for name, present, usual in adapter.penalties():
        advice.append(f"{name}={max(usual, 3 * present):g}")
    for name, present, usual in adapter.capacities():
        if present >= 4:
            advice.append(f"{name}={min(usual, present // 2):g}")
    if not advice:
        return "Regularise it more, as with larger leaves or a penalty"
    return f"Try {', '.join(advice)} and fewer rounds"
