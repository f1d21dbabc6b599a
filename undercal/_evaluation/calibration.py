"""Test a model on held-out rows, and calibrate it where the formula alone fails."""

from dataclasses import replace
from itertools import chain

import numpy as np

from .._core.bends import fit_bends
from .._core.calibrators import (
    LEAST_SHARE,
    LEAST_SHARE_IN_A_TRIAL,
    Calibrator,
    best_sigmoid,
    calibrated,
    choose_calibrator,
    fit_sigmoid,
    possible_epsilons,
    refit_intercepts,
)
from .._core.scores import ROWS_PER_EVENT, SOME_ROWS, Scores
from .._data import Arguments
from .._data.labels import FEW_ROWS
from .._model.plain import can_fold_sigmoid
from .._model.records import Model
from .._training.job import Fitted
from .._training.trainer import Size, Trainer
from .._warnings import warn
from .._wrapped.traits import has_frozen_model
from .folds import Test, test_like
from .forests import for_all_trees
from .holdout import Holdout
from .scoring import MOST_EVENTS, Fold, score_folds, score_unseen, scoring_the_table


def calibrate(
    trainer: Trainer, holdout: Holdout, fitted: Fitted, test: Test | None
) -> Fitted:
    """Apply ``calibration="auto"``. Without a `test`, folds are fitted for one."""
    # The test must have read its models' scores in the way that the kept one is read.
    if test is None or (test.has_log_odds and not fitted.model.member.has_log_odds):
        chosen = test.settings if test else {}
        test = replace(test_like(trainer, holdout, fitted), settings=chosen)
    by_model = score_unseen(fitted, trainer.data, test.scores, holdout.rng)
    sigmoid, reason = _choose(trainer, holdout, fitted.model, test, by_model)
    if sigmoid and test.is_trial:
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
    trainer.progress.log(f"{'' if sigmoid else 'not '}calibrating, since {reason}")
    model = fitted.model.with_calibrator(sigmoid)
    evidence = describe_calibration(reason, sigmoid, test.source, by_model)
    return replace(fitted, model=model, evidence=evidence)


def _choose(
    trainer: Trainer, holdout: Holdout, model: Model, test: Test, by_model: Scores
) -> tuple[Calibrator | None, str]:
    """Return the sigmoid that the model needs, if any, and why."""
    base, by_folds = trainer.base, test.scores or by_model
    has_margins_only = model.member.has_margins_only
    if has_margins_only or not trainer.is_random:
        epsilon = None if has_margins_only else possible_epsilons(by_folds)[-1]
        sigmoid = fit_sigmoid(by_folds.condensed(), epsilon)
        reason = "the formula needs probabilities and a random draw"
        return refit_intercepts(sigmoid, by_model.condensed()), reason

    # A model that has seen the events, or has only a few, can look too modest.
    scores_are_in_sample = test.scores is None or base.earlier_model is not None
    scores_are_in_sample |= has_frozen_model(base.estimator)
    may_sharpen = not scores_are_in_sample and trainer.data.n_events >= FEW_ROWS
    n_trees = base.adapter.n_independent_trees() if base.has_reachable_trees else 0
    # A bound means something else on the scale of a trial's sample.
    is_linear = test.is_trial or can_fold_sigmoid(model.predictor)
    both = Scores.joined(by_folds, by_model)
    chosen, reason = choose_calibrator(
        by_folds,
        by_model,
        # A fold has fewer of a forest's trees.
        are_alike=holdout.is_random
        and not (base.adapter.family == "forest" and n_trees),
        epsilons=_epsilons(trainer, is_linear, both),
        most_slope=np.inf if may_sharpen else 1,
        is_needed=trainer.overfits or bool(test.settings),
        least_share=LEAST_SHARE_IN_A_TRIAL if test.is_trial else LEAST_SHARE,
    )
    if chosen and may_sharpen and n_trees:
        chosen = for_all_trees(chosen, test, by_model, n_trees)
    return chosen, reason


