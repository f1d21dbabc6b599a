"""Follow the corrections that undercal estimators make inside one another."""

from ..._data.types import Estimator, Floats
from ..._fitted.model import Model, first_member
from ..._wrapped.walk import is_undercal, output_model, scoring_parts


def is_prior_correction(estimator: Estimator) -> bool:
    """Tell whether `estimator` is a `PriorCorrectedClassifier`."""
    return is_undercal(estimator) and hasattr(estimator, "prevalence")


def inner_rates(model: Model) -> Floats | None:
    """Return the rates that the members undo by themselves, and that still apply."""
    inner = output_model(first_member(model)["estimator"])
    if model["calibrator"] is None and is_prior_correction(inner):
        return inner.class_beta_
    return None


def corrected_prior(base: Estimator) -> Floats | None:
    """Return the class shares that a fitted base is corrected to already, if any."""
    model = output_model(base)
    if not is_prior_correction(model):
        _refuse_hidden_correction(base, "estimator")
    return getattr(model, "class_prior_", None) if is_undercal(model) else None


def _refuse_hidden_correction(base: Estimator, root: str) -> None:
    for path, part in scoring_parts(base, root):
        if is_prior_correction(part):
            raise ValueError(
                f"{path} is a PriorCorrectedClassifier inside an ensemble or a "
                "sampling estimator, so the class shares that the base predicts are "
                "unknown. Take it out, and make the whole correction in the outer one."
            )
        if (
            is_undercal(part)
            and part.estimator is not None
            and part.calibration in (None, "auto")
        ):
            _refuse_hidden_correction(part.estimator, f"{path}__estimator")
