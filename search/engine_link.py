"""The driver's end of the engine."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from gensweep.data.cache import cache_folder
from gensweep.data.errors import GensweepError, last_line
from gensweep.search.helpers import start_helper
from gensweep.search.messages import Message

_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the truth; Tune's snapshots are waste
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the driver sets the real limit
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_LONGEST_TEMP = 20  # characters; Ray's sockets lie below it, and their paths are limited


def cache_for_workers(store: Path) -> str:
    """Unless a node sets GENSWEEP_CACHE. The nodes of a cluster do not have the store."""
    return "~/.cache/gensweep" if os.environ.get("RAY_ADDRESS") else str(cache_folder(store))


def _settings() -> dict[str, str]:
    if os.environ.get("RAY_ADDRESS"):
        return _TUNE
    return {
        **_TUNE,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on 127.0.0.1
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # for this Ray alone; ~/.ray stays untouched
        "RAY_enable_metrics_collection": "0",
        "PYTHONSAFEPATH": "1",
    }


class EngineLink:
    def __init__(self, log: Path) -> None:
        self._log = log
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMP
        self._scratch = tempfile.mkdtemp(prefix="gs", dir=None if short else "/tmp")
        ours, theirs = socket.socketpair()
        log.parent.mkdir(exist_ok=True)
        with theirs, log.open("wb") as output:
            self._process = start_helper(
                "gensweep.search.engine",
                theirs.fileno(),
                self._scratch,
                settings=_settings(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._connection = Connection(ours.detach())

    def receive(self, timeout: float) -> Message | None:
        try:
            message: Message | None = (
                self._connection.recv() if self._connection.poll(timeout) else None
            )
        except (EOFError, OSError):
            last = last_line(self._log.read_text(errors="replace"))
            raise GensweepError(
                f"Ray stopped. {last[:300]}\nIts log is {self._log}. Finished runs are "
                "safe; run the same command to carry on."
            ) from None
        return message

    def answer(self, reply: object) -> None:
        with suppress(OSError):  # the next `receive` explains it
            self._connection.send(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()  # Ray's own processes end with their parent
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
