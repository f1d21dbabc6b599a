"""What the two estimators that draw their own samples share."""

from typing import Any, TypeVar

from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ._classifier import CorrectedClassifier, upstream_of
from ._core.correction import correct
from ._data.compat import CallbackSupportMixin, callback_context, with_callbacks
from ._data.data import Data
from ._data.types import Arguments, Classes, Estimator, Folds, Ints, Seed, Table
from ._fitted.model import Member
from ._fitting.learner import Learner
from ._fitting.nesting import inner_rates
from ._fitting.options import Options, check_running
from ._fitting.reading import refuse_fixed_folds, share_groups
from ._fitting.runner import Runner, Task
from ._fitting.steps import FitResult, check_fit, fit_on_samples
from ._fitting.stream import start_stream
from ._wrapped.base import Base

Self = TypeVar("Self", bound="SamplingClassifier")


class SamplingClassifier(CallbackSupportMixin, CorrectedClassifier):
    """The parent of the sampling estimators, which differ in how they get `Options`."""

    cv: Folds
    n_jobs: int | None
    random_state: Seed
    verbose: int
    # sampling_curve sets this on its clones, to run their method at another size.
    _fixed_beta: float | None = None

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
            It is only indexed by row, never converted or changed.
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
            Arguments for the base's `fit`, and `groups` for `cv`. Those with one value
            per row are cut with the rows. A booster's validation sets, given like X and
            at the natural prevalence, are brought to the scale of training.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, y, sample_weight, sample_beta, fit_params)
        return self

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

    def _route(
        self, sample_weight: ArrayLike | None, params: Arguments
    ) -> dict[str, Arguments]:
        routed = super()._route(sample_weight, params)
        share_groups(routed, self._base(), self.cv)
        return routed

    def _runner(self) -> Runner:
        options = self._options()
        n_stages = (
            None if options.tolerance else 2 if options.sampler == "guided" else 1
        )
        task = Task(callback_context(self, n_stages), self)
        return Runner(self.random_state, self.n_jobs, self.verbose, task)

    def _fit_model(
        self,
        data: Data,
        base: Base,
        routed: dict[str, Arguments],
        y: Table,
        runner: Runner,
    ) -> None:
        options = self._options(base)
        learner = options.learner(base, data)
        with runner.task.running(fitted=True, X=data.X, y=y):
            result = fit_on_samples(options, learner, routed, runner, self._fixed_beta)
            self._finish(result, options, learner, runner)

    def _finish(
        self, result: FitResult, options: Options, learner: Learner, runner: Runner
    ) -> None:
        """Check the fitted model, and store it."""
        data, inner = learner.data, inner_rates(result.model)
        check_fit(
            result, learner, inner, self.self_check, runner, "self_check" in vars(self)
        )
        result.model["upstream"] = upstream_of(data)
        prior = data.prior if inner is None else correct(data.prior[None], inner)[0]
        self._stream = start_stream(data)
        self._store(
            result.model,
            data.X,
            data.labels.classes,
            self._stream["usual"],
            class_prior_=prior,
            sampling_loss_=result.sampling_loss,
            trials_=result.trials,
        )


def _rows_of(member: Member) -> Ints:
    if member["rows"] is None:
        raise AttributeError("partial_fit keeps no record of the rows that it drew.")
    return member["rows"]
