"""The combinations of a space's other parameters, for each of which some are searched anew."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gensweep.data.errors import InputError
from gensweep.data.files import digest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.candidate import ImpossibleError
from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.space import NotFiniteError, Pick, Sample, Space
from gensweep.search.definition.task_plan import TaskPlan

_MOST_GROUPS = 1000
_PROBES = 50  # values of the searched parameters that are tried, to see that a group is possible
_LOG_RATIO = 8  # a list that spans this factor or more is taken on a log scale


def group_id(task: str, picked: Mapping[str, Any], searched: Collection[str]) -> str:
    """Return an id that is shared by the configs that differ in nothing but the `searched`
    parameters.
    """
    return digest([task, {name: value for name, value in picked.items() if name not in searched}])


@dataclass(frozen=True)
class Group:
    """One setting of the parameters that a question does not search."""

    task: TaskPlan
    values: dict[str, Any]

    @property
    def id(self) -> str:
        return group_id(self.task.label, self.values, ())

    def walk(self, pick: Pick) -> Sample:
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


def list_groups(key: str, task: TaskPlan, searched: Sequence[str]) -> tuple[list[Group], list[str]]:
    """Return the possible groups, and the refusal of each other one. `key` is for messages."""
    ranges = task.space.definition
    if not isinstance(ranges, Mapping):
        raise InputError(f"{key}: it needs a space that is a mapping, not a function.")
    if task.space.listed is not None:
        found = (
            {n: v for n, v in point.items() if n not in searched} for point in task.space.listed
        )
        distinct = {group_id(task.label, values, ()): values for values in found}
        _check_count(key, len(distinct))
        return [Group(task, values) for values in distinct.values()], []
    others = {name: allowed for name, allowed in ranges.items() if name not in searched}
    for name, allowed in others.items():
        if not allowed.when.keys().isdisjoint(searched):
            raise InputError(f"{task.prefix}space.{name}: its `when` names what `{key}` searches.")
    try:
        points = list(islice(Space(others).grid(), _MOST_GROUPS + 1))
    except NotFiniteError as error:
        raise InputError(
            f"{task.prefix}space.{error}: `{key}` answers for each value of it, so it cannot be a "
            "continuous range. Give it a step or a list of values."
        ) from None
    _check_count(key, len(points))
    groups: dict[str, Group] = {}  # by an example's key, since a parameter may be moot
    refusals = []
    for group in (Group(task, point.values) for point in points):
        try:
            groups.setdefault(_example_key(group), group)
        except ImpossibleError as error:
            refusals.append(str(error))
    return list(groups.values()), refusals


def _check_count(key: str, groups: int) -> None:
    if groups > _MOST_GROUPS:
        raise InputError(
            f"{key}: the other parameters have more than {_MOST_GROUPS:,} combinations. Use fewer."
        )


def _example_key(group: Group) -> str:
    rng = np.random.default_rng(0)

    def pick(name: str, allowed: Range) -> Any:
        return spaces.draw(allowed, rng)

    for _ in range(_PROBES):
        with suppress(ImpossibleError):
            return group.task.candidate(group.walk(pick)).key
    return group.task.candidate(group.walk(pick)).key
