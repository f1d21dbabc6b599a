"""Score rows by models that never saw them.

The kept model has seen every event, so models that are fitted on folds score those. It
can score the dropped rows itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.calibrators import after_line, fit_line
from .._core.draws import sorted_unique
from .._core.scores import MANY_ROWS, SOME_ROWS, Scores
from .._correction import normalise
from .._data import Arguments, Floats, Ints, Rng
from .._data.containers import chunks, some_rows, take_rows
from .._data.table import Data, Split
from .._model import Predictor, keep_first_rounds, members_and_pilot, predictor_logs
from .._training.job import Fitted
from .._training.progress import Progress
from .._training.sample import class_limits, draw_to_score
from .._training.trainer import Trainer, at_beta
from .._warnings import quiet_libraries, warn
from .._wrapped.adapter import Adapter
from .._wrapped.calls import Attempt, BadScores
from .._wrapped.traits import chosen_settings, learns_from_labels
from .holdout import Holdout

# Folds are fitted until they hold out this many events, which fix a slope to a tenth.
# Events in groups tell less, and those in a few periods less still.
ENOUGH_EVENTS = 150
MOST_EVENTS = 1000  # of each class are scored
_FOLD_TREES = 30  # a forest has a third of its trees on a fold, and at least this many
_FEWEST_ROUNDS = 5  # of a booster that is stopped early


class Fold(NamedTuple):
    """A model, and the rows that were held out from it."""

    predictor: Predictor
    split: Split
    data: Data  # the table, in the form that the model reads
    kept: Predictor | None = None  # the model onto whose scale its scores are moved


def score_rows(predictor: Predictor, data: Data, rows: Ints, weights: Floats) -> Scores:
    """Return what a model says of some rows."""
    parts = [predictor_logs(predictor, X) for X in chunks(data.X, rows)]
    logs = np.concatenate([logs for logs, _ in parts])
    beta = np.concatenate([np.broadcast_to(beta, logs.shape) for logs, beta in parts])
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
    shares = fold.data.totals(fold.split.train.codes) / fold.data.population
    return replace(scores, beta=scores.beta * shares / shares.max())


def score_folds(
    trainer: Trainer, holdout: Holdout, folds: list[Fold], n_rows: int
) -> Scores:
    """Score each fold's events and some other rows, weighted to represent the table."""
    data, rng = trainer.data, holdout.rng
    n_held_out = sum(fold.split.test.counts[data.majority] for fold in folds)
    # The rows grow where too few of them look like events, up to a tenth of a large
    # table. A model that cannot overfit has few parameters, and scores quickly.
    most = data.n_rows / 10 if trainer.base.adapter.can_overfit else data.n_rows
    most = min(max(MANY_ROWS, most), n_held_out)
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
        scores = Scores.joined(*parts).weighted_to(data.population)
        trainer.progress.log(f"scored {len(scores.rows):,} held-out rows")
        growth = scores.shortfall()
        if growth < 1.5 or 1.5 * n_rows > most:
            return scores
        n_rows = int(min(2 * growth * n_rows, most))


def score_unseen(
    fitted: Fitted, data: Data, by_folds: Scores | None, rng: Rng
) -> Scores:
    """Score the table by the kept model, but by the folds where it has seen a row.

    Without folds, the kept model scores its own training rows too.
    """
    subset, n_rows, parts = data.whole, SOME_ROWS, []
    if by_folds:
        members = members_and_pilot(fitted.model)
        seen = sorted_unique(np.concatenate([each["rows"] for each in members]))
        subset, n_rows = subset.without(seen), max(n_rows, len(by_folds.rows))
        parts.append(by_folds.only(np.isin(by_folds.rows, seen)))
    limits = class_limits(data.counts, n_rows, MOST_EVENTS)
    rows, weights = draw_to_score(data, subset, limits, rng)
    if len(rows):
        with scoring_the_table():
            parts.append(score_rows(fitted.predictor, data, rows, weights))
    return Scores.joined(*parts).weighted_to(data.population)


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


