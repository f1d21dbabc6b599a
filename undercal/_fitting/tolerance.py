"""Find the smallest sample whose estimated loss of skill is within a tolerance."""

from dataclasses import dataclass, replace

import numpy as np

from .._core import skill
from .._core.calibrators import calibrate, fit_calibrator
from .._core.correction import to_logs, to_proba
from .._core.evidence import Scored
from .._core.logistic import fit_intercepts
from .._data.labels import rarest
from .._data.rows import spread
from .._data.types import Floats, Ints
from .._sample.evaluation import EvaluationSet, class_limits
from .._sample.sample import Sample, Subset
from .._wrapped.walk import final_step
from .calibration import score_held_out
from .learner import FittedSample, Learner
from .runner import Runner
from .samplers import Samplers

_SMALLEST = 250  # rows of a class; a smaller trial would save nothing and tell little
# How fast the loss falls with the size: in theory 1, but rare regions fill up late.
_POWER = {"guided": 0.85, "uniform": 0.7}
_AIM = 0.85  # of the tolerance, so that one more fit is usually the last
# Trees differ between any two fits, even on all rows, and that part is no loss. It is
# most of the disagreement between large fits, so theirs counts for this share only.
_LATER_SHARE = 0.5
_STEP = 1.5  # the least growth from one trial to the next
# Shares of all rows that the first two trials, and all trials, may take.
_FIRST_BUDGET, _BUDGET = 0.4, 0.7
_MAJORITY_ROWS, _EVENTS, _GROWTH = 2000, 300, 10


@dataclass(frozen=True)
class ChosenSize:
    """The shares of each class to keep, what they cost, and any fit at that size."""

    shares: Floats
    loss: float
    fitted: FittedSample | None

    def rows_for(self, subset: Subset) -> Ints:
        """Return the rows to keep of each class in a subset."""
        return np.clip(np.rint(self.shares * subset.counts), 1, None).astype(np.intp)


def find_size(
    tolerance: float,
    learner: Learner,
    samplers: Samplers,
    runner: Runner,
    calibrated: bool,
) -> ChosenSize:
    """Fit at 1:1 and 1:2, and then at the size that their disagreement calls for."""
    whole, data = learner.whole, learner.data
    counts, seeds = whole.counts, runner.seeds(1)
    quicker = learner.base.as_proxy()
    proxy = replace(learner, base=quicker) if quicker else learner

    def cost(*sizes: int) -> float:
        return sum(np.minimum(counts, size).sum() for size in sizes) / data.n_rows

    def draw(size: int) -> list[Sample]:
        return list(samplers.draw([whole], [np.minimum(counts, size)], 1))

    def fit(size: int, samples: list[Sample], by: Learner) -> FittedSample:
        return by.fit(f"trial at {_ratio(size, counts)}", samples, seeds, runner)[0]

    tried = [max(int(counts.min()), _SMALLEST)]
    size = 2 * tried[0]
    if cost(*tried, size) > _FIRST_BUDGET:
        return _all_rows(counts, runner, "two trials would cost nearly as much")
    second = draw(size)  # the larger draw comes first, so one pool serves both
    first = fit(tried[0], draw(tried[0]), proxy)
    rows, before, is_separable = _choose_rows(first, learner, calibrated, runner.rng)
    power = _POWER["guided" if samplers.pilot else "uniform"]
    curve = skill.LossCurve(int(counts.max()), power)

    while cost(*tried, size) <= _BUDGET:
        is_second = len(tried) == 1
        fitted = (
            fit(size, second, proxy) if is_second else fit(size, draw(size), learner)
        )
        after = _score(fitted, rows, calibrated)
        apart, off_level = skill.compare(before, after, data.prior)
        loss = curve.through(apart, tried[-1], size).at(size)
        if not is_second:
            loss = max(_LATER_SHARE * loss, min(loss, curve.at(size)))
        if size >= _STEP * tried[-1] and _is_rigid(fitted, int(counts.min())):
            gained = skill.improvement(before, after, data.prior)
            loss = max(loss, curve.after_gaining(gained, tried[-1], size))
        if not calibrated:
            overfit = _overfit(fitted, after, learner) if is_separable else 0
            loss = max(loss, off_level, overfit)
        title = f"{_ratio(size, counts)} ({len(fitted.sample.rows):,} rows)"
        verdict = f"loses about {loss:.1%} of the skill"
        if loss <= tolerance and not (is_second and quicker):
            runner.log(f"chose {title}, which {verdict}", announce=True)
            return ChosenSize(fitted.sample.shares, loss, fitted)
        runner.log(f"{title} {verdict}")
        curve, before = curve.through(loss, size), after
        tried.append(size)
        least = tried[0] if is_second else int(np.ceil(_STEP * size))
        size = max(curve.size_for(_AIM * tolerance), least)
    return _all_rows(counts, runner, "a sample within the tolerance would save little")


