"""The estimator that chooses how to sample."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from ._compat import with_callbacks
from ._data import Arguments, Classes, Estimator, Folds, Seed, Table, Threshold
from ._estimators.classifier import read_input
from ._estimators.fitting import fit_model
from ._estimators.options import check_options
from ._estimators.sampling import SamplingClassifier, open_task
from ._model.records import Model
from ._training.plan import Options, Plan
from ._training.prepare import make_trainer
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
    each event, or more if events are few, and is calibrated. If it is a booster,
    held-out rows choose its rounds. If it is a forest, its trees are shared out over
    several draws.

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
        They are made as in :class:`UndersampledCalibratedClassifier`.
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
        The positions of its training rows, ascending. For a forest, they are the rows
        that any of its trees saw.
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
        data, progress = read_input(self, X, y, sample_beta), self._progress()
        with progress.running(fitted=True, X=data.X, y=y):
            task, holdout = open_task(self, data, sample_weight, fit_params, progress)
            trainer = make_trainer(task)  # it chooses the draw and the correction
            sampler, correct_in = _method_names(trainer.plan)
            progress.log(f"using {sampler=} and {correct_in=}")
            self._keep(trainer, data.X, fit_model(trainer, holdout))
        return self

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        check_options(self.get_params(deep=False))
        super()._check_options(classes, has_sample_beta)

    def _options(self) -> Options:
        return replace(super()._options(), sampler="auto")

    def _plan_attributes(self, plan: Plan, model: Model) -> Arguments:
        sampler, correct_in = _method_names(plan)
        if (model.member.beta == 1).all():  # no row was favoured
            sampler = "uniform"
        return {"sampler_": sampler, "correct_in_": correct_in}


def _method_names(plan: Plan) -> tuple[str, str]:
    """Return the `sampler` and the `correct_in` that describe a plan."""
    sampler = "uniform" if plan.draw == "uniform" else "guided"
    return sampler, "fit" if plan.corrects_in_fit else "predict"
