"""Numbers and mappings, as scripts really print them."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from gensweep.trainables.metrics.reader import SUMMARY, UNREADABLE, Record

# A number with whatever wraps it, as in `tensor(0.93)`, `"3.0"` or `1,234.5`.
NUMBER = (
    r"""(?P<wrapper>[A-Za-z_][\w.]*+\(\[*+)?["']?(?P<number>[-+−]?(?:"""
    r"(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)?|\d++,\d++(?![.,]\d)"
    r"|\d++(?:\.\d++|\.(?=[eE][-+]?\d))?|\.\d++)(?:[eE][-+]?\d++)?"
    r"""|(?i:nan|infinity|inf)\b))(?(wrapper)[^()]*+\)|["']?)"""
)
_WHOLE_NUMBER = re.compile(rf"\s*+{NUMBER}\s*+[%.,;]*+\s*+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_NUMBERS = frozenset([int, float])
_JSON = json.JSONDecoder()
_WORDS = {"nan": math.nan, "inf": math.inf, "infinity": math.inf, "true": 1, "false": 0}


def number_in(text: str) -> float | None:
    """Return the number that a text is, or None if it is anything more or less than one."""
    with suppress(ValueError):
        return float(text) if "_" not in text else None
    if not (found := _WHOLE_NUMBER.fullmatch(text)):
        return None
    digits = found["number"].replace("−", "-")
    return float(digits.replace(",", "" if _THOUSANDS.fullmatch(digits) else "."))


def literal_at_start(text: str) -> Any:
    """Return the JSON or Python value that a text starts with, or None if it is neither."""
    try:
        return _JSON.raw_decode(text)[0]
    except (ValueError, RecursionError):
        pass
    plain = re.sub(r"<[^<>]*>", "None", text[: 1 + max(map(text.rfind, "}]"))])  # as in grad_fn=<>
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return _value(ast.parse(plain, mode="eval").body)
    return None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict(keys, values):
            return {str(_value(key)): _value(v) for key, v in zip(keys, values, strict=True)}
        case ast.Tuple([_]):  # a shape
            return "..."
        case ast.List(items) | ast.Tuple(items):
            return [*map(_value, items)]
        case ast.Call(args=[first, *_]):
            inner = _value(first)
            return inner[0] if isinstance(inner, list) and len(inner) == 1 else inner
        case ast.UnaryOp(ast.USub(), operand) if isinstance(inner := _value(operand), int | float):
            return -inner
        case ast.Name(word):
            return _WORDS.get(word.lower())
        case ast.Constant(value):
            return value
    return "..."


def record_of(found: Mapping[str, Any]) -> Record:
    """Return a mapping's numbers and texts. A nested one gives names such as `val/accuracy`."""
    if _NUMBERS.issuperset(map(type, found.values())) and "" not in found:
        with suppress(OverflowError):
            return dict(zip(found, map(float, found.values()), strict=False))
    return dict(_cells(found, ""))


def unreadable_record(text: str) -> Record:
    """Return a record that takes back the metrics which a broken mapping names."""
    names = re.findall(r"""["']([^"'{}]+)["']\s*:""", text)
    lost = (name for name in names if name not in ("step", "epoch"))
    return {**dict.fromkeys(lost, UNREADABLE), SUMMARY: 1}


def _cells(found: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float | str | None]]:
    for name, value in found.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}/")
        elif not name:
            continue
        elif value is None or type(value) is float:
            yield prefix + name, value
        elif isinstance(value, int):
            yield prefix + name, float(str(int(value)))  # through text, a huge one is inf
        elif isinstance(value, str):
            yield prefix + name, value if (number := number_in(value)) is None else number
        elif isinstance(value, list) and len(value) == 1:
            yield from _cells({name: value[0]}, prefix)
