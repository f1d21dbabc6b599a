"""The method of Dal Pozzolo, Caelen, Johnson and Bontempi (2015).

Read `UndersampledCalibratedClassifier.fit` for the steps, and then `fit_on` in
_estimators/fitting.py. The draw is `draw_rows` in _numerics/draws.py, and the formula
is `correct_proba` in _correction.py.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if

from ._compat import with_callbacks
from ._data import (
    Classes,
    Estimator,
    Folds,
    Ints,
    Seed,
    Shares,
    Strategy,
    Table,
    Threshold,
)
from ._data.numbers import check_strategy, is_default, sample_sizes
from ._data.table import Subset
from ._estimators.classifier import Population, read_input, upstream_of, with_upstream
from ._estimators.fitting import fit_model
from ._estimators.options import check_kept_pilot, check_options
from ._estimators.report import make_report
from ._estimators.sampling import SamplingClassifier, open_task
from ._estimators.stream import (
    check_streaming,
    count_batch,
    learn_batch,
    open_batch,
    read_batch,
)
from ._evaluation.evidence import untested
from ._numerics.draws import make_rng
from ._training.external import check_external
from ._training.plan import Plan
from ._training.prepare import make_trainer
from ._training.progress import Progress
from ._training.trainer import Trainer
from ._wrapped.arguments import route
from ._wrapped.calls import without_autologging
from ._wrapped.traits import check_is_classifier


class UndersampledCalibratedClassifier(SamplingClassifier):
    """Train a classifier on an undersampled set, and correct its probabilities.

    `fit` keeps every rare row and a share beta of the majority rows, drawn without
    replacement. Predictions undo the draw with
    ``p = beta * p_s / (beta * p_s + (1 - p_s))``, which is exact if the base is
    calibrated on the sample. Most bases are not, so `fit` tests that on held-out rows,
    and calibrates p_s where it fails. A sound base is left as it is.

    To have the sampler, the correction and the size chosen for you, use
    :class:`AutoUndersampledClassifier`.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        The base, cloned before fitting. None means ``LogisticRegression()``. It
        needs `predict_proba`, or with `calibration` at least `decision_function`.
    sampling_strategy : str, float, dict or callable, default="auto"
        The size of the sample, as in imbalanced-learn. A class with fewer rows than
        this asks for is kept whole. One of under 30 rows does not count as the
        smallest, unless no other minority class is larger.

        - ``"auto"``, ``"not minority"`` or ``"all"``: every class as small as the
          smallest. ``"majority"`` cuts only the largest, ``"not majority"`` the rest.
        - A ratio in (0, 1]: rare rows per row of each other class, so 0.25 is 1:4.
        - ``{label: rows}``, or a function of y that returns such a dict.
    beta : float or dict, default=None
        Instead of `sampling_strategy`: the share of the largest class to keep, in
        (0, 1], or ``{label: share}``.
    tolerance : float, default=None
        Instead of either: the share of the base's skill that sampling may cost, in
        [0, 1). Skill is the gain in log loss over predicting the class shares. `fit`
        tries growing samples until the loss is within it, and 0 trains on all rows.
        Settings that count rows are then scaled to the sample, and a Pipeline's
        transformers learn from all rows. A logistic regression, or category columns
        with many levels, steer the draw whatever `sampler` is, unless `pilot` is set.
    sampler : {"uniform", "guided"} or imbalanced-learn sampler, default="uniform"
        ``"guided"`` favours rows that a pilot model finds hard, so that each row has a
        beta of its own. A sampler object sets the sample's size itself, and needs
        `calibration` unless it is a ``RandomUnderSampler``.
    pilot : classifier, default=None
        The model that finds hard rows, used only by ``sampler="guided"``. With
        ``correct_in="predict"`` it runs in every prediction, and None means a clone of
        `estimator`. With ``"fit"`` it is dropped, and None means a small version.
    correct_in : {"predict", "fit"}, default="predict"
        Where the sampling is undone. ``"fit"`` trains LightGBM, XGBoost and CatBoost
        with offsets and any other base with weights, so that the fitted base itself
        gives the population's probabilities. Weights suit forests poorly.
    n_estimators : int, default=1
        Draws to average; with a named `calibration`, draws per fold. At most 10,000.
    calibration : {"auto", "sigmoid", "spline", "isotonic"} or None, default="auto"
        ``"auto"`` first fits the base on as many folds as hold out about 150 events.
        They choose the rounds of a booster that overfits, and whether limits on rows
        are scaled to the sample. A sigmoid comes before the formula if that clearly
        helps, and is bent if it gets the riskiest rows wrong. Class weights in the base
        are switched off, since the sample does their job. The named methods always
        calibrate, with a fit for every fold. None is the formula alone.

        .. versionchanged:: 0.7
            The calibration is kept beside `estimator_`, and not written into it.
    cv : int, splitter or iterable of (train, test), default=5
        Folds for `calibration` and for trials. An integer deals out the groups in
        `groups`, or else runs of consecutive rows, so that the folds get about as many
        events. Copies of a row stay together. A splitter in time order also sets the
        predicted number of events, from its latest periods.
    ensemble : bool, default=True
        With a named `calibration`, True averages the folds' models. False uses them
        only to fit the calibrator, and keeps one model of a sample of all the rows.
    threshold : "prior", float or dict, default=None
        How `predict` decides. None picks the most probable class, which is seldom the
        rare one. ``"prior"`` picks the class whose probability is the largest multiple
        of its prior. ``{label: probability}`` picks that label from that probability
        upwards, and a bare float does so for the rarer of two classes.
    self_check : bool, default=True
        With ``calibration=None``, score a few thousand rows after fitting, and warn if
        their total or their log loss is far off.
    n_jobs : int, default=None
        Members to fit at once, through joblib. It does not change the result.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws, and any `random_state` that is None in the base or the pilot.
    verbose : int, default=0
        If above 0, print a line for each fit and stage.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    beta_ : float
        The share of the largest class that was kept, from row counts and averaged
        over the members. For members of folds it is a share of the training fold.
        Downsampling that `sample_beta` describes is not included.
    class_beta_ : ndarray of shape (n_classes,)
        The same for each class.
    class_prior_ : ndarray of shape (n_classes,)
        Class shares before any sampling; weighted, if weights were given.
    calibration_ : {"sigmoid", "spline", "isotonic"} or None
        The calibration that was used, if any.
    report_ : dict
        What `fit` did and why, in plain values; :meth:`summary` gives it as text.

        - ``estimator``, ``n_members``: the base's class, and how many are averaged.
        - ``classes``, ``n_rows``, ``n_kept``, ``beta``: an entry for each class.
        - ``changed_settings``: ``{name: [given, used]}``.
        - ``notes``, ``reason``: sentences on the sample and the calibration.
        - ``calibration``: None, or ``method``, ``slope``, ``intercepts`` and
          ``epsilon``.
        - ``held_out``: None, or ``source``, ``n_events``, ``d2_before``, ``d2_after``,
          ``d2_interval``, ``total_before``, ``total_after``, ``total_interval`` and
          ``bands``. Each band of risk has its share of the ``rows``, the ``predicted``
          and the ``observed`` share of events, and an ``interval`` for the latter.
    sampling_loss_ : float
        With `tolerance`: the share of skill lost at the size that was chosen. It is
        measured for a logistic regression, and estimated from trials for another base.
        It is NaN where the size was set by rule, as for a base that overfits.
    trials_ : dict of ndarray
        With `tolerance`. One entry for each size that was tried, and last the size
        that was chosen, ready for ``pandas.DataFrame``. The keys are ``n_rows``,
        ``beta``, ``sampling_loss`` (estimated), ``held_out_d2`` (NaN where it was
        not measured) and ``fit_time`` (in seconds).
    estimators_ : list of classifiers
        The fitted members, fold by fold.
    estimators_samples_ : list of ndarray
        Each member's row positions, ascending. For a sampler that makes new rows, the
        rows that it was given.
    estimator_ : classifier
        The member, where there is only one. With ``correct_in="predict"`` it is just
        what its library fits on the sample, without the calibration or the formula.
    sample_indices_ : ndarray
        Its row positions.
    log_odds_offset_ : float
        What the formula adds to the log-odds of ``classes_[1]`` in
        `predict_proba_uncorrected`. Only with two classes, no named `calibration`, and
        either uniform sampling or ``correct_in="fit"``.
    n_features_in_ : int
        The number of columns of X, where it has columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, where all are strings.
    feature_importances_ : ndarray of shape (n_features,)
        The members' mean, where the base has it.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The same for a linear base, unless a pilot is part of each prediction.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept that goes with `coef_`, on the population's scale. Only where the
        two give the model's log-odds.

    See Also
    --------
    AutoUndersampledClassifier : Chooses these options to suit the estimator.
    PriorCorrectedClassifier : For rows downsampled elsewhere, or a trained model.

    References
    ----------
    Dal Pozzolo, Caelen, Johnson and Bontempi, "Calibrating Probability with
    Undersampling for Unbalanced Classification", 2015.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from undercal import UndersampledCalibratedClassifier
    >>> X, y = make_classification(20_000, weights=[0.98], flip_y=0, random_state=0)
    >>> model = UndersampledCalibratedClassifier(random_state=0).fit(X, y)
    >>> len(model.sample_indices_) == 2 * int(y.sum())
    True
    >>> print(f"{y.mean():.2f}, {model.predict_proba(X)[:, 1].mean():.2f}")
    0.02, 0.02
    """

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {
        "classes": True,
        "sample_weight": False,
        "sample_beta": True,
    }

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        sampling_strategy: Strategy | Callable[[Classes], Strategy] = "auto",
        beta: Shares | None = None,
        tolerance: float | None = None,
        sampler: str | Estimator = "uniform",
        pilot: Estimator | None = None,
        correct_in: str = "predict",
        n_estimators: int = 1,
        calibration: str | None = "auto",
        cv: Folds = 5,
        ensemble: bool = True,
        threshold: Threshold = None,
        self_check: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.sampling_strategy = sampling_strategy
        self.beta = beta
        self.tolerance = tolerance
        self.sampler = sampler
        self.pilot = pilot
        self.correct_in = correct_in
        self.n_estimators = n_estimators
        self.calibration = calibration
        self.cv = cv
        self.ensemble = ensemble
        self.threshold = threshold
        self.self_check = self_check
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    @without_autologging()
    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: ArrayLike | None = None,
        *,
        sample_beta: ArrayLike | None = None,
        **fit_params: Any,
    ) -> "UndersampledCalibratedClassifier":
        """Draw the sample, fit the base on it, test it, and record what corrects it.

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
            one value per row are cut with the rows. A booster's validation sets must be
            as raw as X, and are weighted to the class shares of training.

        Returns
        -------
        self : UndersampledCalibratedClassifier
            The fitted estimator.
        """
        data, progress = read_input(self, X, y, sample_beta), self._progress()

        def size(rows: Subset) -> Ints:
            """Work out how many rows to keep of each class: by default, 1:1."""
            classes, strategy = data.classes, self.sampling_strategy
            if callable(strategy):
                strategy = strategy(classes[rows.codes[rows.rows()]])
            return sample_sizes(classes, rows.counts, strategy, self.beta)

        with progress.running(fitted=True, X=data.X, y=y):
            task, holdout = open_task(self, data, sample_weight, fit_params, progress)
            trainer = make_trainer(task)
            # Draw that many rows without replacement, and fit a clone of the base on
            # them. The formula needs a base that is calibrated on the sample, so test
            # that on held-out rows, and keep a calibrator beside it if it fails.
            fitted = fit_model(
                trainer, holdout, size if self.tolerance is None else None
            )
            # Record beta, the share kept of each class, which predict_proba will undo.
            self._keep(trainer, data.X, fitted)
        return self

    @available_if(lambda self: hasattr(self._base(), "partial_fit"))
    @without_autologging()
    def partial_fit(
        self,
        X: Table,
        y: Table,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        sample_beta: ArrayLike | None = None,
        **fit_params: Any,
    ) -> "UndersampledCalibratedClassifier":
        """Sample one more batch at the rate `beta`, and update the base with it.

        It needs `beta`, uniform sampling, and ``calibration="auto"`` or None. A bare
        `beta` downsamples the largest class of the first batch. If `beta` changes
        between calls, weights make up for it. Each batch is scored before the base
        learns from it, and the calibration is fitted to the scores of recent batches.

        Parameters
        ----------
        X : any container that the base estimator takes
            The rows of the batch.
        y : array-like of shape (n_samples,)
            Their labels. A class may be absent.
        classes : array-like of shape (n_classes,), default=None
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the base and the priors.
        sample_beta : array-like, default=None
            The rates of earlier downsampling, as in `fit`.
        **fit_params : dict
            Arguments for the base's `partial_fit`.

        Returns
        -------
        self : UndersampledCalibratedClassifier
            The updated estimator.
        """
        estimator, before = self._base(), getattr(self, "_model", None)
        check_is_classifier(estimator)
        routed = route(self, estimator, sample_weight, fit_params, "partial_fit")
        data = read_batch(X, y, classes, getattr(self, "classes_", None))
        data = with_upstream(data, estimator, sample_beta)
        base, data = open_batch(estimator, routed["estimator"], data)
        self._check_all_options(data.classes, sample_beta is not None)
        check_streaming(self.sampler, self.calibration, before)
        plan, rng = Plan(**vars(self._options())), make_rng(self.random_state)
        trainer = Trainer(plan, base, data, rng, Progress(self.verbose))
        stream = count_batch(data, getattr(self, "_stream", None))
        model, stream, evidence = learn_batch(trainer, self.beta, before, stream)

        if not evidence:  # a tiny batch may bring none, and then the earlier stands
            no_test = untested("no batch was tested yet")
            evidence = {key: getattr(self, "report_", no_test)[key] for key in no_test}
        note = f"Learnt from {stream.n_batches:,} batches. The table is of the last."
        report = make_report(
            estimator,
            model,
            data.classes,
            n_rows=data.counts,
            evidence=evidence,
            notes=[note],
        )
        prior = stream.totals / stream.totals.sum()
        population = Population(
            data.classes, stream.majority_index, prior, upstream_of(data)
        )
        self._store(model, data.X, population, report_=report, _stream=stream)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that sends metadata to the base, `cv` and the pilot."""
        router = super().get_metadata_routing()
        if self.sampler == "guided" and self.pilot is not None:
            to_fit = MethodMapping().add(caller="fit", callee="fit")
            router.add(pilot=self.pilot, method_mapping=to_fit)
        return router

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        tolerance = 0 if self.tolerance is None else self.tolerance
        check_options(self.get_params(deep=False) | {"tolerance": tolerance})
        super()._check_options(classes, has_sample_beta)
        if not callable(self.sampling_strategy) or self.beta is not None:
            check_strategy(self.sampling_strategy, self.beta)
        has_size = self.beta is not None or not is_default(self.sampling_strategy)
        base, method, correct_in = self._base(), self.calibration, self.correct_in
        if self.sampler not in ("uniform", "guided"):
            check_external(self.sampler, base, method, correct_in)
            if has_size or self.tolerance is not None:
                raise ValueError(
                    f"{type(self.sampler).__name__} sets the size of the sample "
                    "itself. Set its own sampling_strategy, and leave this estimator's "
                    "sampling_strategy, beta and tolerance alone."
                )
        elif has_size and self.tolerance is not None:
            raise ValueError(
                "tolerance finds the size of the sample, so leave sampling_strategy "
                "and beta alone, or leave tolerance out."
            )
        keeps_pilot = self.sampler == "guided" and correct_in == "predict"
        if keeps_pilot and self.pilot is not None:
            check_kept_pilot(base, self.pilot)

    def _advice(self) -> str:
        sizes = self.beta, self.tolerance
        has_size = sizes != (None, None) or not is_default(self.sampling_strategy)
        if has_size or not isinstance(self.sampler, str) or self.beta_ == 1:
            return ""
        return (
            "No size was given, so the sample is 1:1, which gives up some skill. To "
            "keep more, use AutoUndersampledClassifier, or set sampling_strategy=0.2 "
            "or n_estimators=5."
        )
