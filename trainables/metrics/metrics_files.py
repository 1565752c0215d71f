"""The sweep's `metrics_file`: tables, JSON lines, or JSON with lists of records or of numbers."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any

from gensweep.data.errors import InputError, brief
from gensweep.data.files import read_text
from gensweep.trainables.metrics.files import FileReader, MadeFile
from gensweep.trainables.metrics.literals import (
    literal_at_start,
    number_in,
    record_of,
    unreadable_record,
)
from gensweep.trainables.metrics.reader import IS_A_ROW, SUMMARY, Record

_BINARY = {".pkl", ".pickle", ".pt", ".pth", ".npy", ".npz", ".h5", ".hdf5", ".parquet", ".xlsx"}
_KEY_COLUMNS = ("step", "epoch", "split", "metric", "value")  # known in any case of letters


class MetricsFiles(FileReader):
    """Each file is a source."""

    def source_of(self, file: MadeFile) -> str | None:
        is_caught_by_a_star = file.path.suffix.lower() in _BINARY and self._title.endswith("*")
        return None if "tfevents" in file.path.name or is_caught_by_a_star else file.name

    def kind_of(self, source: str) -> str:
        return re.sub(r"\d+", "", PurePosixPath(source).name)

    def parts_of(self, source: str) -> Sequence[str]:
        return PurePosixPath(source).with_suffix("").parts

    def read(self, file: MadeFile, remarks: list[str], *, has_ended: bool) -> list[Record]:
        if file.path.suffix.lower() in _BINARY:
            raise InputError(
                f"gensweep reads CSV and JSON, and no {file.path.suffix} files. Have the script "
                "print its results, or wrap it in one that converts the file."
            )
        text = read_text(file.path).lstrip()
        lines = [line for line in text.split("\n")[: None if has_ended else -1] if line.strip()]
        first = next((line.strip() for line in lines if not line.startswith("#")), text)
        if not (first.startswith("[") or any(line.lstrip().startswith("{") for line in lines[:9])):
            return _table(lines)
        if first.startswith("[") or not isinstance(literal_at_start(first), dict) or len(lines) < 2:
            if (whole := literal_at_start(text)) is not None:
                return _document(whole)
            if has_ended and not any(line.startswith("{") for line in lines[1:]):
                raise InputError("it is no whole JSON value.")
        records = []
        for line in lines:
            if isinstance(found := literal_at_start(line.strip()), dict):
                records.append(record_of(found))
            elif not line.startswith("#"):
                records.append(unreadable_record(line))
                remarks[:] = [f"A line of {file.name} cannot be read: {brief(line)}"]
        return records


def _document(found: Any) -> list[Record]:
    """Return the records of a list of them, or of an object that holds lists and final values."""
    if not isinstance(found, dict):
        return [{**record_of(item), IS_A_ROW: 1} for item in found if isinstance(item, dict)]
    if found and all(map(_is_a_curve, found.values())):
        points = (
            {name: value, "step": step}
            for name, curve in found.items()
            for step, value in zip(curve["steps"], curve["values"], strict=False)
        )
        return sorted(map(record_of, points), key=lambda record: record.get("step") or 0.0)
    lists = {name: value for name, value in found.items() if isinstance(value, list) and value}
    tables = {name: _document(v) for name, v in lists.items() if isinstance(v[0], dict)}
    columns = {name: v for name, v in lists.items() if isinstance(v[0], int | float)}
    records: list[Record] = [
        {**record, **({"split": name} if len(tables) > 1 else {})}
        for name, table in tables.items()
        for record in table
    ]
    records = records or [
        record_of({name: v for name, v in zip(columns, row, strict=True) if v is not None})
        for row in zip_longest(*columns.values())
    ]
    known = {name for record in records for name in record} | lists.keys()
    rest = record_of({n: v for n, v in found.items() if n not in known and v is not None})
    return [*records, {**rest, SUMMARY: 1}] if records else [record_of(found)]


def _is_a_curve(found: Any) -> bool:
    """Return whether it is a metric as Sacred writes one."""
    keys = ("steps", "values")
    return isinstance(found, dict) and all(isinstance(found.get(key), list) for key in keys)


def _table(lines: list[str]) -> list[Record]:
    separator = max(";\t,", key=lambda mark: sum(mark in line for line in lines[:1000]))
    if lines and not any(separator in line for line in lines[:1000]):
        lines, separator = ["\t".join(line.lstrip("# ").split()) for line in lines], "\t"
    try:
        text = io.StringIO("\n".join(lines))
        rows = list(csv.reader(text, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{error}.") from None

    def cell(text: str) -> float | str:
        number = number_in(text.replace(",", ".") if separator == ";" else text)
        return text.strip() if number is None else number

    # The header is the fullest line above the first numbers. A title or units may stand there too.
    with_numbers = (at for at, row in enumerate(rows) if at and float in map(type, map(cell, row)))
    first = next(with_numbers, len(rows))
    above = [row for row in rows[: first - 1] if not row[0].startswith("#")] + rows[
        first - 1 : first
    ]
    width = len(rows[first]) if first < len(rows) else 0
    titles = max(above, key=lambda row: (len(row) == width, len({*row} - {"", "-"})), default=[])
    header = [title.lstrip("# ").strip() for title in titles]
    header = [title.lower() if title.lower() in _KEY_COLUMNS else title for title in header]
    records: list[Record] = []
    for row in rows[first:]:
        if any(map(str.strip, row[len(header) :])) and not row[0].startswith("#"):
            raise InputError(
                f"the row {brief(row)} has more cells than the header, so its numbers cannot be "
                "told apart. Have the script write a title for each column, and decimal points."
            )
        if row != titles and not row[0].startswith("#"):  # a resumed script repeats it
            cells = zip(header, row, strict=False)
            record = {title: cell(text) for title, text in cells if title and text.strip()}
            records.append({**record, IS_A_ROW: 1})
    return records
