"""What a fitted model consists of.

The fields of these records, and of those that they hold, are what is saved. A change to
any of them needs a new format; see `saved.py`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Arguments, Classes, Estimator, Floats, Ints, Label
from .._numerics.calibrators import Calibrator
from .._numerics.draws import KeepRule, sorted_unique
from .._wrapped.traits import is_pairwise
from .._wrapped.wrappers import is_undercal, links, output_model


@dataclass(frozen=True)
class Member:
    """One fitted clone of the base."""

    estimator: Estimator
    rows: Ints | None  # its training rows; None where they were not recorded
    beta: Floats  # the share of each class that it was given
    class_order: list[int] | None  # its columns in the order of `classes_`, if others
    kernel_width: int | None  # the full width, if X is a precomputed kernel
    has_margins_only: bool  # it has no `predict_proba`
    # Its raw scores are its log-odds. None if `fit` had no rows to measure that on.
    has_log_odds: bool | None = False
    # What its logs lack, as after training from offsets, which hold the intercept.
    intercepts: Floats | None = None
    # The levels of its columns, where it must be given their codes in place of them.
    levels: list[list[Any] | None] | None = None
    # In a test, it predicts with only these trees of a forest or rounds of a booster.
    trees: range | None = None


@dataclass(frozen=True)
class Guide:
    """The pilot, and for each guided class the rule that gives its keep rates."""

    pilot: Member
    rules: list[KeepRule | None]


@dataclass(frozen=True)
class Predictor:
    """Members whose scores are averaged, and then corrected alike."""

    members: list[Member]
    beta: Floats  # the keep rates that training has left for the formula to undo
    guide: Guide | None = None  # gives each row its own beta

    def seen_rows(self) -> Ints:
        """Return the rows that any member or pilot was trained on, ascending."""
        members = self.members + ([self.guide.pilot] if self.guide else [])
        return sorted_unique(np.concatenate([each.rows for each in members]))

    def with_members(self, **fields: object) -> "Predictor":
        """Return a copy in which every member has these fields."""
        members = [replace(each, **fields) for each in self.members]  # type: ignore[arg-type]
        return replace(self, members=members)


@dataclass(frozen=True)
class Upstream:
    """How the rows were downsampled before they reached `fit`."""

    fixed: Floats  # the rate of each class, as `beta` or `prevalence` gave it
    row_mean: Floats | None = None  # each class's mean `sample_beta`, if that was given
    varies: bool = False  # `sample_beta` differed between rows


@dataclass(frozen=True)
class Model:
    """Everything that a prediction needs."""

    predictors: list[Predictor]  # one, or one for each fold of a calibrated ensemble
    calibrator: Calibrator | None = None  # it comes before the formula
    # The method of calibration. Without a calibrator, it is inside the member.
    calibration: str | None = None
    has_named_calibration: bool = False  # it was asked for by name, and not as "auto"
    upstream: Upstream | None = None
    # The threshold of a FixedThresholdClassifier in the base. Our own overrides it.
    threshold: dict[Label, float] | None = None
    old_curves: Arguments | None = None  # of an earlier format; see `saved.py`

    @property
    def predictor(self) -> Predictor:
        """The only predictor, or the first of an ensemble."""
        return self.predictors[0]

    @property
    def member(self) -> Member:
        """The only member, or the first of them."""
        return self.predictors[0].members[0]

    @property
    def members(self) -> list[Member]:
        """The members of all predictors."""
        return [member for each in self.predictors for member in each.members]

    def with_calibrator(self, calibrator: Calibrator | None) -> "Model":
        """Return a copy that has this calibrator, or none."""
        method = calibrator.method if calibrator else None
        return replace(self, calibrator=calibrator, calibration=method)

    def with_predictor(self, **fields: object) -> "Model":
        """Return a copy whose only predictor has these fields."""
        return replace(self, predictors=[replace(self.predictor, **fields)])  # type: ignore[arg-type]


@dataclass(frozen=True)
class Stream:
    """What `partial_fit` carries from call to call. It is saved beside the model."""

    totals: Floats  # each class's weight in the population so far
    majority_index: int  # the class that a bare beta downsamples
    n_batches: int = 1
    recent: dict[str, np.ndarray] | None = None  # scores of the latest batches


def make_member(
    estimator: Estimator, classes: Classes, beta: Floats, rows: Ints | None, n_rows: int
) -> Member:
    """Record a fitted base, once it is certain which of its columns is which class."""
    expected = classes.tolist()
    found = np.asarray(getattr(estimator, "classes_", classes)).tolist()
    if len(found) != len(expected) or set(found) != set(expected):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on the classes {found}, but y has "
            f"{expected}. The estimator must be trained on every class of y, and no "
            "other."
        )
    order = None if found == expected else [found.index(label) for label in expected]
    return Member(
        estimator=estimator,
        rows=rows,
        beta=beta,
        class_order=order,
        kernel_width=n_rows if rows is not None and is_pairwise(estimator) else None,
        has_margins_only=not hasattr(estimator, "predict_proba"),
    )


def mean_beta(members: list[Member]) -> Floats:
    """Average the members' keep rates, in a way that leaves equal ones exact."""
    beta = np.array([member.beta for member in members])
    return beta[0] + (beta - beta[0]).mean(axis=0)


def is_prior_correction(estimator: Estimator) -> bool:
    """Tell whether `estimator` is a `PriorCorrectedClassifier`."""
    return is_undercal(estimator) and hasattr(estimator, "prevalence")


def inner_beta(model: Model) -> Floats | None:
    """Return the beta that a PriorCorrectedClassifier inside the base undoes."""
    base = model.member.estimator
    if model.has_named_calibration or not links(base):
        return None
    inner = output_model(base)
    return inner.class_beta_ if is_prior_correction(inner) else None
