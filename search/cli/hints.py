"""Commands that the user may want to run next."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from gensweep.search.terminal import print_line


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
        print_line(f"  {line:<{max(map(len, lines))}}  # {purpose}")
