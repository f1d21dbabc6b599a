"""Find the smallest sample whose loss of skill is within a tolerance.

A base that overfits gets a fixed ratio. A logistic regression is checked on the rows
that it dropped. Any other base goes through trials: two fits on different draws
disagree by about the sum of what each loses, and that falls with the size in a known
way. See docs/methods.md.

A size is the most rows to keep of any class, and a cost is a share of the time of one
fit on all rows. Costs come from row counts and never from a clock, so that a seed
repeats the choice.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr
from scipy.stats import entropy

from .._data import Arguments, Floats, Ints
from .._data.labels import FEW_ROWS, event_class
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
from .._training.first_fit import (
    SMALLEST_FIT,
    first_fit,
    first_size,
    row_losses,
    steered_by,
)
from .._training.guided import MOST_TRAINING_EVENTS
from .._training.job import Fitted
from .._training.trainer import Trainer
from .._warnings import quiet_libraries, warn
from .._wrapped.adapter import Adapter
from .._wrapped.calls import Attempt
from .._wrapped.transformers import hidden_transformers
from .forests import can_share_trees
from .holdout import Holdout
from .scoring import Fold, score_fold, score_folds

# The final sample has at least this share of the table, up to this number of rows. Less
# would save next to no time, and could miss a small risky segment.
_CHEAP_SHARE, _SMALL_SAMPLE = 0.015, 4000
_STEP = 4  # from one trial to the next; smaller steps show less on held-out events
_REACH = 6  # the loss curve is trusted up to this many times the last trial's size
_BUDGET = 0.25  # what all trials may cost; it is wasted if all rows are chosen
# A sample that costs more than this saves too little to give up any skill.
_MAX_RELATIVE_COST = 0.6
# The largest learning rate of a trial's proxy model, and its fewest trees. Larger steps
# would be quicker, but would be noisier than the model that the proxy represents.
_PROXY_RATE, _PROXY_TREES = 0.2, 25
# How fast the loss falls with the size. In theory the power is 1, but rare regions of
# the features fill up late, above all for trees on a uniform draw. By level, most of
# the loss is from levels without a majority row, which soon get one.
_POWER, _SLOW_POWER, _POWER_BY_LEVEL = 0.85, 0.7, 1.2
_LEAST_SHARE = 0.25  # a noisy correction leaves at least this share of an estimate
# A trial is overconfident if a sigmoid adds this share of its skill. It has fewer rows
# than the final fit, so even a sound base gains a little.
_SUSPECT_GAIN = 0.05
# A tolerance that only all rows meet. Unlike 0, it allows a calibration.
NEGLIGIBLE = 1e-9
# Trials are a poor guide for a base that overfits. At the usual tolerance it gets this
# share of the table, within these numbers of majority rows for each event.
_USUAL_TOLERANCE, _LARGE_SHARE, _RATIOS = 0.02, 0.15, (2, 6)
_LARGEST_RATIO = 20  # with few events, it takes more to fill a small sample
_LARGEST_STEP = 2  # in log-odds; the default rate of 0.1 reaches it at that ratio
# Each linear fit has between these multiples of the rows of the one before. A large
# loss often comes from a few dropped rows, which the next draw includes.
_STEPS = (2, 8)
_KEYS = "n_rows", "beta", "sampling_loss", "held_out_d2", "fit_time"


class Choice(NamedTuple):
    """The outcome of a search for the size."""

    size: float  # infinite for all rows
    reason: str | None = None  # why it was not chosen by its loss
    loss: float = np.nan  # as a share of the skill
    trial: Scores | None = None  # the scores of one that shows the base to be sound
    fitted: Fitted | None = None  # the final model, if the search has made it
    tried: tuple[tuple[float, ...], ...] = ()  # a row of `trials_` for each fit
    error: BaseException | None = None  # of the estimator, in a trial
    overfits: bool = False  # the size is that for a base which overfits


# It records a fit: its size and rows, when it began, its loss, and its held-out D².
Record = Callable[[float, int, float, float, float], None]


def find_size(
    trainer: Trainer, holdout: Holdout, diverged: Fitted | None = None
) -> Choice:
    """Return the size that meets the tolerance, and tell the user of it.

    If the fit at an earlier choice has `diverged`, the size is set by rule.
    """
    counts, progress = trainer.data.counts, trainer.progress
    earlier = diverged.size_search["trials_"].values() if diverged else ()
    tried = list(zip(*earlier, strict=True))

    def title(size: float) -> str:
        return f"{_ratio(size, counts)} ({int(np.minimum(counts, size).sum()):,} rows)"

    def record(size: float, n_rows: int, start: float, loss: float, d2: float) -> None:
        seconds = time.perf_counter() - start
        tried.append((n_rows, size / counts.max(), loss, d2, seconds))
        if loss > 0:
            progress.log(f"{title(size)} loses about {loss:.1%} of the skill")

    # Sampling may cause an error. If it is not the cause, all rows raise it too.
    choice = Choice(np.inf, "a trial failed")
    with Attempt() as attempt:
        if diverged:
            choice = _size_by_rule(trainer, holdout, "that fit diverged")
        else:
            choice = _choose(trainer, holdout, record)
    size, reason, loss, *_ = choice
    if size >= counts.max():
        loss, reason = 0.0, reason if size == np.inf else "a sample saves little"
        progress.announce(f"chose all {counts.sum():,} rows, since {reason}")
    elif reason:
        progress.announce(f"chose {title(size)} by rule, since {reason}")
    else:
        progress.announce(f"chose {title(size)}, which loses {loss:.1%} of the skill")
    return choice._replace(
        reason=reason, loss=loss, tried=tuple(tried), error=attempt.error
    )


def describe_search(
    choice: Choice, fitted: Fitted, majority: int, seconds: float
) -> Arguments:
    """Return `sampling_loss_` and `trials_`, once the final fit has succeeded."""
    if choice.error:
        warn(
            f"A trial fit on a sample failed with {choice.error!r:.300}\nThe "
            "estimator was trained on all rows instead, which saves no time. Mend that "
            "error, or set tolerance=0 to skip the trials."
        )
    tried, sample = list(choice.tried), fitted.samples[0]
    if choice.fitted is None or choice.fitted.samples is not fitted.samples:
        tried.append(
            (len(sample.rows), sample.beta[majority], choice.loss, np.nan, seconds)
        )
    table = dict(zip(_KEYS, map(np.array, zip(*tried, strict=True)), strict=True))
    return {"sampling_loss_": choice.loss, "trials_": table}


def _reason_for_all_rows(trainer: Trainer) -> str | None:
    """Say why no sample can stand in for all rows, if none can."""
    if (trainer.plan.tolerance or 0) <= NEGLIGIBLE:
        return "the tolerance allows no loss"
    if names := trainer.base.needs_all_rows():
        return f"{names[0]} means something else on a sample"
    if names := hidden_transformers(trainer.base.estimator):
        return f"a wrapper keeps {names[0]} from seeing them all"
    return None


def _choose(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
    data, base, tolerance = trainer.data, trainer.base, trainer.plan.tolerance or 0.0
    if reason := _reason_for_all_rows(trainer):
        return Choice(np.inf, reason)
    if trainer.plan.draw == "risk":
        return _size_by_dropped_rows(trainer, holdout, record)
    if base.is_overconfident:
        return _size_by_rule(trainer, holdout, "such settings overfit")
    if data.n_events < FEW_ROWS:  # held-out events could not tell trials apart
        size = int(_SMALL_SAMPLE * _USUAL_TOLERANCE / tolerance)
        return Choice(size, "the events are too few")
    return _size_by_trials(trainer, holdout, record)


def _size_by_rule(
    trainer: Trainer, holdout: Holdout, reason: str, least: float = 0
) -> Choice:
    """Return the size for a base that overfits, which trials cannot find."""
    # Without a calibration, only all rows are known to be like all rows.
    if trainer.plan.calibration is None:
        return Choice(np.inf, f"{reason}, and calibration is None")
    n_events, adapter = trainer.data.n_events, trainer.base.adapter
    growth = np.sqrt(_USUAL_TOLERANCE / (trainer.plan.tolerance or NEGLIGIBLE))
    size = np.clip(_LARGE_SHARE * trainer.data.n_rows, *np.multiply(_RATIOS, n_events))
    size = max(size, min(_SMALL_SAMPLE, _LARGEST_RATIO * n_events)) * growth
    size /= 2 if can_share_trees(trainer, holdout) else 1  # it sees several draws
    size = min(max(size, least), _largest_safe_size(adapter, n_events) * growth)
    return Choice(int(max(size, n_events)), reason, overfits=True)


def _largest_safe_size(adapter: Adapter, n_events: int) -> float:
    """Return the size beyond which a booster may overshoot.

    Without a penalty, a leaf of events takes a step of about the learning rate times
    the majority rows for each event.
    """
    schedule = adapter.has_unbounded_steps and adapter.schedule()
    return _LARGEST_STEP / schedule.rate * n_events if schedule else np.inf


def has_diverged(trainer: Trainer, choice: Choice, fitted: Fitted) -> bool:
    """Tell whether a booster has overshot, which no calibration mends."""
    base, held_out = trainer.base, fitted.evidence["held_out"]
    is_free = not (choice.overfits or _reason_for_all_rows(trainer))
    if not (is_free and base.adapter.has_unbounded_steps and held_out):
        return False
    return held_out["d2_before"] < 0


def _size_by_dropped_rows(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
    """Fit a linear model on growing samples, until one has lost little enough.

    Scoring every row costs such a model little. Each draw favours the rows that the fit
    before it got wrong.
    """
    data, counts = trainer.data, trainer.data.counts
    tolerance = trainer.plan.tolerance or 0
    size, start = _STEPS[0] * first_size(data.whole), time.perf_counter()
    if np.minimum(counts, 2 * size).sum() > _MAX_RELATIVE_COST * data.n_rows:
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
        trial = None if _judge(scores, fitted, holdout)[1] else scores
        # The part of the skill on training rows that held-out rows do not confirm.
        held_out = scores.loss() / scores.weights.sum()
        optimism = max(held_out - np.average(losses, weights=given), 0)
    record(first_size(train), n_rows, start, np.nan, np.nan)

    while (
        n_rows := n_rows + np.minimum(counts, size).sum()
    ) <= _MAX_RELATIVE_COST * data.n_rows:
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
        skill = max(skill - optimism, _LEAST_SHARE * skill)
        loss = float(abs(gap) / (2 * skill + abs(gap))) if skill > 0 else 1.0
        record(size, len(sample.rows), start, loss, np.nan)
        if loss <= tolerance:
            final = fitted if trainer.plan.n_draws == 1 else None
            return Choice(size, None, loss, trial, final)
        size = int(size * np.clip(loss / tolerance, *_STEPS))
    return Choice(np.inf, "a sample within the tolerance saves little", trial=trial)


def _size_by_trials(trainer: Trainer, holdout: Holdout, record: Record) -> Choice:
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
        or max(cost(3 * data.n_events), cost(_STEP * size)) > _MAX_RELATIVE_COST
    ):
        return Choice(np.inf, "a sample would save too little to pay for trials")
    is_penalised = adapter.family == "booster" and not adapter.has_unbounded_steps
    suspect = LEAST_SHARE_IN_A_TRIAL if settings and is_penalised else _SUSPECT_GAIN
    power = _SLOW_POWER if adapter.can_overfit else _POWER
    power = {"pilot": _POWER, "level": _POWER_BY_LEVEL}.get(trainer.plan.draw, power)
    # Trials share a bias that fades only with the size, so cheap rows are all taken.
    cheap = min(_CHEAP_SHARE * data.n_rows, _SMALL_SAMPLE)
    smallest, n_rows = max(data.n_events, overhead, cheap), data.counts.max()

    done: list[tuple[float, Scores]] = []  # each trial's place on the curve, and scores
    quick = replace(trainer, base=trainer.base.silenced().with_settings(settings))
    trials = _trials(quick, holdout, Split(train, test), size)
    for size, fitted, held_out, start in trials:
        scores, is_overconfident = _judge(held_out, fitted, holdout, suspect)
        done.append(((1 / size - 1 / n_rows) ** power, scores))
        loss = _loss(done, data.prior, adapter.can_overfit) if done[1:] else np.nan
        record(size, len(fitted.samples[0].rows), start, loss, scores.d2())
        if len(done) == 1:
            continue
        # A regularised booster is overconfident on a small sample too, and more rows
        # cure that better than a calibration does.
        if is_overconfident and not (len(done) == 2 and is_penalised):
            return _size_by_rule(trainer, holdout, "the trials overfit", size)
        scale = max(loss / done[-1][0], 1e-12)
        needed = np.ceil(1 / ((tolerance / scale) ** (1 / power) + 1 / n_rows))
        needed = int(max(needed, smallest))
        spent += cost(_STEP * size, train.counts) / speedup
        is_last = spent > _BUDGET or cost(_STEP * size) > _MAX_RELATIVE_COST
        is_near = needed <= max(_REACH * size, smallest)
        if cost(needed) <= _MAX_RELATIVE_COST and (is_last or is_near):
            loss = scale * max(1 / needed - 1 / n_rows, 0) ** power
            is_safe = needed <= _largest_safe_size(adapter, data.n_events)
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
        start, role = time.perf_counter(), f"trial at {_ratio(size, counts)}"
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


def _judge(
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
        loss = np.clip(rest, _LEAST_SHARE * loss, loss)
    # Where the signal is weak, noise inflates the skill that the probabilities claim.
    # But a few held-out events can show far less by chance.
    claimed = np.average(rel_entr(last.proba, prior).sum(axis=1), weights=last.weights)
    skill = np.clip(last.skill(prior) + loss, _LEAST_SHARE * claimed, claimed)
    has_learnt = skill > 1e-9 * prior.min()  # if not, more rows may help
    return float(min(loss / skill, 1)) if has_learnt else 1.0


def _disagreement(first: Scores, second: Scores) -> float:
    """Return the log loss that one model would add, if the other were true.

    This is their divergence to second order, which stays finite for exact zeros.
    """
    gaps = (first.proba - second.proba) ** 2 / (first.proba + second.proba + 1e-300)
    return float(np.average(gaps.sum(axis=1), weights=first.weights))


def _ratio(size: float, counts: Ints) -> str:
    """Put a size into words, as events to rows of another class."""
    return f"1:{size / counts[event_class(counts)]:,.1f}".removesuffix(".0")
