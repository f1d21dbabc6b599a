"""Find the smallest sample whose estimated loss of skill is within a tolerance."""

from dataclasses import dataclass, replace

import numpy as np

from .._core import skill
from .._core.calibrators import calibrate, fit_calibrator
from .._core.correction import to_logs, to_proba
from .._core.evidence import Scored
from .._core.logistic import fit_level
from .._data.data import Data
from .._data.labels import rarest
from .._data.rows import spread
from .._data.types import Floats, Ints
from .._fitted.model import Fold
from .._sample.draws import draw_in_proportion
from .._sample.sample import Part, Sample
from .._sample.uniform import UniformSampler
from .._wrapped.walk import final_step
from .calibration import score_rows
from .learner import Learner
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
_PROBE_ROWS, _PROBE_EVENTS, _PROBE_GROWTH = 2000, 300, 10


@dataclass(frozen=True)
class Found:
    """The shares to keep, what they cost, and any trial fit on them."""

    shares: Floats
    loss: float
    fitted: tuple[Fold, Sample] | None


def find_size(
    tolerance: float,
    whole: Part,
    learner: Learner,
    samplers: Samplers,
    runner: Runner,
    calibrated: bool,
) -> Found:
    """Fit at 1:1 and 1:2, and then at the size that their disagreement calls for."""
    counts, data = whole.counts, learner.data
    seeds = runner.seeds(1)  # the base's own randomness is no loss, so it is held fixed
    draft = learner.base.as_draft()
    scout = replace(learner, base=draft) if draft else learner

    def cost(*sizes: int) -> float:
        return sum(np.minimum(counts, size).sum() for size in sizes) / data.n_rows

    def draw(size: int) -> list[Sample]:
        return list(samplers.draw([whole], [np.minimum(counts, size)], 1))

    def fit(size: int, samples: list[Sample], by: Learner) -> tuple[Fold, Sample]:
        return by.fit(f"trial at {_ratio(size, counts)}", samples, seeds, runner)[0]

    tried = [max(int(counts.min()), _SMALLEST)]
    size = 2 * tried[0]
    if cost(*tried, size) > _FIRST_BUDGET:
        return _all_rows(counts, runner, "two trials would cost nearly as much")
    second = draw(size)  # the larger draw comes first, so one pool serves both
    first, _ = fit(tried[0], draw(tried[0]), scout)
    probe, before = Probe.around(first, whole, data, calibrated, runner.rng)
    power = _POWER["guided" if samplers.pilot else "uniform"]
    curve = skill.LossCurve(int(counts.max()), power)

    while cost(*tried, size) <= _BUDGET:
        is_second = len(tried) == 1
        fitted = (
            fit(size, second, scout) if is_second else fit(size, draw(size), learner)
        )
        after = probe.score(fitted[0])
        apart, off_level = skill.compare(before, after, data.prior)
        loss = curve.through(apart, tried[-1], size).at(size)
        if not is_second:
            loss = max(_LATER_SHARE * loss, min(loss, curve.at(size)))
        if size >= _STEP * tried[-1] and _is_rigid(fitted[0], int(counts.min())):
            gained = skill.improvement(before, after, data.prior)
            loss = max(loss, curve.after_gaining(gained, tried[-1], size))
        if not calibrated:
            loss = max(loss, off_level, probe.overfit(*fitted, after))
        title = f"{_ratio(size, counts)} ({len(fitted[1].rows):,} rows)"
        verdict = f"loses about {loss:.1%} of the skill"
        if loss <= tolerance and not (is_second and draft):
            runner.log(f"chose {title}, which {verdict}", announce=True)
            return Found(fitted[1].shares, loss, fitted)
        runner.log(f"{title} {verdict}")
        curve, before = curve.through(loss, size), after
        tried.append(size)
        least = tried[0] if is_second else int(np.ceil(_STEP * size))
        size = max(curve.size_for(_AIM * tolerance), least)
    return _all_rows(counts, runner, "a sample within the tolerance would save little")


