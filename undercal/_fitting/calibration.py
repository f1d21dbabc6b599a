"""Score each fold's held-out rows, and fit one calibrator to all of them."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .._core.calibrators import Calibrator, calibrate, fit_calibrator
from .._core.correction import against_rest
from .._data.data import Data
from .._data.labels import rarest
from .._data.rows import chunks
from .._data.types import Floats, Ints, Table
from .._fitted.model import Fold
from .._fitted.predict import fold_logs
from .._sample.sample import Part, Sample
from .._sample.uniform import UniformSampler
from .runner import Runner

_AT_LEAST = 2000  # held-out rows of a class that a fold scores
_GROWTH = 8


@dataclass(frozen=True)
class HeldOut:
    """Draws rows to calibrate on, in a number that follows the rare class."""

    data: Data
    per_rare_row: int

    def draw(self, part: Part, rng: np.random.Generator, growth: int = 1) -> Sample:
        labels = self.data.labels
        n_rare = part.counts[rarest(labels.counts)]
        limit = growth * max(_AT_LEAST, self.per_rare_row * n_rare)
        sampler = UniformSampler(part, self.data.population_weights)
        return sampler.draw(part, np.minimum(part.counts, limit), 1, rng)[0]


def calibrate_folds(
    method: str,
    folds: list[Fold],
    final: tuple[Fold, Sample] | None,
    parts: list[Part],
    samples: list[Sample],
    held_out: HeldOut,
    runner: Runner,
) -> Calibrator:
    """Pool the folds: each alone has too few rare rows for a steady curve.

    `final` is the one model that the curve will serve, unless the folds are kept.
    """
    data, growth = held_out.data, 1
    rare = rarest(data.labels.counts)
    while True:
        codes, weights = _pooled(samples, data)
        runner.log(f"calibrating on {len(codes):,} held-out rows")
        logs, rates = score_rows(folds, [each.rows for each in samples], data.X, runner)
        is_complete = all((sample.shares == 1).all() for sample in samples)
        if is_complete or _covers_the_events(logs, rates, codes, rare):
            break
        growth *= _GROWTH
        samples = [held_out.draw(part, runner.rng, growth) for part in parts]

    members = [member for fold in folds for member in fold["members"]]
    # An epsilon is for exact 0 and 1, which log-odds never give.
    exact = len(members) == len(folds) and all(each["log_odds"] for each in members)
    calibrator = fit_calibrator(
        method,
        logs,
        rates,
        codes,
        weights,
        margins=members[0]["margins"],
        smooth=not exact,
    )
    if final and growth > 1 and logs.shape[1] == 2 and final[1].guided_rates is None:
        rows = np.concatenate([sample.rows for sample in samples])
        unseen = (codes != calibrator["columns"][0]) & ~np.isin(rows, final[1].rows)
        if unseen.any():
            after = score_rows([final[0]], [rows[unseen]], data.X, runner)
            _match_level(
                calibrator, (logs[unseen], rates[unseen]), after, weights[unseen]
            )
    return calibrator


def _match_level(
    calibrator: Calibrator,
    before: tuple[Floats, Floats],
    after: tuple[Floats, Floats],
    weights: Floats,
) -> None:
    """Shift the curve, so that it gives the same total `after` as it did `before`.

    Between nearly separable classes the curve is steep, and magnifies what little the
    final model differs from the folds'. Rows that it has not seen show by how much.
    """
    (column,), (curve,) = calibrator["columns"], calibrator["curves"]
    coef = curve["coef"]

    def log_total(scores: tuple[Floats, Floats], shift: float) -> float:
        curve["coef"] = coef + np.array([shift, 0, 0])
        return logsumexp(calibrate(calibrator, *scores)[:, column], b=weights)

    wanted = log_total(before, 0)
    best = minimize_scalar(
        lambda shift: (log_total(after, shift) - wanted) ** 2, bounds=(-3, 3)
    )
    curve["coef"] = coef + np.array([best.x, 0, 0])


def _pooled(samples: list[Sample], data: Data) -> tuple[Ints, Floats]:
    """Return the rows' classes, and how much of the population each stands for."""
    classes, all_codes = data.labels.classes, data.labels.codes
    codes = np.concatenate([all_codes[sample.rows] for sample in samples])
    weights = np.concatenate(
        [each.stand_in_weights(data.population_weights, all_codes) for each in samples]
    )
    absent = np.bincount(codes, weights, len(classes)) == 0
    if absent.any():
        raise ValueError(
            f"The {len(samples)} folds of cv hold out no rows of class "
            f"{classes[absent].tolist()} with any weight, so there is nothing to "
            "calibrate it on. Use a stratified splitter, or larger test sets."
        )
    return codes, weights


def score_rows(
    folds: list[Fold], rows: list[Ints], X: Table, runner: Runner
) -> tuple[Floats, Floats]:
    """Return each fold's logs and rates for its own rows, joined."""
    arguments = (
        (fold, chunk)
        for fold, own in zip(folds, rows, strict=True)
        for chunk in chunks(X, own)
    )
    scored = runner.map(fold_logs, arguments, len(folds))
    rates = [np.broadcast_to(rates, logs.shape) for logs, rates in scored]
    return np.concatenate([logs for logs, _ in scored]), np.concatenate(rates)


def _covers_the_events(logs: Floats, rates: Floats, codes: Ints, rare: int) -> bool:
    """Tell whether enough other rows score as high as the upper half of the events.

    Where the classes are nearly separable, a small draw holds none of the few majority
    rows that decide how high the events' probabilities should be.
    """
    finite = np.where(np.isfinite(logs), logs, -50)
    scores = np.add(*against_rest(finite, rates))[:, rare]
    events = scores[codes == rare]
    n_above = np.sum(scores[codes != rare] >= np.median(events))
    return n_above >= min(len(events) / 2, 200)
