"""Say what `fit` did and why: as the plain dict `report_`, and as `summary()`."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np

from ._core.scores import Scored
from ._data.types import Arguments, Estimator


def describe_calibration(
    reason: str,
    calibration: Mapping[str, Any] | None = None,
    source: str | None = None,
    before: Scored | None = None,
    after: Scored | None = None,
) -> Arguments:
    """Return the report's entries on the held-out rows and on the calibration."""
    held_out, numbers = None, None
    if before is not None:
        after = after or before
        held_out = {
            "source": source,
            "n_events": int(np.sum(before.codes != before.totals.argmax())),
            "d2_before": before.d2(),
            "d2_after": after.d2(),
            "total_before": before.total(),
            "total_after": after.total(),
        }
    if calibration and "curves" in calibration:
        curves = calibration["curves"]
        numbers = {
            "method": calibration["method"],
            "slope": float(np.mean([each["coef"][1] for each in curves])),
            "intercepts": [float(each["coef"][0]) for each in curves],
            "epsilon": curves[0]["epsilon"],
        }
    elif calibration:
        intercepts = calibration["intercepts"].tolist()
        numbers = {"method": "sigmoid", **calibration, "intercepts": intercepts}
    return {"held_out": held_out, "calibration": numbers, "reason": reason}


def changed_settings(given: Estimator, fitted: Estimator) -> Arguments:
    """Return ``{name: [given, used]}`` for the settings that differ, except seeds."""
    before, after = given.get_params(deep=True), fitted.get_params(deep=True)
    changed = {}
    for name in sorted(before.keys() | after.keys()):
        pair = [_plain(each.get(name)) for each in (before, after)]
        is_shown = not (name.endswith("random_state") or ... in pair)
        if is_shown and repr(pair[0]) != repr(pair[1]):
            changed[name] = pair
    return changed


def _plain(value: Any) -> Any:
    """Return a value that JSON can hold, or ``...`` for a model or another object."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        plain = {_plain(key): _plain(each) for key, each in value.items()}
        return ... if ... in plain.values() else plain
    if isinstance(value, list | tuple):
        items = [_plain(each) for each in value]
        return ... if ... in items else items
    return value if isinstance(value, str | int | float | None) else ...


class Summary(str):
    """Text that a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def summarise(name: str, report: Arguments) -> Summary:
    """Lay out a report on one screen."""
    lines = [f"{name} around {report['estimator']}", ""]
    unknown = [None] * len(report["classes"])
    columns = (
        report[key] or unknown for key in ("classes", "n_rows", "n_kept", "beta")
    )
    rows = [
        (repr(label), _count(n_rows), _count(n_kept), f"{beta:.4g}")
        for label, n_rows, n_kept, beta in zip(*columns, strict=True)
    ]
    lines += [*_table(("class", "rows", "kept", "beta"), *rows), ""]
    if report["n_members"] > 1:
        lines.append(
            f"Averaged {report['n_members']:,} members, each with such a sample."
        )
    for setting, (given, used) in report["changed_settings"].items():
        lines.append(f"Changed {setting} from {given!r} to {used!r}.")
    lines += report["notes"]

    held_out, numbers = report["held_out"], report["calibration"]
    verdict = "Calibrated before the formula" if numbers else "Not calibrated"
    lines.append(f"{verdict}, since {report['reason']}.")
    if numbers:
        intercepts = ", ".join(f"{each:.3g}" for each in numbers["intercepts"])
        bound = f", epsilon {numbers['epsilon']:.2g}" if numbers["epsilon"] else ""
        terms = f"slope {numbers['slope']:.3g}, intercepts [{intercepts}]{bound}"
        lines.append(f"Method {numbers['method']!r}: {terms}.")
    if held_out:
        n_events, source = held_out["n_events"], held_out["source"]
        lines += ["", f"Measured on {n_events:,} events, from {source}:"]
        titles = {"d2": "D² (0 is the event rate)", "total": "predicted / true events"}
        figures = [
            (
                title,
                *(f"{held_out[f'{key}_{when}']:.3f}" for when in ("before", "after")),
            )
            for key, title in titles.items()
        ]
        lines += _table(("", "formula alone", "this model"), *figures)
    return Summary("\n".join(fill(line, 88) for line in lines))


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def _table(*rows: tuple[str, ...]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])
        for row in rows
    ]
