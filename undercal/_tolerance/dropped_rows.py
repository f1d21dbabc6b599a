"""Size the sample of a linear model by checking each fit on the rows that it dropped.

Scoring every row costs a linear model little. Each draw favours the rows that the fits
before it got wrong, and the last fit is the model that the user gets. See
docs/methods.md.
"""

import time
from copy import deepcopy
from dataclasses import replace

import numpy as np

from .._calibration.held_out import FIRST_ROWS, Fold, HeldOut, score_folds
from .._data.data import Data, Split
from .._data.types import Floats
from .._samplers.sample import Sample
from .._training.fit import Fitted
from .._training.plan import Plan
from .._training.risks import first_fit, first_size, row_losses, steered_by
from .record import ChosenSize, Record
from .trials import judge

# Each fit has between these multiples of the rows of the one before. A large loss often
# comes from a few dropped rows, which the next draw includes, so the step is limited.
_LEAST_STEP, _MOST_STEP = 2, 8
_BUDGET = 0.6  # the rows of all the fits together, as a share of the table
_LEAST_REAL_SKILL = 0.25  # the least share of the training rows' skill that counts


def check_on_dropped_rows(plan: Plan, tolerance: float, record: Record) -> ChosenSize:
    """Fit on growing samples, until one has lost no more than the tolerance."""
    learner, data, rng = plan.learner, plan.learner.data, plan.randomness.rng
    counts, size = data.labels.counts, _LEAST_STEP * first_size(learner.whole)

    def can_afford(size: int) -> bool:
        spent = sum(row["n_rows"] for row in record.rows)
        return spent + np.minimum(counts, size).sum() <= _BUDGET * data.n_rows

    if not can_afford(2 * size):
        return record.choose_all_rows("a sample would save too little")
    start, whole = time.perf_counter(), learner.whole
    split = next(plan.holdout.usable_splits(), Split(whole, whole))
    fitted = first_fit(learner, split.train, rng, plan.workers)
    losses, sampler = row_losses(fitted, data), None
    optimism, trial = _optimism(losses, split, data), None
    if plan.options.calibration == "auto" and split.train is not split.test:
        # If even the first fit is sound, the final one needs no fold.
        trial = _as_trial(plan, fitted, split)
    seconds = time.perf_counter() - start
    record.add(first_size(split.train), len(fitted.sample.rows), seconds)

    # The last fit is the final model, unless members are to be averaged or calibrated.
    is_final = plan.options.n_estimators == 1 and not plan.fits_every_fold
    while can_afford(size):
        start, sampler = time.perf_counter(), steered_by(fitted, losses, data, sampler)
        (sample,) = sampler.draw(learner.whole, np.minimum(counts, size), 1, rng)
        fit = learner.new_fit(sample, plan.randomness.seeds(1)[0])
        (fitted,) = plan.workers.fit("member", [fit], 1)
        before, losses = losses, row_losses(fitted, data)
        record.add(size, len(sample.rows), time.perf_counter() - start)

        in_training = _skill(losses, data)
        skill = max(in_training - optimism, _LEAST_REAL_SKILL * in_training)
        by_sampling = abs(_generalisation_loss(losses - before, sample, data)) / 2
        cost = by_sampling + fitted.unsaved_loss
        loss = cost / (skill + cost) if skill > 0 else 1.0
        record.set_loss(size, loss)
        if loss <= tolerance:
            if is_final:
                plan.record_log_odds([fitted])
            chosen = record.choose(size, loss, fitted if is_final else None)
            return replace(chosen, trial=trial)
        size = int(size * np.clip(loss / tolerance, _LEAST_STEP, _MOST_STEP))
    chosen = record.choose_all_rows("a sample within the tolerance would save little")
    return replace(chosen, trial=trial)


def _as_trial(plan: Plan, fitted: Fitted, split: Split) -> HeldOut | None:
    """Return the first fit's held-out scores, unless they show overconfidence."""
    # Its intercept is the whole table's, and a fold's is that of its training rows.
    data = plan.learner.data
    predictor = fitted.predictor | {"correction": 1 / data.share_in(split.train)}
    # Its draws must not move the sample, or a test would change a sound model.
    plan = replace(plan, randomness=deepcopy(plan.randomness))
    held_out = score_folds(plan, [Fold(predictor, split, data)], FIRST_ROWS)
    return None if judge(held_out.scores, fitted)[1] else held_out


def _generalisation_loss(changes: Floats, sample: Sample, data: Data) -> float:
    """Return by how much less a fit has gained on the table than on its own sample.

    `changes` are the rows' changes in log loss since the fit that steered the draw.
    Half of the result is what sampling cost, as in Takeuchi's information criterion.
    A class that is kept whole adds the same to both sums, so no event is held out.
    """
    given = data.population_weights
    weights = sample.population_weights(given, data.labels.codes)
    on_sample = weights @ changes[sample.rows] / data.population.sum()
    return float(np.average(changes, weights=given) - on_sample)


def _skill(losses: Floats, data: Data) -> float:
    null_loss = -data.prior @ np.log(data.prior)
    return float(null_loss - np.average(losses, weights=data.population_weights))


def _optimism(losses: Floats, split: Split, data: Data) -> float:
    """Return the skill on training rows that held-out events do not confirm."""
    rare, given = data.rare, data.population_weights
    means = []
    for subset in (split.train, split.test):
        rows = np.flatnonzero(subset.codes == rare)
        weights = None if given is None else given[rows] + 1e-300
        means.append(np.average(losses[rows], weights=weights))
    return float(data.prior[rare] * max(means[1] - means[0], 0))
