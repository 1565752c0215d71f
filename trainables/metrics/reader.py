"""The MetricReader interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gensweep.trainables.metrics.packed import PackedSteps

Record = Mapping[str, float | str | None]
"""What a script logged at once. Text may say what the numbers are of, as in `split: val`."""

OWN_STEP = "_step"  # in a record: the logger's own count, for when the script names no step
SUMMARY = "_summary"  # in a record: these are final values, and belong to no step of their own
IS_A_ROW = "_row"  # in a record: it comes from a table, whose rows need not follow one another
UNREADABLE = "?"  # in a record: the script reported this metric, and the value is lost
ANY_METRIC = "*"  # in place of a name, for a doubt that stops every sweep


class Point(NamedTuple):
    """The metrics at one step. None takes a metric's earlier value back."""

    step: int
    values: dict[str, float | None]


class Points(PackedSteps[Point]):
    """One source's curve, or that of all together."""

    def __init__(self, points: Iterable[tuple[int, Mapping[str, float | None]]] = ()) -> None:
        super().__init__()
        for step, values in points:
            self.append(step, values)

    def append(self, step: int, values: Mapping[str, float | None]) -> None:
        self.steps.append(step)
        self.values.append(values)

    def finals(self) -> dict[str, float | None]:
        """Return each metric's last value, in the order in which the metrics first came."""
        finals = {name: None for row in self.values.samples() for name in row}
        for place in self.values.last_places():
            finals |= self.values[place]
        return dict(finals)

    def _between(self, start: int, stop: int) -> Iterator[Point]:
        return map(Point, self.steps[start:stop], self.values._between(start, stop))


@dataclass
class Log:
    """All that one source has given."""

    source: str
    """What the user is told that it is, such as `wandb.log` or a file's name."""
    attempts: Sequence[Sequence[Record]]
    """The records of each attempt at the run. A later one goes on from its own checkpoint."""
    remarks: list[str] = field(default_factory=list)
    """Sentences on what was left out, where that makes no number wrong."""
    doubts: dict[str, str] = field(default_factory=dict)
    """For each metric whose final value may be the wrong one: why, and what to add."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The names of those of its metrics that another file or run has too."""
    is_a_logger: bool = False
    """Whether the value that came last counts, as a logging library has it."""
    rank: int = 0
    is_one_of_several_runs: bool = False
    summaries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The statistics, such as `max`, by which the script wants each metric summed up."""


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
