"""The value of a sweep's `law` key, and its check against the configs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from gensweep.data.errors import InputError, prefix_errors, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Axis, group_id
from gensweep.search.definition.ranges import Choice
from gensweep.search.definition.settings import Settings
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.questions.design import Design

_FEWEST_VALUES = 3


class LawSettings(Settings):
    """Asks how a metric falls, as floor + Σ scale × value^−exponent."""

    metric: str
    """A positive metric that falls, such as `val/loss`."""
    of: list[str] = Field(min_length=1, max_length=2)
    """One or two positive parameters. There is a law for each setting of the others."""
    predict: list[dict[str, PositiveFloat]] = Field(default_factory=list, max_length=100)
    """Values at which to predict the metric, as in `[{width: 4096, n: 1e6}]`."""

    @field_validator("of", "predict", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | Mapping) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.of)) < len(self.of):
            raise ValueError(f"`of` names {self.of[0]} twice. Name it once")
        for place, values in enumerate(self.predict):
            if values.keys() != set(self.of):
                raise ValueError(
                    f"predict.{place} gives {', '.join(values) or 'nothing'}. Give a value of "
                    f"{' and of '.join(self.of)}, and no other"
                )
        return self

    @property
    def terms(self) -> list[str]:
        return ["floor", *(f"{name}/{term}" for name in self.of for term in ("scale", "exponent"))]

    def why_too_few(self, points: Collection[Sequence[float]]) -> str:
        """Return what is lacking, if a law cannot be fitted to runs at these distinct points."""
        for place, name in enumerate(self.of):
            count = len({point[place] for point in points})
            if count < _FEWEST_VALUES:
                return f"{name} has {count} value(s), and a law needs at least {_FEWEST_VALUES}"
        if len(points) <= len(self.terms):
            return (
                f"a law of {' and '.join(self.of)} has {len(self.terms)} terms, and so needs runs "
                f"of at least {len(self.terms) + 1} configs, not {len(points)}"
            )
        return ""


def check_parameters(asked: LawSettings, task: TaskPlan, chosen: Collection[str]) -> None:
    """Raise InputError unless the law's parameters vary, are positive, and are not `chosen`."""
    ranges = {name: allowed for name, allowed in task.ranges().items() if name not in chosen}
    with prefix_errors("law.of: "):
        for name in asked.of:
            if name not in ranges:
                raise InputError(f"the space does not vary {name!r}. {suggest(name, ranges)}")
            allowed = ranges[name]
            is_numeric = not isinstance(allowed, Choice) or spaces.are_numbers(allowed.values)
            if not is_numeric or allowed.when or Axis(allowed).ends[0] <= 0:
                raise InputError(
                    f"a power law needs a positive number in every config, and {name} takes "
                    f"{allowed}. Remove the other values."
                )
    with prefix_errors("law.metric: "):
        task.check_metric_goal(asked.metric)


def planned_points(
    asked: LawSettings, task: TaskPlan, design: Design, chosen: Collection[str]
) -> list[dict[str, Any]]:
    """Return each law's setting of the other parameters. Raises InputError if none has enough."""
    settings = [cell.point.values for cell in design.cells if cell.task == task.label]
    settings = settings or [group.values for group in design.groups if group.task is task]
    if not settings or not all(values.keys() >= {*asked.of} for values in settings):
        others = [name for name in task.ranges() if name not in (*asked.of, *chosen)]
        if others:
            raise InputError(
                f"law: the search also varies {others[0]}, whose effect would count as noise. Fix "
                "it, or list the space as a grid."
            )
        if (design.configs or len(asked.terms) + 1) <= len(asked.terms):
            raise InputError(
                f"law: it has {len(asked.terms)} terms, and {design.configs} configs are too few. "
                "Raise `configs`."
            )
        return [{}]
    points, rests = defaultdict[str, set[tuple[float, ...]]](set), {}
    for values in settings:
        key = group_id(task.label, values, asked.of)
        points[key].add(tuple(values[name] for name in asked.of))
        rests[key] = {name: value for name, value in values.items() if name not in asked.of}
    reasons = [asked.why_too_few(own) for own in points.values()]
    if all(reasons):
        others = list(next(iter(rests.values())))
        where = f"with each setting of {', '.join(others)}, " if others else ""
        raise InputError(f"law: {where}{reasons[0]}. Add values.")
    return list(rests.values())
