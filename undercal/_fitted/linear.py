"""Read the coefficients of a model whose base is linear."""

import numpy as np

from .._data.types import Floats
from .model import Model, all_members, first_predictor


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
