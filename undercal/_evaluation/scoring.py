"""Score rows by models that never saw them.

The kept model has seen every event, so models that are fitted on folds score those. It
can score the dropped rows itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._correction import normalise
from .._data import Floats, Ints, Mask, Rng
from .._data.containers import N_PROBE_ROWS, chunks, some_rows, take_rows
from .._data.table import Data, Split, Subset
from .._model.predict import predictor_logs
from .._model.records import Predictor
from .._numerics.scores import MANY_ROWS, SOME_ROWS, Scores
from .._training.job import Fitted
from .._training.sample import class_limits, draw_to_score
from .._training.trainer import Trainer
from .._wrapped.calls import Attempt, BadScores
from .holdout import Holdout

MOST_EVENTS = 1000  # of each class are scored


class Fold(NamedTuple):
    """A model, and the rows that were held out from it."""

    predictor: Predictor
    split: Split
    data: Data  # the table, in the form that the model reads
    kept: Predictor | None = None  # the model onto whose scale its scores are moved
    is_later: bool = False  # its held-out rows are a later period, with its own level


def score_rows(predictor: Predictor, data: Data, rows: Ints, weights: Floats) -> Scores:
    """Return what a model says of some rows."""
    parts = [predictor_logs(predictor, X) for X in chunks(data.X, rows)]
    logs = np.concatenate([logs for logs, _ in parts])
    beta = np.concatenate([np.broadcast_to(beta, logs.shape) for logs, beta in parts])
    return scores_of(data, rows, weights, logs, beta)


def scores_of(
    data: Data, rows: Ints, weights: Floats, logs: Floats, beta: Floats
) -> Scores:
    """Join a model's logs and keep rates for some rows with the table's facts."""
    beta = np.broadcast_to(beta, logs.shape)
    offsets = np.zeros(logs.shape) if data.offsets is None else data.offsets[rows]
    return Scores(rows, data.codes[rows], weights, logs, beta, offsets)


def score_fold(fold: Fold, rows: Ints, weights: Floats) -> Scores:
    """Do the same for a fold, whose training rows may have other class shares."""
    scores = score_rows(fold.predictor, fold.data, rows, weights)
    if fold.kept:  # by their medians and spreads on the fold's training rows
        X = take_rows(fold.data.X, some_rows(fold.split.train.rows(), SOME_ROWS))
        both = (predictor_logs(each, X)[0] for each in (fold.predictor, fold.kept))
        own, wanted = (np.quantile(z - z[:, :1], [0.05, 0.5, 0.95], 0) for z in both)
        factor = np.ptp(wanted, axis=0).sum() / (np.ptp(own, axis=0).sum() or 1)
        logs = wanted[1] + factor * (scores.logs - scores.logs[:, :1] - own[1])
        return replace(scores, logs=normalise(logs))
    if fold.is_later:
        return scores
    return replace(scores, beta=scores.beta * fold_shares(fold.data, fold.split))


def fold_shares(data: Data, split: Split) -> Floats:
    """Return the share of each class that a fold trains on, relative to the largest."""
    shares = data.totals(split.train.codes) / data.population
    return shares / shares.max()


def target_of(data: Data, folds: list[Fold]) -> tuple[Subset, Floats]:
    """Return the rows that new ones are taken to be like, and their classes' weights.

    That is the table, or for folds in time order the periods that they hold out.
    """
    if not (folds and folds[0].is_later):
        return data.whole, data.population
    n_classes = len(data.counts)
    is_earlier = np.all([k.split.test.codes == n_classes for k in folds], axis=0)
    periods = data.whole.without(is_earlier)
    totals = data.totals(periods.codes)
    return periods, np.where(totals > 0, totals, data.population / data.n_rows)


def score_folds(
    trainer: Trainer, holdout: Holdout, folds: list[Fold], n_rows: int
) -> Scores:
    """Score each fold's events and some other rows, weighted as their target."""
    data, rng = trainer.data, holdout.rng
    n_held_out = sum(fold.split.test.counts[data.majority] for fold in folds)
    # The rows grow where too few of them look like events, up to a tenth of a large
    # table. A model that cannot overfit has few parameters, and scores quickly.
    most = data.n_rows / 10 if trainer.base.adapter.can_overfit else data.n_rows
    most = min(max(MANY_ROWS, most), n_held_out)
    _, totals = target_of(data, folds)
    while True:
        sets = []
        for fold in folds:
            share = min(n_rows / n_held_out, 1) * fold.split.test.counts[data.majority]
            limits = class_limits(data.counts, round(share), MOST_EVENTS)
            sets.append((fold, draw_to_score(data, fold.split.test, limits, rng)))
        # A class that no fold holds out is represented by some of its training rows.
        codes, n_classes = data.codes, len(data.prior)
        is_absent = sum(np.bincount(codes[r], w, n_classes) for _, (r, w) in sets) == 0
        if np.any(is_absent):
            seen = draw_to_score(data, data.whole, MOST_EVENTS * is_absent, rng)
            sets.append((folds[0], seen))
        parts = [score_fold(fold, *rows) for fold, rows in sets if len(rows[0])]
        scores = Scores.joined(*parts).weighted_to(totals)
        trainer.progress.log(f"scored {len(scores.rows):,} held-out rows")
        growth = scores.rows_needed_factor()
        if growth < 1.5 or 1.5 * n_rows > most:
            return scores
        n_rows = int(min(2 * growth * n_rows, most))


def score_by_kept_model(
    fitted: Fitted, data: Data, by_folds: Scores | None, folds: list[Fold], rng: Rng
) -> Scores:
    """Score the target by the kept model, but by the folds where it has seen a row.

    Without folds, the kept model scores its own training rows too.
    """
    (subset, totals), n_rows, parts = target_of(data, folds), SOME_ROWS, []
    predictor = fitted.model.predictor
    if by_folds:
        seen = predictor.seen_rows()
        subset, n_rows = subset.without(seen), max(n_rows, len(by_folds.rows))
        is_seen = np.isin(by_folds.rows, seen)
        if folds and folds[0].is_later:
            by_folds = _at_level_of(predictor, by_folds, ~is_seen, folds[0], data)
        parts.append(by_folds.only(is_seen))
    limits = class_limits(data.counts, n_rows, MOST_EVENTS)
    rows, weights = draw_to_score(data, subset, limits, rng)
    if len(rows):
        with scoring_the_table():
            parts.append(score_rows(predictor, data, rows, weights))
    return Scores.joined(*parts).weighted_to(totals)


def _at_level_of(
    kept: Predictor, scores: Scores, is_unseen: Mask, latest: Fold, data: Data
) -> Scores:
    """Move the scores of folds to the level of a model that knows the later periods."""
    if np.count_nonzero(is_unseen) < N_PROBE_ROWS:
        return replace(scores, beta=scores.beta * fold_shares(data, latest.split))
    own = scores.only(is_unseen)
    with scoring_the_table():
        wanted = score_rows(kept, data, own.rows, own.weights)
    now, then = (each.weights @ each.proba + 1e-300 for each in (own, wanted))
    return replace(scores, beta=scores.beta * now / then)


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
