"""The keeper: the process that starts a user's code, traces it, and leaves none of it behind.

It has a session of its own, so that it outlives a run's process that is killed. Over a socket it
sends two lines: its child's process id, and later that child's exit code. When the socket closes,
it kills all its descendants, removes their temporary folder, and exits.
"""

import ctypes
import fcntl
import json
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from gensweep.trainables.observing import notes, ptrace
from gensweep.trainables.observing.tracer import Tracer

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 127  # as in a shell


def main() -> NoReturn:
    """Keep a command. The arguments are the socket, the file of settings, and the command."""
    link, settings_file, *command = sys.argv[1:]
    with open(settings_file, "rb") as file:  # noqa: PTH123
        settings = json.load(file)
    keep(int(link), settings, lambda: _execute(command))


def _execute(command: list[str]) -> None:
    os.closerange(3, 1024)  # a daemon must not hold the run's lock
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}", flush=True)
        os._exit(_CANNOT_RUN)


def keep(
    link: int, settings: dict[str, Any], work: Callable[[], None], childs_own: Sequence[int] = ()
) -> NoReturn:
    """Do the work in a child, and keep that child. Only it keeps the descriptors `childs_own`."""
    if sys.platform == "linux":  # so that a daemon stays a descendant when its parent exits
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    can_trace = settings["observer"] == notes.TRACER and ptrace.is_supported()
    tracer = Tracer(settings) if can_trace else None
    verdict, tell = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(link)
        os.close(tell)
        _be_the_child(verdict, settings, work)
    try:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm warns every process of a job with it
        os.umask(0)  # the tracer creates files with the modes that their process asks for
        os.setpgid(child, child)
        for descriptor in childs_own:
            os.close(descriptor)
        _leave_when_closed(link, child, settings)
        os.write(link, b"%d\n" % child)
        if tracer and tracer.attach(child):
            os.write(tell, b"1")
            code = tracer.wait_for(child)
        else:
            os.write(tell, b"0")
            code = _wait_for(child)
        _kill_descendants(child)
        os.write(link, b"%d\n" % code)
        os.read(link, 1)
    except (BrokenPipeError, ConnectionResetError):
        pass
    except BaseException:
        traceback.print_exc()
    _leave(child, settings)


def _be_the_child(verdict: int, settings: dict[str, Any], work: Callable[[], None]) -> NoReturn:
    try:
        answer = os.read(verdict, 1)
        os.close(verdict)
        if answer:  # or else the keeper has died
            is_traced = answer == b"1" and Tracer.submit()
            notes.Log(settings).note("observer", notes.TRACER if is_traced else notes.PYTHON)
            work()
            os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _wait_for(child: int) -> int:
    while True:
        process, status = os.wait()  # orphans come to us too
        if process == child:
            return os.waitstatus_to_exitcode(status)


def _leave_when_closed(link: int, child: int, settings: dict[str, Any]) -> None:
    def leave_if_closed(*_: object) -> None:
        waiting = select.poll()
        waiting.register(link, select.POLLIN)
        if waiting.poll(0):
            _leave(child, settings)

    signal.signal(signal.SIGIO, leave_if_closed)
    fcntl.fcntl(link, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(link, fcntl.F_SETFL, os.O_ASYNC)
    leave_if_closed()


def _leave(child: int, settings: dict[str, Any]) -> NoReturn:
    try:
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        _kill_descendants(child)
        try:
            os.rmdir(settings["temporary"])  # noqa: PTH106
        except OSError:
            import shutil  # slow to import

            shutil.rmtree(settings["temporary"], ignore_errors=True)
    finally:
        os._exit(0)


def _kill_descendants(child: int) -> None:
    if sys.platform != "linux":  # there its orphans are not our children, but its group has them
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
    options = os.WNOHANG | (ptrace.ALL_THREADS if sys.platform == "linux" else 0)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, options)[0]:
                continue
            import psutil  # slow to import, and seldom needed

            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
