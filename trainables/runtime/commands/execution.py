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
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from gensweep.data.errors import InputError, last_line
from gensweep.trainables.loading.command_line import PARAMS_FILE
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.runtime import journal, run_files
from gensweep.trainables.runtime.commands import environment, keeper, readings
from gensweep.trainables.runtime.commands.watch import Watch
from gensweep.trainables.runtime.commands.workspace import Workspace
from gensweep.trainables.runtime.curve import Event
from gensweep.trainables.runtime.failures import CommandError, CommandKilledError, count_oom_kills
from gensweep.trainables.runtime.helper_process import describe_exit
from gensweep.trainables.runtime.records import OUTPUT_FILE, RunOrder
from gensweep.trainables.runtime.run_files import FILES_FOLDER

_KEEPER = (sys.executable, "-P", "-E", keeper.__file__)  # -E keeps the start-up hook out of it
_POLL_SECONDS = 0.1
_LAST_LINES = 40
_START_MARK = "--- gensweep runs: "


class Attempt:
    """The command writes straight into the run's output file, which keeps all its attempts.

    So it never waits for gensweep, and what it reported before an interruption is read again.
    """

    def __init__(self, task: CommandTask, order: RunOrder, folder: Path) -> None:
        self._task, self._order, self._folder = task, order, folder
        self._prose = readings.Prose(task.command.patterns)
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._offset = 0
        self._rows: list[readings.Reading] = []
        self._file_state: object = None
        self._next_look = 0.0
        self._has_reported = False
        self._workspace = Workspace(task.project, folder, task.command.shared)
        self._earlier_reads, self._next_note = journal.earlier_reads(folder), 0.0
        self.reads: dict[str, str] = {}
        self.libraries: dict[str, str] = {}
        self.remarks: list[str] = []

    def events(self) -> Generator[readings.Reading | Event, None, None]:
        """Those of earlier attempts come first."""
        (self._folder / OUTPUT_FILE).touch()
        yield from self._news(whole=True, echo=False)
        with self._running() as (link, watch):
            oom_kills = count_oom_kills()
            while not select.select([link], [], [], _POLL_SECONDS)[0]:
                oom_kills = count_oom_kills()  # an earlier kill was some other process's
                self._note_reads(watch)
                yield from self._news(whole=False)
                yield Event.WAITING
            code = int(link.recv(100) or -signal.SIGKILL)
            link.shutdown(socket.SHUT_WR)
            link.recv(1)  # returns when the keeper has ended whatever could still write
            if code in (-signal.SIGKILL, 128 + signal.SIGKILL) and count_oom_kills() > oom_kills:
                raise CommandError(
                    f"the system ran out of memory, and killed {self._task.label}", ""
                )
            self.reads, self.libraries = watch.final_reads()
            self.remarks += watch.remarks()
            yield from self._news(whole=True)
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
            settings = {**space.hook_settings(), "log": str(watch.log)}
            variables = environment.variables(task, order, space, own, settings)
            program, *arguments = map(
                space.in_the_copy, task.line.fill(order.params, order.seed, own)
            )
            if task.line.style == "json_file":
                passed = task.line.other_parameters(order.params, order.seed)
                (folder / PARAMS_FILE).write_text(json.dumps(passed))
            output = stack.enter_context((folder / OUTPUT_FILE).open("ab", buffering=0))
            shown = shlex.join([program, *arguments]).replace("\n", " ").replace("\r", " ")
            output.write(f"{chr(10) * bool(output.tell())}{_START_MARK}{shown}\n".encode())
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

    def _news(self, *, whole: bool, echo: bool = True) -> Iterator[readings.Reading | Event]:
        for line in self._new_lines(whole=whole, echo=echo):
            if line.startswith(_START_MARK):
                self._lines.clear()
                self._prose = readings.Prose(self._task.command.patterns)
                if not self._task.command.metrics_file:
                    yield Event.RESTART
                continue
            self._lines.append(line[:1000])
            reading = self._prose.read(line)
            if reading := reading or (
                {} if self._task.command.metrics_file else readings.in_json(line)
            ):
                self._has_reported = True
                yield reading
        if self._task.command.metrics_file and (whole or time.monotonic() > self._next_look):
            yield from self._new_rows(self._task.command.metrics_file, whole=whole)

    def _new_lines(self, *, whole: bool, echo: bool) -> Iterator[str]:
        with (self._folder / OUTPUT_FILE).open("rb") as output:
            output.seek(self._offset)
            while chunk := b"".join(output.readlines(1_000_000)):
                end = len(chunk) if whole else 1 + max(map(chunk.rfind, (b"\n", b"\r")))
                self._offset += end
                text = chunk[:end].decode(errors="replace")
                if echo:
                    print(text, end="", file=sys.stderr, flush=True)
                yield from filter(str.strip, text.replace("\r", "\n").split("\n"))
                if end < len(chunk):
                    return

    def _new_rows(self, pattern: str, *, whole: bool) -> Iterator[readings.Reading | Event]:
        """Loggers rewrite their files, so it is read whole, and compared with what it held."""
        began = time.monotonic()
        places = (
            self._folder / FILES_FOLDER,
            self._folder / self._workspace.home.relative_to(self._workspace.top.parent),
        )
        made = run_files.list_files(self._folder)
        files = [
            (path, found.st_mtime_ns, found.st_size)
            for place in places
            for path in place.glob(pattern)
            if (found := made.get(path.relative_to(self._folder).as_posix()))
        ]
        if files != self._file_state or whole:
            try:
                oldest_first = sorted(files, key=lambda file: file[1])
                rows = [r for path, *_ in oldest_first for r in readings.in_file(path, whole=whole)]
            except InputError:
                if whole:
                    raise
                return  # it is being replaced
            self._file_state = files
            # As text, in which NaN equals itself.
            if repr(rows[: len(self._rows)]) != repr(self._rows):
                if repr(self._rows[: len(rows)]) == repr(rows) and not whole:
                    return
                self._rows = []
                yield Event.RESTART
            new, self._rows = rows[len(self._rows) :], rows
            self._has_reported |= bool(new)
            self._next_look = time.monotonic() + 20 * (time.monotonic() - began)
            yield from new

    def _check_ending(self, code: int) -> None:
        output = "\n".join(self._lines)
        if code < 0:
            raise CommandKilledError(f"{self._task.label} {describe_exit(code)}", output)
        if code and os.strerror(errno.ENOSPC) in last_line(output):
            raise OSError(errno.ENOSPC, last_line(output))
        if code:
            said = [line for line in self._lines if not line.startswith("Set the environment var")]
            ending = f": {said[-1].strip()}" if said else ""
            raise CommandError(f"{self._task.label} {describe_exit(code)}{ending}", output)
        if not self._has_reported:
            raise CommandError(f"{self._task.label} reported nothing. {self._advice()}", output)

    def _advice(self) -> str:
        command = self._task.command
        if command.metrics_file:
            return f"It wrote no numbers to {command.metrics_file} in {{dir}} or its own folder."
        if command.patterns:
            return "No line of its output matches a pattern under `metrics`."
        return 'Have it print lines like {"loss": 0.5}, or give `metrics` or `metrics_file`.'


def _await_keeper(process: subprocess.Popen[bytes]) -> None:
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    with suppress(ProcessLookupError, PermissionError):  # in case the keeper itself was killed
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
