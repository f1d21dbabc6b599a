"""Find the size of the sample by trial fits on growing samples.

Two fits on different draws disagree by about the sum of what each loses, and that falls
with the size in a known way. See docs/methods.md.

A cost is a share of the time of one fit on all rows. Costs come from row counts and
never from a clock, so that a seed repeats the choice.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from .._data import Floats, Ints
from .._data.labels import event_class
from .._data.table import Split
from .._numerics.calibrators import (
    calibrated,
    fit_sigmoid,
    gains_clearly,
    possible_epsilons,
)
from .._numerics.draws import draw_where, new_seed
from .._numerics.intervals import cluster_inflation
from .._numerics.scores import SOME_ROWS, Scores
from .._numerics.verdict import LEAST_SHARE_IN_A_TRIAL
from .._training.first_fit import SMALLEST_FIT
from .._training.guided import MOST_TRAINING_EVENTS
from .._training.job import Fitted
from .._training.trainer import Trainer
from .._warnings import quiet_libraries
from .holdout import Holdout
from .scoring import Fold, score_fold, score_folds

# The final sample has at least this share of the table, up to this number of rows. Less
# would save next to no time, and could miss a small risky segment.
_CHEAP_SHARE, SMALL_SAMPLE = 0.015, 4000
_STEP = 4  # from one trial to the next; smaller steps show less on held-out events
_REACH = 6  # the loss curve is trusted up to this many times the last trial's size
_BUDGET = 0.25  # what all trials may cost; it is wasted if all rows are chosen
# A sample that costs more than this saves too little to give up any skill.
MAX_RELATIVE_COST = 0.6
# The largest learning rate of a trial's proxy model, and its fewest trees. Larger steps
# would be quicker, but would be noisier than the model that the proxy represents.
_PROXY_RATE, _PROXY_TREES = 0.2, 25
# How fast the loss falls with the size. In theory the power is 1, but rare regions of
# the features fill up late, above all for trees on a uniform draw. By level, most of
# the loss is from levels without a majority row, which soon get one.
_POWER, _SLOW_POWER, _POWER_BY_LEVEL = 0.85, 0.7, 1.2
LEAST_OF_AN_ESTIMATE = 0.25  # a noisy correction leaves at least this share of it
# A trial is overconfident if a sigmoid adds this share of its skill. It has fewer rows
# than the final fit, so even a sound base gains a little.
_SUSPECT_GAIN = 0.05


class Choice(NamedTuple):
    """The outcome of a search for the size."""

    size: float  # infinite for all rows
    reason: str | None = None  # why it was not chosen by its loss
    loss: float = np.nan  # as a share of the skill
    trial: Scores | None = None  # the scores of one that shows the base to be sound
    fitted: Fitted | None = None  # the final model, if the search has made it
    tried: tuple[tuple[float, ...], ...] = ()  # a row of `trials_` for each fit
    error: BaseException | None = None  # of the estimator, in a trial
    overfits: bool = False  # the base does, so its size is set by rule


# It records a fit: its size and rows, when it began, its loss, and its held-out D².
Record = Callable[[float, int, float, float, float], None]


def size_by_trials(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
    """Try growing sizes until one can be chosen, or the budget is spent."""
    data, adapter = trainer.data, trainer.base.adapter
    tolerance = trainer.plan.tolerance or 0
    train, test = next(holdout.usable_splits())
    n_events = most = train.counts[data.rare]
    # It takes all the events to tell which levels matter.
    if trainer.plan.draw != "level":
        most = np.clip(data.n_rows // 100, SMALLEST_FIT, MOST_TRAINING_EVENTS)
    surplus = draw_where(train.codes == data.rare, max(n_events - most, 0), trainer.rng)
    train, size = train.without(surplus), int(max(min(n_events, most), SMALLEST_FIT))
    settings, speedup, overhead = {}, 1.0, adapter.overhead_rows()
    if schedule := adapter.schedule():
        rate = min(_PROXY_RATE, schedule.length / _PROXY_TREES)
        if rate >= 1.5 * schedule.rate:  # or a trial may as well be the base itself
            settings = trainer.base.proxy_settings(rate)
            speedup = rate / schedule.rate if settings else 1.0

    def cost(size: float, counts: Ints = data.counts) -> float:
        return (np.minimum(counts, size).sum() + overhead) / (data.n_rows + overhead)

    spent = (cost(size, train.counts) + cost(_STEP * size, train.counts)) / speedup
    if (
        spent > _BUDGET
        or max(cost(3 * data.n_events), cost(_STEP * size)) > MAX_RELATIVE_COST
    ):
        return Choice(np.inf, "a sample would save too little to pay for trials")
    is_penalised = adapter.family == "booster" and not adapter.has_unbounded_steps
    suspect = LEAST_SHARE_IN_A_TRIAL if settings and is_penalised else _SUSPECT_GAIN
    power = _SLOW_POWER if adapter.can_overfit else _POWER
    power = {"pilot": _POWER, "level": _POWER_BY_LEVEL}.get(trainer.plan.draw, power)
    # Trials share a bias that fades only with the size, so cheap rows are all taken.
    cheap = min(_CHEAP_SHARE * data.n_rows, SMALL_SAMPLE)
    smallest, n_rows = max(data.n_events, overhead, cheap), data.counts.max()

    done: list[tuple[float, Scores]] = []  # each trial's place on the curve, and scores
    quick = replace(trainer, base=trainer.base.silenced().with_settings(settings))
    trials = _trials(quick, holdout, Split(train, test), size)
    for size, fitted, held_out, start in trials:
        scores, is_overconfident = judge_trial(held_out, fitted, holdout, suspect)
        done.append(((1 / size - 1 / n_rows) ** power, scores))
        loss = _loss(done, data.prior, adapter.can_overfit) if done[1:] else np.nan
        record(size, len(fitted.samples[0].rows), start, loss, scores.d2())
        if len(done) == 1:
            continue
        # A regularised booster is overconfident on a small sample too, and more rows
        # cure that better than a calibration does.
        if is_overconfident and not (len(done) == 2 and is_penalised):
            return Choice(size, "the trials overfit", overfits=True)
        scale = max(loss / done[-1][0], 1e-12)
        needed = np.ceil(1 / ((tolerance / scale) ** (1 / power) + 1 / n_rows))
        needed = int(max(needed, smallest))
        spent += cost(_STEP * size, train.counts) / speedup
        is_last = spent > _BUDGET or cost(_STEP * size) > MAX_RELATIVE_COST
        is_near = needed <= max(_REACH * size, smallest)
        if cost(needed) <= MAX_RELATIVE_COST and (is_last or is_near):
            loss = scale * max(1 / needed - 1 / n_rows, 0) ** power
            is_safe = needed <= trainer.base.largest_safe_ratio * data.n_events
            is_sound = is_safe and not is_overconfident
            return Choice(needed, None, loss, held_out if is_sound else None)
        if is_last:
            break
    return Choice(np.inf, "a sample within the tolerance saves little")


def _trials(
    trainer: Trainer, holdout: Holdout, split: Split, size: int
) -> Iterator[tuple[int, Fitted, Scores, float]]:
    """Yield growing sizes, each with its fit, its scores and the time that it began."""
    data, counts, first = trainer.data, split.train.counts, None
    # All trials share a seed, or the base's own randomness would count as loss.
    seed, trainer = new_seed(trainer.rng), trainer.with_plan(n_draws=1, is_seeded=True)
    while True:
        start, role = time.perf_counter(), f"trial at {ratio_in_words(size, counts)}"
        samples = trainer.draw(split.train, np.minimum(counts, size))
        with quiet_libraries():  # the final fit will repeat any warning that matters
            seeded = replace(trainer, rng=np.random.default_rng(seed))
            (fitted,) = seeded.fit(samples, role=role)
            fold = Fold(fitted.model.predictor, split, data)
            if first:  # the same rows, so that the trials can be compared
                scores = score_fold(fold, first.rows, first.weights)
            else:
                # Nearly separable classes meet in a few rows. It takes many to find
                # those, and few to keep them.
                scores = score_folds(trainer, holdout, [fold], SOME_ROWS)
                scores = first = scores.thinned(SOME_ROWS)
        yield size, fitted, scores.weighted_to(data.population), start
        size *= _STEP


def judge_trial(
    scores: Scores, fitted: Fitted, holdout: Holdout, gain: float = _SUSPECT_GAIN
) -> tuple[Scores, bool]:
    """Return a small fit's scores as log-odds, and whether it is overconfident."""
    some, has_margins = scores.thinned(), fitted.model.member.has_margins_only
    line = fit_sigmoid(some, None if has_margins else possible_epsilons(scores)[-1])
    if has_margins:  # only the sigmoid turns them into probabilities
        return calibrated(scores, line), False
    after, clusters = calibrated(scores, line), holdout.clusters_of(scores.rows)
    noise = max(after.weight_inflation(), cluster_inflation(after, clusters))
    return scores, gains_clearly(some, calibrated(some, line), noise, gain)


