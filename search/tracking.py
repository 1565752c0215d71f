"""The driver's end of the MLflow writer, and where MLflow is."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlsplit

from gensweep.search.helpers import start_helper
from gensweep.search.ledger import Ledger
from gensweep.search.store import Store
from gensweep.search.view import View

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
_HURRIED_SECONDS = 6.0

# By default the client retries for minutes. The writer has a retry loop of its own.
_CLIENT_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def own_uri(folder: Path, name: str = DATABASE) -> str:
    return f"sqlite:///{quote(str(folder / name), safe='/ ')}"


def server_name(uri: str | None) -> str:
    """Names a server in the store and in messages, without its password."""
    if not uri:
        return DATABASE
    parts = urlsplit(uri)
    return (
        parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if "@" in parts.netloc
        else uri
    )


def users_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_of(
    store: Store, sweep: str, uri: str | None, *, current: bool = False
) -> str | None:
    """The sweep's experiment id; with `current`, only if the server has all that the store has."""
    tracked = store.tracked(sweep, server_name(uri))
    if tracked is None or not (uri or (store.folder / DATABASE).exists()):
        return None
    return tracked[0] if not current or tracked[1] == store.revision(sweep) else None


def runs_link(server: str, experiment: str) -> str:
    """Without the query, MLflow opens on its GenAI view."""
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"


def start_writer(folder: Path, names: list[str], uri: str | None) -> subprocess.Popen[bytes]:
    """It follows the store until its standard input closes, catches up, and ends."""
    return start_helper(
        "gensweep.search.mlflow_writer",
        folder,
        *names,
        settings={**_CLIENT_SETTINGS, "MLFLOW_TRACKING_URI": uri or ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


class Tracker:
    """Keeps a writer going beside a sweep. Training never waits for it."""

    def __init__(
        self, ledger: Ledger, view: View, *, start: bool, hurry: Callable[[], bool]
    ) -> None:
        self._ledger, self._view, self._hurry = ledger, view, hurry
        self._writer = self._start() if start else None

    def _start(self) -> subprocess.Popen[bytes]:
        writer = start_writer(self._ledger.store.folder, [self._ledger.sweep.name], users_uri())
        assert writer.stdout
        os.set_blocking(writer.stdout.fileno(), False)
        return writer

    def relay_warnings(self) -> None:
        if self._writer and self._writer.stdout and (text := self._writer.stdout.read()):
            self._view.note(text.decode(errors="replace").strip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        store, uid = self._ledger.store, self._ledger.sweep.uid
        if self._writer is None and experiment_of(store, uid, users_uri(), current=True):
            return
        self._writer = writer = self._writer or self._start()
        with writer:
            assert writer.stdin
            writer.stdin.close()
            patience = _HURRIED_SECONDS
            while writer.poll() is None and patience > 0:
                with suppress(subprocess.TimeoutExpired):
                    writer.wait(0.1)
                patience -= 0.1 * self._hurry()
            writer.kill()  # what it has not written, the next start will
            self.relay_warnings()
