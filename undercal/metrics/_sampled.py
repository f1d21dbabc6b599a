"""Score a model on every event and a weighted sample of the other rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, metrics
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.sizes import check_strategy, sample_sizes
from .._data.compat import metric_of
from .._data.data import Data, read_rows
from .._data.numbers import check_weights, is_count
from .._data.rows import as_indexable, take_rows
from .._data.types import Estimator, Seed, Strategy, Table
from .._sample import evaluation
from .._sample.draws import make_rng, new_seed
from .._sample.evaluation import EvaluationSet
from .._sample.sample import Subset

Scorer: TypeAlias = Callable[..., Any]
Scoring: TypeAlias = str | Scorer | Sequence[str] | Mapping[str, str | Scorer]

_LEAST_ROWS = 2000  # of a class; fewer would save no time worth their noise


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
    so for these and any other metric it scores every row.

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
        or a dict for several metrics. With metadata routing it requests
        `sample_weight`.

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
    seed = (
        random_state if is_count(random_state, 0) else new_seed(make_rng(random_state))
    )
    return _SampledScorer(read_scoring(scoring), sampling_strategy, seed)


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
    named = (
        scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
    )
    return {name: metrics.get_scorer(each) for name, each in named.items()}


def rows_needed(scorer: Scorer) -> int | None:
    """Return how many times the usual sample a scorer needs, or None for every row."""
    name, options = metric_of(scorer)
    # One-against-one AUC takes no weights.
    return None if options.get("multi_class") == "ovo" else evaluation.rows_needed(name)


def call_scorer(
    scorer: Scorer | dict[str, Scorer],
    estimator: Estimator,
    X: Table,
    y: Table,
    weights: ArrayLike | None,
) -> Any:
    """Score with these weights, whatever the scorer has requested."""
    weighted = {} if weights is None else {"sample_weight": weights}
    with config_context(enable_metadata_routing=False):
        return metrics.check_scoring(scoring=scorer)(estimator, X, y, **weighted)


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
    ) -> Any:
        X = as_indexable(X)
        labels = read_rows(X, y)
        several = (
            self.scorer.values() if isinstance(self.scorer, dict) else [self.scorer]
        )
        factors = [rows_needed(each) or np.inf for each in several]
        sizes = sample_sizes(labels.classes, labels.counts, self.strategy, None)
        limits = max(factors) * np.maximum(sizes, _LEAST_ROWS)
        if (limits >= labels.counts).all():
            return call_scorer(self.scorer, estimator, X, y, sample_weight)

        if sample_weight is not None:
            sample_weight = check_weights(sample_weight, len(labels.codes))
        data, rng = Data(X, labels, sample_weight), np.random.default_rng(self.seed)
        some = EvaluationSet.draw(data, Subset.whole(labels), limits.astype(int), rng)
        X, y = take_rows(X, some.rows), labels.take(some.rows)
        return call_scorer(self.scorer, estimator, X, y, some.weights)

    def __getattr__(self, name: str) -> Any:
        # TunedThresholdClassifierCV takes a scorer apart, and then scores every row.
        if name in ("_score_func", "_sign", "_kwargs", "_get_metadata_request"):
            return getattr(self.scorer, name)
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"sampled_scorer({self.scorer!r})"

    def _accept_sample_weight(self) -> bool:
        return True  # searches ask this of a scorer when routing is off

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="sampled_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request
