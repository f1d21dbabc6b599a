"""The steps of `fit`: find the size, split, draw, train, calibrate, check."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.rows import spread, take_rows
from .._data.types import Arguments, Floats, Ints
from .._fitted.model import Fold, Model, make_model
from .._fitted.predict import gives_log_odds
from .._sample.sample import Part, Sample
from .calibration import HeldOut, calibrate_folds
from .cautions import warn_of_rebalancing, warn_of_training
from .folds import make_splits
from .learner import Learner, merge_draws
from .options import Options
from .runner import Runner
from .samplers import Samplers
from .self_check import SelfCheck, own_rows
from .tolerance import find_size

# Held-out rows to score for each rare one. With one model, speed counts for more.
_HELD_OUT = {True: 100, False: 20}


@dataclass(frozen=True)
class Fitted:
    """A model, the sample of its first member, and the skill that sampling cost."""

    model: Model
    sample: Sample
    sampling_loss: float | None = None


def fit_on_samples(
    options: Options, learner: Learner, routed: dict[str, Arguments], runner: Runner
) -> Fitted:
    """Sample the rows, fit the members, and calibrate them if that is asked for."""
    data = learner.data
    whole = Part.whole(data.labels)
    splits, held_out = [], HeldOut(data, _HELD_OUT[bool(options.ensemble)])
    if options.calibration is not None:  # first, since bad folds should fail early
        splits = make_splits(options.cv, data, routed.get("splitter", {}), runner.rng)
    judges = [held_out.draw(split.test, runner.rng) for split in splits]
    samplers = Samplers(options, learner, routed.get("pilot"), runner)

    def sizes_of(part: Part) -> Ints:
        if found is None:
            return options.sizes(data.labels.classes, part)
        return np.clip(np.rint(found.shares * part.counts), 1, None).astype(np.intp)

    found = None
    if options.tolerance is not None:
        relevel = options.calibration is not None
        found = find_size(options.tolerance, whole, learner, samplers, runner, relevel)

    parts = [split.train for split in splits]
    needs_whole = not (splits and options.ensemble)
    reused = (
        found.fitted if found and needs_whole and options.n_estimators == 1 else None
    )
    if needs_whole and not reused:
        parts.append(whole)
    fitted = _fit_folds(
        parts, sizes_of, options.n_estimators, learner, samplers, runner
    )
    fitted += [reused] if reused else []
    folds = [fold for fold, _ in fitted]

    if needs_whole:
        _note_log_odds(fitted, learner)
    calibrator = None
    if options.calibration is not None:
        tests = [split.test for split in splits]
        calibrator = calibrate_folds(
            options.calibration,
            folds[: len(splits)],
            fitted[-1] if needs_whole else None,
            tests,
            judges,
            held_out,
            runner,
        )
    first = -1 if needs_whole else 0
    model = make_model(folds[first:], calibrator)
    return Fitted(model, fitted[first][1], found.loss if found else None)


def fit_on_all_rows(learner: Learner) -> Fitted:
    """Fit the base on the rows as they are, or leave it be if it is frozen."""
    fitted = learner.fit_whole()
    _note_log_odds([fitted], learner)
    return Fitted(make_model([fitted[0]]), fitted[1])


def check_fit(
    fitted: Fitted,
    learner: Learner,
    inner_rates: Floats | None,
    self_check: bool,
    rng: np.random.Generator,
) -> None:
    """Refuse a base that gives no probabilities, and warn of one whose are off."""
    model, sample = fitted.model, fitted.sample
    member = model["folds"][0]["members"][0]
    if model["calibrator"] is not None:  # it has been judged on held-out rows
        return
    own = own_rows(member, sample, learner, rng) if self_check else None
    if warn_of_rebalancing(member, sample, learner):
        return
    if own and not warn_of_training(sample, learner):
        rates = np.ones(len(sample.shares)) if inner_rates is None else inner_rates
        SelfCheck(model, sample, learner, rates, rng).run(own)


def _fit_folds(
    parts: list[Part],
    sizes_of: Callable[[Part], Ints],
    n_draws: int,
    learner: Learner,
    samplers: Samplers,
    runner: Runner,
) -> list[tuple[Fold, Sample]]:
    """Return a fold for each part, with the sample of its first member."""
    if not parts:
        return []
    samples = samplers.draw(parts, [sizes_of(part) for part in parts], n_draws)
    each = learner.fit("member", samples, runner.seeds(len(parts) * n_draws), runner)
    groups = [each[start : start + n_draws] for start in range(0, len(each), n_draws)]
    return [
        (merge_draws([fold for fold, _ in group], learner.corrects_in_fit), group[0][1])
        for group in groups
    ]


def _note_log_odds(fitted: list[tuple[Fold, Sample]], learner: Learner) -> None:
    """Record if the base gives log-odds. The folds share a calibrator, so all must."""
    fold, sample = fitted[-1]
    if len(fold["members"]) == 1:
        X = take_rows(learner.data.X, sample.rows[spread(len(sample.rows), 50)])
        members = [each["members"][0] for each, _ in fitted]
        verdict = all(gives_log_odds(member, X) for member in members)
        for member in members:
            member["log_odds"] = verdict
