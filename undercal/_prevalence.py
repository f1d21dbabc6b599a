"""The event rate among rows that have no labels yet."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from ._core.mixture import (
    chi_square_of,
    fit_mixture,
    histograms,
    plausible_shares,
    resample,
)
from ._data.labels import read_labels
from ._data.numbers import check_fraction, check_probabilities, check_rows_sum_to_one
from ._data.outcomes import positive_label, read_outcomes
from ._data.types import Floats, Label
from ._warnings import warn

_DRAWS = 2000  # of the bootstrap; they leave about ten beyond the alarm's quantile
_ALARM = 0.005  # the share of true mixtures that draw a warning
_FEWEST = 10  # reference rows of each class


def estimate_prevalence(
    y_proba: ArrayLike,
    y_reference: ArrayLike,
    proba_reference: ArrayLike,
    *,
    confidence: float = 0.95,
    pos_label: Label | None = None,
) -> Bunch:
    """Estimate the event rate of unlabelled rows from a model's scores.

    The mean score follows a change of prevalence only part of the way. This fits the
    histogram of the new scores as a mixture of the reference's two classes. The scores
    need not be calibrated, and the reference may have any class mix.

    It assumes that only the class shares have changed, and gives a
    :class:`CalibrationWarning` where the histogram shows more than that.

    Parameters
    ----------
    y_proba : array-like of shape (n_samples,) or (n_samples, 2)
        The model's probabilities for the new rows: of the event, or of both classes.
    y_reference : array-like of shape (n_reference,)
        Binary labels of rows that the model was not trained on. They may be
        downsampled, but only without regard to the features.
    proba_reference : array-like of shape (n_reference,) or (n_reference, 2)
        The same model's probabilities for those rows.
    confidence : float, default=0.95
        Of the interval, which allows for the noise in both sets of rows.
    pos_label : label, default=None
        The event. It defaults to the greater label, and is required for strings.

    Returns
    -------
    prevalence : Bunch
        `estimate`, `low` and `high`, as keys and as attributes. The estimate stays half
        a row away from 0 and 1, so that :class:`PriorCorrectedClassifier` takes it.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import expit
    >>> from undercal import estimate_prevalence
    >>> rng = np.random.default_rng(0)
    >>> y_then, y_now = rng.random(50_000) < 0.05, rng.random(50_000) < 0.15
    >>> then, now = (expit(rng.normal(2 * y - 4)) for y in (y_then, y_now))
    >>> found = estimate_prevalence(now, y_then, then)
    >>> print(f"{found.estimate:.2f}, where the mean score is {now.mean():.2f}")
    0.15, where the mean score is 0.05
    """
    check_fraction(confidence, "confidence")
    is_event, reference, _ = read_outcomes(
        y_reference, proba_reference, None, pos_label
    )
    events, others = reference[is_event == 1], reference[is_event == 0]
    if min(len(events), len(others)) < _FEWEST:
        raise ValueError(
            f"y_reference needs at least {_FEWEST} rows of each class; got "
            f"{len(events)} events and {len(others)} others. Use more held-out rows."
        )
    new = _read_scores(y_proba, y_reference, pos_label)
    seen, low, high = histograms(new, others, events)
    if len(seen) < 2:
        raise ValueError(
            "proba_reference is all but constant, so it cannot tell the classes apart. "
            "Use a model with some skill."
        )
    share, misfit = fit_mixture(seen, low, high)
    estimate = float(np.clip(share, 0.5 / len(new), 1 - 0.5 / len(new)))

    # The draws come from the fitted mixture, so their misfit is that of a true one.
    rng = np.random.default_rng(0)
    mixture = (1 - estimate) * low / low.sum() + estimate * high / high.sum()
    draws = (
        resample(seen, _DRAWS, rng, mixture),
        resample(low, _DRAWS, rng),
        resample(high, _DRAWS, rng),
    )
    shares, misfits = fit_mixture(*draws)
    excesses = chi_square_of(*draws)(np.full(_DRAWS, estimate)) - misfits
    bounds = plausible_shares(seen, low, high, confidence, excesses)
    is_outside = not 0 <= share <= 1 and abs(share - estimate) > 3 * shares.std()
    if misfit > max(np.quantile(misfits, 1 - _ALARM), 1) or is_outside:
        warn(
            "The new scores are not a mixture of the reference's two classes, so more "
            "than the prevalence has changed. The estimate and its interval may be far "
            "off, and no change of prior will make the probabilities right. Retrain or "
            "recalibrate on recent labels."
        )
    return Bunch(
        estimate=estimate,
        low=float(np.clip(bounds.min(), 0, estimate)),
        high=float(np.clip(bounds.max(), estimate, 1)),
    )


def _read_scores(
    y_proba: ArrayLike, y_reference: ArrayLike, pos_label: Label | None
) -> Floats:
    proba = check_probabilities(y_proba, "y_proba")
    if proba.ndim == 2 and proba.shape[1] == 2:
        check_rows_sum_to_one(proba, "y_proba")
        classes = read_labels(y_reference).classes.tolist()
        proba = proba[:, classes.index(positive_label(classes, pos_label))]
    if proba.ndim != 1 or not len(proba):
        raise ValueError(
            "y_proba must hold the event's probability for one row or more; got shape "
            f"{proba.shape}."
        )
    return proba
