"""The estimator that corrects for a class mix that was changed elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ._correction import correct
from ._data import (
    Arguments,
    Classes,
    Estimator,
    Floats,
    Folds,
    Shares,
    Table,
    Threshold,
)
from ._data.containers import N_PROBE_ROWS, as_indexable, some_rows
from ._data.labels import Labels
from ._data.numbers import population_shares, read_class_beta
from ._data.table import FAR_OFF, Data, refuse_rebalancing_weights
from ._estimators.classifier import (
    CorrectedClassifier,
    Population,
    read_input,
    route_arguments,
    upstream_of,
    with_correction_inside,
)
from ._estimators.fitting import fit_on
from ._estimators.options import check_options
from ._estimators.report import make_report
from ._evaluation.checks import check_scores, warn_if_far_off
from ._evaluation.copies import has_synthetic_events
from ._evaluation.evidence import untested
from ._evaluation.frozen import are_downsampled, calibrate_frozen, score_table
from ._evaluation.holdout import Holdout
from ._model.records import Model, Predictor, Upstream, is_prior_correction, make_member
from ._numerics.scores import Scores
from ._training.base import EstimatorSpec, open_base
from ._training.job import Fitted
from ._training.plan import Options
from ._training.prepare import make_trainer
from ._training.progress import Progress
from ._training.sample import Sample
from ._training.trainer import Task, Trainer
from ._warnings import warn
from ._wrapped.calls import Attempt, BadScores, without_autologging
from ._wrapped.rebalancing import class_weights
from ._wrapped.traits import check_is_classifier, will_have
from ._wrapped.wrappers import (
    argument_path,
    final_step,
    is_sampler,
    is_undercal,
    output_model,
    scoring_parts,
)

# `beta` undoes class weights only if their logs are this close. Typed ones are rounded.
_SAME_WEIGHTS, _SAME_TYPED_WEIGHTS = 0.005, 0.05


class PriorCorrectedClassifier(CorrectedClassifier):
    """Correct a classifier for rows downsampled elsewhere, or for a new prevalence.

    It samples nothing. Give one of `beta` and `prevalence`, or pass `sample_beta` to
    `fit`. The first two assume that only the class shares differ between training and
    use, and that the rows within each class are alike.

    Parameters
    ----------
    estimator : classifier or Pipeline
        The base, which needs `predict_proba`. It is cloned and fitted; wrap a trained
        one in ``FrozenEstimator``, which is never changed.
    beta : dict or float, default=None
        ``{label: share}`` of the rows that upstream sampling kept. A class that is left
        out was kept whole. A float is the negative class's share, and needs 0/1, -1/1
        or boolean labels: after downsampling, counts no longer tell which class is
        rare. It can also undo a base's class weights: for ``{0: 1, 1: 10}``, give 0.1.
    prevalence : dict or float, default=None
        ``{label: share}`` of the rows where the model will be used, summing to 1. With
        two classes one label is enough. A float is the positive class's share, for the
        same labels as above.
    calibration : "auto" or None, default="auto"
        ``"auto"`` tests the base on some folds, which are the same in every fit, as
        :class:`UndersampledCalibratedClassifier` does. A frozen base is calibrated on
        the rows that `fit` gets, if they show it to be overconfident or off in level.
        None is the formula alone, which one of undercal's estimators always gets.

        .. versionchanged:: 0.7
            A frozen base is calibrated too.
    cv : int, splitter or iterable of (train, test), default=5
        Folds for `calibration`, as in :class:`UndersampledCalibratedClassifier`.
    threshold : "prior", float or dict, default=None
        How `predict` decides, as in :class:`UndersampledCalibratedClassifier`. The
        rare class is the one that is rare in the population.
    self_check : bool, default=True
        Where the formula stands alone, score some rows of X after fitting, and warn if
        their total or their log loss is far off.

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
    calibration_ : {"sigmoid", "spline"} or None
        The calibration that was used, if any.
    report_ : dict
        What `fit` did and why, in plain values; :meth:`summary` gives it as text.
    log_odds_offset_ : float
        What the formula adds to the log-odds of ``classes_[1]``; two classes only.

    See Also
    --------
    UndersampledCalibratedClassifier : Describes `coef_`, `intercept_`,
        `feature_importances_`, `n_features_in_` and `feature_names_in_`.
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
        calibration: str | None = "auto",
        cv: Folds = 5,
        threshold: Threshold = None,
        self_check: bool = True,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.prevalence = prevalence
        self.calibration = calibration
        self.cv = cv
        self.threshold = threshold
        self.self_check = self_check

    @without_autologging()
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
            The training rows. For a frozen base, held-out rows are better.
        y : array-like of shape (n_samples,), default=None
            Their labels. A frozen base needs neither `X` nor `y` if `beta` is given, or
            if it is one of undercal's estimators.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        sample_beta : array-like of shape (n_samples,) or (n_samples, n_classes), \
default=None
            A rate of downsampling for each row, undone in training; see
            :meth:`UndersampledCalibratedClassifier.fit`. Any `beta` or `prevalence`
            applies on top of it.
        **fit_params : dict
            Arguments for the base's `fit`, and `groups` for `cv`.

        Returns
        -------
        self : PriorCorrectedClassifier
            The fitted estimator.
        """
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen and y is None and sample_beta is None:
            self._fit_without_labels(X)
        else:
            data = read_input(self, X, y, sample_beta)
            self._fit_with_labels(data, sample_weight, fit_params)
        return self

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        if not (self.calibration is None or str(self.calibration) == "auto"):
            raise ValueError(
                f"calibration must be 'auto' or None; got {self.calibration!r}. For a "
                "named method, wrap an UndersampledCalibratedClassifier that has it."
            )
        check_options(self.get_params(deep=False))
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

    def _fit_with_labels(
        self, data: Data, sample_weight: ArrayLike | None, params: Arguments
    ) -> None:
        routed: dict[str, Arguments] = {}
        if isinstance(self.estimator, FrozenEstimator):  # nothing is fitted or routed
            params = params | {"sample_weight": sample_weight}
            base, data = open_base(self.estimator, params, data)
            routed["splitter"] = {k: v for k, v in params.items() if k == "groups"}
        else:
            routed = route_arguments(self, data.n_rows, sample_weight, params)
            base, data = open_base(self.estimator, routed["estimator"], data)
        options = Options(
            None, calibration=self.calibration, self_check=self.self_check
        )
        # The generator is always the same, so that the fit is repeatable.
        trainer = make_trainer(
            Task(base, data, options, np.random.default_rng(0), Progress())
        )
        holdout = Holdout(data, self.cv, routed["splitter"], 0)

        # `beta` is what the formula undoes, and `kept` how the rows of X were sampled.
        beta = self._beta(data.classes, data.prior)
        has_beta = self.beta is not None
        kept = None if has_beta and _undoes_weights(base, data.labels, beta) else beta
        if self.prevalence is None:
            refuse_rebalancing_weights(replace(data, upstream_class_beta=kept))
        if _is_corrected(base.estimator) or _is_frozen(base.estimator):
            fitted, kept, prior = self._take_as_it_is(trainer, holdout, kept)
        else:
            _refuse_hidden_correction(base.estimator)
            fitted = self._train(trainer, holdout, beta, kept)
            prior = replace(data, upstream_class_beta=kept).prior

        if kept is None:
            trainer.progress.note(
                "X is taken to be like the population, and not downsampled."
            )
        model = fitted.model
        if data.upstream is not None:  # the base is to give the population's by itself
            model = with_correction_inside(fitted, data.X, trainer.progress)
        predictor = model.predictor.with_members(rows=None, kernel_width=None)
        model = replace(model, predictors=[predictor], upstream=upstream_of(data))
        self._keep(
            model,
            data.X,
            data.classes,
            kept,
            prior,
            evidence=fitted.evidence,
            notes=trainer.progress.notes,
            n_rows=data.counts,
            n_kept=data.counts,
        )

    def _train(
        self, trainer: Trainer, holdout: Holdout, beta: Floats, kept: Floats | None
    ) -> Fitted:
        """Fit the base on every row, and test it on folds if those can be trusted."""
        trainer = replace(trainer, data=replace(trainer.data, upstream_class_beta=kept))
        holdout = replace(holdout, data=replace(holdout.data, upstream_class_beta=kept))
        samples = [Sample(np.arange(trainer.data.n_rows), beta)]
        if self.calibration and has_synthetic_events(holdout.data):
            _refuse_memorising_synthetic_events(trainer.base)
            reason = "events are oversampled, as by SMOTE, so none can be held out"
        elif self.calibration or kept is not None:
            return fit_on(trainer, holdout, samples)
        else:
            reason = "calibration is None"
        (fitted,) = trainer.fit(samples)
        return replace(fitted, evidence=untested(reason))

    def _take_as_it_is(
        self, trainer: Trainer, holdout: Holdout, kept: Floats | None
    ) -> tuple[Fitted, Floats | None, Floats]:
        """Take a base that is frozen, or that undercal has corrected, without folds.

        Return it with the rates at which X was sampled, and the prior.
        """
        data = holdout.data
        every_row = Sample(np.arange(data.n_rows), np.ones(len(data.counts)))
        (fitted,) = trainer.fit([every_row])
        model = fitted.model
        known = _corrected_prior(model.member.estimator)
        shares = data.prior if known is None else known
        beta = self._beta(data.classes, shares)
        prior, model = correct(shares[None], beta)[0], model.with_predictor(beta=beta)
        if known is not None or not _is_frozen(model.member.estimator):
            evidence = untested("the estimator is undercal's, and tests itself")
            return replace(fitted, model=model, evidence=evidence), beta, prior

        fitted = replace(fitted, model=model, evidence=untested("calibration is None"))
        if (rows := self._score_frozen(model, data)) is None:
            reason = "the frozen estimator cannot predict on rows of X"
            return replace(fitted, evidence=untested(reason)), beta, prior
        if self.prevalence is None and kept is not None:
            weights, are_typed = class_weights(self.estimator, data.labels)
            # Weights that balance the classes hide how its training rows were sampled.
            is_known = are_typed or not np.ptp(weights) or not np.ptp(beta)
            found = are_downsampled(rows, beta, weights) if is_known else None
            if found is None and self.calibration:
                raise ValueError(
                    f"The frozen estimator predicts {rows.total():.2g} times the "
                    "events in y, so it is unclear whether these rows were downsampled "
                    "at beta. Give prevalence in place of beta: the share of events "
                    "where the model will be used. Or set calibration=None for the "
                    "formula alone."
                )
            kept = None if found is False else beta
        if self.calibration:
            fitted = calibrate_frozen(fitted, rows, holdout, kept)
        elif self.self_check and kept is not None:
            warn_if_far_off(rows, "set calibration='auto'")
        return fitted, kept, data.prior if kept is None else prior

    def _score_frozen(self, model: Model, data: Data) -> Scores | None:
        """Score rows of X, unless they are not what the frozen estimator takes."""
        with Attempt() as attempt:
            rows = score_table(model.predictor, data)
        if not attempt.error:
            if self.self_check:
                check_scores(model.member, some_rows(data.X, N_PROBE_ROWS))
            return rows
        if self.self_check and isinstance(attempt.error, BadScores):
            raise attempt.error
        if self.self_check:
            warn(
                f"The frozen estimator cannot predict on rows of X: {attempt.error}\n"
                "So it was not checked. Pass rows that it takes, or set "
                "self_check=False."
            )
        return None

    def _fit_without_labels(self, X: Table) -> None:
        base = self.estimator
        check_is_classifier(base)
        check_is_fitted(base.estimator)
        classes, known = np.asarray(base.classes_), _corrected_prior(base)
        self._check_all_options(classes, has_sample_beta=False)
        if known is None and self.beta is None:
            raise ValueError(
                "prevalence is compared with the class shares that the base was "
                "trained on, so this requires y to be passed, but the target y is "
                "None. Pass the training labels, or give beta instead."
            )
        beta = self._beta(classes, np.ones(len(classes)) if known is None else known)
        if self.calibration and known is None:
            _refuse_unknown_weights(base, classes, beta)
        member = make_member(base, classes, beta, None, 0)
        if X is not None and self.self_check:
            check_scores(member, some_rows(as_indexable(X), N_PROBE_ROWS))
        model = Model([Predictor([replace(member, has_log_odds=None)], beta)])
        prior = None if known is None else correct(known[None], beta)[0]
        self._keep(
            model, X, classes, beta, prior, evidence=untested("the estimator is frozen")
        )

    def _beta(self, classes: Classes, shares: Floats) -> Floats:
        """Return the rates to undo, for a base that predicts these class shares."""
        if self.prevalence is None:
            return read_class_beta(classes, 1 if self.beta is None else self.beta)
        beta = shares / population_shares(classes, self.prevalence)
        return beta / beta.max()

    def _keep(
        self,
        model: Model,
        X: Table,
        classes: Classes,
        kept: Floats | None,
        prior: Floats | None,
        **for_report: Any,
    ) -> None:
        """Store the model. `kept` are the rates at which X was sampled, if it was."""
        beta = model.predictor.beta
        upstream = model.upstream or Upstream(beta)
        total = beta if upstream.row_mean is None else beta * upstream.row_mean
        found = model.upstream if kept is None else replace(upstream, fixed=kept)
        model = model.with_predictor(members=[replace(model.member, beta=total)])
        majority = int(total.argmin() if prior is None else prior.argmax())
        report = make_report(self.estimator, model, classes, **for_report)
        self._store(
            model, X, Population(classes, majority, prior, found), report_=report
        )


def _is_frozen(base: Estimator) -> bool:
    """Tell whether a trained model gives the probabilities, as at a Pipeline's end."""
    return isinstance(final_step(base), FrozenEstimator)


