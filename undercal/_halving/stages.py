"""Compare candidates in stages, which give fewer of them more rows and more folds."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ..metrics._sampled import sample_factor
from .candidates import Candidate, Resources
from .fits import CrossValidation


@dataclass(frozen=True)
class Stage:
    """Which candidates run in a stage, and on how many rows."""

    share: float  # of all the candidates; the best so far are taken
    rows_per_event: int
    least_rows: int  # of the majority class
    by_proxy: bool = False


# Ranks on a small sample agree only loosely with those on all rows. That is enough to
# drop poor candidates, but the last stage needs a larger sample to pick among good
# ones. One fold tells less still, above all under drift, so half of them go on from it.
STAGES = (
    Stage(1, 2, 5000, by_proxy=True),
    Stage(1 / 2, 2, 5000, by_proxy=True),
    Stage(1 / 8, 5, 20_000),
)
_FEWEST_FINALISTS = 3
_LARGEST_FLOOR = 0.07  # `least_rows` is cut to this share of a small table's fold
_EVENTS_TO_DROP = 100  # no candidate is dropped on fewer held-out events
_LEAST_GROWTH = 1.5  # of the held-out rows; less is not worth scoring them again
# The best candidates can tie because scaling to the sample has made their leaf sizes
# equal. They then run again, up to this many times, with this many times the rows.
_TIE_BREAKS, _TIE_GROWTH = 2, 4


class Halving:
    """Fills in the candidates' results, stage by stage.

    `metric` names the one to go by, if the scorer has several. None means the first.
    """

    def __init__(self, cv: CrossValidation, metric: str | None) -> None:
        self.cv, self.splits, self.metric = cv, cv.splits, metric
        self.blind_folds: set[int] = set()  # they lack a class, and so give no scores
        # A stage that repeats the fits of the one before adds no evidence. So each
        # stage ranks as the latest one, up to itself, that used more rows or folds.
        self.depth: dict[int, int] = {}

    def run(self, candidates: list[Candidate]) -> None:
        """Run the stages, and then break any tie that more rows can break."""
        first, folds = self._resources(STAGES[0]), self._first_folds()
        self._run_stage(0, candidates, {fold: first[fold] for fold in folds})
        for number, stage in enumerate(STAGES[1:], 1):
            resources = self._resources(stage)
            n_kept = max(ceil(stage.share * len(candidates)), _FEWEST_FINALISTS)
            # If all of them fail, the next best take their place.
            while running := self._best(candidates, n_kept):
                self._run_stage(number, running, resources)
                if not np.isnan([self.score(each) for each in running]).all():
                    break

        for number in range(len(STAGES), len(STAGES) + _TIE_BREAKS):
            if tied := self.tied_by_limits(candidates):
                resources = {
                    fold: Resources(_TIE_GROWTH * before.size, by_proxy=False)
                    for fold, before in resources.items()
                }
                self._run_stage(number, tied, resources)

    def run_to_the_end(self, candidate: Candidate) -> bool:
        """Run a dropped candidate in the last stage. Tell whether that was needed."""
        last = len(STAGES) - 1
        if candidate.stage >= last:
            return False
        self.cv.run([candidate], self._resources(STAGES[last]))
        candidate.stage = last
        self.depth.setdefault(last, last)
        return True

    def score(self, candidate: Candidate, metric: str | None = None) -> float:
        """Return a candidate's mean over the folds that can tell candidates apart."""
        results = candidate.results
        folds = results.keys() - self.blind_folds or results.keys()
        scores = [results[fold].score(metric or self.metric) for fold in sorted(folds)]
        return float(np.mean(scores))

    def standing(
        self, candidate: Candidate, metric: str | None = None
    ) -> tuple[float, ...]:
        """Return what candidates are ranked by; less is better.

        On samples, the log loss breaks a tie, so that the order of the grid does not.
        """
        score, results = self.score(candidate, metric), candidate.results.values()
        if np.isnan(score):
            return (1,)
        skills = [each.skill.value for each in results if each.skill]
        skill = float(np.mean(skills)) if skills and self.is_sampled(candidate) else 0
        return -self.depth[candidate.stage], -score, -skill

    def is_sampled(self, candidate: Candidate) -> bool:
        """Tell whether a candidate has a score, from a fit on less than its fold."""
        return not np.isnan(self.score(candidate)) and any(
            0 < result.n_rows < self.splits[fold].train.n_rows
            for fold, result in candidate.results.items()
        )

    def tied_by_limits(self, candidates: list[Candidate]) -> list[Candidate]:
        """Return the leaders, if they differ in limits that the sample made equal."""
        best = min(map(self.standing, candidates))
        tied = [each for each in candidates if self.standing(each) == best]
        if not self.is_sampled(tied[0]):
            return []
        # If the limits differ on the sample too, a tie shows that they have no effect.
        given = {str(each.plan.base.adapter.row_limits()) for each in tied}
        scaled = {each.results[0].row_limits for each in tied}
        return tied if len(scaled) < len(given) else []

    def _best(self, candidates: list[Candidate], count: int) -> list[Candidate]:
        """Return so many of the best with scores, and any that tie with the last."""
        scored = [each for each in candidates if not np.isnan(self.score(each))]
        standings = sorted(map(self.standing, scored))[:count]
        return [each for each in scored if self.standing(each) <= standings[-1]]

    def _first_folds(self) -> list[int]:
        """Return the folds whose evidence is enough to drop most candidates."""
        # A metric that needs every row rests on a few of them, and so is noisy.
        if sample_factor(self.cv.scoring.scorer) is None:
            return list(range(len(self.splits)))
        rare, folds, n_events = self.cv.scoring.data.rare, [], 0
        # The last fold has the most training rows if the splitter follows time.
        for fold in reversed(range(len(self.splits))):
            if n_events < _EVENTS_TO_DROP:
                folds.append(fold)
                n_events += self.splits[fold].test.counts[rare]
        return folds

    def _run_stage(
        self, number: int, running: list[Candidate], resources: dict[int, Resources]
    ) -> None:
        progress = self.cv.workers.progress
        with progress.child(f"stage {number}").running():
            has_fits = self.cv.run(running, resources) > 0
            depth = number if has_fits else self.depth.get(number - 1, 0)
            self.depth.setdefault(number, depth)
            for each in running:
                each.stage = number
            self._find_blind_folds(running)
            while (growth := self._growth_needed(running)) >= _LEAST_GROWTH:
                self.depth[number] = number
                self.cv.enlarge_test_folds(growth, running)
        leader = min(running, key=self.standing)
        n_rows = np.mean([each.n_rows for each in leader.results.values()])
        progress.log(
            f"stage {number}: {len(running)} candidates on {len(resources)} folds of "
            f"{n_rows:,.0f} rows; the best score is {self.score(leader):.6g}"
        )

    def _growth_needed(self, running: list[Candidate]) -> float:
        """Return how many times its held-out rows the leader's score needs."""
        results = min(running, key=self.standing).results.values()
        # The folds' errors partly cancel in their mean.
        return float(np.mean([each.growth for each in results])) / len(self.splits)

    def _find_blind_folds(self, running: list[Candidate]) -> None:
        for fold in running[0].results:
            results = (each.results[fold] for each in running)
            scores = [each.score(self.metric) for each in results if not each.error]
            lacks_a_class = not self.splits[fold].test.counts.all()
            if lacks_a_class and not np.isfinite(scores).any():
                self.blind_folds.add(fold)

    def _resources(self, stage: Stage) -> dict[int, Resources]:
        """Return what a stage gives each candidate, on each fold."""
        by_fold = {}
        for fold, split in enumerate(self.splits):
            counts = split.train.counts
            least = min(stage.least_rows, int(_LARGEST_FLOOR * counts.sum()))
            size = max(
                stage.rows_per_event * split.train.n_events, least, STAGES[0].least_rows
            )
            by_fold[fold] = Resources(int(size), stage.by_proxy)
        return by_fold
