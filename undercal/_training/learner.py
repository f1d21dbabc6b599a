"""Turn a sample into a fit of the base, with any weights and offsets that undo beta."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._correction import constant_beta
from .._data.data import Data, Subset, own_beta
from .._data.gaps import first_rows_beyond, unlisted_levels
from .._data.labels import event_class
from .._data.rows import take_kernel, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints, Table
from .._samplers.sample import Sample, UniformSampler
from .._wrapped.base import Base
from .._wrapped.calls import protect
from .._wrapped.rebalancing import rebalancing_settings
from .._wrapped.traits import is_pairwise, seeded_copy
from .fit import Fit, Fitted
from .validation import weigh_validation, with_sampled_sets

# Where weights and offsets correct a sample at 1:K, the weights undo a factor of K / 3,
# and at least 4. With less, the riskiest rows come out too low; with more, too high.
_LEAST_WEIGHT, _WEIGHT_PER_RATIO = 4, 1 / 3


class Correction(NamedTuple):
    """A way to undo the sampling in training, in place of the formula.

    Offsets undo the part of beta that `by_offsets` returns for a sample and its class
    codes. Weights undo the rest.
    """

    by_offsets: Callable[[Sample, Ints], Floats | float]
    # After training, the scores are moved back for the formula to correct.
    leaves_formula: bool = False


def _all_that_is_valid(sample: Sample, codes: Ints) -> Floats:
    # An offset is valid only for a keep rate that tells no more about the label than
    # the base's features do. That holds for a constant, and for undercal's own pilot.
    if sample.has_hidden_beta:
        return constant_beta(sample.row_beta, codes)
    return sample.row_beta


def _all_but_a_part(sample: Sample, codes: Ints) -> Floats:
    # Offsets alone take smaller steps in risky regions than all rows would, a bias that
    # trials share and so cannot see. Weights alone are noisy on small samples. The
    # weights' part grows with the sample, so that the bias fades.
    counts = np.bincount(codes, minlength=len(sample.beta))
    n_events = counts[event_class(counts)]
    by_weights = np.maximum(_LEAST_WEIGHT, _WEIGHT_PER_RATIO * counts / n_events)
    return np.minimum(1, _all_that_is_valid(sample, codes) * by_weights)


def _nothing(sample: Sample, codes: Ints) -> float:
    return 1.0


def _class_beta(sample: Sample, codes: Ints) -> Floats:
    return sample.beta


OFFSETS = Correction(_all_that_is_valid)
OFFSETS_AND_WEIGHTS = Correction(_all_but_a_part)
WEIGHTS, WEIGHTS_THEN_FORMULA = Correction(_nothing), Correction(_nothing, True)
SHIFT = Correction(_class_beta)  # of the intercept, where large weights would do harm


class TrainingTerms(NamedTuple):
    """How the rows of a sample enter the training loss."""

    weights: Floats
    offset_beta: Floats | None  # (n, k) keep rates that offsets undo, if any do


@dataclass(frozen=True)
class Learner:
    """A base, the rows that it may learn from, and where their sampling is undone.

    Upstream downsampling is always undone in training, because the rows to predict
    come without keep rates.
    """

    base: Base
    data: Data
    correction: Correction | None = None  # None leaves it to the formula
    # Settings that count rows are scaled to the sample, but not below this number.
    # None leaves them as they are given.
    smallest_leaf: int | None = None
    scales_weights: bool = False  # see `Adapter.in_sample_units`

    @property
    def corrects_in_fit(self) -> bool:
        """Whether the fitted base itself predicts for the population."""
        return self.correction is not None and not self.correction.leaves_formula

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
        """The part of each class's upstream beta that offsets or a shift undo."""
        upstream, labels = self.data.upstream, self.data.labels
        base, n_classes = self.base, len(labels.classes)
        if upstream is None or base.method != "fit":
            return np.ones(n_classes)
        can_undo = base.takes_offsets or base.is_shifted_after_training(n_classes)
        return constant_beta(upstream, labels.codes) if can_undo else np.ones(n_classes)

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

    def terms(self, sample: Sample) -> TrainingTerms:
        """Return the weights and offsets with which the base learns from a sample."""
        data, codes = self.data, self.data.labels.codes[sample.rows]
        weights, correction = sample.weights(data.weights), self.correction
        if data.upstream is None and correction is None:
            return TrainingTerms(weights, None)
        to_undo = np.ones(sample.row_beta.shape)
        by_offsets = to_undo * self.constant_upstream
        if data.upstream is not None:
            to_undo *= data.upstream[sample.rows]
        if correction:
            to_undo *= sample.row_beta
            by_offsets *= correction.by_offsets(sample, codes)
        weights = weights * (own_beta(by_offsets, codes) / own_beta(to_undo, codes))
        if correction and correction.leaves_formula:
            by_offsets /= sample.beta
        return TrainingTerms(weights, None if (by_offsets == 1).all() else by_offsets)

    def rebalancing(self, fitted: Fitted) -> list[str]:
        """List the settings by which the base has rebalanced its training rows."""
        codes = self.data.labels.codes[fitted.sample.rows]
        totals = np.bincount(codes, self.terms(fitted.sample).weights)
        return rebalancing_settings(fitted.estimator, np.bincount(codes), totals)

    def for_trials(self) -> "Learner":
        """Return a learner whose fits the user's callbacks and logs do not notice."""
        return replace(self, base=self.base.as_trial())

    def new_fit(
        self, sample: Sample, seed: int | None, drawn_from: Subset | None = None
    ) -> Fit:
        """Prepare the fit of a clone on a sample.

        Any scaled settings imitate a fit on the rows of `drawn_from`, or on all rows.
        """
        base, unit = self.base, 1.0
        if self.smallest_leaf is not None:
            share = len(sample.rows) / (drawn_from or self.whole).n_rows
            base, unit = self._scaled_to(share, self.smallest_leaf)
        elif (n_rows := len(sample.rows)) < self.data.n_rows:
            base = base.with_room_to_split(n_rows, n_rows / self.data.n_rows)
        if seed is None and base.fits_transformers_twice:
            seed = 0  # the transformers must come out the same both times
        fit = self.next_fit(seeded_copy(base.estimator, seed), sample)
        if unit == 1:
            return fit
        return replace(fit, weights=unit * self.terms(sample).weights)

    def _scaled_to(self, share: float, smallest_leaf: int) -> tuple[Base, float]:
        """Return the base for this share of the rows, and a factor for its weights."""
        if share >= 1:
            return self.base, 1.0
        base = self.base.scaled_to(share, smallest_leaf)
        if not self.scales_weights:
            return base, 1.0
        settings, unit = base.adapter.in_sample_units(share, smallest_leaf)
        return base.with_settings(settings), unit

    def next_fit(self, estimator: Estimator, sample: Sample) -> Fit:
        """Prepare to train this very estimator on a sample, as `partial_fit` does."""
        base, data, rows = self.base, self.data, sample.rows
        # A sampler object may repeat rows, so their number alone would not tell.
        is_whole = len(rows) == data.n_rows and bool((np.diff(rows) > 0).all())
        if sample.synthetic is not None:
            X = sample.synthetic[0]
        elif is_whole:
            X = protect(base.estimator, data.X)
        elif is_pairwise(base.estimator):
            X = _training_kernel(data, rows)
        else:
            X = take_rows(data.X, rows)
        labels = data.labels
        y = labels.take(rows) if sample.synthetic is None else sample.synthetic[1]
        codes, classes = labels.codes[rows], labels.classes
        fit = Fit(estimator, X, y, codes, classes, sample, data.n_rows, base.method)
        has_terms = data.upstream is not None or sample.weight_factors is not None
        if base.params or self.correction or has_terms:
            params = base.params_for(None if is_whole else rows)
            return self._with_arguments(fit, params)
        return fit

    def _with_arguments(self, fit: Fit, params: Arguments) -> Fit:
        """Add the user's arguments to a fit, with any weights and offsets of ours."""
        base, data, sample = self.base, self.data, fit.sample
        per_row = base.per_row + ["sample_beta"] * (data.upstream is not None)
        if sample.synthetic is not None and per_row:
            raise ValueError(
                f"The sampler makes new rows, which have no {per_row[0]}. Leave that "
                "argument out, or use a sampler that only selects rows."
            )
        validation = base.validation
        if validation:
            if (sample.beta < 1).any():
                validation = with_sampled_sets(validation, base.adapter, fit.classes)
            # A shift that comes after training is missing while the base validates.
            pending = 1.0 if base.takes_offsets else self.constant_upstream
            validation = weigh_validation(
                validation, data, sample, self.corrects_in_fit, pending
            )
        if sample.guide and base.earlier_model is not None:
            raise ValueError(
                f"{base.adapter.resume_argument} was not trained under this pilot's "
                "keep rates, so the correction would not fit its trees. Set "
                "correct_in='fit'."
            )
        can_continue = (
            base.earlier_model is not None
            and base.is_adjustable
            and base.adapter.is_logistic()
            and sample.synthetic is None
        )
        weights, offset_beta = self.terms(sample)
        given = 1 if data.weights is None else data.weights[sample.rows]
        return replace(
            fit,
            params=params,
            weights=weights if (weights != given).any() else None,
            corrects_in_fit=self.corrects_in_fit,
            offset_beta=offset_beta,
            takes_offsets=base.takes_offsets,
            validation=validation,
            earlier=base.earlier_model if can_continue else None,
            earlier_beta=base.earlier_beta,
        )


def _training_kernel(data: Data, rows: Ints) -> Table:
    if np.shape(data.X) != (data.n_rows,) * 2:
        raise ValueError(
            "A precomputed kernel must be a square matrix, with one column per "
            f"training row; got shape {np.shape(data.X)}."
        )
    return take_kernel(data.X, rows, rows)
