"""Users' files of pairs: SCAN's `IN: ... OUT: ...` lines, or a table with two columns or more."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.data.sequences.columns import Column, find_layout
from gensweep.data.sequences.grammar import Example

MAX_BYTES = 200_000_000
MAX_WORDS = 1000  # in a command, or in its actions

_SCAN_START = re.compile(r"\s*+IN\s*+:", re.IGNORECASE)
_SCAN_MIDDLE = re.compile(r"\sOUT\s*+:", re.IGNORECASE)
_DELIMITERS = "\t,;"

_Row = tuple[int, list[str]]  # a line number and its cells


def read_pairs(path: Path, columns: tuple[Column, Column] | None = None) -> list[Example]:
    """`columns` are a table's input and output. Raises InputError, naming the file and the line."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB. Use a sample of it.")
    text = unicodedata.normalize("NFC", read_text(path)).replace("\ufeff", "")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    is_scan = any(_SCAN_START.match(line) for _, line in lines[:5])
    rows = _scan_rows(path, lines) if is_scan else _table_rows(path, text, columns)
    pairs = [_pair(path, number, cells) for number, cells in rows]
    if not pairs:
        raise InputError(f"{path} holds no pairs. Write one a line, as in `IN: jump OUT: I_JUMP`.")
    return pairs


def write_pairs(path: Path, pairs: Iterable[Example]) -> None:
    lines = (f"IN: {' '.join(x.command)} OUT: {' '.join(x.actions)}\n" for x in pairs)
    path.write_text("".join(lines), encoding="utf-8", newline="\n")


def _scan_rows(path: Path, lines: list[tuple[int, str]]) -> Iterator[_Row]:
    for number, line in lines:
        start = _SCAN_START.match(line)
        cells = _SCAN_MIDDLE.split(line[start.end() :], maxsplit=1) if start else []
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not of the form `IN: ... OUT: ...`. "
                "Mend or remove the line."
            )
        yield number, cells


def _table_rows(path: Path, text: str, columns: tuple[Column, Column] | None) -> list[_Row]:
    hint = re.match(r"sep=(.)\n", text)  # as Excel writes it
    delimiter = hint[1] if hint else _delimiter(text)
    rows = _split(path, text[hint.end() - 1 :] if hint else text, delimiter)
    if not rows:
        return []
    # A sheet may start in column B. Numbered columns are counted as they stand.
    while not columns and not any(cells[0].strip() for _, cells in rows):
        rows = [(number, cells[1:]) for number, cells in rows]
    first = rows[0][1]
    source, target, has_header = find_layout(path, [cells for _, cells in rows], columns)
    width = len(first)
    if has_header:
        rows = [row for row in rows if row[1] != first]  # joined files repeat it
    for number, cells in rows:
        if len(cells) <= max(source, target):
            raise InputError(
                f"{path}, line {number}: {' '.join(cells)[:60]!r} is no pair. Give a command and "
                "its actions, separated by a tab or a comma, or as `IN: ... OUT: ...`."
            )
        if delimiter != "\t" and any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, where the first line has {width}. "
                "Put quotes around a cell that holds the separator."
            )
    return [(number, [cells[source], cells[target]]) for number, cells in rows]


def _delimiter(text: str) -> str:
    """The first of tab, comma and semicolon that most of the opening lines have, outside quotes."""
    lines = [re.sub(r'"[^"]*"', "", line).rstrip() for line in text.split("\n", 50)[:50]]
    return max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))


def _split(path: Path, text: str, delimiter: str) -> list[_Row]:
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


def _pair(path: Path, number: int, cells: list[str]) -> Example:
    pair = Example(tuple(cells[0].split()), tuple(cells[1].split()))
    for name, words in zip(("the command has", "the actions have"), pair, strict=True):
        if not 1 <= len(words) <= MAX_WORDS:
            raise InputError(
                f"{path}, line {number}: {name} {len(words)} words. Give 1 to {MAX_WORDS}."
            )
    return pair
