"""Which two columns of a table hold the pairs. Where that is not plain, the user must say."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gensweep.data.errors import InputError, suggest

Column = int | str  # a number from 1, or a name in the header
Table = Sequence[Sequence[str]]

_INPUTS = {"in", "input", "command", "source", "src", "sentence", "question", "utterance", "text"}
_OUTPUTS = {"out", "output", "action", "target", "tgt", "trg", "logical form", "lf"}
_LIKELY_OUTPUTS = {"answer", "label"}  # as often, they stand beside the real output
_IDS = {"", "id", "idx", "index", "uid", "no", "#"}
_KNOWN = _INPUTS | _OUTPUTS | _LIKELY_OUTPUTS | (_IDS - {"", "no"})
_CASES = {"case", "category", "gen type", "generalization type", "generalisation type"}
MAX_CASES = 100
_NAME = re.compile(r"[^\W\d][\w.-]*")


class Layout(NamedTuple):
    """Where a table's pairs are."""

    source: int
    target: int
    has_header: bool


def find_layout(
    path: Path, rows: Table, named: tuple[Column, Column] | None, *, keyed: bool = False
) -> Layout:
    """`named` are the user's input and output column. `keyed` says that there is a header."""
    names = [_tidy(cell) for cell in rows[0]]
    if named:
        source, target = (_place(path, rows[0], column) for column in named)
        if source == target:
            raise InputError(f"{path}: input_column and output_column are one column. Name two.")
        by_name = any(isinstance(column, str) for column in named)
        return Layout(source, target, keyed or by_name or _has_known_header(names))
    if _has_known_header(names):
        layout = _by_header(names)
    else:
        is_plain = not (keyed or _starts_with_a_header(rows) or _starts_with_a_key(rows))
        layout = Layout(0, 1, has_header=False) if is_plain else None
    if layout is None:
        raise InputError(
            f"{path}: it is not clear which columns hold the pairs. Its first line has "
            f"{_listed(rows[0])}. Set input_column and output_column: to names if that line is a "
            "header, and to numbers if it is not."
        )
    return layout


def find_cases(
    path: Path, first: Sequence[str], rows: Table, layout: Layout, named: Column | None
) -> list[str] | None:
    """Each row's case: from the `named` column, or from one that plainly holds cases."""
    if named is not None:
        places = [_place(path, first, named)]
    elif layout.has_header:
        places = [place for place, name in enumerate(first) if _tidy(name) in _CASES]
    else:
        places = [2] if len(first) == 3 and {layout.source, layout.target} == {0, 1} else []
    if len(places) != 1:
        return None
    cases = [" ".join("".join(row[places[0] : places[0] + 1]).split()) for row in rows]
    kinds = set(cases)
    if named is not None and len(kinds) > MAX_CASES:
        raise InputError(
            f"case_column: column {named!r} of {path} has {len(kinds):,} different values, and "
            f"there may be {MAX_CASES} cases. Name another column."
        )
    are_labels = len(kinds) <= MAX_CASES and (layout.has_header or " " not in "".join(kinds))
    return cases if named is not None or (are_labels and any(kinds)) else None


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("_", " ").split()).lower().removesuffix("s")


def _listed(cells: Sequence[str]) -> str:
    return ", ".join(f"{n}: {cell.strip()[:40]!r}" for n, cell in enumerate(cells[:20], 1))


def _place(path: Path, first: Sequence[str], column: Column) -> int:
    cells = [cell.strip() for cell in first]
    if isinstance(column, int):
        if not 1 <= column <= len(cells):
            raise InputError(f"{path} has no column {column}. It has {_listed(first)}.")
        return column - 1
    places = [place for place, cell in enumerate(cells) if cell.lower() == column.strip().lower()]
    if len(places) > 1:
        raise InputError(f"{path} has {len(places)} columns called {column!r}. Rename one.")
    if not places:
        raise InputError(f"{path} has no column {column!r}. {suggest(column, cells)}")
    return places[0]


def _has_known_header(names: Sequence[str]) -> bool:
    return bool(_INPUTS & {*names}) and bool((_OUTPUTS | _LIKELY_OUTPUTS) & {*names})


def _by_header(names: Sequence[str]) -> Layout | None:
    sources = [place for place, name in enumerate(names) if name in _INPUTS]
    targets = [place for place, name in enumerate(names) if name in _OUTPUTS]
    targets = targets or [place for place, name in enumerate(names) if name not in _INPUTS | _IDS]
    is_plain = len(sources) == len(targets) == 1
    return Layout(sources[0], targets[0], has_header=True) if is_plain else None


def _starts_with_a_header(rows: Table) -> bool:
    """Whether the first line is lone names that no other line has, such as `english french`."""
    first = [cell.strip() for cell in rows[0] if cell.strip()]
    if len(rows) < 2 or not all(len(cell.split()) <= 3 for cell in first):
        return False
    words = {word for row in rows[1:] for cell in row for word in cell.split()}
    if any(cell in words for cell in first):
        return False
    if any(_tidy(cell) in _KNOWN for cell in first):
        return True
    # `jump I_JUMP` may well be the only line with its words, but a header has one style.
    one_style = len({cell.isupper() for cell in first}) == 1
    others_differ = any(len(cell.split()) > 1 for row in rows[1:] for cell in row)
    return one_style and others_differ and all(_NAME.fullmatch(cell) for cell in first)


def _starts_with_a_key(rows: Table) -> bool:
    """Whether the first of three or more columns looks like an id or a label, not a command."""
    keys = [row[0].split() for row in rows]
    if not any(cell.strip() for cell in rows[0][2:]) or any(len(k) > 1 for k in keys):
        return False
    numbered = all(re.search(r"\d", "".join(key)) for key in keys)
    return numbered or any(len(cell.split()) > 1 for row in rows for cell in row[2:])
