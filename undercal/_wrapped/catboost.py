"""CatBoost. Its validation sets carry their weights and offsets in a Pool."""

from contextlib import suppress
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._data import Arguments, Floats, Ints, Rng, Table
from .._data.containers import positions_of
from .._data.labels import Labels
from .._data.table import Data
from .adapter import (
    PILOT_RATE,
    PILOT_TREES,
    Adapter,
    Convention,
    Family,
    Schedule,
    random_rows,
    read_schedule,
)
from .calls import call

_COLUMN_KINDS = ("cat_features", "text_features", "embedding_features")
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
# The settings from which CatBoost derives its learning rate and other defaults.
_SET_DEFAULTS = {
    *(*_ROUNDS, "l2_leaf_reg", "reg_lambda", "boost_from_average", "use_best_model"),
    *("leaf_estimation_method", "leaf_estimation_iterations", "eval_fraction"),
}
# With fewer rounds, CatBoost combines no category columns, and on a narrow table it
# takes one step for each leaf.
_MANY_ROUNDS = 200
_REFUSE_OFFSETS = {  # CatBoost refuses a baseline with any of these settings
    *("boost_from_average", "posterior_sampling", "langevin", "model_shrink_rate")
}
_QUIET = {"verbose": False, "silent": True, "logging_level": "Silent"}
_NO_FILES = {"allow_writing_files": False, "save_snapshot": False}
_REPORTING = {*_QUIET, "callbacks", "verbose_eval", "plot", "save_snapshot"}


