"""Measure on held-out rows what samples of several sizes cost and save."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from .._data import Arguments, Estimator, Floats, Folds, Seed, Table
from .._data.containers import as_indexable, take_kernel, take_rows
from .._data.numbers import check_fraction, check_shares
from .._estimators.classifier import read_input
from .._estimators.fitting import fit_model
from .._estimators.options import check_options
from .._estimators.sampling import (
    SamplingClassifier,
    as_estimator,
    base_of,
    open_task,
    population_of,
)
from .._evaluation.holdout import Holdout
from .._numerics.draws import make_rng, new_seed
from .._training.base import with_row_arguments
from .._training.prepare import make_trainer
from .._training.progress import Progress
from .._training.trainer import at_beta
from .._warnings import CalibrationWarning
from .._wrapped.arguments import per_row_keys, route_to_folds
from .._wrapped.calls import Attempt, call, without_autologging
from .._wrapped.clones import seeded_copy
from .._wrapped.traits import is_pairwise, will_have
from ..metrics._sampled import Scoring, as_one_scorer, read_scoring
from .scorers import FoldScorer, TestRows

SamplingCurve = dict[str, np.ndarray]

_CALLEES = {"estimator": "fit", "splitter": "split", "scorer": "score"}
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
        At least two folds. An integer deals out the groups in `groups`, or else runs of
        consecutive rows. Copies of a row stay together.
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


@without_autologging()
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
    if not isinstance(estimator, SamplingClassifier):
        raise ValueError(
            "estimator must be an AutoUndersampledClassifier or an "
            f"UndersampledCalibratedClassifier; got {type(estimator).__name__}. Put "
            "any Pipeline inside it, and of a search pass best_estimator_."
        )
    if not isinstance(estimator.sampler, str):
        raise ValueError(
            "A sampler object sets the size of the sample itself, so there is no curve "
            "to measure. Use sampler='uniform' or 'guided'."
        )
    check_fraction(confidence, "confidence")
    check_options({"cv": cv, "n_jobs": n_jobs})
    scorer = as_one_scorer(read_scoring(scoring))
    params = dict(params or {}) | ({} if groups is None else {"groups": groups})
    data = read_input(estimator, X, y, params.get("sample_beta"))
    router, parts = MetadataRouter(owner="sampling_curve"), (estimator, cv, scorer)
    for (name, callee), part in zip(_CALLEES.items(), parts, strict=True):
        mapping = MethodMapping().add(caller="fit", callee=callee)
        router.add(**{name: part}, method_mapping=mapping)
    for_fit, for_split, for_score = route_to_folds(router, estimator, cv, params)
    per_row = [key for key in per_row_keys(params, data.n_rows) if key in for_fit]
    data = with_row_arguments(data, base_of(estimator), for_fit)
    fold_scorer = FoldScorer(scorer, for_score, data, "raise")

    rng, progress = make_rng(random_state), Progress(estimator.verbose, n_jobs)
    splits = Holdout(data, cv, for_split, new_seed(rng)).every_split()
    if len(splits) < 2:
        raise ValueError("An interval needs at least 2 folds, and cv gave 1.")
    own_beta, counts = None, data.counts
    if betas is None:
        fitted: Any = estimator
        if not hasattr(fitted, "beta_"):
            fitted = seeded_copy(estimator, new_seed(rng))
            fitted.fit(X, y, **for_fit)
        own_beta = float(fitted.beta_)
        powers = range(-2, 4) if own_beta < 1 else (-5, -3, -1)
        around = own_beta * 2.0 ** np.array(powers)
        keeps_events = around >= data.n_events / counts.max()
        betas = np.r_[own_beta, around[keeps_events & (around < 1)]]
    shares = check_shares(betas, "betas")
    if shares.ndim != 1 or not 0 < len(shares) <= _MOST_SIZES:
        raise ValueError(
            f"betas must be a list of 1 to {_MOST_SIZES} shares; got shape "
            f"{shares.shape}."
        )
    sizes, results = np.union1d(shares, [1.0]).tolist(), []
    for number, split in enumerate(splits):
        train, test = split.train.rows(), fold_scorer.on_rows(split.test.rows())
        X, y = take_rows(data.X, train), data.labels.only(train).as_given()
        if is_pairwise(estimator):
            rows = replace(test.data, X=take_kernel(test.data.X, train))
            X, test = take_kernel(X, train), replace(test, data=rows)
        cut = {key: take_rows(as_indexable(for_fit[key]), train) for key in per_row}
        fold = estimator, new_seed(rng), X, y, for_fit | cut, test
        results.append(progress.map(_fit_and_score, [(beta, *fold) for beta in sizes]))
        for beta, (_, seconds, *_) in zip(sizes, results[-1], strict=True):
            title = f"beta {beta:.3g}, fold {number + 1} of {len(splits)}"
            progress.log(f"fitted {title} in {seconds:.2f} s")

    times_tested = sum(split.test.codes < len(data.prior) for split in splits)
    overlap = np.sum(times_tested) / np.count_nonzero(times_tested)
    name = scoring if isinstance(scoring, str) else "score"
    return _tabulate(sizes, results, name, confidence, overlap), own_beta


def _fit_and_score(
    beta: float,
    estimator: Estimator,
    seed: int,
    X: Table,
    y: Table,
    params: Arguments,
    test: TestRows,
) -> tuple[int, float, Any, Any]:
    """Return the rows, the seconds, the scores, and those of the class shares."""
    model: Any = seeded_copy(estimator, seed).set_params(verbose=0)
    params = dict(params)
    with warnings.catch_warnings():  # any such fault will show in the scores
        warnings.simplefilter("ignore", CalibrationWarning)
        start = time.perf_counter()
        data = read_input(model, X, y, params.pop("sample_beta", None))
        weights, counts = params.pop("sample_weight", None), data.counts
        task, holdout = open_task(model, data, weights, params, Progress())
        options = replace(task.options, self_check=False)
        if beta == 1:  # the reference is the base alone, with the same threshold
            options = replace(options, n_draws=1)
            has_proba = will_have(task.base.estimator, "predict_proba")
            if has_proba and options.calibration != "auto":
                options = replace(options, calibration=None)
        trainer = make_trainer(replace(task, options=options))
        fitted = fit_model(trainer, holdout, at_beta(beta * counts.max() / counts))
        seconds, null_scores = time.perf_counter() - start, None
    population = population_of(trainer.data)
    model = as_estimator(
        model, test.with_offsets(fitted.model), data.X, population, trainer.plan
    )
    if beta == 1:
        null = DummyClassifier().fit(data.codes, y, trainer.data.population_weights)
        with Attempt():  # a scorer of the user's own may need the real estimator
            null_scores = call(test.score, null)
    return len(model.estimators_samples_[0]), seconds, test.score(model), null_scores


def _tabulate(
    betas: list[float],
    results: list[list[tuple[int, float, Any, Any]]],
    name: str,
    confidence: float,
    overlap: float,
) -> SamplingCurve:
    """Average over the folds. `overlap` is how often a row is held out, on average."""
    first = results[0][0][2]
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
    scores = np.array([[as_row(each[2]) for each in fold] for fold in results])
    differences = scores - scores[:, -1:]
    null_scores = np.array([[as_row(fold[-1][3])] for fold in results])
    gains = scores[:, -1:] - null_scores
    difference, gain = differences.mean(axis=0), gains.mean(axis=0)
    gain[~(gain > 0)] = np.nan
    change = difference / gain
    # To first order, the error of a ratio of means is that of these residuals.
    kept_margin = margin(differences - change * gains) / gain
    costs = [[each[:2] for each in fold] for fold in results]
    n_rows, seconds = np.mean(costs, axis=0).T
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
