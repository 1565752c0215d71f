"""The tracer, which stops a tree of processes at each system call that takes a path.

It sees every program in any language, and needs no privileges. Other calls cost nothing, since a
seccomp filter lets them through without a stop.
"""

import errno
import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gensweep.trainables.observing import notes, ptrace
from gensweep.trainables.observing.endings import STOP_SIGNALS, Endings
from gensweep.trainables.observing.hook_injection import restore_hook
from gensweep.trainables.observing.rules import Rules
from gensweep.trainables.observing.system_calls import CALLS, DESCRIPTOR_FLAGS, Call, Place

FOREIGN_PROGRAM = "32-bit"

_STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_WORKING_DIRECTORY, _NO_FOLLOW, _PATH_ONLY = -100 & 0xFFFFFFFF, 0x100, 0o10000000
_RENAME_NO_REPLACE, _RENAME_EXCHANGE = 1, 2
_OWN_PROCESS = re.compile(r"/proc/(self|thread-self)(?=/)|/dev(?=/fd/)")
_STANDARD_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_PYTHON = re.compile(r"python[\d.]*t?")
_IGNORES_PYTHONPATH = re.compile(rb"[^\0]*(\0-\w+)*\0-[a-zA-Z]*[EI]")
# These look at files only to describe or to arrange them, which makes none of them an input.
_HOUSEKEEPERS = re.compile(r"git(-.*)?|wandb-.*|gpu_stats|rm|rmdir|mkdir|mv|chmod|touch")
# These have their work done where the tracer cannot follow.
_LAUNCHERS = {"docker", "podman", "apptainer", "singularity", "bwrap", "enroot", "sudo"}
_LAUNCHERS |= {"ssh", "srun", "sbatch"}


@dataclass
class _Thread:
    """What the tracer knows about one thread."""

    is_housekeeper: bool
    ignores_next_listing: bool = False
    ignored_folder: str | None = None
    """The folder whose listing is being ignored. One listing takes several calls."""
    denied: str | None = None
    """A file that it was refused for reading and writing. SQLite then opens it for reading."""
    makes_do: bool = False
    """It has done so. If it fails all the same, it wanted to write."""
    import_folders: set[str] = field(default_factory=set)
    """The folders that a starting Python lists before the hook can say that it is importing."""