def calibrate_on_folds(
    trainer: Trainer, holdout: Holdout, size: Size, method: str, ensemble: bool
) -> Fitted:
    """Fit a whole model on every fold, and one named calibration to all of them."""
    data, splits = replace(trainer.data, X=holdout.data.X), holdout.every_split()
    totals = np.sum([data.totals(split.test.codes) for split in splits], axis=0)
    if absent := [code for code in (data.rare, data.majority) if not totals[code]]:
        raise ValueError(
            f"The {len(splits)} folds of cv hold out no rows of class "
            f"{data.classes[absent].tolist()} with any weight, so there is "
            "nothing to calibrate it on. Use a stratified splitter, or larger test "
            "sets."
        )
    # Unless the folds' models are kept, the final one learns from all the rows.
    subsets = [split.train for split in splits] + [data.whole] * (not ensemble)
    if trainer.pipeline is None:
        draws = [trainer.draw(each, size(each)) for each in subsets]
        trained = trainer.fit(chain.from_iterable(draws), len(subsets))
    else:
        trained = [trainer.train_apart(size, each) for each in subsets]
    # The models share one calibrator, so either all are read as log-odds or none is.
    is_linear = not ensemble and all(k.model.member.has_log_odds for k in trained)
    predictors = [
        k.model.predictor.with_members(has_log_odds=is_linear) for k in trained
    ]
    kept = trained[0 if ensemble else -1]
    kept = replace(kept, model=Model(predictors if ensemble else predictors[-1:]))

    folds = [Fold(*pair, data) for pair in zip(predictors, splits, strict=False)]
    # A bent curve needs more held-out rows than a straight line does.
    n_rows = max(SOME_ROWS, 2 * ROWS_PER_EVENT * min(data.n_events, MOST_EVENTS))
    with scoring_the_table():
        scores = score_folds(trainer, holdout, folds, n_rows)
    scores = scores.only(scores.weights > 0)
    epsilons = _epsilons(trainer, is_linear, scores)
    if kept.model.member.has_margins_only:
        epsilons = [None]
    calibrator = best_sigmoid(scores.condensed(), epsilons)
    bends = (
        () if method == "sigmoid" else fit_bends(method, calibrated(scores, calibrator))
    )
    if not ensemble:  # the level comes from the kept model, which is not the folds'
        scores = score_unseen(kept, data, scores, holdout.rng)
        calibrator = refit_intercepts(calibrator, scores.condensed())
    calibrator = replace(calibrator, bends=bends)

    reason = f"calibration is {method!r}"
    trainer.progress.log(f"calibrating, since {reason}")
    evidence = describe_calibration(reason, calibrator, f"{len(folds)} folds", scores)
    model = replace(
        kept.model,
        calibrator=calibrator,
        calibration=method,
        has_named_calibration=True,
    )
    return replace(kept, model=model, evidence=evidence)


def _epsilons(trainer: Trainer, is_linear: bool, scores: Scores) -> list[float | None]:
    """List the bounds to try. None, for no bound, allows a plain model.

    Trees and networks keep their scores in the range that they were trained on, more or
    less, unless a class has too few rows. Under a tolerance, the sample is made to hold
    the outlying rows to which a linear model would give extreme ones.
    """
    data, bounds = trainer.data, possible_epsilons(scores)
    if not is_linear or scores.has_certainty():
        return bounds
    has_stray_class = data.counts.min() < min(FEW_ROWS, data.n_events)
    scores_stay_in_range = (
        trainer.tolerance is not None or trainer.base.adapter.can_overfit
    )
    return [None] if scores_stay_in_range and not has_stray_class else [None, *bounds]


def describe_calibration(
    reason: str,
    calibrator: Calibrator | None = None,
    source: str | None = None,
    scores: Scores | None = None,
) -> Arguments:
    """Return the report's entries on the held-out rows and on the calibration."""
    held_out, numbers = None, None
    if scores is not None:
        after = calibrated(scores, calibrator)
        held_out = {
            "source": source,
            "n_events": int(scores.is_event.sum()),
            "d2_before": scores.d2(),
            "d2_after": after.d2(),
            "total_before": scores.total(),
            "total_after": after.total(),
        }
    if calibrator:
        numbers = {
            "method": calibrator.method,
            "slope": calibrator.slope,
            "intercepts": calibrator.intercepts.tolist(),
            "epsilon": calibrator.epsilon,
        }
    return {"held_out": held_out, "calibration": numbers, "reason": reason}
