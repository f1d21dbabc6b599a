"""Find the models inside Pipelines, searches, ensembles and other wrappers.

`links` alone knows where a wrapper keeps its parts. The walks only filter its answer.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data.types import Estimator


class Link(NamedTuple):
    """A part of a wrapper, and the roles that it plays there."""

    name: str
    part: Estimator
    takes_arguments: bool = False  # the wrapper hands the arguments of fit on to it
    is_output: bool = False  # its probabilities are the wrapper's
    sets_level: bool = True  # if its probabilities are too high, so are the wrapper's


def is_estimator(value: object) -> bool:
    """Tell whether `value` is an instance that can be fitted."""
    return hasattr(value, "fit") and not isinstance(value, type)


def is_sampler(value: object) -> bool:
    """Tell whether `value` is a sampler in imbalanced-learn's sense."""
    return hasattr(value, "fit_resample") and not isinstance(value, type)


def is_ours(value: object) -> bool:
    """Tell whether `value` is one of undercal's estimators."""
    return hasattr(type(value), "predict_proba_uncorrected")


def links(estimator: Estimator) -> list[Link]:
    """List the parts that predict or resample; fitted copies stand for templates."""
    if isinstance(estimator, FrozenEstimator):
        return [Link("", estimator.estimator, is_output=True)]
    if isinstance(estimator, Pipeline):
        samplers = [Link(*step) for step in estimator.steps[:-1] if is_sampler(step[1])]
        name, last = estimator.steps[-1]
        return [*samplers, Link(name, last, takes_arguments=True, is_output=True)]
    fitted = getattr(estimator, "__dict__", {})
    if isinstance(estimator, StackingClassifier):
        final = fitted.get("final_estimator_", estimator.final_estimator)
        return [] if final is None else [Link("final_estimator", final, is_output=True)]
    if "named_estimators_" in fitted:
        members = estimator.named_estimators_.items()
        return [Link(name, part) for name, part in members if is_estimator(part)]

    params = (
        estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    )
    template = params.pop("estimator", None)
    if is_ours(estimator) or isinstance(estimator, CalibratedClassifierCV):
        # Both answer for their own level, but temperature scaling has no intercept.
        moves = params.get("method") == "temperature"
        inner = Link("estimator", template, takes_arguments=True, sets_level=moves)
        return [inner] if is_estimator(template) else []
    found = [Link(*pair) for pair in _named_parts(params)]
    if not is_estimator(template):
        return found
    if "estimators_" in fitted:  # beside these, estimator_ is only their template
        return found + [Link("estimator", part, True) for part in estimator.estimators_]
    single = fitted.get("best_estimator_", fitted.get("estimator_"))
    part = template if single is None else single
    return [*found, Link("estimator", part, True, is_output=single is not None)]


def argument_path(estimator: Estimator) -> list[Link]:
    """Follow the arguments of `fit`, from `estimator` to the classifier at the end."""
    path = [Link("", estimator)]
    while link := next((k for k in links(path[-1].part) if k.takes_arguments), None):
        path.append(link)
    return path


def final_step(estimator: Estimator) -> Estimator:
    """Return the classifier that the arguments of `fit` end at."""
    return argument_path(estimator)[-1].part


def output_model(estimator: Estimator) -> Estimator:
    """Return the one fitted model whose probabilities its wrappers pass on."""
    link = next((link for link in links(estimator) if link.is_output), None)
    return estimator if link is None else output_model(link.part)


def level_parts(
    estimator: Estimator, path: str = "estimator"
) -> Iterator[tuple[str, Estimator]]:
    """Yield, with its path, each part that sets the level of the probabilities.

    Transformers are left out, and so is whatever a later model recalibrates.
    """
    yield path, estimator
    if is_sampler(estimator) and not hasattr(estimator, "predict"):
        return
    for link in links(estimator):
        if link.sets_level:
            yield from level_parts(link.part, f"{path}__{link.name}".removesuffix("__"))


def _named_parts(params: dict[str, object]) -> Iterator[tuple[str, Estimator]]:
    for name, value in params.items():
        # Members may come as a list of (name, estimator), as in VotingClassifier.
        listed = value if isinstance(value, list | tuple) else []
        pairs = [item[:2] for item in listed if isinstance(item, list | tuple)]
        for pair in [(name, value), *pairs]:
            if len(pair) == 2 and (is_estimator(pair[1]) or is_sampler(pair[1])):
                yield pair[0], pair[1]
