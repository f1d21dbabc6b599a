"""scikit-learn's own classifiers, and those that build on its base classes."""

from collections.abc import Callable
from copy import copy
from itertools import islice

import numpy as np
from scipy.special import expit, softmax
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
from sklearn.utils.validation import validate_data

from .._compat import rescale_hist_boosting
from .._correction import to_logs
from .._data import Arguments, Estimator, Floats, Ints, Rng, Table
from .._data.containers import positions_of, typed_categories
from .._data.labels import FEW_ROWS, Labels
from .._data.numbers import is_count, is_number
from .adapter import Adapter, Convention, Family, Schedule, random_rows, read_schedule

_BOOSTERS = (HistGradientBoostingClassifier, GradientBoostingClassifier)
_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)
_FAMILIES: dict[Family, tuple[type, ...]] = {
    "linear": (LogisticRegression,),
    "parametric": (SGDClassifier, LinearSVC, LinearDiscriminantAnalysis, GaussianNB),
    "booster": _BOOSTERS,
    "forest": (*_FORESTS, DecisionTreeClassifier),
}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}
_AUTO_STOPPING_ROWS = 10_000  # above this, HistGradientBoosting stops early by default


class ScikitLearn(Adapter):
    conventions = (Convention("X_val", "y_val", "sample_weight_val", listed=False),)
    # A float in these is a share of the rows, and stays as it is. The last two are of
    # transformers, which see only the sample if they are inside a vote or a search.
    scaled = """min_samples_leaf min_samples_split max_samples validation_fraction
        min_df min_frequency"""
    pinned = "early_stopping"
    penalties = "l2_regularization"
    # The first two are in units of impurity, which is tiny where events are rare.
    need_all_rows = "ccp_alpha min_impurity_decrease min_weight_fraction_leaf"

    @property
    def family(self) -> Family:
        model = self.estimator
        found = (each for each, kinds in _FAMILIES.items() if isinstance(model, kinds))
        return next(found, "other")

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
        is_softmax = n_classes == 2 or self.family == "linear"
        return (
            is_booster or (self.steps_by_weight() and is_softmax)
        ) and self.is_logistic()

    def steps_by_weight(self) -> bool:
        # These two solvers choose their step as if every weight were 1.
        is_sag = self.params.get("solver") in ("sag", "saga")
        return is_sag or isinstance(self.estimator, SGDClassifier)

    def n_stochastic_coefficients(self) -> int:
        fitted = vars(self.estimator)  # t_ counts the updates of such a model
        return fitted["coef_"].size if fitted.keys() >= {"t_", "coef_"} else 0

    def raw_scores(self, X: Table) -> Floats | None:
        model = self.estimator
        if not isinstance(model, MLPClassifier):
            return super().raw_scores(X)
        values = validate_data(model, X, accept_sparse="csr", reset=False)
        for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
            values = _ACTIVATIONS[model.activation](values @ weights + bias)
        return values @ model.coefs_[-1] + model.intercepts_[-1]

    def rescale(self, slope: float, shift: Floats) -> None:
        model = self.estimator
        if isinstance(model, HistGradientBoostingClassifier):
            rescale_hist_boosting(model, slope, shift)
        elif isinstance(model, GradientBoostingClassifier):
            for tree in model.estimators_.ravel():
                tree.tree_.value[:] *= slope
            start = slope * np.log(model.init_.class_prior_)
            start[-len(shift) :] += shift
            model.init_.class_prior_ = softmax(start)
        elif isinstance(model, MLPClassifier):
            model.coefs_[-1] = model.coefs_[-1] * slope
            bias = slope * model.intercepts_[-1] + shift
            model.intercepts_[-1] = bias.astype(model.coefs_[-1].dtype)
        else:
            model.coef_ = model.coef_ * slope
            intercept = slope * model.intercept_ + shift
            model.intercept_ = intercept.astype(model.coef_.dtype)

    def overhead_rows(self) -> int:
        if isinstance(self.estimator, MLPClassifier):
            return 150_000  # on fewer rows, a network takes more epochs to converge
        if isinstance(self.estimator, HistGradientBoostingClassifier):
            return 4000 + 1000 * self.count_leaves()
        return super().overhead_rows()

    def has_leaf_penalty(self) -> bool:
        return self.params.get("l2_regularization", 0) > 0

    def quiet_settings(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        quiet = {"verbose": 0} if self.params.get("verbose") else {}
        return quiet, super().quiet_settings(arguments)[1]

    def schedule(self) -> Schedule | None:
        if not isinstance(self.estimator, _BOOSTERS):
            return None
        return read_schedule(self.params, (self._rounds_name, "learning_rate"))

    def has_first_rounds(self) -> bool:
        return isinstance(self.estimator, _BOOSTERS)

    def n_independent_trees(self) -> int:
        n_trees = self.params.get("n_estimators")
        is_forest = type(self.estimator) in _FORESTS
        return n_trees if is_forest and is_count(n_trees, 1) else 0

    def scores_of_trees(self, X: Table, trees: range) -> Floats:
        if self.family == "booster":
            *_, last = islice(self.estimator.staged_decision_function(X), trees.stop)
            return last
        part = copy(self.estimator).set_params(n_estimators=len(trees), verbose=0)
        part.estimators_ = part.estimators_[trees.start : trees.stop]
        return to_logs(part.predict_proba(X))

    def stops_early(self, arguments: Arguments) -> bool:
        if isinstance(self.estimator, GradientBoostingClassifier):
            return bool(self.params["n_iter_no_change"] or "monitor" in arguments)
        return self.params.get("early_stopping") is True or "X_val" in arguments

    def settings_for_any_rounds(self, counts: Ints, arguments: Arguments) -> Arguments:
        would_stop = self.params.get("early_stopping") is True
        would_stop |= bool(self._early_stopping(counts))
        return {"early_stopping": False} if would_stop else {}

    def with_rounds(self, n_rounds: int) -> Estimator:
        return self.estimator.set_params(
            warm_start=True, **{self._rounds_name: n_rounds}
        )

    @property
    def _rounds_name(self) -> str:
        return "max_iter" if "max_iter" in self.params else "n_estimators"

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        named = self.params.get("categorical_features")
        if named is None or self.family != "booster":
            return []
        if isinstance(named, str):
            return typed_categories(X)
        is_mask = np.asarray(named).dtype == bool
        return positions_of(X, np.flatnonzero(named) if is_mask else named)

    def penalties_without(self, weight: float) -> Arguments:
        inverse = self.params.get("C")  # of the penalty, in linear models and SVMs
        if is_number(inverse) and inverse < 1:
            return {"C": min(inverse * weight, 1)}
        return super().penalties_without(weight)

    def needed_settings(self, labels: Labels, validates: bool) -> Arguments:
        # Whoever raises max_iter relies on early stopping to end the fit.
        if is_count(self.params.get("max_iter"), 101) and not validates:
            return self.defaults_for(labels.counts, {})
        return self._early_stopping(labels.counts) if validates else {}

    def defaults_for(self, counts: Ints, arguments: Arguments) -> Arguments:
        # It holds out a tenth of the events, which must not be too few.
        return self._early_stopping(counts) if counts.min() >= FEW_ROWS else {}

    def _early_stopping(self, counts: Ints) -> Arguments:
        is_on = self.params.get("early_stopping") == "auto"
        is_on &= counts.sum() > _AUTO_STOPPING_ROWS
        return {"early_stopping": True} if is_on else {}

    def made_up_rows(self, n_rows: int, rng: Rng) -> Table:
        rows = random_rows(n_rows, self.estimator.n_features_in_, rng)
        categorical = getattr(self.estimator, "is_categorical_", None)
        if categorical is None:
            return rows
        return np.where(categorical, np.nan, rows).astype(object)  # levels may be text


ADAPTER = ScikitLearn
