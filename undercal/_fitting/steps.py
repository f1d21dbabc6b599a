"""The steps of `fit`: split, find the size, draw and train, calibrate, check."""

import time
from dataclasses import dataclass

import numpy as np

from .._data.labels import class_totals
from .._data.rows import spread, take_rows
from .._data.types import Arguments, Floats, Table
from .._fitted.model import Model, make_model
from .._fitted.predict import LOG_ODDS_ROWS, gives_log_odds
from .._sample.sample import Subset
from .._wrapped.arguments import per_row_keys
from .calibration import calibrate_folds, draw_held_out
from .cautions import warn_of_no_splits, warn_of_rebalancing, warn_of_training
from .folds import make_splits
from .learner import FittedSample, Learner, average_draws
from .options import Options
from .runner import Runner
from .samplers import Samplers
from .self_check import SelfCheck, score_training_rows
from .tolerance import ChosenSize, find_size


@dataclass(frozen=True)
class FitResult:
    """A model, and what the checks and the fitted attributes need to know of it."""

    model: Model
    first: FittedSample  # the model's first member, with its sample
    # With `tolerance`, the outcome of the size search.
    sampling_loss: float | None = None
    trials: dict[str, np.ndarray] | None = None


def fit_on_samples(
    options: Options,
    learner: Learner,
    routed: dict[str, Arguments],
    runner: Runner,
    fixed_beta: float | None = None,
) -> FitResult:
    """Sample the rows, fit the members, and calibrate them if that is asked for.

    `fixed_beta` overrides any size in the options, and leaves the method as it is.
    """
    data, calibration = learner.data, options.calibration

    # 1. Split before sampling, so that no row calibrates a model that has seen it.
    splits, split_params = [], routed.get("splitter", {})
    per_row_keys(split_params, data.n_rows)  # checks the length of groups
    if calibration is not None:
        splits = make_splits(options.cv, data, split_params, runner)
    held_out = [
        draw_held_out(data, split.test, options.ensemble, runner.rng)
        for split in splits
    ]

    # 2. Find the size of the sample, unless the user has set it.
    samplers = Samplers(options, learner, routed.get("pilot"), runner)
    size = None
    if fixed_beta is not None:
        counts = data.labels.counts
        size = ChosenSize(np.minimum(1, fixed_beta * counts.max() / counts), np.nan)
    elif options.tolerance is not None:
        size = find_size(options.tolerance, learner, samplers, runner, bool(splits))

    # 3. Train on a sample of each fold. Unless the folds' models are kept, the final
    #    model is trained on a sample of all rows.
    keeps_folds = bool(splits) and options.ensemble
    subsets = [split.train for split in splits] + [learner.whole] * (not keeps_folds)
    start = time.perf_counter()
    trained = _train(subsets, options, size, learner, samplers, runner)
    seconds = time.perf_counter() - start
    on_folds = trained[: len(splits)]
    final = None if keeps_folds else trained[-1]
    if final:
        _record_log_odds([*on_folds, final], data.X)

    # 4. Fit the calibrator to the folds' held-out rows.
    calibrator = None
    if calibration is not None:
        calibrator = calibrate_folds(calibration, on_folds, held_out, final, runner)

    kept = [final] if final else on_folds
    model = make_model([each.predictor for each in kept], calibrator)
    if size is None:
        return FitResult(model, kept[0])
    sample = kept[0].sample
    beta = sample.shares[data.labels.counts.argmax()]
    return FitResult(
        model, kept[0], size.loss, size.table(len(sample.rows), beta, seconds)
    )


def fit_on_all_rows(learner: Learner, runner: Runner) -> FitResult:
    """Fit the base on the rows as they are. A frozen base stays as it is."""
    fitted = learner.fit_whole(runner)
    _record_log_odds([fitted], learner.data.X)
    return FitResult(make_model([fitted.predictor]), fitted)


def check_fit(
    result: FitResult,
    learner: Learner,
    inner_rates: Floats | None,
    self_check: bool,
    runner: Runner,
    can_turn_off: bool = True,
) -> None:
    """Refuse a base that gives no probabilities, and warn if they are far off."""
    if result.model["calibrator"] is not None:  # held-out rows have corrected it
        return
    fitted, on_training_rows = result.first, None
    if self_check:
        on_training_rows = score_training_rows(fitted, learner, runner.rng)
    sample, labels = fitted.sample, learner.data.labels
    codes = labels.codes[sample.rows]
    totals = class_totals(codes, learner.terms(sample).weights, len(labels.classes))
    # One warning is enough: a known cause comes before a measured effect.
    if (
        warn_of_rebalancing(fitted.estimator, labels.count(codes), totals)
        or on_training_rows is None
        or warn_of_training(sample, learner)
        or warn_of_no_splits(on_training_rows, sample, learner)
    ):
        return
    SelfCheck(result.model, sample, learner, inner_rates, runner.rng, can_turn_off).run(
        on_training_rows
    )


def _train(
    subsets: list[Subset],
    options: Options,
    size: ChosenSize | None,
    learner: Learner,
    samplers: Samplers,
    runner: Runner,
) -> list[FittedSample]:
    """Fit `n_estimators` members on each subset, and return their averages."""
    n_draws, classes = options.n_estimators, learner.data.labels.classes
    sizes = [
        size.rows_for(subset) if size else options.sizes(classes, subset)
        for subset in subsets
    ]
    samples = samplers.draw(subsets, sizes, n_draws)
    draws = learner.fit("member", samples, runner.seeds(len(subsets) * n_draws), runner)
    return [
        average_draws(draws[start : start + n_draws], learner.corrects_in_fit)
        for start in range(0, len(draws), n_draws)
    ]


def _record_log_odds(fitted: list[FittedSample], X: Table) -> None:
    """Note in each member whether its raw scores are its log-odds.

    The members share one calibrator, so either all are read as log-odds or none is.
    An average of several draws has no log-odds of its own.
    """
    last = fitted[-1]
    if len(last.predictor["members"]) == 1:
        rows = last.sample.rows
        X = take_rows(X, rows[spread(len(rows), LOG_ODDS_ROWS)])
        verdict = all(gives_log_odds(each.member, X) for each in fitted)
        for each in fitted:
            each.member["log_odds"] = verdict
