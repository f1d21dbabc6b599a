"""Measure on held-out rows what samples of several sizes cost and save."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ._calibration.automatic import calibrate
from ._calibration.named import fit_at
from ._core.draws import make_rng, new_seed
from ._data.data import Data
from ._data.labels import event_class
from ._data.numbers import check_fraction, check_shares
from ._data.rows import as_indexable, take_kernel, take_rows
from ._data.types import Arguments, Estimator, Floats, Folds, Ints, Seed, Table
from ._sampling_classifier import SamplingClassifier
from ._training.holdout import Holdout
from ._training.options import Options
from ._training.plan import at_beta
from ._training.workers import Progress, Workers
from ._warnings import CalibrationWarning
from ._wrapped.adapter import adapter_for
from ._wrapped.arguments import get_argument, per_row_keys, route_to_folds
from ._wrapped.calls import Attempt, as_logs, call
from ._wrapped.traits import is_pairwise, seeded_copy, will_have
from ._wrapped.walk import final_step
from .metrics._folds import FoldScorer, TestRows, with_offsets
from .metrics._sampled import Scorer, Scoring, as_one_scorer, read_scoring

SamplingCurve = dict[str, np.ndarray]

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
    params: Mapping[str, Any] | None = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> SamplingCurve:
    """Measure a sampling estimator at several sizes, against its base on all rows.

    `sampling_loss_` is an estimate. This is a measurement: every size is trained and
    scored on the same folds, with every held-out row. It includes a fit on all rows for
    each fold, so it takes as long as a cross-validation without sampling, and more.
    With ``calibration="auto"``, all rows are calibrated too if that helps them.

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
        already.
    scoring : str, callable, list or dict, default="neg_log_loss"
        What scikit-learn's `scoring` takes.
    cv : int, splitter or iterable of (train, test), default=5
        At least two folds. An integer means shuffled, stratified folds, which keep
        together the rows of a group in `groups`, or else copies of a row.
    groups : array-like of shape (n_samples,), default=None
        For `cv`, and for the estimator's own folds and trials.
    params : dict, default=None
        Arguments for the estimator's `fit`, such as weights or a validation set, as in
        ``cross_validate``. Those with one value per row are cut with the rows. With
        metadata routing, the scorer and the splitter get those that they request.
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
        - ``n_rows``, ``fit_time``, ``score``: means over the folds. The time leaves out
          any search for the size.
        - ``difference``: the score less that on all rows. Below 0 is a loss.
        - ``low``, ``high``: the confidence interval of the difference.
        - ``kept``: the share of the all-rows gain over predicting the class shares that
          the size keeps. For log loss, ``1 - kept`` is what `tolerance` limits. It is
          NaN where all rows gain nothing.
        - ``kept_low``, ``kept_high``: its confidence interval.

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
    options = betas, scoring, cv, groups, params, confidence, n_jobs, random_state
    return measure_curve(estimator, X, y, *options)[0]


def measure_curve(
    estimator: Estimator,
    X: Table,
    y: Table,
    betas: ArrayLike | None,
    scoring: Scoring,
    cv: Folds,
    groups: ArrayLike | None,
    params: Mapping[str, Any] | None,
    confidence: float,
    n_jobs: int | None,
    random_state: Seed,
) -> tuple[SamplingCurve, float | None]:
    """Return the curve, and the estimator's own beta if `betas` is None."""
    _check_estimator(estimator)
    check_fraction(confidence, "confidence")
    Options(cv=cv, n_jobs=n_jobs).check_each()
    scorer = as_one_scorer(read_scoring(scoring))
    params = dict(params or {}) | ({} if groups is None else {"groups": groups})
    data = estimator._read(X, y, params.get("sample_beta"))
    router = _router(estimator, cv, scorer)
    for_fit, for_split, for_score = route_to_folds(router, estimator, cv, params)
    per_row_keys(params, data.n_rows)  # checks their lengths
    fold_scorer = FoldScorer(scorer, for_score, data, "raise")

    rng, progress = make_rng(random_state), Progress(estimator.verbose)
    splits = Holdout(data, cv, for_split, new_seed(rng)).every_split()
    if len(splits) < 2:
        raise ValueError("An interval needs at least 2 folds, and cv gave 1.")
    own_beta = None
    if betas is None:
        fitted = estimator
        if not hasattr(fitted, "beta_"):
            fitted = seeded_copy(estimator, new_seed(rng))
            fitted.fit(X, y, **for_fit)
        own_beta = float(fitted.beta_)
        betas = _spread(own_beta, data.labels.counts)
    sizes = _read_betas(betas)

    results = []
    for number, split in enumerate(splits):
        train, test, seed = split.train.rows(), split.test.rows(), new_seed(rng)
        fold = _make_fold(estimator, data, train, test, for_fit, fold_scorer)
        jobs = [(_at_size(estimator, beta, seed), beta, fold) for beta in sizes]
        results.append(Workers(n_jobs).map(_fit_and_score, jobs, len(jobs)))
        for beta, result in zip(sizes, results[-1], strict=True):
            title = f"beta {beta:.3g}, fold {number + 1} of {len(splits)}"
            progress.log(f"fitted {title} in {result.seconds:.2f} s")

    times_tested = sum(split.test.codes < len(data.prior) for split in splits)
    overlap = np.sum(times_tested) / np.count_nonzero(times_tested)
    name = scoring if isinstance(scoring, str) else "score"
    return _tabulate(sizes, results, name, confidence, overlap), own_beta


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
    balanced = counts[event_class(counts)] / counts.max()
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


