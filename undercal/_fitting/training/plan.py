"""A prepared fit, and the way to run it at a given size.

`fit`, the trials of the size search, the race and the sampling curve all train through
a `Plan`. `reading.arguments.make_plan` is the only way to make one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._data.rows import spread, take_rows
from ..._data.types import Floats, Ints, Table
from ..._fitted.model import Model, make_model
from ..._fitted.predict import LOG_ODDS_ROWS, gives_log_odds
from ..._sample.draws import Randomness
from ..._sample.evaluation import EvaluationSet
from ..._sample.sample import Sample, Subset
from .calibration import calibrate_folds
from .learner import FittedSample, Learner, average_draws
from .options import Options
from .samplers import Samplers
from .workers import Workers

# The rows to keep of each class, in the table or in any fold of it.
Size = Callable[[Subset], Ints]


@dataclass(frozen=True)
class FitResult:
    """A model, and its first member with the sample that it was trained on."""

    model: Model
    first: FittedSample

    @classmethod
    def of(cls, fitted: FittedSample, X: Table) -> "FitResult":
        """Return the model of one fit on rows of X."""
        _record_log_odds([fitted], X)
        return cls(make_model([fitted.predictor]), fitted)


@dataclass(frozen=True)
class Plan:
    """All that a fit needs, except the size of its sample."""

    options: Options
    learner: Learner
    samplers: Samplers
    # With calibration: each fold's training rows, and rows that are held out from them.
    folds: list[tuple[Subset, EvaluationSet]]
    randomness: Randomness
    workers: Workers

    def given_size(self, subset: Subset) -> Ints:
        """Return the size that `sampling_strategy` or `beta` sets."""
        return self.options.sizes(self.learner.data.labels.classes, subset)

    def fit_at(self, size: Size) -> FitResult:
        """Draw the samples, fit the members, and calibrate them if that is wanted."""
        options, X = self.options, self.learner.data.X
        # Unless the folds' models are kept, the final one learns from all the rows.
        keeps_folds = bool(self.folds) and options.ensemble
        subsets = [train for train, _ in self.folds]
        trained = self._train(subsets + [self.learner.whole] * (not keeps_folds), size)
        if options.calibration is None:
            return FitResult.of(trained[0], X)

        on_folds, final = trained[: len(subsets)], None if keeps_folds else trained[-1]
        if final:
            _record_log_odds(trained, X)
        held_out, rng = [rows for _, rows in self.folds], self.randomness.rng
        calibrator = calibrate_folds(
            options.calibration, on_folds, held_out, final, rng, self.workers
        )
        kept = [final] if final else on_folds
        model = make_model([each.predictor for each in kept], calibrator)
        return FitResult(model, kept[0])

    def _train(self, subsets: list[Subset], size: Size) -> list[FittedSample]:
        """Fit `n_estimators` members on each subset, and return their averages."""
        learner, n_draws = self.learner, self.options.n_estimators
        samples = self.samplers.draw(subsets, [size(each) for each in subsets], n_draws)
        seeds = self.randomness.seeds(len(subsets) * n_draws)
        # One at a time, since a sampler that makes rows can make more than X has.
        draws = self.workers.fit(
            "member", map(learner.new_fit, samples, seeds), len(seeds)
        )
        for draw in draws:
            self.workers.progress.report(draw.findings)
        return [
            average_draws(draws[start : start + n_draws], learner.corrects_in_fit)
            for start in range(0, len(draws), n_draws)
        ]


def with_shares(shares: Floats) -> Size:
    """Return the size that keeps these shares of the classes."""
    return lambda subset: np.rint(shares * subset.counts).clip(1).astype(np.intp)


def fit_on_all_rows(learner: Learner, workers: Workers) -> FitResult:
    """Fit the base on X itself, and do not seed it. A frozen base stays as it is."""
    sample = Sample(np.arange(learner.data.n_rows), np.ones(len(learner.whole.counts)))
    (fitted,) = workers.fit("member", [learner.new_fit(sample, None)], 1)
    workers.progress.report(fitted.findings)
    fitted.member.update({"rows": None, "kernel_width": None})
    return FitResult.of(fitted, learner.data.X)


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
