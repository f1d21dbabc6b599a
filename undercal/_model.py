"""The fitted model as it is saved: plain dicts of estimators, arrays and numbers.

A change to any of them, `KeepRule`, `Line` and `Calibrator` included, needs a new
FORMAT and a step in `migrate`. The keys of the dicts are part of the format; the types'
names are not.
"""

from typing import Any, TypedDict

import numpy as np

from ._core.calibrators import Calibrator
from ._core.keep_rule import KeepRule
from ._core.line import Line
from ._data.types import Classes, Estimator, Floats, Ints, Label
from ._wrapped.traits import is_pairwise
from ._wrapped.walk import is_undercal, links, output_model

FORMAT = 6

State = dict[str, Any]


class Member(TypedDict):
    """One fitted clone of the base."""

    estimator: Estimator
    rows: Ints | None  # its training rows; None where they were not recorded
    rates: Floats  # beta: the share of each class that it was given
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
    correction: Floats  # the part of beta that is left for prediction to undo
    guide: Guide | None  # gives each row its own beta, in place of `correction`


class Upstream(TypedDict):
    """How the rows were downsampled before they reached `fit`."""

    fixed: Floats  # the rate of each class, as `beta` or `prevalence` gave it
    row_mean: Floats | None  # each class's mean `sample_beta`, if that was given
    varies: bool  # `sample_beta` differed between rows


class Model(TypedDict):
    """Everything that a prediction needs."""

    format: int
    folds: list[Predictor]  # one, or one for each fold of a calibrated ensemble
    calibrator: Calibrator | None  # it takes the place of the formula
    line: Line | None  # it comes before the formula
    # The method of calibration. Without either of those, it is written into the member.
    calibration: str | None
    upstream: Upstream | None
    # The threshold of a FixedThresholdClassifier in the base. Our own overrides it.
    threshold: dict[Label, float] | None


class Stream(TypedDict):
    """What `partial_fit` carries from call to call. It is saved beside the model."""

    totals: Floats  # each class's weight in the population so far
    usual: int  # the majority class, which a bare beta downsamples
    n_batches: int
    recent: dict[str, np.ndarray] | None  # scores of the latest batches; see `_stream`


def make_member(
    estimator: Estimator,
    classes: Classes,
    beta: Floats,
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
        rates=beta,
        order=None if found == expected else [found.index(label) for label in expected],
        kernel_width=n_rows if rows is not None and is_pairwise(estimator) else None,
        margins=not hasattr(estimator, "predict_proba"),
        log_odds=False,
    )


def make_model(
    predictors: list[Predictor], calibrator: Calibrator | None = None
) -> Model:
    """Return the model that these parts make up."""
    return Model(
        format=FORMAT,
        folds=predictors,
        calibrator=calibrator,
        line=None,
        calibration=calibrator["method"] if calibrator else None,
        upstream=None,
        threshold=None,
    )


def first_predictor(model: Model) -> Predictor:
    """Return the model's only predictor, or that of its first fold."""
    return model["folds"][0]


def first_member(model: Model) -> Member:
    """Return the model's only member, or the first of them."""
    return model["folds"][0]["members"][0]


def all_members(model: Model) -> list[Member]:
    """List the members, fold by fold."""
    return [member for fold in model["folds"] for member in fold["members"]]


def mean_beta(members: list[Member]) -> Floats:
    """Average the members' keep rates, in a way that leaves equal ones exact."""
    beta = np.array([member["rates"] for member in members])
    return beta[0] + (beta - beta[0]).mean(axis=0)


def migrate(saved: State) -> Model:
    """Return a model that predicts what the saved one did."""
    if saved["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {saved['format']}, and this undercal "
            f"reads up to format {FORMAT}. Upgrade undercal."
        )
    if saved["format"] == 1:
        saved = _from_format_1(saved)
    method = saved["calibrator"] and saved["calibrator"]["method"]
    return Model(
        format=FORMAT,
        folds=saved["folds"],
        calibrator=saved["calibrator"],
        line=saved.get("line"),  # it is saved from format 6
        calibration=saved.get("calibration", method),  # it is saved from format 5
        upstream=saved["upstream"],
        threshold=saved.get("threshold"),  # it is saved from format 4
    )


def migrate_stream(saved: State) -> State:
    """Return the state of `partial_fit`, which keeps scores from format 6."""
    return {key: saved.get(key) for key in Stream.__annotations__}


def _from_format_1(saved: State) -> State:
    folds = [_fold_from_format_1(fold) for fold in saved["folds"]]
    first, *others = folds[0]["members"]
    # Format 1 read log-odds only from a single binary member, and tested for them in
    # every prediction.
    is_plain = not (others or saved["calibrator"] or folds[0]["guide"])
    if (
        is_plain
        and len(first["rates"]) == 2
        and not (first["order"] or first["kernel_width"])
        and hasattr(first["estimator"], "decision_function")
    ):
        first["log_odds"] = None
    # Only PriorCorrectedClassifier recorded no rows, and its beta was from upstream.
    upstream = {"fixed": first["rates"], "row_mean": None, "varies": False}
    return saved | {
        "folds": folds,
        "upstream": upstream if first["rows"] is None else None,
    }


def _fold_from_format_1(fold: State) -> State:
    guide = fold["guide"]
    if guide is not None:
        guide = {
            "pilot": guide["pilot"] | {"log_odds": False},
            "rules": [None if k == guide["rare"] else guide["rule"] for k in range(2)],
        }
    members = [member | {"log_odds": False} for member in fold["members"]]
    return {"members": members, "correction": fold["rates"], "guide": guide}


def is_prior_correction(estimator: Estimator) -> bool:
    """Tell whether `estimator` is a `PriorCorrectedClassifier`."""
    return is_undercal(estimator) and hasattr(estimator, "prevalence")


def inner_beta(model: Model) -> Floats | None:
    """Return the beta that a PriorCorrectedClassifier inside the base undoes."""
    base = first_member(model)["estimator"]
    if model["calibrator"] is not None or not links(base):
        return None
    inner = output_model(base)
    return inner.class_beta_ if is_prior_correction(inner) else None
