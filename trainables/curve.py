"""Collecting a run's metrics: its curves, its latest values, and whether it has diverged."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from gensweep.trainables.records import CurvePoint
from gensweep.trainables.task import Missing


class DivergedError(ArithmeticError):
    pass


@dataclass
class Curve:
    vital: tuple[str, ...]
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

    def check(self, step: int, metrics: object) -> dict[str, float | Missing]:
        """Metrics as floats. Raises DivergedError if a loss or a vital one is not finite."""
        if not isinstance(metrics, Mapping):
            raise TypeError(f"The task reported {metrics!r}. Report a dict of metrics.")
        values: dict[str, float | Missing] = {}
        for name, value in metrics.items():
            if not isinstance(name, str) or not name:
                raise TypeError(f"The task reported a metric named {name!r}. Name it with text.")
            if isinstance(value, Missing) or value is None:
                values[name] = value or Missing("the task reported None")
                continue
            try:
                number = float(value.detach() if hasattr(value, "detach") else value)
            except (TypeError, ValueError, RuntimeError):
                raise TypeError(f"The metric {name} is {value!r}. Report a number.") from None
            if not math.isfinite(number) and (name in self.vital or name.endswith("loss")):
                raise DivergedError(f"{name} is {number} at step {step}")
            values[name] = number if math.isfinite(number) else Missing(f"it was {number}")
        return values
