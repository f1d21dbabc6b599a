"""Train the base on samples, and undo the sampling in training where that is asked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.correction import constant_rates
from .._data.data import Data, own_rates
from .._data.rows import take_kernel, take_rows
from .._data.types import Estimator, Floats, Ints, Table
from .._fitted.model import Member, Predictor, make_member, mean_rates
from .._sample.draws import new_seed
from .._sample.sample import Sample, Subset
from .._sample.uniform import UniformSampler
from .._wrapped.arguments import takes_weights
from .._wrapped.base import Base
from .._wrapped.scores import protect
from .._wrapped.training import Job
from .._wrapped.traits import is_pairwise, seeded_copy
from .._wrapped.walk import final_step
from .runner import Runner
from .validation import weigh_validation

# Where weights and offsets share the correction at 1:K, weights undo a factor of K / 3,
# and at least 4. With less, the riskiest rows come out too low; with more, too high.
_LEAST_WEIGHT, _WEIGHT_PER_RATIO = 4, 1 / 3


@dataclass(frozen=True)
class FittedSample:
    """A fitted estimator, with the rows and keep rates that it learnt from.

    If the predictor averages several draws, `sample` is the first of them.
    """

    predictor: Predictor
    sample: Sample

    @property
    def member(self) -> Member:
        """The member that was trained on `sample`."""
        return self.predictor["members"][0]

    @property
    def estimator(self) -> Estimator:
        """That member's fitted estimator."""
        return self.member["estimator"]


class TrainingTerms(NamedTuple):
    """How the rows of a sample enter the training loss."""

    weights: Floats
    offset_rates: Floats | None  # (n, k) keep rates that offsets undo, if any do


