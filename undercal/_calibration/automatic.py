"""``calibration="auto"``: test a model on held-out rows, and mend it if need be."""

from dataclasses import replace

import numpy as np

from .._core.line import (
    WRONG_TOTAL,
    Line,
    Verdict,
    apply_line,
    choose_line,
    fit_line,
    levelled,
    possible_epsilons,
    predicted,
)
from .._core.scores import Scores
from .._data.labels import FEW_ROWS
from .._data.types import Table
from .._model import Predictor, is_prior_correction
from .._predict import predictor_logs
from .._report import describe_calibration
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.policy import fold_settings
from .._wrapped.traits import learns_from_labels
from .._wrapped.walk import output_model, scoring_parts
from .check import check_can_score, check_probabilities, scoring_the_table
from .held_out import HeldOut, hold_out_events, score_unseen


def calibrate(plan: Plan, fitted: Fitted, trial: HeldOut | None = None) -> Fitted:
    """Return the model to keep. A sound `trial` can take the place of the folds."""
    options = plan.options
    if options.calibration or options.self_check:
        check_can_score(plan, fitted)
    if fitted.model["calibrator"]:
        return fitted
    if reason := _reason_to_skip(plan, fitted):
        check_probabilities(plan, fitted)
        return replace(fitted, evidence=describe_calibration(reason))

    if trial and not learns_from_labels(plan.base.estimator):  # or it has seen the rows
        with scoring_the_table():
            rows = predicted(score_unseen(plan, fitted, trial))
        if rows.d2() > 0 and not rows.is_off(WRONG_TOTAL):
            reason = (
                "the last trial and the dropped rows show the estimator to be sound"
            )
            evidence = describe_calibration(reason, None, trial.source, rows)
            return replace(fitted, evidence=evidence)

    held_out = hold_out_events(plan, fitted)
    with scoring_the_table():
        by_model = score_unseen(plan, fitted, held_out)
    line, reason = _judge(plan, fitted, held_out, by_model)
    plan.workers.progress.log(f"{'' if line else 'not '}calibrating, since {reason}")

    model = fitted.model.copy()
    if line:
        model["calibration"] = "sigmoid"
        if not _write_into_base(fitted.predictor, line, plan.some_rows_of(fitted)):
            model["line"] = line
    source = (
        held_out.source if held_out else "the training rows, since no fold could run"
    )
    before, after = predicted(by_model), predicted(by_model, line) if line else None
    evidence = describe_calibration(reason, line, source, before, after)
    return replace(fitted, model=model, evidence=evidence)


def _reason_to_skip(plan: Plan, fitted: Fitted) -> str | None:
    if plan.options.calibration is None:
        return "calibration is None"
    has_formula = plan.options.draws_at_random and not fitted.member["margins"]
    if plan.options.tolerance == 0 and has_formula:
        return "a tolerance of 0 asks for exactly the model of all rows"
    if any(is_prior_correction(part) for _, part in scoring_parts(fitted.estimator)):
        return "a calibration would undo the PriorCorrectedClassifier in the estimator"
    return None


def _judge(
    plan: Plan, fitted: Fitted, held_out: HeldOut | None, by_model: Scores
) -> Verdict:
    by_folds = held_out.scores if held_out else by_model
    if fitted.member["margins"] or not plan.options.draws_at_random:
        epsilon = None if fitted.member["margins"] else possible_epsilons(by_folds)[-1]
        line = levelled(fit_line(by_folds.condensed(), epsilon), by_model.condensed())
        return Verdict(line, "the formula needs probabilities and a random draw")
    # A model that has seen the events, or a few of them by chance, looks too modest.
    continues = plan.base.earlier_model is not None
    is_flattered = continues or not held_out or plan.data.n_events < FEW_ROWS
    return choose_line(
        by_folds,
        by_model,
        are_alike=plan.holdout.is_random and not fold_settings(plan.base.adapter),
        epsilons=_epsilons(plan, fitted, Scores.joined(by_folds, by_model)),
        most_slope=1 if is_flattered else np.inf,
    )


def _epsilons(plan: Plan, fitted: Fitted, scores: Scores) -> list[float | None]:
    """List the bounds to try. None, for no bound, lets the line go into the base."""
    if not _can_hold_a_line(fitted.predictor):
        return possible_epsilons(scores)
    if not plan.may_bound_scores:
        return [None]
    return [None, *possible_epsilons(scores)]


def _can_hold_a_line(predictor: Predictor) -> bool:
    member, *others = predictor["members"]
    return (
        not (others or predictor["guide"] or member["order"])
        and bool(member["log_odds"])
        and adapter_for(output_model(member["estimator"])).is_logistic()
    )


def _write_into_base(predictor: Predictor, line: Line, X: Table) -> bool:
    """Rescale the base's scores if that is possible, as is verified on the rows of X.

    The base stays on the scale of its training rows, so the formula still follows.
    """
    if line["epsilon"] is not None or not _can_hold_a_line(predictor):
        return False
    adapter = adapter_for(output_model(predictor["members"][0]["estimator"]))
    slope = line["slope"]
    shift = line["intercepts"] + (1 - slope) * np.log(predictor["correction"])
    with quiet_libraries():
        wanted = apply_line(line, *predictor_logs(predictor, X))
        adapter.rescale(slope, adapter.to_scores(shift))
        if np.allclose(predictor_logs(predictor, X)[0], wanted, rtol=1e-3, atol=1e-3):
            return True
        # Some setting changes the scores in a way that the adapter does not know.
        adapter.rescale(1 / slope, -adapter.to_scores(shift) / slope)
    return False
