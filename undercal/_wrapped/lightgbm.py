"""LightGBM. Its models are edited in their text format."""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._data import Arguments, Floats, Table
from .._data.containers import library_of, positions_of, typed_categories
from .._data.table import Data
from .adapter import (
    FEWEST_IN_A_LEAF,
    Adapter,
    Convention,
    Family,
    IsDone,
    Schedule,
    read_schedule,
)

# The other names under which LightGBM takes a setting that is read here.
_ALIASES = {
    "objective": "app loss application objective_type",
    "boosting": "boost boosting_type",
    "num_iterations": "n_iter nrounds max_iter num_tree num_round num_trees "
    "num_rounds num_iteration num_boost_round",
    "early_stopping_round": "early_stopping early_stopping_rounds n_iter_no_change",
    "lambda_l2": "lambda l2_regularization reg_lambda",
    "lambda_l1": "l1_regularization reg_alpha",
    "min_sum_hessian_in_leaf": "min_hessian min_sum_hessian min_sum_hessian_per_leaf "
    "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "categorical_feature": "cat_column cat_feature categorical_column "
    "categorical_features",
    "max_delta_step": "max_leaf_output max_tree_output",
    "min_data_in_leaf": "min_data min_data_per_leaf min_samples_leaf min_child_samples",
}
# The settings that are added to sums of weights, or compared with them; and defaults.
_IN_WEIGHTS = {"cat_smooth": 10, "cat_l2": 10} | dict.fromkeys(
    [
        *("lambda_l1", "lambda_l2", "linear_lambda", "cegb_penalty_feature_coupled"),
        *("min_gain_to_split", "min_sum_hessian_in_leaf"),
    ],
    0,
)
_MULTICLASS = ("multiclass", "softmax")
_SHIFTED = ("leaf_value", "internal_value", "leaf_const")
_VALUES = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.M)


