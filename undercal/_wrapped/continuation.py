"""Continue boosting from an earlier model, which may have seen other class shares."""

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._core.logistic import fit_intercepts
from .._data.rows import count_rows, some_rows, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints, Table
from .adapter import Adapter, adapter_for
from .arguments import key_for
from .calls import Attempt, as_logs, call
from .transformers import apply_transformers, fit_transformers
from .walk import argument_path, final_step, is_undercal, output_link

# The new trees soon make up a gap in log-odds below this (a factor of 1.5), so such a
# model is continued as it is. A larger gap would use up many of their rounds.
_TOLERATED_GAP = 0.4
_STANDARD_ERRORS = 2.7  # chance gives a gap of this many in under 1% of fits
# Rows on which joined trees are compared with their two halves. A mismatch of columns
# or categories shows in most rows.
_ROWS_COMPARED = 500
# If refitting the transformers on other rows leaves the earlier model's scores less
# correlated than this, its trees read other features. A refitted scaler gives 0.99.
_SAME_FEATURES = 0.9


def unwrap_earlier_model(
    estimator: Estimator, params: Arguments
) -> tuple[Arguments, Floats | None]:
    """Replace an earlier undercal model or Pipeline with the booster inside it.

    That booster's trees expect the features that its own transformers made. So these
    are frozen, and take the place of the transformers in `estimator`. The keep rates
    that an undercal model's formula undoes are returned too.
    """
    name = adapter_for(final_step(estimator)).resume_argument
    key = name and key_for(estimator, name)
    if not key or params.get(key) is None:
        return params, None
    earlier, fitted, beta = params[key], list[Estimator](), None
    while True:
        if is_undercal(earlier):
            own = earlier._model["folds"][0]["correction"]
            beta = own if beta is None else own * beta
            earlier = _only_booster(earlier, key)
        elif link := output_link(earlier):
            earlier = link.part
            fitted += [step for _, step in link.transformers]
        else:
            break
    if fitted:
        _freeze_transformers(estimator, fitted, key)
    return params | {key: earlier}, beta


def _only_booster(model: Estimator, key: str) -> Estimator:
    first, *others = model._model["folds"]
    if others or len(first["members"]) > 1 or first["guide"]:
        raise ValueError(
            f"{key} is a model with several members or a pilot, so it has no one "
            "booster to continue. Fit it with correct_in='fit' and n_estimators=1, and "
            "if it is calibrated, with ensemble=False."
        )
    return model.estimator_


def _freeze_transformers(
    pipeline: Estimator, fitted: list[Estimator], key: str
) -> None:
    link = output_link(pipeline) if isinstance(pipeline, Pipeline) else None
    if link is None or len(link.transformers) != len(fitted):
        raise ValueError(
            f"{key} has {len(fitted)} transformers in front of its booster. To "
            "continue it, the estimator must be one Pipeline with the same steps."
        )
    for (name, _), step in zip(link.transformers, fitted, strict=True):
        is_frozen = isinstance(step, FrozenEstimator)
        pipeline.set_params(**{name: step if is_frozen else FrozenEstimator(step)})


def check_transformers(
    estimator: Estimator, earlier: object, X: Table, y: Table, fitted: list[Estimator]
) -> None:
    """Refuse earlier trees that depend on the rows which the transformers saw.

    Today's sample gives them other features than they were trained on.
    """
    if all(isinstance(step, FrozenEstimator) for step in fitted):
        return
    adapter = adapter_for(final_step(estimator))
    half = np.arange(0, count_rows(X) or 0, 2)
    X, y = take_rows(X, half), take_rows(y, half)
    with Attempt():  # an error here shows too that the features differ
        refitted, _ = fit_transformers(argument_path(estimator), X, y, {})
        first, second = (
            call(adapter.earlier_scores, earlier, apply_transformers(steps, X)).ravel()
            for steps in (fitted, refitted)
        )
        if np.var(first - second) <= 2 * (1 - _SAME_FEATURES) * np.var(first):
            return
    raise ValueError(
        "The Pipeline's transformers are fitted anew on each sample, so the trees of "
        f"{adapter.resume_argument} get other features than they were trained on, such "
        "as other category codes. Pass the whole earlier model or Pipeline as "
        f"{adapter.resume_argument}; its transformers are then reused."
    )


def measure_shift(
    logs: Floats, codes: Ints, weights: Floats
) -> tuple[Floats, list[str]]:
    """Return what to add to an earlier model's log-odds, for them to suit these rows.

    It is zero unless the model's predicted number of events is clearly wrong, as it is
    if the model was trained at another keep rate.
    """
    intercepts = fit_intercepts(logs, codes, weights)
    gap, n_events = np.ptp(intercepts), np.bincount(codes).min()
    error = 1 / np.sqrt(n_events)
    if gap <= max(_TOLERATED_GAP, _STANDARD_ERRORS * error):
        return 0 * intercepts, []
    return intercepts, [
        f"The earlier model's odds were off by a factor of {np.exp(gap):.2g} on these "
        "rows, so its intercept was moved to match."
    ]


def join_trees(
    adapter: Adapter, earlier: object, X: Table, transformers: list[Estimator]
) -> None:
    """Put the earlier model's trees in front of the new ones, and verify the result."""
    X = apply_transformers(transformers, some_rows(X, _ROWS_COMPARED))
    apart = as_logs(adapter.raw_scores(X)) + as_logs(adapter.earlier_scores(earlier, X))
    adapter.prepend(earlier)
    if not np.allclose(as_logs(adapter.raw_scores(X)), apart, atol=1e-3):
        raise ValueError(
            f"The trees of {adapter.resume_argument} score these rows differently once "
            "they are joined to the new ones. Give X the same columns, and the same "
            "categories in the same order, as the earlier model had."
        )