def _choose_rows(
    first: FittedSample, learner: Learner, calibrated: bool, rng: np.random.Generator
) -> tuple[EvaluationSet, Scored, bool]:
    data, counts = learner.data, learner.whole.counts
    majority, rare = int(counts.argmax()), rarest(counts)
    limits = class_limits(counts, _MAJORITY_ROWS, _EVENTS)
    small = EvaluationSet.draw(data, learner.whole, limits, rng)
    for rows in small.growing([class_limits(counts, _GROWTH, 1)], rng):
        scored = _score(first, rows, calibrated)
        risk, codes = scored.proba[:, rare], scored.codes
        if np.sum(risk[codes == majority] >= np.median(risk[codes == rare])) >= 8:
            break
    if rows is small:
        return rows, scored, False
    difficulty = 1 - scored.proba[:, majority]
    measure = rows.weights * (difficulty + data.prior[rare])
    measure = np.where(codes == majority, measure, np.inf)
    measure = np.minimum(measure, 1e3 * rows.weights.max())
    rows, kept = rows.focused(measure, _MAJORITY_ROWS + np.sum(codes != majority), rng)
    return rows, Scored(scored.proba[kept], rows.codes, rows.weights), True


def _overfit(fitted: FittedSample, scored: Scored, learner: Learner) -> float:
    data, majority = learner.data, int(learner.whole.counts.argmax())
    if fitted.sample.shares[majority] == 1:
        return 0.0
    own = EvaluationSet.of_sample(data, fitted.sample)
    kept = np.flatnonzero(own.codes == majority)
    own = own.take(kept[spread(len(kept), _GROWTH * _MAJORITY_ROWS)])
    return skill.overfit_loss(scored, _score(fitted, own, False), majority, data.prior)


def _score(fitted: FittedSample, rows: EvaluationSet, calibrated: bool) -> Scored:
    _, codes, weights, logs, rates = score_held_out([fitted], [rows], Runner())
    if fitted.member["margins"]:
        curve = fit_calibrator("sigmoid", logs, rates, codes, weights, margins=True)
        return Scored(to_proba(calibrate(curve, logs, rates)), codes, weights)
    logs = logs - to_logs(rates)
    if calibrated:
        logs = logs + fit_intercepts(logs, codes, weights)
    return Scored(to_proba(logs), codes, weights)


def _is_rigid(fitted: FittedSample, n_events: int) -> bool:
    """Tell whether a fit has too few coefficients to overfit its events."""
    coef = getattr(final_step(fitted.estimator), "coef_", None)
    return isinstance(coef, np.ndarray) and coef.shape[-1] < n_events / 10


def _ratio(size: int, counts: Ints) -> str:
    return f"1:{size / counts.min():,.1f}".removesuffix(".0")


def _all_rows(counts: Ints, runner: Runner, reason: str) -> ChosenSize:
    runner.log(f"chose all {counts.sum():,} rows, since {reason}", announce=True)
    return ChosenSize(np.ones(len(counts)), 0.0, None)
