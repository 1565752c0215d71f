"""The errors that gensweep raises on purpose. They live in the lowest layer so all can use them."""

import difflib
from collections.abc import Iterable


class GensweepError(Exception):
    """Something went wrong that the message explains in full; no traceback is needed."""


class InputError(GensweepError, ValueError):
    """A parameter, sweep or file is wrong. The message names the field, the value and the fix."""


def suggest(name: object, known: Iterable[str]) -> str:
    """The closing sentence of an "unknown name" error."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."


def last_line(text: str) -> str:
    """Of a traceback or a log: the line that says what went wrong."""
    return "".join(text.strip().splitlines()[-1:])
