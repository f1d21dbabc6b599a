"""Train on undersampled data, and keep the probabilities right."""

from . import export, metrics
from ._auto import AutoUndersampledClassifier
from ._correction import correct_proba, undersampled_proba
from ._evaluation.prevalence import estimate_prevalence
from ._numerics.decisions import bayes_threshold
from ._plots.decision_curve import DecisionCurveDisplay
from ._plots.reliability import ReliabilityDisplay
from ._plots.sampling_curve import SamplingCurveDisplay
from ._prior_corrected import PriorCorrectedClassifier
from ._search import UndersampledSearchCV
from ._tables.undersample import undersample
from ._tuning.curve import sampling_curve
from ._undersampled import UndersampledCalibratedClassifier
from ._warnings import CalibrationWarning

__version__ = "0.7.0"

__all__ = [
    "AutoUndersampledClassifier",
    "CalibrationWarning",
    "DecisionCurveDisplay",
    "PriorCorrectedClassifier",
    "ReliabilityDisplay",
    "SamplingCurveDisplay",
    "UndersampledCalibratedClassifier",
    "UndersampledSearchCV",
    "bayes_threshold",
    "correct_proba",
    "estimate_prevalence",
    "export",
    "metrics",
    "sampling_curve",
    "undersample",
    "undersampled_proba",
]
