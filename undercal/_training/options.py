"""The sampling estimator's options, checked before any row is touched."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._core.calibrators import METHODS
from .._core.sizes import check_strategy, is_default, sample_sizes
from .._data.data import Subset
from .._data.numbers import is_count, is_number
from .._data.types import Classes, Estimator, Folds, Ints, Shares, Strategy
from .._samplers.external import check_external, is_random_sampler
from .._wrapped.calls import blamed
from .._wrapped.traits import gives_scores, will_have
from .._wrapped.walk import argument_path, final_step, is_estimator, scoring_parts

# Time and memory grow with both numbers, and far beyond real use they are a mistake,
# such as an ID column for y. Pilots, calibrators and trials cost more for each class.
MOST_MEMBERS = 10_000
MOST_CLASSES, MOST_CLASSES_BEYOND_DEFAULTS = 10_000, 1_000
_CALIBRATIONS = ("auto", *METHODS)
FLAG = bool | np.bool_
_WANTED = {
    "n_estimators": "an integer of at least 1",
    "ensemble": "True or False",
    "self_check": "True or False",
    "correct_in": "'predict' or 'fit'",
    "calibration": f"None or one of {_CALIBRATIONS}",
    "cv": "at least 2 folds, a splitter or a list of (train, test) positions",
    "pilot": "None or a classifier with predict_proba or decision_function",
    "n_jobs": "None or an integer other than 0",
    "verbose": "an integer of at least 0",
}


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
    self_check: bool = True
    n_jobs: int | None = None
    verbose: int = 0

    def check(self, base: Estimator, n_classes: int) -> None:
        """Refuse options that are unknown, or that cannot work together."""
        self.check_each()
        has_tolerance = self.tolerance is not None
        is_plain = not (self.sampler == "guided" or self.calibration or has_tolerance)
        if n_classes > (MOST_CLASSES if is_plain else MOST_CLASSES_BEYOND_DEFAULTS):
            raise ValueError(
                f"y has {n_classes:,} classes. The limit is {MOST_CLASSES:,}, and "
                f"{MOST_CLASSES_BEYOND_DEFAULTS:,} with guided sampling, calibration "
                "or a tolerance. Check that y holds the labels. If it does, merge the "
                "rarest classes, or use a fixed uniform sample with calibration=None."
            )
        _check_base(base)
        if not will_have(base, "predict_proba"):
            _check_margins(base, self.calibration, n_classes)
        if not callable(self.sampling_strategy) or self.beta is not None:
            check_strategy(self.sampling_strategy, self.beta)
        if self.sampler not in ("uniform", "guided"):
            check_external(self.sampler, base, self.calibration, self.correct_in)
            if self._has_size() or has_tolerance:
                raise ValueError(
                    f"{type(self.sampler).__name__} sets the size of the sample "
                    "itself. Set its own sampling_strategy, and leave this estimator's "
                    "sampling_strategy, beta and tolerance alone."
                )
        elif has_tolerance and self._has_size():
            raise ValueError(
                "tolerance finds the size of the sample, so leave sampling_strategy "
                "and beta alone, or leave tolerance out."
            )

    def _has_size(self) -> bool:
        return self.beta is not None or not is_default(self.sampling_strategy)

    @property
    def draws_at_random(self) -> bool:
        """Whether every row has a known keep rate, as the formula needs."""
        return isinstance(self.sampler, str) or is_random_sampler(self.sampler)

    def sizes(self, classes: Classes, subset: Subset) -> Ints:
        """Return the rows to keep of each class."""
        strategy = self.sampling_strategy
        if callable(strategy):
            strategy = strategy(classes[subset.codes[subset.rows()]])
        return sample_sizes(classes, subset.counts, strategy, self.beta)

    def check_each(self) -> None:
        """Refuse any option that is wrong by itself."""
        cv, pilot, n_jobs, method = self.cv, self.pilot, self.n_jobs, self.calibration
        has_folds = hasattr(cv, "split") or isinstance(cv, Iterable)
        has_folds &= not isinstance(cv, str)
        is_valid = {
            "n_estimators": is_count(self.n_estimators, 1),
            "ensemble": isinstance(self.ensemble, FLAG),
            "self_check": isinstance(self.self_check, FLAG),
            "correct_in": str(self.correct_in) in ("predict", "fit"),
            "calibration": method is None or str(method) in _CALIBRATIONS,
            "cv": cv is None or is_count(cv, 2) or has_folds,
            "pilot": pilot is None or (is_estimator(pilot) and gives_scores(pilot)),
            "n_jobs": n_jobs is None or (is_count(n_jobs, -(2**31)) and n_jobs != 0),
            "verbose": isinstance(self.verbose, bool) or is_count(self.verbose, 0),
        }
        for name, wanted in _WANTED.items():
            if not is_valid[name]:
                value = getattr(self, name)
                raise ValueError(f"{name} must be {wanted}; got {value!r}.")
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
        if self.n_estimators > MOST_MEMBERS:
            raise ValueError(
                f"n_estimators must be at most {MOST_MEMBERS:,}; got "
                f"{self.n_estimators:,}. It is the number of samples to fit and "
                "average. For a booster's rounds, set estimator__n_estimators."
            )


def check_tolerance(value: object) -> None:
    """Refuse anything but a share of the skill. 0 asks for all rows."""
    if not (is_number(value) and 0 <= value < 1):
        raise ValueError(f"tolerance must be a number in [0, 1); got {value!r}.")


def _check_base(base: Estimator) -> None:
    """Refuse a base with a part that cannot be fitted on a sample."""
    for path, part in scoring_parts(base):
        if isinstance(part, FrozenEstimator):
            raise ValueError(
                f"{path} is a FrozenEstimator, which would be corrected for a sample "
                "that it never saw. For a model that is trained already, use "
                "PriorCorrectedClassifier."
            )
    for link in argument_path(base):
        cv = getattr(link.part, "__dict__", {}).get("cv")
        listed = hasattr(cv, "__iter__") and not isinstance(cv, str)
        if listed or hasattr(cv, "test_fold"):
            raise ValueError(
                f"The cv of {type(link.part).__name__} names rows by their position in "
                f"X ({type(cv).__name__}), but the estimator is fitted on a sample. "
                "Put the search around this estimator, or give it a cv that makes its "
                "own folds."
            )


def _check_margins(base: Estimator, calibration: str | None, n_classes: int) -> None:
    """Refuse a base without probabilities, unless a calibration can learn them."""
    name = type(base).__name__
    if not gives_scores(base):
        message = (
            f"{name} has neither predict_proba nor decision_function, so there is "
            "nothing to correct or to learn a calibration from. Use a classifier that "
            "has one of them."
        )
        raise blamed(ValueError(message))
    if calibration is None:
        message = (
            f"{name} has no predict_proba for the formula to correct. Set "
            "calibration='auto' to learn probabilities from its decision_function."
        )
        raise blamed(ValueError(message))
    shape = getattr(final_step(base), "decision_function_shape", None)
    if n_classes > 2 and shape == "ovo":
        raise ValueError(
            "Calibration needs one score per class. Set decision_function_shape='ovr'."
        )
