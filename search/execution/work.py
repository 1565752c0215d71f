"""The Work interface: runs for the dispatcher to start, and what to do with their results."""

from abc import ABC, abstractmethod

from gensweep.search.questions.history import History
from gensweep.search.questions.question import Tasks
from gensweep.search.scheduling.pruner import RunId
from gensweep.search.store.records import RunRecord
from gensweep.trainables.run.records import Progress, RunOrder


class Work(ABC):
    """A queue of runs: those that a sweep trains, or those that `measure` visits."""

    def __init__(self, history: History, tasks: Tasks, salt: str) -> None:
        self.history, self.tasks, self.salt = history, tasks, salt

    @abstractmethod
    def has_next(self) -> bool:
        """Return whether `pop` has a run."""

    @abstractmethod
    def pop(self) -> RunId:
        """Return the next run."""

    @abstractmethod
    def put_back(self, run_id: RunId) -> None:
        """Make a run that was popped the next one again."""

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
