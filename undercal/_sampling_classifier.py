"""What the two estimators that draw their own samples share."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from ._calibration.automatic import calibrate
from ._classifier import CorrectedClassifier, upstream_of
from ._compat import CallbackSupportMixin
from ._core.draws import Randomness
from ._correction import correct
from ._data.data import Data, refuse_rebalancing_weights
from ._data.types import Arguments, Classes, Estimator, Ints, Seed, Table
from ._model import Member, Model, Stream, inner_beta
from ._tolerance.size import fit_within
from ._training.arguments import complete_plan
from ._training.fit import Fitted
from ._training.options import Options
from ._training.plan import Plan
from ._training.validation import sample_validation
from ._training.workers import Progress, Workers
from ._wrapped.base import Base


# The mixin comes last, or its routing of metadata would hide ours.
class SamplingClassifier(CorrectedClassifier, CallbackSupportMixin):
    """The parent of the sampling estimators, which differ in how they get `Options`."""

    tolerance: float | None
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _is_automatic: ClassVar[bool] = False  # it chooses its own method

    @property
    def estimators_(self) -> list[Estimator]:
        """The fitted members, fold by fold."""
        return [member["estimator"] for member in self._members()]

    @property
    def estimators_samples_(self) -> list[Ints]:
        """Each member's row positions, ascending."""
        return [_rows_of(member) for member in self._members()]

    @property
    def sample_indices_(self) -> Ints:
        """The row positions of the only member, ascending."""
        return _rows_of(self._only_member("sample_indices_", "estimators_samples_"))

    def _options(self, base: Base | None = None) -> Options:
        """Return how to sample. `base` is None while the options are only checked."""
        raise NotImplementedError

    def _base(self) -> Estimator:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        self._options().check(self._base(), len(classes))

    def _prepare(
        self,
        data: Data,
        sample_weight: ArrayLike | None,
        params: Arguments,
        progress: Progress,
    ) -> Plan:
        """Read the arguments of `fit`, and return a plan to fit at any size."""
        data, base, routed = self._read_arguments(data, sample_weight, params)
        refuse_rebalancing_weights(data)
        options, randomness = self._options(base), Randomness(self.random_state)
        workers, for_split = Workers(self.n_jobs, progress), routed.get("splitter", {})
        plan = Plan(options, base, data, randomness, workers, for_split)
        if self._is_automatic:
            sampler, correct_in = options.sampler, options.correct_in
            progress.log(f"using {sampler=} and {correct_in=}")
            base = sample_validation(base, data, randomness.rng, progress)
            plan = replace(plan, base=base)
        return complete_plan(plan, routed.get("pilot"))

    def _fit_within_tolerance(self, plan: Plan) -> None:
        """Find the size of the sample, fit at that size, and keep the model."""
        fitted, trial, attributes = fit_within(plan, self.tolerance or 0.0)
        self._keep(plan, calibrate(plan, fitted, trial), attributes)

    def _keep(self, plan: Plan, fitted: Fitted, attributes: Arguments) -> None:
        """Set the fitted attributes, and the report."""
        labels = plan.data.labels
        self._record(
            plan.finish(fitted), plan.data.X, self._describe(plan) | attributes
        )
        kept = labels.count(labels.codes[fitted.sample.rows])
        if not plan.options.draws_at_random:  # the sampler may have made rows
            kept = np.rint(self.class_beta_ * labels.counts).astype(int)
        notes = plan.workers.progress.notes
        self._write_report(labels.counts, kept, fitted.evidence, notes)

    def _describe(self, plan: Plan) -> Arguments:
        """Return what `_record` needs to know of a plan, without any of its rows."""
        data, labels = plan.data, plan.data.labels
        majority = int(labels.counts.argmax())
        return {
            "threshold": self._threshold_in_base(labels.classes),
            "classes": labels.classes,
            "class_prior_": data.prior,
            "upstream": None if data.upstream is None else upstream_of(data),
            "_stream": Stream(
                totals=data.population, usual=majority, n_batches=1, recent=None
            ),
        }

    def _record(self, model: Model, X: Table, description: Arguments) -> None:
        """Set the fitted attributes from a model, which predicts on rows like X."""
        attributes = dict(description)
        model["upstream"] = attributes.pop("upstream")
        model["threshold"] = attributes.pop("threshold")
        if (inner := inner_beta(model)) is not None:
            prior = attributes["class_prior_"]
            attributes["class_prior_"] = correct(prior[None], inner)[0]
        self._store(model, X, majority=attributes["_stream"]["usual"], **attributes)


def _rows_of(member: Member) -> Ints:
    if member["rows"] is None:
        raise AttributeError("partial_fit keeps no record of the rows that it drew.")
    return member["rows"]
