"""Choose the rounds of a booster whose settings overfit, before it is fitted.

Its later rounds mostly memorise the events, which no calibration can undo. So the folds
stop once more rounds add no held-out skill. That is measured after a sigmoid, since the
kept model will get one too.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from .._correction import normalise, to_logs, to_proba
from .._data import Floats
from .._data.containers import take_rows
from .._model.predict import pilot_beta
from .._numerics.calibrators import calibrated, fit_sigmoid, possible_epsilons
from .._numerics.scores import SOME_ROWS, Scores
from .._training.job import Stages
from .._training.sample import Sample, class_limits, draw_to_score
from .._training.trainer import Trainer
from .._wrapped.adapter import Schedule
from .._wrapped.transformers import apply_transformers
from .folds import FoldSamples, HeldOutTest, fit_folds, score_test
from .holdout import Holdout
from .scoring import MOST_EVENTS, Fold, fold_shares, scores_of

_SHORTEST = 0.8  # rounds times learning rate; a shorter fit learns next to nothing
_LEAST_GAIN = 0.01  # the share of the skill that doubling the rounds must add


def choose_rounds(
    trainer: Trainer, holdout: Holdout, samples: list[Sample], schedule: Schedule
) -> HeldOutTest:
    """Return the folds' test with the best rounds."""
    base = trainer.base
    counts = np.rint(samples[0].beta * trainer.data.counts).astype(np.intp)
    settings = base.adapter.settings_for_any_rounds(counts, base.final_arguments)
    settings = {base.full_name(name): value for name, value in settings.items()}
    search = _RoundsSearch(rounds_to_try(schedule), holdout)
    unwatched = replace(trainer, base=base.without_validation())
    folds, error = fit_folds(unwatched, holdout, samples, search.fit, settings)
    if not folds:
        return HeldOutTest(None, error=error)

    best = search.best_rounds()
    first = {"trees": range(best), "has_log_odds": True}
    folds = [k._replace(predictor=k.predictor.with_members(**first)) for k in folds]
    if best < schedule.rounds:
        settings[base.full_name(schedule.names[0])] = best
    test = score_test(trainer, holdout, folds)
    return replace(test, settings=settings, has_fewer_rounds=best < schedule.rounds)


def rounds_to_try(schedule: Schedule) -> list[int]:
    """Return rising numbers of rounds, which double in two steps and end at all."""
    n_steps = 2 * np.log2(max(schedule.length / _SHORTEST, 1))
    rounds = np.rint(schedule.rounds * 0.5 ** (np.arange(int(n_steps) + 1) / 2))
    return np.unique(rounds.clip(1).astype(int)).tolist()


def has_stopped_gaining(skills: list[float]) -> bool:
    """Tell whether the last two steps, which double the rounds, gained too little."""
    if len(skills) < 4:  # the first few trees differ mostly by noise
        return False
    return max(skills[-2:]) - max(skills[:-2]) <= _LEAST_GAIN * max(skills)


def best_step(skills: list[float]) -> int:
    """Return the place of the highest skill, once smoothing has lessened its noise."""
    return int(np.convolve(np.pad(skills, 1, "edge"), [1, 2, 1], "valid").argmax())


def calibrated_skill(scores: Scores) -> float:
    """Return the D² after the best sigmoid."""
    epsilon = possible_epsilons(scores)[-1] if scores.has_exact_zeros() else None
    return calibrated(scores, fit_sigmoid(scores.thinned(), epsilon)).d2()


class _RoundsSearch:
    """Fits the folds, and keeps their scores after each number of rounds.

    The first fit finds where to stop. The others go as far, and all of them choose.
    """

    def __init__(self, rounds: list[int], holdout: Holdout) -> None:
        self.rounds, self.holdout = rounds, holdout
        self.first_skills: list[float] = []
        self.by_fold: list[dict[int, Scores]] = []
        self.n_fits = 0

    def fit(self, own: FoldSamples) -> Fold:
        data, sample = self.holdout.data, own.samples[0]
        n_rows = max(len(sample.rows) // 4, SOME_ROWS)
        limits = class_limits(data.counts, n_rows, MOST_EVENTS)
        rows, weights = draw_to_score(data, own.split.test, limits, self.holdout.rng)
        X = take_rows((own.raw_data or own.trainer.data).X, rows)
        X = apply_transformers(own.trainer.steps, X) if own.raw_data else X
        beta = np.ones(len(data.counts))
        if not self.holdout.follows_time:
            beta = fold_shares(data, own.split)
        if sample.guide:
            beta = beta * pilot_beta(sample.guide, sample.beta, X)
        summed: dict[int, Floats | float] = defaultdict(float)  # over the members
        by_rounds: dict[int, Scores] = {}

        def is_done(n_rounds: int, logs: Floats) -> bool:
            summed[n_rounds] = proba = summed[n_rounds] + to_proba(logs)
            logs = normalise(to_logs(proba + 1e-300))
            by_rounds[n_rounds] = scores_of(data, rows, weights, logs, beta)
            if len(self.first_skills) == self.rounds.index(n_rounds):
                self.first_skills.append(calibrated_skill(by_rounds[n_rounds]))
                if has_stopped_gaining(self.first_skills):
                    del self.rounds[len(self.first_skills) :]
            return n_rounds == self.rounds[-1]

        fold = own.fit(Stages(self.rounds, X, is_done))
        self.by_fold.append(by_rounds)
        self.n_fits += len(own.samples)
        return fold

    def best_rounds(self) -> int:
        skills = self.first_skills
        if self.n_fits > 1:
            joined = (Scores.joined(*(k[n] for k in self.by_fold)) for n in self.rounds)
            skills = [*map(calibrated_skill, joined)]
        return self.rounds[best_step(skills)]
