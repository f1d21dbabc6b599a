"""Score rows by models that never saw them.

The kept model has seen every event, so models that are fitted on folds score those. It
can score the dropped rows itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._core.scores import Scores
from .._correction import normalise
from .._data.data import Data, Split, Subset
from .._data.rows import chunks, spread, take_rows
from .._data.types import Floats, Ints
from .._model import Predictor
from .._predict import predictor_logs
from .._samplers.evaluation import EvaluationSet, class_limits
from .._samplers.sample import Sample
from .._training.fit import Fitted
from .._training.plan import Plan, Size, at_beta
from .._warnings import quiet_libraries, warn
from .._wrapped.calls import Attempt
from .._wrapped.policy import can_overfit, fold_settings, is_erratic
from .._wrapped.traits import chosen_settings, fresh_copy, learns_from_labels

# Folds are fitted until they hold out this many events, which fix a slope to a tenth.
# Events that come in groups or in periods tell less, so it takes twice as many.
ENOUGH_EVENTS = 150
MOST_EVENTS = 1000  # of each class are scored
# The majority rows that are scored at first. Where too few of them look like events,
# they grow to at most the second number, or to this share of a large table.
FIRST_ROWS, _MOST_ROWS, _MOST_SHARE = 3000, 20_000, 0.1


@dataclass(frozen=True)
class Fold:
    """A model, and the rows that were held out from it."""

    predictor: Predictor
    split: Split
    data: Data  # the table, in the form that the model reads
    kept: Predictor | None = None  # the model onto whose scale its scores are moved


@dataclass(frozen=True)
class HeldOut:
    """Scores with the positions of their rows, weighted to represent the table."""

    scores: Scores
    rows: Ints
    source: str  # in words, for the report


def score_rows(
    predictor: Predictor, rows: EvaluationSet, offsets: Floats | None
) -> Scores:
    """Return what a model says of some rows. `offsets` are the user's, for all rows."""
    parts = [predictor_logs(predictor, X) for X in chunks(rows.data.X, rows.rows)]
    logs = np.concatenate([logs for logs, _ in parts])
    beta = np.concatenate([np.broadcast_to(beta, logs.shape) for logs, beta in parts])
    added = np.zeros(logs.shape) if offsets is None else offsets[rows.rows]
    return Scores(rows.codes, rows.weights, logs, beta, added)


def score_folds(plan: Plan, folds: list[Fold], n_rows: int) -> HeldOut:
    """Score each fold's events and a weighted sample of its other rows."""
    data, rng = plan.data, plan.randomness.rng
    n_held_out = sum(fold.split.test.counts[data.majority] for fold in folds)
    # A model that cannot overfit has few parameters, and scores quickly.
    most_share = _MOST_SHARE if can_overfit(plan.base.adapter) else 1
    most = min(max(_MOST_ROWS, most_share * data.n_rows), n_held_out)
    while True:
        sets = []
        for fold in folds:
            test = fold.split.test
            share = min(n_rows / n_held_out, 1) * test.counts[data.majority]
            limits = class_limits(data.labels.counts, round(share), MOST_EVENTS)
            sets.append(EvaluationSet.draw(fold.data, test, limits, rng))
        held_out = score_sets(plan, folds, sets)
        growth = held_out.scores.shortfall()
        if growth < 1.5 or 1.5 * n_rows > most:
            return held_out
        n_rows = int(min(2 * growth * n_rows, most))


def score_sets(plan: Plan, folds: list[Fold], sets: list[EvaluationSet]) -> HeldOut:
    """Let each fold's model score its own set, and pool the results."""
    data, pairs = plan.data, list(zip(folds, sets, strict=True))
    # A class that no fold holds out is represented by some of its training rows.
    totals = sum(np.bincount(s.codes, s.weights, len(data.prior)) for s in sets)
    if not np.all(totals):
        whole, limits = Subset.whole(data.labels), MOST_EVENTS * (totals == 0)
        seen = EvaluationSet.draw(folds[0].data, whole, limits, plan.randomness.rng)
        pairs.append((folds[0], seen))
    pairs = [(fold, rows) for fold, rows in pairs if len(rows.rows)]
    positions = np.concatenate([rows.rows for _, rows in pairs])
    plan.workers.progress.log(f"scoring {len(positions):,} held-out rows")
    parts = []
    for fold, rows in pairs:
        scores = score_rows(fold.predictor, rows, plan.base.offsets)
        if fold.kept:
            parts.append(replace(scores, logs=_rescaled(scores.logs, fold, fold.kept)))
        else:  # holding rows out has changed the class shares, as a sampling would
            shares = data.share_in(fold.split.train)
            parts.append(replace(scores, beta=scores.beta * shares / shares.max()))
    scores = Scores.joined(*parts).weighted_to(data.population)
    return HeldOut(scores, positions, f"{len(folds)} fold{'s' * (len(folds) > 1)}")


