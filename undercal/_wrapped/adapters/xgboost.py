"""XGBoost. Its models are edited in their JSON format."""

import json
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from scipy.special import logit

from ..._data.levels import typed_categories
from ..._data.types import Arguments, Estimator, Floats, Ints, Table
from ..adapter import (
    Adapter,
    Convention,
    Family,
    Schedule,
    count_leaves,
    not_convertible,
    random_rows,
    read_schedule,
    register_classifier,
)
from ..settings import XGBOOST

Json = dict[str, Any]

_LOGISTIC = "binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"


class XGBoost(Adapter):
    conventions = (
        Convention("eval_set", None, "sample_weight_eval_set", "base_margin_eval_set"),
    )
    settings = XGBOOST
    refuses_unseen_levels = True
    offset_argument = "base_margin"
    resume_argument = "xgb_model"

    @property
    def family(self) -> Family:
        kinds = {kind.__name__ for kind in type(self.estimator).__mro__}
        if "XGBRFClassifier" in kinds:
            return Family.FOREST
        is_linear = self.params.get("booster") == "gblinear"
        return Family.PARAMETRIC if is_linear else Family.BOOSTER

    def is_logistic(self) -> bool:
        has_vector_leaves = self.params.get("multi_strategy") == "multi_output_tree"
        return self.params.get("objective") in _LOGISTIC and not has_vector_leaves

    def takes_offsets(self) -> bool:
        # One Newton step, as a forest takes, ends near where the offsets began.
        return self.is_logistic() and self.family is not Family.FOREST

    def has_score_per_class(self) -> bool:
        return str(self.params.get("objective")).startswith("multi:")

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, output_margin=True)

    def rescale(self, slope: float, shift: Floats) -> None:
        # base_score stays as it is, so the shift supplies what the slope would add.
        self._edit(slope, shift, base_score_factor=slope - 1)

    def add_logs(self, logs: Floats) -> None:
        # Training ignored base_score in favour of the offsets, but prediction adds it.
        self._edit(1.0, self.to_scores(logs), base_score_factor=-1)

    def _edit(self, slope: float, shift: Floats, base_score_factor: float) -> None:
        booster = self.estimator.get_booster()
        model = _read(booster)
        shift = shift + base_score_factor * _intercept(model, len(shift))
        _rescale(model, slope, shift)
        _load(booster, model)
        self.prepare_for_export()

    def can_prepend(self, earlier: object, arguments: Arguments) -> bool:
        booster, params = _as_booster(earlier), self.params
        # Only XGBoost itself can match today's categories with the earlier model's.
        return (
            _kind(booster) == "gbtree"
            and self.can_keep_first_rounds()
            and params.get("process_type") != "update"
            and "c" not in (booster.feature_types or ())
        )

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        booster = _as_booster(earlier).copy()
        model = _read(booster)
        _rescale(model, 1.0, shift)
        _load(booster, model)
        return booster

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        import xgboost

        missing = self.estimator.missing
        rows = xgboost.DMatrix(X, missing=missing, enable_categorical=True)
        return _as_booster(earlier).predict(rows, output_margin=True)

    def prepend(self, earlier: object) -> None:
        model, old = _read(self.estimator.get_booster()), _read(_as_booster(earlier))
        new, previous = _booster(model)["model"], _booster(old)["model"]
        n_outputs = max(previous["tree_info"]) + 1
        _rescale(old, 1.0, _intercept(old, n_outputs))
        new["iteration_indptr"] = previous["iteration_indptr"] + [
            end + len(previous["trees"]) for end in new["iteration_indptr"][1:]
        ]
        new["tree_info"] = previous["tree_info"] + new["tree_info"]
        new["trees"] = previous["trees"] + new["trees"]
        new["gbtree_model_param"]["num_trees"] = str(len(new["trees"]))
        for index, tree in enumerate(new["trees"]):
            tree["id"] = index
        attributes = model["learner"]["attributes"]
        if "best_iteration" in attributes:
            n_rounds = len(previous["iteration_indptr"]) - 1
            best = int(attributes["best_iteration"]) + n_rounds
            attributes["best_iteration"] = str(best)
        _load(self.estimator.get_booster(), model)

    def count_leaves(self) -> int:
        leaves, depth = self.params.get("max_leaves"), self.params.get("max_depth")
        return count_leaves(leaves, 6 if depth is None else depth)

    def overhead_rows(self, levels: list[Ints]) -> int:
        return 3000 + 270 * self.count_leaves() + 12 * sum(map(len, levels))

    def for_trials(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        from xgboost.callback import EarlyStopping

        given = self.params.get("callbacks") or ()
        stopping = [deepcopy(each) for each in given if isinstance(each, EarlyStopping)]
        quiet = {"verbose": False} if "eval_set" in arguments else {}
        kept = [*stopping, *self.schedule_callbacks(arguments)]
        return {"callbacks": kept or None}, quiet

    def schedule_callbacks(self, arguments: Arguments) -> list[object]:
        from xgboost.callback import LearningRateScheduler, TrainingCallback

        return [
            each
            for each in self.params.get("callbacks") or ()
            if isinstance(each, LearningRateScheduler)
            or type(each).before_iteration is not TrainingCallback.before_iteration
        ]

    def shortened(self, n_trees: int, rate: float, leaf_rows: int) -> Estimator | None:
        if self.family is not Family.BOOSTER:
            return None
        short = {"n_estimators": n_trees, "learning_rate": rate}
        unstopped = {"early_stopping_rounds": None, "callbacks": None}
        params = {name: value for name, value in self.params.items() if name != "eta"}
        return type(self.estimator)(**params | short | unstopped)

    def depth_settings(self, depth: int) -> Arguments:
        depth = min(self.params.get("max_depth") or depth, depth)
        return {"max_depth": depth} if self.has_trees else {}

    def schedule(self) -> Schedule | None:
        if self.family is Family.FOREST or "eta" in self.params:
            return None
        return read_schedule(self.params, ("n_estimators", "learning_rate"), (100, 0.3))

    def can_keep_first_rounds(self) -> bool:
        params = self.params
        drops_trees = params.get("rate_drop") or params.get("one_drop")
        return params.get("booster") in (None, "gbtree") and not drops_trees

    def keep_first_rounds(self, n_rounds: int) -> None:
        self.estimator.get_booster().set_attr(best_iteration=str(n_rounds - 1))

    def needs_all_rows(self) -> list[str]:
        if self.family is not Family.PARAMETRIC:
            return []
        penalties = "reg_alpha", "reg_lambda", "alpha", "lambda"
        return [name for name in penalties if self.params.get(name)]

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        kinds = self.params.get("feature_types")
        if kinds is None:
            return typed_categories(X)
        return [place for place, kind in enumerate(kinds) if kind == "c"]

    def prepare_for_export(self) -> None:
        # Booster.predict uses every tree, also those after the best round.
        booster = self.estimator.get_booster()
        best = booster.attr("best_iteration")
        if best is None or not self.has_trees:
            return
        if int(best) + 1 < booster.num_boosted_rounds():
            model = _read(booster)
            _booster(model).update(_booster(_read(booster[: int(best) + 1])))
            _load(booster, model)

    def made_up_rows(self, n_rows: int, rng: np.random.Generator) -> Table:
        booster = self.estimator.get_booster()
        rows = random_rows(n_rows, booster.num_features(), rng)
        rows[:, np.flatnonzero(np.array(booster.feature_types or []) == "c")] = 0
        if booster.feature_names and not self.has_trees:  # then it checks the names
            return _with_names(rows, booster.feature_names)
        return rows

    def prepare_for_onnx(self) -> None:
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import (
            convert_xgboost,
        )

        model, booster = self.estimator, self.estimator.get_booster()
        if (kind := _kind(booster)) != "gbtree":
            remedy = "Use booster='gbtree' without rate_drop or one_drop"
            raise not_convertible(model, f"booster={kind!r}", remedy)
        if self.has_score_per_class() and model.n_classes_ == 2:
            remedy = "Use objective='binary:logistic'"
            raise not_convertible(model, "a 'multi:' objective for two classes", remedy)
        self.prepare_for_export()
        # The later trees are gone, and the converter would count rounds as trees.
        booster.set_attr(best_iteration=None)
        if not self.has_score_per_class():  # it takes a round to be one tree
            model.n_estimators = len(booster.get_dump())
        booster.feature_names = None  # the converter wants f0, f1, ...
        register_classifier(type(self.estimator), convert_xgboost)


def _load(booster: Any, model: Json) -> None:
    config = booster.save_config()  # loading a model resets the other settings
    booster.load_model(bytearray(json.dumps(model), "utf-8"))
    booster.load_config(config)


def _with_names(rows: Floats, names: list[str]) -> Table:
    """Return a data frame. One of these libraries is there if a model has names."""
    library: Any = "pandas" if find_spec("pandas") else "polars"
    return nw.from_numpy(rows, names, backend=library).to_native()


def _as_booster(model: Any) -> Any:
    import xgboost

    if isinstance(model, xgboost.XGBModel):
        return model.get_booster()
    if isinstance(model, xgboost.Booster):
        return model
    return xgboost.Booster(model_file=model)


def _read(booster: Any) -> Json:
    return json.loads(booster.save_raw("json"))


def _booster(model: Json) -> Json:
    return model["learner"]["gradient_booster"]


def _kind(booster: Any) -> str:
    """Name a fitted booster's kind. From XGBoost 3.4, "gbtree" can drop trees too."""
    saved = _booster(_read(booster))
    weights = saved.get("weight_drop") or saved.get("model", {}).get("weight_drop", ())
    return "dart" if set(weights) - {1} else saved["name"]


def _intercept(model: Json, n_outputs: int) -> Floats:
    """Return base_score in log-odds; for two classes it is kept as a probability."""
    stored = json.loads(model["learner"]["learner_model_param"]["base_score"])
    score = np.broadcast_to(np.float32(stored), n_outputs).astype(np.float64)
    return logit(score) if n_outputs == 1 else score


def _rescale(model: Json, slope: float, shift: Floats) -> None:
    """Rescale all but base_score. The first tree of each class takes the shift."""
    booster = _booster(model)
    if booster["name"] == "gblinear":
        weights = slope * np.array(booster["model"]["weights"])
        weights[-len(shift) :] += shift  # the biases come last
        booster["model"]["weights"] = weights.tolist()
        return
    forest = booster.get("gbtree", booster)["model"]
    tree_weights = booster.get("weight_drop") or forest.get("weight_drop")  # of dart
    pending = dict(enumerate(shift))
    for index, tree in enumerate(forest["trees"]):
        added = pending.pop(forest["tree_info"][index], 0.0)
        if added or slope != 1:
            added /= tree_weights[index] if tree_weights else 1
            # A leaf keeps its value where another node keeps its threshold.
            values = np.array(tree["split_conditions"], dtype=np.float64)
            is_leaf = np.array(tree["left_children"]) == -1
            values[is_leaf] = slope * values[is_leaf] + added
            tree["split_conditions"] = values.tolist()
            of_nodes = slope * np.array(tree["base_weights"]) + added
            tree["base_weights"] = of_nodes.tolist()


ADAPTER = XGBoost
