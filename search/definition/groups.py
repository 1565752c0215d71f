"""The combinations of a space's other parameters, for each of which some are searched anew."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.space import Pick, Point
from gensweep.search.definition.task_plan import TaskPlan

_LOG_RATIO = 8  # a list that spans this factor or more is taken on a log scale


def group_id(task: str, picked: Mapping[str, Any], searched: Collection[str]) -> str:
    """Shared by the configs that differ in nothing but the `searched` parameters."""
    return digest([task, {name: value for name, value in picked.items() if name not in searched}])


@dataclass(frozen=True)
class Group:
    """One setting of the parameters that a `threshold` or `tune` does not search."""

    task: TaskPlan
    values: dict[str, Any]

    @property
    def id(self) -> str:
        return group_id(self.task.label, self.values, ())

    def walk(self, pick: Pick) -> Point:
        """`pick` is asked only for the searched parameters."""
        values = self.values
        return self.task.space.walk(
            lambda n, allowed: values[n] if n in values else pick(n, allowed)
        )


@dataclass(frozen=True)
class Axis:
    """A numeric parameter's range as places from 0 to 1."""

    allowed: Range

    @property
    def ends(self) -> tuple[float, float]:
        if isinstance(self.allowed, Choice):
            return min(self.allowed.values), max(self.allowed.values)
        return self.allowed.min, self.allowed.max

    @property
    def is_log(self) -> bool:
        if isinstance(self.allowed, Choice):
            return 0 < _LOG_RATIO * self.ends[0] <= self.ends[1]
        return self.allowed.log

    def place(self, value: float) -> float:
        low, high, at = (math.log(x) if self.is_log else x for x in (*self.ends, value))
        return (at - low) / (high - low)

    def value(self, place: float) -> float:
        low, high = self.ends
        return low * (high / low) ** place if self.is_log else low + place * (high - low)

    def levels(self, count: int) -> list[Any]:
        """Up to `count` values that a run can have, evenly spread and in order."""
        if isinstance(self.allowed, Choice):
            values = sorted(self.allowed.values)
            picks = (round(k * (len(values) - 1) / (count - 1)) for k in range(count))
            return list(dict.fromkeys(values[pick] for pick in picks))
        exact = (self._rounded(k / (count - 1), 0.2 / count) for k in range(count))
        return list(dict.fromkeys(spaces.snap(self.allowed, value) for value in exact))

    def _rounded(self, place: float, slack: float) -> float:
        """The value at `place`, with as few digits as keep it within `slack` of there."""
        exact = self.value(place)
        if isinstance(self.allowed, Int):
            return exact
        rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 17))
        return next((v for v in rounded if abs(self.place(v) - place) <= slack), exact)
