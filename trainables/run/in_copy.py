"""Training a function or a Task in its copy of the project, in a fork or in this process."""

import faulthandler
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path

from gensweep.trainables.entry import modules
from gensweep.trainables.observing.notes import Log
from gensweep.trainables.observing.places import library_of
from gensweep.trainables.run.failures import CommandError, CommandKilledError, describe_exit
from gensweep.trainables.run.kept import KeptProcess
from gensweep.trainables.run.records import STACK_SIGNAL, Progress, RunOrder
from gensweep.trainables.run.training import Training
from gensweep.trainables.run.workspace import Workspace
from gensweep.trainables.startup import hooks

_POLL_SECONDS, _EXIT_SECONDS = 0.1, 1.0
# A worker may have imported these before the run began, so no observer sees them being read.
_PRELOADED = ("numpy", "pandas", "scipy", "sklearn", "torch")


class ForkedTraining:
    """Trains in a fork of this process, under a keeper, and passes its progress on."""

    def __init__(self, order: RunOrder, workspace: Workspace) -> None:
        self._workspace = workspace
        self._link, theirs = Pipe()
        on_sigterm = signal.getsignal(signal.SIGTERM)

        def carry_on(*_: object) -> None:
            if signal.getsignal(signal.SIGTERM) is carry_on:  # and not the task's own handler
                Log(workspace.settings).note("carried on", signal.SIGTERM.name)

        def work() -> None:
            self._link.close()
            # A fork would not outlast Slurm's warning, as this process may.
            signal.signal(signal.SIGTERM, carry_on if callable(on_sigterm) else on_sigterm)
            faulthandler.unregister(STACK_SIGNAL)
            faulthandler.register(STACK_SIGNAL)
            _train_in_the_fork(order, workspace, theirs)

        with theirs:
            self._process = KeptProcess.fork(work, workspace.settings, [theirs.fileno()])
        signal.signal(STACK_SIGNAL, lambda *_: self._process.send_signal(STACK_SIGNAL))
        self._owes_answer = False

    def advance(self) -> Progress:
        if self._owes_answer:
            with suppress(OSError):  # the loop below finds that it has died
                self._link.send("go on")
        self._owes_answer = True
        while not wait([self._link, self._process.link], _POLL_SECONDS):
            self._process.has_ended(0)
            self._workspace.check()
        with suppress(EOFError, OSError):
            if self._link.poll():
                progress: Progress = self._link.recv()
                if progress.outcome:
                    self._process.has_ended(_EXIT_SECONDS)  # that is cheaper than to be killed
                return progress
        while not self._process.has_ended(_POLL_SECONDS):
            self._workspace.check()
        if self._process.is_out_of_memory:
            raise CommandError("the system ran out of memory, and killed the run's process", "")
        raise CommandKilledError(f"its process {describe_exit(self._process.code or 0)}", "")

    def close(self) -> None:
        self._process.close()
        self._link.close()


def _train_in_the_fork(order: RunOrder, workspace: Workspace, link: Connection) -> None:
    def report(progress: Progress) -> None:
        link.send(progress)
        link.recv()  # stay at most one report ahead of the driver

    def tell(note: str) -> None:
        report(Progress(training.state.step, training.state.steps, [], notes=(note,)))

    os.chdir(workspace.copy.home)
    os.environ.update(workspace.variables)
    tempfile.tempdir = None
    hooks.install(workspace.settings)
    training = Training(_in_the_copy(order, workspace), tell)
    with suppress(EOFError, OSError):  # the run has been ended
        progress = training.advance()
        while not progress.outcome:
            report(progress)
            progress = training.advance()
        link.send(progress)


class BorrowedTraining:
    """Trains in the sweep's own process, so that a debugger works. Python is its observer."""

    def __init__(
        self, order: RunOrder, workspace: Workspace, tell: Callable[[str], object]
    ) -> None:
        self._workspace, self._undo = workspace, ExitStack()
        self._hooks = hooks.BorrowedProcess(workspace.settings)
        self._training = Training(_in_the_copy(order, workspace), tell)
        self._directory = str(workspace.copy.home)
        folders = [folder for pair in workspace.settings["roots"] for folder in pair]
        self._undo.enter_context(modules.imported_afresh(folders))

    def advance(self) -> Progress:
        with self._as_the_run():
            return self._training.advance()

    def close(self) -> None:
        Path(self._directory).mkdir(parents=True, exist_ok=True)  # the sweep clears a stopped run's
        with self._undo, self._as_the_run():
            self._training.close()

    @contextmanager
    def _as_the_run(self) -> Iterator[None]:
        """Between two stretches of training, the process is the sweep's again."""
        variables = self._workspace.variables
        earlier, temporary = {name: os.environ.get(name) for name in variables}, tempfile.tempdir
        os.environ.update(variables)
        tempfile.tempdir = variables["TMPDIR"]
        try:
            with chdir(self._directory), self._hooks.observed():
                yield
                self._directory = os.getcwd()  # noqa: PTH109
        finally:
            tempfile.tempdir = temporary
            for name, value in earlier.items():
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value


def _in_the_copy(order: RunOrder, workspace: Workspace) -> RunOrder:
    """Return the order with its code loaded from the copy, and note the libraries that are here."""
    log = Log(workspace.settings)
    for name in _PRELOADED:
        library = library_of(getattr(sys.modules.get(name), "__file__", None) or "")
        if library:
            log.note("library", os.path.realpath("".join(library)))
    twin_of = workspace.copy.twin_of
    measure = order.measure.located_by(twin_of) if order.measure else None
    return replace(order, task=order.task.located_by(twin_of), measure=measure)
