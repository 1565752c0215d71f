"""Starting the helpers that write to MLflow, and showing what they have to say."""

import logging
import tempfile
import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Self

from gensweep.data.files import write_atomically
from gensweep.search.store.database import Store
from gensweep.search.store.opening import is_writable
from gensweep.search.store.records import SweepRecord
from gensweep.search.terminal import say
from gensweep.search.tracking.location import experiment_of, users_uri
from gensweep.trainables.workers.helper_process import (
    HelperDiedError,
    HelperProcess,
    python_command,
)

log = logging.getLogger(__name__)

_WRITER = "gensweep.search.tracking.writer"
_REPORT_UPLOAD = "gensweep.search.tracking.report_upload"
_REMOVAL = "gensweep.search.tracking.removal"
_HURRIED_SECONDS = 6.0
_PROGRESS_SECONDS = 10.0
_MOST_STARTS = 3
MOST_AWAITED_RUNS = 100  # of those that are brought in; MLflow takes some twenty a second

# By default the client retries for minutes. The writer has a retry loop of its own.
_CLIENT_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # or MLflow refuses a `file:` URI
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


class _Client:
    """A helper that talks to MLflow. It sends warnings for the user, and its progress."""

    def __init__(self, module: str, folder: Path, uri: str | None, *arguments: object) -> None:
        self.has_died = False
        self._progress = ""
        self._process = HelperProcess(
            "The process that writes to MLflow",
            python_command(module, folder, *arguments),
            settings={**_CLIENT_SETTINGS, "MLFLOW_TRACKING_URI": uri or ""},
            log_file=folder / "logs" / "mlflow.log",
        )

    def relay(self, seconds: float = 0) -> bool:
        """Show its warnings, and its death. Returns whether it is still at work."""
        try:
            while news := self._process.receive(seconds):
                if isinstance(news, str):
                    say(f"Warning: {news}")
                else:
                    self._progress = ": {:,} of {:,} configs are written".format(*news)
        except HelperDiedError as death:
            if self._process.wait(0) != 0:
                self.has_died = True
                say(f"Warning: {death}\nResults are safe in the store.")
            self._process.close(patience=0)
            return False
        return True

    def finish(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Let it catch up and end. Once in a `hurry`, it gets only a few more seconds."""
        self._process.hang_up()
        deadline, said = None, time.monotonic()
        while self.relay(0.1):
            if time.monotonic() - said > _PROGRESS_SECONDS:
                said = time.monotonic()
                say(f"Waiting for MLflow{self._progress}. The store has all; Ctrl-C is safe.")
            if deadline is None and hurry():
                deadline = time.monotonic() + _HURRIED_SECONDS
            if deadline and time.monotonic() > deadline:
                self._process.close(patience=0)  # what it has not written, the next start will
                return


class Tracker:
    """Keeps a writer going beside a sweep, and at the end lets it catch up.

    Training never waits for it. One that dies is reported and replaced, a few times at most.
    """

    def __init__(self, store: Store, sweep: SweepRecord, hurry: Callable[[], bool]) -> None:
        self._store, self._sweep, self._hurry = store, sweep, hurry
        self._writer: _Client | None = None
        self._starts = 0

    def start(self) -> None:
        self._writer = None
        if self._starts < _MOST_STARTS and self._sweep.in_mlflow:
            self._starts += 1
            log.info("starting MLflow's writer for %s", self._sweep.name)
            try:
                self._writer = _Client(_WRITER, self._store.folder, users_uri(), self._sweep.name)
            except OSError as error:
                say(f"Warning: the process that writes to MLflow cannot be started: {error}.")

    def watch(self) -> None:
        if self._writer and not self._writer.relay():
            self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        is_current = experiment_of(self._store, self._sweep.uid, users_uri(), current=True)
        if self._writer is None and not is_current:
            self.start()
        while self._writer:
            self._writer.finish(self._hurry)
            if not self._writer.has_died or self._hurry():
                return
            self.start()


def catch_up(folder: Path, uri: str | None, only: Container[str] | None = None) -> dict[str, str]:
    """Bring MLflow up to date, and return each sweep's experiment id, the newest sweep last."""
    with Store(folder, write=folder.is_dir() and not any(folder.iterdir())) as store:
        sweeps = [sweep for sweep in store.sweeps() if only is None or sweep.name in only]
        names = {sweep.name for sweep in sweeps}
        behind = [
            sweep.name
            for sweep in sweeps
            if sweep.in_mlflow
            and not experiment_of(store, sweep.uid, uri, current=True)
            and not store.is_live(sweep.name)
        ]
        if behind and is_writable(folder):
            say(f"Bringing MLflow up to date with {', '.join(behind)}.")
            _Client(_WRITER, folder, uri, *behind).finish()
    return {name: found for name, found in experiments(folder, uri).items() if name in names}


def experiments(folder: Path, uri: str | None) -> dict[str, str]:
    """The id of each sweep that MLflow has, the newest last."""
    with Store(folder) as store:
        sweeps = sorted(store.sweeps(), key=lambda sweep: sweep.created)
        found = {sweep.name: experiment_of(store, sweep.uid, uri) for sweep in sweeps}
    return {name: experiment for name, experiment in found.items() if experiment}


def log_report(folder: Path, names: Sequence[str], files: Mapping[str, bytes]) -> None:
    """It replaces the last report of the same sweeps. A fault is a warning, not an error."""
    if not is_writable(folder):
        say("Warning: the store is read-only, so the report is not in MLflow.")
        return
    with Store(folder) as store:
        sweeps = [store.sweep(name) for name in names]
        names_due = [sweep.name for sweep in sweeps if sweep.in_mlflow]
        awaited = [
            sweep.name
            for sweep in sweeps
            if not sweep.spec.runs_from or store.count_runs(sweep.uid) <= MOST_AWAITED_RUNS
        ]
    catch_up(folder, users_uri(), awaited)
    found = [name for name in experiments(folder, users_uri()) if name in names]
    if len(found) < len(names_due):
        say("Warning: MLflow lacks the sweep as yet, so the report is not in it.")
    if found:
        with tempfile.TemporaryDirectory() as staging:
            for name, content in files.items():
                write_atomically(Path(staging, name), content)
            with Store(folder) as store:
                arguments = (staging, ", ".join(names), *(store.sweep(name).uid for name in found))
            _Client(_REPORT_UPLOAD, folder, users_uri(), *arguments).finish()


def remove_experiment(folder: Path, experiment: str) -> None:
    """From the store's own MLflow. A user's server is theirs to clean."""
    _Client(_REMOVAL, folder, None, experiment).finish()
