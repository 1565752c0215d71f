"""One attempt at a command: start it, follow what it reports, and say how it ended."""

import errno
import fcntl
import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from gensweep.data.errors import last_line
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.runtime import journal, run_files
from gensweep.trainables.runtime.commands import environment, keeper
from gensweep.trainables.runtime.commands.hearing import START_MARK, Hearing
from gensweep.trainables.runtime.commands.watch import Watch
from gensweep.trainables.runtime.commands.workspace import Workspace
from gensweep.trainables.runtime.curve import Event
from gensweep.trainables.runtime.failures import CommandError, CommandKilledError, count_oom_kills
from gensweep.trainables.runtime.helper_process import describe_exit
from gensweep.trainables.runtime.readers.pattern_advice import propose_patterns
from gensweep.trainables.runtime.records import OUTPUT_FILE, RunOrder
from gensweep.trainables.runtime.run_files import FILES_FOLDER

_KEEPER = (sys.executable, "-P", "-E", keeper.__file__)  # -E keeps the start-up hook out of it
_POLL_SECONDS = 0.1


class Attempt:
    """The command writes straight into the run's output file, which keeps all its attempts.

    So it never waits for gensweep, and what it reported before an interruption is read again.
    """

    def __init__(self, task: CommandTask, order: RunOrder, folder: Path) -> None:
        self._task, self._order, self._folder = task, order, folder
        self._workspace = Workspace(task.project, folder, task.command.shared)
        self._hearing = Hearing(task.command, order, folder, self._workspace.home)
        self._earlier_reads, self._next_note = journal.earlier_reads(folder), 0.0
        self._remarks: list[str] = []
        self.reads: dict[str, str] = {}
        self.libraries: dict[str, str] = {}
        self.sources: dict[str, list[str]] | None = None
        """The metrics that each source gave, once the command has come to a good end."""

    @property
    def remarks(self) -> tuple[str, ...]:
        return (*self._remarks, *self._hearing.heard.remarks)

    def events(self) -> Generator[object, None, None]:
        """Run the command, and yield its reports. Those of earlier attempts come first."""
        hearing = self._hearing
        yield from hearing.news(has_ended=False, echo=False)
        hearing.begin_attempt()
        with self._running() as (link, watch):
            oom_kills = count_oom_kills()
            while not select.select([link], [], [], _POLL_SECONDS)[0]:
                oom_kills = count_oom_kills()  # an earlier kill was some other process's
                self._note_reads(watch)
                hearing.events_elsewhere = watch.events_elsewhere
                yield from hearing.news(has_ended=False)
                yield Event.WAITING
            code = int(link.recv(100) or -signal.SIGKILL)
            link.shutdown(socket.SHUT_WR)
            link.recv(1)  # returns when the keeper has ended whatever could still write
            if code in (-signal.SIGKILL, 128 + signal.SIGKILL) and count_oom_kills() > oom_kills:
                raise CommandError(
                    f"the system ran out of memory, and killed {self._task.label}", ""
                )
            self.reads, self.libraries = watch.final_reads()
            self._remarks += watch.remarks()
            hearing.events_elsewhere = watch.events_elsewhere
            yield from hearing.news(has_ended=True)
        self._check_ending(code)
        self._workspace.collect()

    def _note_reads(self, watch: Watch) -> None:
        """Keep the record of reads up to date on disk, in case the run is killed and resumed."""
        if (began := time.monotonic()) > self._next_note:
            if (reads := watch.reads()) != self.reads:
                self.reads = reads
                journal.note_reads(self._folder, self._earlier_reads | reads)
            self._next_note = time.monotonic() + 20 * (time.monotonic() - began)

    @contextmanager
    def _running(self) -> Iterator[tuple[socket.socket, Watch]]:
        task, order, folder = self._task, self._order, self._folder
        with ExitStack() as stack:
            # The keeper holds it too, so no attempt starts while processes of the last one live.
            lock = stack.enter_context((folder / ".lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(run_files.remove_staged_files, folder)
            space, own = self._workspace, folder / FILES_FOLDER
            space.build(order.inputs.paths if order.inputs else {})
            watch = stack.enter_context(closing(Watch(task.project, space, folder)))
            logs = {"log": watch.log, "logged": self._hearing.loggers.path}
            settings = space.hook_settings() | {n: str(p.resolve()) for n, p in logs.items()}
            variables = environment.variables(task, order, space, own, settings)
            program, *arguments = map(
                space.in_the_copy, task.line.fill(order.params, order.seed, own)
            )
            task.line.write_file(order.params, order.seed, own)
            output = stack.enter_context((folder / OUTPUT_FILE).open("ab", buffering=0))
            shown = shlex.join([program, *arguments]).replace("\n", " ").replace("\r", " ")
            output.write(f"{chr(10) * bool(output.tell())}{START_MARK}{shown}\n".encode())
            program = environment.interpreter(program, variables)
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [*_KEEPER, str(theirs.fileno()), program, *arguments],
                    cwd=space.home,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno(), lock.fileno()],
                    start_new_session=True,
                )
            stack.callback(_await_keeper, process)
            yield stack.enter_context(ours), watch

    def _check_ending(self, code: int) -> None:
        output = "\n".join(lines := self._hearing.last_lines)
        if code < 0:
            raise CommandKilledError(f"{self._task.label} {describe_exit(code)}", output)
        if code and os.strerror(errno.ENOSPC) in last_line(output):
            raise OSError(errno.ENOSPC, last_line(output))
        if code:
            said = [line for line in lines if not line.startswith("Set the environment var")]
            ending = f": {said[-1].strip()}" if said else ""
            raise CommandError(f"{self._task.label} {describe_exit(code)}{ending}", output)
        self.sources = self._hearing.heard.sources
        if not self._hearing.heard.points:
            raise CommandError(f"{self._task.label} reported nothing. {self._advice()}", output)

    def _advice(self) -> str:
        command = self._task.command
        if command.metrics_file:
            return f"It wrote no numbers to {command.metrics_file} in {{dir}} or its own folder."
        if command.patterns:
            return "No line of its output matches a pattern under `metrics`."
        if proposed := propose_patterns(self._hearing.last_lines):
            return (
                "It prints prose, which gensweep reads only by patterns. If these are its metrics, "
                f"add them to the sweep file and run it again: metrics: {json.dumps(proposed)}"
            )
        return (
            'Have it print lines like {"loss": 0.5}, or log to wandb, TensorBoard or MLflow; or '
            "give `metrics` or `metrics_file`."
        )


def _await_keeper(process: subprocess.Popen[bytes]) -> None:
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    with suppress(ProcessLookupError, PermissionError):  # in case the keeper itself was killed
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
