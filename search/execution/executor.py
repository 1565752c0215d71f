"""The Executor interface: what makes runs, and reports their progress."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from gensweep.trainables.run.records import RunEvent, RunOrder


@dataclass(frozen=True)
class NodeKind:
    """Machines that have the same resources."""

    cpu: float
    gpu: float
    gpu_bytes: int | None = None
    """Of one card, if known."""
    alive: int = 0
    most: int = 0
    """How many there can be, counting those that an autoscaler may add."""


@dataclass(frozen=True)
class Capacity:
    """All that an executor can place runs on."""

    kinds: tuple[NodeKind, ...]
    expected: int = 0
    """Machines that have yet to join, and to show what they have."""
    may_grow: bool = False
    """An autoscaler may add machines that nothing is known of."""
    most_runs: int | None = None
    """A limit on runs at once, whatever they ask for."""


class Executor(ABC):
    """Makes the runs that it is given. It decides nothing, and never touches the database.

    One is built when a sweep has work to do, and closed at the end of that start. All methods are
    called from one thread of the driver. A run's own failure is a report, never an exception. An
    exception, best a GensweepError, says that the executor itself is broken: the start ends, the
    runs in flight count as killed, and the next start resumes them.

    To add one, subclass this and list it in `options.EXECUTORS`. GENSWEEP_EXECUTOR selects it.
    """

    shares_terminal: ClassVar[bool] = False
    """Whether runs read and write the user's terminal, so that nothing else may redraw it."""

    def __init__(self, store: Path, sweep_uid: str) -> None:
        """It may keep a log in the folder `store`, named for the sweep."""
        self.store = store

    @abstractmethod
    def capacity(self) -> Capacity | None:
        """Asked before each run is started. None means "not known yet: wait and ask again"."""

    @abstractmethod
    def start(self, ticket: str, order: RunOrder) -> None:
        """Take on a run, and return at once. It is called only when the run fits the capacity.

        The run's files must be in `order.folder` by the time that a report speaks of them.
        """

    @abstractmethod
    def wait(self, seconds: float) -> tuple[str, RunEvent] | None:
        """The next report of any run, with its ticket; None if none came in about that time.

        An outcome or a WorkerLost is a run's last report. Ctrl-C or SIGTERM raises
        KeyboardInterrupt in here, and nowhere else; only `close` is called after that.
        """

    @abstractmethod
    def stop(self, ticket: str) -> None:
        """End the run whose report `wait` has just returned. It reports nothing more."""

    @abstractmethod
    def close(self) -> None:
        """End every run, and leave no process behind. It is always called."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
