"""Measures that stay informative when events are rare, and scorers for samples.

To use a measure as a scorer, pass ``response_method="predict_proba"`` to
:func:`sklearn.metrics.make_scorer`.
"""

from ._downsampled import _PopulationScorer, population_scorer, sampling_weights
from ._measures import (
    _Parts,
    calibration_intercept,
    calibration_slope,
    expected_observed_ratio,
    net_benefit,
    score_decomposition,
)
from ._sampled import _SampledScorer, sampled_scorer

__all__ = [
    "calibration_intercept",
    "calibration_slope",
    "expected_observed_ratio",
    "net_benefit",
    "population_scorer",
    "sampled_scorer",
    "sampling_weights",
    "score_decomposition",
]

# Saved scorers and results name this module, wherever the definitions move.
for _each in (
    _Parts,
    _PopulationScorer,
    _SampledScorer,
    *(globals()[name] for name in __all__),
):
    _each.__module__ = __name__
