"""Read outcomes, probabilities and weights for the metrics and the displays."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._data.labels import among, read_labels
from .._data.numbers import check_probabilities, check_rows_sum_to_one, check_weights
from .._data.types import Estimator, Floats, Label, Table
from .._wrapped.walk import output_model
from ._downsampled import upstream_beta


def read_outcomes(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: Label | None,
) -> tuple[Floats, Floats, Floats]:
    """Return events as 0 or 1, their probabilities, and weights above 0."""
    labels = read_labels(y_true, "y_true")
    classes, n_rows = labels.classes.tolist(), len(labels.codes)
    pos_label = positive_label(classes, pos_label)
    is_positive = np.array([label == pos_label for label in classes], dtype=np.float64)

    proba = check_probabilities(y_proba, "y_proba")
    # On a day without events, y_true lacks the positive class.
    columns = classes if pos_label in classes else [*classes, pos_label]
    if proba.shape == (n_rows, 2) and len(columns) == 2:
        check_rows_sum_to_one(proba, "y_proba")
        proba = proba[:, sorted(columns).index(pos_label)]
    if proba.shape != (n_rows,):
        raise ValueError(
            f"y_proba must hold the positive class's probability for each of the "
            f"{n_rows} rows of y_true; got shape {proba.shape}."
        )
    if sample_weight is None:
        return is_positive[labels.codes], proba, np.ones(n_rows)
    weights = check_weights(sample_weight, n_rows)
    used = weights > 0
    return is_positive[labels.codes[used]], proba[used], weights[used]


def check_pos_label(pos_label: Label, classes: list[Label]) -> None:
    """Refuse a `pos_label` that is not one of the classes."""
    if pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not among the labels {classes}.")


def positive_label(classes: list[Label], pos_label: Label | None) -> Label:
    """Return the event's label, or refuse labels that leave it open."""
    if len(classes) > 2:
        raise ValueError(
            f"y_true must be binary; it has the classes {classes}. Score one class at "
            "a time: pass y_true == label, and that class's probabilities."
        )
    if pos_label is not None:
        if len(classes) == 2:
            check_pos_label(pos_label, classes)
        return pos_label
    if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
        return 1
    if len(classes) == 1 or isinstance(classes[0], str):
        raise ValueError(
            f"y_true has the labels {classes}. Pass pos_label to say which of them "
            "y_proba is the probability of."
        )
    return classes[1]  # the column that scikit-learn's scorers pass


def read_estimator(
    estimator: Estimator,
    X: Table,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: Label | None,
) -> tuple[Floats, Label, ArrayLike | None]:
    """Return a classifier's probabilities of the event, its label, and weights."""
    check_is_fitted(estimator)
    classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
    if len(classes) != 2 or not hasattr(estimator, "predict_proba"):
        raise ValueError(
            "from_estimator needs a binary classifier with predict_proba; got "
            f"{type(estimator).__name__} with classes {classes}. For one class of "
            "several, use from_predictions(y == label, proba[:, column])."
        )
    pos_label = classes[1] if pos_label is None else pos_label
    check_pos_label(pos_label, classes)
    if sample_weight is None:
        sample_weight = _weights_if_downsampled(estimator, y)
    proba = np.asarray(estimator.predict_proba(X))
    return proba[:, classes.index(pos_label)], pos_label, sample_weight


def _weights_if_downsampled(estimator: Estimator, y: ArrayLike) -> Floats | None:
    """Weight rows whose class shares are those of training, not the population's."""
    upstream = upstream_beta(estimator)
    prior = getattr(output_model(estimator), "class_prior_", None)
    if upstream is None or prior is None:
        return None
    labels = among(read_labels(y), np.asarray(estimator.classes_), "y")
    by_row, lift = upstream["row_mean"], np.log((labels.counts + 0.5) / prior)
    beta = upstream["fixed"] * (1 if by_row is None else by_row)
    from_training = np.ptp(lift - np.log(beta))
    if np.ptp(np.log(beta)) < np.log(2) or np.ptp(lift) <= from_training:
        return None
    allowed = np.log(1.5) + 3 / np.sqrt(labels.counts.min() + 1)
    if upstream["varies"] or from_training > allowed:
        raise ValueError(
            "These rows seem downsampled, at rates that the model does not know. Pass "
            "sample_weight=undercal.metrics.sampling_weights(y, beta) with their own "
            "rates, or weights of 1 if they are not downsampled."
        )
    return 1 / beta[labels.codes]
