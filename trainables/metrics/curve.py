"""Collecting a run's metrics: its curves, its latest values, and whether it has diverged."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gensweep.trainables.task import Missing

MAX_STEP = 2**53  # beyond it a float no longer tells one step from the next
OTHER_STEP_NAMES = ("global_step", "iteration", "iter")  # for a report that has no `step`


class CurvePoint(NamedTuple):
    """What a run reported at one step."""

    step: int
    time: float
    metrics: dict[str, float]


class DivergedError(ArithmeticError):
    """A loss or an objective is not finite."""


class Event(Enum):
    """What may stand among the reports of a function or a command."""

    RESTART = auto()  # an attempt begins, from the task's own checkpoint or from scratch
    WAITING = auto()  # nothing has been reported for a moment


class TakeBack(NamedTuple):
    """Among a command's reports: only so many of the earlier ones still hold."""

    kept: int


@dataclass
class Curve:
    """All that one run has reported."""

    required_metrics: tuple[str, ...]
    points: list[CurvePoint] = field(default_factory=list)
    latest: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    is_patient: bool = False
    """Whether an infinite loss is judged only at the end, since a script may start from one."""
    _gaps: dict[int, dict[str, Missing]] = field(default_factory=dict)  # by a point's place

    def add(self, step: int, metrics: object) -> None:
        values = self.check(step, metrics)
        if gaps := {name: value for name, value in values.items() if isinstance(value, Missing)}:
            self._gaps[len(self.points)] = gaps
        numbers = {name: value for name, value in values.items() if not isinstance(value, Missing)}
        self.points.append(CurvePoint(step, time.time(), numbers))
        self._note_latest(len(self.points) - 1)

    def _note_latest(self, place: int) -> None:
        self.latest |= self.points[place].metrics
        for name in self.missing.keys() & self.points[place].metrics.keys():
            del self.missing[name]
        for name, gap in self._gaps.get(place, {}).items():
            self.missing[name] = gap.reason
            self.latest.pop(name, None)

    def go_back(self, step: float) -> None:
        """Forget the points from `step` on."""
        self.keep(next((k for k, p in enumerate(self.points) if p.step >= step), len(self.points)))

    def keep(self, count: int) -> None:
        """Forget all but the first points."""
        del self.points[count:]
        self._gaps = {place: gaps for place, gaps in self._gaps.items() if place < count}
        self.latest, self.missing = {}, {}
        for place in range(count):
            self._note_latest(place)

    def earlier_steps(self) -> dict[str, int]:
        """Return the step of each final value that comes from before the last step."""
        steps = {name: point.step for point in self.points for name in point.metrics}
        last = self.points[-1].step
        return {name: step for name, step in steps.items() if step != last and name in self.latest}

    def check_ending(self) -> None:
        """Raise DivergedError if a required metric, or a loss that matters, ends as no number."""
        has_a_loss = any(name.endswith("loss") for name in self.latest)
        for name, reason in self.missing.items():
            is_lost_loss = name.endswith("loss") and (
                not has_a_loss or any(name in point.metrics for point in self.points)
            )
            value = reason.removeprefix("it was ")
            if value in ("inf", "-inf", "nan") and (name in self.required_metrics or is_lost_loss):
                place = max(place for place, gaps in self._gaps.items() if name in gaps)
                raise DivergedError(f"{name} is {value} at step {self.points[place].step}")

    def has_reached(self, limit: int, *, in_reports: bool) -> bool:
        """Return whether it just gave its first required metric, at that step or that often."""
        wanted = {*self.required_metrics[:1]}
        if not self.points or not wanted <= self.points[-1].metrics.keys():
            return False
        if in_reports:
            counted = (wanted <= point.metrics.keys() for point in self.points)
            return len(self.points) >= limit and sum(counted) >= limit
        return self.points[-1].step >= limit

    def check(self, step: int, metrics: object) -> dict[str, float | Missing]:
        """Metrics as floats. Raises DivergedError if a loss or a required metric is not finite."""
        if not isinstance(metrics, Mapping):
            raise TypeError(f"The task reported {metrics!r}. Report a dict of metrics.")
        values: dict[str, float | Missing] = {}
        for name, value in metrics.items():
            if not isinstance(name, str) or not name:
                raise TypeError(f"The task reported a metric named {name!r}. Name it with text.")
            name = name.encode(errors="replace").decode()  # no file can hold a lone surrogate
            if isinstance(value, Missing) or value is None:
                values[name] = Missing(str(value.reason) if value else "the task reported None")
                continue
            try:
                number = float(value.detach() if hasattr(value, "detach") else value)
            except (TypeError, ValueError, RuntimeError, OverflowError):
                raise TypeError(f"The metric {name} is {value!r}. Report a number.") from None
            if not math.isfinite(number) and self._is_divergence(name, number, metrics):
                raise DivergedError(f"{name} is {number} at step {step}")
            values[name] = number if math.isfinite(number) else Missing(f"it was {number}")
        return values

    def _is_divergence(self, name: str, number: float, metrics: Mapping[str, object]) -> bool:
        if not (name in self.required_metrics or name.endswith("loss")):
            return False
        # Beside another loss, a NaN in a metric that has had no value yet means "not measured".
        is_alone = not any(n != name and str(n).endswith("loss") for n in (*metrics, *self.latest))
        return not self.is_patient or (math.isnan(number) and (name in self.latest or is_alone))


def whole_step(step: float, name: str) -> int:
    """Raises ValueError for a number that a curve cannot be drawn against."""
    if not abs(step) <= MAX_STEP or step != int(step):
        raise ValueError(
            f"{name} is {step}. Give a whole number up to {MAX_STEP:.0e}, such as a count of "
            "batches. A fraction of an epoch can be a metric of its own."
        )
    return int(step)
