"""Check a fitted model by what it does, on its own rows and on the discarded ones."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from .._core import evidence
from .._core.evidence import Level, Scored
from .._data.labels import rarest
from .._data.rows import take_rows
from .._data.types import Floats, Ints, Table
from .._fitted.model import Member, Model, all_members, make_model
from .._fitted.predict import mean_scores, predict_proba
from .._sample.draws import draw_rows
from .._sample.sample import Part, Sample
from .._sample.uniform import UniformSampler
from .._warnings import warn
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.scores import BadScores, not_probabilities
from .learner import Learner
from .runner import Runner

_OWN_ROWS = 400  # of each class, among those that the model was trained on
# Discarded rows. Each look follows only if the last left a suspicion, and the third
# only for under-prediction, which shows in the far tail.
_LOOKS = (2_000, 20_000, 100_000)
_STEEP, _FLAT = 2.0, 0.5  # calibration slopes beyond these are worth a warning

_CALIBRATE = "set calibration='sigmoid' in UndersampledCalibratedClassifier"
_OFF = "self_check=False turns this check off."


def own_rows(
    member: Member, sample: Sample, learner: Learner, rng: np.random.Generator
) -> Scored | None:
    """Score some training rows on the scale of training; refuse a base that cannot."""
    weights, rates = learner.terms(sample)
    codes = learner.data.labels.codes[sample.rows]
    picked = _pick(codes, weights, len(sample.shares), _OWN_ROWS, rng)
    scores = check_scores(member, take_rows(learner.data.X, sample.rows[picked.rows]))
    if scores is None:
        return None
    scored = Scored(scores, codes[picked.rows], picked.stand_in_weights(weights, codes))
    return scored if rates is None else scored.times(rates[picked.rows])


def check_scores(member: Member, X: Table) -> Floats | None:
    """Return a member's probabilities, if it has any; refuse what is not."""
    estimator = member["estimator"]
    try:
        scores = mean_scores([member], X, alone=True)
    except BadScores:
        raise
    except Exception as error:
        cause = f"{type(estimator).__name__} cannot predict on rows of X: {error}\n"
        if not isinstance(estimator, FrozenEstimator):
            raise ValueError(
                f"{cause}Its predict_proba must work on X alone. {_OFF}"
            ) from error
        warn(f"The self-check could not run. {cause}Pass its training rows, or no X.")
        return None
    if member["margins"]:
        return None
    totals = scores.sum(axis=1)
    if np.abs(totals - 1).max() > 0.01:
        found = f"rows that sum to between {totals.min():.3g} and {totals.max():.3g}"
        raise not_probabilities(estimator, found)
    return scores


def undoes_class_weights(
    member: Member,
    sample: Sample,
    learner: Learner,
    rates: Floats,
    rng: np.random.Generator,
) -> bool:
    """Tell whether the base is off on the rows, and right once `rates` are undone.

    Then the rows were never thinned: the base weighted its classes, or it is frozen and
    was trained on other rows.
    """
    data, estimator = learner.data, member["estimator"]
    labels, usual = data.labels, int(np.argmax(data.labels.counts))
    settings = rebalancing_settings(estimator, labels.counts, data.mix)
    explains = isinstance(estimator, FrozenEstimator) or any(
        "weight" in each or "unbalance" in each for each in settings
    )
    # Weights that shift the classes as well would make a match a coincidence.
    is_natural = np.ptp(np.log(data.prior / labels.counts)) < 0.2
    own = own_rows(member, sample, learner, rng) if explains and is_natural else None
    if own is None:
        return False
    before, after = (
        np.abs(evidence.excess_log_odds(rows, usual)).max()
        for rows in (own, own.times(1 / rates))
    )
    return bool(after < min(np.log(evidence.FAR_OFF), before / 2))


