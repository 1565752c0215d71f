"""The one Ray Trainable, which wraps any task, and how its files cross a cluster."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune

from gensweep.data.files import partial_beside
from gensweep.trainables.runtime.failures import failure
from gensweep.trainables.runtime.records import CHECKPOINT_FILE, Progress, Report, RunOrder
from gensweep.trainables.runtime.supervisor import Supervisor

_CHUNK_BYTES = 16_000_000


class Envelope:
    """Carries an object through Tune, which otherwise copies, prints and keeps all it is given."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __deepcopy__(self, memo: object) -> "Envelope":
        return self

    def __repr__(self) -> str:
        return "envelope"


class Courier:
    """An actor beside the store, which reads and writes runs' files for nodes that lack them."""

    def read(self, path: Path, offset: int) -> bytes:
        if not path.exists():
            return b""
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK_BYTES)

    def append(self, partial: Path, chunk: bytes) -> None:
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("ab") as file:
            file.write(chunk)

    def commit(self, partial: Path, path: Path) -> None:
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)


class _FolderCopy:
    """A run's folder on this node, kept in step with the one in the store, a chunk at a time."""

    def __init__(self, courier: str, home: Path) -> None:
        self._courier, self._home = ray.get_actor(courier), home
        self.folder = Path(tempfile.mkdtemp(prefix="gensweep-run-"))
        if chunk := self._ask("read", home / CHECKPOINT_FILE, 0):
            with (self.folder / CHECKPOINT_FILE).open("wb") as file:
                while chunk:
                    file.write(chunk)
                    chunk = self._ask("read", home / CHECKPOINT_FILE, file.tell())

    def send_what_is_new(self, progress: Progress) -> None:
        if progress.saved:
            self._send(self.folder / CHECKPOINT_FILE)
        if progress.outcome:
            for file in self.folder.glob("[!.]*"):
                if file.name != CHECKPOINT_FILE:
                    self._send(file)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _send(self, path: Path) -> None:
        partial = partial_beside(self._home / path.name)
        with path.open("rb") as file:
            self._ask("append", partial, file.read(_CHUNK_BYTES))
            while chunk := file.read(_CHUNK_BYTES):
                self._ask("append", partial, chunk)
        self._ask("commit", partial, self._home / path.name)

    def _ask(self, method: str, *arguments: object) -> Any:
        return ray.get(getattr(self._courier, method).remote(*arguments))


class TaskTrainable(tune.Trainable):
    """Holds a run's share of a node, and passes on what its Supervisor reports.

    No file travels in a result or a config, which Tune copies many times over. Nor are checkpoints
    Tune's own, which need a disk that all nodes share.
    """

    _supervisor: Supervisor
    _copy: _FolderCopy | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self._supervisor = Supervisor()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # The run begins in `step`, where Tune takes an error for that of the trial.
        self._waiting: RunOrder | None = new_config["order"].content
        self._courier: str | None = new_config["courier"]
        return True

    def step(self) -> dict[str, Any]:
        if self._waiting:
            order, self._waiting = self._waiting, None
            self._begin(order)
        return {"report": Envelope(self._advance())}

    def cleanup(self) -> None:
        self._supervisor.close()
        self._remove_copy()

    def _begin(self, order: RunOrder) -> None:
        earlier, self._copy = self._copy, None
        if self._courier and order.folder:
            self._copy = _FolderCopy(self._courier, Path(order.folder))
            order = replace(order, folder=str(self._copy.folder))
        self._supervisor.begin(order)
        if earlier:  # only now is a stopped run sure to write no more
            earlier.remove()

    def _advance(self) -> Report:
        report = self._supervisor.advance()
        if self._copy and isinstance(report, Progress):
            try:
                self._copy.send_what_is_new(report)
            except OSError as error:
                if (outcome := failure(error)).status != "no_space":
                    raise
                report = replace(report, outcome=outcome, saved=False)
            if report.outcome:
                self._remove_copy()
        return report

    def _remove_copy(self) -> None:
        if self._copy:
            self._copy.remove()
            self._copy = None
