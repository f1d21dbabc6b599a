"""Score a model on every event and a weighted sample of the other rows."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, metrics
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._compat import SCORER_PARTS, metric_of, parts_of, scorer_takes_weights
from .._correction import to_logs
from .._data import Arguments, Estimator, Floats, Seed, Strategy, Table
from .._data.containers import as_indexable, take_rows
from .._data.numbers import check_strategy, check_weights, is_count, sample_sizes
from .._data.table import read_table
from .._numerics.draws import make_rng, new_seed
from .._numerics.scores import SOME_ROWS, Scores
from .._training.sample import draw_to_score, rows_needed
from .._wrapped.arguments import routing_enabled

Scorer: TypeAlias = Callable[..., Any]
Scoring: TypeAlias = str | Scorer | Sequence[str] | Mapping[str, str | Scorer]

_LOSSES = "log_loss", "brier"  # in the names of metrics that sum a loss over the rows
_PRECISION = 0.01  # the standard error of a sampled loss, as a share of it


def sampled_scorer(
    scoring: Scoring, *, sampling_strategy: Strategy = 0.04, random_state: Seed = 0
) -> Scorer:
    """Return a scorer that predicts on all events and a sample of the other rows.

    Once training is fast, scoring the whole test fold takes most of the time of a
    cross-validation. This scorer weights the sampled rows, so that its result estimates
    the score on all of them. It works for any classifier. The same labels give the same
    rows, so models are compared on equal terms.

    Log loss, ROC AUC, recall and balanced accuracy are sampled, and the Brier score
    with four times the rows. A sample would bias average precision, precision and F1,
    so for these and any other metric it scores every row. Where a few majority rows
    hold most of a loss, as between nearly separable classes, it scores more rows, up to
    all of them.

    Parameters
    ----------
    scoring : str, callable, list or dict
        What scikit-learn's `scoring` takes. Several metrics share one prediction, on as
        many rows as the most demanding of them needs.
    sampling_strategy : float, str or dict, default=0.04
        The size of the sample, as in
        :class:`~undercal.UndersampledCalibratedClassifier`. The default is 25 majority
        rows for each event. At least 2,000 are scored.
    random_state : int, RandomState or Generator, default=0
        Seeds the draw. Anything but an integer is turned into a seed once, here.

    Returns
    -------
    scorer : callable
        Called as ``scorer(estimator, X, y, sample_weight=None)``. It returns a float,
        or a dict for several metrics. With metadata routing it requests what its
        metrics request, and `sample_weight` unless they decline it.

    See Also
    --------
    population_scorer : For test rows that were downsampled already.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.metrics import get_scorer
    >>> from undercal.metrics import sampled_scorer
    >>> X, y = make_classification(100_000, weights=[0.995], random_state=0)
    >>> model = LogisticRegression().fit(X, y)
    >>> exact = get_scorer("roc_auc")(model, X, y)
    >>> bool(abs(sampled_scorer("roc_auc")(model, X, y) - exact) < 0.005)
    True
    """
    check_strategy(sampling_strategy, None)
    if not is_count(random_state, 0):
        random_state = new_seed(make_rng(random_state))
    return _SampledScorer(read_scoring(scoring), sampling_strategy, random_state)


def read_scoring(scoring: Scoring) -> Scorer | dict[str, Scorer]:
    """Return one scorer, or several by name."""
    if isinstance(scoring, str) or callable(scoring):
        metrics.check_scoring(scoring=scoring)  # it refuses a bare metric function
        return metrics.get_scorer(scoring)
    if not (isinstance(scoring, list | tuple | set | Mapping) and len(scoring)):
        raise ValueError(
            "scoring must be the name of a scorer such as 'neg_log_loss', a scorer, or "
            f"a list or dict of them; got {scoring!r}."
        )
    metrics.check_scoring(scoring=scoring)
    if isinstance(scoring, Mapping):
        return {name: metrics.get_scorer(each) for name, each in scoring.items()}
    return {name: metrics.get_scorer(name) for name in scoring}


def as_one_scorer(scorer: Scorer | dict[str, Scorer]) -> Scorer:
    """Return one scorer, which gives a dict of scores if there are several."""
    if not isinstance(scorer, dict):
        return requesting_weights(scorer)
    parts = {name: requesting_weights(each) for name, each in scorer.items()}
    return metrics.check_scoring(scoring=parts)


def unsampled(scorer: Scorer) -> Scorer:
    """Return what a result of `sampled_scorer` wraps, or any other scorer as it is."""
    if isinstance(scorer, _SampledScorer):
        return as_one_scorer(scorer.scorer)
    return scorer


def requesting_weights(scorer: Scorer) -> Scorer:
    """Under routing, let a scorer have `sample_weight` unless it has declined it."""
    if not (routing_enabled() and hasattr(scorer, "set_score_request")):
        return scorer
    requests = get_routing_for_object(scorer).score.requests
    if not requests and scorer_takes_weights(scorer):
        requests = {"sample_weight": None}  # older versions list no default requests
    if requests.get("sample_weight", False) is not None:
        return scorer
    return deepcopy(scorer).set_score_request(**requests | {"sample_weight": True})


def sample_factor(scorer: Scorer) -> int | None:
    """Return how many times the usual sample a scorer needs, or None for every row."""
    factors = []
    for name, options in map(metric_of, parts_of(scorer).values()):
        # The first kind of AUC takes no weights, and the second rests on a few rows.
        is_special = options.get("multi_class") == "ovo" or options.get("max_fpr")
        factors.append(None if is_special else rows_needed(name))
    return None if None in factors else max(filter(None, factors))


def takes_only_weights(scorer: Scorer, params: Arguments) -> bool:
    """Tell whether every metric takes weights, gets the same ones, and gets no more.

    Only then can other weights take their place.
    """
    parts = parts_of(scorer)
    given = [params]
    if routing_enabled() and params and scorer not in parts.values():
        routed = process_routing(scorer, "score", **params)
        given = [each.score for each in routed.values()]
    return (
        all(map(scorer_takes_weights, parts.values()))
        and all(each.keys() <= {"sample_weight"} for each in given)
        and len({id(each.get("sample_weight")) for each in given}) == 1
    )


def is_mean(scorer: Scorer) -> bool:
    """Tell whether each metric is scikit-learn's, and so reads weights as rows."""
    parts = map(metric_of, parts_of(scorer).values())
    return all(name and given.get("multi_class") != "ovo" for name, given in parts)


