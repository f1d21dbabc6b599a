"""What the displays share."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._data.labels import among, read_labels
from .._data.outcomes import check_pos_label
from .._data.types import Estimator, Floats, Label, Table
from .._warnings import warn
from .._wrapped.walk import output_model
from ._downsampled import upstream_rates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def new_axes() -> "Axes":
    """Return the axes of a new figure."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install undercal's 'plot' extra: "
            'pip install ".[plot]" in a clone, or pip install matplotlib.'
        ) from error
    return pyplot.subplots()[1]


def read_estimator(
    estimator: Estimator,
    X: Table,
    y: ArrayLike,
    sample_weight: object,
    pos_label: Label | None,
) -> tuple[Floats, Label]:
    """Return a binary classifier's probabilities of the event, and its label."""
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
        _warn_if_downsampled(estimator, y)
    return np.asarray(estimator.predict_proba(X))[
        :, classes.index(pos_label)
    ], pos_label


def _warn_if_downsampled(estimator: Estimator, y: ArrayLike) -> None:
    """Point out rows whose class mix is that of training, not of the population."""
    upstream = upstream_rates(estimator)
    if upstream is None:
        return
    counts = among(read_labels(y), np.asarray(estimator.classes_), "y").counts + 0.5
    rates = upstream["fixed"] * (
        1 if upstream["row_mean"] is None else upstream["row_mean"]
    )
    prior = getattr(output_model(estimator), "class_prior_", None)
    if prior is None or np.ptp(np.log(rates)) < np.log(2):
        return
    if np.ptp(np.log(counts / prior / rates)) < np.ptp(np.log(counts / prior)):
        warn(
            "These rows seem downsampled like the training rows, while the model "
            "predicts for the population, so it will look far off. Pass sample_weight="
            "undercal.metrics.sampling_weights(y, beta), or use rows that are not "
            "downsampled."
        )
