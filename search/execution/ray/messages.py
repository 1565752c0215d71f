"""What the Tuner's process says to the RayExecutor. Each message gets one answer."""

from dataclasses import dataclass

from gensweep.search.execution.executor import Capacity
from gensweep.trainables.run.records import RunEvent


@dataclass(frozen=True)
class Wanted:
    """Tune could start a trial. The answer is a ticket with its RunOrder, or None."""

    capacity: Capacity | None
    """If it has just been measured."""


@dataclass(frozen=True)
class Reported:
    """The answer is whether the run is to stop."""

    ticket: str
    report: RunEvent
