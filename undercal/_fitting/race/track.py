"""Run the heats that a stage of the race needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from ..._data.types import Floats
from ..._sample.draws import new_seed
from ..._sample.sample import Split
from ..._wrapped.errors import Attempt
from ..scoring import Judge
from ..training.workers import Workers
from .candidates import Candidate, Effort
from .heats import Heat, HeldOut, failure, run_heat, score_model
from .held_out import draw_held_out
from .lanes import Lanes

_HEATS_PER_WORKER = 4  # that are prepared at a time, which bounds the memory


class _Group(NamedTuple):
    """Candidates that share a fit on a fold, each with its rounds."""

    fold: int
    effort: Effort
    rounds: dict[Candidate, int | None]

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates, from the most rounds to the fewest."""
        return sorted(self.rounds, key=lambda each: -(self.rounds[each] or 0))


class Track:
    """Fits and scores candidates. It draws each sample once, and lets all use it."""

    def __init__(
        self,
        splits: list[Split],
        judge: Judge,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.splits, self.judge, self.rng, self.workers = splits, judge, rng, workers
        self.lanes = Lanes(splits, new_seed(rng))
        self._held_out: dict[int, HeldOut] = {}
        self._growth = 1.0  # of the held-out rows, over their usual number

    def run(self, candidates: list[Candidate], efforts: dict[int, Effort]) -> int:
        """Give the candidates a result on each of these folds. Return the fits made."""
        groups = self._group(candidates, efforts)
        # Heats are prepared here, since joblib's own thread lacks the user's config.
        n_jobs = effective_n_jobs(self.workers.n_jobs)
        step = _HEATS_PER_WORKER * n_jobs if n_jobs > 1 else 1
        for start in range(0, len(groups), step):
            self._run_batch(groups[start : start + step])
        return len(groups)

    def held_out(self, fold: int) -> HeldOut:
        """Return the rows on which a fold is scored."""
        if fold not in self._held_out:
            test, pilot = self.splits[fold].test, self.lanes.pilot
            self._held_out[fold] = draw_held_out(
                self.judge, test, self._growth, pilot, self.rng
            )
        return self._held_out[fold]

    def enlarge_held_out(self, factor: float, candidates: list[Candidate]) -> None:
        """Score the candidates' models, and all further ones, on more rows."""
        self._growth *= factor
        self._held_out.clear()
        pairs = [
            (each, fold, result)
            for each in candidates
            for fold, result in each.results.items()
            if result.model
        ]
        arguments = [
            (result, self.held_out(fold), self._offsets(each, fold))
            for each, fold, result in pairs
        ]
        scored = self.workers.map(score_model, arguments, len(pairs))
        for (each, fold, _), result in zip(pairs, scored, strict=True):
            each.results[fold] = result

    def _group(
        self, candidates: list[Candidate], efforts: dict[int, Effort]
    ) -> list[_Group]:
        """List the fits that are needed, so that those on one table come together."""
        by_table: dict[object, dict[object, _Group]] = {}
        for fold, stage_effort in efforts.items():
            for each in candidates:
                with self._failing([each], fold):
                    effort = self.lanes.effort_of(each, fold, stage_effort)
                    if each.has_result(fold, effort):
                        continue
                    key, rounds = self.lanes.sharing(each, effort)
                    groups = by_table.setdefault(each.transformers_key, {})
                    group = groups.setdefault(
                        (key, fold, effort), _Group(fold, effort, {})
                    )
                    group.rounds[each] = rounds
        return [group for groups in by_table.values() for group in groups.values()]

    def _run_batch(self, groups: list[_Group]) -> None:
        ready, heats = [], []
        for group in groups:
            # Transformers and pilots are fitted here.
            with self._failing(group.candidates, group.fold):
                heats.append((self._heat(group),))
                ready.append(group)
        outcomes = self.workers.map(run_heat, heats, len(heats))
        for group, results in zip(ready, outcomes, strict=True):
            for each, result in zip(group.candidates, results, strict=True):
                each.results[group.fold] = result

    @contextmanager
    def _failing(self, candidates: list[Candidate], fold: int) -> Iterator[None]:
        """Count an error of the estimator as a failed fit of these candidates."""
        with Attempt() as attempt:
            yield
        if attempt.error:
            failed = failure(attempt.error, self.judge.scorer, self.judge.error_score)
            for each in candidates:
                each.results[fold] = failed

    def _heat(self, group: _Group) -> Heat:
        candidates = group.candidates
        training = self.lanes.prepare(candidates[0], group.fold, group.effort)
        entries = [
            (each.adopter(training.plan), group.rounds[each]) for each in candidates
        ]
        held_out = self.held_out(group.fold)
        offsets = self._offsets(candidates[0], group.fold)
        return Heat(training.run, entries, held_out, offsets, training.effort)

    def _offsets(self, candidate: Candidate, fold: int) -> tuple[Floats, Floats] | None:
        offsets, held_out = candidate.plan.base.offsets, self.held_out(fold)
        if offsets is None:
            return None
        return offsets[held_out.rows], offsets[held_out.probe.rows]
