"""Bring the state of a saved model up to the present format."""

from typing import Any

from .model import FORMAT, Model

State = dict[str, Any]


def migrate(saved: State) -> Model:
    """Return a model that predicts what the saved one did."""
    if saved["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {saved['format']}, and this undercal "
            f"reads up to format {FORMAT}. Upgrade undercal."
        )
    if saved["format"] == 1:
        saved = _from_format_1(saved)
    method = saved["calibrator"] and saved["calibrator"]["method"]
    return Model(
        format=FORMAT,
        folds=saved["folds"],
        calibrator=saved["calibrator"],
        calibration=saved.get("calibration", method),  # it is saved from format 5
        upstream=saved["upstream"],
        threshold=saved.get("threshold"),  # before format 4, the base's was ignored
    )


def migrate_stream(saved: State) -> State:
    """Return the state of `partial_fit`, which before format 3 checked nothing."""
    return {"tally": None} | saved


def _from_format_1(saved: State) -> State:
    folds = [_fold_from_format_1(fold) for fold in saved["folds"]]
    first, *others = folds[0]["members"]
    # Format 1 read log-odds only from a single binary member, and tested for them in
    # every prediction.
    is_plain = not (others or saved["calibrator"] or folds[0]["guide"])
    if (
        is_plain
        and len(first["rates"]) == 2
        and not (first["order"] or first["kernel_width"])
        and hasattr(first["estimator"], "decision_function")
    ):
        first["log_odds"] = None
    # PriorCorrectedClassifier alone recorded no rows, and its rates were upstream
    # rates.
    upstream = {"fixed": first["rates"], "row_mean": None, "varies": False}
    return saved | {
        "folds": folds,
        "upstream": upstream if first["rows"] is None else None,
    }


def _fold_from_format_1(fold: State) -> State:
    guide = fold["guide"]
    if guide is not None:
        guide = {
            "pilot": guide["pilot"] | {"log_odds": False},
            "rules": [None if k == guide["rare"] else guide["rule"] for k in range(2)],
        }
    members = [member | {"log_odds": False} for member in fold["members"]]
    return {"members": members, "correction": fold["rates"], "guide": guide}
