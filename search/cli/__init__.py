"""The `gensweep` command: flags, and what to print around a call into the layers below.

It may import every other layer, and none imports it.
"""

import logging
import sys
import traceback

from gensweep.data.errors import GensweepError

log = logging.getLogger("gensweep")


def show_debug_log() -> None:
    """For `--debug`. Only gensweep's own logger is touched, so a task's logging stays its own."""
    from gensweep.trainables.workers.helper_process import LOG_FORMAT

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG)


def main() -> None:
    from gensweep.search import terminal
    from gensweep.search.cli.app import app

    terminal.prepare_output()
    log.setLevel(logging.WARNING)  # an inline task may lower the root logger's level
    try:
        app(prog_name="gensweep")
    except BrokenPipeError:  # as in `gensweep results NAME | head`
        terminal.discard(sys.stdout)
    except Exception as error:
        if log.isEnabledFor(logging.DEBUG):
            error.__suppress_context__ = False  # show what a short message stands for
            traceback.print_exception(error)
        if isinstance(error, GensweepError):
            terminal.say(f"Error: {error}")
            sys.exit(error.exit_code)
        terminal.say(
            f"Error: {type(error).__name__}: {error}\n"
            "gensweep did not expect that. Add --debug to see where it happened."
        )
        sys.exit(1)
