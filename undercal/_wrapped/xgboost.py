"""XGBoost. Its models are edited in their JSON format."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from scipy.special import logit

from .._data import Arguments, Floats, Rng, Table
from .._data.containers import pandas_levels, typed_categories
from .adapter import (
    Adapter,
    Convention,
    Family,
    IsDone,
    Schedule,
    random_rows,
    read_schedule,
)

_LOGISTIC = "binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"


class XGBoost(Adapter):
    conventions = (
        Convention("eval_set", None, "sample_weight_eval_set", "base_margin_eval_set"),
    )
    penalties = (
        "min_child_weight reg_lambda reg_alpha gamma lambda alpha min_split_loss"
    )
    refuses_unseen_levels = True
    offset_argument = "base_margin"
    resume_argument = "xgb_model"

    @property
    def family(self) -> Family:
        kinds = {kind.__name__ for kind in type(self.estimator).__mro__}
        if "XGBRFClassifier" in kinds:
            return "forest"
        is_linear = self.params.get("booster") == "gblinear"
        return "parametric" if is_linear else "booster"

    def is_logistic(self) -> bool:
        has_vector_leaves = self.params.get("multi_strategy") == "multi_output_tree"
        return self.params.get("objective") in _LOGISTIC and not has_vector_leaves

    def has_score_per_class(self) -> bool:
        return str(self.params.get("objective")).startswith("multi:")

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, output_margin=True)

    def rescale(self, slope: float, shift: Floats) -> None:
        _rescale(self.estimator.get_booster(), slope, shift)

    def intercepts_after_offsets(self, n_classes: int) -> Floats:
        config = json.loads(self.estimator.get_booster().save_config())
        n_scores = len(self.to_scores(np.zeros(n_classes)))
        return np.r_[0, _base_score(config["learner"], n_scores)][-n_classes:]

    def misreads_levels(self, X: Table) -> bool:
        import xgboost

        # Before version 3.4, it takes the length of a name for its number of bytes.
        is_old = [*map(int, xgboost.__version__.split(".")[:2])] < [3, 4]
        names = (str(name) for each in pandas_levels(X) for name in each or ())
        return is_old and self.is_logistic() and not all(map(str.isascii, names))

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        _drop_unused_rounds(booster := _as_booster(earlier).copy())
        # The new model would inherit this, and so never use its new trees.
        booster.set_attr(best_iteration=None, best_score=None)
        _rescale(booster, 1.0, shift)
        return booster

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        return _as_booster(earlier).predict(self._matrix(X), output_margin=True)

    def _matrix(self, X: Table) -> Any:
        import xgboost

        names = "missing", "feature_types"
        settings = {name: self.params[name] for name in names}
        threads = self.params["n_jobs"]
        return xgboost.DMatrix(X, enable_categorical=True, nthread=threads, **settings)

    def quiet_settings(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        stopping = deepcopy(self._stopping_callbacks())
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

    def schedule(self) -> Schedule | None:
        if self.family == "forest" or "eta" in self.params:
            return None
        return read_schedule(self.params, ("n_estimators", "learning_rate"), (100, 0.3))

    def has_first_rounds(self) -> bool:
        params = self.params
        drops_trees = params.get("rate_drop") or params.get("one_drop")
        return params.get("booster") in (None, "gbtree") and not drops_trees

    def scores_of_trees(self, X: Table, trees: range) -> Floats:
        rounds = 0, trees.stop
        return self.estimator.predict(X, output_margin=True, iteration_range=rounds)

    def stops_early(self, arguments: Arguments) -> bool:
        return bool(self.params["early_stopping_rounds"] or self._stopping_callbacks())

    def _stopping_callbacks(self) -> list[object]:
        from xgboost.callback import EarlyStopping

        given = self.params.get("callbacks") or ()
        return [each for each in given if isinstance(each, EarlyStopping)]

    def fit_in_stages(
        self, fit: Callable[..., object], X: Table, stages: list[int], is_done: IsDone
    ) -> Any:
        from xgboost.callback import TrainingCallback

        rows = self._matrix(X)  # its scores are cached, so only new trees are run

        class Look(TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                if epoch + 1 not in stages:
                    return False
                return is_done(epoch + 1, model.predict(rows, output_margin=True))

        self.estimator.callbacks = [Look()]
        fit(self.estimator)
        return self.estimator

    def needs_all_rows(self) -> list[str]:
        # The linear booster multiplies its penalties by the rows.
        if self.family != "parametric":
            return []
        penalties = "reg_alpha", "reg_lambda", "alpha", "lambda"
        return [name for name in penalties if self.params.get(name)]

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        kinds = self.params.get("feature_types")
        if kinds is None:
            return typed_categories(X)
        return [place for place, kind in enumerate(kinds) if kind == "c"]

    def prepare_for_export(self) -> None:
        _drop_unused_rounds(self.estimator.get_booster())

    def input_names(self) -> object:
        learner = _read(self.estimator.get_booster())["learner"]
        levels = _forest(learner["gradient_booster"]).get("cats")
        return learner["feature_names"], learner["feature_types"], levels

    def made_up_rows(self, n_rows: int, rng: Rng) -> Table:
        booster = self.estimator.get_booster()
        rows = random_rows(n_rows, booster.num_features(), rng)
        rows[:, np.flatnonzero(np.array(booster.feature_types or []) == "c")] = 0
        if not (booster.feature_names and self.family == "parametric"):
            return rows
        # Only the linear booster checks the names.
        library: Any = "pandas" if find_spec("pandas") else "polars"
        return nw.from_numpy(rows, booster.feature_names, backend=library).to_native()

    def onnx_obstacle(self) -> str | None:
        saved = _read(self.estimator.get_booster())["learner"]["gradient_booster"]
        # From XGBoost 3.4, "gbtree" can drop trees too.
        weights = saved.get("weight_drop") or saved.get("model", {}).get("weight_drop")
        kind = "dart" if set(weights or ()) - {1} else saved["name"]
        if self.has_score_per_class() and self.estimator.n_classes_ == 2:
            return "a 'multi:' objective for two classes"
        return None if kind == "gbtree" else f"booster={kind!r}"

    def onnx_converter(self) -> object:
        from onnxmltools.convert.xgboost.operator_converters import XGBoost

        self.prepare_for_export()
        booster = self.estimator.get_booster()
        # The later trees are gone, and the converter would count rounds as trees.
        booster.set_attr(best_iteration=None)
        if not self.has_score_per_class():  # it takes a round to be one tree
            self.estimator.n_estimators = len(booster.get_dump())
        booster.feature_names = None  # the converter wants f0, f1, ...
        return XGBoost.convert_xgboost


def _as_booster(model: Any) -> Any:
    import xgboost

    if isinstance(model, xgboost.XGBModel):
        return model.get_booster()
    if isinstance(model, xgboost.Booster):
        return model
    return xgboost.Booster(model_file=model)


def _read(booster: Any) -> Arguments:
    return json.loads(booster.save_raw("json"))


@contextmanager
def _editing(booster: Any) -> Iterator[Arguments]:
    """Yield a booster's model as a dict, and then load the changes into the booster."""
    model, config, names = _read(booster), booster.save_config(), booster.feature_names
    yield model["learner"]
    booster.load_model(bytearray(json.dumps(model, ensure_ascii=False), "utf-8"))
    booster.load_config(config)  # loading a model resets the other settings
    booster.feature_names = names  # its parser does not read every escape of JSON


