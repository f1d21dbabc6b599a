"""Refuse a model that cannot score the table, and check one that is not calibrated."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._core.line import predicted
from .._core.scores import Scored
from .._data.rows import blocks
from .._data.types import Table
from .._model import Member, inner_beta
from .._predict import mean_scores
from .._training.fit import Fitted
from .._training.plan import Plan
from .._warnings import warn
from .._wrapped.calls import Attempt, BadScores, not_probabilities
from .._wrapped.rebalancing import describe_rebalancing
from .._wrapped.traits import refuses_new_levels
from .._wrapped.transformers import apply_transformers
from .._wrapped.walk import transformers_of
from .held_out import score_unseen

# A total that is off by this factor, or a D² below this, is worth a warning. Sound
# boosters on small samples reach about 1.3, so less would raise false alarms.
FAR_OFF, _LEAST_D2 = 1.5, -0.05
_CHECKED_ROWS = 2000  # of the majority class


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


def check_can_score(plan: Plan, fitted: Fitted) -> None:
    """Refuse a model that fails on rows of the table, as it would fail in use."""
    # With log-odds or a calibrator, its probabilities have been read already.
    if not (fitted.member["log_odds"] or fitted.model["calibrator"]):
        check_scores(fitted.member, plan.some_rows_of(fitted))
    if plan.base.offsets is not None and plan.options.self_check:
        adapter = plan.base.adapter
        warn(
            f"{type(adapter.estimator).__name__} was trained from "
            f"{adapter.offset_argument}, which predict_proba does not have, so its "
            "probabilities lack that part. For the right log-odds, add each row's "
            "offset to this model's decision_function(X). Or make the offset a feature."
        )
    data, estimator = plan.table, fitted.estimator
    if len(fitted.sample.rows) < data.n_rows and refuses_new_levels(estimator):
        # A level may occur in a single row, which no sample of the rows would show.
        is_encoder = refuses_new_levels(*transformers_of(estimator))
        with scoring_the_table():
            for _, X in blocks(data.X):
                if is_encoder:
                    apply_transformers(transformers_of(estimator), X)
                else:
                    mean_scores([fitted.member], X)


@contextmanager
def scoring_the_table() -> Iterator[None]:
    """Explain an error of the estimator on rows that were not in its sample."""
    with Attempt() as attempt:
        yield
    if isinstance(attempt.error, BadScores | TypeError):
        raise attempt.error  # a fit on all rows would fail in this way too
    if attempt.error:
        raise ValueError(
            "The fitted estimator fails on rows of X that were not in its sample: "
            f"{attempt.error}\nMake it accept them. Give an encoder handle_unknown, or "
            "put it in a Pipeline in front of undercal's estimator, where it sees "
            "every row. Give CategoricalNB min_categories, and fill in missing values."
        ) from attempt.error


def check_probabilities(plan: Plan, fitted: Fitted) -> None:
    """Warn if the probabilities of a model that is not calibrated are far off."""
    advice = "set calibration='auto'"
    if plan.options.tolerance == 0:
        advice += " and a tolerance above 0"
    if settings := plan.learner.rebalancing(fitted):
        warn(describe_rebalancing(settings, advice))
    elif plan.options.self_check and not fitted.member["margins"]:
        with scoring_the_table():
            rows = predicted(score_unseen(plan, fitted, None, n_rows=_CHECKED_ROWS))
        # The labels know nothing of a PriorCorrectedClassifier inside the base.
        inner = inner_beta(fitted.model)
        warn_if_far_off(rows if inner is None else rows.times(inner), advice)


def warn_if_far_off(rows: Scored, advice: str) -> None:
    """Warn of a total or a log loss that is wrong beyond doubt.

    The model may have been trained on the events. That flatters it, so a bad figure is
    still proof.
    """
    faults = []
    if rows.is_off(FAR_OFF):
        faults.append(f"predicts {rows.total():.2g} times the true number of events")
    if rows.d2() < _LEAST_D2:
        faults.append(f"is worse than the class shares (D² = {rows.d2():.2f})")
    if faults:
        warn(
            f"On the rows of X, the model {' and '.join(faults)}. The formula is right "
            "only for an estimator that is calibrated on its training rows, and this "
            f"one overfits or rebalances them. To mend that, {advice}."
        )
