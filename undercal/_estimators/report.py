"""Say what `fit` did and why: as the plain dict `report_`, and as `summary()`."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np

from .._data import Arguments, Estimator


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
        plain = {_key(key): _plain(each) for key, each in value.items()}
        return ... if ... in plain.values() else plain
    if isinstance(value, list | tuple):
        items = [_plain(each) for each in value]
        return ... if ... in items else items
    return value if isinstance(value, str | int | float | None) else ...


def _key(key: object) -> object:
    plain = _plain(key)
    return repr(key) if plain is ... or isinstance(plain, list) else plain


class Summary(str):
    """Text that a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def summarise(name: str, report: Arguments) -> Summary:
    """Lay out a report on one screen."""
    lines = [f"{name} around {report['estimator']}", ""]
    rows = [("class", "rows", "kept", "beta")]
    for code, label in enumerate(report["classes"]):
        counts = (report[key] for key in ("n_rows", "n_kept"))
        n_rows, n_kept = (f"{each[code]:,}" if each else "-" for each in counts)
        rows.append((repr(label), n_rows, n_kept, f"{report['beta'][code]:.4g}"))
    lines += [*_table(*rows), ""]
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
                f"{held_out[key + '_before']:.3f}",
                f"{held_out[key + '_after']:.3f}",
            )
            for key, title in titles.items()
        ]
        lines += _table(("", "formula alone", "this model"), *figures)
    return Summary("\n".join(fill(line, 88) for line in lines))


def _table(*rows: tuple[str, ...]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])
        for row in rows
    ]
