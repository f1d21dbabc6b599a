"""Score a fitted model on a fold's held-out rows, with the user's scorer."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context

from .._compat import call_scorer
from .._data.data import Data
from .._data.numbers import check_weights
from .._data.rows import as_indexable, private_copy, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints, Table
from .._model import Model
from .._samplers.evaluation import EvaluationSet
from .._wrapped.arguments import per_row_keys
from ._sampled import Scorer, takes_only_weights

# Wraps a model as a fitted estimator, given some rows like those of X.
ToEstimator = Callable[[Model, Table], Estimator]


@dataclass(frozen=True)
class TestRows:
    """Held-out rows with their scorer. A worker gets this, and so no other rows."""

    X: Table
    y: Table
    scorer: Scorer
    params: Arguments
    is_reweighted: bool  # `params` are our weights, which the user has not routed
    error_score: float | str

    def score(self, estimator: Estimator) -> Any:
        """Return a score or a dict of them. Failures are handled as in scikit-learn."""
        unrouted = config_context(enable_metadata_routing=False)
        with unrouted if self.is_reweighted else nullcontext():
            X = private_copy(self.X)  # a transformer may work in place
            return call_scorer(
                estimator, X, self.y, self.scorer, self.params, self.error_score
            )


class FoldScorer:
    """A scorer, with the arguments that it gets for the whole table."""

    def __init__(
        self, scorer: Scorer, params: Arguments, data: Data, error_score: float | str
    ) -> None:
        self.scorer, self.error_score = scorer, error_score
        self.params = {key: as_indexable(value) for key, value in params.items()}
        self.per_row = per_row_keys(self.params, data.n_rows)
        self.can_reweight = takes_only_weights(scorer, params)
        if data.upstream is not None and not self.can_reweight:
            raise ValueError(
                "sample_beta is undone in the scores by weights, so every scorer must "
                f"take sample_weight, and nothing else; got {scorer!r}."
            )
        weights = None
        if self.can_reweight and params:
            weights = check_weights(next(iter(params.values())), data.n_rows)
        self.data = replace(data, weights=weights)  # with the weights of the scorer

    def on_every_row(self, rows: Ints) -> TestRows:
        """Return these rows, with their own values of the scorer's arguments."""
        weights = self.data.population_weights
        if self.data.upstream is not None and weights is not None:
            return self.on_sample(EvaluationSet(self.data, rows, weights[rows]))
        cut = {key: take_rows(self.params[key], rows) for key in self.per_row}
        return self._test_rows(rows, self.params | cut, is_reweighted=False)

    def on_sample(self, some: EvaluationSet) -> TestRows:
        """Return rows that were drawn from `data`, with their weights."""
        return self._test_rows(some.rows, {"sample_weight": some.weights}, True)

    def _test_rows(
        self, rows: Ints, params: Arguments, is_reweighted: bool
    ) -> TestRows:
        X, y = take_rows(self.data.X, rows), self.data.labels.take(rows)
        return TestRows(X, y, self.scorer, params, is_reweighted, self.error_score)


def with_offsets(model: Model, offsets: Floats | None) -> Model:
    """Return a model for some particular rows, which adds the user's offsets to them.

    A model that was trained from offsets lacks that part of the log-odds. Adding them
    is the same as undoing a keep rate for each row.
    """
    if offsets is None or model["calibrator"] or model["folds"][0]["guide"]:
        return model
    beta = np.exp(offsets.min(axis=1, keepdims=True) - offsets)
    (fold,) = model["folds"]
    return {**model, "folds": [{**fold, "correction": fold["correction"] * beta}]}
