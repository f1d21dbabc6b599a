"""Score a model on downsampled rows as it would score on the population."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from .._compat import METRIC
from .._data import Estimator, Floats, Shares, Table
from .._data.labels import Labels, among, read_labels
from .._data.numbers import check_shares, check_weights, read_class_beta
from .._data.table import own_beta, read_row_beta
from .._model.records import Upstream
from .._wrapped.wrappers import is_undercal, links, output_model

# Members with a `prevalence` derive their rates from their own rows, which in a bag
# differ by chance. Rates whose logarithms are further apart than this contradict.
_SAME_RATE = 1.0


def sampling_weights(y: ArrayLike, beta: Shares | ArrayLike) -> Floats:
    """Return weights that make a metric on a downsampled set estimate the population's.

    Each row stands for ``1 / beta`` rows like it.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels of the downsampled set. It may lack a class.
    beta : dict, float or array-like
        The shares kept, in one of these forms:

        - ``{label: share}``; a class that is left out was kept whole.
        - A float, for the negative class of 0/1, -1/1 or boolean labels.
        - One per class in sorted order, such as a model's `class_beta_`.
        - One per row, or per row and class, as `sample_beta` takes them.

    Returns
    -------
    sample_weight : ndarray of shape (n_samples,)
        For any metric's `sample_weight`.

    Notes
    -----
    Means over rows, such as log loss, and ROC AUC come out unbiased. Average precision
    can come out too high, because the few majority rows above the top events are
    mostly missing. Measure it on rows that are not downsampled.

    Examples
    --------
    >>> from undercal.metrics import sampling_weights
    >>> sampling_weights(["ok", "fraud", "ok"], beta={"ok": 0.01})
    array([100.,   1., 100.])
    >>> sampling_weights([0, 1, 0], beta=[0.5, 0.5, 0.1])
    array([ 2.,  1., 10.])
    """
    labels = _with_absent_classes(read_labels(y), beta)
    classes, codes = labels.classes, labels.codes
    if isinstance(beta, Mapping) or np.ndim(beta) == 0:
        return 1 / read_class_beta(classes, beta)[codes]  # type: ignore[arg-type]
    beta = check_shares(beta, "beta")
    if beta.shape != classes.shape:
        return 1 / own_beta(read_row_beta(beta, len(codes), classes, "beta"), codes)
    if len(codes) == 2 and isinstance(classes[0], np.number | np.bool_):
        per_row = np.where(codes == 0, beta, 1)
        if not np.array_equal(per_row, beta[codes]):
            raise ValueError(
                "With two rows and two classes, beta could be per row or per class. "
                "Give {label: share}, or an array of shape (2, 2)."
            )
    return 1 / beta[codes]


def _with_absent_classes(labels: Labels, beta: object) -> Labels:
    """Add the classes that a day without events lacks, where they can be told."""
    present = labels.classes.tolist()
    if isinstance(beta, Mapping):
        # With several classes present and one unnamed, an unknown key may be a typo.
        if len(present) > 1 and not set(present) <= set(beta):
            return labels
        known = [*present, *(label for label in beta if label not in present)]
        if len({isinstance(label, str) for label in known}) > 1:
            return labels
        return among(labels, np.array(known, dtype=object), "y")
    if present in ([0], [1], [-1]):
        return among(labels, np.array([min(present[0], 0), 1]), "y")
    return labels


def population_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer for downsampled rows, which weights them like the population.

    The weights come from what the fitted model knows of upstream downsampling: the
    `beta` or `prevalence` of a :class:`~undercal.PriorCorrectedClassifier`, or
    `sample_beta`. Rates that differ between rows reach the scorer through metadata
    routing, which must then be on. A model that knows of no downsampling is scored
    without weights.

    Parameters
    ----------
    scoring : str or callable
        The name of one of scikit-learn's scorers, or a scorer that takes
        `sample_weight`.

    Returns
    -------
    scorer : callable
        For `scoring` in cross-validation and searches. See :func:`sampling_weights`
        for a caution about average precision.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from undercal import PriorCorrectedClassifier
    >>> from undercal.metrics import population_scorer
    >>> X, y = [[0]] * 100, [0, 1] * 50
    >>> model = PriorCorrectedClassifier(DummyClassifier(), beta=1 / 99).fit(X, y)
    >>> round(population_scorer("accuracy")(model, X, y), 6)
    0.99
    """
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            "scoring must be a scorer or the name of one, such as 'neg_log_loss'; got "
            f"{scoring!r}. For several, make a population_scorer of each."
        )
    return _PopulationScorer(get_scorer(scoring))