@dataclass(frozen=True)
class Learner:
    """A base, the rows that it may learn from, and where their sampling is undone.

    Upstream downsampling is always undone in training, because the rows to predict
    come without keep rates.
    """

    base: Base
    data: Data
    corrects_in_fit: bool = False
    is_pilot: bool = False
    # The user's own pilot may read columns that the base ignores. See `terms`.
    has_foreign_pilot: bool = False
    # With `tolerance`, a fit on a sample should behave like the fit on all rows: limits
    # that count rows are scaled, and weights take a share of the correction.
    imitates_all_rows: bool = False

    def __post_init__(self) -> None:
        if not self.corrects_in_fit and self.data.upstream is None:
            return
        estimator = self.base.estimator
        if not (self.uses_offsets or takes_weights(estimator, self.base.method)):
            cause = "correct_in='fit'" if self.corrects_in_fit else "sample_beta"
            raise ValueError(
                f"{cause} corrects in training, with offsets or sample_weight, and "
                f"{type(final_step(estimator)).__name__} takes neither. Use an "
                "estimator that takes weights, or correct one rate for all rows when "
                "predicting (correct_in='predict', and beta in place of sample_beta)."
            )

    @cached_property
    def uses_offsets(self) -> bool:
        """Whether offsets, and not only weights, can undo sampling in training."""
        return self.base.takes_offsets

    @property
    def adds_rare_kinds(self) -> bool:
        """Whether samples get the rows of `Samplers.rare_kinds`."""
        return self.imitates_all_rows and self.uses_offsets

    @cached_property
    def whole(self) -> Subset:
        """All the rows."""
        return Subset.whole(self.data.labels)

    @cached_property
    def uniform(self) -> UniformSampler:
        """The uniform sampler, which allows for the weights that the base will get."""
        return UniformSampler(self.whole, self.data.population_weights)

    @cached_property
    def constant_upstream(self) -> Floats:
        """The part of each class's upstream keep rates that weights need not undo."""
        upstream, labels = self.data.upstream, self.data.labels
        if upstream is None or self.base.method != "fit":
            return np.ones(len(labels.classes))
        if not (self.uses_offsets or self.base.is_shifted_after_training):
            return np.ones(len(labels.classes))
        return constant_rates(upstream, labels.codes)

    def terms(self, sample: Sample) -> TrainingTerms:
        """Return the weights and offsets with which the base learns from a sample.

        An offset is valid only for a keep rate that tells no more about the label than
        the base's features do. That holds for a constant rate and for undercal's own
        pilot. Of any other rate, offsets undo a constant part, and weights the rest.
        """
        data, codes = self.data, self.data.labels.codes[sample.rows]
        weights = sample.weights(data.weights)
        if data.upstream is None and not self.corrects_in_fit:
            return TrainingTerms(weights, None)

        to_undo = np.ones(sample.rates.shape)
        by_offsets = to_undo * self.constant_upstream
        if data.upstream is not None:
            to_undo *= data.upstream[sample.rows]
        if self.corrects_in_fit:
            to_undo *= sample.rates
        if self.corrects_in_fit and self.uses_offsets:
            by_offsets *= self._own_offset_rates(sample, codes)
        weights = weights * (own_rates(by_offsets, codes) / own_rates(to_undo, codes))
        return TrainingTerms(weights, None if (by_offsets == 1).all() else by_offsets)

    def _own_offset_rates(self, sample: Sample, codes: Ints) -> Floats:
        """Return the part of the sampler's keep rates that offsets undo."""
        rates = sample.rates
        if self.has_foreign_pilot:
            rates = np.broadcast_to(constant_rates(rates, codes), rates.shape)
        if not (self.imitates_all_rows and self.base.adapter.gains_from_weights()):
            return rates
        # Offsets alone take smaller steps in risky regions than all rows would, a bias
        # that trials share and so cannot see. Weights alone are noisy on small samples.
        # The weights' share grows with the sample, so that the bias fades.
        counts = self.data.labels.count(codes)
        return np.minimum(
            1,
            rates
            * np.maximum(_LEAST_WEIGHT, _WEIGHT_PER_RATIO * counts / counts.min()),
        )

    def fit(
        self,
        role: str,
        samples: Iterable[Sample],
        seeds: list[int | None],
        runner: Runner,
    ) -> list[FittedSample]:
        """Fit a clone on each sample. `role` names the fits in progress reports."""
        drawn: list[Sample] = []

        def jobs() -> Iterator[Job]:
            # One at a time, since a sampler that makes rows can make more than X has.
            for sample, seed in zip(samples, seeds, strict=True):
                drawn.append(replace(sample, synthetic=None))
                # Transformers that are fitted twice must come out alike.
                if seed is None and self.base.fits_transformers_twice:
                    seed = new_seed(runner.rng)
                share = len(sample.rows) / self.data.n_rows
                yield self.job(self.new_estimator(share, seed), sample, runner)

        estimators = runner.train(role, jobs(), len(seeds))
        return [
            self.record(estimator, sample, sample.rows)
            for estimator, sample in zip(estimators, drawn, strict=True)
        ]

    def new_estimator(self, share: float, seed: int | None) -> Estimator:
        """Return an unfitted clone, for a sample with this share of the rows."""
        base = self.base.scaled_to(share) if self.imitates_all_rows else self.base
        return seeded_copy(base.estimator, seed)

    def correction_left(self, sample: Sample) -> Floats:
        """Return the class keep rates that training leaves for prediction to undo."""
        return np.ones(len(sample.shares)) if self.corrects_in_fit else sample.shares

    def for_trials(self) -> "Learner":
        """Return a learner whose fits the user's callbacks and logs do not notice."""
        return replace(self, base=self.base.as_trial())

    def fit_whole(self, runner: Runner) -> FittedSample:
        """Fit on X itself, without indexing it and without seeding the estimator."""
        sample = Sample(np.arange(self.data.n_rows), np.ones(len(self.whole.counts)))
        seed = 0 if self.base.fits_transformers_twice else None
        job = self.job(
            seeded_copy(self.base.estimator, seed), sample, runner, cut=False
        )
        (estimator,) = runner.train("member", [job], 1)
        return self.record(estimator, sample, rows=None)

    def record(
        self, estimator: Estimator, sample: Sample, rows: Ints | None
    ) -> FittedSample:
        """Pair a fitted estimator with the correction that is left for prediction."""
        classes = self.data.labels.classes
        member = make_member(estimator, classes, sample.shares, rows, self.data.n_rows)
        left = self.correction_left(sample)
        predictor = Predictor(members=[member], correction=left, guide=sample.guide)
        return FittedSample(predictor, sample)

    def job(
        self, estimator: Estimator, sample: Sample, runner: Runner, *, cut: bool = True
    ) -> Job:
        """Describe one fit. The rows are cut here, so that a worker gets no others."""
        base, labels = self.base, self.data.labels
        per_row = base.per_row + ["sample_beta"] * (self.data.upstream is not None)
        if sample.synthetic is not None and per_row:
            raise ValueError(
                f"The sampler makes new rows, which have no {per_row[0]}. Leave that "
                "argument out, or use a sampler that only selects rows."
            )
        rows, terms = sample.rows if cut else None, self.terms(sample)
        X, y = sample.synthetic or (self._features(rows), labels.take(sample.rows))
        validation = base.validation
        if validation:
            # A shift that comes after training is missing while the base validates.
            pending = 1.0 if self.uses_offsets else self.constant_upstream
            validation = weigh_validation(
                validation,
                self.data,
                sample,
                self.corrects_in_fit,
                pending,
                runner.report,
            )
        continues = (
            base.earlier_model is not None
            and base.is_adjustable
            and base.adapter.is_logistic()
            and sample.synthetic is None
        )
        return Job(
            estimator=estimator,
            X=X,
            y=y,
            codes=labels.codes[sample.rows],
            classes=labels.classes,
            params=base.params_for(rows),
            weights=terms.weights if self._changes_weights(sample, terms) else None,
            rates=terms.offset_rates,
            validation=validation,
            earlier=base.earlier_model if continues else None,
            takes_offsets=self.uses_offsets,
            method=base.method,
        )

    def _changes_weights(self, sample: Sample, terms: TrainingTerms) -> bool:
        """Tell whether the base must get other weights than the user gave it."""
        given = self.data.weights
        if (
            given is None
        ):  # a pilot that takes no weights needs no weight factors either
            return not self.is_pilot and bool((terms.weights != 1).any())
        return not np.array_equal(terms.weights, given[sample.rows])

    def _features(self, rows: Ints | None) -> Table:
        X = self.data.X
        if rows is None:
            return protect(self.base.estimator, X)
        if not is_pairwise(self.base.estimator):
            # A sampler object may repeat rows, so their number alone would not tell.
            is_all = len(rows) == self.data.n_rows and (np.diff(rows) > 0).all()
            return protect(self.base.estimator, X) if is_all else take_rows(X, rows)
        if np.shape(X) != (self.data.n_rows,) * 2:
            raise ValueError(
                "A precomputed kernel must be a square matrix, with one column per "
                f"training row; got shape {np.shape(X)}."
            )
        return take_kernel(X, rows, rows)


def average_draws(draws: list[FittedSample], corrects_in_fit: bool) -> FittedSample:
    """Join members that were sampled alike, so that their scores are averaged."""
    first, members = draws[0], [draw.member for draw in draws]
    correction = (
        first.predictor["correction"] if corrects_in_fit else mean_rates(members)
    )
    guide = first.predictor["guide"]
    predictor = Predictor(members=members, correction=correction, guide=guide)
    return FittedSample(predictor, first.sample)
