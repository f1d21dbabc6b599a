"""Test the formula's premise on held-out rows, and mend the model where it fails.

A model that is not calibrated gets one cheap check instead.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from .._core.calibrators import (
    WRONG_TOTAL,
    Line,
    after_line,
    apply_calibrator,
    apply_line,
    best_line,
    choose_line,
    fit_calibrator,
    fit_line,
    levelled,
    possible_epsilons,
)
from .._core.logistic import fit_intercepts
from .._core.scores import ROWS_PER_EVENT, SOME_ROWS, Scores
from .._data import Arguments, Rng, Table
from .._data.containers import GLANCE, blocks, some_rows, take_rows
from .._data.labels import FEW_ROWS, Labels
from .._data.table import FAR_OFF, Data
from .._model import (
    Member,
    Predictor,
    inner_beta,
    is_prior_correction,
    mean_scores,
    predictor_logs,
)
from .._training.job import Fitted
from .._training.trainer import Size, Trainer
from .._warnings import quiet_libraries, warn
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt, BadScores, not_probabilities
from .._wrapped.traits import (
    learns_from_labels,
    rebalancing_settings,
    refuses_new_levels,
    warn_of_rebalancing,
)
from .._wrapped.transformers import apply_transformers
from .._wrapped.wrappers import final_step, output_model, scoring_parts, transformers_of
from .holdout import Holdout
from .scoring import (
    MOST_EVENTS,
    Fold,
    fold_settings,
    hold_out_events,
    score_folds,
    score_unseen,
    scoring_the_table,
)

_WORST_D2 = -0.05  # below this, a model that is not calibrated draws a warning


def calibrate(
    trainer: Trainer,
    holdout: Holdout,
    fitted: Fitted,
    method: str | None,
    self_check: bool,
    trial: Scores | None = None,
) -> Fitted:
    """Apply ``calibration="auto"`` or None. A sound `trial` can replace the folds."""
    data, member = trainer.data, fitted.member
    if method or self_check:
        check_can_score(data, fitted, self_check)
    has_formula = trainer.is_random and not member["margins"]
    parts, reason = scoring_parts(member["estimator"]), None
    if method is None:
        reason = "calibration is None"
    elif trainer.tolerance == 0 and has_formula:
        reason = "a tolerance of 0 asks for exactly the model of all rows"
    elif any(is_prior_correction(part) for _, part in parts):
        reason = "that would undo the PriorCorrectedClassifier in the estimator"
    if reason:
        check_uncalibrated(trainer, fitted, self_check, holdout.rng)
        return replace(fitted, evidence=describe_calibration(reason))

    # A transformer that reads the labels has seen the trial's held-out rows. And one
    # fold of a splitter, such as a period, may be unlike the others.
    has_leaked = learns_from_labels(trainer.pipeline or trainer.base.estimator)
    if trial and holdout.makes_own_folds and not has_leaked:
        rows = score_unseen(fitted, data, trial, holdout.rng)
        if rows.d2() > 0 and not rows.is_off(WRONG_TOTAL):
            reason = "a trial and the dropped rows show the estimator to be sound"
            evidence = describe_calibration(reason, None, "a trial", rows)
            return replace(fitted, evidence=evidence)

    held_out, source = hold_out_events(trainer, holdout, fitted)
    by_model = score_unseen(fitted, data, held_out, holdout.rng)
    by_folds, can_hold = held_out or by_model, _can_hold_a_line(fitted.predictor)
    line: Line | None
    if has_formula:
        # A model that has seen the events, or has only a few, can look too modest.
        is_flattered = trainer.base.earlier_model is not None or not held_out
        line, reason = choose_line(
            by_folds,
            by_model,
            are_alike=holdout.is_random and not fold_settings(trainer.base.adapter),
            epsilons=_epsilons(trainer, can_hold, Scores.joined(by_folds, by_model)),
            most_slope=1 if is_flattered or data.n_events < FEW_ROWS else np.inf,
            is_needed=trainer.overfits,
        )
    else:
        epsilon = None if member["margins"] else possible_epsilons(by_folds)[-1]
        line = levelled(fit_line(by_folds.condensed(), epsilon), by_model.condensed())
        reason = "the formula needs probabilities and a random draw"
    trainer.progress.log(f"{'' if line else 'not '}calibrating, since {reason}")

    model = fitted.model.copy()
    if line:
        model["calibration"] = "sigmoid"
        X = take_rows(data.X, some_rows(fitted.samples[0].rows, GLANCE))
        is_written = can_hold and _write_into_base(fitted.predictor, line, X)
        model["line"] = None if is_written else line
    after = after_line(by_model, line)
    evidence = describe_calibration(reason, line, source, by_model, after)
    return replace(fitted, model=model, evidence=evidence)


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
    is_linear = not ensemble and all(each.member["log_odds"] for each in trained)
    for each in trained:
        each.member["log_odds"] = is_linear
    kept = trained if ensemble else trained[-1:]

    folds = [Fold(k.predictor, s, data) for k, s in zip(trained, splits, strict=False)]
    # A bent curve needs more held-out rows than a straight line does.
    n_rows = max(SOME_ROWS, 2 * ROWS_PER_EVENT * min(data.n_events, MOST_EVENTS))
    with scoring_the_table():
        scores = score_folds(trainer, holdout, folds, n_rows)
    epsilon, bounds = None, _epsilons(trainer, is_linear, scores)
    if not kept[0].member["margins"]:
        epsilon = best_line(scores.condensed(), bounds)["epsilon"]
    calibrator = fit_calibrator(method, scores, epsilon)
    logs = apply_calibrator(calibrator, scores.logs, scores.beta)
    after = Scores.of(logs, scores.codes, scores.weights)
    if not ensemble and len(totals) == 2:
        # The sigmoid takes its level from the kept model, which is not the folds'.
        rows = score_unseen(kept[0], data, scores, holdout.rng)
        straight, (column,) = calibrator | {"method": "sigmoid"}, calibrator["columns"]
        logs = apply_calibrator(straight, rows.logs, rows.beta)
        shift = fit_intercepts(logs, rows.codes, rows.weights)
        calibrator["curves"][0]["coef"][0] += shift[column] - shift[1 - column]

    reason, source = f"calibration is {method!r}", f"{len(folds)} folds"
    trainer.progress.log(f"calibrating, since {reason}")
    evidence = describe_calibration(reason, calibrator, source, scores, after)
    model = kept[0].model | {"calibrator": calibrator, "calibration": method}
    model["folds"] = [each.predictor for each in kept]
    return replace(kept[0], model=model, evidence=evidence)


def _epsilons(trainer: Trainer, is_linear: bool, scores: Scores) -> list[float | None]:
    """List the bounds to try. None, for no bound, lets a line go into the base.

    Trees and networks keep their scores in the range that they were trained on, more or
    less, unless a class has too few rows. Under a tolerance, the sample is made to hold
    the outlying rows to which a linear model would give extreme ones.
    """
    data, bounds = trainer.data, possible_epsilons(scores)
    has_stray_class = data.counts.min() < min(FEW_ROWS, data.n_events)
    is_tame = trainer.tolerance is not None or trainer.base.adapter.can_overfit
    if not is_linear:
        return bounds
    return [None] if is_tame and not has_stray_class else [None, *bounds]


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
    if line["epsilon"] is not None:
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


def describe_calibration(
    reason: str,
    calibration: Mapping[str, Any] | None = None,
    source: str | None = None,
    before: Scores | None = None,
    after: Scores | None = None,
) -> Arguments:
    """Return the report's entries on the held-out rows and on the calibration."""
    held_out, numbers = None, None
    if before is not None:
        after = after or before
        held_out = {
            "source": source,
            "n_events": int(before.is_event.sum()),
            "d2_before": before.d2(),
            "d2_after": after.d2(),
            "total_before": before.total(),
            "total_after": after.total(),
        }
    if calibration and "curves" in calibration:
        curves = calibration["curves"]
        numbers = {
            "method": calibration["method"],
            "slope": float(np.mean([each["coef"][1] for each in curves])),
            "intercepts": [float(each["coef"][0]) for each in curves],
            "epsilon": curves[0]["epsilon"],
        }
    elif calibration:
        intercepts = calibration["intercepts"].tolist()
        numbers = {"method": "sigmoid", **calibration, "intercepts": intercepts}
    return {"held_out": held_out, "calibration": numbers, "reason": reason}


