"""The steps of a fit: draw, let the folds choose, fit the base once, and calibrate."""

import time
from collections.abc import Iterable
from dataclasses import replace

from .._evaluation.calibration import calibrate
from .._evaluation.checks import check_can_score, check_uncalibrated
from .._evaluation.evidence import untested
from .._evaluation.folds import HeldOutTest
from .._evaluation.forests import can_share_trees, fit_shared_forest
from .._evaluation.holdout import Holdout
from .._evaluation.named import calibrate_on_folds
from .._evaluation.settings import choose_settings, smaller_limits
from .._evaluation.size import describe_search, find_size, has_diverged
from .._evaluation.trials import Choice
from .._model.records import is_prior_correction
from .._numerics.calibrators import METHODS
from .._numerics.scores import Scores
from .._training.job import Fitted
from .._training.sample import Sample
from .._training.trainer import Size, Trainer, at_beta
from .._wrapped.traits import will_have
from .._wrapped.wrappers import scoring_parts


def fit_model(trainer: Trainer, holdout: Holdout, size: Size | None = None) -> Fitted:
    """Fit the model of a plan, at this size or at the one that its tolerance needs."""
    if size:
        return _fit_at(trainer, holdout, size)
    choice = find_size(trainer, holdout)
    fitted = _fit_choice(trainer, holdout, choice)
    if has_diverged(trainer, choice, fitted):
        return _fit_choice(trainer, holdout, find_size(trainer, holdout, fitted))
    return fitted


def _fit_choice(trainer: Trainer, holdout: Holdout, choice: Choice) -> Fitted:
    """Fit at the size that was found, and record how it was found."""
    data, start = trainer.data, time.perf_counter()
    if choice.overfits:  # the folds are to choose a booster's rounds
        trainer = replace(trainer, base=replace(trainer.base, was_seen_to_overfit=True))
    size = at_beta(choice.size / data.counts)
    fitted = _fit_at(trainer, holdout, size, choice.trial, choice.fitted)
    search = describe_search(choice, fitted, data.majority, time.perf_counter() - start)
    return replace(fitted, size_search=search)


def _fit_at(
    trainer: Trainer,
    holdout: Holdout,
    size: Size,
    trial: Scores | None = None,
    fitted: Fitted | None = None,
) -> Fitted:
    """Train at this size, and calibrate.

    The search for the size may have `fitted` the model already, and may have the scores
    of a `trial` that showed the base to be sound.
    """
    whole = trainer.data.whole
    if trainer.plan.calibration in METHODS:
        return _fit_with_named_calibration(trainer, holdout, size)
    # A transformer that reads the labels has seen the trial's held-out rows. And one
    # fold of a splitter, such as a period, may be unlike the others.
    can_stand_in = holdout.makes_own_folds and not trainer.transformers_saw_all_labels
    test = HeldOutTest(trial) if trial and can_stand_in else None
    if fitted:
        return _test_and_calibrate(trainer, holdout, fitted, test)
    if (size(whole) < whole.counts).any() and can_share_trees(trainer, holdout):
        fitted, test = fit_shared_forest(trainer, holdout, size)
        return _test_and_calibrate(trainer, holdout, fitted, test)
    return fit_on(trainer, holdout, trainer.draw(whole, size(whole)), test)


def fit_on(
    trainer: Trainer,
    holdout: Holdout,
    samples: Iterable[Sample],
    test: HeldOutTest | None = None,
) -> Fitted:
    """Let the folds choose any settings, fit the base on the samples, and calibrate."""
    samples = list(samples)
    if not _reason_not_to_test(trainer):
        test = choose_settings(trainer, holdout, samples) or test
    trainer = _with_chosen(trainer, test)
    (fitted,) = trainer.fit(samples)
    return _test_and_calibrate(trainer, holdout, fitted, test)


def _with_chosen(trainer: Trainer, test: HeldOutTest | None) -> Trainer:
    if not (test and test.settings):
        return trainer
    trainer.progress.note("Held-out rows chose settings that suit the sample.")
    return trainer.with_settings(test.settings)


def _test_and_calibrate(
    trainer: Trainer, holdout: Holdout, fitted: Fitted, test: HeldOutTest | None
) -> Fitted:
    if trainer.plan.calibration or trainer.plan.self_check:
        check_can_score(trainer.data, fitted, trainer.plan.self_check)
    if reason := _reason_not_to_test(trainer):
        check_uncalibrated(trainer, fitted, holdout.rng)
        fitted = replace(fitted, evidence=untested(reason))
    else:
        fitted = calibrate(trainer, holdout, fitted, test)
    return replace(fitted, model=trainer.assemble(fitted.model))


def _fit_with_named_calibration(
    trainer: Trainer, holdout: Holdout, size: Size
) -> Fitted:
    whole = trainer.data.whole
    has_choice = smaller_limits(trainer, int(size(whole).sum()))
    if trainer.plan.tolerance != 0 and (
        has_choice or trainer.base.has_rounds_to_choose
    ):
        samples = list(trainer.draw(whole, size(whole)))
        trainer = _with_chosen(trainer, choose_settings(trainer, holdout, samples))
    fitted = calibrate_on_folds(trainer, holdout, size)
    check_can_score(holdout.data, fitted, trainer.plan.self_check)
    return fitted


def _reason_not_to_test(trainer: Trainer) -> str | None:
    """Say why the formula is to stand alone without a test, if it is."""
    estimator = trainer.base.estimator
    if trainer.plan.calibration is None:
        return "calibration is None"
    if trainer.plan.tolerance == 0 and will_have(estimator, "predict_proba"):
        return "a tolerance of 0 asks for exactly the model of all rows"
    if any(is_prior_correction(part) for _, part in scoring_parts(estimator)):
        return "that would undo the PriorCorrectedClassifier in the estimator"
    return None
