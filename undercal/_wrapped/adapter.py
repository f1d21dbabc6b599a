"""Facts about a classifier's library. The defaults suit an unknown one.

What undercal makes of these facts is decided in `policy`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._data.numbers import is_count, is_number
from .._data.rows import as_indexable, take_rows
from .._data.types import Arguments, Classes, Estimator, Floats, Ints, Table
from .settings import Settings

_MOST_CELLS = 2**21  # in the made-up rows on which an export is verified
_LIMITS_ON_ALL_ROWS = "min_samples_split", "max_samples", "validation_fraction"


class Family(Enum):
    """The kinds of classifier that react differently to sampling."""

    LINEAR = auto()  # logistic regression, solved to its optimum
    PARAMETRIC = auto()  # any other model of few parameters
    BOOSTER = auto()
    FOREST = auto()  # trees that are grown without shrinkage, or one such tree
    OTHER = auto()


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


@dataclass(frozen=True)
class ValidationSet:
    """Rows on which a booster decides when to stop."""

    X: Table
    y: Table
    codes: Ints
    weights: Floats | None = None
    has_own_weights: bool = False  # without any, its class shares do not count
    offsets: Floats | None = None
    # Some of its rows, and weights with which they stand in for the whole set.
    sample: tuple[Ints, Floats] | None = None


@dataclass(frozen=True)
class Balance:
    """How equal the classes are among the rows that a classifier was trained on."""

    mix: Floats  # each class's share of the weight
    in_weight: bool
    in_rows: bool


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

    settings: ClassVar[Settings] = Settings()
    conventions: ClassVar[tuple[Convention, ...]] = ()
    offset_argument: ClassVar[str | None] = None  # per-row log-odds to start from
    resume_argument: ClassVar[str | None] = None  # an earlier model to continue
    # Arguments of fit, beside validation sets, that a short pilot must not get.
    stopping_arguments: ClassVar[tuple[str, ...]] = ()
    # It raises an error when it predicts on a level that it was not trained on.
    refuses_unseen_levels: ClassVar[bool] = False
    # It encodes a level by the numbers of its rows and events, and ignores weights.
    encodes_by_counts: ClassVar[bool] = False
    # It goes through all the levels of a column in each fit and each prediction.
    lists_levels: ClassVar[bool] = False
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
        return Family.OTHER

    @property
    def has_trees(self) -> bool:
        return self.family in (Family.BOOSTER, Family.FOREST)

    # Scores

    def is_logistic(self) -> bool:
        """Tell whether probabilities are the softmax of scores that can be rescaled."""
        return False

    def takes_offsets(self) -> bool:
        """Tell whether it can be trained with offsets, and then rescaled."""
        return self.offset_argument is not None and self.is_logistic()

    def is_shifted_after_training(self, n_classes: int) -> bool:
        """Tell whether it takes no offsets, and is better shifted than weighted.

        Adding a constant to its scores afterwards then replaces a constant offset.
        """
        return False

    def steps_by_weight(self) -> bool:
        """Tell whether a row's weight multiplies its step, so that it can diverge."""
        return False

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
        """Turn the fitted scores z into ``slope * z + shift``, in place.

        `shift` has one value for each score; see `to_scores`.
        """
        raise NotImplementedError

    def add_logs(self, logs: Floats) -> None:
        """Add a constant to each class's log-probability, in place.

        For a booster that was trained with offsets, they become its intercepts.
        """
        self.rescale(1.0, self.to_scores(logs))

    # Continued training, for those with a resume_argument

    def can_prepend(self, earlier: object, arguments: Arguments) -> bool:
        """Tell whether `prepend` will work. If not, the library continues by itself."""
        return True

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        """Return a copy of an earlier model with `shift` added to its scores."""
        raise NotImplementedError

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        """Return the log-odds of a model in any form that `resume_argument` takes."""
        raise NotImplementedError

    def prepend(self, earlier: object) -> None:
        """Put the trees of an earlier model in front of the fitted ones, in place."""
        raise NotImplementedError

    # Training

    def has_leaf_penalty(self) -> bool:
        """Tell whether some setting bounds the step that a booster's leaf takes."""
        return True

    def count_leaves(self) -> int:
        """Return about how many leaves each of a booster's trees can have."""
        return 0

    def overhead_rows(self, levels: list[Ints]) -> int:
        """Return the time of a fit on very few rows, as a number of further rows.

        `levels` count the rows of each level, for category columns that have many. It
        is a rough figure. Measured times would make a seeded fit unrepeatable.
        """
        return 1000

    def for_trials(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        """Return the settings and fit arguments that hide a trial fit from the user.

        A trial prints nothing, and calls only the callbacks that change the model.
        An argument that is returned as None is left out.
        """
        return {}, dict.fromkeys(arguments.keys() & {"callbacks", "monitor"})

    def schedule_callbacks(self, arguments: Arguments) -> list[object]:
        """List the callbacks that change the settings from round to round."""
        return []

    def shortened(self, n_trees: int, rate: float, leaf_rows: int) -> Estimator | None:
        """Return a version with few trees and no early stopping, if it has trees."""
        return None

    def depth_settings(self, depth: int) -> Arguments:
        """Return settings that keep its trees within this depth."""
        return {}

    def schedule(self) -> Schedule | None:
        """Return a booster's rounds and learning rate, if they are known."""
        return None

    def can_keep_first_rounds(self) -> bool:
        """Tell whether a long fit begins with the very trees of a shorter one."""
        return False

    def keep_first_rounds(self, n_rounds: int) -> None:
        """Make the fitted model predict with its first rounds only."""
        raise NotImplementedError

    def row_limits(self) -> dict[str, int]:
        """Return the settings that count rows, such as the least rows in a leaf."""
        given = map(self.setting, self.settings.scaled.split())
        return {name: value for name, value in given if is_count(value, 1)}

    def scaled_settings(self, share: float, smallest: int) -> Arguments:
        """Scale the `row_limits` to a share of the rows, but none below `smallest`."""
        limits = self.row_limits()
        scaled = {name: max(round(n * share), smallest) for name, n in limits.items()}
        return {name: n for name, n in scaled.items() if n < limits[name]}

    def settings_to_split(self, n_rows: int, share: float) -> Arguments:
        """Scale those `row_limits` that would leave so many rows next to no split."""
        scaled = self.scaled_settings(share, int(np.clip(n_rows // 5, 2, 10)))
        return {
            name: scaled[name]
            for name, limit in self.row_limits().items()
            if name in scaled
            and name != "min_data_per_group"  # it limits splits on categories only
            and limit > n_rows * (0.8 if name in _LIMITS_ON_ALL_ROWS else 0.4)
        }

    def label_settings(self, classes: Classes) -> Arguments:
        """Return any settings that it needs, to sort the classes as NumPy does."""
        return {}

    def pinned_settings(self, counts: Ints, arguments: Arguments) -> Arguments:
        """Return the defaults that the library would choose for these class counts."""
        return {}

    def needs_all_rows(self) -> list[str]:
        """Name the settings in use whose effect no sample can imitate."""
        given = map(self.setting, self.settings.need_all_rows.split())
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

    def start_from(self, fitted: Estimator) -> None:
        """Make the next fit begin at the solution of a fitted clone, if it can."""

    def automatic_settings(self, n_rows: int, is_needed: bool) -> Arguments:
        """Return settings that a fit on `n_rows` would choose, and a sample would not.

        `is_needed` says that they must be set even if they would change little.
        """
        return {}

    def prepare_for_weights(self, rare_share: float) -> None:
        """Change settings that fail when a class has so small a share of the weight."""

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

    def validation_metrics(self, arguments: Arguments) -> list[object]:
        """List the metrics that are set for validation. The default is the log loss."""
        return [
            metric
            for source in (self.params, arguments)
            for name in ("eval_metric", "metric", "metrics", "metric_types", "scoring")
            for metric in np.ravel(np.array(source.get(name), dtype=object))
            if metric is not None
        ]

    def take_validation_rows(self, X: Table, rows: Ints) -> Table:
        """Return some rows of a validation set's features."""
        return take_rows(as_indexable(X), rows)

    def validation_arguments(
        self,
        convention: Convention,
        sets: list[ValidationSet],
        arguments: Arguments,
        classes: Classes,
    ) -> Arguments:
        """Return the arguments that must change, for `fit` to get these sets."""
        changed: Arguments = {}
        given = self.validation_pairs(convention, arguments)
        if any(each.X is not X for each, (X, _, _) in zip(sets, given, strict=True)):
            if convention.labels is None:
                changed[convention.features] = [(each.X, each.y) for each in sets]
            elif isinstance(arguments[convention.features], tuple):
                changed[convention.features] = tuple(each.X for each in sets)
                changed[convention.labels] = tuple(each.y for each in sets)
            else:
                changed[convention.features] = sets[0].X
                changed[convention.labels] = sets[0].y
        if any(each.weights is not None for each in sets):
            weights = [
                np.ones(len(each.codes)) if each.weights is None else each.weights
                for each in sets
            ]
            changed[convention.weights] = weights if convention.listed else weights[0]
        if convention.offsets and sets[0].offsets is not None:
            changed[convention.offsets] = [each.offsets for each in sets]
        return changed

    # Explaining a fault

    def rebalancing(self, balance: Balance) -> Iterator[str]:
        """Name the parameters, special to the library, that move the class balance."""
        yield from ()

    def tied_to_class_mix(self, rare_share: float) -> Iterator[str]:
        """Name the settings that do better on a sample than they would on all rows."""
        yield from ()

    def balances_by_weight(self) -> bool:
        """Tell whether automatic class weights allow for the sample weights."""
        return False

    def monotone_constraints(self) -> object:
        """Return the constraints in a form that can be compared, or None."""
        for name, value in self.params.items():
            if name in ("monotone_constraints", "monotonic_cst"):
                return active_constraints(value)
        return None

    # Export

    def prepare_for_export(self) -> None:
        """Make the library's own file of the fitted model predict as the model does."""

    def made_up_rows(self, n_rows: int, rng: np.random.Generator) -> Table | None:
        """Return rows that the fitted model can score, or None if none can be made.

        An edit of the model is verified on them, since no row of the user's is kept.
        """
        return random_rows(n_rows, self.estimator.n_features_in_, rng)

    def prepare_for_onnx(self) -> None:
        """Make a private copy one that skl2onnx converts, or say why it cannot be."""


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


def count_leaves(most_leaves: int | None, depth: int | None) -> int:
    """Return about how many leaves a tree has; a limit that is not positive is none."""
    limits = [most_leaves or 0, 2 ** min(depth, 7) if depth and depth > 0 else 0]
    return min((limit for limit in limits if limit > 0), default=2**7)


def random_rows(n_rows: int, n_columns: int, rng: np.random.Generator) -> Floats:
    """Return rows of many magnitudes, which reach many of a model's leaves.

    A very wide model gets fewer rows, which then take about as much memory as it.
    """
    n_rows = int(np.clip(_MOST_CELLS // n_columns, 2, n_rows))
    magnitudes = np.geomspace(1e-6, 1e4, n_rows)[:, None]
    return rng.standard_normal((n_rows, n_columns)) * magnitudes


def not_convertible(estimator: object, cause: str, remedy: str) -> ValueError:
    """Return the error for a setting that the ONNX converter gets wrong."""
    return ValueError(
        f"The ONNX converter for {type(estimator).__name__} cannot reproduce {cause}. "
        f"{remedy}, or use to_plain and the library's own model file."
    )


def active_constraints(value: Any) -> object:
    """Return ``{feature: direction}`` without the zeros, or None if nothing is left."""
    if isinstance(value, str):
        value = [part.strip("()[] ") for part in value.split(",")]
    pairs = value.items() if isinstance(value, dict) else enumerate(np.ravel(value))
    active = {key: str(way) for key, way in pairs if str(way) not in ("0", "", "None")}
    return active or None


def register_classifier(kind: type, converter: object) -> None:
    """Give skl2onnx one of onnxmltools' converters."""
    from skl2onnx import update_registered_converter
    from skl2onnx.common.shape_calculator import (
        calculate_linear_classifier_output_shapes,
    )

    update_registered_converter(
        kind,
        f"{kind.__module__}.{kind.__name__}",
        calculate_linear_classifier_output_shapes,
        converter,
        options={"nocl": [True, False], "zipmap": [True, False, "columns"]},
    )


@cache
def _adapters() -> dict[str, type[Adapter]]:
    package = import_module(".adapters", __package__)
    names = [module.name for module in iter_modules(package.__path__)]
    return {name: import_module(f".{name}", package.__name__).ADAPTER for name in names}


def adapter_for(estimator: object) -> Adapter:
    """Return the adapter for the library of `estimator`, or of a parent class."""
    for kind in type(estimator).__mro__:
        adapter = _adapters().get(kind.__module__.partition(".")[0])
        if adapter:
            return adapter(estimator)
    return Adapter(estimator)


def known_conventions() -> list[Convention]:
    """List every way to pass validation sets; other libraries imitate these."""
    known = (each for adapter in _adapters().values() for each in adapter.conventions)
    # NGBoost needs no adapter, but has its own name for the validation labels.
    return [*known, Convention("X_val", "Y_val", "val_sample_weight", listed=False)]
