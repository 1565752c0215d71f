"""Text as numbered rows of cells, from separated columns or from JSON Lines."""

import csv
import io
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, brief

Row = tuple[int, list[str]]  # a line number and its cells

_DELIMITERS = "\t,;"


def json_rows(path: Path, lines: list[tuple[int, str]]) -> list[Row]:
    """The first row holds the keys, as a header would."""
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
    """The first of tab, comma and semicolon that most of the opening lines have, outside quotes."""
    lines = [re.sub(r'"[^"]*"', "", line).rstrip() for line in text.split("\n", 50)[:50]]
    return max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))


def _split(path: Path, text: str, delimiter: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        # Spaces may follow a closing quote; csv only knows about those before an opening one.
        tidy = re.sub(rf'" ++(?={re.escape(delimiter)}|$)', '"', line)
        try:
            reader = csv.reader(
                io.StringIO(tidy), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            cells = next(reader, [])
        except csv.Error as error:
            if delimiter != "\t":
                raise InputError(
                    f"{path}, line {number}: {error}. Close each quote on its own line, and "
                    "double any quote inside it."
                ) from None
            cells = line.split("\t")  # between tabs, a quotation mark is often just a word
        if any(cell.strip() for cell in cells):
            rows.append((number, cells))
    return rows
