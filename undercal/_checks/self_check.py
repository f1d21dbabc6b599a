"""Check a fitted model's probabilities, on its training rows and on discarded rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._calibration.held_out import HeldOutRows
from .._core import evidence
from .._core.draws import sorted_unique
from .._core.evidence import Bias, Scored
from .._data.gaps import find_gaps
from .._data.rows import take_rows
from .._data.types import Floats, Ints, Table
from .._model import Member, all_members, first_member, first_predictor, inner_beta
from .._predict import mean_scores, predict_proba
from .._samplers.evaluation import EvaluationSet, class_limits, score_enough_rows
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import TURN_OFF, warn
from .._wrapped.calls import Attempt, BadScores, not_probabilities
from .._wrapped.policy import can_overfit
from .._wrapped.rebalancing import describe_rebalancing
from .._wrapped.walk import final_step
from . import log_loss
from .cautions import lack_of_splits, mismatch_with_offsets, mismatch_with_training

# Training rows of each class that are scored. They show odds that are off by about 30%.
TRAINING_ROWS = 400
# Discarded majority rows that are scored at first. A suspicion brings a second look at
# this many times as many, so that sound models pay for few rows.
DISCARDED_ROWS, _GROWTH = 2000, 10
# Calibration slopes beyond these are worth a warning. Regularised boosters reach 1.5.
_STEEP, _FLAT = 2.0, 0.5
# Rows with values that the sample lacks may get this many times the event rate.
_RISKY_GAP = 3
# Where keep rates vary, the total of events is compared on this many rows of each
# class. A warning needs this factor, and this many standard errors.
_TOTAL_ROWS, _TOTAL_OFF, _TOTAL_ERRORS = 10_000, 1.25, 3


class _OnTable(NamedTuple):
    """What a model predicts for a weighted sample of the whole table."""

    rows: Scored
    unseen: Scored  # those of the rows that it was not trained on
    too_high: Bias | None
    too_low: Bias | None


def find_fault(held_out: HeldOutRows, calibrate: str, may_memorise: bool) -> str | None:
    """Refuse a base that gives no probabilities, and say if they are far off.

    `calibrate` tells the user how to get a calibration. With `may_memorise`, a base
    that seems to have memorised its events is tested on held-out ones.
    """
    plan, fitted = held_out.plan, held_out.fitted
    if fitted.model["calibration"]:  # held-out rows have corrected it
        return None
    learner, in_training = plan.learner, None
    if plan.options.self_check:
        in_training = score_training_rows(plan, fitted)
    # One warning is enough: a known cause comes before a measured effect.
    if settings := learner.rebalancing(fitted):
        return describe_rebalancing(settings, calibrate)
    if in_training is None:
        return None
    fault = (
        mismatch_with_offsets(learner)
        or mismatch_with_training(fitted.sample, learner, calibrate)
        or lack_of_splits(in_training, fitted, learner)
        or SelfCheck(held_out, calibrate, may_memorise).run(in_training)
    )
    return fault and f"{fault} {plan.turn_off}".strip()


def score_training_rows(plan: Plan, fitted: Fitted) -> Scored | None:
    """Return some training rows with the weights and probabilities of training.

    It returns None for a base that has margins only, or is frozen and cannot read X.
    """
    learner, rng = plan.learner, plan.randomness.rng
    sample, terms = fitted.sample, learner.terms(fitted.sample)
    every_row = EvaluationSet(learner.data, sample.rows, terms.weights)
    some = every_row.reduced(TRAINING_ROWS, rng)
    X = take_rows(learner.data.X, some.rows)
    proba = check_scores(fitted.member, X, plan.turn_off)
    if proba is None:
        return None
    scored = Scored(proba, some.codes, some.weights)
    if terms.offset_beta is None:
        return scored
    return scored.times(terms.offset_beta[np.searchsorted(sample.rows, some.rows)])


def check_scores(member: Member, X: Table, hint: str = TURN_OFF) -> Floats | None:
    """Return a member's probabilities, if it has any. Refuse scores that are none."""
    estimator = member["estimator"]
    with Attempt() as attempt:
        scores = mean_scores([member], X, alone=True)
    if isinstance(attempt.error, BadScores):
        raise attempt.error
    if error := attempt.error:
        cause = f"{type(estimator).__name__} cannot predict on rows of X: {error}\n"
        if not isinstance(estimator, FrozenEstimator):
            message = f"{cause}Its predict_proba must work on X alone. {hint}"
            raise ValueError(message) from error
        warn(f"The self-check could not run. {cause}Pass its training rows, or no X.")
        return None
    if member["margins"]:
        return None
    totals = scores.sum(axis=1)
    if np.abs(totals - 1).max() > 0.01:
        found = f"rows that sum to between {totals.min():.3g} and {totals.max():.3g}"
        raise not_probabilities(estimator, found)
    return scores