class Tracer:
    """Applies the rules to every process that descends from one child."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._rules = Rules(settings, sees_everything=True)
        self._settings_file: str = settings["file"]
        self._tracee = ptrace.Tracee()
        self._threads: dict[int, _Thread] = {}
        self._endings = Endings(self._rules.log, settings)

    def attach(self, child: int) -> bool:
        """Return whether the child is now traced. It must then call `submit`."""
        self._endings.on_new_thread(child)
        return self._tracee.seize(child)

    @staticmethod
    def submit() -> bool:
        """In the child, install the filter. Without a tracer, the filtered calls would fail."""
        return ptrace.install_filter(CALLS, DESCRIPTOR_FLAGS)

    def wait_for(self, child: int) -> int:
        """Trace until the child has ended, and return its exit code."""
        tracee = self._tracee
        while True:
            tracee.id, status = os.waitpid(-1, ptrace.ALL_THREADS)
            event = status >> 16
            if event == ptrace.EVENT_SECCOMP:
                self._on_call()
                tracee.resume()
            elif not os.WIFSTOPPED(status):
                self._on_exit(status)
                if tracee.id == child:
                    self._endings.conclude()
                    return os.waitstatus_to_exitcode(status)
            elif event == ptrace.EVENT_STOP and os.WSTOPSIG(status) in _STOPPING:
                tracee.leave_stopped()
            elif event == ptrace.EVENT_EXEC:
                with suppress(ProcessLookupError, FileNotFoundError, PermissionError):
                    self._on_exec()
                tracee.resume()
            elif event:
                self._endings.on_new_thread(tracee.id)
                tracee.resume()
            else:
                self._on_signal(os.WSTOPSIG(status))

    def _on_signal(self, number: int) -> None:
        if number in STOP_SIGNALS:
            with suppress(OSError):  # it is gone
                self._endings.on_signal(self._tracee.id, number, self._tracee.signal_sender())
        self._tracee.resume(number)

    def _on_call(self) -> None:
        try:
            number, arguments = self._tracee.system_call()
            call = CALLS[number]
            path = self._path(call.path, arguments)
            target = self._path(call.target, arguments) if call.target else ""
        except PermissionError:  # it has made itself private, as an ssh-agent does
            self._rules.log.note_once("unseen", "a process that forbids tracing")
            return
        except (OSError, KeyError):  # it is gone, or the kernel will refuse its arguments
            return
        if path.startswith("/proc/gensweep/"):
            self._on_message(path)
        elif path.startswith("/"):  # and not a pipe or a socket
            try:
                error = self._apply(call, path, target, arguments)
            except OSError as failure:  # a call that cannot be noted must not happen
                error = failure.errno or errno.EIO
            if error:
                self._tracee.answer(-error)

    def _apply(self, call: Call, path: str, target: str, arguments: Sequence[int]) -> int:
        rules, action = self._rules, call.action
        if action == "open":
            assert call.flags
            return self._open(path, arguments[call.flags], arguments[call.flags + 1])
        if action in ("measure", "look", "follow", "list", "execute"):
            self._note_read(action, path)
            return 0
        if action == "enter":
            self._note_read("look", path)
            return rules.enter(path)
        if action == "creat":
            return self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, arguments[1])
        if action == "openat2":
            return self._open(path, self._tracee.word_at(arguments[2]), 0)
        if action == "create":
            return rules.create(path)
        if action == "symlink":
            return rules.create_link(path, os.fsdecode(self._tracee.text_at(arguments[0])))
        if action == "link":
            return rules.hard_link(path, target)
        if action == "rename":
            return self._rename(path, target, 0 if call.flags is None else arguments[call.flags])
        if action == "remove":
            return rules.remove(path)
        flags = 0 if call.flags is None else arguments[call.flags]
        return rules.change(path, follow=action == "change" and not flags & _NO_FOLLOW)

    def _open(self, path: str, flags: int, mode: int) -> int:
        thread = self._thread()
        thread.ignored_folder = None
        if thread.denied and not thread.makes_do:
            thread.makes_do = path == thread.denied and not flags & os.O_ACCMODE
            if not thread.makes_do:
                self._note_insisting(thread)
        if flags & _PATH_ONLY:
            self._note_read("look", path)
            return 0
        if not flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC):
            if not thread.is_housekeeper:
                self._rules.reads.read(path)
            elif flags & os.O_DIRECTORY and flags & os.O_NOFOLLOW:  # as `rm -r` enters a folder
                self._rules.enter(path)
            if thread.ignores_next_listing and not os.access(f"{path}/", os.R_OK):
                thread.ignores_next_listing = False  # that listing will not take place
            return 0
        new_mode = mode & ~self._umask() if flags & os.O_CREAT else None
        error = self._rules.open(path, flags, new_mode)
        self._endings.on_write(path)
        if error and flags & os.O_ACCMODE == os.O_RDWR:
            thread.denied, thread.makes_do = path, False
        return error

    def _rename(self, source: str, target: str, flags: int) -> int:
        if flags & _RENAME_EXCHANGE:  # many file systems lack it, so programs do without
            return errno.EINVAL
        if flags & _RENAME_NO_REPLACE and os.path.lexists(target):
            return 0
        return self._rules.rename(source, target)

    def _on_exit(self, status: int) -> None:
        self._endings.on_exit(self._tracee.id, status)
        thread = self._threads.pop(self._tracee.id, None)
        has_failed = os.WIFEXITED(status) and os.WEXITSTATUS(status)
        if thread and thread.denied and (has_failed or not thread.makes_do):
            self._note_insisting(thread)

    def _note_insisting(self, thread: _Thread) -> None:
        assert thread.denied
        self._rules.log.note("insisted", os.path.realpath(thread.denied))
        thread.denied = None

    def _note_read(self, action: str, path: str) -> None:
        thread, reads = self._thread(), self._rules.reads
        if action == "execute":
            reads.read(path)
        elif thread.is_housekeeper:
            return
        elif action == "follow":
            reads.follow(path)
        elif action != "list":
            reads.look(path, sees_size=action == "measure")
        elif thread.ignores_next_listing or path in thread.import_folders:
            thread.ignores_next_listing, thread.ignored_folder = False, path
            thread.import_folders.discard(path)
        elif path != thread.ignored_folder:
            reads.list_folder(path)

    def _on_message(self, path: str) -> None:
        """Take a message from the start-up hook."""
        if path == notes.IGNORE_LISTING:
            self._thread().ignores_next_listing = True
        else:
            self._thread().import_folders.clear()
        self._tracee.answer(0)

    def _on_exec(self) -> None:
        tracee, log = self._tracee, self._rules.log
        self._threads.pop(tracee.id, None)
        tracee.system_call()  # it loads the registers
        program = Path(f"/proc/{tracee.id}/exe").readlink()
        if tracee.is_32_bit:
            log.note("refused", str(program), FOREIGN_PROGRAM)
            os.kill(tracee.id, signal.SIGKILL)
        elif program.name in _LAUNCHERS:
            log.note_once("unseen", program.name)
        elif _PYTHON.fullmatch(program.name):
            folders = restore_hook(tracee, self._settings_file)
            if not _IGNORES_PYTHONPATH.match(Path(f"/proc/{tracee.id}/cmdline").read_bytes()):
                here = Path(f"/proc/{tracee.id}/cwd")
                self._thread().import_folders = {os.path.realpath(here / f) for f in folders}
        self._endings.on_exec(tracee.id, program)

    def _thread(self) -> _Thread:
        thread = self._threads.get(self._tracee.id)
        if thread is None:
            program = Path(f"/proc/{self._tracee.id}/exe").readlink().name
            thread = _Thread(is_housekeeper=bool(_HOUSEKEEPERS.fullmatch(program)))
            self._threads[self._tracee.id] = thread
        return thread

    def _umask(self) -> int:
        status = Path(f"/proc/{self._tracee.id}/status").read_bytes()
        found = re.search(rb"Umask:\s*(\d+)", status)
        return int(found[1], 8) if found else 0o777

    def _path(self, place: Place, arguments: Sequence[int]) -> str:
        """Return the absolute path that a call means, as the tracer would have to write it."""
        folder_place, path_place = place
        process, path = self._tracee.id, ""
        if path_place is not None and arguments[path_place]:
            path = self._tracee.text_at(arguments[path_place]).decode("utf-8", "surrogateescape")
        if path.startswith(("/proc/", "/dev/")):
            if path in _STANDARD_STREAMS:
                return f"/proc/{process}/fd/{_STANDARD_STREAMS[path]}"
            own = _OWN_PROCESS.match(path)
            return f"/proc/{process}{path[own.end() :]}" if own else path
        if path.startswith("/"):
            return path
        folder = (
            _WORKING_DIRECTORY if folder_place is None else arguments[folder_place] & 0xFFFFFFFF
        )
        if folder == _WORKING_DIRECTORY and not path:
            return ""
        link = "cwd" if folder == _WORKING_DIRECTORY else f"fd/{folder}"
        start = os.readlink(f"/proc/{process}/{link}")  # noqa: PTH115
        return f"{start}/{path}" if path else start
