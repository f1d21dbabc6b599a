"""Sample and train batch by batch, for `partial_fit`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ._checks.self_check import DISCARDED_ROWS, TRAINING_ROWS, times_off
from ._core import evidence
from ._core.draws import Randomness, new_seed
from ._core.evidence import Bias
from ._core.sizes import read_class_beta
from ._data.data import Data, read_row_beta, read_rows
from ._data.labels import among, check_classes, read_labels
from ._data.numbers import check_weights
from ._data.rows import as_indexable
from ._data.types import Arguments, Classes, Estimator, Floats, Shares, Table
from ._model import (
    Model,
    Predictor,
    Stream,
    all_members,
    first_member,
    first_predictor,
    make_member,
    make_model,
)
from ._predict import predict_proba
from ._samplers.evaluation import EvaluationSet, class_limits
from ._samplers.sample import Sample
from ._training.learner import Learner
from ._training.options import Options
from ._training.workers import Progress, Workers
from ._warnings import TURN_OFF, warn
from ._wrapped.arguments import takes_weights
from ._wrapped.base import inspect_batch
from ._wrapped.calls import BadScores
from ._wrapped.rebalancing import describe_rebalancing, rebalancing_settings
from ._wrapped.traits import seeded_copy

# `fit` rounds to whole rows, so its rate can differ from `beta` by this share. A stream
# that continues it keeps that rate, and so needs no weights.
_ROUNDING = 0.05
# The check forgets its tally once that holds this many rows of every class. So many
# show a bias of 1.5; more would let old batches hide a new fault.
_ROWS_TALLIED = 300


def infer_stream(model: Model, prior: Floats) -> Stream:
    """Return the state of a model that was saved in format 1, without any."""
    member = first_member(model)
    n_kept = 0 if member["rows"] is None else len(member["rows"])
    n_rows = n_kept / (prior @ member["rates"])
    totals, majority = prior * n_rows, int(prior.argmax())
    return Stream(totals=totals, usual=majority, n_batches=1, tally=None)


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
    if sample_beta is None:
        return data
    return replace(data, upstream=read_row_beta(sample_beta, n_rows, known))


def learn_batch(
    before: tuple[Model, Stream] | None,
    estimator: Estimator,
    options: Options,
    data: Data,
    params: Arguments,
    randomness: Randomness,
) -> tuple[Model, Stream]:
    """Update the members in place, or make them from `estimator` if there are none."""
    option, classes = _check_streaming(options), data.labels.classes
    totals = data.population
    stream = Stream(totals=totals, usual=data.majority, n_batches=1, tally=None)
    if before:
        model, last = before
        stream = last.copy()
        stream["totals"] = last["totals"] + totals
        stream["n_batches"] += 1
    if not isinstance(option, Mapping):
        option = {classes.tolist()[stream["usual"]]: option}
    beta = read_class_beta(classes, option)

    if before:
        predictor = first_predictor(model)
        if predictor["guide"] or model["calibrator"]:
            raise ValueError(
                "This model was fitted with a pilot or a calibrator, which partial_fit "
                "cannot update. Clone it first, or use fit."
            )
        correction = predictor["correction"]
        bases = [each["estimator"] for each in predictor["members"]]
        if np.allclose(beta, correction, rtol=_ROUNDING, atol=0):
            beta = correction
    else:
        correction = np.ones(len(classes)) if options.correct_in == "fit" else beta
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
    checked, bias = None, None
    if options.self_check:
        limits = class_limits(stream["totals"], DISCARDED_ROWS, TRAINING_ROWS)
        checked = EvaluationSet.draw(data, learner.whole, limits, rng)
    if checked and before and _is_trained(model):
        stream["tally"], bias = _update_tally(stream["tally"], model, checked)

    workers = Workers(progress=Progress(options.verbose))
    for base, sample in zip(bases, samples, strict=True):
        if len(sample.rows):
            workers.fit("member", [learner.next_fit(base, sample)], 1)
    members = [make_member(base, classes, beta, None, data.n_rows) for base in bases]
    predictor = Predictor(members=members, correction=correction, guide=None)
    model = make_model([predictor])

    # The classes' weights in training, over all batches so far.
    mix = stream["totals"] * correction
    rebalances = [] if before else rebalancing_settings(bases[0], mix, mix)
    if rebalances:
        warn(describe_rebalancing(rebalances, "use fit with calibration='auto'"))
    if checked and not rebalances and _is_trained(model):
        # This update may have harmed the model, and there may be no later batch.
        bias = bias or _update_tally(None, model, checked)[1]
        if bias:
            _warn_of_bias(bias, classes)
    return model, stream


def _is_trained(model: Model) -> bool:
    """Tell whether every member has had a row; tiny batches may give it none."""
    return all(hasattr(each["estimator"], "classes_") for each in all_members(model))


def _update_tally(
    tally: Floats | None, model: Model, rows: EvaluationSet
) -> tuple[Floats | None, Bias | None]:
    """Add a batch to the tally of recent ones; return the tally and any bias in it."""
    try:
        with np.errstate(all="ignore"):
            scored = rows.score(partial(predict_proba, model))
    except BadScores:  # some estimators give NaN until they have seen enough rows
        return tally, None
    tally = evidence.tally(scored) + (0 if tally is None else tally)
    bias = evidence.bias_in_total(tally)
    n_rows = tally[-1]
    return None if bias or n_rows.min() >= _ROWS_TALLIED else tally, bias


def _warn_of_bias(bias: Bias, classes: Classes) -> None:
    warn(
        "In the latest batches, probabilities of class "
        f"{classes.tolist()[bias.column]!r} are {times_off(bias.factor)}. The "
        "estimator has not converged yet, its steps are too large, it rebalances the "
        "classes, or the rows have changed. For SGDClassifier, scale the columns and "
        f"set learning_rate='constant' with a small eta0, or average=True. {TURN_OFF}"
    )


def _check_streaming(options: Options) -> Shares:
    """Refuse options that need all rows at once; return beta."""
    if options.beta is None:
        raise ValueError(
            "partial_fit needs beta, the share of majority rows to keep: a ratio or a "
            "tolerance would give each batch another share. Set beta=0.01, say."
        )
    if options.sampler != "uniform" or options.calibration is not None:
        raise ValueError(
            "partial_fit works with sampler='uniform' and calibration=None only, since "
            "a pilot or a calibrator needs all rows at once. Use fit."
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
