"""The named calibrations: fit a model on every fold, and one curve to all of them."""

from dataclasses import replace

import numpy as np

from .._core.calibrators import Calibrator, calibrate, fit_calibrator
from .._core.line import best_line, possible_epsilons, predicted
from .._core.logistic import fit_intercepts
from .._core.scores import Scored, Scores
from .._correction import to_proba
from .._data.data import Data, Split
from .._model import make_model
from .._report import describe_calibration
from .._training.fit import Fitted
from .._training.plan import Plan, Size
from .check import scoring_the_table
from .held_out import FIRST_ROWS, Fold, score_folds, score_unseen

_ROWS_PER_EVENT = 50  # a bent curve needs more held-out rows than a straight line does


def fit_at(plan: Plan, size: Size) -> Fitted:
    """Draw samples of this size, fit the members, and apply any named calibration."""
    whole, ensemble = plan.learner.whole, plan.options.ensemble
    if not plan.fits_every_fold:
        return plan.fit(plan.draw([whole], size))
    splits = plan.holdout.every_split()
    _check_every_class_is_held_out(splits, plan.data)
    # Unless the folds' models are kept, the final one learns from all the rows.
    subsets = [split.train for split in splits] + [whole] * (not ensemble)
    if plan.unwraps:
        trained = [plan.fit_apart(subset, size) for subset in subsets]
    else:
        trained = plan.fit_members(plan.draw(subsets, size), len(subsets))
    kept = trained if ensemble else trained[-1:]
    if not ensemble:
        plan.record_log_odds(trained)

    pairs = zip(trained, splits, strict=False)
    folds = [Fold(fitted.predictor, split, plan.data) for fitted, split in pairs]
    n_rows = max(FIRST_ROWS, _ROWS_PER_EVENT * min(plan.data.n_events, 2000))
    with scoring_the_table():
        held_out = score_folds(plan, folds, n_rows)
    calibrator = _fit_curves(plan, kept[0], held_out.scores)
    before, after = predicted(held_out.scores), _after(calibrator, held_out.scores)
    if not ensemble and len(whole.counts) == 2:
        by_model = score_unseen(plan, kept[0], held_out)
        _move_to_model(calibrator, by_model)

    reason = f"calibration is {calibrator['method']!r}"
    plan.workers.progress.log(f"calibrating, since {reason}")
    evidence = describe_calibration(reason, calibrator, held_out.source, before, after)
    model = make_model([each.predictor for each in kept], calibrator)
    return replace(kept[0], model=model, evidence=evidence)


def _fit_curves(plan: Plan, fitted: Fitted, scores: Scores) -> Calibrator:
    member, epsilons = fitted.member, possible_epsilons(scores)
    if member["margins"] or (member["log_odds"] and not plan.may_bound_scores):
        epsilons = [None]
    elif member["log_odds"]:  # without a bound, it can be folded into a plain model
        epsilons = [best_line(scores.condensed(), [None, *epsilons])["epsilon"]]
    method = str(plan.options.calibration)
    plain = scores.logs, scores.beta, scores.codes, scores.weights
    return fit_calibrator(method, *plain, epsilons, margins=member["margins"])


def _after(calibrator: Calibrator, scores: Scores) -> Scored:
    proba = to_proba(calibrate(calibrator, scores.logs, scores.beta))
    return Scored(proba, scores.codes, scores.weights)


def _move_to_model(calibrator: Calibrator, by_model: Scores) -> None:
    """Take the sigmoid's level from the kept model, which differs from the folds'."""
    (column,), (curve,) = calibrator["columns"], calibrator["curves"]
    logs = calibrate(calibrator | {"method": "sigmoid"}, by_model.logs, by_model.beta)
    shift = fit_intercepts(logs, by_model.codes, by_model.weights)
    curve["coef"][0] += shift[column] - shift[1 - column]


def _check_every_class_is_held_out(splits: list[Split], data: Data) -> None:
    totals = np.sum([data.totals(split.test.codes) for split in splits], axis=0)
    absent = [code for code in (data.rare, data.majority) if not totals[code]]
    if absent:
        raise ValueError(
            f"The {len(splits)} folds of cv hold out no rows of class "
            f"{data.labels.classes[absent].tolist()} with any weight, so there is "
            "nothing to calibrate it on. Use a stratified splitter, or larger test "
            "sets."
        )
