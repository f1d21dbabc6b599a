"""Run a Pipeline's transformers apart from its classifier, and join the two again."""

from collections.abc import Iterator
from copy import copy
from itertools import pairwise

from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data import Arguments, Estimator, Table
from .._data.containers import as_indexable, private_copy
from .arguments import routing_enabled
from .calls import call
from .clones import fresh_copy
from .traits import nested_parts, tags_of
from .wrappers import Link, argument_path, is_plain_pipeline, links

# These learn a few numbers for each column, which a sample gives about as well.
_NEED_FEW_ROWS = (
    FrozenEstimator,
    MinMaxScaler,
    RobustScaler,
    SimpleImputer,
    StandardScaler,
)


def removable_wrappers(estimator: Estimator) -> list[Link]:
    """Follow the wrappers that can be taken off: Pipelines, and fixed thresholds.

    The last link holds the classifier inside them, which may be `estimator` itself.
    """
    path = argument_path(estimator)
    is_shell = [_can_take_off(link.part) for link in path[:-1]]
    return path[: [*is_shell, False].index(False) + 1]


def hidden_transformers(classifier: Estimator) -> list[str]:
    """Name the transformers, at any depth, that learn too little from a sample."""
    steps = (
        step
        for _, part in nested_parts(classifier)
        if isinstance(part, Pipeline)
        for _, step in links(part)[-1].transformers
    )
    return [
        type(step).__name__
        for step in steps
        if not isinstance(step, _NEED_FEW_ROWS)
        and ((tags := tags_of(step)) is None or tags.requires_fit)
    ]


def fit_transformers(
    path: list[Link], X: Table, y: Table, params: Arguments
) -> tuple[list[Estimator], Table]:
    """Fit copies of the transformers along a path, as its first `fit` would.

    Return them with their output. A target encoder's differs from `transform`'s.
    """
    fitted, X = [], private_copy(X)
    for outer, link in pairwise(path):
        for name, step in link.transformers:
            own, step = _arguments_for(outer.part, name, params), fresh_copy(step)
            if hasattr(step, "fit_transform"):
                X = call(step.fit_transform, X, y, **own)
            else:
                X = call(call(step.fit, X, y, **own).transform, X)
            fitted.append(step)
        params = _arguments_for(outer.part, link.name, params)
    return fitted, as_indexable(X)


def apply_transformers(steps: list[Estimator], X: Table) -> Table:
    """Return the rows as the final step gets them. X itself is left unchanged."""
    X = private_copy(X) if steps else X
    for step in steps:
        X = call(step.transform, X)
    return as_indexable(X)


def inner_arguments(path: list[Link], params: Arguments) -> Arguments:
    """Return the arguments of the first `fit` on a path that reach the last."""
    for outer, link in pairwise(path):
        params = _arguments_for(outer.part, link.name, params)
    return params


def assemble(
    estimator: Estimator, steps: Iterator[Estimator], classifier: Estimator
) -> Estimator:
    """Return a fitted copy of the `removable_wrappers`, around these fitted parts."""
    if len(path := removable_wrappers(estimator)) == 1:
        return classifier
    link, shell = path[1], copy(estimator)
    parts = {name: next(steps) for name, _ in link.transformers}
    parts[link.name] = inner = assemble(link.part, steps, classifier)
    if isinstance(shell, Pipeline):
        shell.steps = [(name, parts.get(name, step)) for name, step in shell.steps]
        return shell
    vars(shell).update(estimator=fresh_copy(inner), estimator_=inner)
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(inner, name):
            setattr(shell, name, getattr(inner, name))
    return shell


def _can_take_off(wrapper: Estimator) -> bool:
    # A sampler step changes the rows.
    has_no_sampler = is_plain_pipeline(wrapper) and len(links(wrapper)) == 1
    return has_no_sampler or type(wrapper) is FixedThresholdClassifier


def _arguments_for(wrapper: Estimator, part: str, params: Arguments) -> Arguments:
    """Return the arguments of a wrapper's `fit` that reach one of its parts."""
    if not isinstance(wrapper, Pipeline):
        return params
    if not routing_enabled():
        own = (key for key in params if key.startswith(f"{part}__"))
        return {key.partition("__")[2]: params[key] for key in own}
    routed = get_routing_for_object(wrapper).route_params(caller="fit", params=params)
    return routed[part].get("fit_transform") or routed[part].get("fit", {})
