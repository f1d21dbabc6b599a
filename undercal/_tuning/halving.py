"""Compare candidates in stages, which give fewer of them more rows and more folds."""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np

from .._compat import handle_failed_fits, metric_of, parts_of, scores_labels
from .._data import Arguments
from .._warnings import warn
from ..metrics._sampled import sample_factor
from .candidates import Candidate, CrossValidation, Resources, Result

# For each stage: the share of the candidates that run, majority rows for each event and
# at least in all, and whether boosters take fewer steps. Ranks on a small sample agree
# only loosely with those on all rows. That is enough to drop poor candidates, but the
# last stage needs a larger sample to pick among good ones. One fold tells less still,
# above all under drift, so half of them go on from it.
_STAGES = (1, 2, 5000, True), (1 / 2, 2, 5000, True), (1 / 8, 5, 20_000, False)
_FEWEST_FINALISTS = 3
_LARGEST_FLOOR = 0.07  # the least rows are cut to this share of a small table's fold
_EVENTS_TO_DROP = 100  # no candidate is dropped on fewer held-out events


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
        first, folds = self._resources(0), self._first_folds()
        self._run_stage(0, candidates, {fold: first[fold] for fold in folds})
        for number, (share, *_) in enumerate(_STAGES[1:], 1):
            n_kept = max(ceil(share * len(candidates)), _FEWEST_FINALISTS)
            # If all of them fail, the next best take their place.
            while running := self._best(candidates, n_kept):
                self._run_stage(number, running, self._resources(number))
                if not np.isnan([self.score(each) for each in running]).all():
                    break
        # The best can tie because scaling to the sample has made their limits equal.
        for number in (len(_STAGES), len(_STAGES) + 1):
            if tied := self._tied_by_limits(candidates):
                self._run_stage(number, tied, self._resources(number))

    def run_to_the_end(self, candidate: Candidate) -> bool:
        """Run a dropped candidate in the last stage. Tell whether that was needed."""
        last = len(_STAGES) - 1
        if candidate.stage >= last:
            return False
        self._run_stage(last, [candidate], self._resources(last))
        return True

    def score(self, candidate: Candidate, metric: str | None = None) -> float:
        """Return a candidate's mean over the folds that can tell candidates apart."""
        results = candidate.results
        folds = results.keys() - self.blind_folds or results.keys()
        scores = [_by(results[fold], metric or self.metric) for fold in sorted(folds)]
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
        skills = [each.skill for each in results if each.skill is not None]
        skill = float(np.mean(skills)) if skills and self.is_sampled(candidate) else 0
        return -self.depth[candidate.stage], -score, -skill

    def is_sampled(self, candidate: Candidate) -> bool:
        """Tell whether a candidate has a score, from a fit on less than its fold."""
        return not np.isnan(self.score(candidate)) and any(
            0 < result.n_rows < self.splits[fold].train.n_rows
            for fold, result in candidate.results.items()
        )

    def _tied_by_limits(self, candidates: list[Candidate]) -> list[Candidate]:
        """Return the leaders, if they differ in limits that the sample made equal."""
        best = min(map(self.standing, candidates))
        tied = [each for each in candidates if self.standing(each) == best]
        if not self.is_sampled(tied[0]):
            return []
        # If the limits differ on the sample too, a tie shows that they have no effect.
        given = {str(each.task.base.adapter.row_limits()) for each in tied}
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
        progress = self.cv.progress
        with progress.child(f"stage {number}").running():
            has_fits = self.cv.run(running, resources)
            depth = number if has_fits else self.depth.get(number - 1, 0)
            self.depth.setdefault(number, depth)
            for each in running:
                each.stage = number
            for fold in resources:
                results = (each.results[fold] for each in running)
                scores = [_by(each, self.metric) for each in results if not each.error]
                if not (
                    self.splits[fold].test.counts.all() or np.isfinite(scores).any()
                ):
                    self.blind_folds.add(fold)
        leader = min(running, key=self.standing)
        # The folds' errors partly cancel in their mean, and a little growth is not
        # worth running the stage again.
        growth = np.mean([each.growth for each in leader.results.values()])
        if growth >= 2 * len(self.splits) and not self.cv.scores_every_row:
            self.depth[number] = number
            self.cv.enlarge_test_rows(float(growth) / len(self.splits), running)
            return self._run_stage(number, running, resources)
        n_rows = np.mean([each.n_rows for each in leader.results.values()])
        progress.log(
            f"stage {number}: {len(running)} candidates on {len(resources)} folds of "
            f"{n_rows:,.0f} rows; the best score is {self.score(leader):.6g}"
        )

    def _resources(self, number: int) -> dict[int, Resources]:
        """Return a stage's resources by fold. Further stages have 4 times the rows."""
        *_, (_, per_event, least, by_proxy) = _STAGES[: number + 1]
        factor, by_fold = 4 ** max(number + 1 - len(_STAGES), 0), {}
        for fold, (train, _) in enumerate(self.splits):
            floor = max(min(least, _LARGEST_FLOOR * train.n_rows), _STAGES[0][2])
            size = factor * int(max(per_event * train.n_events, floor))
            by_fold[fold] = size, by_proxy
        return by_fold

    def warn_of_weak_evidence(self, candidates: list[Candidate]) -> None:
        """Warn of folds and of ties that could not tell the candidates apart."""
        if self.blind_folds:
            warn(
                f"The test rows of the folds {sorted(self.blind_folds)} of cv lack a "
                "class, so no candidate has a score on them. The candidates are ranked "
                "by the other folds. Use a stratified splitter, or fewer folds."
            )
        best = min(candidates, key=self.standing)
        scorers = parts_of(self.cv.scoring.scorer)
        scorer = scorers.get(self.metric or "", next(iter(scorers.values())))
        # A cut at 0.5 is the right one for accuracy. The best one for F1 flags about
        # as many rows as there are events.
        judges_cut = scores_labels(scorer) and metric_of(scorer)[0] != "accuracy_score"
        flags_few = np.mean([each.flagged for each in best.results.values()]) < 0.25
        lead = self.standing(best)[:2]
        tied = {each for each in map(self.standing, candidates) if each[:2] == lead}
        if (judges_cut and flags_few) or len(tied) > 1:
            warn(
                "scoring cannot tell the best candidates apart; the winner scores "
                f"{self.score(best):.3g}, and log loss breaks any tie. Rare events "
                "seldom pass a probability of 0.5, so a metric of labels says little. "
                "Use scoring='neg_log_loss' or 'average_precision', or set a threshold "
                "by wrapping the estimator in FixedThresholdClassifier."
            )
        elif leaders := self._tied_by_limits(candidates):
            warn(
                f"{len(leaders)} candidates tie for the first place. Their limits on "
                f"rows, such as {best.task.base.adapter.row_limits()}, are too small "
                "to differ on a sample, so the first of them wins. Try larger limits, "
                "or compare these candidates on all rows."
            )

    def tabulate(
        self, candidates: list[Candidate], format_results: Callable[..., Arguments]
    ) -> tuple[Arguments, list[str] | None]:
        """Return `cv_results_`, and the names of the metrics if there are several.

        scikit-learn's `format_results` lays it out. That expects every candidate on
        every fold, so each missing fold is filled in with the mean, and then blanked.
        """
        by_fold = [
            {
                fold: {"test_scores": result.scores, "fit_error": result.error}
                | {"fit_time": result.fit_time, "score_time": result.score_time}
                for fold, result in each.results.items()
            }
            for each in candidates
        ]
        fits = [fit for own in by_fold for fit in own.values()]
        handle_failed_fits(fits, self.cv.scoring.error_score)

        folds = range(len(self.splits))
        has_run = np.array([[fold in own for fold in folds] for own in by_fold])
        filled = [
            own.get(k) or _mean_of([*own.values()]) for own in by_fold for k in folds
        ]
        n_rows = (
            [result.n_rows for result in each.results.values()] for each in candidates
        )
        more = {
            "stage": [each.stage for each in candidates],
            "n_folds": has_run.sum(axis=1),
            "n_rows": [round(np.mean(each)) for each in n_rows],
        }
        settings = [each.settings for each in candidates]
        table = format_results(settings, len(folds), filled, more)

        scores = fits[0]["test_scores"]
        metrics = list(scores) if isinstance(scores, dict) else None
        for key in [key for key in table if key.startswith("std_")]:
            # The filled folds add no spread.
            table[key] /= np.sqrt(has_run.mean(axis=1))
        for metric in metrics or ["score"]:
            for fold in folds:
                table[f"split{fold}_test_{metric}"][~has_run[:, fold]] = np.nan
            standings = [self.standing(each, metric) for each in candidates]
            ordered = sorted(standings)
            ranks = [bisect_left(ordered, each) + 1 for each in standings]
            table[f"rank_test_{metric}"] = np.array(ranks, dtype=np.int32)
        return table, metrics


def _by(result: Result, metric: str | None) -> float:
    """Return a score by one metric. None means the first."""
    if not isinstance(result.scores, dict):
        return result.scores
    return result.scores.get(metric, next(iter(result.scores.values())))


def _mean_of(values: list[Any]) -> Any:
    """Average numbers, or dicts of them key by key. Anything else becomes None."""
    if isinstance(values[0], dict):
        return {key: _mean_of([each[key] for each in values]) for key in values[0]}
    is_numbers = not any(isinstance(each, str | None) for each in values)
    return np.mean(values) if is_numbers else None
