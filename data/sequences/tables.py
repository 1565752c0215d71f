"""Text as numbered rows of cells, from separated columns or from JSON Lines."""

import csv
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, brief

Row = tuple[int, list[str]]  # a line number and its cells

_DELIMITERS = "\t,;"
_QUOTED_CELL = re.compile(r'"[^"\n]*"|(?<=[,;])"[^"\t]*"')


def array_items(path: Path, text: str) -> list[tuple[int, str]]:
    """Return each item of a JSON array as a line of JSON, with its place in the array."""
    try:
        return list(enumerate(map(json.dumps, json.loads(text)), 1))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is no whole JSON array: {error}. Mend it there.") from None


def json_rows(path: Path, lines: list[tuple[int, str]]) -> list[Row]:
    """Return the rows of JSON Lines. The first holds the keys, as a header would."""
    records = []
    for number, line in lines:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number}: {brief(line[:60])} is no JSON object. Give one a line."
            )
        records.append((number, record))
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    return [(0, keys), *((n, [_cell(record.get(key)) for key in keys]) for n, record in records)]


def _cell(value: Any) -> str:
    """A list is taken for words. What has no one reading as text is empty."""
    words = value if isinstance(value, list) else [value]
    is_text = all(isinstance(word, str | int | float) for word in words)
    text = " ".join(map(str, words)).encode(errors="replace").decode() if is_text else ""
    return unicodedata.normalize("NFC", text)


def separated_rows(path: Path, text: str) -> tuple[list[Row], str]:
    """With the separator that was found."""
    hint = re.match(r"sep=(.)\n", text)  # as Excel writes it
    delimiter = hint[1] if hint else _delimiter(text)
    return _split(path, text[hint.end() - 1 :] if hint else text, delimiter), delimiter


def _delimiter(text: str) -> str:
    """Return the first of tab, comma and semicolon that most opening lines have, outside quotes."""
    lines = [line.rstrip() for line in _QUOTED_CELL.sub("", text[:100_000]).split("\n", 50)[:50]]
    return max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))


def _split(path: Path, text: str, delimiter: str) -> list[Row]:
    lines, rows, place = text.split("\n"), [], 0
    # Spaces may follow a closing quote; csv only knows about those before an opening one.
    tidy = [re.sub(rf'" ++(?={re.escape(delimiter)}|$)', '"', line) + "\n" for line in lines]
    while place < len(lines):
        # Between tabs a quotation mark is often just a word, so a cell stays on its line there.
        end = place + 1 if delimiter == "\t" else len(lines)
        rest = (tidy[number] for number in range(place, end))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader, [])
        except csv.Error as error:
            if delimiter != "\t":
                raise InputError(
                    f"{path}, line {place + 1}: {error}. Close each quote, and double any quote "
                    "inside it."
                ) from None
            cells = lines[place].split("\t")
        if any(cell.strip() for cell in cells):
            rows.append((place + 1, cells))
        place += reader.line_num
    return rows
