"""Refusing what a sweep can hardly mean. Functions and scripts have no schema that would."""

import re

from gensweep.data.errors import InputError
from gensweep.search.definition.ranges import Choice, Int, Range
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.trainables.entry.command_line import holds_the_seed

_OTHER_TOOLS_RANGE = re.compile(
    r"\s*(tune\.|hp\.|tag\(\w+, *)?(interval|range|choice|q?(log_?)?uniform|q?(log)?randint)\(.*\)"
)


def refuse_likely_mistakes(task: TaskPlan) -> None:
    """Raise InputError, which names the key and the fix."""
    ranges = task.ranges()
    is_fixed = "seed" in task.fixed and not holds_the_seed(task.fixed["seed"])
    if is_fixed or "seed" in ranges:
        raise InputError(
            f"{task.prefix}{'fixed' if is_fixed else 'space'}.seed: it would be a parameter like "
            "any other, and not the run's seed. Remove it and give `seeds`, as in `seeds: [1, 2, "
            "3]`. A function gets the seed as its second argument, and a command as {seed}."
        )
    for name, allowed in ranges.items():
        mistake = _range_mistake(allowed, untyped=task.is_untyped)
        if mistake:
            raise InputError(f"{task.prefix}space.{name}: {mistake}")


def _range_mistake(allowed: Range, *, untyped: bool) -> str | None:
    if untyped and isinstance(allowed, Int) and (allowed.min, allowed.max) == (0, 1):
        return (
            "it would take only the values 0 and 1, since its bounds are whole. For any number "
            "between them write {min: 0.0, max: 1.0}, and for just those two, [0, 1]."
        )
    if isinstance(allowed, Choice) and len(allowed.values) == 1:
        (value,) = allowed.values
        if isinstance(value, str) and _OTHER_TOOLS_RANGE.fullmatch(value[:200]):
            return (
                f"it would be the one text {value!r}. Write a range as {{min: 0.0, max: 1.0}}, or "
                "a list. If you mean that text, put it under `fixed`."
            )
    return None
