"""Facts about a classifier's library. The defaults suit an unknown one."""

from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from .._data import Arguments, Floats, Ints, Rng, Table
from .._data.containers import CHUNK_CELLS
from .._data.labels import Labels
from .._data.numbers import is_count, is_number
from .._data.table import Data

LIBRARIES = "sklearn", "lightgbm", "xgboost", "catboost"  # each has a module here
# "linear" is a logistic regression that is solved to its optimum, and "parametric" any
# other model of few parameters. A "forest" may be a single tree.
Family = Literal["linear", "parametric", "booster", "forest", "other"]
IsDone = Callable[[int, Floats], bool]  # see `Adapter.fit_in_stages`

# The size of a small pilot. It only has to rank rows roughly, and every tree and leaf
# adds to the time of scoring the pool.
PILOT_TREES, PILOT_RATE, PILOT_DEPTH = 12, 0.3, 4
# Limits on the rows in a leaf are scaled down no further. Smaller leaves would hold
# single events, and so fit noise.
SMALLEST_LEAF = 10
FEWEST_IN_A_LEAF = 3  # where the sample is so small that the limit hides a signal


class Convention(NamedTuple):
    """The arguments of `fit` by which a library takes validation sets."""

    features: str
    labels: str | None  # None: `features` holds (X, y) pairs
    weights: str
    offsets: str | None = None
    listed: bool = True  # it takes several sets, so weights come in a list

    @property
    def arguments(self) -> list[str]:
        names = self.features, self.labels, self.weights, self.offsets
        return [name for name in names if name]


class Schedule(NamedTuple):
    """A booster's rounds and learning rate, and the names of those two settings."""

    names: tuple[str, str]
    rounds: int
    rate: float

    @property
    def length(self) -> float:
        """The rounds times the rate. Boosters of equal length learn about as much."""
        return self.rounds * self.rate


