"""One run, from an order to an outcome. Every executor uses it."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from gensweep.trainables.run import process
from gensweep.trainables.run.failures import failure
from gensweep.trainables.run.in_copy import BorrowedTraining, ForkedTraining
from gensweep.trainables.run.records import Progress, RunOrder
from gensweep.trainables.run.training import Training
from gensweep.trainables.run.workspace import Workspace

log = logging.getLogger(__name__)


class Run:
    """Gives a user's code its workspace, trains it there, and adds what it read to its outcome.

    A built-in task needs none of that, and trains right here.
    """

    def __init__(
        self, order: RunOrder, tell: Callable[[str], object] = log.info, *, may_fork: bool = False
    ) -> None:
        """`tell` is given what the user should hear at once, in the middle of an `advance`.

        `may_fork` is for a process that has no other threads, and has never used CUDA.
        """
        self._order, self._tell, self._may_fork = order, tell, may_fork
        self._reports = self._train()
        self.last = Progress(0, None, [])

    def advance(self) -> Progress:
        """Work for about `report_seconds`. A task's errors come back as an outcome."""
        try:
            self.last = next(self._reports)
        except Exception as error:
            outcome = replace(failure(error), environment=process.environment())
            self.last = Progress(self.last.step, self.last.steps, [], outcome)
        return self.last

    def close(self) -> None:
        """Let go of the task, whether or not it has finished."""
        self._reports.close()

    def _train(self) -> Generator[Progress, None, None]:
        order = self._order
        if order.task.project is None:
            with closing(Training(order, self._tell)) as plain:
                while True:
                    yield plain.advance()
        with Workspace(order, order.task.project) as workspace:
            with closing(self._start(workspace)) as training:
                progress = training.advance()
                progress = replace(progress, notes=(*workspace.notes, *progress.notes))
                while not progress.outcome:
                    workspace.check()
                    yield workspace.follow(progress)
                    progress = training.advance()
            last = workspace.conclude(progress)
        yield last

    def _start(self, workspace: Workspace) -> Training | ForkedTraining | BorrowedTraining:
        order = self._order
        if order.task.is_command and not order.measure:
            return Training(replace(order, folder=str(workspace.folder)), self._tell, workspace)
        if self._may_fork:
            return ForkedTraining(order, workspace)
        return BorrowedTraining(order, workspace, self._tell)
