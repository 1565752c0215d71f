"""The values of a sweep's `derive` key: how a metric follows from a run's curve."""

import math
from array import array
from collections.abc import Collection, Iterable, Mapping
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


class Reports:
    """One metric's values. Several may share a step, so each also has its place in the curve."""

    def __init__(self) -> None:
        self.places, self.steps, self.values = array("q"), array("d"), array("d")


def curves_of(points: Iterable[CurvePoint], names: Collection[str]) -> dict[str, Reports]:
    """Return the finite values of some metrics, from one pass over a run's points."""
    curves = {name: Reports() for name in names}
    for place, (step, _, values) in enumerate(points):
        for name, own in curves.items():
            value = values.get(name, math.nan)
            if math.isfinite(value):
                own.places.append(place)
                own.steps.append(step)
                own.values.append(value)
    return curves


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

    def chosen(self, values: "array[float]") -> int | None:
        """Return which of its curve's values marks the moment."""
        if self.first:
            rule = parse_constraint(self.first)
            return next((at for at, value in enumerate(values) if rule.holds(value)), None)
        return values.index(max(values) if self.max else min(values))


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

    def of(self, curves: Mapping[str, Reports]) -> float | Underived:
        """Return its value for one run, from what `curves_of` gives."""
        for name in self.curves:
            if not curves[name].values:
                return Underived(f"the run has no curve of {name}")
        own, moment = curves[self.curve], self.at or self
        if self.last:
            if len(own.values) < self.last:
                return Underived(f"the run reported {self.mean} only {len(own.values)} time(s)")
            return fmean(own.values[-self.last :])
        deciding = curves[moment.curve]
        chosen = moment.chosen(deciding.values)
        if chosen is None:
            end = int(max(deciding.steps))
            reason = f"it had not reached {moment.first} by step {end}"
            return Underived(reason, end if self.first else None)
        step, place = int(deciding.steps[chosen]), deciding.places[chosen]
        if self.first:
            return float(step)
        at_that_step = [at for at, other in enumerate(own.steps) if other == step]
        if not at_that_step:
            return Underived(f"the run did not report {self.curve} at step {step}")
        return own.values[min(at_that_step, key=lambda at: abs(own.places[at] - place))]