def fold_settings(adapter: Adapter) -> Arguments:
    """Return the settings of a forest that is about as confident, and is quicker."""
    n_trees = adapter.params.get("n_estimators") or 0
    is_large = adapter.family == "forest" and n_trees > _FOLD_TREES
    return {"n_estimators": max(n_trees // 3, _FOLD_TREES)} if is_large else {}


def hold_out_events(
    trainer: Trainer, holdout: Holdout, fitted: Fitted
) -> tuple[Scores | None, str]:
    """Fit models like the kept one on folds, until they hold out enough events.

    The result is their scores, if any fold could run, and in words where they are from.
    """
    data, folds, error = trainer.data, list[Fold](), None
    factor = 1 if holdout.is_random else 2 if holdout.makes_own_folds else 4
    wanted = factor * ENOUGH_EVENTS
    largest = data.prior.argmax()
    if data.uneven.any():  # a few heavy rows decide the level
        wanted = data.n_rows
    # Rows that were downsampled before are few, and each one moves the level.
    n_others = 0 if data.population_weights is data.weights else SOME_ROWS
    quick = trainer.for_trials(fold_settings(trainer.base.adapter))
    # A search in the base keeps its winner, or the folds would test other models.
    if chosen := chosen_settings(fitted.member["estimator"]):
        quick.base.estimator.set_params(**chosen)
    # The final fit has already shown the user any warning of a library.
    with quiet_libraries():
        for split in holdout.usable_splits():
            with Attempt() as attempt:
                if fold := _fit_fold(quick, fitted, split, holdout.data):
                    folds.append(fold)
                    wanted -= split.test.n_rows - split.test.counts[largest]
                    n_others -= split.test.counts[largest]
            error = attempt.error or error
            if wanted <= 0 and n_others <= 0:
                break
        if folds:
            # A model of few parameters scores quickly, and errs on a few outlying rows.
            n_rows = SOME_ROWS if trainer.base.adapter.can_overfit else MANY_ROWS
            with Attempt() as attempt:
                scores = score_folds(trainer, holdout, folds, n_rows)
                if trainer.overfits and (rounds := trainer.base.plain_rounds):
                    scores = _stop_early(
                        fitted, rounds, folds, scores, trainer.progress
                    )
                return scores, f"{len(folds)} fold{'s' * (len(folds) > 1)}"
            error = attempt.error
    if error:
        warn(
            f"The estimator failed on a fold of cv with {error!r:.300}\nSo no event "
            "could be held out, and the calibration mends the predicted number of "
            "events but may leave overconfidence. Mend that error, or set "
            "calibration=None."
        )
    return None, "the training rows, since no fold could run"


def _stop_early(
    kept: Fitted, most: int, folds: list[Fold], scores: Scores, progress: Progress
) -> Scores:
    """Halve a booster's rounds while that helps its folds, and return their scores.

    Its later rounds mostly memorise the events, which no calibration can undo.
    """

    def calibrated_loss(rows: Scores) -> float:
        rows = rows.condensed(len(rows.rows))
        return after_line(rows, fit_line(rows, None)).loss()

    rounds, least = most, calibrated_loss(scores)
    while rounds // 2 >= _FEWEST_ROUNDS:
        parts, rest = [], scores
        for fold in folds:
            keep_first_rounds(fold.predictor, rounds // 2)
            is_own = fold.split.test.codes[rest.rows] == rest.codes
            if is_own.any():  # folds may overlap
                parts.append(score_fold(fold, rest.rows[is_own], rest.weights[is_own]))
            rest = rest.only(~is_own)  # at last, any class that no fold holds out
        fewer = Scores.joined(*parts, rest)
        if (loss := calibrated_loss(fewer)) >= least:
            break
        rounds, scores, least = rounds // 2, fewer, loss
    if rounds < most:
        keep_first_rounds(kept.predictor, rounds)
        progress.note(f"Kept the first {rounds} of {most} rounds; the rest overfit.")
    return scores


def _fit_fold(trainer: Trainer, kept: Fitted, split: Split, raw: Data) -> Fold | None:
    """Fit like the kept model, but without the held-out rows, if no class is lost."""
    data, train, size = trainer.data, split.train, at_beta(kept.samples[0].beta)
    if trainer.pipeline is not None and learns_from_labels(trainer.pipeline):
        fitted, data = trainer.train_apart(size, train, "fold fit"), raw
    elif kept.predictor["guide"] or not trainer.is_random:
        # The pilot or the sampler has seen the held-out rows, so it must run again.
        fitted = trainer.train(size, train, "fold fit")
    else:
        k = len(train.counts)
        samples = [each.take(train.codes[each.rows] < k) for each in kept.samples]
        if any(len(np.unique(train.codes[each.rows])) < k for each in samples):
            return None
        (fitted,) = trainer.fit(map(trainer.with_every_level, samples), role="fold fit")
    fitted.member["log_odds"] = kept.member["log_odds"]
    # Two fits by stochastic gradients may differ much in level.
    is_erratic = trainer.base.adapter.family in ("parametric", "other")
    is_erratic &= bool(kept.member["log_odds"] or kept.member["margins"])
    can_move = is_erratic and data is trainer.data and not kept.predictor["guide"]
    return Fold(fitted.predictor, split, data, kept.predictor if can_move else None)