def _loss(done: list[tuple[float, Scores]], prior: Floats, is_noisy: bool) -> float:
    """Return the share of the skill that the last trial loses by its draw."""
    *earlier, (larger, before), (smaller, last) = done
    latest = _disagreement(before, last)
    loss = latest * smaller / (larger + smaller)
    if earlier and is_noisy:
        # Trees differ between any two fits, even on all rows, and that is no loss. It
        # is the same in every pair of trials, so it cancels in the difference of two.
        fall = _disagreement(earlier[-1][1], before) - latest
        rest = fall * smaller / (earlier[-1][0] - smaller)
        loss = np.clip(rest, LEAST_OF_AN_ESTIMATE * loss, loss)
    # Where the signal is weak, noise inflates the skill that the probabilities claim.
    # But a few held-out events can show far less by chance.
    claimed = np.average(rel_entr(last.proba, prior).sum(axis=1), weights=last.weights)
    skill = np.clip(last.skill(prior) + loss, LEAST_OF_AN_ESTIMATE * claimed, claimed)
    has_learnt = skill > 1e-9 * prior.min()  # if not, more rows may help
    return float(min(loss / skill, 1)) if has_learnt else 1.0


def _disagreement(first: Scores, second: Scores) -> float:
    """Return the log loss that one model would add, if the other were true.

    This is their divergence to second order, which stays finite for exact zeros.
    """
    gaps = (first.proba - second.proba) ** 2 / (first.proba + second.proba + 1e-300)
    return float(np.average(gaps.sum(axis=1), weights=first.weights))


def ratio_in_words(size: float, counts: Ints) -> str:
    """Put a size into words, as events to rows of another class."""
    return f"1:{size / counts[event_class(counts)]:,.1f}".removesuffix(".0")
