"""Train the base on samples, and undo the sampling in training where that is asked."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.correction import constant_rates
from ..._data.data import Data, own_rates
from ..._data.gaps import first_rows_beyond, unlisted_levels
from ..._data.rows import take_kernel, take_rows
from ..._data.types import Estimator, Floats, Ints, Table
from ..._fitted.model import Member, Predictor, make_member, mean_rates
from ..._sample.sample import Sample, Split, Subset
from ..._sample.uniform import UniformSampler
from ..._warnings import Finding
from ..._wrapped.arguments import takes_weights
from ..._wrapped.base import Base
from ..._wrapped.scores import protect
from ..._wrapped.training import Job, train
from ..._wrapped.traits import is_pairwise, seeded_copy
from ..._wrapped.walk import final_step
from .validation import weigh_validation, with_sampled_sets

# Where weights and offsets share the correction at 1:K, weights undo a factor of K / 3,
# and at least 4. With less, the riskiest rows come out too low; with more, too high.
_LEAST_WEIGHT, _WEIGHT_PER_RATIO = 4, 1 / 3


class Correction(Enum):
    """Where the sampler's keep rates are undone."""

    IN_PREDICTION = auto()  # by the formula
    IN_TRAINING = auto()  # by offsets, or by weights if the base takes none
    SHARED = auto()  # in training too, but weights take a share beside the offsets
    BY_WEIGHTS = auto()  # in training, by weights alone
    # Trained by weights, and then moved to the sample's scale for the formula to undo.
    BY_WEIGHTS_AND_BACK = auto()


@dataclass(frozen=True)
class FittedSample:
    """A fitted estimator, with the rows and keep rates that it learnt from.

    If the predictor averages several draws, `sample` is the first of them.
    """

    predictor: Predictor
    sample: Sample
    findings: list[Finding] = field(default_factory=list)  # for the caller to report
    unsaved_loss: float = 0.0  # because a solver has stopped short of its optimum

    @property
    def member(self) -> Member:
        """The member that was trained on `sample`."""
        return self.predictor["members"][0]

    @property
    def estimator(self) -> Estimator:
        """That member's fitted estimator."""
        return self.member["estimator"]


