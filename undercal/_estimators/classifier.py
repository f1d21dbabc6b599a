"""What the estimators share: reading the input, attributes and predictions."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data import (
    Arguments,
    Classes,
    Estimator,
    Floats,
    Folds,
    Label,
    Table,
    Threshold,
)
from .._data.containers import (
    N_PROBE_ROWS,
    describe_features,
    in_order,
    some_rows,
    take_rows,
)
from .._data.labels import check_classes
from .._data.numbers import is_number
from .._data.table import Data, read_row_beta, read_table
from .._model.plain import NotPlain, coefficients, intercepts, with_plain_members
from .._model.predict import (
    finite_logs,
    mean_scores,
    predict_logs,
    predict_proba,
    sample_proba,
)
from .._model.records import Member, Model, Upstream, mean_beta
from .._model.saved import from_saved, stream_from_saved, to_saved
from .._numerics.decisions import check_threshold, decide
from .._training.job import Fitted
from .._training.progress import Progress
from .._warnings import warn
from .._wrapped.arguments import per_row_keys, route, routing_enabled
from .._wrapped.calls import Attempt
from .._wrapped.clones import rebuild
from .._wrapped.traits import (
    check_is_classifier,
    fit_arguments,
    fixed_threshold,
    tags_of,
    will_have,
)
from .._wrapped.wrappers import all_parts, scoring_parts
from .report import Summary, summarise


class Population(NamedTuple):
    """What a fitted estimator keeps of its table, which is none of the rows."""

    classes: Classes
    majority_index: int
    prior: Floats | None
    upstream: Upstream | None


def _base_has_proba(self: "CorrectedClassifier") -> bool:
    if hasattr(self, "_model"):
        return not (
            self._model.member.has_margins_only and self._model.has_named_calibration
        )
    return self.calibration == "auto" or will_have(self._base(), "predict_proba")


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier that takes the input that its `estimator` takes."""

    estimator: Any

    def __sklearn_clone__(self) -> Estimator:
        try:
            return super().__sklearn_clone__()
        except RuntimeError:  # scikit-learn cannot clone CatBoost with cat_features
            return rebuild(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        base = tags_of(self._base())
        if base is not None:
            tags.input_tags = deepcopy(base.input_tags)
            tags.non_deterministic = base.non_deterministic
            tags.no_validation = base.no_validation
            if base.classifier_tags is not None:
                tags.classifier_tags.poor_score = base.classifier_tags.poor_score
                tags.classifier_tags.multi_class = base.classifier_tags.multi_class
        return tags

    def _base(self) -> Estimator:
        return self.estimator


class CorrectedClassifier(Wrapper):
    """The parent of undercal's classifiers, which differ in how they fit."""

    # Weights follow the base's request; users need not repeat it on the wrapper.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sample_weight": False,
        "sample_beta": True,
        "groups": True,
    }

    calibration: str | None
    cv: Folds
    threshold: Threshold
    self_check: bool
    class_prior_: Floats

    def predict_proba(self, X: Table) -> Floats:
        """Return corrected probabilities.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows to score.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In float64, in the order of `classes_`. Each row sums to 1.
        """
        return predict_proba(self._fitted(), self._as_in_fit(X))

    @available_if(_base_has_proba)
    def predict_proba_uncorrected(self, X: Table) -> Floats:
        """Return p_s, the probabilities that the formula is applied to.

        They are the base's own, averaged over the members, and after any calibration
        that ``calibration="auto"`` has made.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows to score.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            Probabilities in the training sample, not in the population, unless the
            correction was made in training.
        """
        model, X = self._fitted(), self._as_in_fit(X)
        if model.calibrator and not model.has_named_calibration:
            return sample_proba(model, model.predictor, X)[0]
        scores = mean_scores(self._members(), X)
        # float32 rows do not sum to 1 exactly enough for scikit-learn's metrics.
        return scores / scores.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Table) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows to score.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            ``-inf`` where the probability is 0.
        """
        return predict_logs(self._fitted(), self._as_in_fit(X))

    def decision_function(self, X: Table) -> Floats:
        """Return corrected, finite log-odds; never the base's raw score.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of ``classes_[1]``, or with more than two classes the
            log-probabilities. `threshold` has no effect on them. Where the base has
            no log-odds of its own, probabilities of 0 and 1 give about -42.6 and 42.6.
        """
        logs = finite_logs(self._fitted(), self._as_in_fit(X))
        return logs if len(self.classes_) > 2 else logs[:, 1] - logs[:, 0]

    def predict(self, X: Table) -> Classes:
        """Return the class that `threshold` picks for each row.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        proba, prior = self.predict_proba(X), getattr(self, "class_prior_", None)
        return self.classes_[decide(proba, self.classes_, prior, self._threshold())]

    def summary(self) -> Summary:
        """Say on one screen what `fit` did, and why. `report_` holds the same facts.

        Returns
        -------
        summary : str
            The rows and beta of each class, any settings that were changed, and the
            calibration with the held-out evidence for or against it.
        """
        self._fitted()
        if not hasattr(self, "report_"):
            raise ValueError("This model was saved without a report. Fit it again.")
        return summarise(type(self).__name__, self.report_, self._advice())

    @property
    def calibration_(self) -> str | None:
        """The method of calibration that was used, or None."""
        return self._fitted().calibration

    @property
    def estimator_(self) -> Estimator:
        """The fitted base, where there is only one."""
        return self._only_member("estimator_", "estimators_").estimator

    @property
    def log_odds_offset_(self) -> float:
        """What the correction adds to the uncorrected log-odds of ``classes_[1]``."""
        model = self._fitted()
        predictor = model.predictor
        is_asked_for = model.has_named_calibration and self.calibration != "auto"
        if len(self.classes_) > 2 or predictor.guide or is_asked_for:
            raise AttributeError(
                "log_odds_offset_ needs two classes, no named calibration, and uniform "
                "sampling or correct_in='fit'; otherwise the correction is not one "
                "constant."
            )
        if model.has_named_calibration:  # it was saved in format 5
            warn(
                "This model's calibration comes after the formula, so log_odds_offset_ "
                "does not give predict_proba. Fit it again."
            )
        return float(np.subtract(*np.log(predictor.beta)))

    @property
    def feature_importances_(self) -> Floats:
        """The base's feature importances, averaged over the members."""
        values = [each.estimator.feature_importances_ for each in self._members()]
        return np.mean(values, axis=0)

    @property
    def coef_(self) -> Floats:
        """The coefficients of a linear base, averaged over the members."""
        return coefficients(self._fitted())

    @property
    def intercept_(self) -> Floats:
        """The intercept that goes with `coef_`, on the population's scale."""
        return intercepts(self._fitted())

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata to the base and to `cv`."""
        methods = MethodMapping().add(caller="fit", callee="fit")
        if hasattr(self, "partial_fit"):
            methods.add(caller="partial_fit", callee="partial_fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_split = MethodMapping().add(caller="fit", callee="split")
        router.add(splitter=self.cv, method_mapping=to_split)
        return router.add(estimator=self._base(), method_mapping=methods)

    def onnx_parser(self) -> None:
        """Make the estimator known to skl2onnx, which calls this first."""
        from ..export._converter import register

        register(type(self))

    def onnx_converter(self) -> Callable[..., None]:
        """Return the converter that skl2onnx asks for; see `export.to_onnx`."""
        from ..export._converter import convert

        return convert

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the function that tells skl2onnx the shapes of the outputs."""
        from ..export._converter import declare_outputs

        return declare_outputs

    def __getstate__(self) -> Arguments:
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = to_saved(self._model)
        if "_stream" in state:
            state["_stream"] = dict(vars(state["_stream"]))
        return state

    def __setstate__(self, state: Arguments) -> None:
        # Arguments that are newer than the saved model get their defaults.
        parameters = inspect.signature(type(self).__init__).parameters.values()
        options = (each for each in parameters if each.kind is each.KEYWORD_ONLY)
        state = {each.name: each.default for each in options} | state
        if "_model" in state:
            state["_model"] = from_saved(state["_model"])
        if "_stream" in state:
            state["_stream"] = stream_from_saved(state["_stream"])
        super().__setstate__(state)

    def _check_all_options(self, classes: Classes, has_sample_beta: bool) -> None:
        check_threshold(self.threshold, classes)
        self._check_options(classes, has_sample_beta)
        self._threshold_in_base(classes)

    def _threshold_in_base(self, classes: Classes) -> dict[Label, float] | None:
        """Return a cut of the base's that `predict` takes over. Refuse any other."""
        with Attempt() as attempt:
            return fixed_threshold(self._base(), classes)
        if self.threshold is None and attempt.error:
            raise attempt.error
        return None

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        raise NotImplementedError

    def _store(
        self, model: Model, X: Table, population: Population, **attributes: object
    ) -> None:
        """Set every fitted attribute. It comes last, so a failed fit sets none."""
        threshold = self._threshold_in_base(population.classes)
        model = replace(model, upstream=population.upstream, threshold=threshold)
        kinds = {member.has_margins_only for member in model.members}
        if True in kinds and (model.calibration is None or False in kinds):
            raise ValueError(
                "The estimator has lost predict_proba in fitting, as when a search "
                "picks a setting without it. Search only over settings that have it."
            )
        beta = mean_beta(model.members)
        found = describe_features(X, model.member.estimator) | attributes
        found |= {
            "_model": model,
            "classes_": population.classes,
            "class_prior_": population.prior,
            "class_beta_": beta,
            "beta_": float(beta[population.majority_index]),
        }
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update({k: v for k, v in found.items() if v is not None})

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):  # this is far quicker than check_is_fitted
            check_is_fitted(self, "_model")
        return self._model

    def _as_in_fit(self, X: Table) -> Table:
        """Put the columns of a data frame into the order that they had in `fit`.

        LightGBM, for one, goes by position. scikit-learn's own estimators refuse
        another order, and are left to do so.
        """
        names = getattr(self, "feature_names_in_", None)
        ordered = X if names is None else in_order(X, names.tolist())
        if ordered is X:
            return X
        base = self._fitted().member.estimator
        modules = (type(part).__module__ for part in all_parts(base))
        return X if all(each.startswith("sklearn.") for each in modules) else ordered

    def _advice(self) -> str:
        """Return any sentence that `summary` should end with."""
        return ""

    def _threshold(self) -> Threshold:
        return self._fitted().threshold if self.threshold is None else self.threshold

    def _members(self) -> list[Member]:
        return self._fitted().members

    def _only_member(self, name: str, plural: str) -> Member:
        members = self._members()
        if len(members) > 1:
            raise AttributeError(
                f"{name} needs a single member, and there are {len(members)}. Use "
                f"{plural}."
            )
        return members[0]


