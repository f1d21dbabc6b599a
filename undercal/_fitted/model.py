"""The saved format: plain dicts of estimators, arrays and numbers.

A change to any of them, `KeepRule` and `Calibrator` included, needs a new FORMAT and a
step in `migrate`. The keys of the dicts are part of the format; the types' names are
not.
"""

from typing import TypedDict

import numpy as np

from .._core.calibrators import Calibrator
from .._core.keep_rule import KeepRule
from .._data.types import Classes, Estimator, Floats, Ints, Label
from .._wrapped.traits import is_pairwise

FORMAT = 5


class Member(TypedDict):
    """One fitted clone of the base."""

    estimator: Estimator
    rows: Ints | None  # its training rows; None where they were not recorded
    rates: Floats  # the share of each class that it was given
    order: list[int] | None  # its columns in the order of `classes_`, if they differ
    kernel_width: int | None  # the full width, if X is a precomputed kernel
    margins: bool  # it has no `predict_proba`
    log_odds: bool | None  # its raw scores are its log-odds; None if never measured


class Guide(TypedDict):
    """The pilot, and for each guided class the rule that gives its keep rates."""

    pilot: Member
    rules: list[KeepRule | None]


class Predictor(TypedDict):
    """Members whose scores are averaged, and then corrected alike."""

    members: list[Member]
    correction: Floats  # the keep rates that training has not undone
    guide: Guide | None  # gives each row its own keep rates, in place of those


class Upstream(TypedDict):
    """How the rows were downsampled before they reached `fit`."""

    fixed: Floats  # the rate of each class, as `beta` or `prevalence` gave it
    row_mean: Floats | None  # on top of that, the mean of `sample_beta` for each class
    varies: bool  # `sample_beta` differed between rows


class Model(TypedDict):
    """Everything that a prediction needs."""

    format: int
    folds: list[Predictor]  # one, or one for each fold of a calibrated ensemble
    calibrator: Calibrator | None
    # The method of calibration. Without a calibrator, it is written into the member.
    calibration: str | None
    upstream: Upstream | None
    # That of a FixedThresholdClassifier in the base, for use if `threshold` is None.
    threshold: dict[Label, float] | None


class Stream(TypedDict):
    """What `partial_fit` carries from call to call. It is saved beside the model."""

    totals: Floats  # each class's weight in the population so far
    usual: int  # the majority class, which a bare beta downsamples
    n_batches: int
    tally: Floats | None  # recent predicted and observed events; see `evidence.tally`


def make_member(
    estimator: Estimator,
    classes: Classes,
    rates: Floats,
    rows: Ints | None,
    n_rows: int,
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
    return Member(
        estimator=estimator,
        rows=rows,
        rates=rates,
        order=None if found == expected else [found.index(label) for label in expected],
        kernel_width=n_rows if rows is not None and is_pairwise(estimator) else None,
        margins=not hasattr(estimator, "predict_proba"),
        log_odds=False,
    )


def make_model(
    predictors: list[Predictor], calibrator: Calibrator | None = None
) -> Model:
    """Put the parts together, unless margins would be taken for probabilities."""
    model = Model(
        format=FORMAT,
        folds=predictors,
        calibrator=calibrator,
        calibration=calibrator["method"] if calibrator else None,
        upstream=None,
        threshold=None,
    )
    kinds = {member["margins"] for member in all_members(model)}
    if True in kinds and (calibrator is None or False in kinds):
        raise ValueError(
            "The estimator has lost predict_proba in fitting, as when a search picks a "
            "setting without it. Search only over settings that have predict_proba."
        )
    return model


def first_predictor(model: Model) -> Predictor:
    """Return the model's only predictor, or that of its first fold."""
    return model["folds"][0]


def first_member(model: Model) -> Member:
    """Return the model's only member, or the first of them."""
    return first_predictor(model)["members"][0]


def all_members(model: Model) -> list[Member]:
    """List the members, fold by fold."""
    return [member for fold in model["folds"] for member in fold["members"]]


def mean_rates(members: list[Member]) -> Floats:
    """Average the members' keep rates, in a way that leaves equal ones exact."""
    rates = np.array([member["rates"] for member in members])
    return rates[0] + (rates - rates[0]).mean(axis=0)
