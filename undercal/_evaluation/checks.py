"""Refuse a model that cannot score the table, and warn of one that is far off."""

from dataclasses import replace

import numpy as np

from .._data import Rng, Table
from .._data.containers import N_PROBE_ROWS, blocks, some_rows, take_rows
from .._data.labels import Labels
from .._data.table import FAR_OFF, Data
from .._model.predict import mean_scores
from .._model.records import Member, inner_beta
from .._numerics.scores import Scores
from .._training.job import Fitted
from .._training.trainer import Trainer
from .._warnings import warn
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt, BadScores, not_probabilities
from .._wrapped.rebalancing import rebalancing_settings, warn_of_rebalancing
from .._wrapped.traits import refuses_new_levels
from .._wrapped.transformers import apply_transformers
from .._wrapped.wrappers import final_step, transformers_of
from .scoring import score_by_kept_model, scoring_the_table

_WORST_D2 = -0.05  # below this, a model that is not calibrated draws a warning


def check_scores(member: Member, X: Table) -> None:
    """Refuse a base that gives no probabilities for these training rows."""
    estimator = member.estimator
    with Attempt() as attempt:
        totals = mean_scores([member], X, is_only_reader=True).sum(axis=1)
    if isinstance(attempt.error, BadScores):
        raise attempt.error
    if attempt.error:
        raise ValueError(
            f"{type(estimator).__name__} cannot predict on rows of X: {attempt.error}\n"
            "Its predict_proba must work on X alone."
        ) from attempt.error
    if not member.has_margins_only and np.abs(totals - 1).max() > 0.01:
        found = f"rows that sum to between {totals.min():.3g} and {totals.max():.3g}"
        raise not_probabilities(estimator, found)


def check_can_score(data: Data, fitted: Fitted, may_warn: bool) -> None:
    """Refuse a model that fails on rows of the table, as it would fail in use."""
    member, rows = fitted.model.member, fitted.samples[0].rows
    # With log-odds or a calibrator, its probabilities have been read already.
    if not (member.has_log_odds or fitted.model.calibrator):
        check_scores(member, take_rows(data.X, some_rows(rows, N_PROBE_ROWS)))
    if data.offsets is not None and may_warn:
        final = final_step(member.estimator)
        warn(
            f"{type(final).__name__} was trained from "
            f"{adapter_for(final).offset_argument}, which predict_proba does not have, "
            "so its probabilities lack that part. For the right log-odds, add each "
            "row's offset to this model's decision_function(X). Or make the offset a "
            "feature."
        )
    if len(rows) < data.n_rows and refuses_new_levels(member.estimator):
        # A level may occur in a single row, which no sample of the rows would show.
        steps = transformers_of(member.estimator)
        with scoring_the_table():
            for _, X in blocks(data.X):
                if refuses_new_levels(*steps):
                    apply_transformers(steps, X)
                else:
                    mean_scores([member], X)


def check_uncalibrated(trainer: Trainer, fitted: Fitted, rng: Rng) -> None:
    """Warn if the probabilities of a model that is not calibrated are far off."""
    advice = "set calibration='auto'"
    advice += " and a tolerance above 0" if trainer.plan.tolerance == 0 else ""
    data, sample = trainer.data, fitted.samples[0]
    codes = data.codes[sample.rows]
    labels = Labels(data.classes, codes, np.bincount(codes))
    mix = np.bincount(codes, trainer.weights_and_offset_rates(sample)[0]).astype(float)
    if settings := rebalancing_settings(fitted.model.member.estimator, labels, mix):
        warn_of_rebalancing(settings, advice)
    elif trainer.plan.self_check and not fitted.model.member.has_margins_only:
        rows = score_by_kept_model(fitted, data, None, [], rng)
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
