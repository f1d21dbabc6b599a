"""Train on undersampled data, and keep the probabilities right."""

from . import export, metrics
from ._auto import AutoUndersampledClassifier
from ._correction import correct_proba, undersampled_proba
from ._curve import sampling_curve
from ._curve_display import SamplingCurveDisplay
from ._decision_curve import DecisionCurveDisplay
from ._decisions import bayes_threshold
from ._display import ReliabilityDisplay
from ._frames import undersample
from ._prevalence import estimate_prevalence
from ._prior_corrected import PriorCorrectedClassifier
from ._search import UndersampledSearchCV
from ._undersampled import UndersampledCalibratedClassifier
from ._warnings import CalibrationWarning

__version__ = "0.6.0"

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
