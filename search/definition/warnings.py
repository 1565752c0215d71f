"""Warnings for likely mistakes in a sweep. Functions have no schema that would catch them."""

import re
from collections.abc import Iterator

from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.task_plan import TaskPlan

_OTHER_TOOLS_RANGE = re.compile(
    r"\s*(tune\.|hp\.|tag\(\w+, *)?(interval|range|choice|q?(log_?)?uniform|q?(log)?randint)\(.*\)"
)


def likely_mistakes(task: TaskPlan) -> Iterator[str]:
    """A warning for each, which names the key and the fix."""
    ranges = task.ranges()
    for section, names in (("fixed", task.fixed), ("space", ranges)):
        if "seed" in names:
            yield (
                f"{task.prefix}{section}.seed is a parameter like any other, not the run's seed. "
                "To train on several seeds, remove it and give `seeds`, as in `seeds: [1, 2, 3]`."
            )
    for name, allowed in ranges.items():
        if mistake := _range_mistake(allowed, untyped=task.is_untyped):
            yield f"{task.prefix}space.{name} {mistake}"


def mistakes_in_passing(task: TaskPlan, *, has_seeds: bool) -> Iterator[str]:
    """Yield a warning for each way in which a run may not get its seed or its parameters."""
    values = [*task.fixed.values()]
    values += [v for r in task.ranges().values() if isinstance(r, Choice) for v in r.values]
    return task.runnable.mistakes(values, has_seeds=has_seeds)


def _range_mistake(allowed: Range, *, untyped: bool) -> str | None:
    if untyped and isinstance(allowed, Int) and (allowed.min, allowed.max) == (0, 1):
        return (
            "takes only the values 0 and 1, since its bounds are whole. For any number between "
            "them write {min: 0.0, max: 1.0}, and for just those two, [0, 1]."
        )
    if isinstance(allowed, Choice) and len(allowed.values) == 1:
        (value,) = allowed.values
        if isinstance(value, str) and _OTHER_TOOLS_RANGE.fullmatch(value[:200]):
            return f"is the one text {value!r}. Write a range as {{min: 0.0, max: 1.0}}, or a list."
    return None
