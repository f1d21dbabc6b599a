"""How undercal samples for each kind of classifier, given what its adapter knows."""

from .._data.types import Arguments, Estimator
from .adapter import Adapter, Family, Schedule

# The size of a small pilot. It only has to rank rows roughly, and every tree adds to
# the time of scoring the pool. Larger leaves would leave its few rows without a split.
_PILOT_TREES, _PILOT_RATE, _PILOT_LEAF = 12, 0.3, 20
PILOT_DEPTH = 4  # at most, under a tolerance, where the pilot scores many rows
# The largest learning rate of a trial's proxy model, and its fewest trees. Larger steps
# would be quicker, but would be noisier than the model that the proxy represents.
_PROXY_RATE, _PROXY_TREES = 0.2, 25
_LEAST_SPEEDUP = 1.5  # for a smaller saving, a trial may as well be the base itself
_SEARCH_RATE = 0.1  # larger steps would make deep trees look worse than they are
_FEWEST_TREES = 10  # of any proxy model; with fewer, rounding would matter too much
_FOLD_TREES = 30  # the fewest trees of a forest on a fold
# A booster with this learning rate and more leaves soon memorises a few events.
_LARGE_RATE, _LARGE_RATE_UNPENALISED, _FEW_LEAVES = 0.25, 0.1, 16
_LONG_SCHEDULE = 50  # rounds times rate; CatBoost's default has 90 on 150,000 rows


def suits_guided_sampling(adapter: Adapter) -> bool:
    """Tell whether a guided draw that is corrected in training beats the formula.

    The formula alone is biased where a linear model is misspecified. But forests make
    little use of weights, scikit-learn's boosters are slowed by them, and large ones
    derail stochastic gradient descent.
    """
    takes_offsets = adapter.offset_argument and adapter.family is not Family.FOREST
    is_solved = adapter.family is Family.LINEAR and not adapter.steps_by_weight()
    return bool(takes_offsets) or is_solved


def can_overfit(adapter: Adapter) -> bool:
    """Tell whether a classifier is flexible enough to memorise its events."""
    return adapter.family not in (Family.LINEAR, Family.PARAMETRIC)


def is_erratic(adapter: Adapter) -> bool:
    """Tell whether two fits may differ much in level, as by stochastic gradients."""
    return not adapter.has_trees and adapter.family is not Family.LINEAR


def overshoots_on_rare_events(adapter: Adapter) -> bool:
    """Tell whether it is a booster whose leaves have no penalty.

    A leaf's step is then its event rate over the predicted rate, which is huge where
    events are very rare, or are weighted as if they were.
    """
    return adapter.family is Family.BOOSTER and not adapter.has_leaf_penalty()


def is_overconfident(adapter: Adapter, stops_early: bool) -> bool:
    """Tell from the settings of trees that they will memorise a few events.

    Forests do, and so do boosters with many leaves and either large steps or very many.
    """
    schedule = adapter.schedule()
    if schedule is None or adapter.count_leaves() <= _FEW_LEAVES:
        return adapter.family is Family.FOREST
    large_rate = _LARGE_RATE if adapter.has_leaf_penalty() else _LARGE_RATE_UNPENALISED
    is_long = schedule.length >= _LONG_SCHEDULE and not stops_early
    return schedule.rate >= large_rate or is_long


def is_penalised_booster(adapter: Adapter) -> bool:
    """Tell whether it is a booster in which some setting bounds the step of a leaf."""
    return adapter.family is Family.BOOSTER and adapter.has_leaf_penalty()


def gains_from_weights(adapter: Adapter) -> bool:
    """Tell whether weights beside offsets bring a booster nearer to all rows."""
    return not (adapter.scales_penalty_by_weight or overshoots_on_rare_events(adapter))


def small_pilot(adapter: Adapter) -> Estimator | None:
    """Return a similar classifier that is quick to fit and to score, if any."""
    return adapter.shortened(_PILOT_TREES, _PILOT_RATE, _PILOT_LEAF)


def fold_settings(adapter: Adapter) -> Arguments:
    """Return the settings of a forest that is about as confident, and is quicker."""
    n_trees = adapter.params.get("n_estimators") or 0
    is_large = adapter.family is Family.FOREST and n_trees > _FOLD_TREES
    return {"n_estimators": max(n_trees // 3, _FOLD_TREES)} if is_large else {}


def trial_settings(adapter: Adapter) -> Arguments:
    """Return the settings with which trials are quicker than the base, if any."""
    schedule = adapter.schedule()
    if schedule is None:
        return {}
    rate = min(_PROXY_RATE, schedule.length / _PROXY_TREES)
    return _proxy(schedule, rate) if rate / schedule.rate >= _LEAST_SPEEDUP else {}


def search_settings(adapter: Adapter) -> Arguments:
    """Return a proxy model at one fixed rate, so that candidates can share a fit."""
    schedule = adapter.schedule()
    if schedule is None or overshoots_on_rare_events(adapter):
        return {}
    return _proxy(schedule, _SEARCH_RATE)


def _proxy(schedule: Schedule, rate: float) -> Arguments:
    """Return settings that reach a similar booster in fewer steps of this rate."""
    rounds = round(schedule.rounds / (rate / schedule.rate))
    if not _FEWEST_TREES <= rounds < schedule.rounds:
        return {}
    return dict(zip(schedule.names, (rounds, rate), strict=True))


def trial_cost(adapter: Adapter, settings: Arguments) -> float:
    """Return the time of a fit with `trial_settings`, as a share of a full fit's."""
    schedule = adapter.schedule()
    return settings[schedule.names[0]] / schedule.rounds if settings and schedule else 1
