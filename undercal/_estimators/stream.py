"""Sample, train and calibrate batch by batch, for `partial_fit`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data import Arguments, Classes, Estimator, Floats, Ints, Rng, Table
from .._data.containers import as_indexable
from .._data.labels import FEW_ROWS, Labels, among, check_classes, read_labels
from .._data.numbers import check_weights, read_class_beta
from .._data.table import Data, read_table, refuse_rebalancing_weights
from .._evaluation.checks import warn_if_far_off
from .._evaluation.evidence import evidence_of, untested
from .._evaluation.folds import ENOUGH_EVENTS
from .._evaluation.scoring import MOST_EVENTS, score_rows
from .._model.plain import with_plain_members
from .._model.predict import gives_log_odds
from .._model.records import Model, Predictor, Stream, make_member
from .._numerics.calibrators import METHODS, Calibrator, possible_epsilons
from .._numerics.draws import draw_by_chance, new_seed, proportional_chances
from .._numerics.scores import MANY_ROWS, SOME_ROWS, Scores
from .._numerics.verdict import EXACT_ZEROS, choose_calibrator
from .._training.base import EstimatorSpec, without_class_weights
from .._training.job import run_job
from .._training.progress import Progress
from .._training.sample import Sample, class_limits, draw_samples, draw_to_score
from .._training.trainer import Trainer
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.arguments import per_row_keys, takes_weights
from .._wrapped.calls import BadScores
from .._wrapped.clones import fresh_copy, seeded_copy
from .._wrapped.rebalancing import rebalancing_settings, warn_of_rebalancing

_LATEST_ROWS = 400  # of the majority class set the level of a calibration


def read_batch(
    X: Table, y: Table, classes: ArrayLike | None, known: Classes | None
) -> Data:
    """Read a batch, in which classes may be absent."""
    if classes is not None:
        given = read_labels(classes, "classes").classes
        check_classes(given, "classes")
        if known is not None and given.tolist() != known.tolist():
            raise ValueError(
                f"classes={given.tolist()} is not the same as on the last call to "
                f"partial_fit, {known.tolist()}. Leave it out after the first."
            )
        known = given if known is None else known
    if known is None:
        raise ValueError(
            "classes must be passed on the first call to partial_fit, since a batch "
            "may lack the rare class."
        )
    data = read_table(X, y)
    return replace(data, labels=among(data.labels, known, "The batch"))


def open_batch(
    estimator: Estimator, given: Arguments, data: Data
) -> tuple[EstimatorSpec, Data]:
    """Sort the arguments of `partial_fit`. Any weights join the data."""
    params = {key: as_indexable(value) for key, value in given.items()}
    if (weights := params.get("sample_weight")) is not None:
        data = replace(data, weights=check_weights(weights, data.n_rows))
    if data.population.all():
        refuse_rebalancing_weights(data)
    per_row = per_row_keys(params, data.n_rows)
    return EstimatorSpec(estimator, params, per_row, method="partial_fit"), data


def check_streaming(sampler: object, method: str | None, before: Model | None) -> None:
    """Refuse options that need all rows at once."""
    has_more = before and (before.has_named_calibration or before.predictor.guide)
    if has_more or sampler != "uniform" or method in METHODS:
        raise ValueError(
            "partial_fit works only with sampler='uniform', and with "
            "calibration='auto' or None, since a pilot or a named calibration needs "
            "all rows at once. Use fit. Clone a model that was fitted with either."
        )


def count_batch(data: Data, before: Stream | None) -> Stream:
    """Return the state of `partial_fit` with these rows counted."""
    if before is None:
        return Stream(data.population, data.majority)
    totals = before.totals + data.population
    return replace(before, totals=totals, n_batches=before.n_batches + 1)


def learn_batch(
    trainer: Trainer, option: Any, before: Model | None, stream: Stream
) -> tuple[Model, Stream, Arguments]:
    """Train the members further, or at first make them.

    `option` is the user's `beta`. It may differ from the one that the model undoes. The
    last result is any new evidence for the report.
    """
    data, base, classes = trainer.data, trainer.base, trainer.data.classes
    if option is None:
        raise ValueError(
            "partial_fit needs beta, the share of majority rows to keep: a ratio or a "
            "tolerance would give each batch another share. Set beta=0.01, say."
        )
    if not isinstance(option, Mapping):
        option = {classes.tolist()[stream.majority_index]: option}
    beta = read_class_beta(classes, option)
    if before:
        model_beta = before.predictor.beta
        # A member goes on learning from its own scores, so they need their intercepts.
        members = with_plain_members(replace(before, calibrator=None)).members
        bases = [each.estimator for each in members]
        # `fit` rounds to whole rows. A stream that continues it keeps that rate.
        beta = model_beta if np.allclose(beta, model_beta, rtol=0.05, atol=0) else beta
    else:
        model_beta = np.ones(len(classes)) if trainer.plan.correct_in == "fit" else beta
        if trainer.plan.calibration:
            base = without_class_weights(base, data.labels)
        seeds = [trainer.seed() for _ in range(trainer.plan.n_draws)]
        bases = [seeded_copy(base.estimator, seed) for seed in seeds]
    changes_weights = data.upstream is not None or (beta != model_beta).any()
    if changes_weights and not takes_weights(base.estimator, "partial_fit"):
        raise ValueError(
            "correct_in='fit', sample_beta and a change of beta each need weights, and "
            f"{type(base.estimator).__name__}.partial_fit takes no sample_weight."
        )
    rng = np.random.default_rng([new_seed(trainer.rng), stream.n_batches])
    trainer = replace(trainer, rng=rng)
    samples = [_draw(data, beta, model_beta, rng) for _ in bases]
    unseen = None
    if trainer.plan.calibration or trainer.plan.self_check:
        unseen = _score_before_learning(trainer, bases, samples, stream.totals)
    model = _learn(trainer, bases, samples)
    model = Model([model.predictor.with_members(beta=beta)])
    if unseen:
        after = _try_to_score(model, data, unseen.rows, unseen.weights) or unseen
        stream = _remember(stream, unseen, after, samples, rng)

    recent = _recent_scores(stream, model_beta)
    if trainer.plan.calibration:
        sigmoid, evidence = before.calibrator if before else None, dict[str, Any]()
        # Tiny batches change little, so several of them share the work.
        if (stream.n_batches - 1) % -(-_LATEST_ROWS // data.n_rows) == 0:
            is_linear = bool(model.member.has_log_odds)
            sigmoid, evidence = _calibrate(sigmoid, is_linear, stream.totals, recent)
        return model.with_calibrator(sigmoid), stream, evidence
    mix, advice = stream.totals * model_beta, "set calibration='auto'"
    # The classes' weights in training.
    so_far = Labels(classes, data.codes, mix.round().astype(int))
    if not before and (settings := rebalancing_settings(bases[0], so_far, mix)):
        warn_of_rebalancing(settings, advice)
    elif unseen and recent and recent[1].is_event.sum() >= 2 * FEW_ROWS:
        warn_if_far_off(recent[1], advice)
    return model, stream, untested("calibration is None")


def _draw(data: Data, beta: Floats, model_beta: Floats, rng: Rng) -> Sample:
    """Draw at `beta`, and weight the rows as if they were drawn at `model_beta`."""
    labels = data.labels
    # Rounding at random keeps the rate exact, however small the batch is.
    sizes = np.floor(labels.counts * beta + rng.random()).astype(np.intp)
    (drawn,) = draw_samples(data, data.whole, np.minimum(sizes, labels.counts), 1, rng)
    factors = drawn.weights(None) * (model_beta / beta)[labels.codes[drawn.rows]]
    return Sample(drawn.rows, model_beta, weight_factors=factors)


def _learn(trainer: Trainer, bases: list[Estimator], samples: list[Sample]) -> Model:
    """Train each base further on its sample. Tiny batches may give it no row."""
    data, beta = trainer.data, samples[0].beta
    for base, sample in zip(bases, samples, strict=True):
        if len(sample.rows):
            run_job(trainer.job_for(base, sample), "member", trainer.progress)
    members = [make_member(base, data.classes, beta, None, 0) for base in bases]
    is_single = len(bases) == 1 and hasattr(bases[0], "classes_")
    if is_single and adapter_for(bases[0]).is_logistic():
        found = gives_log_odds(members[0], data.X, strict=False)
        members = [replace(members[0], has_log_odds=found)]
    return Model([Predictor(members, beta)])


def _score_before_learning(
    trainer: Trainer, bases: list[Estimator], samples: list[Sample], totals: Floats
) -> Scores | None:
    """Score some rows of the batch by a model that has not seen them."""
    data, is_learnt = trainer.data, np.zeros(trainer.data.n_rows, dtype=bool)
    if not all(hasattr(base, "classes_") for base in bases):
        # Copies learn from one half of the first batch, and score the other.
        is_learnt, bases = trainer.rng.random(data.n_rows) < 0.5, fresh_copy(bases)
    halves = [each.take(is_learnt[each.rows]) for each in samples]
    with quiet_libraries():
        model = _learn(replace(trainer, progress=Progress()), bases, halves)
    limits = class_limits(totals, SOME_ROWS, MOST_EVENTS)
    rows = draw_to_score(data, data.whole.without(is_learnt), limits, trainer.rng)
    scores = _try_to_score(model, data, *rows)
    return scores.weighted_to(data.population) if scores else None


def _try_to_score(
    model: Model, data: Data, rows: Ints, weights: Floats
) -> Scores | None:
    is_trained = all(hasattr(k.estimator, "classes_") for k in model.members)
    if len(rows) and is_trained:
        # Some estimators give NaN until they have seen enough rows.
        with suppress(BadScores), np.errstate(all="ignore"):
            return score_rows(model.predictor, data, rows, weights)
    return None


def _remember(
    stream: Stream, before: Scores, after: Scores, samples: list[Sample], rng: Rng
) -> Stream:
    """Add a batch's scores to the recent ones, and forget what is no longer needed.

    A row has its logs from before the base learnt from its batch, and also from after
    that if it was dropped.
    """
    is_seen = np.isin(before.rows, np.concatenate([each.rows for each in samples]))
    recent = {
        "batch": np.full(len(is_seen), stream.n_batches),
        "codes": before.codes,
        "weights": before.weights,
        "before": before.logs,
        "after": np.where(is_seen[:, None], before.logs, after.logs),
    }
    if older := stream.recent:
        recent = {key: np.concatenate([older[key], new]) for key, new in recent.items()}
    is_event = recent["codes"] != stream.totals.argmax()
    oldest = recent["batch"][is_event][: -ENOUGH_EVENTS + 1][-1:]
    is_kept = recent["batch"] >= oldest.max(initial=0)
    if len(others := np.flatnonzero(is_kept & ~is_event)) > MANY_ROWS / 2:
        chances = proportional_chances(recent["weights"][others], SOME_ROWS)
        (drawn,) = draw_by_chance(chances, 1, rng)
        recent["weights"][others[drawn]] /= chances[drawn]
        is_kept[np.delete(others, drawn)] = False
    return replace(stream, recent={key: each[is_kept] for key, each in recent.items()})


def _recent_scores(stream: Stream, model_beta: Floats) -> tuple[Scores, Scores] | None:
    """Return the recent rows as scored before and after, once they hold every class.

    In place of its position, each row has the number of its batch.
    """
    if not (recent := stream.recent):
        return None
    rows = recent["batch"], recent["codes"], recent["weights"]
    zeros = np.zeros(recent["before"].shape)
    rest = zeros + model_beta, zeros
    before, after = (Scores(*rows, recent[key], *rest) for key in ("before", "after"))
    is_usable = (before.totals > 0) | (stream.totals < FEW_ROWS)
    return (before, after) if is_usable.all() and before.is_event.any() else None


def _calibrate(
    last: Calibrator | None,
    has_log_odds: bool,
    totals: Floats,
    recent: tuple[Scores, Scores] | None,
) -> tuple[Calibrator | None, Arguments]:
    """Return the sigmoid that recent batches call for, or the `last`; and why."""
    # After `fit`, a few new events should not overrule what many have shown.
    least = min(FEW_ROWS, (totals.sum() - totals.max()) / 8)
    if recent is None or recent[0].is_event.sum() < least:
        return last, untested("recent batches hold too few events", last)
    (before, after), both = recent, Scores.joined(*recent)
    is_straight = has_log_odds and not both.has_exact_zeros()
    judge = partial(
        choose_calibrator,
        before,
        are_alike=True,
        epsilons=[None] if is_straight else possible_epsilons(both),
        needed_since=EXACT_ZEROS if after.has_exact_zeros() else None,
        most_slope=1,  # earlier models have learnt less, and so may seem more modest
    )
    verdict = judge(after)
    if verdict.calibrator:  # such a base may jump with each batch, so the latest decide
        first = after.rows[~after.is_event][-_LATEST_ROWS:].min()
        latest = after.only(after.is_event | (after.rows >= first))
        sigmoid = judge(latest.weighted_to(after.totals)).calibrator
        verdict = replace(verdict, calibrator=sigmoid or verdict.calibrator)
    return verdict.calibrator, evidence_of(
        verdict,
        before,
        after,
        source="recent batches",
        n_events=float(after.is_event.sum()),
        clusters_of=np.asarray,  # the rows hold the numbers of their batches
    )
