"""A sweep's `threshold`, `tune` and `racing`, checked against its tasks before any run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from gensweep.data.errors import InputError, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Axis, Group
from gensweep.search.definition.ranges import Choice, Range
from gensweep.search.definition.sections import Threshold
from gensweep.search.definition.space import NotFiniteError, Space
from gensweep.search.definition.spec import SweepSpec
from gensweep.search.definition.task_plan import ImpossibleError, TaskPlan, naming

_MOST_GROUPS = 1000
_PROBES = 50  # values of the searched parameters that are tried, to see that a group is possible


def check_threshold(threshold: Threshold, task: TaskPlan) -> None:
    ranges, name = task.ranges(), threshold.parameter
    with naming("threshold.parameter: "):
        if name not in ranges:
            raise InputError(f"the space does not vary {name!r}. {suggest(name, ranges)}")
        allowed = ranges[name]
        if isinstance(allowed, Choice) and not spaces.are_numbers(allowed.values):
            raise InputError(f"{name} takes {allowed}, which are not all numbers. Name another.")
        if spaces.size(allowed) == 1:
            raise InputError(f"{name} has only one value. Give it a range.")
        if allowed.when:
            raise InputError(f"{name} has a `when`, but must vary in every config. Remove it.")
    with naming("threshold.success: "):
        check_is_metric(threshold.rule.name, task)
    if Axis(allowed).is_log and threshold.within is not None and threshold.within <= 1:
        raise InputError(
            f"threshold.within: {threshold.within:g} can never be reached, since on a log scale it "
            "is high / low. Give a factor above 1, such as 1.5."
        )


def check_is_metric(name: str, task: TaskPlan) -> None:
    task.check_name(name)
    if name in task.example().params:
        raise InputError(f"{name} is a parameter. Name a metric.")


def searched_names(spec: SweepSpec) -> tuple[str, ...]:
    """The parameters that are searched anew for each combination of the others."""
    if spec.threshold:
        return (spec.threshold.parameter,)
    return tuple(spec.tune.space) if spec.tune else ()


def list_groups(key: str, task: TaskPlan, searched: Sequence[str]) -> tuple[list[Group], list[str]]:
    """The possible groups, and why each of the others is not. `key` is what asks for them."""
    ranges = task.space.definition
    if not isinstance(ranges, Mapping):
        raise InputError(f"{key}: it needs a space that is a mapping, not a function.")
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
    if len(points) > _MOST_GROUPS:
        raise InputError(
            f"{key}: the other parameters have more than {_MOST_GROUPS:,} combinations. Use fewer."
        )
    groups: dict[str, Group] = {}  # by an example's key, since a parameter may be moot
    refusals = []
    for group in (Group(task, point.values) for point in points):
        try:
            groups.setdefault(_example_key(group), group)
        except ImpossibleError as error:
            refusals.append(str(error))
    return list(groups.values()), refusals


def _example_key(group: Group) -> str:
    rng = np.random.default_rng(0)

    def pick(name: str, allowed: Range) -> Any:
        return spaces.draw(allowed, rng)

    for _ in range(_PROBES):
        with suppress(ImpossibleError):
            return group.task.candidate(group.walk(pick)).key
    return group.task.candidate(group.walk(pick)).key


def biased_objectives(spec: SweepSpec, task: TaskPlan) -> Iterator[str]:
    """A warning, if the search asks for the least or most of a parameter that passes a test."""
    for name in spec.objective if spec.constraints else ():
        if name in task.ranges():
            yield (
                f"objective {name} is a parameter, so the best config is the one that passed by "
                "the most luck, and its value is biased. To learn how much is enough, use "
                f'`threshold: {{parameter: {name}, success: "{spec.constraints[0]}"}}`.'
            )
