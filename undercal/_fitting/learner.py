"""Turn samples into fitted members, with the correction where it belongs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.data import Data, own_rates
from .._data.rows import take_kernel, take_rows
from .._data.types import Floats, Ints, Table
from .._fitted.model import Fold, make_member, mean_rates
from .._sample.draws import new_seed
from .._sample.sample import Part, Sample
from .._sample.uniform import UniformSampler
from .._wrapped.arguments import takes_weights
from .._wrapped.base import Base
from .._wrapped.scores import protect
from .._wrapped.training import Job, train
from .._wrapped.traits import is_pairwise, seeded_copy
from .._wrapped.walk import final_step
from .runner import Runner
from .validation import weigh_validation


@dataclass(frozen=True)
class Learner:
    """A base, the rows that it may learn from, and where its sampling is undone.

    Upstream thinning is always undone in training, since new rows come without rates.
    """

    base: Base
    data: Data
    corrects_in_fit: bool = False
    is_pilot: bool = False

    def __post_init__(self) -> None:
        needs = self.corrects_in_fit or self.data.upstream is not None
        if needs and not (self.uses_offsets or takes_weights(self.base.estimator)):
            cause = "correct_in='fit'" if self.corrects_in_fit else "sample_beta"
            raise ValueError(
                f"{cause} corrects in training, with offsets or sample_weight, and "
                f"{type(final_step(self.base.estimator)).__name__} takes neither. Use "
                "an estimator that takes weights, or correct one rate for all rows "
                "when predicting (correct_in='predict', and beta in place of "
                "sample_beta)."
            )

    @cached_property
    def uses_offsets(self) -> bool:
        return self.base.takes_offsets

    @cached_property
    def uniform(self) -> UniformSampler:
        """The sampler that heeds the weights which the base will get."""
        data = self.data
        weights = data.weights if self.uses_offsets else data.population_weights
        return UniformSampler(Part.whole(data.labels), weights)

    def terms(self, sample: Sample) -> tuple[Floats, Floats | None]:
        """Return the rows' weights in training, and the rates that offsets undo."""
        weights, upstream = sample.weights(self.data.weights), self.data.upstream
        rates = None if upstream is None else upstream[sample.rows]
        if self.corrects_in_fit:
            rates = sample.rates if rates is None else rates * sample.rates
        if rates is None or (rates == 1).all():
            return weights, None
        if self.uses_offsets:
            return weights, rates
        return weights / own_rates(rates, self.data.labels.codes[sample.rows]), None

    def fit(
        self,
        role: str,
        samples: Iterable[Sample],
        seeds: list[int | None],
        runner: Runner,
    ) -> list[tuple[Fold, Sample]]:
        """Fit one clone per sample. Each comes back as a fold, with its sample."""
        drawn: list[Sample] = []

        def jobs() -> Iterator[Job]:
            for sample, seed in zip(samples, seeds, strict=True):
                drawn.append(replace(sample, synthetic=None))
                # Transformers that are fitted twice must come out alike.
                if seed is None and self.base.fits_transformers_twice:
                    seed = new_seed(runner.rng)
                yield self.job(sample, seed)

        fitted = runner.train(role, jobs(), len(seeds))
        classes, results = self.data.labels.classes, []
        for estimator, sample in zip(fitted, drawn, strict=True):
            member = make_member(
                estimator, classes, sample.shares, sample.rows, self.data.n_rows
            )
            left = np.ones(len(classes)) if self.corrects_in_fit else sample.shares
            results.append(
                (Fold(members=[member], correction=left, guide=sample.guide), sample)
            )
        return results

    def fit_whole(self) -> tuple[Fold, Sample]:
        """Fit on X itself, uncut and unseeded."""
        classes, n_rows = self.data.labels.classes, self.data.n_rows
        sample = Sample(np.arange(n_rows), np.ones(len(classes)))
        seed = 0 if self.base.fits_transformers_twice else None
        estimator = train(self.job(sample, seed, cut=False))
        member = make_member(estimator, classes, sample.shares, None, n_rows)
        return Fold(members=[member], correction=sample.shares, guide=None), sample

    def job(self, sample: Sample, seed: int | None, *, cut: bool = True) -> Job:
        """Cut the rows here, so that a worker gets no others."""
        base, labels = self.base, self.data.labels
        weights, rates = self.terms(sample)
        given = self.data.weights
        # A pilot may have been given no weights, and then needs no factors either.
        changed = (given is not None or not self.is_pilot) and not np.array_equal(
            weights, np.ones(len(weights)) if given is None else given[sample.rows]
        )
        per_row = base.per_row + ["sample_beta"] * (self.data.upstream is not None)
        if sample.synthetic is not None and per_row:
            raise ValueError(
                f"The sampler makes new rows, which have no {per_row[0]}. Leave that "
                "argument out, or use a sampler that only selects rows."
            )
        X, y = sample.synthetic or (
            self._features(sample.rows if cut else None),
            labels.take(sample.rows),
        )
        validation = base.validation and weigh_validation(
            base.validation, self.data, sample, self.corrects_in_fit
        )
        return Job(
            estimator=seeded_copy(base.estimator, seed),
            X=X,
            y=y,
            codes=labels.codes[sample.rows],
            classes=labels.classes,
            params=base.params_for(sample.rows if cut else None),
            weights=weights if changed else None,
            rates=rates,
            validation=validation,
            can_resume=self.uses_offsets and sample.synthetic is None,
        )

    def _features(self, rows: Ints | None) -> Table:
        X = self.data.X
        if rows is None:
            return protect(self.base.estimator, X)
        if not is_pairwise(self.base.estimator):
            # A sampler object may repeat rows, so the count alone would not tell.
            is_all = len(rows) == self.data.n_rows and (np.diff(rows) > 0).all()
            return protect(self.base.estimator, X) if is_all else take_rows(X, rows)
        if np.shape(X) != (self.data.n_rows,) * 2:
            raise ValueError(
                "A precomputed kernel must be a square matrix, with one column per "
                f"training row; got shape {np.shape(X)}."
            )
        return take_kernel(X, rows, rows)


def merge_draws(folds: list[Fold], corrects_in_fit: bool) -> Fold:
    """Join members that were sampled alike, so that their scores are averaged."""
    members = [member for fold in folds for member in fold["members"]]
    correction = folds[0]["correction"] if corrects_in_fit else mean_rates(members)
    return Fold(members=members, correction=correction, guide=folds[0]["guide"])
