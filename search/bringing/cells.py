"""What the cells of a column mean, as people and tools write them."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gensweep.data.errors import InputError

_EMPTY = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "<na>", "null", "nat"}
_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
_WITH_MARKS = re.compile(r"[-+]?\d[\d.,' ]*(e[-+]?\d+)?%?", re.I | re.ASCII)
_FULL_WIDTH_NUMBER = re.compile(r"[-+\uff0b-\uff19.]+")
_GROUPED = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}([,' ]\d{3})+|\d+)(\.\d*)?(e[-+]?\d+)?", re.I),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}([.' ]\d{3})+|\d+)(,\d*)?(e[-+]?\d+)?", re.I),
}
_TIDY = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\u200b": ""})


def values_of(name: str, cells: Sequence[Any], decimal_mark: str | None = None) -> list[Any]:
    """Return a column's values, with None for an empty cell.

    `decimal_mark` is the one to assume where the column itself leaves it open, as `1,234` does.
    """
    texts = {cell: _tidied(cell) for cell in {c for c in cells if isinstance(c, str)}}
    mark = _decimal_mark(name, list(texts.values()), decimal_mark)
    known = {cell: _value_of(text, mark) for cell, text in texts.items()}
    # `none` is a value of its own among words, as in `augmentation: none`.
    words = (value for value in known.values() if isinstance(value, str))
    if all(word.lower() == "none" for word in words):
        known = {cell: None if isinstance(value, str) else value for cell, value in known.items()}
    values = [known[cell] if isinstance(cell, str) else _plain(cell) for cell in cells]
    numbers = [value for value in values if type(value) in (int, float)]
    finite = [number for number in numbers if isinstance(number, int) or math.isfinite(number)]
    kind = int if all(n == int(n) and (type(n) is int or abs(n) < 2**53) for n in finite) else float
    return [kind(v) if type(v) in (int, float) and abs(v) < 1e308 else v for v in values]


def _tidied(cell: str) -> str:
    text = cell.translate(_TIDY).strip()
    if _FULL_WIDTH_NUMBER.fullmatch(text):
        text = unicodedata.normalize("NFKC", text)
    # A spreadsheet's guard against formulas.
    return text[1:] if text.startswith("'") and text[1:2] in tuple("=+-@") else text


def decimal_marks(text: str) -> set[str]:
    """Return the decimal marks with which a text is a number."""
    if not _WITH_MARKS.fullmatch(text):
        return set()
    return {mark for mark, form in _GROUPED.items() if form.fullmatch(text.rstrip("% "))}


def _decimal_mark(name: str, texts: Sequence[str], usual: str | None) -> str:
    with_commas = [text for text in texts if "," in text and decimal_marks(text)]
    if not with_commas and usual != ",":
        return "."
    options = {text: decimal_marks(text) for text in texts if re.search("[.,]", text)}
    options = {text: marks for text, marks in options.items() if marks}
    possible = {".", ","}.intersection(*options.values())
    if len(possible) == 1:
        return possible.pop()
    if possible and usual:
        return usual
    raise InputError(
        f"the column {name} has {(with_commas or texts)[0]!r}, and it cannot be told whether a "
        "comma there separates thousands or decimals. Save the numbers with a decimal point, and "
        "no other marks."
    )


def _value_of(text: str, mark: str) -> Any:
    if text.lower() in _EMPTY:
        return None
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    is_plain = _NUMBER.fullmatch(text) and (mark == "." or "." not in text)
    if is_plain or mark in decimal_marks(text):
        if not is_plain:
            text = re.sub(r"[%' ]", "", text.replace("," if mark == "." else ".", ""))
        text = text.replace(",", ".")
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 100 else float(text)
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, int | float | str) else str(value)
