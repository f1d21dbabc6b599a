"""Measure on held-out rows what samples of several sizes cost and save."""

import time
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ._data.data import Data, read_rows
from ._data.labels import check_classes
from ._data.numbers import check_fraction, check_shares
from ._data.rows import as_indexable, take_kernel, take_rows
from ._data.types import Estimator, Floats, Folds, Ints, Seed, Table
from ._fitting.progress import Progress
from ._fitting.reading.folds import make_splits
from ._fitting.training.options import Options, check_running
from ._fitting.training.plan import with_shares
from ._fitting.training.workers import Workers
from ._sample.draws import make_rng, new_seed
from ._sampling import SamplingClassifier
from ._warnings import CalibrationWarning
from ._wrapped.arguments import per_row_keys
from ._wrapped.traits import is_pairwise, seeded_copy, will_have
from .metrics._sampled import Scorer, Scoring, call_scorer, read_scoring

Curve = dict[str, np.ndarray]

# The sizes that are measured by default, as multiples of the estimator's own.
_SPREAD = (1 / 4, 1 / 2, 1, 2, 4, 8)
_MOST_SIZES = 100  # each takes a fit for every fold


def sampling_curve(
    estimator: Estimator,
    X: Table,
    y: Table,
    *,
    betas: ArrayLike | None = None,
    scoring: Scoring = "neg_log_loss",
    cv: Folds = 5,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Curve:
    """Measure a sampling estimator at several sizes, against its base on all rows.

    `sampling_loss_` is an estimate. This is a measurement: every size is trained and
    scored on the same folds, with every held-out row. It includes a fit on all rows for
    each fold, so it takes as long as a cross-validation without sampling, and more.

    Parameters
    ----------
    estimator : AutoUndersampledClassifier or UndersampledCalibratedClassifier
        It is cloned. With its `verbose` above 0, a line is printed for each fit.
    X : any container that the estimator takes
        The rows, at the natural prevalence.
    y : array-like of shape (n_samples,)
        Their labels.
    betas : array-like of shape (n_sizes,), default=None
        Shares of the largest class to keep, in (0, 1]; at most 100 of them. No other
        class keeps more rows than that one. None means from a quarter to eight times
        the estimator's own `beta_`, for which it is fitted on X unless it is fitted
        already. That entry runs the estimator as it is, with any search for the size.
    scoring : str, callable, list or dict, default="neg_log_loss"
        What scikit-learn's `scoring` takes.
    cv : int, splitter or iterable of (train, test), default=5
        At least two folds. An integer means shuffled, stratified folds, which keep
        together the rows of a group in `groups`, or else copies of a row.
    groups : array-like of shape (n_samples,), default=None
        For `cv`.
    confidence : float, default=0.95
        Of each interval.
    n_jobs : int, default=None
        Fits to run at once, through joblib. Only the times depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and any `random_state` that is None in the estimator.

    Returns
    -------
    curve : dict of ndarray
        One entry for each size and metric, ready for ``pandas.DataFrame``. All rows are
        always the last size, as `beta` 1.

        - ``beta``, ``metric``: what the entry is for.
        - ``n_rows``, ``fit_time``, ``score``: means over the folds.
        - ``difference``: the score less that on all rows. Below 0 is a loss.
        - ``low``, ``high``: the confidence interval of the difference.

    See Also
    --------
    SamplingCurveDisplay : Draws the result.

    Notes
    -----
    The interval is a paired t interval over the folds. So it counts the noise of the
    held-out rows and of the draws, and treats a group as one unit. More folds narrow
    it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from undercal import AutoUndersampledClassifier, sampling_curve
    >>> X, y = make_classification(20_000, weights=[0.98], random_state=0)
    >>> model = AutoUndersampledClassifier()
    >>> curve = sampling_curve(model, X, y, betas=[0.02, 0.2], random_state=0)
    >>> curve["beta"].tolist(), bool(curve["difference"][0] < 0)
    ([0.02, 0.2, 1.0], True)
    """
    options = betas, scoring, cv, groups, confidence, n_jobs, random_state
    return measure_curve(estimator, X, y, *options)[0]


def measure_curve(
    estimator: Estimator,
    X: Table,
    y: Table,
    betas: ArrayLike | None = None,
    scoring: Scoring = "neg_log_loss",
    cv: Folds = 5,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> tuple[Curve, float | None]:
    """Return the curve, and the estimator's own beta if `betas` is None."""
    _check_estimator(estimator)
    check_fraction(confidence, "confidence")
    check_running(n_jobs, 0)
    Options(cv=cv).check_each()
    scorers = read_scoring(scoring)
    if not isinstance(scorers, dict):
        scorers = {scoring if isinstance(scoring, str) else "score": scorers}
    X = as_indexable(X)
    data = Data(X, read_rows(X, y))
    check_classes(data.labels.classes)
    grouped = {} if groups is None else {"groups": groups}
    per_row_keys(grouped, data.n_rows)

    rng, progress = make_rng(random_state), Progress(estimator.verbose)
    splits = make_splits(cv, data, grouped, rng, progress)
    folds = [(split.train.rows(), split.test.rows()) for split in splits]
    if len(folds) < 2:
        raise ValueError("An interval needs at least 2 folds, and cv gave 1.")
    own_beta = None
    if betas is None:
        fitted = estimator
        if not hasattr(fitted, "beta_"):
            fitted = seeded_copy(estimator, new_seed(rng))
            fitted.fit(X, y)
        own_beta = float(fitted.beta_)
        betas = _spread(own_beta, data.labels.counts)
    sizes = _read_betas(betas)

    seeds = [new_seed(rng) for _ in folds]

    def jobs() -> Iterator[tuple[object, ...]]:
        for beta, number in product(sizes, range(len(folds))):
            model = _at_size(estimator, beta, seeds[number])
            title = f"beta {beta:.3g}, fold {number + 1} of {len(folds)}"
            train, test = folds[number]
            rows = (_take(data, each, train, model) for each in (train, test))
            yield model, beta, *rows, scorers, title, estimator.verbose

    results = Workers(n_jobs).map(_fit_and_score, jobs(), len(sizes) * len(folds))
    tested = np.concatenate([test for _, test in folds])
    overlap = len(tested) / np.count_nonzero(np.bincount(tested))
    return _tabulate(sizes, results, confidence, overlap), own_beta


def _check_estimator(estimator: Estimator) -> None:
    if not isinstance(estimator, SamplingClassifier):
        raise ValueError(
            "estimator must be an AutoUndersampledClassifier or an "
            f"UndersampledCalibratedClassifier; got {type(estimator).__name__}. Put "
            "any Pipeline inside it, and of a search pass best_estimator_."
        )
    if not isinstance(estimator._options().sampler, str):
        raise ValueError(
            "A sampler object sets the size of the sample itself, so there is no curve "
            "to measure. Use sampler='uniform' or 'guided'."
        )


def _spread(own: float, counts: Ints) -> Floats:
    """Return sizes around the estimator's own that keep every event."""
    balanced = counts.min() / counts.max()
    betas = own * np.array(_SPREAD if own < 1 else (1 / 32, 1 / 8, 1 / 2))
    return np.r_[own, betas[(betas >= balanced) & (betas < 1)]]


def _read_betas(betas: ArrayLike) -> list[float]:
    shares = check_shares(betas, "betas")
    if shares.ndim != 1 or not 0 < len(shares) <= _MOST_SIZES:
        raise ValueError(
            f"betas must be a list of 1 to {_MOST_SIZES} shares; got shape "
            f"{shares.shape}."
        )
    return np.union1d(shares, [1.0]).tolist()


def _at_size(estimator: Estimator, beta: float | None, seed: int) -> Estimator:
    """Return a clone that keeps this share of rows; None leaves it its own choice."""
    model = seeded_copy(estimator, seed).set_params(verbose=0)
    if beta == 1:  # the reference is the base alone, with the same threshold
        plain: dict[str, object] = {"n_estimators": 1}
        if will_have(model._base(), "predict_proba"):
            plain["calibration"] = None
        model.set_params(**{k: v for k, v in plain.items() if hasattr(model, k)})
    return model


def _take(data: Data, rows: Ints, train: Ints, model: Estimator) -> tuple[Table, Table]:
    is_kernel = is_pairwise(model)
    X = take_kernel(data.X, train, rows) if is_kernel else take_rows(data.X, rows)
    return X, data.labels.take(rows)


def _fit_and_score(
    model: Estimator,
    beta: float,
    train: tuple[Table, Table],
    test: tuple[Table, Table],
    scorers: dict[str, Scorer],
    title: str,
    verbose: int,
) -> tuple[int, float, dict[str, float]]:
    """Return the rows that one fit used, its time, and its held-out scores."""
    with warnings.catch_warnings():  # the scores will show what these would warn of
        warnings.simplefilter("ignore", CalibrationWarning)
        start = time.perf_counter()
        data = model._read(*train, None)
        plan, counts = model._prepare(data, None, {}, Progress()), data.labels.counts
        result = plan.fit_at(with_shares(np.minimum(1, beta * counts.max() / counts)))
        model._adopt(plan.finish(result), data.X, model._describe(plan))
        seconds = time.perf_counter() - start
    Progress(verbose).log(f"fitted {title} in {seconds:.2f} s")
    scores: dict[str, float] = {}
    for name, value in call_scorer(scorers, model, *test, None).items():
        scores |= value if isinstance(value, dict) else {name: value}
    return len(model.estimators_samples_[0]), seconds, scores


def _tabulate(
    betas: list[float],
    results: list[tuple[int, float, dict[str, float]]],
    confidence: float,
    overlap: float,
) -> Curve:
    """Average over the folds. `overlap` is how often a row is held out, on average."""
    metrics, shape = list(results[0][2]), (len(betas), len(results) // len(betas))
    n_rows, seconds = np.array([each[:2] for each in results]).T.reshape(2, *shape)
    scores = np.reshape([list(each[2].values()) for each in results], (*shape, -1))
    differences = scores - scores[-1]
    # Folds that hold out the same rows are not independent, so they count as fewer.
    error = differences.std(axis=1, ddof=1) * np.sqrt(overlap / shape[1])
    margin = stats.t.ppf((1 + confidence) / 2, shape[1] - 1) * error
    difference = differences.mean(axis=1)
    return {
        "beta": np.repeat(betas, len(metrics)),
        "n_rows": np.repeat(np.rint(n_rows.mean(axis=1)).astype(int), len(metrics)),
        "fit_time": np.repeat(seconds.mean(axis=1), len(metrics)),
        "metric": np.tile(metrics, len(betas)),
        "score": scores.mean(axis=1).ravel(),
        "difference": difference.ravel(),
        "low": (difference - margin).ravel(),
        "high": (difference + margin).ravel(),
    }