@dataclass(frozen=True)
class Fit:
    """One fit that is ready to run. It is sent to a worker, so it has no other rows."""

    job: Job
    sample: Sample
    correction: Floats  # the class keep rates that are left for prediction to undo
    n_rows: int  # of the table
    findings: list[Finding]

    def run(self) -> FittedSample:
        """Train the estimator, and pair it with its correction."""
        job, sample = self.job, self.sample
        findings, unsaved = train(job)
        member = make_member(
            job.estimator, job.classes, sample.shares, sample.rows, self.n_rows
        )
        predictor = Predictor(
            members=[member], correction=self.correction, guide=sample.guide
        )
        return FittedSample(predictor, sample, self.findings + findings, unsaved)

    def with_own_callbacks(self) -> "Fit":
        """Copy the callbacks, or fits would share state such as the best round."""
        own = {
            key: deepcopy(value)
            for key, value in self.job.params.items()
            if key.endswith("callbacks") or _is_list_of_callables(value)
        }
        return replace(self, job=replace(self.job, params=self.job.params | own))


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
    correction: Correction = Correction.IN_PREDICTION
    # Settings that count rows are scaled to the sample, but not below this number.
    # None leaves them as they are given.
    smallest_leaf: int | None = None
    scales_weights: bool = False  # see `Adapter.in_sample_units`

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
    def corrects_in_fit(self) -> bool:
        """Whether the fitted base itself predicts for the population."""
        return self.correction not in (
            Correction.IN_PREDICTION,
            Correction.BY_WEIGHTS_AND_BACK,
        )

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
        if not (self.uses_offsets or self._is_shifted):
            return np.ones(len(labels.classes))
        return constant_rates(upstream, labels.codes)

    @property
    def _is_shifted(self) -> bool:
        return self.base.is_shifted_after_training(len(self.data.labels.classes))

    @cached_property
    def levels_to_cover(self) -> list[Ints]:
        """Each row's level, in the columns where the base refuses an unseen one."""
        if not self.base.adapter.refuses_unseen_levels:
            return []
        return list(unlisted_levels(self.data.X).values())

    def with_every_level(self, sample: Sample, subset: Subset) -> Sample:
        """Add a row for each such level that the subset has and the sample lacks."""
        for levels in self.levels_to_cover:
            rows = first_rows_beyond(levels, sample.rows, subset.rows())
            sample = sample.including(rows, subset.codes)
        return sample

    def scorable(self, split: Split) -> Subset:
        """Return the held-out rows, less any whose levels the base would refuse."""
        test = split.test
        for levels in self.levels_to_cover:
            test = test.without(~np.isin(levels, levels[split.train.rows()]))
        return test

    def terms(self, sample: Sample) -> TrainingTerms:
        """Return the weights and offsets with which the base learns from a sample.

        An offset is valid only for a keep rate that tells no more about the label than
        the base's features do. That holds for a constant rate and for undercal's own
        pilot. Of any other rate, offsets undo a constant part, and weights the rest.
        """
        data, codes = self.data, self.data.labels.codes[sample.rows]
        weights = sample.weights(data.weights)
        if data.upstream is None and self.correction is Correction.IN_PREDICTION:
            return TrainingTerms(weights, None)

        to_undo = np.ones(sample.rates.shape)
        by_offsets = to_undo * self.constant_upstream
        if data.upstream is not None:
            to_undo *= data.upstream[sample.rows]
        if self.correction is not Correction.IN_PREDICTION:
            to_undo *= sample.rates
        if self.uses_offsets and self.correction in (
            Correction.IN_TRAINING,
            Correction.SHARED,
        ):
            by_offsets *= self._own_offset_rates(sample, codes)
        elif self.corrects_in_fit and self.base.adapter.steps_by_weight():
            by_offsets *= sample.shares if self._is_shifted else 1
        weights = weights * (own_rates(by_offsets, codes) / own_rates(to_undo, codes))
        if self.correction is Correction.BY_WEIGHTS_AND_BACK:
            by_offsets /= sample.shares
        return TrainingTerms(weights, None if (by_offsets == 1).all() else by_offsets)

    def _own_offset_rates(self, sample: Sample, codes: Ints) -> Floats:
        """Return the part of the sampler's keep rates that offsets undo."""
        rates = sample.rates
        if sample.has_hidden_rates:
            rates = np.broadcast_to(constant_rates(rates, codes), rates.shape)
        if self.correction is not Correction.SHARED:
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

    def for_trials(self) -> "Learner":
        """Return a learner whose fits the user's callbacks and logs do not notice."""
        return replace(self, base=self.base.as_trial())

    def new_fit(
        self, sample: Sample, seed: int | None, drawn_from: Subset | None = None
    ) -> Fit:
        """Prepare the fit of a clone on a sample.

        It stands for a fit on all the rows, or on those of `drawn_from`.
        """
        base, unit = self.base, 1.0
        share = len(sample.rows) / (drawn_from or self.whole).n_rows
        if share < 1 and self.smallest_leaf is not None:
            base = base.scaled_to(share, self.smallest_leaf)
            if settings := self.scales_weights and base.adapter.in_sample_units(share):
                base, unit = base.with_settings(settings), share
        if seed is None and base.fits_transformers_twice:
            seed = 0  # they must come out alike both times
        fit = self.next_fit(seeded_copy(base.estimator, seed), sample)
        if unit == 1:
            return fit
        return replace(
            fit, job=replace(fit.job, weights=unit * self.terms(sample).weights)
        )

    def next_fit(self, estimator: Estimator, sample: Sample) -> Fit:
        """Prepare to train this very estimator on a sample, as `partial_fit` does."""
        base, labels, rows = self.base, self.data.labels, sample.rows
        per_row = base.per_row + ["sample_beta"] * (self.data.upstream is not None)
        if sample.synthetic is not None and per_row:
            raise ValueError(
                f"The sampler makes new rows, which have no {per_row[0]}. Leave that "
                "argument out, or use a sampler that only selects rows."
            )
        terms, validation = self.terms(sample), base.validation
        findings: list[Finding] = []
        if validation:
            if (sample.shares < 1).any():
                validation = with_sampled_sets(validation, base.adapter, labels.classes)
            # A shift that comes after training is missing while the base validates.
            pending = 1.0 if self.uses_offsets else self.constant_upstream
            validation, findings = weigh_validation(
                validation, self.data, sample, self.corrects_in_fit, pending
            )
        continues = (
            base.earlier_model is not None
            and base.is_adjustable
            and base.adapter.is_logistic()
            and sample.synthetic is None
        )
        X, y = sample.synthetic or (self._features(rows), labels.take(rows))
        job = Job(
            estimator=estimator,
            X=X,
            y=y,
            codes=labels.codes[rows],
            classes=labels.classes,
            params=base.params_for(None if self._is_all(rows) else rows),
            weights=terms.weights if self._changes_weights(sample, terms) else None,
            rates=terms.offset_rates,
            validation=validation,
            earlier=base.earlier_model if continues else None,
            takes_offsets=self.uses_offsets,
            method=base.method,
            start=sample.start,
        )
        left = np.ones(len(sample.shares)) if self.corrects_in_fit else sample.shares
        # The job has these two, and they are too large to keep after it.
        sample = replace(sample, synthetic=None, start=None)
        return Fit(job, sample, left, self.data.n_rows, findings)

    def _changes_weights(self, sample: Sample, terms: TrainingTerms) -> bool:
        """Tell whether the base must get other weights than the user gave it."""
        given = self.data.weights
        return bool(
            (terms.weights != (1 if given is None else given[sample.rows])).any()
        )

    def _is_all(self, rows: Ints) -> bool:
        # A sampler object may repeat rows, so their number alone would not tell.
        return len(rows) == self.data.n_rows and bool((np.diff(rows) > 0).all())

    def _features(self, rows: Ints) -> Table:
        X = self.data.X
        if self._is_all(rows):
            return protect(self.base.estimator, X)
        if not is_pairwise(self.base.estimator):
            return take_rows(X, rows)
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
    findings = [finding for draw in draws for finding in draw.findings]
    return FittedSample(predictor, first.sample, findings)


def _is_list_of_callables(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and callable(value[0])
