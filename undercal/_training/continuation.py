"""Continue boosting from an earlier model, which may have had another keep rate."""

from dataclasses import replace

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data import Arguments, Estimator, Floats, Ints, Table
from .._data.table import FAR_OFF
from .._model.plain import plain_copy, slope_and_shift
from .._numerics.logistic import fit_intercepts
from .._numerics.scores import STANDARD_ERRORS
from .._wrapped.adapter import Adapter, adapter_for
from .._wrapped.arguments import get_argument, key_for
from .._wrapped.calls import as_logs
from .._wrapped.transformers import hidden_transformers
from .._wrapped.wrappers import final_step, is_undercal, links, output_link


def unwrap_earlier_model(
    estimator: Estimator, params: Arguments
) -> tuple[Arguments, bool]:
    """Replace an earlier undercal model or Pipeline with the booster inside it.

    That booster's trees expect the features that its own transformers made. So these
    are frozen, and take the place of the transformers in `estimator`. The booster of
    an undercal model is put on the population's scale, as the second result says.
    """
    name = adapter_for(final_step(estimator)).resume_argument
    if (earlier := get_argument(estimator, params, name)) is None:
        return params, False
    key, fitted = key_for(estimator, name or "") or "", list[Estimator]()
    slope, shift, is_ours = 1.0, np.zeros(1), False
    while (link := output_link(earlier)) or is_undercal(earlier):
        if link:
            earlier, fitted = link.part, fitted + [k for _, k in link.transformers]
            continue
        model = earlier._model
        if model.members[1:] or model.predictor.guide:
            raise ValueError(
                f"{key} is a model with several members or a pilot, so it has no one "
                "booster to continue. Fit it with correct_in='fit' and n_estimators=1, "
                "and if it is calibrated, with ensemble=False."
            )
        own_slope, own_shift = slope_and_shift(model)
        if model.calibrator and not model.calibrator.is_straight:  # no booster holds it
            own_slope, own_shift = slope_and_shift(replace(model, calibrator=None))
        slope, shift = slope * own_slope, slope * own_shift + shift
        earlier, is_ours = earlier.estimator_, True
    if is_ours and adapter_for(earlier).is_logistic():
        earlier = plain_copy(earlier, slope, shift)
    steps = links(estimator)[-1].transformers if isinstance(estimator, Pipeline) else ()
    if fitted and len(steps) != len(fitted):
        raise ValueError(
            f"{key} has {len(fitted)} transformers in front of its booster. To "
            "continue it, the estimator must be one Pipeline with the same steps."
        )
    for (step, _), old in zip(steps, fitted, strict=False):
        is_frozen = isinstance(old, FrozenEstimator)
        estimator.set_params(**{step: old if is_frozen else FrozenEstimator(old)})
    if refitted := hidden_transformers(estimator):
        raise ValueError(
            f"{refitted[0]} is fitted anew on each sample, so the trees of {name} may "
            "get other features than they were trained on. Pass the whole earlier "
            f"model or Pipeline as {name}; its transformers are then reused."
        )
    return params | {key: earlier}, is_ours


def with_right_level(
    adapter: Adapter, earlier: object, X: Table, codes: Ints, weights: Floats
) -> tuple[object, str | None]:
    """Move an earlier model that predicts a clearly wrong number of these events.

    One that was trained at another keep rate does. New trees make up a small gap. The
    second result is a note for the report.
    """
    shift = fit_intercepts(as_logs(adapter.earlier_scores(earlier, X)), codes, weights)
    by_chance = STANDARD_ERRORS / np.sqrt(np.bincount(codes).min())
    if (gap := np.ptp(shift)) <= max(np.log(FAR_OFF), by_chance):
        return earlier, None
    return adapter.shift_earlier(earlier, adapter.to_scores(shift)), (
        f"The earlier model's odds were off by a factor of {np.exp(gap):.2g} on these "
        "rows, so its intercept was moved to match."
    )
