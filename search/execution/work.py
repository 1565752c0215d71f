"""The Work interface: runs for the dispatcher to start, and what to do with their results."""

from abc import ABC, abstractmethod

from gensweep.search.execution import placement
from gensweep.search.execution.executor import Capacity
from gensweep.search.execution.placement import Request
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.history import History
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.store.records import RunRecord
from gensweep.trainables.config import TaskConfig
from gensweep.trainables.run.records import Progress, RunOrder


class Work(ABC):
    """A queue of runs: those that a sweep trains, or those that `measure` visits."""

    def __init__(self, history: History, tasks: Tasks, salt: str) -> None:
        self.history, self.tasks, self.salt = history, tasks, salt

    @abstractmethod
    def has_next(self) -> bool:
        """Return whether a run is waiting."""

    @abstractmethod
    def next_run(self, capacity: Capacity, *, has_free_cards: bool) -> RunId | None:
        """Return the run to start, if any. It is called whenever CPUs are free."""

    def request_of(self, run_id: RunId, config: TaskConfig, capacity: Capacity) -> Request | None:
        """Return what the run is to hold; see `placement.choose`."""
        task = self.tasks[self.history.configs[run_id[0]].task]
        return placement.choose(self.history.spec.resources, task.gpu_memory(config), capacity)

    def describe(self, run: RunRecord) -> str:
        """Return a name for people of a run in flight."""
        return self.history.describe_run(run)

    def close(self) -> None:  # noqa: B027
        """Take note that this start is over, and that nothing is in flight."""

    @abstractmethod
    def put_back(self, run_id: RunId) -> None:
        """Make a run that was handed out the next one again."""

    @abstractmethod
    def begin(self, run_id: RunId, order: RunOrder) -> tuple[RunRecord, RunOrder]:
        """Return the run's record, and the order with whatever this kind of work adds to it."""

    @abstractmethod
    def record(self, run: RunRecord, progress: Progress) -> bool:
        """Store a run's progress, and return whether the run goes on.

        An outcome in it is the run's result. The dispatcher keeps mishaps to itself.
        """

    @property
    @abstractmethod
    def why_hopeless(self) -> str:
        """A sentence if the first runs have shown that the rest would fail too, and else none."""

    @abstractmethod
    def interrupted(self, run: RunRecord) -> None:
        """Take note that a run has ended without a result, and may be started again."""

    def silent(self, run: RunRecord, seconds: float) -> bool:
        """Take note that a run has said nothing for so long, and return whether it goes on."""
        return True