class CatBoost(Adapter):
    # The last two stand for what a Pool holds; fit has no such arguments.
    conventions = (Convention("eval_set", None, "eval_set", "eval_set"),)
    scaled = "min_data_in_leaf min_child_samples"
    pinned = "learning_rate eta leaf_estimation_iterations max_ctr_complexity"
    # The first sets its noise by the number of rows. The others are subtracted from a
    # split's score, which is larger where events are less rare.
    need_all_rows = """posterior_sampling first_feature_use_penalties
        per_object_feature_penalties"""
    offset_argument = "baseline"
    resume_argument = "init_model"
    encodes_by_counts = True
    scales_penalty_by_weight = True

    @property
    def family(self) -> Family:
        return "booster"

    def is_logistic(self) -> bool:
        return self._loss() in (None, "Logloss", "CrossEntropy", "MultiClass")

    def takes_offsets(self) -> bool:
        params = self.params
        names = list(params.get("class_names") or ())
        return (
            self.is_logistic()
            and not any(params.get(name) for name in _REFUSE_OFFSETS)
            and names == sorted(names)  # offsets come in the order of sorted labels
        )

    def needed_settings(self, labels: Labels, validates: bool) -> Arguments:
        names = labels.classes.tolist()
        with suppress(ValueError):  # it sorts texts as numbers if all of them are
            if names != sorted(names, key=float) and "class_names" not in self.params:
                return {"class_names": names}
        return {}

    def has_score_per_class(self) -> bool:
        return self._loss() == "MultiClass"

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, prediction_type="RawFormulaVal")

    def rescale(self, slope: float, shift: Floats) -> None:
        from catboost import CatBoostError

        # Both go into the leaves: SHAP refuses a model with a scale, and CatBoost's
        # ONNX export gets a bias wrong.
        model = self.estimator
        scale, bias = model.get_scale_and_bias()
        shift = slope * np.asarray(bias) + shift
        leaves = slope * scale * model.get_leaf_values().reshape(-1, len(shift))
        leaves[: model.get_tree_leaf_counts()[0]] += shift
        try:
            model.set_leaf_values(leaves.ravel())
        except CatBoostError:  # a copy or a pickle is read-only until it is loaded
            with TemporaryDirectory() as folder:  # a file is the public way in
                model.save_model(f"{folder}/model.cbm")
                model.load_model(f"{folder}/model.cbm")
            model.set_leaf_values(leaves.ravel())
        model.set_scale_and_bias(1, [0.0] * len(shift))

    def shift_earlier(self, earlier: object, shift: Floats) -> object:
        model = _as_model(earlier).copy()
        CatBoost(model).rescale(1.0, shift)
        return model

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        return _as_model(earlier).predict(X, prediction_type="RawFormulaVal")

    def quiet_settings(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        # CatBoost refuses two ways to set its logging, so the user's own is used.
        given = [name for name in _QUIET if name in self.params] or ["verbose"]
        settings = {name: _QUIET[name] for name in given} | _NO_FILES
        return settings, dict.fromkeys(arguments.keys() & _REPORTING)

    def has_first_rounds(self) -> bool:
        return self.takes_offsets()  # the other settings shrink the earlier trees

    def scores_of_trees(self, X: Table, trees: range) -> Floats:
        return self.estimator.predict(X, "RawFormulaVal", ntree_end=trees.stop)

    def stops_early(self, arguments: Arguments) -> bool:
        # With rows to validate on, it keeps only its best rounds by default.
        return "eval_set" in arguments or "eval_fraction" in self.params

    def settings_for_any_rounds(self, counts: Ints, arguments: Arguments) -> Arguments:
        return self.defaults_for(counts, arguments)

    def with_rounds(self, n_rounds: int) -> Any:
        rounds = {self._name_of(*_ROUNDS): n_rounds}
        return type(self.estimator)(**self.params | rounds)

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        return positions_of(X, self._column_kinds(arguments).get("cat_features", ()))

    def defaults_for(self, counts: Ints, arguments: Arguments) -> Arguments:
        params = self.params | arguments
        given = {name: params[name] for name in params.keys() & _SET_DEFAULTS}
        loss = self._loss() or ("Logloss" if len(counts) == 2 else "MultiClass")
        given["loss_function"] = loss if isinstance(loss, str) else "Logloss"
        small, large = (_defaults(given, n, "eval_set" in params) for n in (200, 2000))
        # The rate grows with a power of the rows, up to 0.5.
        growth = large["learning_rate"] / small["learning_rate"]
        rate = large["learning_rate"] * growth ** np.log10(counts.sum() / 2000)
        pinned = {
            self._name_of("learning_rate", "eta"): round(float(min(rate, 0.5)), 6)
        }
        if large["iterations"] >= _MANY_ROUNDS:  # a proxy model may have fewer
            pinned["leaf_estimation_iterations"] = large["leaf_estimation_iterations"]
            pinned["max_ctr_complexity"] = 4
        return {name: value for name, value in pinned.items() if name not in params}

    def pilot_settings(self) -> Arguments:
        # A symmetric tree learns about half as much as another.
        small: Arguments = {self._name_of(*_ROUNDS): 2 * PILOT_TREES}
        small[self._name_of("learning_rate", "eta")] = PILOT_RATE
        return small | {"leaf_estimation_iterations": 1, "max_ctr_complexity": 1}

    def schedule(self) -> Schedule | None:
        params = self.params
        names = self._name_of(*_ROUNDS), self._name_of("learning_rate", "eta")
        if names[1] not in params:  # the rate depends on the rows; see `defaults_for`
            return None
        return read_schedule(params, names, (1000, 0.03))

    def validation_pairs(
        self, convention: Convention, arguments: Arguments
    ) -> list[tuple[Table, Table, object]]:
        import catboost

        given = arguments["eval_set"]
        found: list[tuple[Table, Table, object]] = []
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, catboost.Pool):
                weights = np.array(each.get_weight())  # 1, unless it was given any
                has_own = (weights != 1).any()
                found.append((each, each.get_label(), weights if has_own else None))
            elif isinstance(each, tuple):
                found.append((each[0], each[1], None))
            else:
                raise ValueError(
                    "eval_set must hold (X, y) pairs or Pools, so that its rows can be "
                    f"weighted; got {each!r:.80}. Load the file into a Pool first."
                )
        return found

    def validation_arguments(
        self, convention: Convention, sets: list[Data], arguments: Arguments
    ) -> Arguments:
        import catboost

        kinds, pools = self._column_kinds(arguments), []
        for each in sets:
            if isinstance(each.X, catboost.Pool):  # a slice leaves the user's unchanged
                pool = each.X.slice(np.arange(each.n_rows))
            else:
                pool = catboost.Pool(each.X, each.labels.as_given(), **kinds)
            if each.weights is not None:
                pool.set_weight(each.weights)
            if each.offsets is not None:
                pool.set_baseline(each.offsets.reshape(each.n_rows, -1))
            pools.append(pool)
        return {"eval_set": pools}

    def prepare_for_export(self) -> None:
        scale, bias = self.estimator.get_scale_and_bias()
        if scale != 1 or np.any(bias):
            self.rescale(1.0, np.zeros(np.size(bias)))

    def input_names(self) -> object:
        return self.estimator.feature_names_

    def made_up_rows(self, n_rows: int, rng: Rng) -> Table | None:
        model = self.estimator
        if len(model.get_embedding_feature_indices()):  # their lengths are not public
            return None
        rows = random_rows(n_rows, len(model.feature_names_), rng).astype(object)
        texts = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]
        rows[:, texts] = "a"
        return rows

    def _name_of(self, *synonyms: str) -> str:
        """Return the name under which a parameter is set; CatBoost refuses two."""
        return next((name for name in synonyms if name in self.params), synonyms[0])

    def _loss(self) -> object:
        return self.params.get("loss_function", self.params.get("objective"))

    def _column_kinds(self, arguments: Arguments) -> Arguments:
        """Return the lists of special columns, from `fit` or else the constructor."""
        settings = self.params | {k: v for k, v in arguments.items() if v is not None}
        return {k: settings[k] for k in _COLUMN_KINDS if settings.get(k) is not None}


def _defaults(settings: Arguments, n_rows: int, validates: bool) -> Arguments:
    """Ask CatBoost for its defaults on so many rows, by one round on made-up ones."""
    import catboost

    rows = np.arange(n_rows)[:, None] % 3, np.arange(n_rows) % 2
    model = catboost.CatBoost(settings | {"allow_writing_files": False, "verbose": 0})
    stop = SimpleNamespace(after_iteration=lambda _: False)
    call(model.fit, *rows, eval_set=rows if validates else None, callbacks=[stop])
    return model.get_all_params()


def _as_model(model: Any) -> Any:
    import catboost

    if isinstance(model, catboost.CatBoost):
        return model
    return catboost.CatBoost().load_model(str(model))


ADAPTER = CatBoost
