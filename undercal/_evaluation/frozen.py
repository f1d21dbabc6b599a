"""Calibrate a trained model on rows that it may or may not have been trained on.

So it is never sharpened, and it is judged at the class shares of the rows themselves.
At those, its training rows show the right level however much it has memorised them.
"""

from dataclasses import replace

import numpy as np

from .._correction import to_logs
from .._data import Floats
from .._data.table import FAR_OFF, Data
from .._model.plain import can_fold_sigmoid
from .._model.records import Predictor
from .._numerics.calibrators import calibrated, possible_epsilons
from .._numerics.logistic import fit_intercepts
from .._numerics.scores import MANY_ROWS, STANDARD_ERRORS, Scores
from .._numerics.verdict import Verdict, choose_calibrator
from .._training.job import Fitted
from .._training.sample import class_limits, draw_to_score
from .evidence import evidence_of
from .holdout import Holdout
from .scoring import MOST_EVENTS, score_rows


def score_table(predictor: Predictor, data: Data) -> Scores:
    """Score some rows of each class, without any correction."""
    limits = class_limits(data.counts, MANY_ROWS, MOST_EVENTS)
    drawn = draw_to_score(data, data.whole, limits, np.random.default_rng(0))
    return score_rows(replace(predictor, beta=np.ones(len(limits))), data, *drawn)


def are_downsampled(rows: Scores, beta: Floats, class_weights: Floats) -> bool | None:
    """Tell whether the rows were kept at `beta`, as the model's training rows were.

    The model is right on such rows, and on the population's it is off by just `beta`.
    The result is None if it is clearly neither.
    """
    distance = np.ptp(np.log(beta))
    if distance < np.log(FAR_OFF):  # the two hardly differ
        return True
    logs = to_logs(rows.proba + 1e-12) - np.log(class_weights)
    bias = -fit_intercepts(logs, rows.codes, rows.weights)
    by_chance = STANDARD_ERRORS / np.sqrt(np.bincount(rows.codes).min())
    gaps = np.ptp(bias), np.ptp(bias - np.log(beta))
    is_clear = min(gaps) < min(np.log(2), distance / 3) + by_chance
    return bool(gaps[0] < gaps[1] + by_chance) if is_clear else None


def calibrate_frozen(
    fitted: Fitted, rows: Scores, holdout: Holdout, kept: Floats | None
) -> Fitted:
    """Calibrate where the rows, which were `kept` at these rates, show a need."""
    predictor, ones = fitted.model.predictor, np.ones(rows.logs.shape)
    kept = np.ones(len(predictor.beta)) if kept is None else kept
    rows = replace(rows, beta=ones * predictor.beta)
    population = replace(rows, weights=rows.weights / kept[rows.codes]).thinned()
    # The offsets take the population's probabilities back to the rows' class shares.
    rows = replace(rows, offsets=ones * np.log(kept))
    epsilons = possible_epsilons(rows)
    if can_fold_sigmoid(predictor) and not rows.has_exact_zeros():
        epsilons = [None, *epsilons]
    verdict = choose_calibrator(
        rows, rows, are_alike=True, epsilons=epsilons, most_slope=1
    )
    sigmoid = verdict.calibrator
    # Like every other report, this one describes the population.
    evidence = evidence_of(
        Verdict(sigmoid, verdict.reason, population, calibrated(population, sigmoid)),
        rows,
        rows,
        source="the rows given, which flatter the estimator if it was trained on them",
        n_events=holdout.data.n_events,
        clusters_of=holdout.clusters_of,
    )
    model = fitted.model.with_calibrator(sigmoid)
    return replace(fitted, model=model, evidence=evidence)