@dataclass(frozen=True)
class Probe:
    """A few thousand rows that stand for the table, on which fits are compared."""

    data: Data
    rows: Ints
    weights: Floats
    calibrated: bool  # calibration will set the level, so a fit's own is immaterial
    is_separable: bool = False

    @classmethod
    def around(
        cls,
        fold: Fold,
        whole: Part,
        data: Data,
        calibrated: bool,
        rng: np.random.Generator,
    ) -> tuple["Probe", Scored]:
        """Choose the rows with the help of a first fit; return its scores too."""
        usual, rare = int(whole.counts.argmax()), rarest(whole.counts)
        sampler = UniformSampler(whole, data.population_weights)
        for size in (_PROBE_ROWS, _PROBE_GROWTH * _PROBE_ROWS):
            limits = np.where(
                np.arange(len(whole.counts)) == usual, size, _PROBE_EVENTS
            )
            (sample,) = sampler.draw(whole, np.minimum(whole.counts, limits), 1, rng)
            codes = whole.codes[sample.rows]
            weights = sample.stand_in_weights(data.population_weights, whole.codes)
            probe = cls(data, sample.rows, weights, calibrated)
            scored = probe.score(fold)
            # Nearly separable classes meet in a few rows, which a small draw misses.
            risk = scored.proba[:, rare]
            if np.sum(risk[codes == usual] >= np.median(risk[codes == rare])) >= 8:
                break
        if size == _PROBE_ROWS:
            return probe, scored
        doubt = 1 - scored.proba[:, usual]
        measure = np.where(codes == usual, weights * (doubt + data.prior[rare]), np.inf)
        measure = np.minimum(measure, 1e3 * weights.max())
        (kept,), chances = draw_in_proportion(
            measure, _PROBE_ROWS + np.sum(codes != usual), 1, rng
        )
        weights = weights[kept] / chances[kept]
        probe = cls(data, probe.rows[kept], weights, calibrated, is_separable=True)
        return probe, Scored(scored.proba[kept], codes[kept], probe.weights)

    def overfit(self, fold: Fold, sample: Sample, scored: Scored) -> float:
        """Return a loss that two fits share where the classes are nearly separable.

        Both miss most of the few hard majority rows, and agree in calling those events.
        """
        data, usual = self.data, int(self.data.labels.counts.argmax())
        if not self.is_separable or sample.shares[usual] == 1:
            return 0.0
        weights = sample.stand_in_weights(data.population_weights, data.labels.codes)
        kept = np.flatnonzero(data.labels.codes[sample.rows] == usual)
        kept = kept[spread(len(kept), _PROBE_GROWTH * _PROBE_ROWS)]
        own = replace(self, rows=sample.rows[kept], weights=weights[kept]).score(fold)
        return skill.overfit_loss(scored, own, usual, data.prior)

    def score(self, fold: Fold) -> Scored:
        """Return a fit's probabilities for the population."""
        logs, rates = score_rows([fold], [self.rows], self.data.X, Runner())
        codes = self.data.labels.codes[self.rows]
        if fold["members"][0]["margins"]:
            curve = fit_calibrator(
                "sigmoid", logs, rates, codes, self.weights, margins=True
            )
            return Scored(to_proba(calibrate(curve, logs, rates)), codes, self.weights)
        logs = logs - to_logs(rates)
        if self.calibrated:
            logs = logs + fit_level(logs, codes, self.weights)
        return Scored(to_proba(logs), codes, self.weights)


def _is_rigid(fold: Fold, n_events: int) -> bool:
    """Tell whether a fit has too few coefficients to learn its events by heart."""
    coef = getattr(final_step(fold["members"][0]["estimator"]), "coef_", None)
    return isinstance(coef, np.ndarray) and coef.shape[-1] < n_events / 10


def _ratio(size: int, counts: Ints) -> str:
    return f"1:{size / counts.min():,.1f}".removesuffix(".0")


def _all_rows(counts: Ints, runner: Runner, reason: str) -> Found:
    runner.log(f"chose all {counts.sum():,} rows, since {reason}", announce=True)
    return Found(np.ones(len(counts)), 0.0, None)
