"""A run's end of its keeper: starting one, and learning how the user's process ended."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import IO, Any, Self

from gensweep.trainables.observing import keeper
from gensweep.trainables.run.failures import count_oom_kills

# -E keeps the start-up hook out of the keeper, and with it a PYTHONPATH that finds gensweep.
_KEEPER = (
    "import sys; sys.path[:] = {path!r}; from gensweep.trainables.observing.keeper import main; "
    "main()"
)


class KeptProcess:
    """A user's process under a keeper. Closing it ends all that the process has started."""

    def __init__(self, link: socket.socket, wait_for_keeper: Callable[[], object]) -> None:
        self.link, self._wait_for_keeper = link, wait_for_keeper
        self._oom_kills = count_oom_kills()
        self.code: int | None = None
        """Its exit code, which is negative for a signal."""
        self.is_out_of_memory = False
        self._lines = link.makefile("rb", buffering=0)
        self.pid: int | None = self._next_number()

    @classmethod
    def execute(
        cls,
        command: Sequence[str],
        settings: Mapping[str, Any],
        variables: Mapping[str, str],
        output: IO[bytes],
        locks: Sequence[int],
    ) -> Self:
        """Start a program. Its keeper holds `locks` for as long as any of its processes live."""
        ours, theirs = socket.socketpair()
        start = [sys.executable, "-P", "-E", "-c", _KEEPER.format(path=sys.path)]
        with theirs:
            process = subprocess.Popen(
                [*start, str(theirs.fileno()), settings["file"], *command],
                cwd=settings["home"],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno(), *locks],
                start_new_session=True,
            )
        return cls(ours, process.wait)

    @classmethod
    def fork(
        cls, work: Callable[[], None], settings: dict[str, Any], childs_own: Sequence[int]
    ) -> Self:
        """Do the work in a fork of this process, which alone keeps the descriptors `childs_own`."""
        ours, theirs = socket.socketpair()
        forked = os.fork()
        if forked == 0:
            try:
                ours.close()
                os.setsid()
                keeper.keep(theirs.fileno(), settings, work, childs_own)
            finally:
                os._exit(1)
        theirs.close()
        return cls(ours, lambda: os.waitpid(forked, 0))

    def has_ended(self, seconds: float) -> bool:
        """Wait that long at most. Once it has ended, so have all its descendants."""
        if self.code is None and wait([self.link], seconds):
            code = self._next_number()
            if code is None:  # the keeper itself was killed
                self.send_signal(signal.SIGKILL, to_its_group=True)
            self.code = -signal.SIGKILL if code is None else code
            is_killed = self.code in (-signal.SIGKILL, 128 + signal.SIGKILL)
            self.is_out_of_memory = is_killed and count_oom_kills() > self._oom_kills
        elif self.code is None:
            self._oom_kills = count_oom_kills()  # an earlier kill was some other process's
        return self.code is not None

    def send_signal(self, number: int, *, to_its_group: bool = False) -> None:
        if self.pid and self.code is None:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(-self.pid if to_its_group else self.pid, number)

    def close(self) -> None:
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_WR)
        self._wait_for_keeper()
        self._lines.close()
        self.link.close()

    def _next_number(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._lines.readline())
        return None
