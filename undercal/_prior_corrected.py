"""The estimator that corrects for a class mix that was changed elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ._calibration.held_out import HeldOutRows
from ._checks.cautions import warn_of_double_correction
from ._checks.prior import corrected_prior, undoes_class_weights
from ._checks.self_check import TRAINING_ROWS, check_scores, find_fault
from ._classifier import CorrectedClassifier, upstream_of
from ._core.draws import Randomness
from ._core.sizes import population_shares, read_class_beta
from ._correction import correct
from ._data.data import Data
from ._data.rows import as_indexable, some_rows
from ._data.types import Arguments, Classes, Estimator, Floats, Shares, Table, Threshold
from ._decisions import check_threshold
from ._model import (
    Model,
    Predictor,
    Upstream,
    first_member,
    first_predictor,
    make_member,
    make_model,
)
from ._samplers.sample import Sample
from ._training.arguments import read_arguments
from ._training.options import Options
from ._training.plan import Plan
from ._training.workers import Workers
from ._warnings import warn
from ._wrapped.arguments import route
from ._wrapped.traits import check_is_classifier, will_have

_ADVICE = "set calibration='auto' in a sampling estimator of undercal"


class PriorCorrectedClassifier(CorrectedClassifier):
    """Correct a classifier for rows downsampled elsewhere, or for a new prevalence.

    It samples nothing. Give one of `beta` and `prevalence`, or pass `sample_beta` to
    `fit`. The first two assume that only the class shares differ between training and
    use, and that the rows within each class are alike.

    Parameters
    ----------
    estimator : classifier or Pipeline
        The base, which needs `predict_proba`. It is cloned and fitted; wrap a trained
        one in ``FrozenEstimator`` to keep it as it is.
    beta : dict or float, default=None
        ``{label: share}`` of the rows that upstream sampling kept. A class that is left
        out was kept whole. A float is the negative class's share, and needs 0/1, -1/1
        or boolean labels: after downsampling, counts no longer tell which class is
        rare. It can also undo a base's class weights: for ``{0: 1, 1: 10}``, give 0.1.
    prevalence : dict or float, default=None
        ``{label: share}`` of the rows where the model will be used, summing to 1. With
        two classes one label is enough. A float is the positive class's share, for the
        same labels as above.
    threshold : "prior", float or dict, default=None
        How `predict` decides, as in :class:`UndersampledCalibratedClassifier`. The
        rare class is the one that is rare in the population.
    self_check : bool, default=True
        Score some rows of X after fitting. Refuse a base that gives no probabilities,
        and warn if they do not match the labels in mean or slope.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    estimator_ : classifier
        The fitted base.
    class_prior_ : ndarray of shape (n_classes,)
        Class shares in the population. Without `y` they are known only around another
        of undercal's estimators.
    class_beta_ : ndarray of shape (n_classes,)
        The share kept of each class. With `prevalence`, the shares that would turn the
        population into the training mix, the largest of them 1.
    beta_ : float
        The same for the population's largest class.
    log_odds_offset_ : float
        What is added to the base's log-odds of ``classes_[1]``; two classes only.
    n_features_in_ : int
        The number of columns of X, where it has columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, where all are strings.
    feature_importances_ : ndarray of shape (n_features,)
        The base's, where it has them.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The same for a linear base.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept that goes with `coef_`, on the population's scale.

    See Also
    --------
    undersample : Downsamples a large table, and returns the `beta` to pass here.

    Examples
    --------
    A query kept every fraud and 0.5% of the rest, so fraud is now the larger class:

    >>> from sklearn.dummy import DummyClassifier
    >>> from undercal import PriorCorrectedClassifier
    >>> X, y = [[0]] * 300, ["fraud"] * 200 + ["ok"] * 100
    >>> model = PriorCorrectedClassifier(DummyClassifier(), beta={"ok": 0.005})
    >>> model.fit(X, y).predict_proba([[0]]).round(4)
    array([[0.0099, 0.9901]])
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        beta: Shares | None = None,
        prevalence: Shares | None = None,
        threshold: Threshold = None,
        self_check: bool = True,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.prevalence = prevalence
        self.threshold = threshold
        self.self_check = self_check

    def fit(
        self,
        X: Table = None,
        y: Table = None,
        sample_weight: ArrayLike | None = None,
        *,
        sample_beta: ArrayLike | None = None,
        **fit_params: Any,
    ) -> "PriorCorrectedClassifier":
        """Fit the base unless it is frozen, and work out the correction.

        Parameters
        ----------
        X : any container that the base estimator takes, default=None
            The training rows.
        y : array-like of shape (n_samples,), default=None
            The labels that the base is or was trained on, whose class shares are taken
            as its own. A frozen base needs neither `X` nor `y` if `beta` is given, or
            if it is one of undercal's estimators.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that the base is or was trained with.
        sample_beta : array-like of shape (n_samples,) or (n_samples, n_classes), \
default=None
            A rate of downsampling for each row, undone in training; see
            :meth:`UndersampledCalibratedClassifier.fit`. Any `beta` or `prevalence`
            applies on top of it.
        **fit_params : dict
            Passed to the base's `fit`.

        Returns
        -------
        self : PriorCorrectedClassifier
            The fitted estimator.
        """
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and y is None and sample_beta is None:
            self._fit_without_labels(X)
        else:
            data = self._read(X, y, sample_beta)
            self._fit_with_labels(data, self._route(sample_weight, fit_params))
        return self

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        Options(self_check=self.self_check).check_each()
        n_given = (self.beta is not None) + (self.prevalence is not None)
        if n_given > 1 or not (n_given or has_sample_beta):
            raise ValueError(
                "Give exactly one of beta (the share of rows kept upstream) and "
                "prevalence (the class shares where the model will be used), or pass "
                f"sample_beta to fit; got {'both' if n_given else 'neither'}."
            )
        if not will_have(self.estimator, "predict_proba"):
            raise ValueError(
                f"{type(self.estimator).__name__} has no predict_proba to correct. "
                "Wrap it in CalibratedClassifierCV first."
            )
        self._beta(classes, np.ones(len(classes)))

    def _route(self, sample_weight: ArrayLike | None, params: Arguments) -> Arguments:
        if isinstance(self.estimator, FrozenEstimator):  # nothing is fitted or routed
            return params | {"sample_weight": sample_weight}
        return route(self, self.estimator, sample_weight, params)["estimator"]

    def _fit_with_labels(self, data: Data, params: Arguments) -> None:
        workers, options = Workers(), Options(self_check=self.self_check)
        data, base = read_arguments(self.estimator, data, params, workers.progress)
        plan = Plan(options, base, data, Randomness(0, seeds_estimators=False), workers)
        every_row = Sample(np.arange(data.n_rows), np.ones(len(data.prior)))
        fitted = plan.fit([every_row])  # a frozen base stays as it is
        fitted.member.update({"rows": None, "kernel_width": None})
        known_shares = corrected_prior(fitted.estimator)
        wraps_undercal = known_shares is not None
        shares = data.prior if known_shares is None else known_shares
        classes = data.labels.classes
        beta = self._beta(classes, shares)

        warn_of_double_correction(data, 1.0 if self.beta is None else beta)
        is_downsampled = (
            wraps_undercal
            or self.beta is None
            or not undoes_class_weights(plan, fitted, beta)
        )
        if not is_downsampled:
            shares = shares * beta  # the class shares that the weighted base predicts
        elif not wraps_undercal or self.prevalence is None:
            # An undercal estimator has run its own self-check. Moving it to another
            # prevalence is exact whatever it wraps, so that needs no check at all.
            if wraps_undercal:
                plan = replace(plan, options=replace(options, self_check=False))
            held_out = HeldOutRows(plan, fitted)
            if fault := find_fault(held_out, _ADVICE, may_memorise=False):
                warn(fault)
        fitted.model["upstream"] = upstream_of(data)
        self._finish(fitted.model, data.X, classes, beta, shares, is_downsampled)

    def _fit_without_labels(self, X: Table) -> None:
        base = self.estimator
        check_is_classifier(base)
        check_is_fitted(base.estimator)
        classes, known = np.asarray(base.classes_), corrected_prior(base)
        self._check_options(classes, has_sample_beta=False)
        if known is None and self.beta is None:
            raise ValueError(
                "prevalence is compared with the class shares that the base was "
                "trained on, so this requires y to be passed, but the target y is "
                "None. Pass the training labels, or give beta instead."
            )
        check_threshold(self.threshold, classes)
        beta = self._beta(classes, np.ones(len(classes)) if known is None else known)
        member = make_member(base, classes, beta, None, 0)
        if X is not None and self.self_check:
            check_scores(member, some_rows(as_indexable(X), TRAINING_ROWS))
        member["log_odds"] = None
        model = make_model([Predictor(members=[member], correction=beta, guide=None)])
        self._finish(model, X, classes, beta, known)

    def _beta(self, classes: Classes, shares: Floats) -> Floats:
        """Return the rates to undo, for a base that predicts these class shares."""
        if self.prevalence is None:
            return read_class_beta(classes, 1 if self.beta is None else self.beta)
        beta = shares / population_shares(classes, self.prevalence)
        return beta / beta.max()

    def _finish(
        self,
        model: Model,
        X: Table,
        classes: Classes,
        beta: Floats,
        shares: Floats | None,
        is_downsampled: bool = True,
    ) -> None:
        """Put the correction into the model, and store it."""
        none = Upstream(fixed=beta, row_mean=None, varies=False)
        upstream = model["upstream"] or none
        total = beta if upstream["row_mean"] is None else beta * upstream["row_mean"]
        first_predictor(model)["correction"] = beta
        first_member(model)["rates"] = total
        if is_downsampled:
            model["upstream"] = upstream | {"fixed": beta}
        prior = None if shares is None else correct(shares[None], beta)[0]
        majority = total.argmin() if prior is None else prior.argmax()
        self._store(model, X, classes, int(majority), class_prior_=prior)
