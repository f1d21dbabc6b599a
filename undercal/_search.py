"""A hyperparameter search that compares its candidates on samples."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from ._auto import AutoUndersampledClassifier
from ._compat import (
    SearchBase,
    callback_context,
    parts_of,
    scorer_takes_weights,
    scores_labels,
    with_callbacks,
)
from ._data import Arguments, Classes, Estimator, Folds, Rng, Seed, Table
from ._data.containers import describe_features
from ._data.labels import check_classes
from ._data.numbers import check_weights, is_count, is_number
from ._data.table import read_table, refuse_rebalancing_weights
from ._estimators.classifier import Wrapper, with_upstream
from ._estimators.options import check_base, check_class_count, check_options
from ._estimators.sampling import SamplingClassifier
from ._evaluation.holdout import Holdout
from ._evaluation.size import NEGLIGIBLE
from ._numerics.draws import make_rng, new_seed
from ._training.base import with_row_arguments
from ._training.progress import Progress
from ._tuning.candidates import Candidate, CrossValidation
from ._tuning.halving import Halving
from ._tuning.scorers import FoldScorer
from ._wrapped.arguments import per_row_keys, route_to_folds, routing_enabled
from ._wrapped.calls import Attempt, without_autologging
from ._wrapped.clones import fresh_copy
from ._wrapped.rebalancing import names_class_weights
from ._wrapped.traits import check_is_classifier
from ._wrapped.wrappers import argument_path
from .metrics._sampled import (
    Scorer,
    Scoring,
    read_scoring,
    requesting_weights,
    unsampled,
)

_TOLERANCE = 0.01  # the share of its skill that a linear candidate may lose on a fold

Space = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class UndersampledSearchCV(Wrapper, SearchBase):
    """Tune a classifier of rare events on samples, in place of all rows.

    It is used like ``RandomizedSearchCV``, with the bare estimator and its own
    parameter names. Each fold is sampled apart from its held-out rows. All candidates
    run on one fold at about 1:2, the better half on every fold, and the best few on
    every fold at about 1:5. Every sample has all the events of its fold, and the scores
    are corrected to estimate those on the population.

    A candidate is dropped only on evidence. The first stage takes more folds if they
    hold few events or the metric is a noisy one, and a tie is broken by log loss or by
    more rows. A candidate whose settings would mean something else on a sample, such as
    `ccp_alpha`, is trained on all rows.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It needs `predict_proba`. Do not wrap it in an undercal estimator.
    param_distributions : dict or list of dicts
        Parameter names, each with a list of values or a distribution to draw from.
    n_iter : int, default=20
        The number of candidates, up to 10,000. A grid of at most so many is tried
        whole.
    scoring : str, callable, list or dict, default="neg_log_loss"
        As in ``RandomizedSearchCV``. With several metrics, the stages go by the one
        that `refit` names, or else by the first. A function of your own is given every
        held-out row, and a fitted :class:`AutoUndersampledClassifier`.
    cv : int, splitter or iterable of (train, test), default=5
        An integer deals out the groups in `groups`, or else runs of consecutive rows,
        so that the folds get about as many events. Copies of a row stay together.
    tolerance : float, default=0.01
        The share of the winner's skill that its final sample may cost. With 0, the
        winner is refitted on all rows.
    calibration : {"auto", "sigmoid", "spline", "isotonic"} or None, default="auto"
        For the refit, as in :class:`AutoUndersampledClassifier`; it holds rows out as
        `cv` does. The candidates are compared without it. ``"auto"`` switches off class
        weights in all that can be fitted on a sample.

        .. versionadded:: 0.6
    refit : bool, str or callable, default=True
        Fit the winner on a sample of all the rows, so that the search can predict. With
        several metrics, the name of the one that picks the winner. A callable gets
        `cv_results_`, and returns the winner's position. If it picks a candidate that
        was dropped, that one is run in the last stage too, and it is asked again.
    n_jobs : int, default=None
        Fits to run at once, through joblib. It does not change the result.
    random_state : int, RandomState or Generator, default=None
        Seeds the candidates, the folds, the samples, and any `random_state` that is
        None in the estimator.
    verbose : int, default=0
        If above 0, print a line for each stage.
    error_score : float or "raise", default=np.nan
        The score of a fit that fails, which also gives a ``FitFailedWarning``.

    Attributes
    ----------
    best_estimator_ : AutoUndersampledClassifier
        The winner, fitted. Only with `refit`.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score over the folds, in the last stage. Not with a callable `refit`.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of ndarray
        One entry for each candidate, with the keys of ``RandomizedSearchCV`` and three
        more: the last ``stage`` that it ran in (from 0), and its ``n_folds`` and mean
        training ``n_rows`` there. Scores are from that stage, and are NaN for folds
        that it did not run on. Ranks go by stage first, and then by score.
    scorer_ : callable or dict
        The scorer, or one for each metric.
    multimetric_ : bool
        Whether there are several metrics.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that the refit took. Only with `refit`.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns of X, where it has columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, where all are strings.

    See Also
    --------
    metrics.sampled_scorer : Speeds up the scoring in any other search.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from undercal import UndersampledSearchCV
    >>> X, y = make_classification(100_000, weights=[0.995], random_state=0)
    >>> space = {"C": [1e-6, 1e-5, 1e-4, 1.0]}
    >>> search = UndersampledSearchCV(LogisticRegression(), space, random_state=0)
    >>> search.fit(X, y).best_params_
    {'C': 1.0}
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sample_weight": False,  # weights follow the estimator's own request
        "sample_beta": True,
        "groups": True,
    }

    return_train_score = False  # the parent class reads this option

    def __init__(
        self,
        estimator: Estimator,
        param_distributions: Space,
        *,
        n_iter: int = 20,
        scoring: Scoring | None = "neg_log_loss",
        cv: Folds = 5,
        tolerance: float = 0.01,
        calibration: str | None = "auto",
        refit: bool | str | Callable[[Arguments], int] = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.scoring = scoring
        self.cv = cv
        self.tolerance = tolerance
        self.calibration = calibration
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.error_score = error_score

    @with_callbacks
    @without_autologging()
    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_beta: ArrayLike | None = None,
        **fit_params: Any,
    ) -> "UndersampledSearchCV":
        """Compare the candidates, and refit the winner.

        Parameters
        ----------
        X, y, sample_beta
            As in :meth:`UndersampledCalibratedClassifier.fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for training and for scoring.
        groups : array-like of shape (n_samples,), default=None
            For `cv`, and for the trials and the calibration of the refit.
        **fit_params : dict
            Arguments for the estimator's `fit`, such as a validation set. Callbacks
            other than for early stopping are called in the refit only. With metadata
            routing, also any that the scorer or the splitter requests.

        Returns
        -------
        self : UndersampledSearchCV
            The fitted search.
        """
        data = read_table(X, y)
        self._check_options(data.classes)
        data = with_upstream(data, self.estimator, sample_beta)
        given = {"sample_weight": sample_weight, "groups": groups}
        params = fit_params | {k: v for k, v in given.items() if v is not None}
        for_fit, for_split, for_score = self._route(params, data.n_rows)
        data = with_row_arguments(data, self.estimator, for_fit)
        if "sample_weight" in for_fit:
            weights = check_weights(for_fit["sample_weight"], data.n_rows)
            data = replace(data, weights=weights)
        refuse_rebalancing_weights(data)

        progress = Progress(self.verbose, self.n_jobs, callback_context(self), self)
        rng, scorer = make_rng(self.random_state), self._get_scorers()[0]
        with progress.running(fitted=True, X=data.X, y=y):
            seed = new_seed(rng)
            candidates = [
                Candidate(each, self._model_for(each, seed), data, for_fit)
                for each in self._draw_settings(rng)
            ]
            self._refuse_class_weights(candidates, scorer)
            # A generator of folds must serve the refit too.
            folds = list(self.cv) if isinstance(self.cv, Iterator) else self.cv
            splits = Holdout(data, folds, for_split, new_seed(rng)).every_split()
            scoring = FoldScorer(unsampled(scorer), for_score, data, self.error_score)
            cv = CrossValidation(splits, scoring, rng, progress)
            halving = Halving(cv, self.refit if isinstance(self.refit, str) else None)
            halving.run(candidates)

            fitted = self._summarise(halving, candidates)
            # A callable may pick a candidate that was dropped on a score from one fold.
            while callable(self.refit) and halving.run_to_the_end(
                candidates[fitted["best_index_"]]
            ):
                fitted = self._summarise(halving, candidates)
            fitted |= describe_features(data.X, None)
            halving.warn_of_weak_evidence(candidates)
            if self.refit:
                start, best = time.perf_counter(), candidates[fitted["best_index_"]]
                progress.announce(f"refitting {best.settings}")
                params = for_fit | for_split | {"sample_beta": sample_beta}
                winner = self._refit(best, folds, X, y, params)
                fitted |= describe_features(data.X, winner)
                fitted["best_estimator_"] = winner
                fitted["refit_time_"] = time.perf_counter() - start

            for name in [name for name in vars(self) if name.endswith("_")]:
                del self.__dict__[name]
            self.__dict__.update(fitted, classes_=data.classes)
        return self

    def score(
        self, X: Table, y: Table, sample_weight: ArrayLike | None = None, **params: Any
    ) -> float:
        """Return the score of `best_estimator_` on all these rows, by `scoring`.

        Parameters
        ----------
        X : any container that the estimator takes
            The rows to score.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        **params : dict
            With metadata routing, any further arguments that the scorer requests.

        Returns
        -------
        score : float
            With several metrics, by the one that `refit` names.
        """
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not weighted or routing_enabled() or params or not self.refit:
            return SearchBase.score(self, X, y, **weighted, **params)
        # The parent class takes weights only under routing.
        check_is_fitted(self)
        scorer = self._get_scorers()[0]
        score = scorer(self.best_estimator_, X, y, sample_weight=sample_weight)
        return score[self.refit] if isinstance(score, dict) else score

    @property
    def scorer_(self) -> Scorer | dict[str, Scorer]:
        """The scorer, or one for each metric. It is no part of a saved search."""
        check_is_fitted(self)
        scorer = self._get_scorers()[0]
        is_listed = self.multimetric_ and not callable(self.scoring)
        return parts_of(scorer) if is_listed else scorer

    # The parent class reads these two from best_estimator_, which needs a refit. Unlike
    # its properties, cached ones let `fit` set attributes of the same names.
    @cached_property
    def classes_(self) -> Classes:
        raise AttributeError("The search has no classes_, since it is not fitted.")

    @cached_property
    def n_features_in_(self) -> int:
        raise AttributeError("The search has not been fitted on a table with columns.")

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router of metadata to the estimator, scorer and splitter."""
        return super().get_metadata_routing().add_self_request(self)

    def __sklearn_tags__(self) -> Tags:
        return AutoUndersampledClassifier(self.estimator).__sklearn_tags__()

    def __setstate__(self, state: Arguments) -> None:
        if "cv_results_" in state and "multimetric_" not in state:  # saved in format 3
            state["multimetric_"] = False
        # Before format 6, the search had no such parameter.
        super().__setstate__({"calibration": "auto"} | state)

    def _adjust_scorer(self, scorer: Scorer) -> Scorer:
        return requesting_weights(scorer)

    def _check_options(self, classes: Classes) -> None:
        """Refuse options that would make every candidate fail, before any runs."""
        check_is_classifier(self.estimator)
        path = argument_path(self.estimator)
        if any(isinstance(link.part, SamplingClassifier) for link in path):
            raise ValueError(
                "The search does the sampling itself, so give it the bare estimator, "
                "and that estimator's own parameter names."
            )
        check_classes(classes)
        check_options(self.get_params(deep=False))
        check_class_count(len(classes), is_plain=False)
        with Attempt():  # a candidate may have a method that the estimator lacks
            check_base(self.estimator, self.calibration, len(classes))
        if self.scoring is not None:
            read_scoring(self.scoring)

    def _refuse_class_weights(
        self, candidates: list[Candidate], scorer: Scorer
    ) -> None:
        """Refuse to choose class weights by `predict`, which they do not affect."""
        names = {
            k for each in candidates for k in each.settings if names_class_weights(k)
        }
        scorers = parts_of(unsampled(scorer))
        deciding = scorers.get(str(self.refit), next(iter(scorers.values())))
        if names and self.calibration and scores_labels(deciding):
            raise ValueError(
                f"The search is over {min(names)}, by a metric of labels. But class "
                "weights only move the cut between the classes, and undercal gives "
                "true probabilities with any of them. Leave that setting out, and "
                "choose a threshold instead: wrap the search in "
                "TunedThresholdClassifierCV, or the estimator in "
                "FixedThresholdClassifier."
            )

    def _route(self, params: Arguments, n_rows: int) -> tuple[Arguments, ...]:
        """Return the arguments for a candidate's `fit`, the splitter and the scorer."""
        per_row_keys(params, n_rows)  # it checks their lengths
        candidate = AutoUndersampledClassifier(self.estimator)
        for_fit, for_split, for_score = route_to_folds(self, candidate, self.cv, params)
        if "sample_weight" in params and not routing_enabled():
            # As in scikit-learn's searches, the scorers get the weights too.
            for name, scorer in parts_of(unsampled(self._get_scorers()[0])).items():
                if scorer_takes_weights(scorer):
                    for_score["sample_weight"] = params["sample_weight"]
                else:
                    warnings.warn(
                        f"The scoring {name}={scorer} does not support sample_weight, "
                        "so its scores are unweighted.",
                        stacklevel=4,
                    )
        return for_fit, for_split, for_score

    def _draw_settings(self, rng: Rng) -> list[Arguments]:
        space = self.param_distributions
        # An integer seed gives the candidates that RandomizedSearchCV would try.
        seed = self.random_state if is_count(self.random_state, 0) else new_seed(rng)
        sampler = ParameterSampler(space, self.n_iter, random_state=seed)
        parts = sampler.param_distributions
        if not any(hasattr(each, "rvs") for part in parts for each in part.values()):
            grid = ParameterGrid(space)
            if len(grid) <= self.n_iter:
                return list(grid)
        return list(sampler)

    def _model_for(self, settings: Arguments, seed: int) -> AutoUndersampledClassifier:
        estimator = fresh_copy(self.estimator).set_params(**fresh_copy(settings))
        model = AutoUndersampledClassifier(estimator, random_state=seed)
        return model.set_params(tolerance=_TOLERANCE, calibration=self.calibration)

    def _refit(
        self, best: Candidate, folds: Folds, X: Table, y: Table, params: Arguments
    ) -> Estimator:
        """Fit the winner, with rows held out as the search's own splitter has them."""
        winner, tolerance, usual_folds = best.model, self.tolerance, best.model.cv
        if tolerance == 0 or best.needs_all_rows:
            tolerance = NEGLIGIBLE if self.calibration else 0
        cv = usual_folds if is_number(folds) else folds
        winner.set_params(tolerance=tolerance, cv=cv)
        winner.fit(X, y, **params)
        return winner.set_params(cv=usual_folds)  # a clone may be fitted on other rows

    def _summarise(self, halving: Halving, candidates: list[Candidate]) -> Arguments:
        """Return the fitted attributes that do not depend on the refit."""
        lay_out = partial(self._inherited, "_format_results")
        results, metrics = halving.tabulate(candidates, lay_out)
        is_multimetric = metrics is not None
        if metrics is not None:  # only now are a callable's metrics known
            self._inherited("_check_refit_for_multimetric", metrics)
        metric = self.refit if is_multimetric else "score"
        fitted = {
            "cv_results_": results,
            "n_splits_": len(halving.splits),
            "multimetric_": is_multimetric,
        }
        if self.refit or not is_multimetric:
            best = self._inherited("_select_best_index", self.refit, metric, results)
            fitted |= {"best_index_": best, "best_params_": results["params"][best]}
            if not callable(self.refit):
                fitted["best_score_"] = results[f"mean_test_{metric}"][best]
        return fitted