def _forest(saved_booster: Arguments) -> Arguments:
    return saved_booster.get("gbtree", saved_booster)["model"]


def _base_score(learner: Arguments, n_scores: int) -> Floats:
    """Return the raw scores from which its trees start."""
    stored = json.loads(learner["learner_model_param"]["base_score"])
    start = np.broadcast_to(np.float32(stored), n_scores).astype(np.float64)
    return logit(start) if n_scores == 1 else start  # one is kept as a probability


def _drop_unused_rounds(booster: Any) -> None:
    """Drop the trees after the best round, which `Booster.predict` would use."""
    best = booster.attr("best_iteration")
    if best is None or int(best) + 1 >= booster.num_boosted_rounds():
        return
    with _editing(booster) as learner:
        if (whole := learner["gradient_booster"])["name"] != "gblinear":
            first = _read(booster[: int(best) + 1])["learner"]["gradient_booster"]
            _forest(first)["cats"] = _forest(whole)["cats"]  # a slice loses the levels
            learner["gradient_booster"] = first


def _rescale(booster: Any, slope: float, shift: Floats) -> None:
    with _editing(booster) as learner:
        # base_score stays as it is, so the shift supplies what the slope would add.
        shift = shift + (slope - 1) * _base_score(learner, len(shift))
        if (saved := learner["gradient_booster"])["name"] == "gblinear":
            weights = slope * np.array(saved["model"]["weights"])
            weights[-len(shift) :] += shift  # the biases come last
            saved["model"]["weights"] = weights.tolist()
        else:
            _rescale_trees(saved, slope, shift)


def _rescale_trees(booster: Arguments, slope: float, shift: Floats) -> None:
    """Rescale every leaf. The first tree of each class takes the shift."""
    forest = _forest(booster)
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
