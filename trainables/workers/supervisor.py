"""Making a worker's runs in processes of their own, and watching them from outside."""

import logging
import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import NamedTuple

from gensweep.data.files import write_atomically
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.project.run_files import OUTPUT_FILE
from gensweep.trainables.run import process
from gensweep.trainables.run.failures import count_oom_kills, describe_exit
from gensweep.trainables.run.records import (
    STACK_SIGNAL,
    Outcome,
    Progress,
    RunEvent,
    RunOrder,
    Silence,
    WorkerLost,
)
from gensweep.trainables.workers import warm_process
from gensweep.trainables.workers.helper_process import (
    HelperDiedError,
    HelperProcess,
    python_command,
)

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 3.0
_OUTPUT_BYTES = 1_000_000
_LAST_LINES = 40

# A word in a user's code, and what to import before forking. It only saves time.
_SLOW_IMPORTS = {
    "torch": "torch",
    "optim": "torch._dynamo",  # the first optimiser imports it
    "pandas": "pandas",
    "scipy": "scipy.stats",
    "sklearn": "sklearn.base",
    r"trainables\.multimodal": "gensweep.trainables.multimodal.task",
    r"trainables\.seq2seq": "gensweep.trainables.seq2seq.task",
}


class _Needs(NamedTuple):
    """Runs that differ in these cannot share a process. One that has used CUDA must not fork."""

    libraries: tuple[str, ...]
    has_a_copy: bool
    is_built_in: bool

    @classmethod
    def of(cls, order: RunOrder) -> "_Needs":
        task = order.task
        return cls(_libraries_for(task), task.project is not None, task.is_built_in)


class Supervisor:
    """Makes runs, one after the other, in a process that is forked from a warm one.

    That process serves run after run until one of them fails or is stopped. It never holds a
    user's code, which gets a further fork or a program of its own for each run. Built-in tasks
    train in it, since they keep no state, and loading their compiled kernels takes seconds.
    """

    def __init__(self) -> None:
        self._warm: dict[tuple[str, ...], HelperProcess] = {}
        self._child: _RunProcess | None = None
        self._needs: _Needs | None = None
        self._order: RunOrder | None = None
        self._last = Progress(0, None, [])
        self._began = self._kept = 0.0

    def begin(self, order: RunOrder) -> None:
        """End whatever still runs, and start on `order`."""
        needs = _Needs.of(order)
        if self._order or needs != self._needs:
            self.end()
        self._needs = needs
        self._child = self._child or self._fork(order)
        self._child.begin(order)
        self._order, self._last = order, Progress(0, None, [])
        self._began = self._kept = time.monotonic()

    def advance(self) -> RunEvent:
        """The run's next report, or after a few seconds a Silence."""
        order, child = self._order, self._child
        assert order
        assert child
        oom_kills = count_oom_kills()  # an earlier kill was some other process's
        allowed = order.timeout_seconds or float("inf")
        left = self._began + allowed - time.monotonic()
        try:
            progress = child.receive(min(_HEARTBEAT_SECONDS, max(left, 0)))
        except (EOFError, OSError, HelperDiedError):
            return self._died(order, child, oom_kills)
        if progress and progress.outcome:
            _keep_output(order, child)
            progress = _with_last_lines(progress, progress.outcome, child)
            self._order = None
            is_spoilt = order.task.project is None and not order.task.is_built_in
            if is_spoilt or (progress.outcome and progress.outcome.cause):
                self.end()  # after an error on a card, every later call in the process fails
            return progress
        if time.monotonic() - self._kept >= _HEARTBEAT_SECONDS and child.has_printed:
            _keep_output(order, child)  # so that it can be watched
            self._kept, child.has_printed = time.monotonic(), False
        if progress:
            self._last = progress
            if left > 0:
                return progress
        if time.monotonic() - self._began >= allowed:
            return self._timed_out(order, child, progress)
        return Silence(time.monotonic() - child.last_heard)

    def end(self) -> int | None:
        """Kill the run's process and all that it started. Returns its exit code, if known."""
        child, self._child, self._order = self._child, None, None
        return child.end() if child else None

    def close(self) -> None:
        self.end()
        while self._warm:
            self._warm.popitem()[1].close(patience=0)

    def _fork(self, order: RunOrder) -> "_RunProcess":
        libraries = _libraries_for(order.task)
        if libraries in self._warm and self._warm[libraries].wait(0) is not None:
            log.warning("%s", self._warm[libraries].death())
            self._warm.pop(libraries).close()
        if libraries not in self._warm:
            settings = {
                **process.thread_settings(order.cpu),
                "PYTHONHASHSEED": "0",  # or the order of a set of words would differ by worker
                "PYTHONSAFEPATH": "",
            }
            if not order.gpu:
                settings["CUDA_VISIBLE_DEVICES"] = ""  # Ray would leave it every card
            command = python_command(warm_process.__name__, *libraries)
            self._warm[libraries] = HelperProcess("The warm process", command, settings=settings)
        return _RunProcess(self._warm[libraries])

    def _died(self, order: RunOrder, child: "_RunProcess", oom_kills: int) -> RunEvent:
        child.read_output()
        code = self.end()
        _keep_output(order, child)
        if code == -signal.SIGKILL and count_oom_kills() > oom_kills:
            cause = "MemoryError: the system ran out of memory, and killed the run's process"
            outcome = Outcome("out_of_memory", cause=cause, error=f"{child.last_lines()}{cause}")
            return Progress(self._last.step, self._last.steps, [], outcome)
        how = "was lost" if code is None else describe_exit(code)
        return WorkerLost(f"its process {how}", child.last_lines())

    def _timed_out(self, order: RunOrder, child: "_RunProcess", last: Progress | None) -> Progress:
        if not order.task.is_command:
            child.print_stack()
        self.end()
        _keep_output(order, child)
        minutes = (order.timeout_seconds or 0) / 60
        cause = f"TimeoutError: the run took longer than timeout_minutes ({minutes:g})"
        outcome = Outcome("failed", cause=cause, error=f"{child.last_lines()}{cause}")
        return Progress(self._last.step, self._last.steps, last.points if last else [], outcome)


