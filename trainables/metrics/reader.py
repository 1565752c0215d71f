"""The MetricReader interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Record = Mapping[str, float | str | None]
"""What a script logged at once. Text may say what the numbers are of, as in `split: val`."""

OWN_STEP = "_step"  # in a record: the logger's own count, for when the script names no step
SUMMARY = "_summary"  # in a record: these are final values, and belong to no step of their own


class Point(NamedTuple):
    """The metrics at one step. None takes a metric's earlier value back."""

    step: int
    values: dict[str, float | None]


@dataclass
class Log:
    """All that one source has given."""

    source: str
    """What the user is told that it is, such as `wandb.log` or a file's name."""
    attempts: Sequence[Sequence[Record]]
    """The records of each attempt at the run. A later one goes on from its own checkpoint."""
    remarks: list[str] = field(default_factory=list)
    """Sentences on what could not be read, or could mean two things."""


class MetricReader(ABC):
    """Reads one kind of source while a script runs, and once more when it has ended.

    One is built for each attempt, in the run's process. To add one, subclass this, and list it in
    `CommandMetrics`, whose order says which source counts if two give the same metric.
    """

    def see(self, line: str) -> None:  # noqa: B027
        """Take in a line of the script's output."""

    def begin_attempt(self) -> None:  # noqa: B027
        """Take note that the lines which follow are those of another attempt."""

    @abstractmethod
    def logs(self, *, has_ended: bool) -> Iterable[Log]:
        """Return all that it has read. Until the script has ended, a last line may be cut."""
