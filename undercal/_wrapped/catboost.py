"""CatBoost. Its validation sets carry their weights and offsets in a Pool."""

from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._data import Arguments, Estimator, Floats, Ints, Rng, Table
from .._data.containers import positions_of
from .._data.labels import Labels
from .._data.numbers import is_count
from .adapter import (
    PILOT_RATE,
    PILOT_TREES,
    Adapter,
    Convention,
    Family,
    Schedule,
    ValidationSet,
    random_rows,
    read_schedule,
)

_COLUMN_KINDS = ("cat_features", "text_features", "embedding_features")
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_DEFAULT_ROUNDS, _DEFAULT_RATE = 1000, 0.03
# CatBoost chooses the rate exp(b) * rows ** a * (rounds / 1000) ** c, unless one of
# `_LEAF_SETTINGS` is given. These are its (a, b, c), from its options_helper.cpp, by
# task_type, the loss, use_best_model and boost_from_average.
_RATES: dict[object, tuple[float, float, float]] = {
    ("CPU", "Logloss", False, False): (0.427, -7.525, -0.917),
    ("CPU", "Logloss", False, True): (0.408, -7.299, -0.928),
    ("CPU", "Logloss", True, False): (0.247, -5.158, -0.435),
    ("CPU", "Logloss", True, True): (0.246, -5.127, -0.451),
    ("CPU", "MultiClass", False, False): (0.051, -2.889, -0.845),
    ("CPU", "MultiClass", True, False): (0.02, -2.364, -0.382),
    ("GPU", "Logloss", False, False): (-0.055, -3.01, -0.896),
    ("GPU", "Logloss", False, True): (0.427, -7.316, -0.907),
    ("GPU", "Logloss", True, False): (-0.085, -2.055, -0.414),
    ("GPU", "Logloss", True, True): (0.04, -3.226, -0.488),
    ("GPU", "MultiClass", False, False): (0.204, -4.144, -0.833),
    ("GPU", "MultiClass", True, False): (0.101, -2.95, -0.437),
}
_LEAF_SETTINGS = {
    *("l2_leaf_reg", "reg_lambda"),
    *("leaf_estimation_method", "leaf_estimation_iterations"),
}
# With fewer rounds, CatBoost combines no category columns, and on a narrow table it
# takes one step for each leaf. Otherwise it takes these, by the loss and the method.
_MANY_ROUNDS = 200
_LEAF_STEPS: dict[object, int] = {
    ("Logloss", "Newton"): 10,
    ("Logloss", "Gradient"): 40,
    ("CrossEntropy", "Newton"): 10,
    ("CrossEntropy", "Gradient"): 40,
    ("MultiClass", "Gradient"): 10,
    ("MultiClassOneVsAll", "Gradient"): 10,
}
_REFUSE_OFFSETS = {  # CatBoost refuses a baseline with any of these settings
    *("boost_from_average", "posterior_sampling", "langevin", "model_shrink_rate")
}
_QUIET = {"verbose": False, "silent": True, "logging_level": "Silent"}
_NO_FILES = {"allow_writing_files": False, "save_snapshot": False}
_REPORTING = {*_QUIET, "callbacks", "verbose_eval", "plot", "save_snapshot"}
_NOT_FOR_PILOTS = {
    *(*_ROUNDS, "eta", "leaf_estimation_iterations", "max_ctr_complexity"),
    *("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model"),
    *("eval_fraction", "best_model_min_trees", "save_snapshot"),
}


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
    stopping_arguments = ("early_stopping_rounds", "use_best_model", *_REPORTING)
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

    def for_trials(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        # CatBoost refuses two ways to set its logging, so the user's own is used.
        given = [name for name in _QUIET if name in self.params] or ["verbose"]
        settings = {name: _QUIET[name] for name in given} | _NO_FILES
        return settings, dict.fromkeys(arguments.keys() & _REPORTING)

    def can_keep_first_rounds(self) -> bool:
        # Without a learning rate, CatBoost chooses one to suit the number of rounds.
        params = self.params
        has_rate = params.keys() & {"learning_rate", "eta"}
        return bool(has_rate and self.takes_offsets() and "eval_fraction" not in params)

    def keep_first_rounds(self, n_rounds: int) -> None:
        self.estimator.shrink(n_rounds)

    def category_columns(self, X: Table, arguments: Arguments) -> list[int]:
        return positions_of(X, self._column_kinds(arguments).get("cat_features", ()))

    def pinned_settings(self, counts: Ints, arguments: Arguments) -> Arguments:
        params, pinned = self.params, {}
        rounds = params.get(self._name_of(*_ROUNDS), _DEFAULT_ROUNDS)
        if not is_count(rounds, 1):  # CatBoost will refuse it
            return {}
        loss = self._loss() or ("Logloss" if len(counts) == 2 else "MultiClass")
        if not params.keys() & {"learning_rate", "eta"}:
            pinned["learning_rate"] = self._own_rate(loss, rounds, counts, arguments)
        if rounds >= _MANY_ROUNDS:  # a proxy model may have fewer
            method = params.get("leaf_estimation_method", "Newton")
            if steps := _LEAF_STEPS.get((loss, method)):
                pinned["leaf_estimation_iterations"] = steps
            pinned["max_ctr_complexity"] = 4
        return {name: value for name, value in pinned.items() if name not in params}

    def _own_rate(
        self, loss: object, rounds: int, counts: Ints, arguments: Arguments
    ) -> float:
        """Return the learning rate that CatBoost would choose on all rows."""
        params = self.params | arguments
        held_out = params.get("eval_fraction", 0)
        stops = params.get("use_best_model", "eval_set" in params or held_out > 0)
        device, start = params.get("task_type", "CPU"), params.get("boost_from_average")
        fit = _RATES.get((device, loss, bool(stops), bool(start)))
        if fit is None or params.keys() & _LEAF_SETTINGS:
            return _DEFAULT_RATE
        by_rows, constant, by_rounds = fit
        rate = np.exp(constant) * (counts.sum() * (1 - held_out)) ** by_rows
        return round(float(min(rate * (rounds / _DEFAULT_ROUNDS) ** by_rounds, 0.5)), 6)

    def as_pilot(self) -> Estimator:
        params = {k: v for k, v in self.params.items() if k not in _NOT_FOR_PILOTS}
        # A symmetric tree learns about half as much as another.
        params |= {"iterations": 2 * PILOT_TREES, "learning_rate": PILOT_RATE}
        return type(self.estimator)(**params | self.for_trials({})[0])

    def schedule(self) -> Schedule | None:
        params = self.params
        names = self._name_of(*_ROUNDS), self._name_of("learning_rate", "eta")
        if names[1] not in params:  # the rate depends on the rows; see `_own_rate`
            return None
        return read_schedule(params, names, (_DEFAULT_ROUNDS, _DEFAULT_RATE))

    def validation_pairs(
        self, convention: Convention, arguments: Arguments
    ) -> list[tuple[Table, Table, object]]:
        import catboost

        given = arguments["eval_set"]
        found = []
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, catboost.Pool):
                found.append((each, each.get_label(), each.get_weight()))
            elif isinstance(each, tuple):
                found.append((each[0], each[1], None))
            else:
                raise ValueError(
                    "eval_set must hold (X, y) pairs or Pools, so that its rows can be "
                    f"weighted; got {each!r:.80}. Load the file into a Pool first."
                )
        return found

    def validation_arguments(
        self, convention: Convention, sets: list[ValidationSet], arguments: Arguments
    ) -> Arguments:
        import catboost

        kinds, pools = self._column_kinds(arguments), []
        for each in sets:
            if isinstance(each.X, catboost.Pool):  # a slice leaves the user's unchanged
                pool = each.X.slice(np.arange(each.X.num_row()))
            else:
                pool = catboost.Pool(each.X, each.y, **kinds)
            if each.weights is not None:
                pool.set_weight(each.weights)
            if each.offsets is not None:
                pool.set_baseline(each.offsets.reshape(len(each.codes), -1))
            pools.append(pool)
        return {"eval_set": pools}

    def tied_to_class_mix(self, rare_share: float) -> Iterator[str]:
        # On all rows it starts at even odds, and may end before it has reached the
        # event rate. With one step for each leaf, a round lowers the log-odds by about
        # its learning rate. With several, it covers that share of the remaining way.
        schedule, way = self.schedule(), -np.log(rare_share)
        is_quick = self.params.get("leaf_estimation_iterations", 1) > 1
        needed = np.log(10 * way) if is_quick else 1 + way
        if schedule and schedule.length < needed:
            yield schedule.names[1]

    def prepare_for_export(self) -> None:
        scale, bias = self.estimator.get_scale_and_bias()
        if scale != 1 or np.any(bias):
            self.rescale(1.0, np.zeros(np.size(bias)))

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


def _as_model(model: Any) -> Any:
    import catboost

    if isinstance(model, catboost.CatBoost):
        return model
    return catboost.CatBoost().load_model(str(model))


ADAPTER = CatBoost