class _RunProcess:
    """The supervisor's end of one fork: its reports, and all that it or its children print."""

    def __init__(self, warm: HelperProcess) -> None:
        self._warm = warm
        self._link, their_link = Pipe()
        self._printed, their_output = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        os.set_blocking(self._printed, False)
        warm.send(("fork", None))
        with suppress(OSError):  # `receive` explains it
            for handle in (their_link.fileno(), their_output, their_lifeline):
                send_handle(warm.link, handle, None)
        their_link.close()
        os.close(their_output)
        os.close(their_lifeline)
        self._pid: int = warm.receive()
        self.output, self.has_printed = bytearray(), False
        self.last_heard = time.monotonic()

    def begin(self, order: RunOrder) -> None:
        self.output.clear()
        self.last_heard = time.monotonic()
        with suppress(OSError):  # `receive` finds that it has died
            self._link.send(order)

    def receive(self, seconds: float) -> Progress | None:
        """None if none came in time. Raises EOFError or OSError if the process has ended."""
        deadline = time.monotonic() + seconds
        while not self._link.poll():
            if (left := deadline - time.monotonic()) <= 0:
                self._warm.send(("poll", self._pid))
                if self._warm.receive() and not self._link.poll():
                    raise EOFError  # a child of its own keeps the link open
                return None
            wait([self._link, self._printed], left)
            self.read_output()
        progress: Progress = self._link.recv()
        self.read_output()
        self.last_heard = time.monotonic()
        if not progress.outcome:
            with suppress(OSError):
                self._link.send("go on")
        return progress

    def read_output(self) -> None:
        with suppress(BlockingIOError):
            if printed := os.read(self._printed, _OUTPUT_BYTES):
                self.output += printed
                self.has_printed = True
                del self.output[:-_OUTPUT_BYTES]
                self.last_heard = time.monotonic()

    def last_lines(self) -> str:
        lines = self.output[-10_000:].decode(errors="replace").splitlines()[-_LAST_LINES:]
        return "Its last output:\n" + "\n".join(lines) + "\n" if lines else ""

    def print_stack(self) -> None:
        self.read_output()
        with suppress(ProcessLookupError):
            os.kill(self._pid, STACK_SIGNAL)
        wait([self._printed], 2)
        time.sleep(0.1)  # it is printed a line at a time
        self.read_output()

    def end(self) -> int | None:
        self._warm.send(("end", self._pid))
        try:
            code: int = self._warm.receive()
        except HelperDiedError:
            return None  # closing the lifeline ends it all the same
        finally:
            self._link.close()
            os.close(self._printed)
            os.close(self._lifeline)
        return code


def _libraries_for(task: TaskSource) -> tuple[str, ...]:
    if task.is_built_in:
        return ()
    text = f"{task.target}\n{task.hints}" if isinstance(task.target, str) else task.hints
    return tuple(name for word, name in _SLOW_IMPORTS.items() if re.search(rf"\b{word}\b", text))


def _with_last_lines(progress: Progress, outcome: Outcome, child: _RunProcess) -> Progress:
    """A function that was killed has no traceback, so what it last printed must explain it."""
    if outcome.status not in ("lost", "out_of_memory") or outcome.error != outcome.cause:
        return progress
    return replace(progress, outcome=replace(outcome, error=f"{child.last_lines()}{outcome.cause}"))


def _keep_output(order: RunOrder, child: _RunProcess) -> None:
    if order.folder and order.keeps_printed and child.output:
        with suppress(OSError):  # a full disk shows soon enough, where it matters more
            write_atomically(Path(order.folder, OUTPUT_FILE), bytes(child.output))
