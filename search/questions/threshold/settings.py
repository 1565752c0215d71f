"""The value of a sweep's `threshold` key, and its check against a task."""

from collections.abc import Callable, Mapping
from typing import Self

from pydantic import Field, field_validator, model_validator

from gensweep.analysis.conditions import Constraint, parse_constraint
from gensweep.data.errors import InputError, prefix_errors, suggest
from gensweep.search.definition import space as spaces
from gensweep.search.definition.groups import Axis
from gensweep.search.definition.ranges import Choice, Range
from gensweep.search.definition.settings import Settings
from gensweep.search.definition.task_plan import TaskPlan


class ThresholdSettings(Settings):
    """Asks at which value of a parameter the mean reaches a bound, or a share of seeds does."""

    parameter: str
    """A numeric parameter of the space. There is a threshold for each setting of the others."""
    reaches: str | None = None
    """What the mean over seeds must reach, such as `"ood/accuracy >= 0.9"`."""
    success: str | None = None
    """In place of `reaches`: when one run counts as a success. It suits seeds that split in two."""
    share: float = Field(0.5, ge=0.05, le=0.95)
    """The share of seeds that succeed at the threshold."""
    within: float | None = Field(None, gt=0)
    """A threshold gets no more runs once `high / low` is this small; on a linear range,
    `high - low`."""
    scales_with: str | None = None
    """Another parameter, with three or more positive values. The threshold is fitted as a power
    of it."""

    @field_validator("success", "reaches")
    @classmethod
    def _check_condition(cls, text: str | None) -> str | None:
        if text is not None:
            parse_constraint(text)
        return text

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.reaches and self.success:
            raise ValueError(
                "`reaches` asks about the mean, and `success` about a share of seeds. Remove one"
            )
        if not (self.reaches or self.success):
            raise ValueError('give `reaches` or `success`, such as reaches: "accuracy >= 0.9"')
        if self.reaches and self.share != 0.5:
            raise ValueError("`share` belongs to `success`, and not to `reaches`. Remove it")
        return self

    @property
    def kind(self) -> str:
        """The key that holds its condition."""
        return "reaches" if self.reaches else "success"

    @property
    def rule(self) -> Constraint:
        return parse_constraint(self.reaches or self.success or "")

    @property
    def level(self) -> float:
        """The height of the fitted curve at the threshold."""
        return self.rule.bound if self.reaches else self.share

    def aim(self, label: Callable[[str], str] = str) -> str:
        """Return what holds at the threshold, as a clause."""
        rule = self.rule
        if self.reaches:
            verb = "reaches" if ">" in rule.operator else "falls to"
            return f"the mean {label(rule.name)} {verb} {rule.bound:g}"
        return f"{self.share:.0%} of seeds reach {label(rule.name)} {rule.operator} {rule.bound:g}"


def check_threshold(threshold: ThresholdSettings, task: TaskPlan) -> None:
    ranges, name = task.ranges(), threshold.parameter
    with prefix_errors("threshold.parameter: "):
        if name not in ranges:
            raise InputError(f"the space does not vary {name!r}. {suggest(name, ranges)}")
        allowed = ranges[name]
        if isinstance(allowed, Choice) and not spaces.are_numbers(allowed.values):
            raise InputError(f"{name} takes {allowed}, which are not all numbers. Name another.")
        if spaces.size(allowed) == 1:
            raise InputError(f"{name} has only one value. Give it a range.")
        if allowed.when:
            raise InputError(f"{name} has a `when`, but must vary in every config. Remove it.")
    if threshold.scales_with:
        with prefix_errors("threshold.scales_with: "):
            _check_size(threshold, threshold.scales_with, ranges)
    with prefix_errors(f"threshold.{threshold.kind}: "):
        task.check_metric_goal(threshold.rule.name)
    if Axis(allowed).is_log and threshold.within is not None and threshold.within <= 1:
        raise InputError(
            f"threshold.within: {threshold.within:g} can never be reached, since on a log scale it "
            "is high / low. Give a factor above 1, such as 1.5."
        )


def _check_size(threshold: ThresholdSettings, size: str, ranges: Mapping[str, Range]) -> None:
    others = [name for name in ranges if name != threshold.parameter]
    if size not in others:
        raise InputError(f"{size!r} is no other parameter of the space. {suggest(size, others)}")
    if (count := spaces.size(ranges[size]) or 3) < 3:
        raise InputError(f"{size} has {count} value(s), and a law needs at least three. Add some.")
    if threshold.within:
        raise InputError("a law is limited by `budget.runs`. Remove `within`.")
    for name in (size, threshold.parameter):
        allowed = ranges[name]
        is_numeric = not isinstance(allowed, Choice) or spaces.are_numbers(allowed.values)
        if not is_numeric or allowed.when or Axis(allowed).ends[0] <= 0:
            raise InputError(
                f"a power law needs positive numbers in every config, and {name} takes {allowed}."
            )
