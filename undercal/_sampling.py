"""What the two estimators that draw their own samples share."""

from typing import Any, ClassVar, TypeVar

from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ._classifier import CorrectedClassifier, upstream_of
from ._core.correction import correct
from ._data.compat import CallbackSupportMixin, callback_context, with_callbacks
from ._data.data import Data
from ._data.types import Arguments, Classes, Estimator, Folds, Ints, Seed, Table
from ._fitted.model import Member, Model, first_member
from ._fitting.checks.cautions import warn_of_double_correction
from ._fitting.checks.nesting import inner_rates
from ._fitting.checks.review import review
from ._fitting.checks.self_check import TURN_OFF
from ._fitting.checks.wrappers import (
    warn_of_hidden_transformers,
    warn_of_lost_threshold,
)
from ._fitting.progress import Progress
from ._fitting.reading.arguments import (
    make_plan,
    read_arguments,
    refuse_fixed_folds,
    share_groups,
)
from ._fitting.size.within import fit_within
from ._fitting.stream import start_stream
from ._fitting.training.options import Options, check_running
from ._fitting.training.plan import Plan
from ._fitting.training.validation import sample_validation
from ._fitting.training.workers import Workers
from ._sample.draws import Randomness
from ._wrapped.arguments import route
from ._wrapped.base import Base
from ._wrapped.traits import fixed_threshold
from ._wrapped.transformers import shell_of

Self = TypeVar("Self", bound="SamplingClassifier")


class SamplingClassifier(CallbackSupportMixin, CorrectedClassifier):
    """The parent of the sampling estimators, which differ in how they get `Options`."""

    cv: Folds
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _samples_validation: ClassVar[bool] = False

    @with_callbacks
    def fit(
        self: Self,
        X: Table,
        y: Table,
        sample_weight: ArrayLike | None = None,
        *,
        sample_beta: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Draw the sample, fit the base on it, and record what corrects it.

        Parameters
        ----------
        X : any container that the base estimator takes
            It is never changed, and its rows reach the base in the same container.
        y : array-like of shape (n_samples,)
            Labels: integers, booleans or strings.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the base or a Pipeline's last step, the priors and the
            calibration. They do not affect how many rows are kept. Where a few rows
            hold most of the weight, rows are drawn in proportion to it.
        sample_beta : array-like of shape (n_samples,) or (n_samples, n_classes), \
default=None
            The rates at which the rows were downsampled before. 1-D: for every row,
            events too, the rate at which negative rows like it were kept; this needs
            0/1, -1/1 or boolean labels. 2-D: a rate for each class, in sorted order.
            They are undone in training, so prediction needs none.
        **fit_params : dict
            Arguments for the base's `fit`, and `groups` for `cv` and trials. Those with
            one value per row are cut with the rows. A booster's validation sets, given
            like X and at the natural prevalence, are brought to the scale of training.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        data, options = self._read(X, y, sample_beta), self._options()
        n_stages = 2 if options.sampler == "guided" else 1
        context = callback_context(
            self, n_stages if options.tolerance is None else None
        )
        progress = Progress(self.verbose, context, self)
        with progress.running(fitted=True, X=data.X, y=y):
            plan = self._prepare(data, sample_weight, fit_params, progress)
            warn_of_double_correction(plan.data)
            attributes: Arguments = {}
            if options.tolerance is None:
                result = plan.fit_at(plan.given_size)
            else:
                result, attributes = fit_within(plan, options.tolerance)
            hint = TURN_OFF if "self_check" in vars(self) else ""
            result = review(plan, result, self.self_check, hint)
            model = plan.finish(result)
            if options.tolerance is not None:
                self._check_wrappers(plan, model)
            self._adopt(model, data.X, self._describe(plan) | attributes)
        return self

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
        return (
            super()
            .get_metadata_routing()
            .add(splitter=self.cv, method_mapping=to_split)
        )

    def _options(self, base: Base | None = None) -> Options:
        """Return how to sample. `base` is None while the options are only checked."""
        raise NotImplementedError

    def _base(self) -> Estimator:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _check_options(self, classes: Classes, has_rates: bool) -> None:
        self._options().check(self._base(), len(classes))
        check_running(self.n_jobs, self.verbose)
        refuse_fixed_folds(self._base())

    def _prepare(
        self,
        data: Data,
        sample_weight: ArrayLike | None,
        params: Arguments,
        progress: Progress,
    ) -> Plan:
        """Read the arguments of `fit`, and return a plan to fit at any size."""
        routed = route(self, self._base(), sample_weight, params)
        share_groups(routed, params.get("groups"), self._base(), self.cv)
        data, base = read_arguments(self._base(), data, routed["estimator"], progress)
        options, randomness = self._options(base), Randomness(self.random_state)
        if self._samples_validation:
            sampler, correct_in = options.sampler, options.correct_in
            progress.log(f"using {sampler=} and {correct_in=}")
            base = sample_validation(base, data, randomness.rng, progress)
        workers = Workers(self.n_jobs, progress)
        return make_plan(options, base, data, routed, randomness, workers)

    def _check_wrappers(self, plan: Plan, model: Model) -> None:
        base, member = plan.base.estimator, first_member(model)
        if (member["rates"] < 1).any():
            warn_of_hidden_transformers(
                shell_of(base)[-1].part if plan.unwraps else base
            )
        if self.threshold is None:
            warn_of_lost_threshold(base, member["estimator"], plan.data.labels.classes)

    def _describe(self, plan: Plan) -> Arguments:
        """Return what `_adopt` needs to know of a plan. It holds nothing row by row."""
        data, threshold = plan.data, None
        # At a fixed size, the base's settings are those for the sample.
        if plan.options.tolerance is not None:
            threshold = fixed_threshold(plan.base.estimator, data.labels.classes)
        return {
            "threshold": threshold,
            "classes": data.labels.classes,
            "class_prior_": data.prior,
            "upstream": upstream_of(data),
            "_stream": start_stream(data),
        }

    def _adopt(self: Self, model: Model, X: Table, description: Arguments) -> Self:
        """Become the fitted estimator of a model, which predicts on rows like X."""
        attributes = dict(description)
        model["upstream"] = attributes.pop("upstream")
        model["threshold"] = attributes.pop("threshold")
        if (inner := inner_rates(model)) is not None:
            attributes["class_prior_"] = correct(
                attributes["class_prior_"][None], inner
            )[0]
        self._store(model, X, majority=attributes["_stream"]["usual"], **attributes)
        return self


def _rows_of(member: Member) -> Ints:
    if member["rows"] is None:
        raise AttributeError("partial_fit keeps no record of the rows that it drew.")
    return member["rows"]