def _rescaled(logs: Floats, fold: Fold, kept: Predictor) -> Floats:
    """Give logs the kept model's median and spread on the fold's training rows."""
    rows = fold.split.train.rows()
    X = take_rows(fold.data.X, rows[spread(len(rows), FIRST_ROWS)])
    own, wanted = (predictor_logs(each, X)[0] for each in (fold.predictor, kept))
    own, wanted, logs = (each - each[:, :1] for each in (own, wanted, logs))
    own, wanted = (
        np.quantile(each, [0.05, 0.5, 0.95], axis=0) for each in (own, wanted)
    )
    factor = np.ptp(wanted, axis=0).sum() / (np.ptp(own, axis=0).sum() or 1)
    return normalise(wanted[1] + factor * (logs - own[1]))


def score_unseen(
    plan: Plan, fitted: Fitted, held_out: HeldOut | None, n_rows: int = FIRST_ROWS
) -> Scores:
    """Score the table by the kept model, but by the folds where it has seen a row.

    Without folds, the kept model scores its own training rows too.
    """
    data, subset, parts = plan.table, plan.learner.whole, []
    if held_out:
        seen = fitted.seen_rows()
        subset, n_rows = subset.without(seen), max(n_rows, len(held_out.rows))
        parts.append(held_out.scores.only(np.isin(held_out.rows, seen)))
    limits = class_limits(data.labels.counts, n_rows, MOST_EVENTS)
    rows = EvaluationSet.draw(data, subset, limits, plan.randomness.rng)
    if len(rows.rows):
        parts.append(score_rows(fitted.predictor, rows, plan.base.offsets))
    return Scores.joined(*parts).weighted_to(data.population)


def hold_out_events(plan: Plan, fitted: Fitted) -> HeldOut | None:
    """Fit models like the kept one on folds, until they hold out enough events.

    The result is None if there are too few rows to split, or if the estimator fails.
    """
    folds, n_events, errors = [], 0, list[BaseException]()
    enough = ENOUGH_EVENTS * (1 if plan.holdout.is_random else 2)
    if plan.learner.uniform.uneven.any():  # a few heavy rows decide the level
        enough = plan.data.n_rows
    # The final fit has already shown the user any warning of a library.
    with quiet_libraries():
        for fold in _fit_folds(plan, fitted, errors):
            folds.append(fold)
            counts = fold.split.test.counts
            n_events += counts.sum() - counts[plan.data.majority]
            if n_events >= enough:
                break
        if folds:
            # A model of few parameters scores quickly, and errs on a few outlying rows.
            n_rows = FIRST_ROWS if can_overfit(plan.base.adapter) else _MOST_ROWS
            with Attempt() as attempt:
                return score_folds(plan, folds, n_rows)
            errors += filter(None, [attempt.error])
    if errors:
        warn(
            f"The estimator failed on a fold of cv with {errors[-1]!r:.300}\nSo no "
            "event could be held out, and the calibration mends the predicted number "
            "of events but may leave overconfidence. Mend that error, or set "
            "calibration=None."
        )
    return None


def _fit_folds(
    plan: Plan, fitted: Fitted, errors: list[BaseException]
) -> Iterator[Fold]:
    """Yield a model for each fold. The estimator's errors are added to `errors`."""
    learner, role = plan.learner.for_trials(), "fold fit"
    # A search in the base keeps its winner, or the folds would test other models.
    if chosen := chosen_settings(fitted.estimator):
        estimator = fresh_copy(learner.base.estimator).set_params(**chosen)
        learner = replace(learner, base=replace(learner.base, estimator=estimator))
    if smaller := fold_settings(learner.base.adapter):
        learner = replace(learner, base=learner.base.with_settings(smaller))
    size = at_beta(np.minimum(fitted.sample.beta, 1))
    has_raw_scores = fitted.member["log_odds"] or fitted.member["margins"]
    needs_scale = (
        has_raw_scores and not fitted.sample.guide and is_erratic(learner.base.adapter)
    )
    for split in plan.holdout.usable_splits():
        with Attempt() as attempt:
            if plan.unwraps and learns_from_labels(plan.base.estimator):
                quiet = replace(plan, base=plan.base.as_trial())
                model, data = quiet.fit_apart(split.train, size, role), plan.data
            elif samples := _samples_within(plan, fitted, split.train, size):
                (model,) = plan.fit_members(samples, 1, role, learner)
                data = learner.data
            else:
                continue
        if attempt.error:
            errors.append(attempt.error)
            continue
        model.member["log_odds"] = fitted.member["log_odds"]
        can_scale = needs_scale and data is learner.data
        yield Fold(
            model.predictor, split, data, fitted.predictor if can_scale else None
        )


def _samples_within(
    plan: Plan, fitted: Fitted, train: Subset, size: Size
) -> list[Sample]:
    """Return the model's samples without the held-out rows, if no class is lost."""
    if fitted.sample.guide or not plan.options.draws_at_random:
        # The pilot or the sampler has seen the held-out rows, so it must run again.
        return list(plan.draw([train], size))
    n_classes = len(train.counts)
    samples = [each.take(train.codes[each.rows] < n_classes) for each in fitted.samples]
    if any(len(np.unique(train.codes[each.rows])) < n_classes for each in samples):
        return []
    return [plan.learner.with_every_level(each, plan.learner.whole) for each in samples]
