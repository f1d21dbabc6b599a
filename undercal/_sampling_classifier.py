"""What the two estimators that draw their own samples share."""

from dataclasses import replace
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ._checks.cautions import warn_of_hidden_transformers, warn_of_lost_threshold
from ._checks.review import review
from ._classifier import CorrectedClassifier, upstream_of
from ._compat import CallbackSupportMixin
from ._core.draws import Randomness
from ._correction import correct
from ._data.data import Data
from ._data.types import Arguments, Classes, Estimator, Folds, Ints, Seed, Table
from ._model import Member, Model, Stream, first_member, inner_beta
from ._tolerance.size import fit_within
from ._training.arguments import complete_plan, read_arguments, share_groups
from ._training.options import Options
from ._training.plan import Plan
from ._training.validation import sample_validation
from ._training.workers import Progress, Workers
from ._wrapped.arguments import per_row_keys, route
from ._wrapped.base import Base, inspect_base
from ._wrapped.traits import fixed_threshold
from ._wrapped.transformers import shell_of


class SamplingClassifier(CallbackSupportMixin, CorrectedClassifier):
    """The parent of the sampling estimators, which differ in how they get `Options`."""

    tolerance: float | None
    cv: Folds
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _is_automatic: ClassVar[bool] = False  # it chooses its own method

    @property
    def calibration_(self) -> str | None:
        """The method of calibration that was used, or None."""
        return self._fitted()["calibration"]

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

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata to the base and to `cv`.

        Returns
        -------
        routing : MetadataRouter
            See scikit-learn's guide to metadata routing.
        """
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = super().get_metadata_routing()
        return router.add(splitter=self.cv, method_mapping=to_split)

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
        estimator, routed = self._base(), {}
        if params or sample_weight is not None:
            routed = route(self, estimator, sample_weight, params)
            share_groups(routed, params.get("groups"), estimator, self.cv)
            per_row_keys(routed.get("splitter", {}), data.n_rows)  # checks the lengths
            data, base = read_arguments(estimator, data, routed["estimator"], progress)
        else:
            base = inspect_base(estimator, {}, data)
        options, randomness = self._options(base), Randomness(self.random_state)
        workers, for_split = Workers(self.n_jobs, progress), routed.get("splitter", {})
        plan = Plan(options, base, data, randomness, workers, for_split)
        if self._is_automatic:
            sampler, correct_in = options.sampler, options.correct_in
            progress.log(f"using {sampler=} and {correct_in=}")
            base = sample_validation(base, data, randomness.rng, progress)
            plan = replace(plan, base=base, turn_off="")  # its self-check always runs
        is_plain = options.tolerance is None and not options.calibration
        if is_plain and options.pilot is None:
            return plan
        return complete_plan(plan, routed.get("pilot"))

    def _fit_within_tolerance(self, plan: Plan) -> None:
        """Find the size of the sample, fit at that size, and keep the model."""
        fitted, trials, attributes = fit_within(plan, self.tolerance or 0.0)
        model = plan.finish(review(plan, fitted, trials))
        base, member = plan.base.estimator, first_member(model)
        if (member["rates"] < 1).any():
            on_sample = shell_of(base)[-1].part if plan.unwraps else base
            warn_of_hidden_transformers(on_sample)
        if self.threshold is None:
            warn_of_lost_threshold(base, member["estimator"], plan.data.labels.classes)
        self._record(model, plan.data.X, self._describe(plan) | attributes)

    def _describe(self, plan: Plan) -> Arguments:
        """Return what `_record` needs to know of a plan, without any of its rows."""
        data, labels, threshold = plan.data, plan.data.labels, None
        # At a given size, the user has chosen the base's threshold for the sample.
        if plan.options.tolerance is not None:
            threshold = fixed_threshold(plan.base.estimator, labels.classes)
        majority = int(labels.counts.argmax())
        return {
            "threshold": threshold,
            "classes": labels.classes,
            "class_prior_": data.prior,
            "upstream": None if data.upstream is None else upstream_of(data),
            "_stream": Stream(
                totals=data.population, usual=majority, n_batches=1, tally=None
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
