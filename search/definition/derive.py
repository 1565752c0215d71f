"""The values of a sweep's `derive` key: how a metric follows from a run's curve."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from gensweep.analysis.conditions import parse_constraint
from gensweep.search.definition.settings import Settings
from gensweep.trainables.metrics.curve import CurvePoint


class Underived(NamedTuple):
    """Why a run has no value."""

    reason: str
    censored_at: int | None = None
    """The last step at which it was seen not to have got there."""


class _Report(NamedTuple):
    """One value of a curve. Several may share a step, so they also have their place in it."""

    place: int
    step: int
    value: float


def _series(points: Sequence[CurvePoint], name: str) -> list[_Report]:
    return [
        _Report(place, step, values[name])
        for place, (step, _, values) in enumerate(points)
        if math.isfinite(values.get(name, math.nan))
    ]


class Moment(Settings):
    """A step of a run, chosen by one of its curves."""

    max: str | None = None
    """A metric, at its highest."""
    min: str | None = None
    """A metric, at its lowest."""
    first: str | None = None
    """A condition such as `"val/accuracy >= 0.9"`, at the first step that meets it."""

    @field_validator("first")
    @classmethod
    def _check_condition(cls, text: str) -> str:
        parse_constraint(text)
        return text

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.max, self.min, self.first))) != 1:
            raise ValueError("give exactly one of max, min and first, as in {min: val/loss}")
        return self

    @property
    def curve(self) -> str:
        return parse_constraint(self.first).name if self.first else str(self.max or self.min)

    def chosen(self, series: Sequence[_Report]) -> _Report | None:
        if self.first:
            rule = parse_constraint(self.first)
            return next((report for report in series if rule.holds(report.value)), None)
        return (max if self.max else min)(series, key=lambda report: report.value)


class Derivation(Moment):
    """A metric that is computed from a run's stored curves."""

    value: str | None = None
    """A metric, at the step that `at` chooses."""
    at: Moment | None = None
    """With `value`: a mapping with `max`, `min` or `first`, as in `{min: val/loss}`."""
    mean: str | None = None
    """A metric, averaged over its `last` reports."""
    last: int | None = Field(None, ge=1)
    """With `mean`: how many reports."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"max"}, {"min"}, {"first"}, {"value", "at"}, {"mean", "last"}):
            raise ValueError(
                "give `max`, `min` or `first`; `value` with `at`; or `mean` with `last`"
            )
        return self

    @property
    def curve(self) -> str:
        return self.value or self.mean or super().curve

    @property
    def curves(self) -> list[str]:
        return [self.curve, *([self.at.curve] if self.at else [])]

    def __str__(self) -> str:
        if self.at:
            return f"{self.value} at {Derivation(**self.at.model_dump())}"
        if self.first:
            return f"the first step with {self.first}"
        if self.mean:
            return f"the mean of the last {self.last} reports of {self.mean}"
        return f"the {'highest' if self.max else 'lowest'} {self.curve}"

    def of(self, points: Sequence[CurvePoint]) -> float | Underived:
        """Return its value for one run."""
        series = {name: _series(points, name) for name in self.curves}
        for name in (name for name in series if not series[name]):
            return Underived(f"the run has no curve of {name}")
        own, moment = series[self.curve], self.at or self
        if self.last:
            if len(own) < self.last:
                return Underived(f"the run reported {self.mean} only {len(own)} time(s)")
            return fmean(report.value for report in own[-self.last :])
        chosen = moment.chosen(series[moment.curve])
        if chosen is None:
            end = max(report.step for report in series[moment.curve])
            reason = f"it had not reached {moment.first} by step {end}"
            return Underived(reason, end if self.first else None)
        if self.first:
            return float(chosen.step)
        at_that_step = [report for report in own if report.step == chosen.step]
        if not at_that_step:
            return Underived(f"the run did not report {self.curve} at step {chosen.step}")
        return min(at_that_step, key=lambda report: abs(report.place - chosen.place)).value