def read_input(
    model: CorrectedClassifier, X: Table, y: Table, sample_beta: ArrayLike | None
) -> Data:
    """Read the rows, and refuse bad options before any work is done."""
    check_is_classifier(model._base())
    data = read_table(X, y)
    check_classes(data.classes)
    model._check_all_options(data.classes, sample_beta is not None)
    return with_upstream(data, model._base(), sample_beta)


def route_arguments(
    model: CorrectedClassifier, n_rows: int, sample_weight: Any, params: Arguments
) -> dict[str, Arguments]:
    """Return the arguments of `fit` for the estimator, the splitter and any pilot."""
    estimator, groups = model._base(), params.get("groups")
    routed = route(model, estimator, sample_weight, params)
    has_splitter = model.cv is not None and not is_number(model.cv)
    if groups is not None and not (routing_enabled() and has_splitter):
        routed["splitter"], takes = {"groups": groups}, fit_arguments(estimator)
        splits_too = "groups" in takes or (
            "**" in takes and hasattr(estimator, "refit")
        )
        if not (splits_too or routing_enabled()):
            del routed["estimator"]["groups"]
    per_row_keys(routed.setdefault("splitter", {}), n_rows)  # it checks the lengths
    return routed


def with_correction_inside(fitted: Fitted, X: Table, progress: Progress) -> Model:
    """Edit a copy of each member, so that it needs nothing that is kept beside it."""
    model = fitted.model
    rows = take_rows(X, some_rows(fitted.samples[0].rows, N_PROBE_ROWS))
    try:
        return with_plain_members(model, None if model.member.kernel_width else rows)
    except NotPlain:
        progress.note(
            "The correction could not be written into the estimator, so it is kept "
            "beside it, and estimator_ lacks it."
        )
        return model


def with_upstream(
    data: Data, estimator: Estimator, sample_beta: ArrayLike | None
) -> Data:
    """Add the rates at which the rows were downsampled before `fit`."""
    if sample_beta is None:
        return data
    if any(isinstance(part, FrozenEstimator) for _, part in scoring_parts(estimator)):
        raise ValueError(
            "sample_beta is corrected in training, and a FrozenEstimator is not "
            "trained. Fit the estimator again, or give one beta for all rows."
        )
    classes = data.classes
    return replace(data, upstream=read_row_beta(sample_beta, data.n_rows, classes))


def upstream_of(data: Data) -> Upstream | None:
    """Summarise the rates at which the rows were downsampled before `fit`."""
    if data.upstream is None:
        return None
    mean, varies = data.upstream_mean, bool(np.ptp(data.upstream, axis=0).any())
    return Upstream(fixed=np.ones(len(mean)), row_mean=mean, varies=varies)