class LightGBM(Adapter):
    conventions = (
        Convention("eval_set", None, "eval_sample_weight", "eval_init_score"),
        Convention("eval_X", "eval_y", "eval_sample_weight", "eval_init_score"),
    )
    # `cat_smooth` counts rows, but is added to weights too; see `in_sample_units`.
    scaled = (
        "min_data_in_leaf min_data_per_group min_data_in_bin path_smooth cat_smooth"
    )
    # Each is a cost for every row of a leaf, and is compared with a gain in the loss.
    need_all_rows = "cegb_penalty_split cegb_penalty_feature_lazy"
    penalties = "lambda_l1 lambda_l2 min_sum_hessian_in_leaf min_gain_to_split"
    offset_argument = "init_score"
    resume_argument = "init_model"
    drops_rare_levels = True

    @property
    def family(self) -> Family:
        is_forest = self.setting("boosting")[1] in ("rf", "random_forest")
        return "forest" if is_forest else "booster"

    def is_logistic(self) -> bool:
        return (
            self.setting("objective")[1] in (None, "binary", *_MULTICLASS)
            and float(self.params.get("sigmoid", 1)) == 1
            and self.family == "booster"
        )

    def has_score_per_class(self) -> bool:
        return self.setting("objective")[1] in _MULTICLASS

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, raw_score=True)

    def rescale(self, slope: float, shift: Floats) -> None:
        _rescale(self.estimator.booster_, slope, shift)

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        booster = deepcopy(_as_booster(earlier))
        _rescale(booster, 1.0, shift)
        return booster

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        return _as_booster(earlier).predict(X, raw_score=True)

    def check_continued(self, earlier: object, X: Table) -> None:
        # LightGBM gives the earlier trees today's category codes, without a word.
        old, new = _as_booster(earlier), self.estimator.booster_
        rounds = (
            old.best_iteration if old.best_iteration > 0 else old.current_iteration()
        )
        found = new.predict(X, raw_score=True, num_iteration=rounds)
        if not np.allclose(found, self.earlier_scores(old, X), atol=1e-3):
            raise ValueError(
                "The trees of init_model score these rows differently once they are "
                "joined to the new ones. Give X the same columns, and the same "
                "categories in the same order, as the earlier model had."
            )

    def has_leaf_penalty(self) -> bool:
        names = "lambda_l2", "min_sum_hessian_in_leaf", "max_delta_step"
        guards = (self.setting(name)[1] for name in names)
        return any(float(guard or 0) >= 0.1 for guard in guards)

    def quiet_settings(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        stopping = deepcopy(_stopping_callbacks(arguments))
        for callback in stopping:
            callback.verbose = False
        verbosity = "verbosity" if "verbosity" in self.params else "verbose"
        kept = [*stopping, *self.schedule_callbacks(arguments)]
        return {verbosity: -1}, {"callbacks": kept or None}

    def schedule_callbacks(self, arguments: Arguments) -> list[object]:
        given = arguments.get("callbacks") or ()
        return [each for each in given if getattr(each, "before_iteration", False)]

    def schedule(self) -> Schedule | None:
        # The rounds under any other name take precedence over n_estimators.
        names = self.setting("num_iterations")[0] or "n_estimators", "learning_rate"
        return None if self.family == "forest" else read_schedule(self.params, names)

    def has_first_rounds(self) -> bool:
        return self.setting("boosting")[1] in (None, "gbdt", "goss")

    def scores_of_trees(self, X: Table, trees: range) -> Floats:
        return self.estimator.predict(X, raw_score=True, num_iteration=trees.stop)

    def stops_early(self, arguments: Arguments) -> bool:
        is_set = self.setting("early_stopping_round")[1]
        return bool(is_set or _stopping_callbacks(arguments))

    def fit_in_stages(
        self, fit: Callable[..., object], X: Table, stages: list[int], is_done: IsDone
    ) -> Any:
        from lightgbm import EarlyStopException

        if not library_of(X):  # as the classifier's own predict does
            X = check_array(X, accept_sparse=True, ensure_all_finite=False)
        n_scored, scores = 0, 0.0

        def look(env: Any) -> None:
            nonlocal n_scored, scores
            if (n_rounds := env.iteration + 1) in stages:
                # A prediction sets the number of threads for the later rounds too.
                threads = {"num_threads": env.params["num_threads"]}
                new = env.model.predict(
                    X, n_scored, n_rounds - n_scored, True, **threads
                )
                n_scored, scores = n_rounds, scores + new
                if is_done(n_rounds, scores):
                    raise EarlyStopException(env.iteration, [])

        fit(self.estimator, callbacks=[look])
        return self.estimator

    def row_limits(self) -> dict[str, int]:
        name, leaf = self.setting("min_data_in_leaf")
        group = self.params.get("min_data_per_group") or 100
        return ({name: leaf} if name else {}) | {"min_data_per_group": group}

    def scaled_settings(self, share: float, smallest: int) -> Arguments:
        scaled = super().scaled_settings(share, smallest)
        if smoothing := self.params.get("path_smooth"):
            scaled["path_smooth"] = float(smoothing) * share
        # The default of 3 matters only where a level with few rows needs its own bin.
        if in_bin := self.params.get("min_data_in_bin", 3 * (smallest == 1)):
            scaled["min_data_in_bin"] = max(round(in_bin * share), 1)
        return scaled

    def smaller_limits(
        self, n_rows: int, share: float, large: float, has_levels: bool
    ) -> Arguments:
        scaled = super().smaller_limits(n_rows, share, large, has_levels)
        # It also ignores every level that has fewer rows than cat_smooth.
        smoothing = float(self.params.get("cat_smooth", _IN_WEIGHTS["cat_smooth"]))
        if scaled and has_levels and smoothing > FEWEST_IN_A_LEAF:
            scaled["cat_smooth"] = max(smoothing * share, FEWEST_IN_A_LEAF)
        return scaled

    def in_sample_units(self, share: float, smallest: int) -> tuple[Arguments, float]:
        # A level with fewer rows than cat_smooth is ignored, and cat_smooth is also
        # added to sums of weights. No one value serves both, unless they count alike.
        given = {name: n for name, n in _IN_WEIGHTS.items() if n}
        given |= {name: n for name, n in map(self.setting, _IN_WEIGHTS) if name}
        # Levels with fewer than `smallest` rows of the sample would only fit noise.
        unit = max(share, smallest / max(float(given["cat_smooth"]), smallest))
        if unit == 1:
            return {}, 1.0
        return {name: np.multiply(n, unit).tolist() for name, n in given.items()}, unit

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        named = arguments.get("categorical_feature", "auto")
        if not isinstance(named, str):
            return positions_of(X, named)
        if typed := typed_categories(X):  # these override the constructor's list
            return typed
        named = self.setting("categorical_feature")[1]
        if isinstance(named, str):  # such as "0,2" or "name:shop,item"
            parts = named.removeprefix("name:").split(",")
            named = [int(part) if part.isdigit() else part for part in parts]
        return [] if named is None else positions_of(X, np.ravel(named).tolist())

    def validation_arguments(
        self, convention: Convention, sets: list[Data], arguments: Arguments
    ) -> Arguments:
        import lightgbm

        changed = super().validation_arguments(convention, sets, arguments)
        # This version encodes the labels in y and eval_set, but not those in eval_y.
        if convention.labels and lightgbm.__version__ == "4.7.0":
            codes = tuple(each.codes.astype(np.int32) for each in sets)
            several = isinstance(arguments["eval_X"], tuple)
            changed["eval_y"] = codes if several else codes[0]
        return changed

    def input_names(self) -> object:
        booster = self.estimator.booster_
        return booster.feature_name(), booster.pandas_categorical

    def onnx_obstacle(self) -> str | None:
        for name in ("zero_as_missing", "linear_tree", "linear_trees"):
            if str(self.params.get(name)).lower() in ("true", "+"):
                return f"{name}=True"
        if self.family == "forest":  # it adds the trees up, and does not average them
            return "boosting_type='rf'"
        return "sigmoid" if float(self.params.get("sigmoid", 1)) != 1 else None

    def onnx_converter(self) -> object:
        from onnxmltools.convert.lightgbm.operator_converters import LightGbm

        return LightGbm.convert_lightgbm

    def setting(self, name: str) -> tuple[str, Any]:
        # LightGBM prefers the main name, and after it the shortest.
        aliases = sorted(_ALIASES.get(name, "").split(), key=lambda a: (len(a), a))
        given = (each for each in (name, *aliases) if self.params.get(each) is not None)
        found = next(given, "")
        return found, self.params.get(found)


def _stopping_callbacks(arguments: Arguments) -> list[Any]:
    given = arguments.get("callbacks") or ()
    return [each for each in given if hasattr(each, "stopping_rounds")]


def _as_booster(model: Any) -> Any:
    import lightgbm

    if isinstance(model, lightgbm.LGBMModel):
        return model.booster_
    if isinstance(model, lightgbm.Booster):
        return model
    return lightgbm.Booster(model_file=model)


def _rescale(booster: Any, slope: float, shift: Floats) -> None:
    body, tail = booster.model_to_string(num_iteration=-1).split("end of trees", 1)
    head, *trees = re.split(r"\nTree=\d+\n", body)
    for index in range(len(shift) if slope == 1 else len(trees)):
        # The first tree of each class takes the shift.
        added = shift[index] if index < len(shift) else 0.0
        trees[index] = _rescale_tree(trees[index], slope, added)
    texts = [f"Tree={index}\n{tree}\n" for index, tree in enumerate(trees)]
    sizes = " ".join(str(len(text)) for text in texts)
    head = re.sub(r"tree_sizes=.*", f"tree_sizes={sizes}", head)
    booster.model_from_string(f"{head}\n{''.join(texts)}end of trees{tail}")


def _rescale_tree(tree: str, slope: float, shift: float) -> str:
    def rewrite(match: re.Match[str]) -> str:
        added = shift if match[1] in _SHIFTED else 0.0
        values = (repr(float(slope * float(old) + added)) for old in match[2].split())
        return f"{match[1]}={' '.join(values)}"

    return _VALUES.sub(rewrite, tree)


ADAPTER = LightGBM
