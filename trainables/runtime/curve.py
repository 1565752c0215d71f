"""Collecting a run's metrics: its curves, its latest values, and whether it has diverged."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from gensweep.trainables.runtime.records import CurvePoint
from gensweep.trainables.task import Missing

MAX_STEP = 2**53  # beyond it a float no longer tells one step from the next


class DivergedError(ArithmeticError):
    """A loss or an objective is not finite."""


class Event(Enum):
    """What may stand among the reports of a function or a command."""

    RESTART = auto()  # an attempt begins, from the task's own checkpoint or from scratch
    WAITING = auto()  # nothing has been reported for a moment


@dataclass
class Curve:
    """All that one run has reported."""

    required_metrics: tuple[str, ...]
    points: list[CurvePoint] = field(default_factory=list)
    latest: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    def add(self, step: int, metrics: object) -> None:
        values = self.check(step, metrics)
        numbers = {name: value for name, value in values.items() if not isinstance(value, Missing)}
        for name, value in values.items():
            if isinstance(value, Missing):
                self.missing[name] = value.reason
                self.latest.pop(name, None)
            else:
                self.latest[name] = value
                self.missing.pop(name, None)
        self.points.append(CurvePoint(step, time.time(), numbers))

    def go_back(self, step: float) -> None:
        """Forget the points from `step` on."""
        place = next((k for k, point in enumerate(self.points) if point.step >= step), None)
        if place is not None:
            del self.points[place:]
            self.latest = {n: v for point in self.points for n, v in point.metrics.items()}
            self.missing = {}

    def has_reached(self, step: int) -> bool:
        """Whether its last point is from `step` on, and holds the first of the required metrics."""
        last = self.points[-1] if self.points else None
        return (
            last is not None
            and last.step >= step
            and {*self.required_metrics[:1]} <= last.metrics.keys()
        )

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
            if not math.isfinite(number) and (
                name in self.required_metrics or name.endswith("loss")
            ):
                raise DivergedError(f"{name} is {number} at step {step}")
            values[name] = number if math.isfinite(number) else Missing(f"it was {number}")
        return values


def whole_step(step: float, name: str) -> int:
    """Raises ValueError for a number that a curve cannot be drawn against."""
    if not abs(step) <= MAX_STEP or step != int(step):
        raise ValueError(
            f"{name} is {step}. Give a whole number up to {MAX_STEP:.0e}, such as a count of "
            "batches. A fraction of an epoch can be a metric of its own."
        )
    return int(step)
