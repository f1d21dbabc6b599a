"""LightGBM. Its models are edited in their text format."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from ..._data.levels import positions_of, typed_categories
from ..._data.types import Arguments, Classes, Estimator, Floats, Ints, Table
from ..adapter import (
    Adapter,
    Balance,
    Convention,
    Family,
    Schedule,
    ValidationSet,
    active_constraints,
    count_leaves,
    not_convertible,
    read_schedule,
    register_classifier,
)
from ..settings import LIGHTGBM

# The other names under which LightGBM takes a setting that is read here.
_ALIASES = {
    "objective": "app loss application objective_type",
    "boosting": "boost boosting_type",
    "bagging_freq": "subsample_freq",
    "pos_bagging_fraction": "pos_bagging pos_sub_row pos_subsample",
    "neg_bagging_fraction": "neg_bagging neg_sub_row neg_subsample",
    "is_unbalance": "unbalance unbalanced_sets",
    "monotone_constraints": "mc monotonic_cst monotone_constraint",
    "num_iterations": "n_iter nrounds max_iter num_tree num_round num_trees "
    "num_rounds num_iteration num_boost_round",
    "learning_rate": "eta shrinkage_rate",
    "early_stopping_round": "early_stopping n_iter_no_change early_stopping_rounds",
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
_GUARD = 0.1  # a penalty or limit of at least this size bounds the step of a leaf
_MULTICLASS = ("multiclass", "softmax")
_SHIFTED = ("leaf_value", "internal_value", "leaf_const")
_VALUES = re.compile(r"^(leaf_value|internal_value|leaf_const|leaf_coeff)=(.*)$", re.M)


class LightGBM(Adapter):
    conventions = (
        Convention("eval_set", None, "eval_sample_weight", "eval_init_score"),
        Convention("eval_X", "eval_y", "eval_sample_weight", "eval_init_score"),
    )
    settings = LIGHTGBM
    offset_argument = "init_score"
    resume_argument = "init_model"
    lists_levels = True
    stopping_arguments = ("callbacks", "eval_names", "eval_metric", "eval_class_weight")

    @property
    def family(self) -> Family:
        is_forest = self.setting("boosting")[1] in ("rf", "random_forest")
        return Family.FOREST if is_forest else Family.BOOSTER

    def is_logistic(self) -> bool:
        return (
            self.setting("objective")[1] in (None, "binary", *_MULTICLASS)
            and float(self.params.get("sigmoid", 1)) == 1
            and self.family is Family.BOOSTER
        )

    def has_score_per_class(self) -> bool:
        return self.setting("objective")[1] in _MULTICLASS

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, raw_score=True)

    def rescale(self, slope: float, shift: Floats) -> None:
        booster = self.estimator.booster_
        head, trees, tail = _split(booster)
        # The first tree of each class takes the shift.
        for index in range(len(shift) if slope == 1 else len(trees)):
            added = shift[index] if index < len(shift) else 0.0
            trees[index] = _rescale_tree(trees[index], slope, added)
        _load(booster, head, trees, tail)

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        return _as_booster(earlier).predict(X, raw_score=True)

    def prepend(self, earlier: object) -> None:
        booster = self.estimator.booster_
        head, trees, tail = _split(booster)
        old = _split(_as_booster(earlier), rounds=None)[1]
        _load(booster, head, old + trees, tail)
        if booster.best_iteration > 0:
            booster.best_iteration += len(old) // booster.num_model_per_iteration()
            self.estimator._best_iteration = booster.best_iteration

    def has_leaf_penalty(self) -> bool:
        names = "lambda_l2", "min_sum_hessian_in_leaf", "max_delta_step"
        guards = (self.setting(name)[1] for name in names)
        return any(float(guard or 0) >= _GUARD for guard in guards)

    def overhead_rows(self, levels: list[Ints]) -> int:
        n_common = sum(int(np.sum(rows >= 10)) for rows in levels)  # it skips the rest
        return 1000 + 120 * self.count_leaves() + 8 * n_common

    def for_trials(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        given = arguments.get("callbacks") or ()
        stopping = [deepcopy(c) for c in given if hasattr(c, "stopping_rounds")]
        for callback in stopping:
            callback.verbose = False
        verbosity = "verbosity" if "verbosity" in self.params else "verbose"
        kept = [*stopping, *self.schedule_callbacks(arguments)]
        return {verbosity: -1}, {"callbacks": kept or None}

    def schedule_callbacks(self, arguments: Arguments) -> list[object]:
        given = arguments.get("callbacks") or ()
        return [each for each in given if getattr(each, "before_iteration", False)]

    def shortened(self, n_trees: int, rate: float, leaf_rows: int) -> Estimator:
        names = "num_iterations", "learning_rate", "early_stopping_round"
        dropped = " ".join(f"{name} {_ALIASES[name]}" for name in names)
        params = {k: v for k, v in self.params.items() if k not in dropped.split()}
        params |= {"n_estimators": n_trees, "learning_rate": rate}
        name, least = self.setting("min_data_in_leaf")
        params[name or "min_child_samples"] = min(least or leaf_rows, leaf_rows)
        return type(self.estimator)(**params | self.for_trials({})[0])

    def depth_settings(self, depth: int) -> Arguments:
        return {"num_leaves": min(self.params.get("num_leaves", 31), 2**depth)}

    def schedule(self) -> Schedule | None:
        # The rounds under any other name would beat a proxy model's n_estimators.
        if self.setting("num_iterations")[0] or self.family is Family.FOREST:
            return None
        return read_schedule(self.params, ("n_estimators", "learning_rate"))

    def can_keep_first_rounds(self) -> bool:
        return self.setting("boosting")[1] in (None, "gbdt")

    def keep_first_rounds(self, n_rounds: int) -> None:
        self.estimator.booster_.best_iteration = n_rounds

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
        self,
        convention: Convention,
        sets: list[ValidationSet],
        arguments: Arguments,
        classes: Classes,
    ) -> Arguments:
        changed = super().validation_arguments(convention, sets, arguments, classes)
        is_encoded = classes.tolist() == list(range(len(classes)))
        if convention.labels and not is_encoded and not _encodes_eval_y():
            codes = tuple(each.codes.astype(np.int32) for each in sets)
            several = isinstance(arguments["eval_X"], tuple)
            changed["eval_y"] = codes if several else codes[0]
        return changed

    def rebalancing(self, balance: Balance) -> Iterator[str]:
        name, value = self.setting("is_unbalance")
        if str(value).lower() in ("true", "+") and not balance.in_rows:
            yield name
        shares = [self.setting(f"{key}_bagging_fraction") for key in ("pos", "neg")]
        low, high = sorted((float(share or 1), name) for name, share in shares)
        if int(self.setting("bagging_freq")[1] or 0) > 0 and low[0] < high[0]:
            yield low[1]

    def monotone_constraints(self) -> object:
        return active_constraints(self.setting("monotone_constraints")[1])

    def prepare_for_onnx(self) -> None:
        from onnxmltools.convert.lightgbm.operator_converters.LightGbm import (
            convert_lightgbm,
        )

        for name in ("zero_as_missing", "linear_tree", "linear_trees"):
            if str(self.params.get(name)).lower() in ("true", "+"):
                raise not_convertible(self.estimator, f"{name}=True", "Fit without it")
        if float(self.params.get("sigmoid", 1)) != 1:
            cause = "the setting sigmoid"
            raise not_convertible(self.estimator, cause, "Leave it at 1")
        register_classifier(type(self.estimator), convert_lightgbm)

    def count_leaves(self) -> int:
        params = self.params
        return count_leaves(params.get("num_leaves"), params.get("max_depth"))

    def setting(self, name: str) -> tuple[str, Any]:
        # LightGBM prefers the main name, and after it the shortest.
        aliases = sorted(_ALIASES.get(name, "").split(), key=lambda a: (len(a), a))
        given = (each for each in (name, *aliases) if self.params.get(each) is not None)
        found = next(given, "")
        return found, self.params.get(found)


def _as_booster(model: Any) -> Any:
    import lightgbm

    if isinstance(model, lightgbm.LGBMModel):
        return model.booster_
    if isinstance(model, lightgbm.Booster):
        return model
    return lightgbm.Booster(model_file=model)


def _split(booster: Any, rounds: int | None = -1) -> tuple[str, list[str], str]:
    """Split a model's text into parts. With None, it ends at the best round."""
    body, tail = booster.model_to_string(num_iteration=rounds).split("end of trees", 1)
    head, *trees = re.split(r"\nTree=\d+\n", body)
    return head, [tree + "\n" for tree in trees], tail


def _load(booster: Any, head: str, trees: list[str], tail: str) -> None:
    texts = [f"Tree={index}\n{tree}" for index, tree in enumerate(trees)]
    sizes = " ".join(str(len(text)) for text in texts)
    head = re.sub(r"tree_sizes=.*", f"tree_sizes={sizes}", head)
    booster.model_from_string(f"{head}\n{''.join(texts)}end of trees{tail}")


def _rescale_tree(tree: str, slope: float, shift: float) -> str:
    def rewrite(match: re.Match[str]) -> str:
        added = shift if match[1] in _SHIFTED else 0.0
        values = (repr(float(slope * float(old) + added)) for old in match[2].split())
        return f"{match[1]}={' '.join(values)}"

    return _VALUES.sub(rewrite, tree)


@cache
def _encodes_eval_y() -> bool:
    """Tell whether LightGBM encodes the labels in eval_y. Version 4.7 does not."""
    import lightgbm

    X, y = np.zeros((4, 1)), np.array(["a", "b", "a", "b"])
    model = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1)
    try:
        model.fit(X, y, eval_X=X, eval_y=y)
    except (TypeError, ValueError):
        return False
    return True


ADAPTER = LightGBM
