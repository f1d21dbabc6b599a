"""Say what `fit` did and why: as the plain dict `report_`, and as `summary()`."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np

from .._data import Arguments, Classes, Estimator, Ints
from .._model.records import Model, mean_beta
from .._numerics.verdict import WRONG_TOTAL
from .._wrapped.wrappers import final_step


def make_report(
    given: Estimator,
    model: Model,
    classes: Classes,
    *,
    n_rows: Ints | None = None,
    n_kept: Ints | None = None,
    evidence: Arguments,
    notes: Sequence[str] = (),
) -> Arguments:
    """Return `report_`. `n_kept` counts each class's rows in the first sample."""
    fitted = model.member.estimator
    return {
        "estimator": type(final_step(fitted)).__name__,
        "classes": classes.tolist(),
        "n_rows": None if n_rows is None else n_rows.tolist(),
        "n_kept": None if n_kept is None else n_kept.tolist(),
        "beta": mean_beta(model.members).tolist(),
        "n_members": len(model.members),
        "changed_settings": changed_settings(given, fitted),
        "notes": list(notes),
    } | evidence


def changed_settings(given: Estimator, fitted: Estimator) -> Arguments:
    """Return ``{name: [given, used]}`` for the settings that differ, except seeds."""
    before, after = given.get_params(deep=True), fitted.get_params(deep=True)
    changed: Arguments = {}
    for name in sorted(before.keys() | after.keys()):
        pair = [_plain(each.get(name)) for each in (before, after)]
        if pair == [..., "passthrough"]:  # a step that is passed over
            pair[0] = type(before[name]).__name__
        is_of_such_step = any(name.startswith(f"{each}__") for each in changed)
        is_shown = not (name.endswith("random_state") or ... in pair or is_of_such_step)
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


def summarise(name: str, report: Arguments, advice: str = "") -> Summary:
    """Lay out a report on one screen."""
    lines = [f"{name} around {report['estimator']}", "", *_classes(report), ""]
    lines.append(" ".join(_what_was_done(report)))
    if held_out := report["held_out"]:
        lines += ["", *_figures(held_out, is_set=report["calibration"] is not None)]
        if "bands" in held_out:  # a report of format 6 has none
            lines += ["", *_bands(held_out["bands"])]
    lines += ["", advice] if advice else []
    return Summary("\n".join(fill(line, 88) for line in lines))


def _classes(report: Arguments) -> list[str]:
    rows = [("class", "rows", "kept", "beta")]
    for code, label in enumerate(report["classes"]):
        counts = (report[key] for key in ("n_rows", "n_kept"))
        n_rows, n_kept = (f"{each[code]:,}" if each else "-" for each in counts)
        rows.append((repr(label), n_rows, n_kept, f"{report['beta'][code]:.4g}"))
    return _table(*rows)


def _what_was_done(report: Arguments) -> Iterator[str]:
    if report["n_members"] > 1:
        yield f"Averaged {report['n_members']:,} members, each with such a sample."
    yield from report["notes"]
    for setting, (given, used) in report["changed_settings"].items():
        used = float(f"{used:.4g}") if isinstance(used, float) else used
        yield f"Changed {setting} from {given!r} to {used!r}."
    numbers = report["calibration"]
    verdict = "Calibrated before the formula" if numbers else "Not calibrated"
    yield f"{verdict}, since {report['reason']}."
    if numbers:
        bound = "bounds the scores, " if numbers["epsilon"] else ""
        bend = "" if numbers["method"] == "sigmoid" else ", bends them,"
        yield (
            f"The calibration {bound}multiplies the log-odds by {numbers['slope']:.3g}"
            f"{bend} and sets the total."
        )
    low, high = (report["held_out"] or {}).get("total_interval", (1, 1))
    if not low <= 1 <= high:
        yield (
            "The total is somewhat off, but is mended only if it is clearly off by a "
            f"factor of {WRONG_TOTAL}."
        )


def _figures(held_out: Arguments, is_set: bool) -> list[str]:
    """`is_set` says that a calibration was solved for the total, which is no test."""

    def row(title: str, key: str, digits: int) -> tuple[str, ...]:
        before, after = (held_out[f"{key}_{when}"] for when in ("before", "after"))
        interval = " to ".join(
            f"{k:.{digits}f}" for k in held_out.get(f"{key}_interval", ())
        )
        shown = "set to 1" if is_set and key == "total" else f"{after:.{digits}f}"
        return title, f"{before:.{digits}f}", shown, interval or "-"

    return [
        f"Measured on {held_out['n_events']:,} events, from {held_out['source']}:",
        *_table(
            ("", "formula alone", "this model", "95% interval"),
            row("D² (0 is the event rate, 1 is perfect)", "d2", 3),
            row("predicted / true events", "total", 2),
        ),
    ]


def _bands(bands: list[Arguments]) -> list[str]:
    def percent(share: float) -> str:
        return (
            np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
        )

    titles = "the riskiest 1% of rows", "the next 9%", "the rest"
    rows = [
        (
            title,
            percent(k["predicted"]),
            percent(k["observed"]),
            " to ".join(map(percent, k["interval"])),
        )
        for title, k in zip(titles, bands, strict=True)
    ]
    return _table(
        ("share of events among", "predicted", "observed", "95% interval"), *rows
    )


def _table(*rows: tuple[str, ...]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)])
        for row in rows
    ]
