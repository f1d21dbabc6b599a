"""Get held-out scores for a model that was trained on every event.

A forest holds each row out of some of its trees. Any other base is fitted again, on a
training fold and at the same keep rates, and scores the rest of the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._correction import to_logs
from .._data.data import Data, Split, Subset
from .._data.rows import take_rows
from .._data.types import Ints
from .._samplers.evaluation import EvaluationSet, class_limits, score_enough_rows
from .._training.copies import has_copies
from .._training.fit import Fitted
from .._training.plan import Plan, Size, at_beta, record_log_odds
from .._training.splits import is_fold_count, usable_splits
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt
from .._wrapped.policy import can_overfit
from .._wrapped.traits import learns_from_labels
from .._wrapped.transformers import apply_transformers, shell_of
from .folds import HeldOutScores, covers_the_events, score_held_out

# Folds are fitted until they have held out this many events, which fix a slope to about
# a tenth, or until they have been trained on this many rows in all.
_ENOUGH_EVENTS, _MOST_TRAINING_ROWS = 100, 100_000
# At most so many events are scored, at first with so many majority rows for each, and
# within these limits in all.
_MOST_EVENTS, _ROWS_PER_EVENT, _MAJORITY_ROWS = 600, 20, (4000, 12_000)
# A model of few parameters extrapolates, so its worst mistakes are on a few outlying
# rows. It scores quickly, and gets this many times the rows.
_FACTOR_FOR_OUTLIERS = 20
# If too few majority rows score like events, the scored rows grow by this factor. On a
# large table they may grow twice.
_GROWTH, _LARGE_TABLE = 5, 1_000_000


class TrialEvidence(NamedTuple):
    """What the trials of a tolerance have shown of the need for a calibration."""

    seems_calibrated: bool = False  # a calibration would not improve the last trial
    # The trials had too few of the events to tell. Fewer events are easier to overfit.
    had_few_events: bool = False
    # A trial that is like the final model, but for the rows that it held out.
    like_final: tuple[Fitted, Split] | None = None


NO_TRIALS = TrialEvidence()


class HeldOutRows:
    """Held-out scores for a fit. Nothing is trained until they are asked for."""

    def __init__(
        self, plan: Plan, fitted: Fitted, trials: TrialEvidence = NO_TRIALS
    ) -> None:
        self.plan, self.fitted, self.trial = plan, fitted, trials.like_final
        self.rng = plan.randomness.rng
        self.error: BaseException | None = None  # the estimator's, if it failed

    @cached_property
    def scores(self) -> HeldOutScores | None:
        """The scores, or None if the base failed or no row can be held out."""
        # The final fit has already shown the user any warning of a library.
        with quiet_libraries(), Attempt() as attempt:
            scores = self._out_of_bag() if self._has_bags() else self._on_folds()
        if attempt.error:
            self.error = attempt.error
            return None
        return scores

    def _has_bags(self) -> bool:
        """Tell whether a forest's out-of-bag votes are as good as held-out rows."""
        plan, predictor = self.plan, self.fitted.predictor
        forest = shell_of(self.fitted.estimator)[-1].part
        return (
            adapter_for(forest).has_out_of_bag_votes()
            and len(predictor["members"]) == 1
            and predictor["guide"] is None
            and isinstance(plan.options.sampler, str)
            and not learns_from_labels(plan.base.estimator)
            and is_fold_count(plan.options.cv)
            and plan.groups is None
            and not has_copies(plan.data)[0]
        )

    def _out_of_bag(self) -> HeldOutScores:
        rows = self._draw(self.plan.learner.whole, self.plan.learner.data)
        return self._score(self._score_out_of_bag, [rows])

    def _score_out_of_bag(self, rows: EvaluationSet) -> HeldOutScores:
        fitted, rng = self.fitted, self.rng
        self.plan.workers.progress.log(f"scoring {len(rows.rows):,} rows out of bag")
        path, trained_on = shell_of(fitted.estimator), fitted.sample.rows
        steps = [step for link in path for _, step in link.transformers]
        X = apply_transformers(steps, take_rows(rows.data.X, rows.rows))
        places = np.searchsorted(trained_on, rows.rows) % len(trained_on)
        places[trained_on[places] != rows.rows] = -1
        votes = adapter_for(path[-1].part).out_of_bag_votes(X, places, rng)
        beta = np.broadcast_to(fitted.predictor["correction"], votes.shape)
        logs = to_logs(votes)
        scores = HeldOutScores(rows.rows, rows.codes, rows.weights, logs, beta)
        return scores.only(~np.isnan(votes[:, 0]))

    def _on_folds(self) -> HeldOutScores | None:
        plan, prior = self.plan, self.plan.data.prior
        models, sets, shares = [], [], []
        for fitted, split, data in self._fold_fits():
            shares.append(data.share_in(split.train))
            models.append(fitted)
            sets.append(self._draw(plan.learner.scorable(split), data))
        if not models:
            return None
        scores = self._score(partial(score_held_out, models, plan.workers), sets)
        totals = np.bincount(scores.codes, scores.weights, len(prior))
        if not totals.all():
            return None
        if not is_fold_count(plan.options.cv):
            return scores  # a later period may truly have other class shares
        # The folds' class shares differ from the table's by chance or by design.
        kept = np.mean(shares, axis=0)
        return scores._replace(
            weights=scores.weights * (prior / totals)[scores.codes],
            beta=scores.beta * kept / kept.max(),
        )

    def _fold_fits(self) -> Iterator[tuple[Fitted, Split, Data]]:
        """Yield models like the final one, until they hold out enough events."""
        plan, rare = self.plan, self.plan.data.rare
        if self.trial and self._can_use_trial(self.trial[1].test.counts[rare]):
            yield *self.trial, plan.learner.data
            return
        size, n_events, n_rows = at_beta(self.fitted.sample.beta), 0, 0
        splits = usable_splits(plan.options.cv, plan.data, plan.split_params, self.rng)
        for split in splits:
            fitted, data = self._fit_on_fold(split.train, size)
            yield fitted, split, data
            n_events += split.test.counts[rare]
            n_rows += len(fitted.sample.rows)
            if n_events >= _ENOUGH_EVENTS or n_rows >= _MOST_TRAINING_ROWS:
                return

    def _fit_on_fold(self, train: Subset, size: Size) -> tuple[Fitted, Data]:
        """Fit quietly; return the model, and the table in the form that it reads."""
        plan, role = self.plan, "fold fit"
        if plan.unwraps and learns_from_labels(plan.base.estimator):
            quiet = replace(plan, base=plan.base.as_trial())
            fitted, data = quiet.fit_apart(train, size, role), plan.data
        else:
            learner, data = plan.learner.for_trials(), plan.learner.data
            (fitted,) = plan.fit_members(plan.draw([train], size), 1, role, learner)
        record_log_odds([fitted], data.X)
        return fitted, data

    def _can_use_trial(self, n_events: int) -> bool:
        plan = self.plan
        return (
            n_events >= _ENOUGH_EVENTS / 2
            and plan.options.n_estimators == 1
            and is_fold_count(plan.options.cv)
            and not learns_from_labels(plan.base.estimator)
        )

    def _score(
        self, score: Callable[..., HeldOutScores], sets: list[EvaluationSet]
    ) -> HeldOutScores:
        """Score the sets, and larger ones if too few other rows score like events."""
        data = self.plan.data
        most_steps = 2 if data.n_rows >= _LARGE_TABLE else 1

        def growth(scores: HeldOutScores, n_steps: int) -> Ints | None:
            if n_steps == most_steps or covers_the_events(scores, data.rare):
                return None
            return class_limits(data.labels.counts, _GROWTH, 1)

        return score_enough_rows(sets, score, growth, self.rng)[0]

    def _draw(self, subset: Subset, data: Data) -> EvaluationSet:
        counts, n_events = data.labels.counts, subset.counts[data.rare]
        n_rows = int(np.clip(_ROWS_PER_EVENT * n_events, *_MAJORITY_ROWS))
        if not can_overfit(self.plan.learner.base.adapter):
            n_rows *= _FACTOR_FOR_OUTLIERS
        limits = class_limits(counts, n_rows, _MOST_EVENTS)
        return EvaluationSet.draw(data, subset, limits, self.rng)
