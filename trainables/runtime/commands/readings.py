"""Metrics from what a command prints, or from the file that it writes."""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gensweep.data.files import read_text

Reading = dict[str, float | None]

_OBJECT_START = re.compile(r'\{\s*"')
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def in_json(line: str) -> Reading:
    """The numbers of a JSON object in a line. A logger's prefix may stand before it."""
    start = _OBJECT_START.search(line)
    try:
        found = json.JSONDecoder().raw_decode(line, start.start())[0] if start else {}
    except (ValueError, RecursionError):
        return {}
    return _with_step(dict(_numbers(found, "")))


def _numbers(found: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float | None]]:
    for name, value in found.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
        elif name and (value is None or isinstance(value, int | float)):
            yield prefix + name, value


def _with_step(reading: Reading) -> Reading:
    """A whole `epoch` serves where there is no `step`."""
    epoch = reading.get("epoch")
    if reading.get("step") is None and epoch is not None and epoch % 1 == 0:
        reading["step"] = reading.pop("epoch")
    return reading


def _number(text: str | None) -> float | None:
    try:
        return float((text or "").strip().rstrip(".,;%"))
    except ValueError:
        return None


class Prose:
    """Reads lines by the sweep's patterns. A step that stands on a line of its own carries on."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._step: Reading = {}

    def read(self, line: str) -> Reading:
        line = _COLOURS.sub("", line)
        matches = ((name, pattern.search(line)) for name, pattern in self._patterns.items())
        reading = _with_step({name: _number(found[1]) for name, found in matches if found})
        if "step" in reading:
            self._step = {"step": reading.pop("step")}
        return {**self._step, **reading} if reading else {}


def in_file(path: Path, *, whole: bool) -> list[Reading]:
    """A CSV or JSON-lines file, or one JSON object. Unless `whole`, a last line may be cut."""
    text = read_text(path)
    lines = [line for line in text.split("\n")[: None if whole else -1] if line.strip()]
    if not lines:
        return []
    if lines[0].strip() == "{":
        return list(filter(None, [in_json(text)]))
    if lines[0].lstrip().startswith("{"):
        return list(filter(None, map(in_json, lines)))
    return _in_table(lines)


def _in_table(lines: list[str]) -> list[Reading]:
    separator = max(";\t,", key=lambda mark: sum(mark in line for line in lines))
    rows = list(csv.reader(lines, delimiter=separator))
    decimal_mark = "," if separator == ";" else "."
    numbers = [[_number(cell.replace(decimal_mark, ".")) for cell in row] for row in rows]
    # The header is the line above the first numbers. A title or a comment may stand above that.
    with_numbers = (at for at, row in enumerate(numbers) if at and {*row} != {None})
    first = next(with_numbers, len(rows))
    header, readings = [name.lstrip("# ").strip() for name in rows[first - 1]], []
    for row in numbers[first:]:
        cells = zip(header, row, strict=False)
        readings.append(_with_step({name: v for name, v in cells if name and v is not None}))
    return list(filter(None, readings))
