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


def _series(points: Sequence[CurvePoint], name: str) -> dict[int, float]:
    pairs = {step: got[name] for step, _, got in points if math.isfinite(got.get(name, math.nan))}
    return dict(sorted(pairs.items()))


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

    def step(self, series: dict[int, float]) -> int | None:
        if self.first:
            return next((s for s in series if parse_constraint(self.first).holds(series[s])), None)
        return (max if self.max else min)(series, key=series.__getitem__)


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
            return fmean([*own.values()][-self.last :])
        if (step := moment.step(series[moment.curve])) is None:
            end = max(series[moment.curve])
            reason = f"it had not reached {moment.first} by step {end}"
            return Underived(reason, end if self.first else None)
        if step not in own:
            return Underived(f"the run did not report {self.curve} at step {step}")
        return float(step) if self.first else own[step]
