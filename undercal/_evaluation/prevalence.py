"""Estimate the event rate among rows that have no labels yet.

The histogram of their scores is fitted as a mixture of the histograms of the two
classes, by the least chi-square, which counts the noise of all three. The interval
holds every share that a chi-square test does not reject.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.stats import chi2
from sklearn.utils import Bunch

from .._data import Floats, Label
from .._data.labels import FEWEST_ROWS, read_labels
from .._data.numbers import check_fraction, check_probabilities, check_rows_sum_to_one
from ..metrics._measures import positive_label, read_outcomes

_ALARM = 0.005  # the share of true mixtures that are refused

# Reference rows that a bin needs. Finer bins tell the classes apart better, but their
# counts are noisier.
_EVENTS_PER_BIN = 15
_OTHERS_PER_BIN = 8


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

    It assumes that only the class shares have changed, and raises an error where the
    histogram shows more than that.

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

    Raises
    ------
    ValueError
        If the new scores are no mixture of the reference's classes. Chance alone gives
        that in about one call of 200.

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
    outcomes = read_outcomes(y_reference, proba_reference, None, pos_label)
    is_event, reference, _ = outcomes
    events, others = reference[is_event == 1], reference[is_event == 0]
    if min(len(events), len(others)) < FEWEST_ROWS:
        raise ValueError(
            f"y_reference needs at least {FEWEST_ROWS} rows of each class; got "
            f"{len(events)} events and {len(others)} others. Use more held-out rows."
        )
    new = _read_scores(y_proba, y_reference, pos_label)
    seen, low, high = _histograms(new, others, events)
    if len(seen) < 2:
        raise ValueError(
            "proba_reference is all but constant, so it cannot tell the classes apart. "
            "Use a model with some skill."
        )
    ends = np.geomspace(1e-6, 0.5, 1000)
    shares = np.unique(np.r_[np.linspace(0, 1, 1001), ends, 1 - ends])
    chi_square = _chi_square_of(seen, low, high)
    misfits = chi_square(shares)
    best = int(misfits.argmin())
    between = shares[max(best - 1, 0)], shares[min(best + 1, len(shares) - 1)]
    share = minimize_scalar(chi_square, bounds=between, options={"xatol": 1e-9}).x
    estimate = float(np.clip(share, 0.5 / len(new), 1 - 0.5 / len(new)))
    # Unlike the spread of the estimate, a test stays valid where the scores hardly tell
    # the classes apart.
    critical = chi2.ppf(confidence, _degrees_of_freedom(low, high))
    bounds = shares[misfits <= misfits[best] + critical]
    n_free = max(len(seen) - 2 + (best in (0, len(shares) - 1)), 1)
    if misfits[best] > chi2.isf(_ALARM, n_free):
        raise ValueError(
            "The new scores are not a mixture of the reference's two classes, so more "
            "than the prevalence has changed, and they cannot tell what it is. No "
            "change of prior would make the probabilities right. Use a reference of "
            "recent labelled rows, or retrain on them."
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


def _histograms(
    new: Floats, others: Floats, events: Floats
) -> tuple[Floats, Floats, Floats]:
    """Count the scores in bins that resolve both classes.

    Bins that only the events reach are kept, since they tell most about their share.
    """
    n_bins = int(np.clip(len(events) // _EVENTS_PER_BIN, 2, 12))
    # An edge lies between two rows. One on a row would always count it as above, and
    # so make the events look higher than they are.
    of_events = np.quantile(events, np.arange(1, n_bins) / n_bins, method="midpoint")
    n_bins = int(np.clip(len(others) // (4 * _OTHERS_PER_BIN), 2, 8))
    # The lowest scores get a small bin of their own, since drift shows first in a tail.
    levels = np.r_[0.25, 1:n_bins] / n_bins
    of_others = np.quantile(others, levels, method="midpoint")
    edges = np.unique(np.r_[of_events, of_others])
    counts = np.array(
        [
            np.bincount(np.searchsorted(edges, each, "right"), minlength=len(edges) + 1)
            for each in (new, others, events)
        ],
        dtype=np.float64,
    )

    # A bin with few other rows in the reference could not be trusted, so it is merged
    # into the one below, as is a bin with next to nothing.
    starts, pending = [], np.zeros(3)
    for index in range(counts.shape[1] - 1, 0, -1):
        pending += counts[:, index]
        below = counts[1:, :index].sum()
        is_enough = pending[1] >= _OTHERS_PER_BIN or pending[2] >= len(events) / 2
        if is_enough and below >= _OTHERS_PER_BIN:
            starts.append(index)
            pending = np.zeros(3)
    merged = np.add.reduceat(counts, [0, *starts[::-1]], axis=1)
    return merged[0], merged[1], merged[2]


def _chi_square_of(
    new: Floats, others: Floats, events: Floats
) -> Callable[[Floats], Floats]:
    """Return the misfit of the mixture, as a function of the events' share."""
    sizes = new.sum(), others.sum(), events.sum()
    seen, low, high = new / sizes[0], others / sizes[1], events / sizes[2]
    # Half a row in each bin keeps an empty one from counting as certain.
    low_noise = (others + 0.5) / sizes[1] ** 2
    high_noise = (events + 0.5) / sizes[2] ** 2

    def variance(share: Floats, high_noise: Floats) -> Floats:
        expected = (1 - share) * low + share * high
        # The new rows say how full a bin is too, which steadies the weights.
        of_new = (np.maximum(expected, 0) + seen + 1 / sizes[0]) / 2 / sizes[0]
        return of_new + (1 - share) ** 2 * low_noise + share**2 * high_noise

    # A bin with too few of the reference's events by chance would seem less noisy, and
    # pull the share its way. So its noise counts its part of a rough fit's misfit too.
    weights = (high - low) / (seen + low + high + 1 / sizes[0])
    moved, most = weights @ (seen - low), weights @ (high - low)
    rough = np.clip(moved / (most + 1e-12), 0, 1)
    pull = rough * (seen - low - rough * (high - low)) / variance(rough, high_noise)
    high_noise = high_noise * np.maximum(1 + pull / sizes[2], 0.5)

    def chi_square(share: Floats) -> Floats:
        share = np.asarray(share)[..., None]
        misfit = seen - low - share * (high - low)
        return (misfit**2 / variance(share, high_noise)).sum(axis=-1)

    return chi_square


def _degrees_of_freedom(others: Floats, events: Floats) -> float:
    """Return those of the misfit at the true share, less the least misfit.

    There is one if the classes' histograms differ clearly, and one for each bin but the
    last if they differ by noise alone.
    """
    n_free, pooled = len(others) - 1, (others + events) / (others + events).sum()
    gap = others / others.sum() - events / events.sum()
    signal = np.sum(gap**2 / pooled) / (1 / others.sum() + 1 / events.sum())
    return 1 + (n_free - 1) * min(1, 2 * n_free / max(signal, 1e-9)) ** 2
