"""A hyperparameter search that races its candidates on samples."""

import time
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._auto import AutoUndersampledClassifier
from ._classifier import Wrapper
from ._data.compat import CallbackSupportMixin, callback_context, with_callbacks
from ._data.data import Data, read_rows
from ._data.labels import check_classes
from ._data.numbers import (
    check_count,
    check_weights,
    is_count,
    is_number,
)
from ._data.rows import as_indexable, describe_features
from ._data.types import Arguments, Classes, Estimator, Floats, Folds, Seed, Table
from ._fitted.model import Model
from ._fitting.progress import Progress
from ._fitting.race.race import Candidate, Race, failure
from ._fitting.reading.arguments import with_upstream
from ._fitting.reading.folds import make_splits
from ._fitting.training.options import (
    MOST_MEMBERS,
    Options,
    check_flag,
    check_running,
    check_tolerance,
)
from ._fitting.training.workers import Workers
from ._sample.draws import make_rng, new_seed
from ._sampling import SamplingClassifier
from ._wrapped.arguments import per_row_keys
from ._wrapped.errors import Attempt
from ._wrapped.traits import check_is_classifier, fresh_copy
from ._wrapped.walk import argument_path
from .metrics._sampled import Scorer, _SampledScorer, call_scorer, read_scoring

Space = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def _refits(self: "UndersampledSearchCV") -> bool:
    if not self.refit:
        raise AttributeError("A search can predict only with refit=True.")
    return True


