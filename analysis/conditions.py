"""Conditions such as `id/accuracy >= 0.9`, on a run or on a config's means."""

import ctypes
import re
import reprlib
from collections.abc import Mapping
from functools import cache
from typing import Literal

from pydantic import BaseModel, ConfigDict

_CONSTRAINT = re.compile(
    r"(?P<name>[^<>]++)(?P<operator>[<>]=?)\s*+"
    r"(?P<bound>[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?)\s*+"
)


class Constraint(BaseModel):
    """A bound on a metric or a parameter."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    operator: Literal[">=", "<=", ">", "<"]
    bound: float

    def shortfall(self, value: float) -> float:
        """At most 0 where the constraint holds."""
        if value == _as_float32(self.bound):  # as torch's 0.9 is 0.89999998
            value = self.bound
        gap = self.bound - value if ">" in self.operator else value - self.bound
        return 1e-12 if gap == 0 and "=" not in self.operator else gap

    def holds(self, value: float | None) -> bool:
        """A missing value meets no condition."""
        return value is not None and self.shortfall(value) <= 0

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.bound:g}"


@cache
def _as_float32(number: float) -> float:
    return ctypes.c_float(number).value if 1e-30 < abs(number) < 1e6 else number


@cache
def parse_constraint(text: str) -> Constraint:
    match = _CONSTRAINT.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
    if not match:
        raise ValueError(f'write {reprlib.repr(text)} in the form "id/accuracy >= 0.9"')
    return Constraint.model_validate({**match.groupdict(), "name": match["name"].strip()})


class FitRule:
    """Conditions joined by `and`, which a run meets if it has fitted its training data."""

    def __init__(self, text: str) -> None:
        self.conditions = [parse_constraint(part) for part in text.split(" and ")]
        self.main = self.conditions[0]

    def holds(self, metrics: Mapping[str, float]) -> bool:
        """A further condition counts only where the run has its metric."""
        further = (rule for rule in self.conditions[1:] if rule.name in metrics)
        return all(rule.holds(metrics.get(rule.name)) for rule in (self.main, *further))

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))
