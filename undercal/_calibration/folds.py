"""Score each fold's held-out rows, and fit one calibrator to all of them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .._core.calibrators import Calibrator, calibrate, fit_calibrator
from .._core.evidence import Scored
from .._core.skill import calibration_helps
from .._correction import against_rest, normalise, to_logs, to_proba
from .._data.data import Data
from .._data.labels import rarest
from .._data.rows import chunks
from .._data.types import Floats, Ints, Mask
from .._model import make_model
from .._predict import predictor_logs
from .._samplers.evaluation import EvaluationSet, score_enough_rows
from .._training.fit import Fitted
from .._training.plan import Plan, Size, record_log_odds
from .._training.workers import Workers

# Too few held-out rows grow by this factor. A larger one would score needless rows.
_GROWTH = 8
# A calibration that levels off cannot be written into a linear model. So it is used
# only where it adds this share of the skill to a straight one.
_GAIN_FOR_BOUNDS = 0.1
# This many majority rows with high scores estimate the curve's top to within about 7%.
_ENOUGH_HIGH_SCORES = 200


class HeldOutScores(NamedTuple):
    """Held-out rows, with what the model of their fold says before its correction."""

    rows: Ints
    codes: Ints
    weights: Floats
    logs: Floats  # (n, k) log-probabilities on the scale of training, or margins
    beta: Floats  # (n, k) keep rates that the formula would undo

    def only(self, mask: Mask) -> "HeldOutScores":
        """Return some of the rows."""
        return HeldOutScores._make([values[mask] for values in self])

    @classmethod
    def of(cls, scored: Scored, beta: Floats | float = 1.0) -> "HeldOutScores":
        """Move probabilities that were corrected by `beta` to the scale of training."""
        row_beta = np.broadcast_to(beta, scored.proba.shape)
        logs = normalise(to_logs(scored.proba) + np.log(row_beta))
        return cls(np.arange(len(logs)), scored.codes, scored.weights, logs, row_beta)

    def corrected(self) -> Scored:
        """Return the rows with the probabilities that the formula gives them."""
        return Scored(to_proba(self.logs - np.log(self.beta)), self.codes, self.weights)

    def in_events(self) -> Floats:
        """Return the weights on a scale that gives an event a weight of about 1."""
        totals = np.bincount(self.codes, self.weights, self.logs.shape[1])
        rare = rarest(np.where(totals > 0, totals, np.inf))
        return self.weights * np.sum(self.codes == rare) / totals[rare]


def fit_at(plan: Plan, size: Size) -> Fitted:
    """Draw samples of this size, fit the members, and calibrate them on any folds."""
    whole, ensemble = plan.learner.whole, plan.options.ensemble
    if not plan.folds:
        return plan.fit(plan.draw([whole], size))
    # Unless the folds' models are kept, the final one learns from all the rows.
    subsets = [train for train, _ in plan.folds] + [whole] * (not ensemble)
    if plan.unwraps:
        trained = [plan.fit_apart(subset, size) for subset in subsets]
    else:
        trained = plan.fit_members(plan.draw(subsets, size), len(subsets))
    on_folds, final = trained[: len(plan.folds)], None if ensemble else trained[-1]
    if final:
        record_log_odds(trained, plan.data.X)
    calibrator = _calibrate_folds(plan, on_folds, final)
    kept = [final] if final else on_folds
    model = make_model([each.predictor for each in kept], calibrator)
    return Fitted(model, kept[0].sample)


def _calibrate_folds(
    plan: Plan, on_folds: list[Fitted], final: Fitted | None
) -> Calibrator:
    """Fit one calibrator to all folds, since each alone has too few events.

    `final` is the model that the calibrator will serve, unless the folds' are kept.
    """
    data, workers, method = plan.data, plan.workers, str(plan.options.calibration)
    held_out, rng = [rows for _, rows in plan.folds], plan.randomness.rng
    _check_every_class_is_held_out(held_out)

    def growth(scores: HeldOutScores, n_steps: int) -> int | None:
        return None if covers_the_events(scores, data.rare) else _GROWTH

    score = partial(score_held_out, on_folds, workers)
    scores, scored_sets = score_enough_rows(held_out, score, growth, rng)
    is_separable = scored_sets is not held_out  # few other rows scored like events

    workers.progress.log(f"calibrating with the method {method!r}")
    members = [member for each in on_folds for member in each.predictor["members"]]
    # Smoothing is for probabilities of exactly 0 and 1, which log-odds never give.
    has_log_odds = len(members) == len(on_folds) and all(m["log_odds"] for m in members)
    calibrator = fit_calibrator(
        method,
        scores.logs,
        scores.beta,
        scores.codes,
        scores.weights,
        margins=members[0]["margins"],
        smooth=not has_log_odds or (plan.may_bound_scores and needs_bounds(scores)),
    )
    is_binary = len(data.labels.classes) == 2
    if final and is_separable and is_binary and final.sample.guided_beta is None:
        _match_final_model(calibrator, scores, final, data, workers)
    return calibrator


def needs_bounds(scores: HeldOutScores) -> bool:
    """Tell whether a few extreme log-odds would flatten a straight calibration.

    A linear model gives them to rows with outlying features, such as a huge amount.
    """
    logs, beta, codes = scores.logs, scores.beta, scores.codes
    weights, fits = scores.in_events(), []
    for smooth in (False, True):
        curve = fit_calibrator("sigmoid", logs, beta, codes, weights, smooth=smooth)
        fits.append(Scored(to_proba(calibrate(curve, logs, beta)), codes, weights))
    return calibration_helps(fits[0], fits[1], _GAIN_FOR_BOUNDS)


def score_held_out(
    fitted: list[Fitted], workers: Workers, *sets: EvaluationSet
) -> HeldOutScores:
    """Let each model score its own evaluation set, and pool the results."""
    workers.progress.log(f"scoring {sum(len(s.rows) for s in sets):,} held-out rows")
    arguments = (
        (model.predictor, chunk)
        for model, own in zip(fitted, sets, strict=True)
        for chunk in chunks(own.data.X, own.rows)
    )
    scored = workers.map(predictor_logs, arguments, len(fitted))
    return HeldOutScores(
        rows=np.concatenate([each.rows for each in sets]),
        codes=np.concatenate([each.codes for each in sets]),
        weights=np.concatenate([each.weights for each in sets]),
        logs=np.concatenate([logs for logs, _ in scored]),
        beta=np.concatenate([np.broadcast_to(r, logs.shape) for logs, r in scored]),
    )


def _check_every_class_is_held_out(sets: list[EvaluationSet]) -> None:
    classes = sets[0].data.labels.classes
    totals = [np.bincount(each.codes, each.weights, len(classes)) for each in sets]
    absent = np.sum(totals, axis=0) == 0
    if absent.any():
        raise ValueError(
            f"The {len(sets)} folds of cv hold out no rows of class "
            f"{classes[absent].tolist()} with any weight, so there is nothing to "
            "calibrate it on. Use a stratified splitter, or larger test sets."
        )


def covers_the_events(scores: HeldOutScores, rare: int) -> bool:
    """Tell whether enough other rows score as high as the upper half of the events.

    Where the classes are nearly separable, a small draw holds none of the few majority
    rows that decide how high the events' probabilities should be.
    """
    finite = np.where(np.isfinite(scores.logs), scores.logs, -50)
    log_odds = np.add(*against_rest(finite, scores.beta))[:, rare]
    events = log_odds[scores.codes == rare]
    n_above = np.sum(log_odds[scores.codes != rare] >= np.median(events))
    return n_above >= min(len(events) / 2, _ENOUGH_HIGH_SCORES)


def _match_final_model(
    calibrator: Calibrator,
    scores: HeldOutScores,
    final: Fitted,
    data: Data,
    workers: Workers,
) -> None:
    """Move the intercept, so that the final model predicts the folds' event count.

    Between nearly separable classes the curve is steep, and magnifies any difference
    between the final model and the folds'. Majority rows that the final model was not
    trained on show how large that difference is.
    """
    (column,), (curve,) = calibrator["columns"], calibrator["curves"]
    is_unseen = (scores.codes != column) & ~np.isin(scores.rows, final.sample.rows)
    if not is_unseen.any():
        return
    by_folds, coef = scores.only(is_unseen), curve["coef"]
    unseen = EvaluationSet(data, by_folds.rows, by_folds.weights)
    by_final = score_held_out([final], workers, unseen)

    def log_total(scored: HeldOutScores, shift: float) -> float:
        curve["coef"] = coef + np.array([shift, 0, 0])
        logs = calibrate(calibrator, scored.logs, scored.beta)
        return logsumexp(logs[:, column], b=scored.weights)

    wanted = log_total(by_folds, 0)
    best = minimize_scalar(
        lambda shift: (log_total(by_final, shift) - wanted) ** 2, bounds=(-3, 3)
    )
    curve["coef"] = coef + np.array([best.x, 0, 0])
