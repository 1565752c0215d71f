"""Conditions that select configs or rows by their values, as in `wd > 0 and optimizer == sgd`."""

import json
import math
import operator
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_CLAUSE = re.compile(
    r"""\s*+(?P<name>`[^`]++`|[^<>=!`"']+?)\s*+(?P<operator>[<>!=]=|[<>=])\s*+"""
    r"""(?P<value>"(?:[^"\\]|\\.)*+"|'[^']*+'|[^<>=!"'&|]+?)"""
    r"(?:\s++(?P<joint>and|or)\s++|\s*+$)"
)
_ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_LONGEST = 2000


@dataclass(frozen=True)
class Clause:
    """One comparison of a named value."""

    name: str
    operator: str
    value: Any

    def holds(self, found: Any) -> bool:
        if self.operator in _ORDERS:
            return _is_number(found) and _ORDERS[self.operator](found, self.value)
        is_equal = found == self.value and isinstance(found, bool) == isinstance(self.value, bool)
        if isinstance(found, str) and not isinstance(self.value, str):
            is_equal = _value_of(found) == self.value
        return is_equal == (self.operator == "==")

    def __str__(self) -> str:
        name = f"`{self.name}`" if re.search(r"""[<>=!"']""", self.name) else self.name
        is_a_word = isinstance(self.value, str) and re.fullmatch(r"[\w./-]+", self.value)
        if is_a_word and _value_of(self.value) == self.value:
            return f"{name} {self.operator} {self.value}"
        return f"{name} {self.operator} {json.dumps(self.value)}"


@dataclass(frozen=True)
class Selection:
    """Alternatives joined by `or`, each of which is clauses joined by `and`."""

    alternatives: tuple[tuple[Clause, ...], ...]

    @classmethod
    def parse(cls, text: str) -> "Selection":
        """Raises ValueError for a text of another form."""
        rest = text.replace("≥", ">=").replace("≤", "<=")
        alternatives: list[list[Clause]] = [[]]
        while True:
            found = _CLAUSE.match(rest) if len(rest) < _LONGEST else None
            if found is None:
                raise ValueError(
                    f'{reprlib.repr(text)} is no condition. Write it as in "wd > 0" or '
                    '"optimizer == sgd", and join several with `and` or `or`.'
                )
            alternatives[-1].append(_clause(found))
            if found["joint"] is None:
                return cls(tuple(map(tuple, alternatives)))
            if found["joint"] == "or":
                alternatives.append([])
            rest = rest[found.end() :]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(c.name for clauses in self.alternatives for c in clauses))

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Return whether the values meet it. A clause on a value that they lack is not met."""
        return any(
            all(c.name in values and c.holds(values[c.name]) for c in clauses)
            for clauses in self.alternatives
        )

    def may_hold(self, values: Mapping[str, Any]) -> bool:
        """Return whether the values meet it, or could if those that they lack were known."""
        return any(
            all(c.name not in values or c.holds(values[c.name]) for c in clauses)
            for clauses in self.alternatives
        )

    def __str__(self) -> str:
        return " or ".join(" and ".join(map(str, clauses)) for clauses in self.alternatives)


def _clause(found: re.Match[str]) -> Clause:
    name, text = found["name"].strip("` "), found["value"].strip()
    value = text[1:-1] if text.startswith("'") else _value_of(text)
    if found["operator"] in _ORDERS and not _is_number(value):
        raise ValueError(
            f"{reprlib.repr(text)} is no number. Compare {name} with == or != instead."
        )
    return Clause(name, "==" if found["operator"] == "=" else found["operator"], value)


def _value_of(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (int, float, json.loads):
        with suppress(ValueError):
            value = read(text)
            return text if isinstance(value, float) and not math.isfinite(value) else value
    return text


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
