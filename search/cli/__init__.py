"""The `gensweep` command."""

import io
import os
import sys

from gensweep.data.errors import GensweepError, InputError


def prepare_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines at once, for logs and pipes; and an ASCII terminal gets `?` for ±, not a crash.
        sys.stdout.reconfigure(line_buffering=True, errors="replace")


def exit_code(error: GensweepError) -> int:
    return 2 if isinstance(error, InputError) else 1


def main() -> None:
    from gensweep.search.cli.app import app

    prepare_output()
    try:
        app(prog_name="gensweep")
    except GensweepError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(exit_code(error))
    except BrokenPipeError:  # as in `gensweep results NAME | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