def _at_size(estimator: Estimator, beta: float, seed: int) -> Estimator:
    """Return a silent clone for the fit that keeps this share of the rows."""
    model = seeded_copy(estimator, seed).set_params(verbose=0)
    if beta == 1:  # the reference is the base alone, with the same threshold
        plain: dict[str, object] = {"n_estimators": 1}
        if will_have(model._base(), "predict_proba") and model.calibration != "auto":
            plain["calibration"] = None
        model.set_params(**{k: v for k, v in plain.items() if hasattr(model, k)})
    return model


def _router(estimator: Estimator, cv: Folds, scorer: Scorer) -> MetadataRouter:
    router = MetadataRouter(owner="sampling_curve")
    to_fit, to_split, to_score = (
        MethodMapping().add(caller="fit", callee=name)
        for name in ("fit", "split", "score")
    )
    router.add(estimator=estimator, method_mapping=to_fit)
    router.add(splitter=cv, method_mapping=to_split)
    return router.add(scorer=scorer, method_mapping=to_score)


@dataclass(frozen=True)
class _Fold:
    """One fold's training rows with the arguments of `fit`, and its held-out rows."""

    X: Table
    y: Table
    params: Arguments
    test: TestRows
    offsets: Floats | None  # the user's, for the held-out rows


class _Result(NamedTuple):
    n_rows: int
    seconds: float
    scores: Any  # a number, or a dict of them
    null_scores: Any  # of predicting the class shares; None unless it had all rows


def _make_fold(
    estimator: Estimator,
    data: Data,
    train: Ints,
    test: Ints,
    params: Arguments,
    scorer: FoldScorer,
) -> _Fold:
    X, rows = take_rows(data.X, train), scorer.on_every_row(test)
    if is_pairwise(estimator):
        X, rows = take_kernel(X, train), replace(rows, X=take_kernel(rows.X, train))
    base = estimator._base()
    argument = adapter_for(final_step(base)).offset_argument
    offsets = get_argument(base, params, argument) if argument else None
    per_row = per_row_keys(params, data.n_rows)
    cut = {key: take_rows(as_indexable(params[key]), train) for key in per_row}
    held_out = None if offsets is None else as_logs(offsets)[test]
    return _Fold(X, data.labels.take(train), params | cut, rows, held_out)


def _fit_and_score(model: Estimator, beta: float, fold: _Fold) -> _Result:
    params = dict(fold.params)
    with warnings.catch_warnings():  # any such fault will show in the scores
        warnings.simplefilter("ignore", CalibrationWarning)
        start = time.perf_counter()
        data = model._read(fold.X, fold.y, params.pop("sample_beta", None))
        weights = params.pop("sample_weight", None)
        plan = model._prepare(data, weights, params, Progress())
        unchecked = replace(plan.options, self_check=False)
        plan = replace(plan, options=unchecked)
        counts = data.labels.counts
        size = at_beta(np.minimum(1, beta * counts.max() / counts))
        fitted = plan.finish(calibrate(plan, fit_at(plan, size)))
        seconds = time.perf_counter() - start
    model._record(with_offsets(fitted, fold.offsets), data.X, model._describe(plan))
    null_scores = None
    if beta == 1:
        weights = plan.data.population_weights
        null = DummyClassifier().fit(data.labels.codes, fold.y, weights)
        with Attempt():  # a scorer of the user's own may need the real estimator
            null_scores = call(fold.test.score, null)
    n_rows = len(model.estimators_samples_[0])
    return _Result(n_rows, seconds, fold.test.score(model), null_scores)


def _tabulate(
    betas: list[float],
    results: list[list[_Result]],
    name: str,
    confidence: float,
    overlap: float,
) -> SamplingCurve:
    """Average over the folds. `overlap` is how often a row is held out, on average."""
    first = results[0][0].scores
    metrics = list(first) if isinstance(first, dict) else [name]

    def as_row(scores: Any) -> list[float]:
        if isinstance(scores, dict):
            return list(scores.values())
        return [np.nan if scores is None else scores] * len(metrics)

    def margin(values: Floats) -> Floats:
        # Folds that hold out the same rows are not independent, so they count as fewer.
        error = values.std(axis=0, ddof=1) * np.sqrt(overlap / len(values))
        return stats.t.ppf((1 + confidence) / 2, len(values) - 1) * error

    # The axes are the folds, the sizes and the metrics.
    scores = np.array([[as_row(each.scores) for each in fold] for fold in results])
    differences = scores - scores[:, -1:]
    null_scores = np.array([[as_row(fold[-1].null_scores)] for fold in results])
    gains = scores[:, -1:] - null_scores
    difference, gain = differences.mean(axis=0), gains.mean(axis=0)
    gain[~(gain > 0)] = np.nan
    change = difference / gain
    # To first order, the error of a ratio of means is that of these residuals.
    kept_margin = margin(differences - change * gains) / gain
    n_rows = np.mean([[each.n_rows for each in fold] for fold in results], axis=0)
    seconds = np.mean([[each.seconds for each in fold] for fold in results], axis=0)
    by_size = {"beta": betas, "n_rows": n_rows.round().astype(int), "fit_time": seconds}
    by_metric = {
        "metric": np.tile(metrics, len(betas)),
        "score": scores.mean(axis=0),
        "difference": difference,
        "low": difference - margin(differences),
        "high": difference + margin(differences),
        "kept": 1 + change,
        "kept_low": 1 + change - kept_margin,
        "kept_high": 1 + change + kept_margin,
    }
    curve = {key: np.repeat(values, len(metrics)) for key, values in by_size.items()}
    return curve | {key: values.ravel() for key, values in by_metric.items()}
