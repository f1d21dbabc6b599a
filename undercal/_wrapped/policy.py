"""How undercal samples for each kind of classifier, given what its adapter knows."""

from .._data.numbers import is_count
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
# A booster with this learning rate and more leaves soon memorises a few events.
_LARGE_RATE, _LARGE_RATE_UNPENALISED, _FEW_LEAVES = 0.25, 0.1, 16
_LONG_SCHEDULE = 50  # rounds times rate; CatBoost's default has 90 on 150,000 rows
# The share of a forest's trees that leave out any one row, and the fewest for a trial.
_VOTING_SHARE, _VOTING_TREES = 0.37, 30


def suits_guided_sampling(adapter: Adapter) -> bool:
    """Tell whether a guided draw that is corrected in training beats the formula.

    The formula alone is biased where a linear model is misspecified. But forests make
    little use of weights, scikit-learn's boosters are slowed by them, and large ones
    derail stochastic gradient descent.
    """
    takes_offsets = adapter.offset_argument and adapter.family is not Family.FOREST
    return bool(takes_offsets) or adapter.family is Family.LINEAR


def can_overfit(adapter: Adapter) -> bool:
    """Tell whether a classifier is flexible enough to memorise its events."""
    return adapter.family not in (Family.LINEAR, Family.PARAMETRIC)


def overshoots_on_rare_events(adapter: Adapter) -> bool:
    """Tell whether it is a booster whose leaves have no penalty.

    A leaf's step is then its event rate over the predicted rate, which is huge where
    events are very rare, or are weighted as if they were.
    """
    return adapter.family is Family.BOOSTER and not adapter.has_leaf_penalty()


def is_unregularised(adapter: Adapter) -> bool:
    """Tell whether trees have settings as loose as their libraries' defaults.

    Such trees memorise a few events, and so will probably need a calibration.
    """
    if adapter.family is Family.FOREST:
        return adapter.grows_full_trees()
    schedule = adapter.schedule()
    large_rate = _LARGE_RATE if adapter.has_leaf_penalty() else _LARGE_RATE_UNPENALISED
    is_hasty = schedule is not None and schedule.rate >= large_rate
    return is_hasty and adapter.count_leaves() > _FEW_LEAVES


def is_penalised_booster(adapter: Adapter) -> bool:
    """Tell whether it is a booster in which some setting bounds the step of a leaf."""
    return adapter.family is Family.BOOSTER and adapter.has_leaf_penalty()


def boosts_for_long(adapter: Adapter) -> bool:
    """Tell whether a booster has the rounds to overfit, even in small steps."""
    schedule = adapter.schedule()
    is_long = schedule is not None and schedule.length >= _LONG_SCHEDULE
    return is_long and adapter.count_leaves() > _FEW_LEAVES


def gains_from_weights(adapter: Adapter) -> bool:
    """Tell whether weights beside offsets bring a booster nearer to all rows."""
    return not (adapter.scales_penalty_by_weight or overshoots_on_rare_events(adapter))


def small_pilot(adapter: Adapter) -> Estimator | None:
    """Return a similar classifier that is quick to fit and to score, if any."""
    return adapter.shortened(_PILOT_TREES, _PILOT_RATE, _PILOT_LEAF)


def trial_settings(adapter: Adapter, will_calibrate: bool) -> Arguments:
    """Return the settings with which trials are quicker than the base, if any.

    A base that will be calibrated gets no proxy model, so that its last trial can
    calibrate it. For that, a forest needs only as many trees as vote out of bag.
    """
    schedule, n_trees = adapter.schedule(), adapter.params.get("n_estimators")
    if schedule and not will_calibrate:
        rate = min(_PROXY_RATE, schedule.length / _PROXY_TREES)
        return _proxy(schedule, rate) if rate / schedule.rate >= _LEAST_SPEEDUP else {}
    is_forest = adapter.family is Family.FOREST
    if will_calibrate and is_forest and is_count(n_trees, _VOTING_TREES + 1):
        return {"n_estimators": max(round(_VOTING_SHARE * n_trees), _VOTING_TREES)}
    return {}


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
    if not settings:
        return 1
    schedule = adapter.schedule()
    name = schedule.names[0] if schedule else "n_estimators"
    return settings[name] / (schedule.rounds if schedule else adapter.params[name])
