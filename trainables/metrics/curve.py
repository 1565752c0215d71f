"""Collecting a run's metrics: its curves, its latest values, and whether it has diverged."""

import math
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from gensweep.trainables.metrics.packed import PackedSteps
from gensweep.trainables.task import Missing

MAX_STEP = 2**53  # beyond it a float no longer tells one step from the next
MAX_REPORTS = 5_000_000  # of one run
OTHER_STEP_NAMES = ("global_step", "iteration", "iter")  # for a report that has no `step`


class CurvePoint(NamedTuple):
    """What a run reported at one step."""

    step: int
    time: float
    metrics: dict[str, float]


class CurvePoints(PackedSteps[CurvePoint]):
    """A run's curve."""

    def __init__(self, points: Iterable[Sequence[Any]] = ()) -> None:
        super().__init__()
        self._times = array("d")
        for point in points:
            self.append(*point)

    def append(self, step: int, moment: float, metrics: Mapping[str, float]) -> None:
        self.steps.append(step)
        self._times.append(moment)
        self.values.append(metrics)

    def keep(self, count: int) -> None:
        super().keep(count)
        del self._times[count:]

    def _between(self, start: int, stop: int) -> Iterator[CurvePoint]:
        rows = self.values._between(start, stop)
        return map(CurvePoint, self.steps[start:stop], self._times[start:stop], rows)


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
    points: CurvePoints = field(default_factory=CurvePoints)
    latest: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    is_patient: bool = False
    """Whether an infinite loss is judged only at the end, since a script may start from one."""
    _gaps: dict[int, dict[str, Missing]] = field(default_factory=dict)  # by a point's place

    def add(self, step: int, metrics: object) -> None:
        self.add_checked(step, self.check(step, metrics))

    def add_checked(self, step: int, values: Mapping[str, float | Missing]) -> None:
        """Add what `check` has returned."""
        place = len(self.points)
        if place >= MAX_REPORTS:
            raise ValueError(
                f"The run has reported {MAX_REPORTS:,} times, which is the most that gensweep "
                "keeps. Have it report less often, such as every hundredth step."
            )
        numbers = {name: value for name, value in values.items() if isinstance(value, float)}
        if len(numbers) < len(values):
            self._gaps[place] = {n: gap for n, gap in values.items() if isinstance(gap, Missing)}
        self.points.append(step, time.time(), numbers)
        self._note_latest(place, numbers)

    def _note_latest(self, place: int, numbers: Mapping[str, float]) -> None:
        self.latest |= numbers
        for name in self.missing.keys() & numbers.keys() if self.missing else ():
            del self.missing[name]
        for name, gap in self._gaps[place].items() if place in self._gaps else ():
            self.missing[name] = gap.reason
            self.latest.pop(name, None)

    def go_back(self, step: float) -> None:
        """Forget the points from `step` on."""
        self.keep(self.points.count_before(step))

    def keep(self, count: int) -> None:
        """Forget all but the first points."""
        self.points.keep(count)
        self._gaps = {place: gaps for place, gaps in self._gaps.items() if place < count}
        self.latest, self.missing = {}, {}
        for place, numbers in enumerate(self.points.values):
            self._note_latest(place, numbers)

    def earlier_steps(self) -> dict[str, int]:
        """Return the step of each final value that comes from before the last step."""
        latest = [self.points[place] for place in self.points.values.last_places()]
        steps = {name: point.step for point in latest for name in point.metrics}
        last = self.points.steps[-1]
        return {name: step for name, step in steps.items() if step != last and name in self.latest}

    def check_ending(self) -> None:
        """Raise DivergedError if a required metric, or a loss that matters, ends as no number."""
        has_a_loss = any(name.endswith("loss") for name in self.latest)
        for name, reason in self.missing.items():
            is_lost_loss = name.endswith("loss") and (
                not has_a_loss or any(name in row for row in self.points.values.samples())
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
        if type(metrics) is not dict and not isinstance(metrics, Mapping):
            raise TypeError(f"The task reported {metrics!r}. Report a dict of metrics.")
        values: dict[str, float | Missing] = {}
        for name, value in metrics.items():
            if not isinstance(name, str) or not name:
                raise TypeError(f"The task reported a metric named {name!r}. Name it with text.")
            if not name.isascii():  # no file can hold a lone surrogate
                name = name.encode(errors="replace").decode()
            if type(value) is float and math.isfinite(value):
                values[name] = value
                continue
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
