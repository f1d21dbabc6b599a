"""Find the models inside Pipelines, searches, ensembles and other wrappers.

Only `links` knows where a wrapper keeps its parts. Every walk through nested
estimators, here or elsewhere, follows the links that it returns.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data import Estimator


class Link(NamedTuple):
    """An estimator inside a wrapper, and the roles that it plays there."""

    name: str
    part: Estimator
    # The wrapper hands the arguments of its `fit` on to the part.
    takes_arguments: bool = False
    # The wrapper returns the part's probabilities as its own.
    is_output: bool = False
    # If the part's probabilities are too high on average, so are the wrapper's.
    sets_mean: bool = True
    # In prediction, the wrapper does nothing to X but apply `transformers`.
    is_transparent: bool = False
    transformers: tuple[tuple[str, Estimator], ...] = ()  # with their names


def is_estimator(value: object) -> bool:
    """Tell whether `value` is an instance that can be fitted."""
    return hasattr(value, "fit") and not isinstance(value, type)


def is_sampler(value: object) -> bool:
    """Tell whether `value` is a sampler in imbalanced-learn's sense."""
    return hasattr(value, "fit_resample") and not isinstance(value, type)


def is_search(value: object) -> bool:
    """Tell whether `value` is a search over the settings of its estimator."""
    return hasattr(value, "param_grid") or hasattr(value, "param_distributions")


def is_undercal(value: object) -> bool:
    """Tell whether `value` is an undercal classifier."""
    return hasattr(type(value), "predict_proba_uncorrected")


def is_plain_pipeline(value: object) -> bool:
    """Tell whether `value` is the Pipeline of scikit-learn or of imbalanced-learn.

    A subclass of the user's may fit and predict in any way.
    """
    name = f"{type(value).__module__}.{type(value).__name__}"
    return name in ("sklearn.pipeline.Pipeline", "imblearn.pipeline.Pipeline")


def links(estimator: Estimator) -> list[Link]:
    """List the parts that predict or resample. A fitted part replaces its template."""
    if isinstance(estimator, FrozenEstimator):
        return [Link("", estimator.estimator, is_output=True, is_transparent=True)]
    if isinstance(estimator, Pipeline):
        *steps, (name, last) = estimator.steps
        transformers = tuple(step for step in steps if hasattr(step[1], "transform"))
        samplers = [Link(*step) for step in steps if is_sampler(step[1])]
        return [*samplers, Link(name, last, True, True, True, True, transformers)]
    fitted = getattr(estimator, "__dict__", {})
    if isinstance(estimator, StackingClassifier):
        final = fitted.get("final_estimator_", estimator.final_estimator)
        return [] if final is None else [Link("final_estimator", final, is_output=True)]
    if "named_estimators_" in fitted:
        members = estimator.named_estimators_.items()
        return [Link(name, part) for name, part in members if is_estimator(part)]

    if not any(_named_parts(fitted)):  # a booster is slow to list its parameters
        return []
    has_params = hasattr(estimator, "get_params")
    params = estimator.get_params(deep=False) if has_params else {}
    template = params.pop("estimator", None)
    if is_undercal(estimator) or isinstance(estimator, CalibratedClassifierCV):
        # Both set their own mean prediction, but temperature scaling has no intercept.
        moves = params.get("method") == "temperature"
        inner = Link("estimator", template, takes_arguments=True, sets_mean=moves)
        return [inner] if is_estimator(template) else []
    found = [Link(*pair) for pair in _named_parts(params)]
    if not is_estimator(template):
        return found
    if "estimators_" in fitted:  # beside these, estimator_ is only their template
        return found + [Link("estimator", part, True) for part in estimator.estimators_]
    single = fitted.get("best_estimator_", fitted.get("estimator_"))
    if single is None:
        return [*found, Link("estimator", template, takes_arguments=True)]
    # A search or a threshold passes X on as it is. A feature selector does not.
    is_transparent = "best_estimator_" in fitted or sets_threshold(estimator)
    return [*found, Link("estimator", single, True, True, True, is_transparent)]


def sets_threshold(estimator: Estimator) -> bool:
    """Tell whether `estimator` is a wrapper that only moves the decision threshold."""
    return hasattr(estimator, "response_method")


def output_link(estimator: Estimator) -> Link | None:
    """Return the link to the part whose probabilities the wrapper passes on, if any."""
    return next((link for link in links(estimator) if link.is_output), None)


def output_model(estimator: Estimator) -> Estimator:
    """Return the one fitted model whose probabilities all its wrappers pass on."""
    link = output_link(estimator)
    return estimator if link is None else output_model(link.part)


def argument_path(estimator: Estimator) -> list[Link]:
    """Follow the arguments of `fit`, from `estimator` to the classifier at the end."""
    path = [Link("", estimator)]
    while link := next((k for k in links(path[-1].part) if k.takes_arguments), None):
        path.append(link)
    return path


def final_step(estimator: Estimator) -> Estimator:
    """Return the classifier that the arguments of `fit` end at."""
    return argument_path(estimator)[-1].part


def transformers_of(estimator: Estimator) -> list[Estimator]:
    """List the transformers that rows pass on their way to the final step."""
    return [step for link in argument_path(estimator) for _, step in link.transformers]


def transformed_inputs(path: list[Link]) -> set[str]:
    """Name the arguments of `fit` that the Pipelines on a path transform like X."""
    listed = (getattr(link.part, "transform_input", None) for link in path)
    return {key for keys in listed for key in keys or ()}


def all_parts(estimator: Estimator) -> Iterator[Estimator]:
    """Yield the estimator, and each part that predicts or resamples, at any depth."""
    yield estimator
    for link in links(estimator):
        yield from all_parts(link.part)


def unfrozen_parts(estimator: Estimator) -> Iterator[Estimator]:
    """Yield `all_parts` but the frozen ones, which a clone shares with the user."""
    if not isinstance(estimator, FrozenEstimator):
        yield estimator
        for link in links(estimator):
            yield from unfrozen_parts(link.part)


def scoring_parts(
    estimator: Estimator, path: str = "estimator"
) -> Iterator[tuple[str, Estimator]]:
    """Yield each part that can move the mean prediction, with its parameter path.

    Transformers are left out, and so is any model that a later one recalibrates.
    """
    yield path, estimator
    if is_sampler(estimator) and not hasattr(estimator, "predict"):
        return
    for link in links(estimator):
        if link.sets_mean:
            inner_path = f"{path}__{link.name}".removesuffix("__")
            yield from scoring_parts(link.part, inner_path)


def _named_parts(params: dict[str, object]) -> Iterator[tuple[str, Estimator]]:
    for name, value in params.items():
        # Members may come as a list of (name, estimator), as in VotingClassifier.
        listed = value if isinstance(value, list | tuple) else []
        pairs = [item[:2] for item in listed if isinstance(item, list | tuple)]
        for pair in [(name, value), *pairs]:
            if len(pair) == 2 and (is_estimator(pair[1]) or is_sampler(pair[1])):
                yield pair[0], pair[1]
