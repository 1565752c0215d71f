"""Values as text, for people and for spreadsheets."""

import csv
import json
import math
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, TextIO

PARAMETER_PREFIX = "param/"
ALL_EQUAL = "every seed gave the same value, so their spread is unknown"  # an Estimate's `reason`
# Control characters but tab and newline, and the marks that turn the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With a `?` for each character that a terminal would obey, or LaTeX stop at."""
    return _UNPRINTABLE.sub("?", text)


def format_value(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return str(int(value)) if value.is_integer() and abs(value) < 1e9 else f"{value:.4g}"


def format_params(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in values.items())


def as_columns(parameters: Mapping[str, Any], taken: Container[str]) -> dict[str, Any]:
    """Return parameters' values by the names of their columns in a table."""
    return {column_of(name, taken): value for name, value in parameters.items()}


def column_of(parameter: str, taken: Container[str]) -> str:
    """Return a parameter's name, behind `param/` if the table has another column of that name."""
    return PARAMETER_PREFIX + parameter if parameter in taken else parameter


def parameter_in(row: Mapping[Any, Any], name: str) -> Any:
    """Return a parameter's value from a table's row, whichever of its two names the column has."""
    return row.get(PARAMETER_PREFIX + name, row.get(name))


def format_metric(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if 1 < abs(value) < 1e9 and (value == round(value) or abs(value) >= 1000):
        return str(round(value))
    return f"{value:{'.3f' if value == 0 or 1e-3 <= abs(value) < 100 else '.4g'}}"


def format_interval(estimate: float | None, low: float | None, high: float | None) -> str:
    """Return `0.500 [0.410, 0.590]`, or as much of it as there is."""
    known = [None if v is None or math.isnan(v) else v for v in (estimate, low, high)]
    is_small = 0 < max(abs(value or 0) for value in known) < 0.02  # three decimals would not do
    text, *ends = map(format_estimate if is_small else _format_beside_larger, known)
    return f"{text} [{ends[0] or 'open'}, {ends[1] or 'open'}]" if any(ends) else text


def are_all_equal(found: Any) -> bool:
    """Return whether an Estimate, or a row with its fields, rests on seeds that do not differ."""
    return bool(found.reason == ALL_EQUAL)


def equal_seeds_note(found: Any) -> str:
    """Return what stands in the place of the interval, if the seeds do not differ."""
    return f" (all {found.n} equal)" if are_all_equal(found) else ""


def format_mean(found: Any) -> str:
    """Return a mean with its interval, for a table. `found` has an Estimate's fields."""
    return format_interval(found.estimate, found.low, found.high) + equal_seeds_note(found)


def _format_beside_larger(value: float | None) -> str:
    """Return a metric's text. A tiny one keeps one digit, to show on which side of 0 it lies."""
    return f"{value:.1g}" if value and abs(value) < 1e-3 else format_metric(value)


def format_estimate(value: float | None) -> str:
    """To three digits, for an estimate that has no more."""
    return "" if value is None else format_value(float(f"{value:.3g}"))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}h{minutes:02d}m" if hours else f"{minutes}m{rest:02d}s" if minutes else f"{rest}s"
    )


def file_size(size: float) -> str:
    unit, factor = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / factor:.1f} {unit}"


def write_csv(rows: Iterable[Iterable[Any]], file: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    csv.writer(file, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
