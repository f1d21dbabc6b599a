"""Choose the held-out rows of each fold of a search, and score models on them."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._compat import metric_of, parts_of
from .._core.scores import Scored
from .._core.skill import measured_skill
from .._data.data import Subset
from .._data.rows import private_copy, take_rows
from .._data.types import Estimator, Floats, Ints, Table
from .._model import first_member
from .._samplers.evaluation import EvaluationSet, class_limits
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt, read_proba
from .._wrapped.walk import final_step
from ..metrics._folds import FoldScorer, TestRows, with_offsets
from ..metrics._sampled import (
    Predicted,
    Scorer,
    growth_needed,
    sample_factor,
    sums_a_loss,
)
from .candidates import Score

# Majority rows for each event that are drawn uniformly, and that a pilot then keeps of
# those. For a metric of the top ranks, such as average precision, the pilot chooses
# among all the rows, and keeps more.
_DRAWN, _FOCUSED, _FOCUSED_FOR_RANKS = 25, 5, 25
_LEAST_ROWS = 2000
_EVENTS_FOR_LOSS = 500  # where the log loss is measured beside another metric

ScoreRows = Callable[[Ints], Floats]  # gives rows of the table their probabilities


@dataclass(frozen=True)
class TestFold:
    """A fold's held-out rows. A worker gets this, and so no other rows.

    The scorer gets `test`. Whatever it measures, the log loss is measured too, on
    `loss_rows`. That breaks ties, and shows whether the refit has kept its skill.
    """

    test: TestRows
    test_rows: Ints
    loss_rows: Ints
    X: Table  # this and the next three describe `loss_rows`
    codes: Ints
    weights: Floats
    chances: Floats
    prior: Floats
    can_grow: bool  # the scorer sums a loss over `loss_rows`, which are a sample

    def predict(self, estimator: Estimator) -> Scored:
        """Return `loss_rows` with an estimator's probabilities."""
        proba = read_proba(estimator, private_copy(self.X), len(self.prior))
        return Scored(proba, self.codes, self.weights)

    def offsets(self, of_table: Floats | None) -> tuple[Floats, Floats] | None:
        """Cut the user's offsets to the test rows, and to `loss_rows`."""
        if of_table is None:
            return None
        return of_table[self.test_rows], of_table[self.loss_rows]


def draw_test_fold(
    scoring: FoldScorer,
    test: Subset,
    growth: float,
    pilot: ScoreRows | None,
    rng: np.random.Generator,
) -> TestFold:
    """Draw from a fold's test rows, `growth` times as many as usual."""
    data = scoring.data
    factor = sample_factor(scoring.scorer) if scoring.can_reweight else None
    n_events = test.counts[data.rare]

    def size(per_event: int) -> int:
        return int(min(growth * max(per_event * n_events, _LEAST_ROWS), test.n_rows))

    n_drawn = size(factor * _DRAWN) if factor else test.n_rows
    some = EvaluationSet.draw(data, test, n_drawn, rng)
    if pilot and scoring.can_reweight and _are_means_over_rows(scoring.scorer):
        n_kept = size(factor * _FOCUSED if factor else _FOCUSED_FOR_RANKS)
        if n_kept < len(some.rows):
            some, _ = some.focused_on_risk(pilot(some.rows), n_kept, rng)
    is_sampled = len(some.rows) < test.n_rows
    rows = scoring.on_sample(some) if is_sampled else scoring.on_every_row(some.rows)
    can_grow = is_sampled and sums_a_loss(scoring.scorer)
    few, X = some, rows.X
    if not can_grow:
        limits = class_limits(test.counts, _LEAST_ROWS, _EVENTS_FOR_LOSS)
        few = some.reduced(limits, rng)
        X = take_rows(data.X, few.rows)
    described = few.rows, X, few.codes, few.weights, few.chances
    return TestFold(rows, some.rows, *described, data.prior, can_grow)


def score_model(
    fitted: Score, fold: TestFold, offsets: tuple[Floats, Floats] | None
) -> Score:
    """Fill in the scores. The model is kept only if it needs more held-out rows."""
    assert fitted.model is not None
    start, (model, to_estimator) = time.perf_counter(), fitted.model
    for_test, for_loss = (
        to_estimator(with_offsets(model, each), fold.test.X)
        for each in offsets or (None, None)
    )
    skill, growth, flagged = None, 1.0, np.nan
    with Attempt():  # if the model cannot predict, the scorer will report that
        scored = fold.predict(for_loss)
        skill, majority = measured_skill(scored, fold.prior), fold.prior.argmax()
        if for_loss._threshold() is None:
            is_flagged = scored.proba.argmax(axis=1) != majority
            event_rate = 1 - fold.prior[majority]
            flagged = np.average(is_flagged, weights=fold.weights) / event_rate
        if fold.can_grow:
            for_test = Predicted(for_test, scored.proba)
            growth = growth_needed(scored, fold.chances)
    scores, member = fold.test.score(for_test), first_member(model)
    return replace(
        fitted,
        scores=scores,
        score_time=time.perf_counter() - start,
        n_rows=0 if member["rows"] is None else len(member["rows"]),
        row_limits=str(adapter_for(final_step(member["estimator"])).row_limits()),
        skill=skill,
        flagged=flagged,
        growth=growth,
        model=fitted.model if growth > 1 else None,
    )


def failure(
    error: BaseException, scoring: FoldScorer | TestRows, fit_time: float = 0.0
) -> Score:
    """Record that the estimator could not be fitted, or raise its error if asked to."""
    scorer, error_score = scoring.scorer, scoring.error_score
    if isinstance(error_score, str):
        raise error
    parts = parts_of(scorer)
    is_single = scorer in parts.values()
    scores = error_score if is_single else dict.fromkeys(parts, error_score)
    return Score(scores, fit_time, error="".join(traceback.format_exception(error)))


def _are_means_over_rows(scorer: Scorer) -> bool:
    """Tell whether every metric is scikit-learn's, and so reads weights as rows."""
    metrics = map(metric_of, parts_of(scorer).values())
    return all(name and given.get("multi_class") != "ovo" for name, given in metrics)
