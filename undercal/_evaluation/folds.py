"""Fit models like the kept one on folds, and score the rows that they never saw."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .._data import Arguments
from .._data.table import Data, Split
from .._model.records import Member
from .._numerics.scores import MANY_ROWS, SOME_ROWS, Scores
from .._training.job import Fitted, Stages
from .._training.prepare import refit_on_rows
from .._training.sample import Sample
from .._training.trainer import Trainer, at_beta
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt
from .._wrapped.traits import chosen_settings, learns_from_labels
from .._wrapped.wrappers import output_model
from .holdout import Holdout
from .scoring import Fold, score_folds

# Folds are fitted until they hold out this many events, which fix a slope to a tenth.
# Events in groups tell less, and those in a few periods less still.
ENOUGH_EVENTS = 150
_EVENTS_PER_COEFFICIENT = 20  # twice the usual rule for a model that does not overfit
_FOLD_TREES = 30  # a forest has a third of its trees on a fold, and at least this many


@dataclass(frozen=True)
class HeldOutTest:
    """What models like the kept one say of held-out rows."""

    scores: Scores | None  # None if no fold could run
    folds: list[Fold] = field(default_factory=list)  # none for the scores of a trial
    settings: Arguments = field(default_factory=dict)  # that the folds have chosen
    has_fewer_rounds: bool = False  # than the user gave; they were chosen calibrated
    error: BaseException | None = None  # of the estimator, on any fold

    def describes(self, kept: Member) -> bool:
        """Tell whether it was run, and read its scores as the kept model's are read."""
        has_log_odds = any(k.predictor.members[0].has_log_odds for k in self.folds)
        has_run = bool(self.scores or self.error)
        return has_run and (bool(kept.has_log_odds) or not has_log_odds)

    @property
    def is_trial(self) -> bool:
        """Whether the scores are those of a trial, from the search for the size."""
        return self.scores is not None and not self.folds

    @property
    def source(self) -> str:
        """Where the scores are from, in words."""
        if self.scores is None:
            return "the training rows, since no fold could run"
        n_folds = len(self.folds)
        if self.is_trial:
            return "a trial"
        if self.folds[0].split.train is self.folds[0].split.test:
            return "the training rows, which hardly flatter so small a model"
        which = "the last " if self.folds[0].is_later else ""
        return f"{which}{n_folds} fold{'s' * (n_folds > 1)}"


@dataclass(frozen=True)
class FoldSamples:
    """What the model of one fold is trained on."""

    trainer: Trainer
    samples: list[Sample]
    split: Split
    # The untransformed table, if this fold has transformers of its own.
    raw_data: Data | None = None

    def fit(self, stages: Stages | None = None) -> Fold:
        """Fit the fold's model."""
        trainer = self.trainer
        (fitted,) = trainer.fit(self.samples, role="fold fit", stages=stages)
        if self.raw_data is None:
            return Fold(fitted.model.predictor, self.split, trainer.data)
        return Fold(trainer.assemble(fitted.model).predictor, self.split, self.raw_data)


def run_folds_like(trainer: Trainer, holdout: Holdout, kept: Fitted) -> HeldOutTest:
    """Test a model that is fitted already, by fitting others like it on folds."""
    member, predictor = kept.model.member, kept.model.predictor
    data, final = trainer.data, adapter_for(output_model(member.estimator))
    # Two fits by stochastic gradients may differ so much that one says little of the
    # other. With few coefficients, its own training rows hardly flatter such a model.
    is_small = (
        0 < _EVENTS_PER_COEFFICIENT * final.n_stochastic_coefficients() <= data.n_events
    )
    has_leaked = learns_from_labels(trainer.pipeline or member.estimator)
    if (
        is_small
        and not has_leaked
        and trainer.plan.has_known_rates
        and holdout.is_ungrouped
    ):
        return score_test(
            trainer, holdout, [Fold(predictor, Split(data.whole, data.whole), data)]
        )
    # Any other that may be erratic has its folds' scores moved to its own scale.
    is_erratic = trainer.base.adapter.family in ("parametric", "other")
    is_erratic &= bool(member.has_log_odds or member.has_margins_only)
    is_erratic &= predictor.guide is None

    def fit(samples: FoldSamples) -> Fold:
        fold = samples.fit()
        own = fold.predictor.with_members(has_log_odds=member.has_log_odds)
        can_move = is_erratic and samples.raw_data is None
        return fold._replace(predictor=own, kept=predictor if can_move else None)

    # A search in the base keeps its winner, or the folds would test other models.
    settings = chosen_settings(member.estimator)
    folds, error = fit_folds(trainer, holdout, kept.samples, fit, settings)
    return score_test(trainer, holdout, folds, error)


