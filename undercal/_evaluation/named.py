"""The calibrations that are asked for by name, which fit a model on every fold."""

from dataclasses import replace
from itertools import chain

import numpy as np

from .._data.table import Subset
from .._model.records import Model
from .._numerics.bends import fit_bends
from .._numerics.calibrators import best_sigmoid, calibrated, refit_intercepts
from .._numerics.scores import ROWS_PER_EVENT, SOME_ROWS
from .._numerics.verdict import Verdict
from .._training.job import Fitted
from .._training.prepare import refit_on_rows
from .._training.trainer import Size, Trainer
from .calibration import bounds_to_try, count_events
from .evidence import evidence_of
from .holdout import Holdout
from .scoring import (
    MOST_EVENTS,
    Fold,
    score_by_kept_model,
    score_folds,
    scoring_the_table,
)


def calibrate_on_folds(trainer: Trainer, holdout: Holdout, size: Size) -> Fitted:
    """Fit a whole model on every fold, and one named calibration to all of them."""
    method, ensemble = str(trainer.plan.calibration), trainer.plan.ensemble
    data, splits = replace(trainer.data, X=holdout.data.X), holdout.every_split()
    totals = np.sum([data.totals(split.test.codes) for split in splits], axis=0)
    if absent := [code for code in (data.rare, data.majority) if not totals[code]]:
        raise ValueError(
            f"The {len(splits)} folds of cv hold out no rows of class "
            f"{data.classes[absent].tolist()} with any weight, so there is "
            "nothing to calibrate it on. Use a stratified splitter, or larger test "
            "sets."
        )
    # Unless the folds' models are kept, the final one learns from all the rows.
    subsets = [split.train for split in splits] + [data.whole] * (not ensemble)
    if not trainer.transformers_saw_all_labels:
        draws = [trainer.draw(each, size(each)) for each in subsets]
        trained = trainer.fit(chain.from_iterable(draws), len(subsets))
        trained = [replace(k, model=trainer.assemble(k.model)) for k in trained]
    else:
        trained = [_fit_with_own_transformers(trainer, size, each) for each in subsets]
    # The models share one calibrator, so either all are read as log-odds or none is.
    is_linear = not ensemble and all(k.model.member.has_log_odds for k in trained)
    predictors = [
        k.model.predictor.with_members(has_log_odds=is_linear) for k in trained
    ]
    kept = trained[0 if ensemble else -1]
    kept = replace(kept, model=Model(predictors if ensemble else predictors[-1:]))

    pairs = zip(predictors, splits, strict=False)
    folds = [Fold(*each, data, is_later=holdout.follows_time) for each in pairs]
    # A bent curve needs more held-out rows than a straight line does.
    n_rows = max(SOME_ROWS, 2 * ROWS_PER_EVENT * min(data.n_events, MOST_EVENTS))
    with scoring_the_table():
        scores = score_folds(trainer, holdout, folds, n_rows)
    scores = scores.only(scores.weights > 0)
    epsilons = bounds_to_try(trainer, is_linear, scores)
    if kept.model.member.has_margins_only:
        epsilons = [None]
    calibrator = best_sigmoid(scores.thinned(), epsilons)
    bends = (
        () if method == "sigmoid" else fit_bends(method, calibrated(scores, calibrator))
    )
    before = scores.thinned()
    after = calibrated(before, replace(calibrator, bends=bends))
    by_model = scores
    if not ensemble:  # the level comes from the kept model, which is not the folds'
        by_model = score_by_kept_model(kept, data, scores, folds, holdout.rng)
        calibrator = refit_intercepts(calibrator, by_model.thinned())
    calibrator = replace(calibrator, bends=bends)

    verdict = Verdict(calibrator, f"calibration is {method!r}", before, after)
    trainer.progress.log(f"calibrating, since {verdict.reason}")
    evidence = evidence_of(
        verdict,
        scores,
        by_model,
        source=f"{len(folds)} folds",
        n_events=count_events(data, folds),
        clusters_of=holdout.clusters_of,
    )
    model = replace(
        kept.model,
        calibrator=calibrator,
        calibration=method,
        has_named_calibration=True,
    )
    return replace(kept, model=model, evidence=evidence)


def _fit_with_own_transformers(trainer: Trainer, size: Size, subset: Subset) -> Fitted:
    """Fit a whole Pipeline, whose transformers see no row outside the subset."""
    rows = subset.rows()
    if trainer.task and subset.n_rows < trainer.data.n_rows:
        trainer = refit_on_rows(trainer, rows, is_quiet=False)
    whole = trainer.data.whole
    (fitted,) = trainer.fit(trainer.draw(whole, size(whole)))
    model = trainer.assemble(fitted.model)
    members = [replace(each, rows=rows[each.rows]) for each in model.members]
    samples = [replace(each, rows=rows[each.rows]) for each in fitted.samples]
    return Fitted(model.with_predictor(members=members), samples)
