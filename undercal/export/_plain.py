"""Export a model as a plain copy of its base."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import Estimator
from .._model.plain import plain_copy
from .._warnings import warn
from .._wrapped.wrappers import is_undercal, output_model


def to_plain(model: Estimator) -> Estimator:
    """Return a fitted copy of the base that gives the model's probabilities by itself.

    The correction and a sigmoid calibration are folded into the coefficients of a
    linear model or a network, or into the trees of a gradient booster. A base of any
    other kind can be returned only if it was corrected in training. The copy is
    compared with the model on made-up rows before it is returned.

    Parameters
    ----------
    model : fitted UndersampledCalibratedClassifier or PriorCorrectedClassifier
        It is left unchanged. It may be the last step of a Pipeline, or inside a search.

    Returns
    -------
    plain : classifier
        Of the base's own class, and a Pipeline stays one; of a search, the best
        estimator. It loads where undercal is not installed. Its `predict` picks the
        most probable class, so apply any `threshold` to its probabilities.

    Raises
    ------
    ValueError
        If the result would not be exact. The message names the settings that work.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from undercal import UndersampledCalibratedClassifier
    >>> from undercal.export import to_plain
    >>> X, y = make_classification(5000, weights=[0.95], random_state=0)
    >>> model = UndersampledCalibratedClassifier(random_state=0).fit(X, y)
    >>> plain = to_plain(model)
    >>> type(plain).__name__
    'LogisticRegression'
    >>> np.allclose(plain.predict_proba(X), model.predict_proba(X))
    True
    """
    check_exportable(model, "to_plain")
    if output_model(model)._model.member.levels:
        warn(
            "XGBoost before version 3.4 confuses the levels of a pandas category whose "
            "names go beyond ASCII, and so will the plain model. Upgrade XGBoost, or "
            "train on levels with ASCII names."
        )
    return plain_copy(model, 1.0, np.zeros(len(model.classes_)))


def check_exportable(model: Estimator, function: str) -> None:
    """Refuse anything but a fitted undercal estimator, inside any wrappers."""
    check_is_fitted(model)
    if not is_undercal(output_model(model)):
        raise ValueError(
            f"{function} takes one of undercal's estimators, or a Pipeline or search "
            f"that ends in one; got {type(model).__name__}."
        )
