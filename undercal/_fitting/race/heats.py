"""A heat: one fit on one fold, and the scores of the candidates that share it."""

import time
import traceback
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from ..._core.evidence import Scored
from ..._core.skill import Estimate, measured_skill
from ..._data.compat import parts_of
from ..._data.rows import private_copy
from ..._data.types import Estimator, Floats, Ints, Table
from ..._fitted.model import Model, first_member
from ..._wrapped.adapters import adapter_for
from ..._wrapped.errors import Attempt
from ..._wrapped.scores import read_proba
from ..._wrapped.walk import final_step
from ...metrics._sampled import Predicted, Scorer, growth_needed
from ..scoring import Adopt, TestRows, with_offsets
from .candidates import Effort, Result


@dataclass(frozen=True)
class Probe:
    """Held-out rows on which the log loss is measured, whatever the scorer is."""

    X: Table
    rows: Ints
    codes: Ints
    weights: Floats
    chances: Floats
    prior: Floats

    def predict(self, estimator: Estimator) -> Scored:
        """Return the rows with an estimator's probabilities."""
        proba = read_proba(estimator, private_copy(self.X), len(self.prior))
        return Scored(proba, self.codes, self.weights)

    def skill(self, scored: Scored) -> Estimate:
        """Return the gain in log loss over the class shares."""
        return measured_skill(scored, self.prior)

    def flagged(self, scored: Scored) -> float:
        """Return how many rows `predict` takes for events, for each true event."""
        majority = self.prior.argmax()
        is_flagged = scored.proba.argmax(axis=1) != majority
        return np.average(is_flagged, weights=self.weights) / (1 - self.prior[majority])


@dataclass(frozen=True)
class HeldOut:
    """What a fold is scored on."""

    test: TestRows
    rows: Ints  # the positions of `test`
    probe: Probe
    is_probe: bool  # the scorer sums a loss over the very rows of the probe


@dataclass(frozen=True)
class Heat:
    """All that a worker needs. For most bases, that is sampled rows only."""

    train: Callable[[], Model]
    # For each candidate, longest first: its rounds, unless it has the fit to itself.
    entries: list[tuple[Adopt, int | None]]
    held_out: HeldOut
    offsets: tuple[Floats, Floats] | None  # the user's, for the test rows and the probe
    effort: Effort | None  # see `Result`


def run_heat(heat: Heat) -> list[Result]:
    """Fit once, and score the model after each candidate's number of rounds."""
    start, test = time.perf_counter(), heat.held_out.test
    with Attempt() as attempt:
        model = heat.train()
    fit_time = time.perf_counter() - start
    if attempt.error:
        failed = failure(attempt.error, test.scorer, test.error_score, fit_time)
        return [failed] * len(heat.entries)
    results, longest = [], heat.entries[0][1]
    for adopt, rounds in heat.entries:
        if rounds is not None and rounds != longest:
            model = deepcopy(model) if heat.held_out.is_probe else model
            booster = final_step(first_member(model)["estimator"])
            adapter_for(booster).keep_first_rounds(rounds)
        fitted = Result(np.nan, fit_time, effort=heat.effort, model=(model, adopt))
        results.append(score_model(fitted, heat.held_out, heat.offsets))
    return results


def failure(
    error: BaseException,
    scorer: Scorer,
    error_score: float | str,
    fit_time: float = 0.0,
) -> Result:
    """Record that the estimator could not be fitted, or raise its error if asked to."""
    if isinstance(error_score, str):
        raise error
    parts = parts_of(scorer)
    scores = (
        error_score if scorer in parts.values() else dict.fromkeys(parts, error_score)
    )
    return Result(scores, fit_time, error="".join(traceback.format_exception(error)))


def score_model(
    fitted: Result, held_out: HeldOut, offsets: tuple[Floats, Floats] | None
) -> Result:
    """Fill in the scores. The model is kept only if it needs more held-out rows."""
    assert fitted.model is not None
    start, (model, adopt) = time.perf_counter(), fitted.model
    test, probe = held_out.test, held_out.probe
    for_test, for_probe = (
        adopt(with_offsets(model, each), test.X) for each in offsets or (None, None)
    )
    skill, growth, flagged = None, 1.0, np.nan
    with Attempt():  # if the model cannot predict, the scorer will report that
        scored = probe.predict(for_probe)
        skill = probe.skill(scored)
        if for_probe._threshold() is None:
            flagged = probe.flagged(scored)
        if held_out.is_probe:
            for_test = Predicted(for_test, scored.proba)
            growth = growth_needed(scored, probe.chances)
    scores, member = test.score(for_test), first_member(model)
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
