"""Read the coefficients of a model whose base is linear."""

import numpy as np

from .._data.types import Floats
from .._wrapped.adapters import adapter_for
from .._wrapped.walk import output_model
from .model import Model, all_members, first_member, first_predictor


def has_linear_log_odds(model: Model) -> bool:
    """Tell whether the terms give the log-odds, and not a score of another kind."""
    member = first_member(model)
    if member["margins"]:  # a calibrator has turned them into log-odds
        return len(member["rates"]) == 2 or not hasattr(
            member["estimator"], "dual_coef_"
        )
    adapter = adapter_for(output_model(member["estimator"]))
    return bool(member["log_odds"]) or adapter.is_logistic()


def linear_terms(model: Model) -> tuple[Floats, Floats]:
    """Return the coefficients and the intercepts, as means over the members.

    They include the correction, and the straight line of any calibrator.
    """
    if first_predictor(model)["guide"]:
        raise AttributeError(
            "coef_ and intercept_ would describe only what the base adds to the pilot. "
            "Set correct_in='fit' to get the coefficients of the whole model."
        )
    bases = [member["estimator"] for member in all_members(model)]
    coef = np.mean([base.coef_ for base in bases], axis=0)
    intercept = np.mean([getattr(base, "intercept_", np.nan) for base in bases], axis=0)
    if len(coef) != 1 and hasattr(bases[0], "dual_coef_"):  # one for each two classes
        return coef, intercept
    shift = np.mean([-np.log(fold["correction"]) for fold in model["folds"]], axis=0)
    is_binary, calibrator = len(shift) == 2, model["calibrator"]
    shift = np.diff(shift) if is_binary else shift
    if calibrator is None:
        return coef, intercept + shift
    added, slope, shift_slope = np.transpose(
        [each["coef"] for each in calibrator["curves"]]
    )
    if is_binary and calibrator["columns"] == [0]:  # the terms are those of class 1
        added = -added
    return coef * slope[:, None], added + slope * intercept + shift_slope * shift
