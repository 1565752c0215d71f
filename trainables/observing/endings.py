"""What the tracer learns from signals and exits: whether a run that exits with 0 was whole."""

import os
import re
import signal
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gensweep.trainables.observing.notes import Log

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_INTERPRETER = re.compile(r"python[\d.]*t?|R|Rscript|julia|java|node|luajit")
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib/")
_WRAPPER = re.compile(r"(ba|da|z)?sh|busybox|coreutils|make|uv|wandb-.*|gpu_stats")
_MOST_MEMBERS = 50_000


@dataclass(eq=False)
class _Program:
    """A program of the run that is no shell and no tool of the system."""

    words: list[str]
    output_start: int
    """How long the run's output was when it began."""
    output_end: int | None = None
    has_logged: bool = False
    """Whether a logger or a file of metrics was written to while it ran."""
    code: int | None = None
    peers: list["_Program"] = field(default_factory=list)
    """The programs that ran at the same time, and that it did not start itself."""

    @property
    def name(self) -> str:
        """Its script or module, without the options, which may be private."""
        rest = (word for word in self.words[1:] if word and not word.startswith("-"))
        is_interpreter = _INTERPRETER.fullmatch(Path(self.words[0]).name)
        if is_interpreter and "-c" not in self.words[1:3]:
            return Path(next(rest, self.words[0])).name
        return Path(self.words[0]).name


class Endings:
    """Notes `told to stop` at once, and `crashed` when the run's first process has ended."""

    def __init__(self, log: Log, settings: dict[str, Any]) -> None:
        self._log = log
        self._output: str | None = settings.get("output")
        self._files_of_metrics: list[str] = settings.get("files_of_metrics", [])
        self._members: set[int] = set()  # every thread that the run has had
        self._running: dict[int, _Program] = {}
        self._crashed: list[_Program] = []

    def on_new_thread(self, thread: int) -> None:
        if len(self._members) > _MOST_MEMBERS:
            self._members = {other for other in self._members if Path(f"/proc/{other}").exists()}
        self._members.add(thread)

    def on_signal(self, thread: int, number: int, sender: int) -> None:
        """The run's own processes may stop one another, as a pool does its workers."""
        status = Path(f"/proc/{thread}/status").read_text(errors="replace")
        fields = dict(re.findall(r"^(\w+):\s*(\w+)", status, re.MULTILINE))
        if int(fields["SigIgn"], 16) >> (number - 1) & 1:
            return
        is_own_doing = sender == int(fields["Tgid"]) and sender in self._running
        if sender not in self._members or (is_own_doing and number == signal.SIGTERM):
            self._log.note("told to stop", signal.Signals(number).name)

    def on_exec(self, process: int, program: Path) -> None:
        self._running.pop(process, None)
        is_tool = str(program).startswith(_SYSTEM_FOLDERS) or _WRAPPER.fullmatch(program.name)
        if self._output is None or (is_tool and not _INTERPRETER.fullmatch(program.name)):
            return
        # Until now, a `tee` may have been passing on what an earlier program printed.
        size = Path(self._output).stat().st_size
        for crashed in self._crashed:
            if crashed.output_end is None:
                crashed.output_end = size
        words = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
        started = _Program(words, size, peers=list(self._running.values()))
        ancestors = _ancestors_of(process)
        for other, peer in self._running.items():
            if other not in ancestors:
                peer.peers.append(started)
        self._running[process] = started

    def on_write(self, path: str) -> None:
        name = path.rpartition("/")[2]
        if any(fnmatchcase(name, pattern) for pattern in self._files_of_metrics):
            for program in self._running.values():
                program.has_logged = True

    def on_exit(self, process: int, status: int) -> None:
        program = self._running.pop(process, None)
        if program is None:
            return
        program.code = os.waitstatus_to_exitcode(status)
        if program.code == 0:  # a loop may start it again until it succeeds
            self._crashed = [other for other in self._crashed if other.words != program.words]
        elif -program.code not in STOP_SIGNALS:
            self._crashed.append(program)

    def conclude(self) -> None:
        """Note the crashes, but not a helper's, beside which another program did the work."""
        for program in self._crashed:
            if not any(peer.code == 0 for peer in program.peers):
                detail = [
                    program.code,
                    program.has_logged,
                    program.output_start,
                    program.output_end,
                ]
                self._log.note("crashed", program.name, detail)


def _ancestors_of(process: int) -> set[int]:
    found: set[int] = set()
    while process > 1 and process != os.getpid():
        status = Path(f"/proc/{process}/stat").read_bytes()
        process = int(status.rpartition(b")")[2].split()[1])
        found.add(process)
    return found
