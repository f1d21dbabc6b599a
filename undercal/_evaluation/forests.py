"""Test a forest by some of its trees, and allow for the noise of so few.

Under Auto the trees are shared out over fresh draws, each from the training rows of one
fold. Every row is then unseen by some of the trees, so the test takes no further fit.
"""

from dataclasses import replace

import numpy as np

from .._data import Ints
from .._data.labels import FEW_ROWS
from .._model.records import Member, Model, Predictor, mean_beta
from .._numerics.calibrators import (
    Calibrator,
    calibrated,
    fit_sigmoid,
    refit_intercepts,
)
from .._numerics.draws import sorted_unique
from .._numerics.scores import Scores
from .._training.job import Fitted, run_job
from .._training.sample import Sample
from .._training.trainer import Size, Trainer
from .._warnings import quiet_libraries
from .._wrapped.adapter import adapter_for
from .._wrapped.wrappers import final_step
from .folds import HeldOutTest, score_test
from .holdout import Holdout
from .scoring import Fold, score_fold

_N_DRAWS = 10  # more would gain little, and each has the overhead of a fit
_MOST_STEEPENING = 2  # on a weak signal, the extrapolated slope is unsure


def can_share_trees(trainer: Trainer, holdout: Holdout) -> bool:
    """Tell whether the base is a forest whose trees can be shared out over folds."""
    adapter = trainer.base.adapter
    return (
        trainer.plan.may_share_trees
        and adapter.estimator is trainer.base.estimator
        and adapter.n_independent_trees() >= 2 * _N_DRAWS
        and not adapter.params["oob_score"]  # it would be computed on the last draw
        and not trainer.transformers_saw_all_labels
        # A splitter's training rows need not cover the table.
        and holdout.makes_own_folds
        and trainer.data.n_events >= FEW_ROWS
        and 3 <= len(holdout.own_splits) <= _N_DRAWS
    )


def fit_shared_forest(
    trainer: Trainer, holdout: Holdout, size: Size
) -> tuple[Fitted, HeldOutTest]:
    """Grow one forest on several draws from each fold, and test it by their trees."""
    splits, n_trees = holdout.own_splits, trainer.base.adapter.n_independent_trees()
    per_fold = _N_DRAWS // len(splits)
    drawer = trainer.with_plan(n_draws=per_fold)
    samples = [s for train, _ in splits for s in drawer.draw(train, size(train))]
    ends = np.linspace(0, n_trees, len(samples) + 1).astype(int).tolist()
    members = _grow_forest(trainer, samples, ends[1:])

    folds = []
    for place, split in zip(range(0, len(samples), per_fold), splits, strict=True):
        member = replace(
            members[place], trees=range(ends[place], ends[place + per_fold])
        )
        folds.append(Fold(Predictor([member], member.beta), split, trainer.data))
    rows = sorted_unique(np.concatenate([each.rows for each in samples]))
    beta = mean_beta(members)
    model = Model([Predictor([replace(members[0], rows=rows, beta=beta)], beta)])
    trainer.progress.note(
        f"The trees are shared out over {len(samples)} such draws, which between them "
        "hold the rows that are kept."
    )
    return Fitted(model, [Sample(rows, beta)]), score_test(trainer, holdout, folds)


def _grow_forest(
    trainer: Trainer, samples: list[Sample], n_trees: list[int]
) -> list[Member]:
    """Grow one forest, which has ``n_trees[i]`` after it learns from sample i."""
    forest = trainer.job(samples[0], trainer.seed()).estimator
    given, members = forest.warm_start, list[Member]()
    stage = trainer.progress.child("members", len(samples))
    with stage.running():
        for sample, total in zip(samples, n_trees, strict=True):
            job = trainer.job_for(
                forest.set_params(warm_start=True, n_estimators=total), sample
            )
            title = f"draw {len(members) + 1}/{len(samples)}"
            members.append(run_job(job, title, stage.child("member")).model.member)
    forest.set_params(warm_start=given)
    return members


def for_all_trees(
    sigmoid: Calibrator, test: HeldOutTest, by_model: Scores, seen: Ints, n_trees: int
) -> tuple[Calibrator, float]:
    """Steepen a sigmoid that was fitted to the votes of fewer trees than `n_trees`.

    The noise of the votes flattens it: 1 / slope is linear in 1 / trees, and so is D².
    Half of a fold's trees thus show both for all the trees. The gain in D² is returned.
    `seen` are the kept forest's training rows.
    """
    spans = [_trees_of(fold) for fold in test.folds]
    if test.scores is None or not spans or len(spans[0]) >= n_trees:
        return sigmoid, 0.0
    rows, parts = test.scores.thinned(), []
    for fold, span in zip(test.folds, spans, strict=True):
        held = rows.only(fold.split.test.codes[rows.rows] == rows.codes)
        middle = len(span) // 2
        for half in (span[:middle], span[middle:]) if len(held.rows) else ():
            fewer = fold._replace(predictor=fold.predictor.with_members(trees=half))
            with quiet_libraries():
                parts.append(score_fold(fewer, held.rows, held.weights / 2))
    halves, reach = Scores.joined(*parts), 1 - len(spans[0]) / n_trees
    own, flatter = refit_intercepts(sigmoid, rows), fit_sigmoid(halves, sigmoid.epsilon)
    if own.slope <= flatter.slope:
        return sigmoid, 0.0
    excess = reach * (own.slope / flatter.slope - 1)
    slope = own.slope / max(1 - excess, 1 / _MOST_STEEPENING)
    step = (slope - own.slope) / (own.slope - flatter.slope)
    intercepts = own.intercepts + step * (own.intercepts - flatter.intercepts)
    steeper = Calibrator(slope, intercepts, sigmoid.epsilon)
    # For the level, the rows that only a fold could score keep the folds' own sigmoid.
    logs, beta = by_model.logs, by_model.beta
    is_seen = np.isin(by_model.rows, seen)[:, None]
    gaps = (own(logs, beta) - steeper(logs, beta)) * is_seen
    by_model = replace(by_model, offsets=by_model.offsets + gaps)
    gain = reach * max(calibrated(rows, own).d2() - calibrated(halves, flatter).d2(), 0)
    return refit_intercepts(steeper, by_model.thinned()), gain


def _trees_of(fold: Fold) -> range:
    member = fold.predictor.members[0]
    forest = adapter_for(final_step(member.estimator))
    return member.trees or range(forest.n_independent_trees())
