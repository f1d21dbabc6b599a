"""Warn of wrappers that hide transformers or a threshold from the sampling.

Under a tolerance, a Pipeline's transformers learn from all rows, and a fixed threshold
applies to the corrected probabilities. Other wrappers cannot be taken apart like that.
"""

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..._data.types import Classes, Estimator
from ..._warnings import warn
from ..._wrapped.traits import fixed_threshold, tags_of
from ..._wrapped.walk import argument_path, links, sets_threshold


def warn_of_hidden_transformers(classifier: Estimator) -> None:
    """Warn if transformers at any depth of the classifier have learnt from a sample."""
    parts = classifier, *classifier.get_params(deep=True).values()
    names = [
        type(step).__name__
        for part in parts
        if isinstance(part, Pipeline)
        for _, step in links(part)[-1].transformers
        if _learns(step)
    ]
    if names:
        warn(
            f"The transformers inside {type(classifier).__name__} "
            f"({', '.join(dict.fromkeys(names))}) have learnt from the sample alone, "
            "and sampling_loss_ does not count what that costs. Move them to a plain "
            "Pipeline around the rest of the estimator, or in front of undercal's."
        )


def warn_of_lost_threshold(
    given: Estimator, fitted: Estimator, classes: Classes
) -> None:
    """Warn if the fitted base decides by a threshold that `predict` cannot take over.

    One that was tuned on a sample, or that cuts a margin, is no probability of the
    population.
    """
    cut = fixed_threshold(fitted, classes)
    if cut is not None and cut == fixed_threshold(given, classes):
        return
    for part in (link.part for link in argument_path(fitted)):
        if sets_threshold(part) and getattr(part, "threshold", None) != "auto":
            name = type(part).__name__
            warn(
                f"predict ignores the threshold of the {name} inside the estimator, "
                "which is not on the scale of the corrected probabilities. Put the "
                f"{name} around undercal's estimator, or set its threshold option."
            )


def _learns(step: Estimator) -> bool:
    tags = tags_of(step)
    return not isinstance(step, FrozenEstimator) and (tags is None or tags.requires_fit)