class SelfCheck:
    """Tests of a model whose sampling is corrected, but which is not calibrated.

    Each test returns the message of a warning, or None if it finds no fault.
    """

    def __init__(
        self, held_out: HeldOutRows, calibrate: str, may_memorise: bool
    ) -> None:
        self.held_out = held_out
        self.calibrate, self.may_memorise = calibrate, may_memorise
        self.model, self.sample = held_out.fitted.model, held_out.fitted.sample
        self.learner, self.rng = held_out.plan.learner, held_out.rng
        self.majority = self.learner.data.majority
        # The labels know nothing of the correction by a PriorCorrectedClassifier inside
        # the base, so it is taken out before they are compared with the probabilities.
        self.inner_beta = inner_beta(self.model)

    def run(self, in_training: Scored) -> str | None:
        """Return the first fault that shows. See `score_training_rows`."""
        in_training = self._without_inner_correction(in_training)
        bias = evidence.bias_on_training_rows(in_training, self.majority)
        seen = self._seen_rows()
        if len(seen) == self.learner.data.n_rows:
            figure = self._log_loss(None, in_training)
            fault = self._explain(bias, figure) or self._slope(in_training)
        else:
            fault = self._check_gaps() or self._check_table(seen, bias, in_training)
        return fault or self._check_total()

    def _check_table(
        self, seen: Ints, training_bias: Bias | None, in_training: Scored
    ) -> str | None:
        """Test the predictions for the table, on more rows if the result is close."""
        data, counts = self.learner.data, self.learner.data.labels.counts
        given = data.population_weights
        weights = np.ones(len(seen)) if given is None else given[seen]
        some_seen = EvaluationSet(data, seen, weights).reduced(TRAINING_ROWS, self.rng)
        on_seen = self._score(some_seen)

        # A model of few parameters scores quickly, and errs on a few outlying rows.
        n_looks = 1 if can_overfit(self.learner.base.adapter) else 2

        def growth(found: _OnTable, n_steps: int) -> Ints | None:
            biases = [each for each in (found.too_high, found.too_low) if each]
            is_settled = training_bias or any(each.is_certain for each in biases)
            has_doubt = n_steps == 0 and biases and not is_settled
            if has_doubt or log_loss.is_in_doubt(found.rows, found.unseen):
                return class_limits(counts, _GROWTH, 1) if n_steps < n_looks else None
            return None

        score, sets = partial(self._on_table, on_seen), [self._draw_unseen(seen)]
        with Attempt() as attempt:
            found, _ = score_enough_rows(sets, score, growth, self.rng)
        if isinstance(attempt.error, BadScores | TypeError):
            raise attempt.error  # a fit on all rows would fail in this way too
        if attempt.error:  # sampling may be the cause, so only warn
            return fails_on_unseen_rows(attempt.error)
        figure = self._log_loss(found.rows, in_training)
        return (
            self._explain(training_bias, figure, self._too_high(found.too_high))
            or self._too_low(found.too_low)
            or self._slope(found.rows)
        )

    def _on_table(self, on_seen: Scored, unseen: EvaluationSet) -> _OnTable:
        data, on_unseen = self.learner.data, self._score(unseen)
        rows, counts = on_seen + on_unseen, data.labels.counts
        # A draw by weight leaves only light rows, which do not represent the class.
        typical = on_unseen if self.sample.weight_factors is None else rows
        too_high = evidence.over_prediction(typical, self.majority, data.prior, counts)
        too_low = evidence.under_prediction(rows, self.majority, counts)
        return _OnTable(rows, on_unseen, too_high, too_low)

    def _log_loss(self, on_table: Scored | None, in_training: Scored) -> str | None:
        """Give the log loss, if it is far worse than that of the class shares."""
        where = "on the training events and the dropped rows"
        figure = log_loss.describe(on_table, where, self.model) if on_table else None
        is_proven = on_table is not None and log_loss.is_far_worse(on_table)
        if is_proven or not self.may_memorise or self.inner_beta is not None:
            return figure
        return log_loss.describe_held_out(self.held_out, in_training) or figure

    def _explain(self, training_bias: Bias | None, *figures: str | None) -> str | None:
        """Join whatever was found to its likely cause and the fix."""
        if training_bias:
            cause = (
                "On its own training rows, the estimator's odds of class "
                f"{self._label(training_bias.column)!r} are "
                f"{times_off(training_bias.factor)}. It rebalances the classes by some "
                "means, stops too early, or was trained on other class shares than "
                f"those of y. Remove the cause, or {self.calibrate}."
            )
        elif any(figures):
            cause = (
                "The estimator is overconfident, and the formula cannot mend that. To "
                f"mend it, {self.calibrate}."
            )
        else:
            return None
        return " ".join([*filter(None, figures), cause])

    def _check_gaps(self) -> str | None:
        """Score the rows with missing values or categories that the sample lacks."""
        data = self.learner.data
        if not self.learner.base.adapter.has_trees:
            return None
        gaps = find_gaps(data.X, self.sample.rows)
        if not gaps:
            return None
        rows = sorted_unique(np.concatenate(list(gaps.values())))
        odd = EvaluationSet(data, rows, np.ones(len(rows)))
        with Attempt() as attempt:
            scored = self._score(odd.reduced(DISCARDED_ROWS, self.rng))
        if attempt.error:
            return fails_on_unseen_rows(attempt.error)
        predicted, observed = evidence.tally(scored)[:2, data.rare]
        mean = predicted / len(rows)
        if predicted < 2 * observed + 1 or mean < _RISKY_GAP * data.prior[data.rare]:
            return None
        return (
            f"{len(rows):,} rows have missing values or categories that no row of the "
            f"sample has (in the columns {list(gaps)!r:.200}). The model gives them a "
            f"mean probability of {mean:.2g}, though {observed:.0f} of them are "
            "events. Fill in those values, keep more rows, or use "
            "AutoUndersampledClassifier, which adds such rows to the sample."
        )

    def _check_total(self) -> str | None:
        """Compare the predicted and the weighted number of events, if rates vary.

        A few rows of low keep rate then represent most of the population. A flexible
        model overfits them, which only a second fit without some of them can show.
        """
        learner, data, sample = self.learner, self.learner.data, self.sample
        beta_varies = data.upstream is not None and np.ptp(data.upstream, axis=0).any()
        if not (beta_varies or (sample.has_hidden_beta and learner.corrects_in_fit)):
            return None
        scored: Scored | None
        if hasattr(final_step(first_member(self.model)["estimator"]), "coef_"):
            given = data.population_weights
            weights = sample.population_weights(given, data.labels.codes)
            rows = EvaluationSet(data, sample.rows, weights)
            scored = self._score(rows.reduced(_TOTAL_ROWS, self.rng))
        elif not (scored := self._on_held_out_rows()):
            return None
        bias = evidence.bias_in_total(evidence.tally(scored), _TOTAL_OFF, _TOTAL_ERRORS)
        return bias and (
            f"Weighted by their keep rates, the rows get probabilities of class "
            f"{self._label(bias.column)!r} that are {times_off(bias.factor)}. "
            "Regularise the estimator more, keep more rows where the rate is lowest, "
            f"or {self.calibrate}."
        )

    def _seen_rows(self) -> Ints:
        """Return the rows that any member, or the pilot, was trained on."""
        guide = first_predictor(self.model)["guide"]
        members = all_members(self.model) + ([guide["pilot"]] if guide else [])
        rows = [self.sample.rows if m["rows"] is None else m["rows"] for m in members]
        return rows[0] if len(rows) == 1 else sorted_unique(np.concatenate(rows))

    def _draw_unseen(self, seen: Ints) -> EvaluationSet:
        data, whole = self.learner.data, self.learner.whole
        limits = class_limits(whole.counts, DISCARDED_ROWS, TRAINING_ROWS)
        return EvaluationSet.draw(data, whole.without(seen), limits, self.rng)

    def _score(self, rows: EvaluationSet) -> Scored:
        scored = rows.score(partial(predict_proba, self.model))
        return self._without_inner_correction(scored).only(scored.weights > 0)

    def _on_held_out_rows(self) -> Scored | None:
        """Return rows as a second fit scores them, which has seen none of them."""
        is_frozen = isinstance(self.learner.base.estimator, FrozenEstimator)
        scores = None if is_frozen else self.held_out.scores
        return scores and self._without_inner_correction(scores.corrected())

    def _without_inner_correction(self, scored: Scored) -> Scored:
        return scored if self.inner_beta is None else scored.times(self.inner_beta)

    def _slope(self, scored: Scored) -> str | None:
        rare = self.learner.data.rare
        slope = evidence.calibration_slope(scored, rare, self.majority)
        if slope is None:
            return None
        if slope.estimate + slope.error < _FLAT:
            how = "too extreme. Regularise the estimator more"
        elif slope.estimate - slope.error > _STEEP and self._is_underconfident(rare):
            how = "underconfident. Regularise the estimator less, train it for longer"
        else:
            return None
        return (
            f"The calibration slope of class {self._label(rare)!r} is about "
            f"{slope.estimate:.2g}, where 1 is right, so its probabilities are {how}, "
            f"or {self.calibrate}."
        )

    def _is_underconfident(self, rare: int) -> bool:
        """Confirm a steep slope on held-out rows.

        On training rows, an overfit model has a steep slope too.
        """
        scored = self._on_held_out_rows()
        if scored is None:
            return False
        slope = evidence.calibration_slope(scored, rare, self.majority)
        return slope is not None and slope.estimate - slope.error / 2 > evidence.FAR_OFF

    def _too_high(self, bias: Bias | None) -> str | None:
        if not (bias and bias.is_certain):
            return None
        return (
            f"Probabilities of class {self._label(bias.column)!r} are "
            f"{times_off(bias.factor)}, or more, on discarded rows of class "
            f"{self._label(self.majority)!r}."
        )

    def _too_low(self, bias: Bias | None) -> str | None:
        if not (bias and bias.is_certain):
            return None
        return (
            f"Probabilities of class {self._label(bias.column)!r} are "
            f"{times_off(bias.factor)}: they add up to {bias.factor:.0%} of its rows. "
            "A penalty weighs more on a small sample, most of all where the classes "
            f"are nearly separable. To mend it, {self.calibrate}."
        )

    def _label(self, column: int) -> object:
        return self.learner.data.labels.classes.tolist()[column]


def fails_on_unseen_rows(error: BaseException) -> str:
    """Explain an error that only rows outside the sample cause."""
    return (
        "The self-check could not run, because the fitted model fails on rows that "
        f"were not in its sample: {error}\nIt will fail on such rows in predict too. "
        "Make the estimator accept them (for an encoder, set handle_unknown; for a "
        "Polars Categorical column, use an Enum)."
    )


def times_off(factor: float) -> str:
    """Put a ratio of predicted to true probabilities into words."""
    if factor > 1:
        return f"about {factor:.1f} times too high"
    return f"about {1 / max(factor, 1e-9):.1f} times too low"
