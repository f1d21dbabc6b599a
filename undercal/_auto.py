"""The estimator that chooses how to sample."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ._compat import with_callbacks
from ._data import Arguments, Classes, Estimator, Folds, Seed, Table, Threshold
from ._estimators.options import check_options
from ._estimators.sampling import SamplingClassifier
from ._model.records import Model
from ._training.methods import prepare
from ._training.trainer import Trainer
from ._training.validation import with_sampling
from ._wrapped.calls import without_autologging


class AutoUndersampledClassifier(SamplingClassifier):
    """Get right probabilities from a sample, with nothing to choose.

    `fit` picks the sampler and the correction that suit the estimator. It finds the
    size of the sample from a few small trial fits, and trains one model at that size.
    A logistic regression is instead checked on the rows that its sample dropped, and
    draws again if it has lost too much. A Pipeline's transformers learn from all rows,
    and category columns with many levels steer the draw.

    Settings that count rows are scaled to the sample, and validation sets are sampled
    too. Where sampling would save little, it trains on all rows. A sound base gives
    nearly the model of all rows. An overconfident one gets up to six majority rows for
    each event, or more if events are few, and is calibrated. If it is a booster, it
    loses any later rounds that make its held-out loss worse.

    How it chooses may change between releases. To fix the method, use
    :class:`UndersampledCalibratedClassifier`.

    Parameters
    ----------
    estimator : classifier or Pipeline, default=None
        The base, with the settings that you would use on all rows. It is cloned before
        fitting. None means ``LogisticRegression()``.
    tolerance : float, default=0.02
        The share of the base's skill that sampling may cost, in [0, 1). Skill is the
        gain in log loss over predicting the class shares. Under a calibration, it is
        that of all rows calibrated in the same way. 0 gives exactly the model of all
        rows, which ``calibration="auto"`` leaves as it is.
    calibration : {"auto", "sigmoid", "spline", "isotonic"} or None, default="auto"
        As in :class:`UndersampledCalibratedClassifier`, but it always keeps one model.
        Under ``"auto"``, a base that its trials show to be sound needs no further fit.
        With None, a base that overfits is trained on all rows, and stays overconfident.
    cv : int, splitter or iterable of (train, test), default=5
        Folds for the trials and for `calibration`, which use only as many as they need.
        An integer means shuffled, stratified folds, which keep together the rows of a
        group in `groups`, or else copies of a row.
    threshold : "prior", float or dict, default=None
        How `predict` decides, as in :class:`UndersampledCalibratedClassifier`. None
        picks the most probable class, which is seldom the rare one.
    n_jobs : int, default=None
        Pilots and folds to fit at once, through joblib. It does not change the result.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws, and any `random_state` that is None in the base.
    verbose : int, default=0
        If above 0, print the method, each size that is tried, and the choice.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    sampler_ : {"uniform", "guided"}
        Whether some majority rows were favoured, by a model or by their levels.
    correct_in_ : {"predict", "fit"}
        Where the sampling is undone. With ``"predict"``, `estimator_` by itself gives
        the sample's probabilities; :func:`undercal.export.to_plain` corrects it.
    calibration_ : {"sigmoid", "spline", "isotonic"} or None
        The calibration that was used, if any.
    sampling_loss_ : float
        The share of skill that the sample cost; 0 for all rows. It is measured for a
        logistic regression, and estimated from the trials for another base. It is NaN
        where the size was set by rule, as for a base that overfits.
    trials_ : dict of ndarray
        One entry for each size that was tried, and last the size that was chosen, ready
        for ``pandas.DataFrame``. The keys are ``n_rows``, ``beta``, ``sampling_loss``,
        ``held_out_d2`` (NaN where it was not measured) and ``fit_time`` (in seconds).
    estimator_ : classifier
        The fitted base.
    sample_indices_ : ndarray
        The positions of its training rows, ascending.
    beta_ : float
        The share of the largest class that was kept.

    See Also
    --------
    UndersampledCalibratedClassifier : The same machinery with every option in your
        hands. It describes the remaining attributes.
    UndersampledSearchCV : Tunes an estimator on samples, and ends in one of these.
    sampling_curve : Measures on held-out rows what the sample cost.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from undercal import AutoUndersampledClassifier
    >>> X, y = make_classification(100_000, weights=[0.995], random_state=0)
    >>> model = AutoUndersampledClassifier(random_state=0).fit(X, y)
    >>> model.sampler_, model.correct_in_, len(model.sample_indices_) < len(y) / 5
    ('guided', 'fit', True)
    >>> print(f"{y.mean():.2f}, {model.predict_proba(X)[:, 1].mean():.2f}")
    0.01, 0.01
    """

    def __init__(
        self,
        estimator: Estimator | None = None,
        *,
        tolerance: float = 0.02,
        calibration: str | None = "auto",
        cv: Folds = 5,
        threshold: Threshold = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.tolerance = tolerance
        self.calibration = calibration
        self.cv = cv
        self.threshold = threshold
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
    ) -> "AutoUndersampledClassifier":
        """Choose the method and the size of the sample, fit the base, and calibrate it.

        Parameters
        ----------
        X, y, sample_weight, sample_beta, **fit_params
            As in :meth:`UndersampledCalibratedClassifier.fit`.

        Returns
        -------
        self : AutoUndersampledClassifier
            The fitted estimator.
        """
        data = self._read(X, y, sample_beta)
        progress = self._progress()
        with progress.running(fitted=True, X=data.X, y=y):
            opened, holdout = self._open(data, sample_weight, fit_params, progress)
            self._fit_within_tolerance(prepare(opened), holdout)
        return self

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        check_options(self.get_params(deep=False))
        super()._check_options(classes, has_sample_beta)

    def _choose_method(self, trainer: Trainer) -> None:
        super()._choose_method(trainer)
        base, adapter = trainer.base, trainer.base.adapter
        # The formula alone is biased where a linear model is misspecified. But forests
        # make little use of weights, scikit-learn's boosters are slowed by them, and
        # large ones derail stochastic gradient descent.
        is_boosted = adapter.offset_argument and adapter.family != "forest"
        if (is_boosted or adapter.is_solved) and base.takes_weights:
            # A pilot's offsets make the steps of an unpenalised booster diverge. On a
            # uniform draw the formula will do, unless the user gives offsets too.
            trainer.kind = "uniform" if adapter.overshoots else "pilot"
            trainer.in_fit = not adapter.overshoots or trainer.data.offsets is not None
        trainer.may_share_trees = self.calibration == "auto"
        sampler, correct_in = self._name_method(trainer).values()
        trainer.progress.log(f"using {sampler=} and {correct_in=}")
        # Offsets of the user's come with further ones for each set, which stay whole.
        if base.validation and trainer.data.offsets is None:
            sets = with_sampling(base.validation, adapter.params, base.final_arguments)
            trainer.base = replace(base, validation=sets)

    def _describe(self, trainer: Trainer) -> Arguments:
        return super()._describe(trainer) | self._name_method(trainer)

    def _store(self, model: Model, X: Table, **attributes: Any) -> None:
        if (model.member.beta == 1).all():  # no row was favoured
            attributes["sampler_"] = "uniform"
        super()._store(model, X, **attributes)

    def _name_method(self, trainer: Trainer) -> Arguments:
        sampler = "uniform" if trainer.kind == "uniform" else "guided"
        correct_in = "fit" if trainer.in_fit else "predict"
        return {"sampler_": sampler, "correct_in_": correct_in}