def check_scores(member: Member, X: Table) -> None:
    """Refuse a base that gives no probabilities for these training rows."""
    estimator = member["estimator"]
    with Attempt() as attempt:
        totals = mean_scores([member], X, alone=True).sum(axis=1)
    if isinstance(attempt.error, BadScores):
        raise attempt.error
    if attempt.error:
        raise ValueError(
            f"{type(estimator).__name__} cannot predict on rows of X: {attempt.error}\n"
            "Its predict_proba must work on X alone."
        ) from attempt.error
    if not member["margins"] and np.abs(totals - 1).max() > 0.01:
        found = f"rows that sum to between {totals.min():.3g} and {totals.max():.3g}"
        raise not_probabilities(estimator, found)


def check_can_score(data: Data, fitted: Fitted, may_warn: bool) -> None:
    """Refuse a model that fails on rows of the table, as it would fail in use."""
    member, rows = fitted.member, fitted.samples[0].rows
    # With log-odds or a calibrator, its probabilities have been read already.
    if not (member["log_odds"] or fitted.model["calibrator"]):
        check_scores(member, take_rows(data.X, some_rows(rows, GLANCE)))
    if data.offsets is not None and may_warn:
        final = final_step(member["estimator"])
        warn(
            f"{type(final).__name__} was trained from "
            f"{adapter_for(final).offset_argument}, which predict_proba does not have, "
            "so its probabilities lack that part. For the right log-odds, add each "
            "row's offset to this model's decision_function(X). Or make the offset a "
            "feature."
        )
    if len(rows) < data.n_rows and refuses_new_levels(member["estimator"]):
        # A level may occur in a single row, which no sample of the rows would show.
        steps = transformers_of(member["estimator"])
        with scoring_the_table():
            for _, X in blocks(data.X):
                if refuses_new_levels(*steps):
                    apply_transformers(steps, X)
                else:
                    mean_scores([member], X)