def fit_folds(
    trainer: Trainer,
    holdout: Holdout,
    samples: list[Sample],
    fit: Callable[[FoldSamples], Fold],
    settings: Arguments,
) -> tuple[list[Fold], BaseException | None]:
    """Fit folds with these settings until they hold out enough events.

    A fold on which the estimator fails is passed over, and its error is returned.
    """
    data, folds, error = trainer.data, list[Fold](), None
    factor = 1 if holdout.is_ungrouped else 2 if holdout.makes_own_folds else 4
    n_events, largest = factor * ENOUGH_EVENTS, data.prior.argmax()
    if data.has_uneven_weights.any():  # a few heavy rows decide the level
        n_events = data.n_rows
    # Rows that were downsampled before are few, and each one moves the level.
    n_others = 0 if data.population_weights is data.weights else SOME_ROWS
    n_trees = trainer.base.adapter.params.get("n_estimators") or 0
    if trainer.base.adapter.family == "forest" and n_trees > _FOLD_TREES:
        fewer = max(n_trees // 3, _FOLD_TREES)
        settings = settings | {trainer.base.full_name("n_estimators"): fewer}
    # With a generator of their own, the folds change nothing about the kept model.
    quiet = replace(trainer.silenced().with_settings(settings), rng=holdout.rng)
    with quiet_libraries():  # the kept model's fit shows the user any such warning
        for split in holdout.usable_splits():
            if holdout.follows_time and folds and split.train.n_rows < data.n_rows / 2:
                break  # the earlier folds' models are too unlike the kept one
            with Attempt() as attempt:
                if own := _samples_for(quiet, samples, split, holdout.data):
                    folds.append(fit(own)._replace(is_later=holdout.follows_time))
                    n_events -= split.test.n_rows - split.test.counts[largest]
                    n_others -= split.test.counts[largest]
            error = attempt.error or error
            if n_events <= 0 and n_others <= 0:
                break
    return folds, error


def score_test(
    trainer: Trainer,
    holdout: Holdout,
    folds: list[Fold],
    error: BaseException | None = None,
) -> HeldOutTest:
    """Score the held-out rows of these folds."""
    if not folds:
        return HeldOutTest(None, error=error)
    # A model of few parameters scores quickly, and errs on a few outlying rows.
    n_rows = SOME_ROWS if trainer.base.adapter.can_overfit else MANY_ROWS
    with quiet_libraries(), Attempt() as attempt:
        return HeldOutTest(score_folds(trainer, holdout, folds, n_rows), folds)
    return HeldOutTest(None, error=attempt.error)


def _samples_for(
    trainer: Trainer, kept: list[Sample], split: Split, raw: Data
) -> FoldSamples | None:
    """Leave the held-out rows out of the kept samples, unless that loses a class."""
    train, size = split.train, at_beta(kept[0].beta)
    if trainer.task and trainer.transformers_saw_all_labels:
        own = refit_on_rows(trainer, train.rows(), is_quiet=True)
        whole = own.data.whole
        return FoldSamples(own, list(own.draw(whole, size(whole))), split, raw)
    if kept[0].guide or not trainer.plan.has_known_rates:
        # The pilot or the sampler has seen the held-out rows, so it must run again.
        return FoldSamples(trainer, list(trainer.draw(train, size(train))), split)
    n_classes = len(train.counts)
    samples = [each.take(train.codes[each.rows] < n_classes) for each in kept]
    if any(len(np.unique(train.codes[each.rows])) < n_classes for each in samples):
        return None
    return FoldSamples(trainer, [*map(trainer.with_every_level, samples)], split)