def _undoes_weights(base: EstimatorSpec, labels: Labels, beta: Floats) -> bool:
    """Tell whether `beta` is the inverse of the base's class weights."""
    weights, are_typed = class_weights(base.estimator, labels)
    gap = np.ptp(np.log(np.maximum(weights, 1e-300) / beta))
    if np.ptp(weights) == 0 or gap > min(np.log(FAR_OFF), np.ptp(np.log(beta)) / 2):
        return False
    # Weights that far outdo the imbalance of X were meant for a table before sampling.
    mix = weights * labels.counts
    fit_the_table = mix.max() < 3 * mix[labels.counts.argmax()]
    if fit_the_table and gap < (_SAME_TYPED_WEIGHTS if are_typed else _SAME_WEIGHTS):
        return True
    raise ValueError(
        "The estimator has class weights that are about the inverse of "
        "beta, so it is unclear whether X was downsampled. Remove the class weights. "
        "Then give beta if X was downsampled, and beta=1 if it was not."
    )


def _refuse_unknown_weights(base: Estimator, classes: Classes, beta: Floats) -> None:
    """Refuse class weights that `beta` is not seen to undo, where no rows can tell."""
    uneven = Labels(classes, np.empty(0, np.intp), np.arange(len(classes)) + 1)
    weights, are_typed = class_weights(base, uneven)
    gap = np.ptp(np.log(np.maximum(weights, 1e-300) / beta))
    if np.ptp(weights) > 0 and not (are_typed and gap < _SAME_TYPED_WEIGHTS):
        raise ValueError(
            "The frozen estimator has class weights, which beta is not "
            "known to undo. Pass labelled rows to fit, with prevalence in place "
            "of beta. Or set calibration=None, if beta allows for the weights."
        )