class UndersampledSearchCV(CallbackSupportMixin, Wrapper):
    """Tune a classifier of rare events on samples, in place of all rows.

    It is used like ``RandomizedSearchCV``, with the bare estimator and its own
    parameter names. The rows are split first, and sampled within each fold. All
    candidates run on one fold at about 1:2, the best quarter on every fold, and the
    best few on every fold at about 1:5. Every sample has all the events of its fold,
    and the scores are corrected to estimate those on the population.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It needs `predict_proba`. Do not wrap it in an undercal estimator.
    param_distributions : dict or list of dicts
        Parameter names, each with a list of values or a distribution to draw from.
    n_iter : int, default=20
        The number of candidates, up to 10,000. A grid of at most so many is tried
        whole.
    scoring : str or callable, default="neg_log_loss"
        One scorer. A function of your own is given every held-out row.
    cv : int, splitter or iterable of (train, test), default=5
        An integer means shuffled, stratified folds, which keep together the rows of a
        group in `groups`, or else copies of a row.
    tolerance : float, default=0.01
        The share of the winner's skill that its final sample may cost.
    refit : bool, default=True
        Fit the winner on a sample of all the rows, so that the search can predict.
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
        Its mean score over the folds, in the last stage.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of ndarray
        One entry for each candidate, with the keys of ``RandomizedSearchCV`` and three
        more: the last ``stage`` that it ran in (0 to 2), and its ``n_folds`` and mean
        training ``n_rows`` there. Scores are from that stage, and are NaN for folds
        that it did not run on. Ranks go by stage first, and then by score.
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

    def __init__(
        self,
        estimator: Estimator,
        param_distributions: Space,
        *,
        n_iter: int = 20,
        scoring: str | Scorer = "neg_log_loss",
        cv: Folds = 5,
        tolerance: float = 0.01,
        refit: bool = True,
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
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.error_score = error_score

    @with_callbacks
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
        """Race the candidates, and refit the winner.

        Parameters
        ----------
        X : any container that the estimator takes
            It is only indexed by row, never converted or changed.
        y : array-like of shape (n_samples,)
            Labels: integers, booleans or strings.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for training and for scoring.
        groups : array-like of shape (n_samples,), default=None
            For `cv`.
        sample_beta : array-like, default=None
            The rates of an earlier downsampling; see
            :meth:`UndersampledCalibratedClassifier.fit`.
        **fit_params : dict
            Arguments for the estimator's `fit`, such as a validation set. Callbacks
            other than for early stopping are called in the refit only.

        Returns
        -------
        self : UndersampledSearchCV
            The fitted search.
        """
        scorer, X = self._check_options(), as_indexable(X)
        data = Data(X, read_rows(X, y))
        check_classes(data.labels.classes)
        # Bad input is no candidate's fault, so it is refused before any of them runs.
        if sample_weight is not None:
            check_weights(sample_weight, data.n_rows)
        data = with_upstream(data, self.estimator, sample_beta)
        grouped = {} if groups is None else {"groups": groups}
        per_row_keys(grouped, data.n_rows)

        progress = Progress(self.verbose, callback_context(self, None), self)
        rng, workers = make_rng(self.random_state), Workers(self.n_jobs, progress)
        with progress.running(fitted=True, X=X, y=y):
            seed, settings = new_seed(rng), self._draw_settings(rng)
            models = [self._model_for(each, seed) for each in settings]
            splits = make_splits(self.cv, data, grouped, rng, progress)
            candidates = [
                self._enter(model, each, data, sample_weight, sample_beta, fit_params)
                for model, each in zip(models, settings, strict=True)
            ]
            Race(splits, scorer, self.error_score, rng, workers).run(candidates)
            _report_failures(candidates)

            results = _tabulate(settings, candidates, len(splits))
            best = int(results["rank_test_score"].argmin())
            fitted = describe_features(X, None)
            if self.refit:
                progress.announce(f"refitting {settings[best]}")
                start, winner = time.perf_counter(), models[best]
                winner.fit(X, y, sample_weight, sample_beta=sample_beta, **fit_params)
                fitted = describe_features(X, winner) | {
                    "best_estimator_": winner,
                    "refit_time_": time.perf_counter() - start,
                }

            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            self.__dict__.update(fitted)
            self.cv_results_, self.n_splits_ = results, len(splits)
            self.best_index_, self.best_params_ = best, settings[best]
            self.best_score_, self.classes_ = (
                candidates[best].score,
                data.labels.classes,
            )
        return self

    @available_if(_refits)
    def predict_proba(self, X: Table) -> Floats:
        """Return the corrected probabilities of `best_estimator_`."""
        return self._best().predict_proba(X)

    @available_if(_refits)
    def predict_log_proba(self, X: Table) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)

    @available_if(_refits)
    def decision_function(self, X: Table) -> Floats:
        """Return the corrected log-odds of `best_estimator_`."""
        return self._best().decision_function(X)

    @available_if(_refits)
    def predict(self, X: Table) -> Classes:
        """Return the classes that `best_estimator_` picks, by its `threshold`."""
        return self._best().predict(X)

    def score(
        self, X: Table, y: Table, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the score of `best_estimator_` on all these rows, by `scoring`."""
        return call_scorer(self._check_options(), self._best(), X, y, sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends the metadata of `fit` to the estimator."""
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=to_fit)

    def _best(self) -> AutoUndersampledClassifier:
        check_is_fitted(self, "best_estimator_")
        return vars(self)["best_estimator_"]

    def _check_options(self) -> Scorer:
        """Refuse bad options, and return the scorer."""
        check_is_classifier(self.estimator)
        if any(
            isinstance(k.part, SamplingClassifier)
            for k in argument_path(self.estimator)
        ):
            raise ValueError(
                "The search does the sampling itself, so give it the bare estimator, "
                "and that estimator's own parameter names."
            )
        check_count(self.n_iter, "n_iter", 1)
        check_tolerance(self.tolerance)
        check_flag(self.refit, "refit")
        check_running(self.n_jobs, self.verbose)
        Options(cv=self.cv).check_each()
        if self.n_iter > MOST_MEMBERS:
            raise ValueError(
                f"n_iter must be at most {MOST_MEMBERS:,}; got {self.n_iter:,}."
            )
        if not (is_number(self.error_score) or self.error_score == "raise"):
            raise ValueError(
                f"error_score must be a number or 'raise'; got {self.error_score!r}."
            )
        scorer = read_scoring(self.scoring)
        scorer = scorer.scorer if isinstance(scorer, _SampledScorer) else scorer
        if isinstance(scorer, dict):
            raise ValueError(
                "A race needs one metric to drop candidates by, so scoring must be one "
                f"scorer; got {list(scorer)}. Measure the others on best_estimator_."
            )
        return scorer

    def _draw_settings(self, rng: np.random.Generator) -> list[Arguments]:
        space = self.param_distributions
        # An integer seed gives the candidates that RandomizedSearchCV would try.
        seed = self.random_state if is_count(self.random_state, 0) else new_seed(rng)
        sampler = ParameterSampler(space, self.n_iter, random_state=seed)
        values = (
            each for part in sampler.param_distributions for each in part.values()
        )
        if not any(hasattr(each, "rvs") for each in values):
            grid = ParameterGrid(space)
            if len(grid) <= self.n_iter:
                return list(grid)
        return list(sampler)

    def _model_for(self, settings: Arguments, seed: int) -> AutoUndersampledClassifier:
        estimator = fresh_copy(self.estimator).set_params(**fresh_copy(settings))
        return AutoUndersampledClassifier(
            estimator, tolerance=self.tolerance, random_state=seed, verbose=self.verbose
        )

    def _enter(
        self,
        model: AutoUndersampledClassifier,
        settings: Arguments,
        data: Data,
        sample_weight: ArrayLike | None,
        sample_beta: ArrayLike | None,
        fit_params: Arguments,
    ) -> Candidate:
        """Prepare a candidate to be trained as its own refit would train it."""
        # Each gets the same seed, and so the same sample of any validation set.
        with Attempt() as attempt:
            model._check_options(data.labels.classes, sample_beta is not None)
            plan = model._prepare(data, sample_weight, fit_params, Progress())
            adopt = partial(_adopt, model, model._describe(plan))
            return Candidate.of(plan, adopt, settings)
        assert attempt.error
        return Candidate(None, results={0: failure(attempt.error, self.error_score)})


def _adopt(
    template: AutoUndersampledClassifier, description: Arguments, model: Model, X: Table
) -> Estimator:
    return fresh_copy(template)._adopt(model, X, description)


def _report_failures(candidates: list[Candidate]) -> None:
    results = [result for each in candidates for result in each.results.values()]
    errors = Counter(result.error for result in results if result.error)
    details = "\n".join(
        f"{n} failed with:\n{error}" for error, n in errors.most_common(3)
    )
    if errors.total() == len(results):
        raise ValueError(f"All the {len(results)} fits failed. {details}")
    if all(np.isnan(each.score) for each in candidates):
        raise ValueError(
            "No candidate has a score on every fold that it ran on. Check that each "
            f"test fold has rows of every class. {details}"
        )
    if errors:
        warnings.warn(
            f"{errors.total()} fits failed, and were given error_score. Set "
            f"error_score='raise' to debug them. {details}",
            FitFailedWarning,
            stacklevel=4,
        )


def _tabulate(
    settings: list[Arguments], candidates: list[Candidate], n_splits: int
) -> dict[str, Any]:
    """Return `cv_results_`."""
    table: dict[str, Any] = {"params": settings}
    for name in sorted({name for each in settings for name in each}):
        column = table[f"param_{name}"] = np.ma.masked_all(len(settings), dtype=object)
        for index, each in enumerate(settings):
            if name in each:
                column[index] = each[name]

    results = [each.results for each in candidates]
    for fold in range(n_splits):
        scores = [each[fold].score if fold in each else np.nan for each in results]
        table[f"split{fold}_test_score"] = np.array(scores)
    for key, name in [("test_score", "score"), ("fit_time",) * 2, ("score_time",) * 2]:
        values = [[getattr(fold, name) for fold in each.values()] for each in results]
        table[f"mean_{key}"] = np.array([np.mean(each) for each in values])
        table[f"std_{key}"] = np.array([np.std(each) for each in values])
    standings = sorted(each.standing for each in candidates)
    ranks = [bisect_left(standings, each.standing) + 1 for each in candidates]
    n_rows = [np.mean([fold.n_rows for fold in each.values()]) for each in results]
    return table | {
        "rank_test_score": np.array(ranks),
        "stage": np.array([each.stage for each in candidates]),
        "n_folds": np.array([len(each) for each in results]),
        "n_rows": np.rint(n_rows).astype(int),
    }
