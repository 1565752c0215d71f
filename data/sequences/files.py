"""Users' files of pairs: SCAN's `IN: ... OUT: ...` lines, a table, JSON, or two files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.data.sequences import tables
from gensweep.data.sequences.columns import Column, find_cases, find_layout
from gensweep.data.sequences.grammar import Example
from gensweep.data.sequences.tables import Row

MAX_BYTES = 200_000_000
MAX_WORDS = 1000  # in a command, or in its actions
PairFiles = Path | tuple[Path, Path]  # one file of pairs, or the commands' and the actions'

_SCAN_START = re.compile(r"\s*+IN\s*+:", re.IGNORECASE)
_SCAN_MIDDLE = re.compile(r"\sOUT\s*+:", re.IGNORECASE)
_JSON_START = re.compile(r'\s*+\{\s*+"[^"]*+"\s*+:[^\t]*$')
_ARRAY_START = re.compile(r'\s*+\[\s*+\{\s*+"')
_PARTNERS = {".src": (".tgt", ".trg"), ".source": (".target",)}


class LabelledPairs(NamedTuple):
    """What a file holds."""

    pairs: list[Example]
    cases: list[str] | None = None
    """The kind of each pair, if the file says."""


def with_partner(files: PairFiles | None) -> PairFiles | None:
    """`train.src` stands for itself and the `train.tgt` beside it."""
    if isinstance(files, Path):
        for suffix in _PARTNERS.get(files.suffix, ()):
            if files.with_suffix(suffix).is_file():
                return files, files.with_suffix(suffix)
    return files


def read_pairs(files: PairFiles, columns: tuple[Column, Column] | None = None) -> list[Example]:
    """`columns` are a table's input and output. Raises InputError, naming the file and the line."""
    return read_labelled(files, columns).pairs


def read_labelled(
    files: PairFiles, columns: tuple[Column, Column] | None, case_column: Column | None = None
) -> LabelledPairs:
    path, cases = files if isinstance(files, Path) else files[0], None
    text = _text_of(path)
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not isinstance(files, Path):
        rows = _parallel_rows(files, text, _text_of(files[1]))
    elif path.suffix in _PARTNERS and "\t" not in text and "OUT" not in text:
        raise InputError(
            f"{path} seems to hold only commands, and no {_PARTNERS[path.suffix][0]} file lies "
            "beside it. Name both files, as in [train.src, train.out]."
        )
    elif any(_SCAN_START.match(line) for _, line in lines[:5]):
        rows = list(_scan_rows(path, lines))
    elif lines and (_JSON_START.match(lines[0][1]) or _ARRAY_START.match(text)):
        lines = tables.array_items(path, text) if _ARRAY_START.match(text) else lines
        rows, cases = _chosen_cells(path, tables.json_rows(path, lines), None, columns, case_column)
    else:
        rows, delimiter = tables.separated_rows(path, text)
        rows, cases = _chosen_cells(path, rows, delimiter, columns, case_column)
    if not rows:
        raise InputError(f"{path} holds no pairs. Write one a line, as in `IN: jump OUT: I_JUMP`.")
    if case_column is not None and cases is None:
        raise InputError(f"case_column: {path} has no columns. Remove it, or give a table.")
    return LabelledPairs([_pair(path, number, cells) for number, cells in rows], cases)


def _text_of(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB. Use a sample of it.")
    return unicodedata.normalize("NFC", read_text(path)).replace("\ufeff", "")


def write_pairs(path: Path, pairs: Iterable[Example]) -> None:
    lines = (f"IN: {' '.join(x.command)} OUT: {' '.join(x.actions)}\n" for x in pairs)
    path.write_text("".join(lines), encoding="utf-8", newline="\n")


def _scan_rows(path: Path, lines: list[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        start = _SCAN_START.match(line)
        cells = _SCAN_MIDDLE.split(line[start.end() :], maxsplit=1) if start else []
        if line.strip() in ("*SUPPORT*", "*QUERY*", "*GRAMMAR*"):
            raise InputError(
                f"{path} is an episode of MLC, whose queries must stay out of training. Save the "
                "pairs under *SUPPORT* as the `train_file`, and those under *QUERY* as the "
                "`ood_file`."
            )
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not of the form `IN: ... OUT: ...`. "
                "Mend or remove the line."
            )
        yield number, cells


def _parallel_rows(paths: tuple[Path, Path], *texts: str) -> list[Row]:
    """Blank lines are skipped only if both files have them in the same places between pairs."""
    sources, targets = (text.strip().split("\n") for text in texts)
    if len(sources) != len(targets):
        raise InputError(
            f"{paths[0]} has {len(sources):,} lines and {paths[1]} has {len(targets):,}, so they "
            "do not pair up. Give each command its actions, on the line with the same number."
        )
    rows = enumerate(map(list, zip(sources, targets, strict=True)), 1)
    return [(number, cells) for number, cells in rows if "".join(cells).strip()]


def _chosen_cells(
    path: Path,
    rows: list[Row],
    delimiter: str | None,
    columns: tuple[Column, Column] | None,
    case_column: Column | None,
) -> tuple[list[Row], list[str] | None]:
    """Each row's command and actions, and the cases. With no `delimiter` they came from JSON."""
    if not rows:
        return [], None
    # A sheet may start in column B. Numbered columns are counted as they stand.
    while not columns and not any(cells[0].strip() for _, cells in rows):
        rows = [(number, cells[1:]) for number, cells in rows]
    first = rows[0][1]
    layout = find_layout(path, [cells for _, cells in rows], columns, keyed=delimiter is None)
    source, target, width = layout.source, layout.target, len(first)
    if layout.has_header:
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
    cases = find_cases(path, first, [cells for _, cells in rows], layout, case_column)
    return [(number, [cells[source], cells[target]]) for number, cells in rows], cases


def _pair(path: Path, number: int, cells: list[str]) -> Example:
    pair = Example(tuple(cells[0].split()), tuple(cells[1].split()))
    for name, words in zip(("the command has", "the actions have"), pair, strict=True):
        if not 1 <= len(words) <= MAX_WORDS:
            raise InputError(
                f"{path}, line {number}: {name} {len(words)} words. Give 1 to {MAX_WORDS}."
            )
    return pair
