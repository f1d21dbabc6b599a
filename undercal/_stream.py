"""Sample, train and calibrate batch by batch, for `partial_fit`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ._calibration.check import warn_if_far_off
from ._calibration.held_out import ENOUGH_EVENTS, FIRST_ROWS, MOST_EVENTS, score_rows
from ._core.draws import Randomness, draw_in_proportion, new_seed
from ._core.line import choose_line, possible_epsilons, predicted
from ._core.scores import Scores
from ._core.sizes import read_class_beta
from ._data.data import Data, read_row_beta, read_rows, refuse_rebalancing_weights
from ._data.labels import FEW_ROWS, among, check_classes, read_labels
from ._data.numbers import check_weights
from ._data.rows import as_indexable
from ._data.types import Arguments, Classes, Estimator, Floats, Shares, Table
from ._model import (
    Model,
    Predictor,
    Stream,
    first_member,
    first_predictor,
    make_member,
    make_model,
)
from ._predict import gives_log_odds
from ._report import describe_calibration
from ._samplers.evaluation import EvaluationSet, class_limits
from ._samplers.sample import Sample
from ._training.learner import Learner
from ._training.options import Options
from ._training.workers import Progress, Workers
from ._warnings import quiet_libraries, warn
from ._wrapped.adapter import adapter_for
from ._wrapped.arguments import takes_weights
from ._wrapped.base import inspect_batch
from ._wrapped.calls import BadScores
from ._wrapped.rebalancing import describe_rebalancing, rebalancing_settings
from ._wrapped.traits import fresh_copy, seeded_copy

# `fit` rounds to whole rows, so its rate can differ from `beta` by this share. A stream
# that continues it keeps that rate, and so needs no weights.
_ROUNDING = 0.05
_MOST_RECENT_ROWS = 10_000  # of the majority class, whose scores are saved with a model
_LATEST_ROWS = 400  # of them set the level of a calibration


def infer_stream(model: Model, prior: Floats) -> Stream:
    """Return the state of a model that was saved in format 1, without any."""
    member = first_member(model)
    n_kept = 0 if member["rows"] is None else len(member["rows"])
    n_rows = n_kept / (prior @ member["rates"])
    totals, majority = prior * n_rows, int(prior.argmax())
    return Stream(totals=totals, usual=majority, n_batches=1, recent=None)


def read_batch(
    X: Table,
    y: Table,
    classes: ArrayLike | None,
    known: Classes | None,
    params: Arguments,
    sample_beta: ArrayLike | None,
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
    X = as_indexable(X)
    labels = among(read_rows(X, y), known, "The batch")
    n_rows, weights = len(labels.codes), params.get("sample_weight")
    data = Data(X, labels, None if weights is None else check_weights(weights, n_rows))
    if sample_beta is not None:
        data = replace(data, upstream=read_row_beta(sample_beta, n_rows, known))
    if data.population.all():
        refuse_rebalancing_weights(data)
    return data


def learn_batch(
    before: tuple[Model, Stream] | None,
    estimator: Estimator,
    options: Options,
    data: Data,
    params: Arguments,
    randomness: Randomness,
) -> tuple[Model, Stream, Arguments]:
    """Update the members in place, or make them from `estimator` if there are none.

    The last result is any new evidence for the report.
    """
    option, classes = _check_streaming(options), data.labels.classes
    stream = Stream(
        totals=data.population, usual=data.majority, n_batches=1, recent=None
    )
    if before:
        stream = before[1].copy()
        stream["totals"] = stream["totals"] + data.population
        stream["n_batches"] += 1
    if not isinstance(option, Mapping):
        option = {classes.tolist()[stream["usual"]]: option}
    beta = read_class_beta(classes, option)

    if before:
        predictor = first_predictor(before[0])
        if predictor["guide"] or before[0]["calibrator"]:
            raise ValueError(
                "This model was fitted with a pilot or a named calibration, which "
                "partial_fit cannot update. Clone it first, or use fit."
            )
        correction = predictor["correction"]
        bases = [each["estimator"] for each in predictor["members"]]
        if np.allclose(beta, correction, rtol=_ROUNDING, atol=0):
            beta = correction
    else:
        correction = np.ones(len(classes)) if options.correct_in == "fit" else beta
        if options.calibration:
            estimator = (
                inspect_batch(estimator, {}, data).without_class_weights().estimator
            )
        seeds = randomness.seeds(options.n_estimators)
        bases = [seeded_copy(estimator, seed) for seed in seeds]

    changes_weights = data.upstream is not None or (beta != correction).any()
    if changes_weights and not takes_weights(estimator, "partial_fit"):
        raise ValueError(
            "correct_in='fit', sample_beta and a change of beta each need weights, and "
            f"{type(estimator).__name__}.partial_fit takes no sample_weight."
        )
    learner = Learner(inspect_batch(bases[0], params, data), data)
    rng = np.random.default_rng([new_seed(randomness.rng), stream["n_batches"]])
    samples = [_draw(learner, beta, correction, rng) for _ in bases]
    held_out = None
    if options.calibration or options.self_check:
        held_out = _score_before_learning(learner, bases, samples, beta, stream, rng)

    predictor = _learn(learner, bases, samples, beta, Progress(options.verbose))
    model = make_model([predictor])
    if held_out:
        _remember(stream, predictor, samples, *held_out, rng)
    if options.calibration:
        model["line"] = before and before[0]["line"]
        # Tiny batches change little, so several of them share the work.
        is_due = (stream["n_batches"] - 1) % -(-_LATEST_ROWS // data.n_rows) == 0
        evidence = _calibrate(model, stream) if is_due else {}
        model["calibration"] = "sigmoid" if model["line"] else None
        return model, stream, evidence

    mix = stream["totals"] * correction  # the classes' weights in training so far
    advice, recent = "set calibration='auto'", _recent_scores(stream, correction)
    if not before and (settings := rebalancing_settings(bases[0], mix, mix)):
        warn(describe_rebalancing(settings, advice))
    elif held_out and recent and recent[1].is_event.sum() >= 2 * FEW_ROWS:
        warn_if_far_off(predicted(recent[1]), advice)
    return model, stream, describe_calibration("calibration is None")


def _learn(
    learner: Learner,
    bases: list[Estimator],
    samples: list[Sample],
    beta: Floats,
    progress: Progress,
) -> Predictor:
    """Train each base further on its sample. Tiny batches may give it no row."""
    data = learner.data
    for base, sample in zip(bases, samples, strict=True):
        if len(sample.rows):
            Workers(1, progress).fit("member", [learner.next_fit(base, sample)], 1)
    return _as_predictor(bases, beta, samples[0].beta, data)


def _as_predictor(
    bases: list[Estimator], beta: Floats, correction: Floats, data: Data
) -> Predictor:
    classes = data.labels.classes
    members = [make_member(base, classes, beta, None, data.n_rows) for base in bases]
    if len(bases) == 1 and _is_trained(bases) and adapter_for(bases[0]).is_logistic():
        members[0]["log_odds"] = gives_log_odds(members[0], data.X, strict=False)
    return Predictor(members=members, correction=correction, guide=None)


def _is_trained(bases: list[Estimator]) -> bool:
    return all(hasattr(base, "classes_") for base in bases)


def _score_before_learning(
    learner: Learner,
    bases: list[Estimator],
    samples: list[Sample],
    beta: Floats,
    stream: Stream,
    rng: np.random.Generator,
) -> tuple[EvaluationSet, Scores] | None:
    """Score some rows of the batch by a model that has not seen them."""
    data, subset = learner.data, learner.whole
    if _is_trained(bases):
        predictor = _as_predictor(bases, beta, samples[0].beta, data)
    else:  # copies learn from one half of the first batch, and score the other
        is_learnt, copies = rng.random(data.n_rows) < 0.5, fresh_copy(bases)
        halves = [each.take(is_learnt[each.rows]) for each in samples]
        with quiet_libraries():
            predictor = _learn(learner, copies, halves, beta, Progress())
        subset = subset.without(is_learnt)
    limits = class_limits(stream["totals"], FIRST_ROWS, MOST_EVENTS)
    rows = EvaluationSet.draw(data, subset, limits, rng)
    scores = _try_to_score(predictor, rows)
    return (rows, scores.weighted_to(data.population)) if scores else None


def _try_to_score(predictor: Predictor, rows: EvaluationSet) -> Scores | None:
    bases = [each["estimator"] for each in predictor["members"]]
    if len(rows.rows) and _is_trained(bases):
        # Some estimators give NaN until they have seen enough rows.
        with suppress(BadScores), np.errstate(all="ignore"):
            return score_rows(predictor, rows, None)
    return None


def _remember(
    stream: Stream,
    predictor: Predictor,
    samples: list[Sample],
    rows: EvaluationSet,
    before: Scores,
    rng: np.random.Generator,
) -> None:
    """Add a batch's scores to the recent ones, and forget what is no longer needed.

    A row has its logs from before the base learnt from its batch, and also from after
    that if it was dropped.
    """
    is_seen = np.isin(rows.rows, np.concatenate([each.rows for each in samples]))
    after = _try_to_score(predictor, rows) or before
    recent = {
        "batch": np.full(len(is_seen), stream["n_batches"]),
        "codes": before.codes,
        "weights": before.weights,
        "before": before.logs,
        "after": np.where(is_seen[:, None], before.logs, after.logs),
    }
    if older := stream["recent"]:
        recent = {key: np.concatenate([older[key], new]) for key, new in recent.items()}
    is_event = recent["codes"] != stream["totals"].argmax()
    oldest = recent["batch"][is_event][: -ENOUGH_EVENTS + 1][-1:]
    is_kept = recent["batch"] >= oldest.max(initial=0)
    if len(others := np.flatnonzero(is_kept & ~is_event)) > _MOST_RECENT_ROWS:
        weights = recent["weights"]
        (drawn,), chances = draw_in_proportion(weights[others], FIRST_ROWS, 1, rng)
        weights[others[drawn]] /= chances[drawn]
        is_kept[np.delete(others, drawn)] = False
    stream["recent"] = {key: values[is_kept] for key, values in recent.items()}


def _recent_scores(stream: Stream, correction: Floats) -> tuple[Scores, Scores] | None:
    """Return the recent rows as scored before and after, once they hold every class."""
    if not (recent := stream["recent"]):
        return None
    shape = recent["before"].shape
    rest = np.broadcast_to(correction, shape), np.zeros(shape)
    before, after = (
        Scores(recent["codes"], recent["weights"], recent[key], *rest)
        for key in ("before", "after")
    )
    is_stray = stream["totals"] < FEW_ROWS
    is_usable = (before.totals > 0) | is_stray
    return (before, after) if is_usable.all() and before.is_event.any() else None


def _calibrate(model: Model, stream: Stream) -> Arguments:
    """Set the model's line from the recent batches; return the evidence."""
    predictor, totals = first_predictor(model), stream["totals"]
    recent = _recent_scores(stream, predictor["correction"])
    # After `fit`, a few new events should not overrule what many have shown.
    least = min(FEW_ROWS, (totals.sum() - totals.max()) / 8)
    if recent is None or recent[0].is_event.sum() < least:
        return describe_calibration("recent batches hold too few events", model["line"])
    both = Scores.joined(*recent)
    is_straight = first_member(model)["log_odds"] and not both.has_certainty()
    judge = partial(
        choose_line,
        recent[0],
        are_alike=True,
        epsilons=[None] if is_straight else possible_epsilons(both),
        most_slope=1,  # earlier models have learnt less, and so may seem more modest
    )
    line, reason = judge(recent[1])
    if line and stream["recent"]:
        # A base that needs a line may jump with each batch, so the latest rows decide.
        batch, is_event = stream["recent"]["batch"], recent[1].is_event
        first = batch[~is_event][-_LATEST_ROWS:].min()
        latest = recent[1].only(is_event | (batch >= first))
        line = judge(latest.weighted_to(recent[1].totals)).line or line
    model["line"] = line
    before, after = predicted(recent[1]), predicted(recent[1], model["line"])
    return describe_calibration(reason, model["line"], "recent batches", before, after)


def _check_streaming(options: Options) -> Shares:
    """Refuse options that need all rows at once; return beta."""
    if options.beta is None:
        raise ValueError(
            "partial_fit needs beta, the share of majority rows to keep: a ratio or a "
            "tolerance would give each batch another share. Set beta=0.01, say."
        )
    if options.sampler != "uniform" or options.calibration not in ("auto", None):
        raise ValueError(
            "partial_fit works only with sampler='uniform', and with "
            "calibration='auto' or None, since a pilot or a named calibration needs "
            "all rows at once. Use fit."
        )
    return options.beta


def _draw(
    learner: Learner, beta: Floats, correction: Floats, rng: np.random.Generator
) -> Sample:
    """Draw at `beta`, and weight the rows as if they were drawn at `correction`."""
    labels = learner.data.labels
    # Rounding at random keeps the rate exact, however small the batch is.
    sizes = np.floor(labels.counts * beta + rng.random()).astype(np.intp)
    sizes = np.minimum(sizes, labels.counts)
    (drawn,) = learner.uniform.draw(learner.whole, sizes, 1, rng)
    factors = drawn.weights(None) * (correction / beta)[labels.codes[drawn.rows]]
    return Sample(drawn.rows, correction, weight_factors=factors)