def _refuse_memorising_synthetic_events(base: EstimatorSpec) -> None:
    if base.adapter.can_overfit:
        raise ValueError(
            "Many events lie between two others, so they were made by an oversampler "
            f"such as SMOTE. {type(base.adapter.estimator).__name__} can memorise "
            "them, which no formula undoes, and they cannot be held out to test it. "
            "Pass the original rows to UndersampledCalibratedClassifier, with any "
            "oversampler as sampler=. Or set calibration=None for the formula alone."
        )


def _is_corrected(base: Estimator) -> bool:
    """Tell whether the base's probabilities come from undercal's estimators."""
    parts = [part for _, part in scoring_parts(base)]
    is_ours = any(is_undercal(link.part) for link in argument_path(base))
    is_resampled = any(map(is_sampler, parts[1:]))
    return (is_ours and not is_resampled) or any(map(is_prior_correction, parts))


def _corrected_prior(base: Estimator) -> Floats | None:
    """Return the class shares that a fitted base is corrected to already, if any."""
    model = output_model(base)
    if not is_prior_correction(model):
        _refuse_hidden_correction(base)
    return getattr(model, "class_prior_", None) if is_undercal(model) else None


def _refuse_hidden_correction(base: Estimator, root: str = "estimator") -> None:
    for path, part in scoring_parts(base, root):
        if is_prior_correction(part):
            raise ValueError(
                f"{path} is a PriorCorrectedClassifier inside an ensemble or a "
                "sampling estimator, so the class shares that the base predicts are "
                "unknown. Take it out, and make the whole correction in the outer one."
            )
        has_base = is_undercal(part) and part.estimator is not None
        if has_base and part.calibration in (None, "auto"):
            _refuse_hidden_correction(part.estimator, f"{path}__estimator")
