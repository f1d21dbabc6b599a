"""Test a model on held-out rows, and calibrate it where the formula alone fails."""

from dataclasses import replace

import numpy as np

from .._data.labels import FEW_ROWS
from .._data.table import Data
from .._model.plain import can_fold_sigmoid
from .._model.records import Model
from .._numerics.calibrators import (
    calibrated,
    fit_sigmoid,
    possible_epsilons,
    refit_intercepts,
)
from .._numerics.scores import STANDARD_ERRORS, Scores
from .._numerics.verdict import (
    EXACT_ZEROS,
    LEAST_SHARE,
    LEAST_SHARE_IN_A_TRIAL,
    Verdict,
    bent_if_needed,
    choose_calibrator,
)
from .._training.job import Fitted
from .._training.trainer import Trainer
from .._warnings import warn
from .._wrapped.traits import has_frozen_model
from .evidence import evidence_of
from .folds import HeldOutTest, run_folds_like
from .forests import for_all_trees
from .holdout import Holdout
from .scoring import Fold, score_by_kept_model, target_of


def calibrate(
    trainer: Trainer, holdout: Holdout, fitted: Fitted, test: HeldOutTest | None
) -> Fitted:
    """Apply ``calibration="auto"``. Without a `test`, folds are fitted for one."""
    if test is None or not test.describes(fitted.model.member):
        test = run_folds_like(trainer, holdout, fitted)
    data, model = trainer.data, fitted.model
    # A steered sample holds the outlying rows, but a fold's lacks those that it holds
    # out. Its extreme score for a single one would flatten the slope.
    if test.scores and test.folds and trainer.plan.draw == "risk":
        test = replace(test, scores=test.scores.capped_at_events())
    by_model = score_by_kept_model(fitted, data, test.scores, test.folds, holdout.rng)
    verdict, d2_gain = _choose(trainer, holdout, model, test, by_model)
    if verdict.calibrator and test.is_trial:
        # A trial has fewer rows than the kept model, so it can show that the base is
        # sound, but not how to mend it.
        return calibrate(trainer, holdout, fitted, None)
    if test.error:
        warn(
            f"The estimator failed on a fold of cv with {test.error!r:.300}\nSo no "
            "event could be held out, and the calibration mends the predicted number "
            "of events but may leave overconfidence. Mend that error, or set "
            "calibration=None."
        )
    action = "calibrating" if verdict.calibrator else "not calibrating"
    trainer.progress.log(f"{action}, since {verdict.reason}")
    evidence = evidence_of(
        verdict,
        test.scores or by_model,
        by_model,
        source=test.source,
        n_events=count_events(data, test.folds),
        clusters_of=holdout.clusters_of,
        d2_gain=d2_gain,
    )
    model = model.with_calibrator(verdict.calibrator)
    return replace(fitted, model=model, evidence=evidence)


def _choose(
    trainer: Trainer,
    holdout: Holdout,
    model: Model,
    test: HeldOutTest,
    by_model: Scores,
) -> tuple[Verdict, float]:
    """Return the verdict, and any D² that a forest's further trees will add."""
    base, by_folds = trainer.base, test.scores or by_model
    has_margins_only = model.member.has_margins_only
    if has_margins_only or not trainer.plan.has_known_rates:
        before = by_folds.thinned()
        epsilon = None if has_margins_only else possible_epsilons(by_folds)[-1]
        sigmoid = fit_sigmoid(before, epsilon)
        reason = "the formula needs probabilities and a random draw"
        levelled = refit_intercepts(sigmoid, by_model.thinned())
        return Verdict(levelled, reason, before, calibrated(before, sigmoid)), 0.0

    # A model that has seen the events, or has only a few, can look too modest.
    scores_are_in_sample = test.scores is None or base.earlier_model is not None
    scores_are_in_sample |= has_frozen_model(base.estimator)
    may_sharpen = not scores_are_in_sample and trainer.data.n_events >= FEW_ROWS
    # A bound means something else on the scale of a trial's sample.
    is_linear = test.is_trial or can_fold_sigmoid(model.predictor)
    verdict = choose_calibrator(
        by_folds,
        by_model,
        # A base that can memorise scores the runs that it has seen in another way.
        are_alike=holdout.is_ungrouped and not base.adapter.can_overfit,
        epsilons=bounds_to_try(trainer, is_linear, Scores.joined(by_folds, by_model)),
        most_slope=np.inf if may_sharpen else 1,
        needed_since=_known_need(trainer, test, by_model),
        least_share=LEAST_SHARE_IN_A_TRIAL if test.is_trial else LEAST_SHARE,
        clusters_of=holdout.clusters_of,
    )
    if not may_sharpen:
        return verdict, 0.0
    must_stay_plain = is_linear and (
        trainer.plan.corrects_in_fit or trainer.plan.tolerance is not None
    )
    if not must_stay_plain and len(by_model.totals) == 2:
        verdict = bent_if_needed(verdict, by_model)
    flat = verdict.calibrator
    n_trees = base.has_reachable_trees and base.adapter.n_independent_trees()
    if not (n_trees and flat) or flat.bends:
        return verdict, 0.0
    seen = model.predictor.seen_rows()
    steeper, d2_gain = for_all_trees(flat, test, by_model, seen, n_trees)
    return replace(verdict, calibrator=steeper), d2_gain


def _known_need(trainer: Trainer, test: HeldOutTest, by_model: Scores) -> str | None:
    """Give any reason to calibrate that needs no gain on the held-out rows."""
    if by_model.has_exact_zeros() or (test.scores and test.scores.has_exact_zeros()):
        return EXACT_ZEROS
    if trainer.overfits or test.has_fewer_rounds:
        return "the estimator's settings are known to overfit"
    if test.folds and test.folds[0].is_later:
        by_chance = STANDARD_ERRORS / np.sqrt(count_events(trainer.data, test.folds))
        if by_model.is_off(np.exp(by_chance)):
            total = by_model.total()
            return f"the formula alone predicts {total:.2f} times the latest events"
    return None


def count_events(data: Data, folds: list[Fold]) -> float:
    """Count the events that set the level. Uneven weights make them count for less."""
    target, _ = target_of(data, folds)
    is_event = (target.codes != data.prior.argmax()) & (target.codes < len(data.counts))
    if (weights := data.population_weights) is None:
        return int(np.count_nonzero(is_event))
    return float(weights[is_event].sum() ** 2 / np.sum(weights[is_event] ** 2))


def bounds_to_try(
    trainer: Trainer, is_linear: bool, scores: Scores
) -> list[float | None]:
    """List the bounds to try. None, for no bound, allows a plain model.

    Trees and networks keep their scores in the range that they were trained on, more or
    less, unless a class has too few rows. Under a tolerance, the sample is made to hold
    the outlying rows to which a linear model would give extreme ones.
    """
    data, bounds = trainer.data, possible_epsilons(scores)
    if not is_linear or scores.has_exact_zeros():
        return bounds
    has_stray_class = data.counts.min() < min(FEW_ROWS, data.n_events)
    scores_stay_in_range = (
        trainer.plan.tolerance is not None or trainer.base.adapter.can_overfit
    )
    return [None] if scores_stay_in_range and not has_stray_class else [None, *bounds]
