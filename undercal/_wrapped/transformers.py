"""Run a Pipeline's transformers by themselves, on rows that it would not transform."""

from itertools import pairwise

from sklearn.utils.metadata_routing import get_routing_for_object

from .._data.rows import private_copy
from .._data.types import Arguments, Estimator, Table
from .arguments import routing_enabled
from .errors import call
from .traits import fresh_copy
from .walk import argument_path


def fit_transformers(
    estimator: Estimator, X: Table, y: Table, params: Arguments
) -> list[Estimator]:
    """Fit copies of the transformers, as ``estimator.fit(X, y, **params)`` would."""
    fitted, X = [], private_copy(X)
    for outer, link in pairwise(argument_path(estimator)):
        for name, step in link.transformers:
            own, step = _arguments_for(outer.part, name, params), fresh_copy(step)
            if hasattr(step, "fit_transform"):
                X = call(step.fit_transform, X, y, **own)
            else:
                X = call(call(step.fit, X, y, **own).transform, X)
            fitted.append(step)
        if hasattr(outer.part, "steps"):
            params = _arguments_for(outer.part, link.name, params)
    return fitted


def apply_transformers(steps: list[Estimator], X: Table) -> Table:
    """Return the rows as the final step gets them. X itself is left unchanged."""
    X = private_copy(X) if steps else X
    for step in steps:
        X = call(step.transform, X)
    return X


def _arguments_for(pipeline: Estimator, step: str, params: Arguments) -> Arguments:
    """Return the arguments of a Pipeline's `fit` that reach one of its steps."""
    if not routing_enabled():
        own = (key for key in params if key.startswith(f"{step}__"))
        return {key.partition("__")[2]: params[key] for key in own}
    routed = get_routing_for_object(pipeline).route_params(caller="fit", params=params)
    return routed[step].get("fit_transform") or routed[step].get("fit", {})
