"""Tables, CSV and JSON on standard output. Users' text is never read as markup or as a formula."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gensweep.analysis.text import write_csv

_UNLIMITED = 10_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, wrap_last: bool = False
) -> None:
    """No cell is ever cut short. With `wrap_last` the last column folds to fit the terminal."""
    console = Console()
    if not (wrap_last and console.is_terminal):
        console = Console(width=_UNLIMITED)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(headers, 1):
        table.add_column(Text(header), no_wrap=place < len(headers), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_CONTROL.sub("?", cell)) for cell in row))
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: str) -> None:
    if output_format == "json":
        print("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]")
    elif rows:
        write_csv([rows[0], *(row.values() for row in rows)], sys.stdout)


def command(*words: object, store: Path | None) -> str:
    """A `gensweep` command line that can be pasted into a shell."""
    program = Path(sys.argv[0])
    # `make demo` runs the command from a virtual environment that is not activated.
    on_path = program.name != "gensweep" or shutil.which("gensweep") == str(program)
    where = ("--store", store) if store else ()
    return shlex.join(map(str, ("gensweep" if on_path else program, *words, *where)))


def print_next(steps: Sequence[tuple[Sequence[object], str]], store: Path | None) -> None:
    """Commands to try, each with its purpose."""
    lines = [command(*words, store=store) for words, _ in steps]
    print("\nNext:")
    for line, (_, purpose) in zip(lines, steps, strict=True):
        print(f"  {line:<{max(map(len, lines))}}  # {purpose}")
