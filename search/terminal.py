"""All that gensweep prints. Users' text is never taken for markup, a formula or an escape."""

import io
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gensweep.analysis.text import printable, write_csv
from gensweep.data.errors import shorten

_UNLIMITED = 10_000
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
    console = Console()
    if not (wrap_last and console.is_terminal):
        console = Console(width=_UNLIMITED)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(headers, 1):
        table.add_column(plain_text(header), no_wrap=place < len(headers), overflow="fold")
    for row in rows:
        table.add_row(*map(plain_text, row))
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def plain_text(text: str, style: str = "") -> Text:
    return Text(printable(shorten(text, _LONGEST_CELL)), style)


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: str) -> None:
    if output_format == "json":
        print("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]")
    elif rows:
        write_csv([rows[0], *(row.values() for row in rows)], text := io.StringIO())
        sys.stdout.write(printable(text.getvalue()))