class _PopulationScorer:
    def __init__(self, scorer: Callable[..., float]) -> None:
        self.scorer = scorer

    def __call__(
        self,
        estimator: Estimator,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_beta: ArrayLike | None = None,
    ) -> float:
        labels = among(read_labels(y), np.asarray(estimator.classes_), "y")
        n_rows, upstream = len(labels.codes), upstream_beta(estimator)
        beta = np.ones(len(labels.classes)) if upstream is None else upstream.fixed
        if sample_beta is not None:
            beta = beta * read_row_beta(sample_beta, n_rows, labels.classes)
        elif upstream is not None and upstream.row_mean is not None:
            beta = beta * upstream.row_mean
            if upstream.varies:
                raise ValueError(
                    "The model's rows were downsampled at rates of their own, and the "
                    "scorer got no sample_beta. Pass it to the scorer. In a search or "
                    "a cross-validation, call "
                    "sklearn.set_config(enable_metadata_routing=True), which passes it "
                    "on."
                )
        weights = 1 / own_beta(beta, labels.codes)
        if sample_weight is not None:
            weights *= check_weights(sample_weight, n_rows)
        # Routing would hold the weights back from a scorer that has not asked for them.
        with config_context(enable_metadata_routing=False):
            return self.scorer(estimator, X, y, sample_weight=weights)

    def _accept_sample_weight(self) -> bool:  # scikit-learn's searches ask this
        return True

    def __getattr__(self, name: str) -> object:
        if name == METRIC:  # TunedThresholdClassifierCV asks for the bare metric
            raise ValueError(
                "TunedThresholdClassifierCV gives a metric labels only, so "
                "population_scorer cannot read the model's keep rates. With metadata "
                "routing on, request sample_weight on a plain scorer, and pass "
                "sample_weight=undercal.metrics.sampling_weights(y, beta) to fit."
            )
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"population_scorer({self.scorer!r})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="population_scorer")
        for name in ("sample_weight", "sample_beta"):
            request.score.add_request(param=name, alias=True)
        return request


def upstream_beta(estimator: Estimator) -> Upstream | None:
    """Return the upstream keep rates that a model knows, inside any wrappers."""
    model = output_model(estimator)
    if not is_undercal(model):
        return _shared_beta(model)
    own, base = model._model.upstream, model._model.member.estimator
    inner = None if model._model.has_named_calibration else upstream_beta(base)
    if own is None or inner is None:
        return own or inner
    per_row = own if own.row_mean is not None else inner
    return replace(per_row, fixed=own.fixed * inner.fixed)


def _shared_beta(ensemble: Estimator) -> Upstream | None:
    """Return the upstream keep rates of a vote or a bag, whose members must agree."""
    found = [upstream_beta(link.part) for link in links(ensemble) if link.sets_mean]
    known = [each for each in found if each is not None]
    if not known:
        return None
    beta = np.log([each.fixed for each in known])
    if len(known) < len(found) or np.ptp(beta, axis=0).max() > _SAME_RATE:
        raise ValueError(
            f"The members of {type(ensemble).__name__} undo different keep rates, so "
            "it is unclear how the rows were downsampled. Put one "
            "PriorCorrectedClassifier around the ensemble, or score with weights from "
            "sampling_weights."
        )
    return replace(known[0], fixed=np.exp(beta.mean(axis=0)))


def weights_if_downsampled(estimator: Estimator, y: ArrayLike) -> Floats | None:
    """Weight rows whose class shares are those of training, not the population's."""
    upstream = upstream_beta(estimator)
    prior = getattr(output_model(estimator), "class_prior_", None)
    if upstream is None or prior is None:
        return None
    labels = among(read_labels(y), np.asarray(estimator.classes_), "y")
    by_row, lift = upstream.row_mean, np.log((labels.counts + 0.5) / prior)
    beta = upstream.fixed * (1 if by_row is None else by_row)
    from_training = np.ptp(lift - np.log(beta))
    if np.ptp(np.log(beta)) < np.log(2) or np.ptp(lift) <= from_training:
        return None
    allowed = np.log(1.5) + 3 / np.sqrt(labels.counts.min() + 1)
    if upstream.varies or from_training > allowed:
        raise ValueError(
            "These rows seem downsampled, at rates that the model does not know. Pass "
            "sample_weight=undercal.metrics.sampling_weights(y, beta) with their own "
            "rates, or weights of 1 if they are not downsampled."
        )
    return 1 / beta[labels.codes]
