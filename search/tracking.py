"""Starting the helpers that write to MLflow, and waiting for them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from gensweep.data.files import write_atomically
from gensweep.search.helpers import start_helper
from gensweep.search.ledger import Ledger
from gensweep.search.mlflow_location import experiment_of, users_uri
from gensweep.search.store import Store
from gensweep.search.view import View

_HURRIED_SECONDS = 6.0

# By default the client retries for minutes. The writer has a retry loop of its own.
_CLIENT_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def _start_writer(folder: Path, names: list[str], uri: str | None) -> subprocess.Popen[bytes]:
    """It follows the store until its standard input closes, catches up, and ends."""
    return _start_client("gensweep.search.mlflow_writer", uri, folder, *names)


def _start_client(module: str, uri: str | None, *arguments: object) -> subprocess.Popen[bytes]:
    """A helper that talks to MLflow. What it prints are warnings for the user."""
    return start_helper(
        module,
        *arguments,
        settings={**_CLIENT_SETTINGS, "MLFLOW_TRACKING_URI": uri or ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def catch_up(folder: Path, uri: str | None, only: Container[str] | None = None) -> dict[str, str]:
    """Bring MLflow up to date, and return each sweep's experiment id, the newest sweep last."""
    with Store(folder, create=folder.is_dir() and not any(folder.iterdir())) as store:
        sweeps = [sweep for sweep in store.sweeps() if only is None or sweep.name in only]
        sweeps.sort(key=lambda sweep: sweep.created)
        behind = [
            sweep.name
            for sweep in sweeps
            if not experiment_of(store, sweep.uid, uri, current=True)
            and not store.is_live(sweep.name)
        ]
        if behind:
            print(f"Bringing MLflow up to date with {', '.join(behind)}.", file=sys.stderr)
            _wait_for(_start_writer(folder, behind, uri))
        found = {sweep.name: experiment_of(store, sweep.uid, uri) for sweep in sweeps}
    return {name: experiment for name, experiment in found.items() if experiment}


def log_report(folder: Path, names: Sequence[str], files: Mapping[str, bytes]) -> None:
    """It replaces the last report of the same sweeps. A fault is a warning, not an error."""
    experiments = catch_up(folder, users_uri(), names)
    if len(experiments) < len(names):
        print(
            "Warning: MLflow lacks the sweep as yet, so the report is not in it.", file=sys.stderr
        )
    if experiments:
        with tempfile.TemporaryDirectory() as staging:
            for name, content in files.items():
                write_atomically(Path(staging, name), content)
            arguments = (folder, staging, ", ".join(names), *experiments.values())
            _wait_for(_start_client("gensweep.search.mlflow_report", users_uri(), *arguments))


def _wait_for(client: subprocess.Popen[bytes]) -> None:
    sys.stderr.write(client.communicate()[0].decode(errors="replace"))


class Tracker:
    """Keeps a writer going beside a sweep. Training never waits for it."""

    def __init__(
        self, ledger: Ledger, view: View, *, start: bool, hurry: Callable[[], bool]
    ) -> None:
        self._ledger, self._view, self._hurry = ledger, view, hurry
        self._writer = self._start() if start else None

    def _start(self) -> subprocess.Popen[bytes]:
        writer = _start_writer(self._ledger.store.folder, [self._ledger.sweep.name], users_uri())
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
