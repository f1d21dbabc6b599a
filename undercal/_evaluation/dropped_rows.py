"""Find a logistic regression's size, by measuring it on the rows that it dropped."""

import time
from dataclasses import replace

import numpy as np
from scipy.stats import entropy

from .._numerics.scores import SOME_ROWS
from .._training.first_fit import first_fit, first_size, row_losses, steered_by
from .._training.trainer import Trainer
from .holdout import Holdout
from .scoring import Fold, score_folds
from .trials import LEAST_OF_AN_ESTIMATE, MAX_RELATIVE_COST, Choice, Record, judge_trial

# Each linear fit has between these multiples of the rows of the one before. A large
# loss often comes from a few dropped rows, which the next draw includes.
_GROWTH = (2, 8)


def size_by_dropped_rows(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
    """Fit a linear model on growing samples, until one has lost little enough.

    Scoring every row costs such a model little. Each draw favours the rows that the fit
    before it got wrong.
    """
    data, counts = trainer.data, trainer.data.counts
    tolerance = trainer.plan.tolerance or 0
    size, start = _GROWTH[0] * first_size(data.whole), time.perf_counter()
    if np.minimum(counts, 2 * size).sum() > MAX_RELATIVE_COST * data.n_rows:
        return Choice(np.inf, "a sample would save too little")
    split, given = holdout.latest_split(), data.population_weights
    train = split.train if split else data.whole
    fitted, trial, optimism = first_fit(trainer, train), None, 0.0
    losses, n_rows = row_losses(fitted, data), len(fitted.samples[0].rows)
    if split:
        # If even the first fit is sound, the final one needs no fold. Its intercept is
        # the whole table's, while that of a fold is of its training rows.
        shares = data.population / data.totals(train.codes)
        predictor = fitted.model.predictor
        fold = Fold(replace(predictor, beta=predictor.beta * shares), split, data)
        scores = score_folds(trainer, holdout, [fold], SOME_ROWS)
        trial = None if judge_trial(scores, fitted, holdout)[1] else scores
        # The part of the skill on training rows that held-out rows do not confirm.
        held_out = scores.loss() / scores.weights.sum()
        optimism = max(held_out - np.average(losses, weights=given), 0)
    record(first_size(train), n_rows, start, np.nan, np.nan)

    budget = MAX_RELATIVE_COST * data.n_rows
    while (n_rows := n_rows + np.minimum(counts, size).sum()) <= budget:
        start, draw = time.perf_counter(), steered_by(fitted, losses, data)
        (sample,) = draw(data.whole, np.minimum(counts, size), 1, trainer.rng)
        (fitted,) = trainer.with_plan(n_draws=1).fit([sample])
        before, losses = losses, row_losses(fitted, data)
        # A fit gains less on the table than on its own sample. Half of that gap is what
        # sampling cost, as in Takeuchi's information criterion. A class that is kept
        # whole adds the same to both sums, so no event is held out.
        own = sample.population_weights(data) @ (losses - before)[sample.rows]
        gap = np.average(losses - before, weights=given) - own / data.population.sum()
        skill = entropy(data.prior) - np.average(losses, weights=given)
        skill = max(skill - optimism, LEAST_OF_AN_ESTIMATE * skill)
        loss = float(abs(gap) / (2 * skill + abs(gap))) if skill > 0 else 1.0
        record(size, len(sample.rows), start, loss, np.nan)
        if loss <= tolerance:
            final = fitted if trainer.plan.n_draws == 1 else None
            return Choice(size, None, loss, trial, final)
        size = int(size * np.clip(loss / tolerance, *_GROWTH))
    return Choice(np.inf, "a sample within the tolerance saves little", trial=trial)