@dataclass(frozen=True)
class SelfCheck:
    """Judges a model that has only the formula to correct it."""

    model: Model
    sample: Sample  # that of the first member
    learner: Learner
    inner_rates: Floats  # a correction inside the base, which is not ours to judge
    rng: np.random.Generator

    def run(self, own: Scored) -> None:
        """Warn of the first fault that shows."""
        own = own.times(self.inner_rates)
        on_own = evidence.level_on_training_rows(own, self.usual)
        seen, unseen = self._parts()
        if not unseen.counts.any():
            fault = self._rebalanced(on_own) or self._slope(own, own)
        else:
            fault = self._judge_table(seen, unseen, own, on_own)
        if fault:
            warn(f"{fault} {_OFF}")

    @property
    def usual(self) -> int:
        return int(np.argmax(self.learner.data.labels.counts))

    def _judge_table(
        self, seen: Part, unseen: Part, own: Scored, on_own: Level | None
    ) -> str | None:
        data = self.learner.data
        counts, trained = data.labels.counts, self._score(self.model, seen, _OWN_ROWS)
        for size in _LOOKS:
            try:
                discarded = self._score(self.model, unseen, size)
            except (BadScores, TypeError):  # a fit on all rows would fail on these too
                raise
            except Exception as error:  # it may come of the sample, so the fit stands
                return (
                    "The self-check could not run, because the fitted model fails on "
                    f"rows that were not in its sample: {error}\nIt will fail on such "
                    "rows in predict too. Make the estimator accept them (for an "
                    "encoder, set handle_unknown)."
                )
            # A draw by weight leaves only light rows, which do not stand for the class.
            judged = (
                discarded if self.sample.weight_factors is None else trained + discarded
            )
            high = evidence.over_prediction(judged, self.usual, data.prior, counts)
            if high and high.is_certain:
                return self._too_high(high, on_own)
            if on_own:
                return self._rebalanced(on_own)
            low = evidence.under_prediction(trained + discarded, self.usual, counts)
            if low and low.is_certain:
                return self._too_low(low)
            if not (low or (high and size == _LOOKS[0])) or unseen.counts.max() <= size:
                break
        return self._slope(trained + discarded, own)

    def _parts(self) -> tuple[Part, Part]:
        """Split the rows into those that some model has seen, and the others."""
        data = self.learner.data
        guide = self.model["folds"][0]["guide"]
        is_seen = np.zeros(data.n_rows, dtype=bool)
        for member in all_members(self.model) + ([guide["pilot"]] if guide else []):
            rows = member["rows"]
            is_seen[self.sample.rows if rows is None else rows] = True
        unseen = Part.without(data.labels, is_seen)
        return Part.without(data.labels, np.logical_not(is_seen, out=is_seen)), unseen

    def _score(self, model: Model, part: Part, size: int) -> Scored:
        """Score up to `size` rows of each class, weighted to stand for the part."""
        data = self.learner.data
        sampler = UniformSampler(part, data.population_weights)
        limit = np.where(np.arange(len(part.counts)) == self.usual, size, _OWN_ROWS)
        (sample,) = sampler.draw(part, np.minimum(part.counts, limit), 1, self.rng)
        codes = data.labels.codes[sample.rows]
        weights = sample.stand_in_weights(data.population_weights, data.labels.codes)
        proba = predict_proba(model, take_rows(data.X, sample.rows))
        return Scored(proba, codes, weights).times(self.inner_rates).only(weights > 0)

    def _slope(self, rows: Scored, own: Scored) -> str | None:
        column = rarest(self.learner.data.labels.counts)
        slope = evidence.calibration_slope(rows, column, self.usual)
        if slope is None:
            return None
        if slope.estimate + slope.error < _FLAT:
            how = "too extreme. Regularise the estimator more"
        elif slope.estimate - slope.error > _STEEP and self._is_timid(own, column):
            how = "too timid. Regularise the estimator less, train it for longer"
        else:
            return None
        return (
            f"The calibration slope of class {self._label(column)!r} is about "
            f"{slope.estimate:.2g}, where 1 is right, so its probabilities are {how}, "
            f"or {_CALIBRATE}."
        )

    def _is_timid(self, own: Scored, column: int) -> bool:
        """Overfitting steepens the slope on training rows too; one more fit tells."""
        learner, sample = self.learner, self.sample
        if isinstance(learner.base.estimator, FrozenEstimator):
            return False
        if roc_auc_score(own.codes == column, own.proba[:, column]) > 0.99:
            return False  # it knows its rows by heart
        labels = learner.data.labels
        codes = labels.codes[sample.rows]
        counts = labels.count(codes)
        (kept,) = draw_rows(codes, counts - counts // 4, self.rng)
        smaller = _subsample(sample, kept)
        ((fold, _),) = learner.fit("check", [smaller], [0], Runner())
        is_seen = np.zeros(len(labels.codes), dtype=bool)
        is_seen[smaller.rows] = True
        rows = self._score(make_model([fold]), Part.without(labels, is_seen), _LOOKS[0])
        slope = evidence.calibration_slope(rows, column, self.usual)
        return slope is not None and slope.estimate - slope.error / 2 > evidence.FAR_OFF

    def _rebalanced(self, level: Level | None) -> str | None:
        return level and (
            f"On its own training rows, the estimator's odds of class "
            f"{self._label(level.column)!r} are {_times(level.factor)}. It rebalances "
            "the classes by some means, stops too early, or was trained on other class "
            f"shares than those of y. Remove the cause, or {_CALIBRATE}."
        )

    def _too_high(self, level: Level, on_own: Level | None) -> str:
        cause = (
            self._rebalanced(on_own)
            or "The formula cannot mend an overconfident estimator."
        )
        return (
            f"Probabilities of class {self._label(level.column)!r} are "
            f"{_times(level.factor)}, or more, on discarded rows of class "
            f"{self._label(self.usual)!r}. {cause} Set calibration='sigmoid', average "
            "draws with n_estimators=5, or keep more rows (sampling_strategy=0.1)."
        )

    def _too_low(self, level: Level) -> str:
        return (
            f"Probabilities of class {self._label(level.column)!r} are "
            f"{_times(level.factor)}: they add up to {level.factor:.0%} of its rows. A "
            "penalty weighs more on a small sample, most of all where the classes are "
            "nearly separable. Set calibration='sigmoid', regularise less, or keep "
            "more rows (tolerance=0.02)."
        )

    def _label(self, column: int) -> object:
        return self.learner.data.labels.classes.tolist()[column]


def _times(factor: float) -> str:
    if factor > 1:
        return f"about {factor:.1f} times too high"
    return f"about {1 / max(factor, 1e-9):.1f} times too low"


def _pick(
    codes: Ints, weights: Floats, n_classes: int, size: int, rng: np.random.Generator
) -> Sample:
    part = Part(codes, np.bincount(codes, minlength=n_classes))
    sizes = np.minimum(part.counts, size)
    return UniformSampler(part, weights).draw(part, sizes, 1, rng)[0]


def _subsample(sample: Sample, kept: Ints) -> Sample:
    rates, factors = sample.guided_rates, sample.weight_factors
    return replace(
        sample,
        rows=sample.rows[kept],
        guided_rates=None if rates is None else rates[kept],
        weight_factors=None if factors is None else factors[kept],
    )
