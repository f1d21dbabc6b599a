"""scikit-learn's own classifiers, and those that build on its base classes."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from ..._compat import rescale_hist_boosting
from ..._data.levels import positions_of, typed_categories
from ..._data.rows import as_indexable, some_rows
from ..._data.types import Arguments, Estimator, Floats, Ints, Table
from ..adapter import (
    Adapter,
    Convention,
    Family,
    Schedule,
    count_leaves,
    random_rows,
    read_schedule,
)
from ..settings import SCIKIT_LEARN

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)
_BOOSTERS = (HistGradientBoostingClassifier, GradientBoostingClassifier)
_PARAMETRIC = (SGDClassifier, LinearSVC, LinearDiscriminantAnalysis, GaussianNB)
_FAMILIES = {
    Family.LINEAR: (LogisticRegression,),
    Family.PARAMETRIC: _PARAMETRIC,
    Family.BOOSTER: _BOOSTERS,
    Family.FOREST: (*_FORESTS, DecisionTreeClassifier),
}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}
_DEFAULT_TOL = 1e-4  # of LogisticRegression
_DEFAULT_ROUNDS = 100  # of HistGradientBoosting
_AUTO_STOPPING_ROWS = 10_000  # above this, early_stopping="auto" is on
_EVENTS_TO_STOP = 40  # with fewer, a tenth of them is too few to stop early on


class ScikitLearn(Adapter):
    conventions = (Convention("X_val", "y_val", "sample_weight_val", listed=False),)
    settings = SCIKIT_LEARN

    @property
    def family(self) -> Family:
        model = self.estimator
        found = (each for each, kinds in _FAMILIES.items() if isinstance(model, kinds))
        return next(found, Family.OTHER)

    def is_logistic(self) -> bool:
        model, params = self.estimator, self.params
        predict_proba = getattr(type(model), "predict_proba", None)
        if not getattr(predict_proba, "__module__", "").startswith("sklearn."):
            return False
        is_binary = len(getattr(model, "classes_", ())) <= 2
        if isinstance(model, LogisticRegression):
            scheme = params.get("multi_class")
            if is_binary:
                return scheme != "multinomial"  # this doubles the score
            # With more classes, one-against-rest models normalise in another way.
            return scheme != "ovr" and params["solver"] != "liblinear"
        if isinstance(model, SGDClassifier):
            return params["loss"] == "log_loss" and is_binary
        if isinstance(model, GradientBoostingClassifier):
            return params["loss"] == "log_loss" and params["init"] is None
        others = LinearDiscriminantAnalysis, HistGradientBoostingClassifier
        return isinstance(model, (*others, MLPClassifier))

    def is_shifted_after_training(self, n_classes: int) -> bool:
        # Without a penalty on leaves, a booster overshoots where events weigh little.
        is_booster = isinstance(self.estimator, _BOOSTERS)
        is_softmax = n_classes == 2 or self.family is Family.LINEAR
        return (
            is_booster or (self.steps_by_weight() and is_softmax)
        ) and self.is_logistic()

    def steps_by_weight(self) -> bool:
        # These two solvers choose their step as if every weight were 1.
        is_sag = self.params.get("solver") in ("sag", "saga")
        return is_sag or isinstance(self.estimator, SGDClassifier)

    def raw_scores(self, X: Table) -> Floats | None:
        model = self.estimator
        if not isinstance(model, MLPClassifier):
            return super().raw_scores(X)
        model.predict_proba(some_rows(as_indexable(X), 1))  # it checks the columns
        values = check_array(X, accept_sparse="csr")
        for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
            values = _ACTIVATIONS[model.activation](values @ weights + bias)
        return values @ model.coefs_[-1] + model.intercepts_[-1]

    def rescale(self, slope: float, shift: Floats) -> None:
        model = self.estimator
        if isinstance(model, HistGradientBoostingClassifier):
            rescale_hist_boosting(model, slope, shift)
        elif isinstance(model, GradientBoostingClassifier):
            _rescale_gradient_boosting(model, slope, shift)
        elif isinstance(model, MLPClassifier):
            model.coefs_[-1] = model.coefs_[-1] * slope
            bias = slope * model.intercepts_[-1] + shift
            model.intercepts_[-1] = bias.astype(model.coefs_[-1].dtype)
        else:
            model.coef_ = model.coef_ * slope
            intercept = slope * model.intercept_ + shift
            model.intercept_ = intercept.astype(model.coef_.dtype)

    def count_leaves(self) -> int:
        params = self.params
        return count_leaves(params.get("max_leaf_nodes"), params.get("max_depth"))

    def overhead_rows(self, levels: list[Ints]) -> int:
        if isinstance(self.estimator, MLPClassifier):
            return 150_000  # on fewer rows, a network takes more epochs to converge
        if isinstance(self.estimator, HistGradientBoostingClassifier):
            return 4000 + 1000 * self.count_leaves()
        return super().overhead_rows(levels)

    def has_leaf_penalty(self) -> bool:
        return self.params.get("l2_regularization", 0) > 0

    def for_trials(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        quiet = {"verbose": 0} if self.params.get("verbose") else {}
        return quiet, super().for_trials(arguments)[1]

    def shortened(self, n_trees: int, rate: float, leaf_rows: int) -> Estimator | None:
        model = self.estimator
        if isinstance(model, HistGradientBoostingClassifier):
            return clone(model).set_params(
                max_iter=n_trees, learning_rate=rate, early_stopping=False
            )
        if isinstance(model, GradientBoostingClassifier):
            return clone(model).set_params(
                n_estimators=n_trees, learning_rate=rate, n_iter_no_change=None
            )
        if isinstance(model, _FORESTS):
            return clone(model).set_params(
                n_estimators=n_trees, min_samples_leaf=leaf_rows // 2, oob_score=False
            )
        return None

    def schedule(self) -> Schedule | None:
        if not isinstance(self.estimator, _BOOSTERS):
            return None
        rounds = "max_iter" if "max_iter" in self.params else "n_estimators"
        return read_schedule(self.params, (rounds, "learning_rate"))

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        named = self.params.get("categorical_features")
        if named is None or self.family is not Family.BOOSTER:
            return []
        if isinstance(named, str):
            return typed_categories(X)
        is_mask = np.asarray(named).dtype == bool
        return positions_of(X, np.flatnonzero(named) if is_mask else named)

    def start_from(self, fitted: Estimator) -> None:
        model = self.estimator
        if "warm_start" in self.params:
            model.set_params(warm_start=True)
            model.coef_ = fitted.coef_.copy()
            model.intercept_ = fitted.intercept_.copy()

    def automatic_settings(self, n_rows: int, is_needed: bool) -> Arguments:
        model = self.estimator
        if (
            isinstance(model, HistGradientBoostingClassifier)
            and model.early_stopping == "auto"
            and n_rows > _AUTO_STOPPING_ROWS
            # Whoever raises max_iter relies on early stopping to end the fit.
            and (is_needed or model.max_iter > _DEFAULT_ROUNDS)
        ):
            return {"early_stopping": True}
        return {}

    def pinned_settings(self, counts: Ints, arguments: Arguments) -> Arguments:
        if counts.min() < _EVENTS_TO_STOP:
            return {}
        return self.automatic_settings(int(counts.sum()), is_needed=True)

    def prepare_for_weights(self, rare_share: float) -> None:
        # The gradient of the mean loss is of the order of that share from the start, so
        # the default would end the fit before it has learnt much.
        model = self.estimator
        if self.family is not Family.LINEAR or model.solver in ("sag", "saga"):
            return  # these two stop by the relative change in the coefficients
        if model.tol == _DEFAULT_TOL:
            model.set_params(tol=min(model.tol, float(rare_share) / 50))

    def tied_to_class_mix(self, rare_share: float) -> Iterator[str]:
        if self.params.get("n_neighbors"):
            yield "n_neighbors"

    def balances_by_weight(self) -> bool:
        return isinstance(self.estimator, LogisticRegression)

    def made_up_rows(self, n_rows: int, rng: np.random.Generator) -> Table:
        rows = random_rows(n_rows, self.estimator.n_features_in_, rng)
        categorical = getattr(self.estimator, "is_categorical_", None)
        if categorical is None:
            return rows
        return np.where(categorical, np.nan, rows).astype(object)  # levels may be text


def _rescale_gradient_boosting(model: Estimator, slope: float, shift: Floats) -> None:
    """Rescale the leaves, and the class shares that boosting starts from."""
    for tree in model.estimators_.ravel():
        tree.tree_.value[:] *= slope
    added = shift if len(shift) > 1 else np.r_[0, shift]
    start = softmax(slope * np.log(model.init_.class_prior_) + added)
    model.init_.class_prior_ = start


ADAPTER = ScikitLearn
