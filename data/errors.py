"""The errors that gensweep raises on purpose. They live in the lowest layer so all can use them."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class GensweepError(Exception):
    """Something went wrong that the message explains in full; no traceback is needed."""

    exit_code = 1


class InputError(GensweepError, ValueError):
    """A parameter, sweep or file is wrong. The message names the field, the value and the fix."""

    exit_code = 2


def suggest(name: object, known: Iterable[str]) -> str:
    """The closing sentence of an "unknown name" error."""
    names = list(known)
    close = difflib.get_close_matches(str(name)[:200], names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."


def last_line(text: str) -> str:
    """Of a log: the line that most often says what went wrong."""
    return "".join(text.strip().splitlines()[-1:])


def brief(value: object) -> str:
    """A value for a message, however long or deeply nested it is."""
    limits = reprlib.Repr()
    limits.maxstring = limits.maxother = 200
    limits.maxlist = limits.maxtuple = limits.maxdict = 20
    limits.maxlevel = 3
    return limits.repr(value)


def shorten(text: str, most: int) -> str:
    """Cut the middle out of a text that has more than `most` characters."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]} [... {len(text) - 2 * half:,} characters left out ...] {text[-half:]}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """Return the first names as a list in words, with a count of the rest."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


@contextmanager
def prefix_errors(where: str) -> Iterator[None]:
    """Put the key that is being checked in front of each line of an InputError."""
    try:
        yield
    except InputError as error:
        lines = str(error).splitlines()
        raise type(error)("\n".join(f"{where}{line}" for line in lines)) from None
