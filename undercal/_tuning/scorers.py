"""Score a fitted model on a fold's held-out rows, with the user's scorer."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context

from .._compat import call_scorer
from .._correction import to_logs
from .._data import Arguments, Estimator, Floats, Ints, Rng
from .._data.containers import as_indexable, private_copy, take_rows
from .._data.numbers import check_weights
from .._data.table import Data, Subset
from .._model.records import Model
from .._numerics.scores import ROWS_PER_EVENT, SOME_ROWS, Scores
from .._training.guided import GuidedSampler
from .._training.sample import draw_to_score
from .._wrapped.arguments import per_row_keys
from ..metrics._sampled import Scorer, is_mean, sample_factor, takes_only_weights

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
        offsets, predictor = self.data.offsets, model.predictor
        if offsets is None or model.has_named_calibration or predictor.guide:
            return model
        # A sigmoid multiplies log(beta) by its slope, which the offsets do not get.
        slope = model.calibrator.slope if model.calibrator else 1
        beta = np.exp((offsets.min(axis=1, keepdims=True) - offsets) / slope)
        return model.with_predictor(beta=predictor.beta * beta)

    def score(self, estimator: Estimator) -> Any:
        """Return a score or a dict of them. Failures are handled as in scikit-learn."""
        X = private_copy(self.data.X)  # a transformer may work in place
        y = self.data.labels.as_given()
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
    ) -> TestRows:
        """Draw `growth` times the usual rows, or the fold if the scorer needs it."""
        data = self.data
        factor = sample_factor(self.scorer) if self.can_reweight else None

        def size(per_event: int) -> int:
            wanted = growth * max(per_event * test.counts[data.rare], SOME_ROWS)
            return int(min(wanted, test.n_rows))

        n_drawn = size(factor * ROWS_PER_EVENT) if factor else test.n_rows
        n_kept = size(factor * _FOCUSED if factor else ROWS_PER_EVENT)
        rows, weights = draw_to_score(data, test, n_drawn, rng)
        can_focus = self.can_reweight and is_mean(self.scorer) and n_kept < len(rows)
        if pilot and can_focus and weights[data.codes[rows] == data.rare].any():
            scores = Scores.of(to_logs(pilot.score(rows)), data.codes[rows], weights)
            kept = scores.thinned(n_kept).weighted_to(scores.totals)
            rows, weights = rows[kept.rows], kept.weights
        return self.on_rows(rows, weights if len(rows) < test.n_rows else None)