def sums_a_loss(scorer: Scorer) -> bool:
    """Tell whether a few badly predicted rows can make up most of a scorer's result."""
    names = (metric_of(each)[0] for each in parts_of(scorer).values())
    return any(loss in name for name in names for loss in _LOSSES)


def growth_needed(rows: Scores, chances: Floats) -> float:
    """Return how many times its rows a sample needs for a precise log loss, or 1.

    `chances` are those with which the rows were drawn. Where the classes are nearly
    separable, a draw may lack every one of the few majority rows that look like events,
    and so seem precise. One such row is therefore allowed for.
    """
    losses, codes = -np.log(np.maximum(rows.proba, 1e-15)), rows.codes
    own = rows.weights * losses[np.arange(len(codes)), codes]
    # Each class has a fixed number of rows, so only the spread within it counts.
    means = np.bincount(codes, own) / np.maximum(np.bincount(codes), 1)
    variance = (1 - chances) @ (own - means[codes]) ** 2
    if (is_event := rows.is_event).any():
        as_majority = losses[:, rows.totals.argmax()]
        riskiest = np.where(is_event, -1, as_majority).argmax()
        unseen = rows.weights[riskiest] * as_majority[is_event]
        variance += (1 - chances[riskiest]) * np.mean(unseen**2)
    shortfall = variance / max(_PRECISION * own.sum(), 1e-150) ** 2
    return float(2 * shortfall) if shortfall > 1 else 1


class Predicted(FrozenEstimator):
    """A fitted classifier that has predicted for the rows already."""

    def __init__(self, estimator: Estimator, proba: Floats) -> None:
        super().__init__(estimator)
        self.proba = proba

    def predict_proba(self, X: Table) -> Floats:
        return self.proba

    def decision_function(self, X: Table) -> Floats:
        logs = to_logs(np.asarray(self.proba, dtype=np.float64) + 1e-300)
        return logs if logs.shape[1] > 2 else logs[:, 1] - logs[:, 0]


class _SampledScorer:
    def __init__(
        self, scorer: Scorer | dict[str, Scorer], strategy: Strategy, seed: int
    ) -> None:
        self.scorer, self.strategy, self.seed = scorer, strategy, seed

    def __call__(
        self,
        estimator: Estimator,
        X: Table,
        y: Table,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Any:
        scorer, X = unsampled(self), as_indexable(X)
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        factor = sample_factor(scorer)
        if factor is None or not takes_only_weights(scorer, params):
            return scorer(estimator, X, y, **params)

        data, given = read_table(X, y), next(iter(params.values()), None)
        if given is not None:
            data = replace(data, weights=check_weights(given, data.n_rows))
        labels = data.labels
        sizes = sample_sizes(labels.classes, labels.counts, self.strategy, None)
        limits = factor * np.maximum(sizes, SOME_ROWS)
        while (limits < labels.counts).any():
            rng = np.random.default_rng(self.seed)
            rows, weights = draw_to_score(data, data.whole, limits, rng)
            model, some, growth = estimator, take_rows(X, rows), 1.0
            if sums_a_loss(scorer):
                model = Predicted(estimator, estimator.predict_proba(some))
                # The rows may lack some of the model's classes.
                known = np.asarray(estimator.classes_).tolist()
                columns = [
                    known.index(k) if k in known else 0 for k in labels.classes.tolist()
                ]
                logs = to_logs(np.asarray(model.proba, float)[:, columns] + 1e-300)
                own = 1.0 if data.weights is None else data.weights[rows]
                chances = np.minimum(own / np.maximum(weights, 1e-300), 1)
                growth = growth_needed(
                    Scores.of(logs, labels.codes[rows], weights), chances
                )
            if growth == 1:
                with config_context(enable_metadata_routing=False):
                    return scorer(
                        model, some, labels.only(rows).as_given(), sample_weight=weights
                    )
            limits = np.minimum(limits * growth, labels.counts).astype(np.intp)
        return scorer(estimator, X, y, **params)

    def __getattr__(self, name: str) -> Any:
        # TunedThresholdClassifierCV and LogisticRegressionCV take a scorer apart, and
        # then score every row.
        if name in SCORER_PARTS:
            return getattr(self.scorer, name)
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"sampled_scorer({self.scorer!r})"

    def _accept_sample_weight(self) -> bool:  # scikit-learn's searches ask this
        return any(map(scorer_takes_weights, parts_of(unsampled(self)).values()))

    def get_metadata_routing(self) -> object:
        return get_routing_for_object(unsampled(self))
