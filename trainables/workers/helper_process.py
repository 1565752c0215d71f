"""Processes that work for this one, with settings of their own."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import psutil

from gensweep.data.errors import GensweepError, last_line, shorten
from gensweep.trainables.run.failures import describe_exit
from gensweep.trainables.run.patience import IDLE_SECONDS, Patience, family_of

log = logging.getLogger(__name__)

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_LINK_VARIABLE = "GENSWEEP_HELPER_LINK"
_TAIL_BYTES = 4000
_ENDING_SECONDS = 60.0


class HelperDiedError(GensweepError):
    """A helper ended before its work was done. The message says how, and what it last printed."""


class HelperProcess:
    """A child with a link to its parent, whose death is noticed and explained.

    It has a session of its own, so Ctrl-C reaches only the parent. A helper of ours ends when the
    link closes, so a killed parent leaves nothing behind.
    """

    def __init__(
        self,
        title: str,
        command: Sequence[object],
        *,
        settings: Mapping[str, str] | None = None,
        log_file: Path | None = None,
    ) -> None:
        """`title` is its name in messages. Its output is appended to `log_file`, if given."""
        self._title, self._log_file = title, log_file
        if log_file:
            log_file.parent.mkdir(parents=True, exist_ok=True)
        self._output = log_file.open("a+b") if log_file else tempfile.TemporaryFile()  # noqa: SIM115
        self._output_start = self._output.seek(0, os.SEEK_END)
        self._socket, theirs = socket.socketpair()
        with theirs:
            link = {_LINK_VARIABLE: str(theirs.fileno())}
            self._process = subprocess.Popen(
                list(map(str, command)),
                env={**os.environ, **NO_TELEMETRY, **(settings or {}), **link},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,
            )
        self.link = Connection(os.dup(self._socket.fileno()))
        log.debug("started %s as process %d, logging to %s", title, self._process.pid, log_file)

    def send(self, message: object) -> None:
        with suppress(OSError):  # the next `receive` explains it
            self.link.send(message)

    def receive(self, timeout: float | None = None) -> Any:
        """The next message; None if none came in time. Raises HelperDiedError if none ever will."""
        try:
            return self.link.recv() if self.link.poll(timeout) else None
        except (EOFError, OSError):
            patience = self.patience("its end", log.info, _ENDING_SECONDS)
            while self.wait(1) is None and patience.lasts():
                pass
            raise self.death() from None

    def patience(
        self, awaited: str, tell: Callable[[str], object], idle_seconds: float = IDLE_SECONDS
    ) -> Patience:
        return Patience(self._process.pid, awaited, tell, idle_seconds)

    def family(self) -> list[psutil.Process]:
        """Return its process, and all that descend from it."""
        return family_of(self._process.pid)

    def hang_up(self) -> None:
        """Tell the helper to finish. It can still send."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def wait(self, seconds: float | None = None) -> int | None:
        """Its exit code, negative for a signal, or None if it still runs after `seconds`."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def last_output(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        start = max(self._output_start, size - _TAIL_BYTES)
        return os.pread(self._output.fileno(), _TAIL_BYTES, start).decode(errors="replace")

    def death(self) -> HelperDiedError:
        """The error to raise or show once it has ended unasked."""
        code, output = self._process.poll(), self.last_output()
        log.debug("%s ended with %s, and last printed:\n%s", self._title, code, output)
        text = f"{self._title} {'stopped answering' if code is None else describe_exit(code)}."
        if said := last_line(output):
            text += f" It last said: {shorten(said, 300)}"
        if self._log_file:
            text += f"\nIts log is {self._log_file}."
        return HelperDiedError(text)

    def close(self, patience: float = 10) -> None:
        """Hang up, give it `patience` seconds to end, and then kill its process group."""
        self.hang_up()
        if self.wait(patience) is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for opened in (self.link, self._socket, self._output):
            opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def python_command(module: str, *arguments: object) -> list[object]:
    """Calls a module's `main`.

    `-P` keeps the working directory off the path, so a user's `random.py` there breaks nothing.
    Looking for garbage among what is imported would take a fifth of a helper's time.
    """
    script = f"import gc; gc.disable(); from {module} import main; gc.freeze(); gc.enable(); main()"
    return [sys.executable, "-P", "-u", "-c", script, *arguments]


def link_to_parent() -> Connection:
    """In a helper: its end of the link. Receiving raises EOFError once the parent hangs up or dies.

    From here on gensweep's own logging goes to the helper's output.
    """
    handler, logger = logging.StreamHandler(), logging.getLogger("gensweep")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    descriptor = int(os.environ.pop(_LINK_VARIABLE))
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)
