"""Where the arguments of `fit` go, and which of them have one value per row."""

from itertools import pairwise
from typing import Any

from sklearn import get_config
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._data import Arguments, Estimator, Folds
from .._data.containers import count_rows
from .._data.numbers import is_number
from .calls import blamed
from .traits import fit_arguments
from .wrappers import argument_path, is_sampler, is_search, is_undercal, links

_PER_ROW = ("sample_weight", "groups", "base_margin", "init_score", "baseline")
# These never have a value for each row, even if they happen to be as long as X.
_NEVER_PER_ROW = (
    "callbacks",
    "cat_features",
    "categorical_feature",
    "classes",
    "coef_init",
    "feature_name",
    "feature_weights",
    "intercept_init",
    "validation_data",
)


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def route(
    router: object,
    base: Estimator,
    sample_weight: object,
    params: Arguments,
    method: str = "fit",
) -> dict[str, Arguments]:
    """Return the arguments for each part of the `router`, by the part's name.

    Without metadata routing, everything goes to ``"estimator"``.
    """
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    if not routing_enabled() or not (params or weighted):
        if weighted:
            weighted = {_weight_key(base, params, method): sample_weight}
        return {"estimator": params | weighted}

    routed = process_routing(router, method, **params | weighted)
    if weighted and not get_routing_for_object(base).consumes(method, list(weighted)):
        raise ValueError(
            f"sample_weight was given, but {type(base).__name__} does not request it, "
            f"so the weights would be lost. Call set_{method}_request(sample_weight="
            "True) on the estimator, or use one that takes weights."
        )
    return {
        name: {key: value for each in methods.values() for key, value in each.items()}
        for name, methods in routed.items()
    }


def takes_weights(base: Estimator, method: str = "fit") -> bool:
    """Tell whether the classifier in `base` names `sample_weight` as an argument."""
    final = argument_path(base)[-1].part
    if "**" in fit_arguments(final, method) and links(final):  # as in a vote
        return all(takes_weights(link.part, method) for link in links(final))
    return any(
        "sample_weight" in fit_arguments(link.part, method)
        for link in argument_path(base)
        if hasattr(link.part, method)
        and not (is_undercal(link.part) and links(link.part))
    )


def key_for(base: Estimator, argument: str) -> str | None:
    """Return the keyword by which `base.fit` hands `argument` to its classifier.

    Under metadata routing there is none, unless the classifier requests it.
    """
    path = argument_path(base)
    if routing_enabled():
        is_router = not hasattr(get_routing_for_object(base), "fit")
        return _requested_key(base, argument) if is_router else argument
    prefix = ""
    for outer, inner in pairwise(path):
        if isinstance(outer.part, Pipeline):
            prefix += f"{inner.name}__"
        elif argument in fit_arguments(outer.part) and not is_undercal(outer.part):
            break  # such as bagging, which takes weights itself
    return prefix + argument


def get_argument(base: Estimator, params: Arguments, argument: str | None) -> Any:
    """Return the value of `argument` that the classifier in `base` will get."""
    return params.get(key_for(base, argument) or "") if params and argument else None


def can_set_argument(base: Estimator) -> bool:
    """Tell whether `set_argument` is known to reach the classifier in `base`."""
    *wrappers, final = (link.part for link in argument_path(base))
    if routing_enabled():
        return not wrappers or hasattr(final, "set_fit_request")
    # Many wrappers that take any keyword refuse it unless routing is on.
    return all(
        isinstance(part, Pipeline)
        or type(part) is RFE
        or is_search(part)
        or "sample_weight" in fit_arguments(part)
        for part in wrappers
    )


def set_argument(
    base: Estimator, params: Arguments, argument: str, value: object
) -> None:
    """Put a value into `params`. Under routing this may change a request of `base`."""
    key, path = key_for(base, argument), argument_path(base)
    if key is None or (routing_enabled() and key not in params and len(path) > 1):
        # An alias, since other steps may have an argument of the same name.
        key, final = f"undercal_{argument}", path[-1].part
        if not hasattr(final, "set_fit_request"):
            raise ValueError(
                f"{type(final).__name__} needs {argument} for the correction, but "
                "cannot request it under metadata routing. Turn routing off, or put "
                "the transformers in front of this estimator."
            )
        final.set_fit_request(**{argument: key})
    params[key] = value


def per_row_keys(params: Arguments, n_rows: int) -> list[str]:
    """Name the arguments that must be cut with the training rows."""
    keys = []
    for key, value in params.items():
        name = key.rpartition("__")[2]
        length = count_rows(value)
        if length is None or name in _NEVER_PER_ROW or _is_for_validation(name):
            continue
        if length == n_rows:
            keys.append(key)
        elif name in _PER_ROW:
            raise ValueError(
                f"{key} must have one value per row: X has {n_rows} rows, but {key} "
                f"has length {length}."
            )
    return keys


def _is_for_validation(name: str) -> bool:
    endings = "_val", "_valid", "_eval_set"
    return name.startswith(("eval_", "val_")) or name.endswith(endings)


def _requested_key(estimator: Estimator, argument: str) -> str | None:
    routing = get_routing_for_object(estimator)
    if hasattr(routing, "fit"):
        alias = routing.fit.requests.get(argument)
        # Other strings are scikit-learn's markers, such as "$WARN$".
        is_alias = isinstance(alias, str) and alias.isidentifier()
        return alias if is_alias else argument if alias is True else None
    parts = [
        link.part
        for link in links(estimator)
        if hasattr(link.part, "fit") and not is_sampler(link.part)
    ]
    key = next(filter(None, (_requested_key(part, argument) for part in parts)), None)
    if key or (is_undercal(estimator) and parts):
        return key
    takes_it = argument in fit_arguments(estimator)
    return argument if takes_it and routing.consumes("fit", [argument]) else None


def _weight_key(base: Estimator, params: Arguments, method: str) -> str:
    """Return where a plain `sample_weight` goes: in a Pipeline, to the last step."""
    final = argument_path(base)[-1].part
    if not (takes_weights(base, method) or "**" in fit_arguments(final, method)):
        message = (
            f"{type(final).__name__}.{method} does not take sample_weight, so the "
            "weights would be lost. Use an estimator that takes them, or leave them "
            "out. An ensemble such as BaggingClassifier passes weights of its own."
        )
        raise blamed(ValueError(message))
    key = key_for(base, "sample_weight") or "sample_weight"
    if key in params:
        raise ValueError(f"sample_weight and {key} mean the same. Give one of them.")
    return key


def route_to_folds(
    router: object, estimator: Estimator, cv: Folds, params: Arguments
) -> tuple[Arguments, Arguments, Arguments]:
    """Return a cross-validation's arguments for `fit`, the splitter and the scorer."""
    grouped = {key: params[key] for key in params.keys() & {"groups"}}
    if not (routing_enabled() and params):
        return params, grouped, {}
    has_own_folds = cv is None or is_number(cv)  # they take groups without a request
    others = {k: v for k, v in params.items() if not (has_own_folds and k in grouped)}
    routed = process_routing(router, "fit", **others)
    # The estimator routes its arguments again, so they keep their given names.
    wanted = get_routing_for_object(estimator).consumes("fit", list(params))
    for_split = grouped if has_own_folds else dict(routed.splitter.split)
    return {key: params[key] for key in wanted}, for_split, dict(routed.scorer.score)