class Adapter:
    """A classifier, with what is known of its library."""

    # The settings that mean something else on a sample. Limits in units of the loss,
    # such as `reg_lambda`, do not: nearly all of it comes from the events.
    scaled: ClassVar[str] = ""  # they count rows, and so are scaled with the sample
    pinned: ClassVar[str] = ""  # their defaults follow the number of rows or rounds
    need_all_rows: ClassVar[str] = ""  # no value does on a sample what theirs does
    penalties: ClassVar[str] = ""  # they are compared with sums of weights
    conventions: ClassVar[tuple[Convention, ...]] = ()
    offset_argument: ClassVar[str | None] = None  # per-row log-odds to start from
    resume_argument: ClassVar[str | None] = None  # an earlier model to continue
    # It raises an error when it predicts on a level that it was not trained on.
    refuses_unseen_levels: ClassVar[bool] = False
    # It encodes a level by the numbers of its rows and events, and ignores weights.
    encodes_by_counts: ClassVar[bool] = False
    # It ignores the levels that have fewer rows than its limits ask for.
    drops_rare_levels: ClassVar[bool] = False
    # It multiplies its penalty by the mean weight of the rows.
    scales_penalty_by_weight: ClassVar[bool] = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @cached_property
    def params(self) -> Arguments:
        """The settings as they were when first read; a booster is slow to list them."""
        if not hasattr(self.estimator, "get_params"):
            return {}
        return self.estimator.get_params(deep=False)

    def setting(self, name: str) -> tuple[str, Any]:
        """Return the name under which a setting is given, and its value or None."""
        return name, self.params.get(name)

    @property
    def family(self) -> Family:
        return "other"

    @property
    def can_overfit(self) -> bool:
        """Whether it is flexible enough to memorise its events."""
        return self.family not in ("linear", "parametric")

    @property
    def has_unbounded_steps(self) -> bool:
        """Whether it is a booster without any bound on the step that a leaf takes."""
        return self.family == "booster" and not self.has_leaf_penalty()

    @property
    def is_solved_logistic(self) -> bool:
        """Whether it is a logistic regression whose solver copes with any weights."""
        return self.family == "linear" and not self.steps_by_weight()

    # Scores

    def is_logistic(self) -> bool:
        """Tell whether probabilities are the softmax of scores that can be rescaled."""
        return False

    def takes_offsets(self) -> bool:
        """Tell whether it can be trained with offsets, and then rescaled."""
        # One Newton step, as a forest takes, ends near where the offsets began.
        is_boosted = self.offset_argument is not None and self.family != "forest"
        return is_boosted and self.is_logistic()

    def is_shifted_after_training(self, n_classes: int) -> bool:
        """Tell whether it takes no offsets, and is better shifted than weighted.

        Adding a constant to its scores afterwards then replaces a constant offset.
        """
        return False

    def steps_by_weight(self) -> bool:
        """Tell whether a row's weight multiplies its step, so that it can diverge."""
        return False

    def n_stochastic_coefficients(self) -> int:
        """Count the coefficients of a linear model fitted by stochastic gradients."""
        return 0

    def has_score_per_class(self) -> bool:
        """Tell whether even two classes have a score each, not one log-odds."""
        return False

    def to_scores(self, logs: Floats) -> Floats:
        """Turn logs of shape (..., k) into the scores that the library takes."""
        if logs.shape[-1] > 2 or self.has_score_per_class():
            return logs
        return np.atleast_1d(logs[..., 1] - logs[..., 0])

    def raw_scores(self, X: Table) -> Floats | None:
        """Return its raw scores, which may be log-odds, or None if it has none."""
        method = getattr(self.estimator, "decision_function", None)
        return None if method is None else method(X)

    def rescale(self, slope: float, shift: Floats) -> None:
        """Turn the fitted scores z into ``slope * z + shift``. Call it on a copy only.

        `shift` has one value for each score; see `to_scores`.
        """
        raise NotImplementedError

    def intercepts_after_offsets(self, n_classes: int) -> Floats:
        """Return logs that it adds in prediction, though it started from offsets."""
        return np.zeros(n_classes)

    def misreads_levels(self, X: Table) -> bool:
        """Tell whether it confuses the levels of this frame when it predicts."""
        return False

    # Continued training, for those with a resume_argument

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        """Return a copy of an earlier model with `shift` added to its scores."""
        raise NotImplementedError

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        """Return the log-odds of a model in any form that `resume_argument` takes."""
        raise NotImplementedError

    def check_continued(self, earlier: object, X: Table) -> None:
        """Refuse a fitted model whose earlier trees no longer read X as they did."""

    # Training

    def has_leaf_penalty(self) -> bool:
        """Tell whether some setting bounds the step that a booster's leaf takes.

        Without one, the step is the leaf's event rate over the predicted rate, which is
        huge where events are very rare, or are weighted as if they were.
        """
        return True

    def count_leaves(self) -> int:
        """Return about how many leaves each of its trees can have."""
        names = "num_leaves", "max_leaves", "max_leaf_nodes", "depth", "max_depth"
        given = {name: self.params.get(name) for name in names}
        limits = [
            2 ** min(limit, 7) if "depth" in name else limit
            for name, limit in given.items()
            if is_count(limit, 1)
        ]
        return min(limits, default=2**6)

    def overhead_rows(self) -> int:
        """Return the time of a fit on very few rows, as a number of further rows."""
        return 1000 + 120 * self.count_leaves() * (self.family == "booster")

    def pilot_settings(self) -> Arguments:
        """Return the settings of a version with few and small trees, if it has any."""
        small: Arguments = {}
        if self.family in ("booster", "forest"):
            small = {"n_estimators": PILOT_TREES, "oob_score": False}
            small["min_samples_leaf"] = SMALLEST_LEAF
        if self.family == "booster" and self.count_leaves() > 2**PILOT_DEPTH:
            small["max_depth"] = PILOT_DEPTH
        small = {name: value for name, value in small.items() if name in self.params}
        if schedule := self.schedule():
            small |= zip(schedule.names, (PILOT_TREES, PILOT_RATE), strict=True)
        return small

    def quiet_settings(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        """Return the settings and fit arguments that hide a trial fit from the user.

        A trial prints nothing, and calls only the callbacks that change the model.
        An argument that is returned as None is left out.
        """
        return {}, dict.fromkeys(arguments.keys() & {"callbacks", "monitor"})

    def schedule_callbacks(self, arguments: Arguments) -> list[object]:
        """List the callbacks that change the settings from round to round."""
        return []

    def schedule(self) -> Schedule | None:
        """Return a booster's rounds and learning rate, if they are known."""
        return None

    def row_limits(self) -> dict[str, int]:
        """Return the settings that count rows. The least rows in a leaf come first."""
        given = map(self.setting, self.scaled.split())
        return {name: value for name, value in given if is_count(value, 1)}

    def scaled_settings(self, share: float, smallest: int) -> Arguments:
        """Scale the `row_limits` to a share of the rows, but none below `smallest`."""
        limits = self.row_limits()
        scaled = {name: max(round(n * share), smallest) for name, n in limits.items()}
        return {name: n for name, n in scaled.items() if n < limits[name]}

    def smaller_limits(
        self, n_rows: int, share: float, large: float, has_levels: bool
    ) -> Arguments:
        """Scale the `row_limits` to a sample, if any is over the share `large` of it.

        The sample has `n_rows`, which are a `share` of the table. `has_levels` says
        that the table has category columns.
        """
        scaled = self.scaled_settings(share, FEWEST_IN_A_LEAF)
        limits = {k: n for k, n in self.row_limits().items() if k in scaled}
        # These are numbers of rows to draw, which only have to fit into a fold.
        for name in limits.keys() & {"max_samples", "validation_fraction"}:
            if limits[name] < n_rows / 2:
                del scaled[name], limits[name]
        if not has_levels and limits.pop("min_data_per_group", 0):
            del scaled["min_data_per_group"]  # it has no effect then
        return scaled if max(limits.values(), default=0) > large * n_rows else {}

    def penalties_without(self, weight: float) -> Arguments:
        """Return penalties that do as much to events that lose this class weight.

        They stop at 1, as the weight of one event, which keeps the steps bounded.
        """
        given = map(self.setting, self.penalties.split())
        return {k: max(v / weight, 1) for k, v in given if is_number(v) and v > 1}

    def needed_settings(self, labels: Labels, validates: bool) -> Arguments:
        """Return settings without which a fit on any sample would go wrong."""
        return {}

    def defaults_for(self, counts: Ints, arguments: Arguments) -> Arguments:
        """Return the defaults that the library would choose for these class counts."""
        return {}

    def needs_all_rows(self) -> list[str]:
        """Name the settings in use whose effect no sample can imitate."""
        given = map(self.setting, self.need_all_rows.split())
        return [name for name, value in given if np.any(value)]

    def in_sample_units(self, share: float, smallest: int) -> tuple[Arguments, float]:
        """Return settings for a sample, and the factor for its weights that they need.

        It is 1 unless the library reads one setting both in rows and in weight. That
        setting is then scaled like the `row_limits`.
        """
        return {}, 1.0

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        """Return the positions of the columns that it treats as categories."""
        return []

    # Some of a booster's rounds, or of a forest's trees

    def n_independent_trees(self) -> int:
        """Return the trees of a forest that can grow and score them apart, or 0."""
        return 0

    def has_first_rounds(self) -> bool:
        """Tell whether a long fit begins with the very trees of a shorter one."""
        return False

    def scores_of_trees(self, X: Table, trees: range) -> Floats:
        """Return the raw scores of a booster's first rounds, or of a forest's trees."""
        raise NotImplementedError

    def stops_early(self, arguments: Arguments) -> bool:
        """Tell whether its settings, or these arguments of `fit`, choose its rounds."""
        return False

    def settings_for_any_rounds(self, counts: Ints, arguments: Arguments) -> Arguments:
        """Return settings under which a change of the rounds changes nothing else."""
        return {}

    def fit_in_stages(
        self, fit: Callable[..., object], X: Table, stages: list[int], is_done: IsDone
    ) -> Any:
        """Grow a throwaway booster by ``fit(booster)`` until it `is_done`; return it.

        That function is given each of the `stages`, which are numbers of rounds, with
        the raw scores of X there. A library without a callback that can predict is
        fitted up to every third stage, counted from the last.
        """
        start = 0
        for end in range(len(stages), 3, -3)[::-1] or [len(stages)]:
            fit(model := self.with_rounds(stages[end - 1]))
            scores_of = adapter_for(model).scores_of_trees
            if any(is_done(n, scores_of(X, range(n))) for n in stages[start:end]):
                break
            start = end
        return model

    def with_rounds(self, n_rounds: int) -> Any:
        """Return a booster to fit next, which keeps any earlier trees if it can."""
        raise NotImplementedError

    # Validation sets

    def validation_pairs(
        self, convention: Convention, arguments: Arguments
    ) -> list[tuple[Table, Table, object]]:
        """Return the features, labels and weights of each validation set."""
        features = arguments[convention.features]
        labels = arguments.get(convention.labels or "")
        if convention.labels is None:
            single = isinstance(features, tuple) and not isinstance(features[0], tuple)
            pairs = [features] if single else list(features)
        elif convention.listed and type(features) is type(labels) is tuple:
            pairs = list(zip(features, labels, strict=True))
        else:
            pairs = [(features, labels)]
        weights = arguments.get(convention.weights)
        if not isinstance(weights, dict):  # LightGBM also takes {position: weights}
            listed = weights if weights is not None and convention.listed else [weights]
            weights = dict(enumerate(listed))
        return [(X, y, weights.get(index)) for index, (X, y) in enumerate(pairs)]

    def validation_arguments(
        self, convention: Convention, sets: list[Data], arguments: Arguments
    ) -> Arguments:
        """Return the arguments that must change, for `fit` to get these sets."""
        changed: Arguments = {}
        given = self.validation_pairs(convention, arguments)
        if any(each.X is not X for each, (X, _, _) in zip(sets, given, strict=True)):
            X, y = zip(*((k.X, k.labels.as_given()) for k in sets), strict=True)
            if convention.labels is None:
                changed[convention.features] = list(zip(X, y, strict=True))
            elif isinstance(arguments[convention.features], tuple):
                changed = {convention.features: X, convention.labels: y}
            else:
                changed = {convention.features: X[0], convention.labels: y[0]}
        if any(each.weights is not None for each in sets):
            weights = [
                np.ones(k.n_rows) if k.weights is None else k.weights for k in sets
            ]
            changed[convention.weights] = weights if convention.listed else weights[0]
        if convention.offsets and sets[0].offsets is not None:
            changed[convention.offsets] = [each.offsets for each in sets]
        return changed

    # Export

    def prepare_for_export(self) -> None:
        """Make the library's own file of the fitted model predict as the model does."""

    def input_names(self) -> object:
        """Return the fitted names of columns and levels, which an edit must keep."""
        return list(getattr(self.estimator, "feature_names_in_", ()))

    def made_up_rows(self, n_rows: int, rng: Rng) -> Table | None:
        """Return rows that the fitted model can score, or None if none can be made.

        An edit is verified on them where no row of the user's is at hand.
        """
        return random_rows(n_rows, self.estimator.n_features_in_, rng)

    def onnx_obstacle(self) -> str | None:
        """Name a setting that the library's ONNX converter gets wrong, if any."""
        return None

    def onnx_converter(self) -> object:
        """Prepare a private copy for skl2onnx; return any converter that it lacks."""
        return None


def read_schedule(
    params: Arguments, names: tuple[str, str], defaults: tuple[int, float] = (100, 0.1)
) -> Schedule | None:
    """Return the schedule in `params`, unless the library itself will refuse it."""
    rounds, rate = (
        default if params.get(name) is None else params[name]
        for name, default in zip(names, defaults, strict=True)
    )
    is_valid = is_count(rounds, 1) and is_number(rate) and rate > 0
    return Schedule(names, int(rounds), rate) if is_valid else None


def random_rows(n_rows: int, n_columns: int, rng: Rng) -> Floats:
    """Return rows of many magnitudes, which reach many of a model's leaves.

    A very wide model gets fewer rows, which then take about as much memory as it.
    """
    n_rows = int(np.clip(CHUNK_CELLS // n_columns, 2, n_rows))
    magnitudes = np.geomspace(1e-6, 1e4, n_rows)[:, None]
    return rng.standard_normal((n_rows, n_columns)) * magnitudes


def adapter_for(estimator: object) -> Adapter:
    """Return the adapter for the library of `estimator`, or of a parent class."""
    for kind in type(estimator).__mro__:
        if (library := kind.__module__.partition(".")[0]) in LIBRARIES:
            return adapter_class(library)(estimator)
    return Adapter(estimator)


@cache
def adapter_class(library: str) -> type[Adapter]:
    """Return a library's adapter. Its module imports the library only when used."""
    return import_module(f".{library}", __package__).ADAPTER
