"""The sampling estimator's options, checked before any row is touched."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..._core.calibrators import METHODS
from ..._core.sizes import check_strategy, is_default, sample_sizes
from ..._data.numbers import check_count, is_count, is_number
from ..._data.types import Classes, Estimator, Folds, Ints, Shares, Strategy
from ..._sample.external import check_external, is_random_sampler
from ..._sample.sample import Subset
from ..._wrapped.errors import blamed
from ..._wrapped.traits import will_have
from ..._wrapped.walk import final_step, is_estimator, scoring_parts

# Time and memory grow with both numbers, and far beyond real use they are a mistake,
# such as an ID column for y. Pilots, calibrators and trials cost more for each class.
MOST_MEMBERS = 10_000
MOST_CLASSES, MOST_CLASSES_BEYOND_DEFAULTS = 10_000, 1_000
_CALIBRATIONS = ("auto", *METHODS)


@dataclass(frozen=True)
class Options:
    """What to draw, where to correct, and how to calibrate."""

    sampling_strategy: Strategy | Callable[[Classes], Strategy] = "auto"
    beta: Shares | None = None
    tolerance: float | None = None
    sampler: str | Estimator = "uniform"
    pilot: Estimator | None = None
    correct_in: str = "predict"
    n_estimators: int = 1
    calibration: str | None = None
    cv: Folds = 5
    ensemble: bool = True

    def check(self, base: Estimator, n_classes: int) -> None:
        """Refuse options that are unknown, or that cannot work together."""
        self.check_each()
        self._check_limits(n_classes)
        _refuse_frozen(base)
        _check_scores(base, self.calibration, n_classes)
        if not callable(self.sampling_strategy) or self.beta is not None:
            check_strategy(self.sampling_strategy, self.beta)
        has_size = self.beta is not None or not is_default(self.sampling_strategy)
        if self.tolerance is not None and has_size:
            raise ValueError(
                "tolerance finds the size of the sample, so leave sampling_strategy "
                "and beta alone, or leave tolerance out."
            )
        if self.sampler in ("uniform", "guided"):
            return
        check_external(self.sampler, base, self.calibration, self.correct_in)
        if has_size or self.tolerance is not None:
            raise ValueError(
                f"{type(self.sampler).__name__} sets the size of the sample itself. "
                "Set its own sampling_strategy, and leave this estimator's "
                "sampling_strategy, beta and tolerance alone."
            )

    def resolved(self, base: Estimator) -> "Options":
        """Settle ``calibration="auto"``, where no evidence is needed for that."""
        if self.calibration != "auto":
            return self
        is_random = isinstance(self.sampler, str) or is_random_sampler(self.sampler)
        if not (is_random and will_have(base, "predict_proba")):  # there is no formula
            return replace(self, calibration="sigmoid", ensemble=False)
        return replace(self, calibration=None) if self.tolerance == 0 else self

    def sizes(self, classes: Classes, subset: Subset) -> Ints:
        """Return the rows to keep of each class."""
        strategy = self.sampling_strategy
        if callable(strategy):
            strategy = strategy(classes[subset.codes[subset.rows()]])
        return sample_sizes(classes, subset.counts, strategy, self.beta)

    def _check_limits(self, n_classes: int) -> None:
        if self.n_estimators > MOST_MEMBERS:
            raise ValueError(
                f"n_estimators must be at most {MOST_MEMBERS:,}; got "
                f"{self.n_estimators:,}. It is the number of samples to fit and "
                "average. For a booster's rounds, set estimator__n_estimators."
            )
        is_plain = (
            not (self.sampler == "guided" or self.calibration)
            and self.tolerance is None
        )
        if n_classes > (MOST_CLASSES if is_plain else MOST_CLASSES_BEYOND_DEFAULTS):
            raise ValueError(
                f"y has {n_classes:,} classes. The limit is {MOST_CLASSES:,}, and "
                f"{MOST_CLASSES_BEYOND_DEFAULTS:,} with guided sampling, calibration "
                "or a tolerance. Check that y holds the labels, or merge the rarest "
                "classes."
            )

    def check_each(self) -> None:
        """Refuse any option that is wrong by itself."""
        check_count(self.n_estimators, "n_estimators", 1)
        check_flag(self.ensemble, "ensemble")
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
        cv, pilot = self.cv, self.pilot
        has_folds = isinstance(cv, Iterable) or hasattr(cv, "split")
        rules = {
            "correct_in": (
                _is_among(self.correct_in, ("predict", "fit")),
                "'predict' or 'fit'",
            ),
            "calibration": (
                self.calibration is None or _is_among(self.calibration, _CALIBRATIONS),
                f"None or one of {_CALIBRATIONS}",
            ),
            "cv": (
                cv is None
                or is_count(cv, 2)
                or (has_folds and not isinstance(cv, str)),
                "at least 2 folds, a splitter or a list of (train, test) positions",
            ),
            "pilot": (
                pilot is None or (is_estimator(pilot) and _gives_scores(pilot)),
                "None or a classifier with predict_proba or decision_function",
            ),
        }
        for name, (valid, rule) in rules.items():
            if not valid:
                raise ValueError(f"{name} must be {rule}; got {getattr(self, name)!r}.")


def check_tolerance(value: object) -> None:
    """Refuse anything but a share of the skill. 0 asks for all rows."""
    if not (is_number(value) and 0 <= value < 1):
        raise ValueError(f"tolerance must be a number in [0, 1); got {value!r}.")


def check_flag(value: object, name: str) -> None:
    """Refuse anything but a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_running(n_jobs: object, verbose: object) -> None:
    """Refuse values that joblib or the progress report would misread."""
    if n_jobs is not None and not (is_count(n_jobs, -(2**31)) and n_jobs != 0):
        raise ValueError(
            f"n_jobs must be None or an integer other than 0; got {n_jobs!r}."
        )
    if not isinstance(verbose, bool):
        check_count(verbose, "verbose", 0)


def _is_among(value: object, names: tuple[str, ...]) -> bool:
    return isinstance(value, str) and value in names


def _refuse_frozen(base: Estimator) -> None:
    for path, part in scoring_parts(base):
        if isinstance(part, FrozenEstimator):
            raise ValueError(
                f"{path} is a FrozenEstimator, which would be corrected for a sample "
                "that it never saw. For a model that is trained already, use "
                "PriorCorrectedClassifier."
            )


def _check_scores(base: Estimator, calibration: str | None, n_classes: int) -> None:
    name = type(base).__name__
    if will_have(base, "predict_proba"):
        return
    if not _gives_scores(base):
        message = (
            f"{name} has neither predict_proba nor decision_function, so there is "
            "nothing to correct or to learn a calibration from. Use a classifier that "
            "has one of them."
        )
        raise blamed(ValueError(message))
    if calibration is None:
        message = (
            f"{name} has no predict_proba for the formula to correct. Set "
            "calibration='sigmoid' to learn probabilities from its decision_function."
        )
        raise blamed(ValueError(message))
    shape = getattr(final_step(base), "decision_function_shape", None)
    if n_classes > 2 and shape == "ovo":
        raise ValueError(
            "Calibration needs one score per class. Set decision_function_shape='ovr'."
        )


def _gives_scores(estimator: Estimator) -> bool:
    return will_have(estimator, "predict_proba") or hasattr(
        estimator, "decision_function"
    )
