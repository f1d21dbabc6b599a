"""scikit-learn's own classifiers, and those that build on its base classes."""

from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.tree import DecisionTreeClassifier

from ..._data.types import Estimator, Floats
from ..adapter import PILOT_RATE, PILOT_TREES, Adapter, Convention

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)
_DEFAULT_TOL = 1e-4
_AUTO_STOPPING_ROWS = 10_000  # above this, early_stopping="auto" is on


class ScikitLearn(Adapter):
    conventions = (Convention("X_val", "y_val", "sample_weight_val", listed=False),)

    def is_logistic(self) -> bool:
        model, params = self.estimator, self.params
        predict_proba = getattr(type(model), "predict_proba", None)
        if not getattr(predict_proba, "__module__", "").startswith("sklearn."):
            return False
        if isinstance(model, LogisticRegression):
            # With more classes, one-against-rest models normalise in another way.
            one_against_rest = (
                params.get("multi_class") == "ovr" or params["solver"] == "liblinear"
            )
            if len(model.classes_) > 2:
                return not one_against_rest
            return params.get("multi_class") != "multinomial"  # this doubles the score
        if isinstance(model, SGDClassifier):
            return params["loss"] == "log_loss" and len(model.classes_) == 2
        return isinstance(model, LinearDiscriminantAnalysis)

    def rescale(self, slope: float, shift: Floats) -> None:
        model = self.estimator
        model.coef_ = model.coef_ * slope
        intercept = slope * model.intercept_ + shift
        model.intercept_ = intercept.astype(model.coef_.dtype)

    def small_pilot(self) -> Estimator | None:
        model = self.estimator
        if isinstance(model, HistGradientBoostingClassifier):
            return clone(model).set_params(
                max_iter=PILOT_TREES, learning_rate=PILOT_RATE, early_stopping=False
            )
        if isinstance(model, GradientBoostingClassifier):
            return clone(model).set_params(
                n_estimators=PILOT_TREES,
                learning_rate=PILOT_RATE,
                n_iter_no_change=None,
            )
        if isinstance(model, _FORESTS):
            return clone(model).set_params(
                n_estimators=PILOT_TREES, min_samples_leaf=10, oob_score=False
            )
        return None

    def schedule(self) -> tuple[str, str] | None:
        if isinstance(self.estimator, HistGradientBoostingClassifier):
            return "max_iter", "learning_rate"
        if isinstance(self.estimator, GradientBoostingClassifier):
            return "n_estimators", "learning_rate"
        return None

    def prepare(self, n_rows: int, has_validation: bool) -> None:
        if (
            isinstance(self.estimator, HistGradientBoostingClassifier)
            and self.estimator.early_stopping == "auto"
            and has_validation
            and n_rows > _AUTO_STOPPING_ROWS
        ):
            self.estimator.set_params(early_stopping=True)

    def prepare_for_weights(self, rare_share: float) -> None:
        # The gradient of the mean loss is of the order of that share from the start, so
        # the default would end the fit before it has learnt much.
        model = self.estimator
        if isinstance(model, LogisticRegression) and model.tol == _DEFAULT_TOL:
            model.set_params(tol=min(model.tol, float(rare_share) / 50))

    def balances_by_weight(self) -> bool:
        return isinstance(self.estimator, LogisticRegression)

    def suffers_from_weights(self) -> bool:
        # A leaf is grown until it is pure, whatever its rows weigh.
        return isinstance(self.estimator, (*_FORESTS, DecisionTreeClassifier))


ADAPTER = ScikitLearn
