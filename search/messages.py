"""What the engine says to the driver."""

from dataclasses import dataclass

from gensweep.trainables.records import Progress


@dataclass(frozen=True)
class NodeKind:
    cpu: float
    gpu: float
    gpu_bytes: int | None = None
    """Of one card, if known."""
    alive: int = 0
    most: int = 0
    """How many there can be, counting those that an autoscaler may add."""


@dataclass(frozen=True)
class Capacity:
    kinds: tuple[NodeKind, ...]
    expected: int = 0
    """Machines of a lab's cluster that have yet to join, and to show what they have."""


@dataclass(frozen=True)
class Ready:
    capacity: Capacity


@dataclass(frozen=True)
class Wanted:
    """Answered with a RunOrder, which then goes by `trial`, or with None."""

    trial: str
    capacity: Capacity | None


@dataclass(frozen=True)
class Advanced:
    """Answered with whether the trial is to stop."""

    trial: str
    progress: Progress


@dataclass(frozen=True)
class Lost:
    """The trial's worker died, or its machine."""

    trial: str
    error: str


Message = Ready | Wanted | Advanced | Lost
