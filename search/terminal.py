"""All that gensweep prints. Users' text is never taken for markup, a formula or an escape."""

import io
import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from rich.cells import cell_len
from rich.text import Text

from gensweep.analysis.text import printable, write_csv
from gensweep.data.errors import shorten

_GAP, _NARROWEST = "  ", 20
_LONGEST_MESSAGE, _LONGEST_CELL = 6000, 400


def prepare_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines at once, for logs and pipes; and an ASCII terminal gets `?` for ±, not a crash.
        sys.stdout.reconfigure(line_buffering=True, errors="replace")


def say(message: str) -> None:
    """Progress, a warning or an error, on standard error. If nobody listens, work goes on."""
    if sys.stderr is not None:
        try:
            print(printable(shorten(message, _LONGEST_MESSAGE)), file=sys.stderr)
        except (OSError, ValueError):
            discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Point a broken stream at nothing, or Python would fail on it again as it exits."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), stream.fileno())


def print_line(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(shorten(text, _LONGEST_MESSAGE)))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, wrap_last: bool = False
) -> None:
    """Cells are not cut to fit. With `wrap_last` the last column folds to fit the terminal."""
    # rich's own tables take three milliseconds a row.
    lines = [[printable(shorten(cell, _LONGEST_CELL)) for cell in row] for row in (headers, *rows)]
    lines = [[" ".join(cell.splitlines()) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = max(shutil.get_terminal_size().columns - indent, _NARROWEST)
    if wrap_last and sys.stdout.isatty() and room < widths[-1]:
        widths[-1] = room
        lines = [
            [*line[:-1], f"\n{' ' * indent}".join(textwrap.wrap(line[-1], room))] for line in lines
        ]
    header, *body = (
        _GAP.join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )
    line = "─" if "utf" in str(getattr(sys.stdout, "encoding", None) or "utf").lower() else "-"
    print("\n".join([header, line * (indent + widths[-1]), *body]))


def plain_text(text: str, style: str = "") -> Text:
    return Text(printable(shorten(text, _LONGEST_CELL)), style)


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: str) -> None:
    if output_format == "json":
        print("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]")
    elif rows:
        write_csv([rows[0], *(row.values() for row in rows)], text := io.StringIO())
        sys.stdout.write(printable(text.getvalue()))
