"""Score a fitted model on a fold's held-out rows, with the user's scorer."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context

from .._compat import call_scorer, metric_of, parts_of
from .._core.scores import ROWS_PER_EVENT, SOME_ROWS, Scores
from .._correction import to_logs
from .._data import Arguments, Estimator, Floats, Ints, Rng
from .._data.containers import as_indexable, private_copy, take_rows
from .._data.numbers import check_weights
from .._data.table import Data, Subset
from .._evaluation.scoring import MOST_EVENTS
from .._model import Model
from .._training.guided import GuidedSampler
from .._training.sample import class_limits, draw_to_score, focus_on_risk
from .._wrapped.arguments import per_row_keys
from .._wrapped.calls import read_proba
from ..metrics._sampled import Scorer, sample_factor, sums_a_loss, takes_only_weights

# Of the usual majority rows for each event, a pilot keeps this many. For a metric of
# top ranks, such as average precision, it keeps the usual number out of all the rows.
_FOCUSED = 5


@dataclass(frozen=True)
class TestRows:
    """Held-out rows with their scorer. A worker gets this, and so no other rows."""

    data: Data  # its weights make the rows represent their whole fold
    chances: Floats  # with which they were drawn
    scorer: Scorer
    params: Arguments
    is_reweighted: bool  # `params` are our weights, which the user has not routed
    error_score: float | str

    def with_offsets(self, model: Model) -> Model:
        """Return a model for these rows alone, which adds the user's offsets to them.

        Adding them is the same as undoing a keep rate for each row.
        """
        offsets, fold = self.data.offsets, model["folds"][0]
        if offsets is None or model["calibrator"] or fold["guide"]:
            return model
        beta = np.exp(offsets.min(axis=1, keepdims=True) - offsets)
        return {**model, "folds": [{**fold, "correction": fold["correction"] * beta}]}

    def predict(self, estimator: Estimator) -> Scores:
        """Return the rows with an estimator's probabilities."""
        labels, X = self.data.labels, private_copy(self.data.X)
        proba = read_proba(estimator, X, len(labels.classes))
        return Scores.of(to_logs(proba), labels.codes, np.asarray(self.data.weights))

    def score(self, estimator: Estimator) -> Any:
        """Return a score or a dict of them. Failures are handled as in scikit-learn."""
        X = private_copy(self.data.X)  # a transformer may work in place
        y = self.data.labels.take(np.arange(self.data.n_rows))
        unrouted = config_context(enable_metadata_routing=False)
        with unrouted if self.is_reweighted else nullcontext():
            return call_scorer(
                estimator, X, y, self.scorer, self.params, self.error_score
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

    def on_rows(self, rows: Ints, weights: Floats | None = None) -> TestRows:
        """Return a whole fold, or with `weights` a sample of it."""
        data, given = self.data, self.data.population_weights
        own = np.ones(len(rows)) if given is None else given[rows]
        is_reweighted = weights is not None or data.upstream is not None
        weights = own if weights is None else weights
        params = self.params | {
            k: take_rows(self.params[k], rows) for k in self.per_row
        }
        params = {"sample_weight": weights} if is_reweighted else params
        table = replace(data.take(rows), weights=weights)
        chances = np.clip(own / np.maximum(weights, 1e-300), 0, 1)
        return TestRows(
            table, chances, self.scorer, params, is_reweighted, self.error_score
        )

    def draw(
        self, test: Subset, growth: float, pilot: GuidedSampler | None, rng: Rng
    ) -> tuple[TestRows, TestRows]:
        """Draw `growth` times the usual rows for the scorer, and rows for the log loss.

        The log loss breaks ties. The two are one object if the scorer sums a loss over
        a sample, which may then have to grow.
        """
        data = self.data
        factor = sample_factor(self.scorer) if self.can_reweight else None

        def size(per_event: int) -> int:
            wanted = growth * max(per_event * test.counts[data.rare], SOME_ROWS)
            return int(min(wanted, test.n_rows))

        n_drawn = size(factor * ROWS_PER_EVENT) if factor else test.n_rows
        n_kept = size(factor * _FOCUSED if factor else ROWS_PER_EVENT)
        rows, weights = draw_to_score(data, test, n_drawn, rng)
        # Only scikit-learn's own metrics are known to read weights as rows.
        metrics = [metric_of(each) for each in parts_of(self.scorer).values()]
        are_means = all(
            name and given.get("multi_class") != "ovo" for name, given in metrics
        )
        if pilot and self.can_reweight and are_means and n_kept < len(rows):
            proba = pilot.score(rows)
            kept, weights = focus_on_risk(data, (rows, weights), proba, n_kept, rng)
            rows = rows[kept]
        is_sampled = len(rows) < test.n_rows
        for_scorer = self.on_rows(rows, weights if is_sampled else None)
        if is_sampled and sums_a_loss(self.scorer):
            return for_scorer, for_scorer
        limits = class_limits(test.counts, SOME_ROWS, MOST_EVENTS)
        return for_scorer, self.on_rows(*draw_to_score(data, test, limits, rng))
