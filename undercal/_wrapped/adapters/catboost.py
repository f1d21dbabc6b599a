"""CatBoost. Its validation sets carry their weights and offsets in a Pool."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..._data.types import Arguments, Classes, Estimator, Floats, Table
from ..adapter import PILOT_RATE, PILOT_TREES, Adapter, Convention, ValidationSet

_COLUMN_KINDS = ("cat_features", "text_features", "embedding_features")
_NOT_FOR_PILOTS = {
    *("iterations", "n_estimators", "num_boost_round", "num_trees", "eta"),
    *("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model"),
    *("eval_fraction", "best_model_min_trees", "save_snapshot"),
}


class CatBoost(Adapter):
    # The last two stand for what a Pool holds; fit has no such arguments.
    conventions = (Convention("eval_set", None, "eval_set", "eval_set"),)
    offset_argument = "baseline"
    resume_argument = "init_model"
    stopping_arguments = ("early_stopping_rounds", "use_best_model", "callbacks")

    def is_logistic(self) -> bool:
        loss = self.params.get("loss_function", self.params.get("objective"))
        return loss in (None, "Logloss", "CrossEntropy", "MultiClass")

    def takes_offsets(self) -> bool:
        return self.is_logistic() and not self.params.get("boost_from_average")

    def raw_scores(self, X: Table) -> Floats:
        return self.estimator.predict(X, prediction_type="RawFormulaVal")

    def rescale(self, slope: float, shift: Floats) -> None:
        scale, bias = self.estimator.get_scale_and_bias()
        bias = slope * np.asarray(bias) + shift
        if slope != 1:  # SHAP refuses a model with a scale, so the leaves take it
            self._load(self.estimator)  # a copied or unpickled model is read-only
            self.estimator.set_leaf_values(slope * self.estimator.get_leaf_values())
        self.estimator.set_scale_and_bias(scale, bias.tolist())

    def earlier_scores(self, earlier: object, X: Table) -> Floats:
        return _as_model(earlier).predict(X, prediction_type="RawFormulaVal")

    def prepend(self, earlier: object) -> None:
        import catboost

        joined = catboost.sum_models(
            [_as_model(earlier), self.estimator], ctr_merge_policy="KeepAllTables"
        )
        self._load(joined)

    def small_pilot(self) -> Estimator:
        params = {k: v for k, v in self.params.items() if k not in _NOT_FOR_PILOTS}
        params |= {"iterations": 2 * PILOT_TREES, "learning_rate": PILOT_RATE}
        return type(self.estimator)(**params)

    def schedule(self) -> tuple[str, str]:
        return (
            "n_estimators" if "n_estimators" in self.params else "iterations",
            "learning_rate",
        )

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
        self,
        convention: Convention,
        sets: list[ValidationSet],
        arguments: Arguments,
        classes: Classes,
    ) -> Arguments:
        import catboost

        settings = self.params | {k: v for k, v in arguments.items() if v is not None}
        kinds = {name: settings.get(name) for name in _COLUMN_KINDS}
        pools = []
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

    def balances_by_weight(self) -> bool:
        return True

    def _load(self, source: Any) -> None:
        with TemporaryDirectory() as folder:  # a file is the public way in
            path = str(Path(folder) / "model.cbm")
            source.save_model(path)
            self.estimator.load_model(path)


def _as_model(model: Any) -> Any:
    import catboost

    if isinstance(model, catboost.CatBoost):
        return model
    return catboost.CatBoost().load_model(str(model))


ADAPTER = CatBoost
