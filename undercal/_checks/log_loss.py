"""Find out whether a model predicts worse than the class shares alone would.

The dropped rows are held out already. The log loss over them and the training events
flatters the model, so a bad figure there is proof. A model that has memorised its
events can hide behind that figure, and needs held-out events too.
"""

import numpy as np
from scipy.special import entr

from .._calibration.held_out import HeldOutRows
from .._core.evidence import Scored
from .._core.skill import log_losses
from .._model import Model, first_member
from .._wrapped.policy import can_overfit

# A log loss of this many times that of the class shares is worth a warning. A sound
# model of a table without any signal stays below it.
_FAR_WORSE = 1.05
_STANDARD_ERRORS = 2
# A model may have memorised its training rows if their log loss is under this share of
# what its own probabilities imply. Regularised boosters have about 0.9.
_MEMORISED = 0.75
_FEWEST_EVENTS = 20  # with fewer, held-out events would tell too little


def loss_ratio(rows: Scored) -> float:
    """Return the log loss as a multiple of that of the class shares, or 1 - D²."""
    return float(rows.weights @ log_losses(rows) / _null_loss(rows))


def is_far_worse(rows: Scored) -> bool:
    """Tell whether the log loss is clearly above that of the class shares."""
    return loss_ratio(rows) >= _FAR_WORSE


def is_in_doubt(on_table: Scored, on_unseen: Scored) -> bool:
    """Tell whether more of the dropped rows could change the verdict on the log loss.

    A few of them can hold most of the loss, and a small draw may lack them all. So one
    more row is allowed for, which has the probabilities of an event.
    """
    majority = np.bincount(on_table.codes, on_table.weights).argmax()
    events = on_table.only(on_table.codes != majority)
    as_majority = Scored(events.proba, 0 * events.codes + majority, events.weights)
    variance = np.mean(log_losses(as_majority) ** 2) * on_unseen.weights.max() ** 2
    variance += np.var(on_unseen.weights * log_losses(on_unseen)) * len(on_unseen.codes)
    margin = _STANDARD_ERRORS * np.sqrt(variance) / _null_loss(on_table)
    return abs(loss_ratio(on_table) - _FAR_WORSE) < margin


def describe(rows: Scored, where: str, model: Model | None = None) -> str | None:
    """Give the figure, if it is far worse than that of the class shares.

    With a `model` whose probabilities are votes, any certain mistake counts too.
    """
    ratio, own = loss_ratio(rows), rows.of_true_class
    is_certain = own == 0
    has_votes = model is not None and not first_member(model)["log_odds"]
    if not (is_far_worse(rows) or (has_votes and is_certain.any())):
        return None
    text = (
        f"The log loss {where} is {ratio:.2f} times that of predicting the class "
        f"shares (D² = {1 - ratio:.2f})"
    )
    if ratio > 1:
        text += ", so the model is worse than the class shares"
    if is_certain.any():
        text += (
            f". {is_certain.sum():,} of the {len(own):,} rows that were scored get a "
            "probability of exactly 1 for a wrong class"
        )
    return f"{text}."


def has_memorised(in_training: Scored, share: float = _MEMORISED) -> bool:
    """Tell whether the training rows are predicted better than the model expects."""
    expected = in_training.weights @ entr(in_training.proba).sum(axis=1)
    found = in_training.weights @ log_losses(in_training)
    return bool(found <= share * expected + 1e-9)


def describe_held_out(held_out: HeldOutRows, in_training: Scored) -> str | None:
    """Describe the log loss on held-out events, if the model may be overfitted."""
    learner = held_out.plan.learner
    if learner.data.labels.counts.min() < _FEWEST_EVENTS:
        return None
    if not (can_overfit(learner.base.adapter) and has_memorised(in_training)):
        return None
    return held_out.scores and describe(held_out.scores.corrected(), "on held-out rows")


def _null_loss(rows: Scored) -> float:
    totals = np.bincount(rows.codes, rows.weights)
    return float(totals.sum() * entr(totals / totals.sum()).sum())