def check_uncalibrated(
    trainer: Trainer, fitted: Fitted, self_check: bool, rng: Rng
) -> None:
    """Warn if the probabilities of a model that is not calibrated are far off."""
    advice = "set calibration='auto'"
    advice += " and a tolerance above 0" if trainer.tolerance == 0 else ""
    data, sample = trainer.data, fitted.samples[0]
    codes = data.codes[sample.rows]
    labels = Labels(data.classes, codes, np.bincount(codes))
    mix = np.bincount(codes, trainer.terms(sample)[0]).astype(float)
    if settings := rebalancing_settings(fitted.member["estimator"], labels, mix):
        warn_of_rebalancing(settings, advice)
    elif self_check and not fitted.member["margins"]:
        rows = score_unseen(fitted, data, None, rng)
        # The labels know nothing of a PriorCorrectedClassifier inside the base.
        if (inner := inner_beta(fitted.model)) is not None:
            rows = replace(rows, beta=rows.beta / inner)
        warn_if_far_off(rows, advice)


def warn_if_far_off(rows: Scores, advice: str) -> None:
    """Warn of a total or a log loss that is wrong beyond doubt.

    The model may have been trained on the events. That flatters it, so a bad figure is
    still proof.
    """
    faults = []
    if rows.is_off(FAR_OFF):
        faults.append(f"predicts {rows.total():.2g} times the true number of events")
    if rows.d2() < _WORST_D2:
        faults.append(f"is worse than the class shares (D² = {rows.d2():.2f})")
    if faults:
        warn(
            f"On the rows of X, the model {' and '.join(faults)}. The formula is right "
            "only for an estimator that is calibrated on its training rows, and this "
            f"one overfits or rebalances them. To mend that, {advice}."
        )
