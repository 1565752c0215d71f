"""How a run's files cross a cluster, whose nodes share no disk."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from gensweep.data.files import partial_beside
from gensweep.trainables.project import run_files
from gensweep.trainables.project.run_files import OUTPUT_FILE
from gensweep.trainables.project.scratch import Scratch
from gensweep.trainables.run.records import CHECKPOINT_FILE

MOST_BYTES = 5_000_000_000  # of a run's `{dir}`
_CHUNK_BYTES = 16_000_000
_SETTLING_SECONDS, _OUTPUT_SECONDS = 0.5, 3

_Stamp = tuple[int, int]


class FileServer:
    """An actor beside the store, which reads and writes runs' files for nodes that lack them."""

    def names(self, folder: Path) -> list[str]:
        return list(run_files.list_files(folder))

    def read(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK_BYTES)

    def append(self, partial: Path, chunk: bytes) -> None:
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("ab") as file:
            file.write(chunk)

    def commit(self, partials: dict[Path, Path], gone: list[Path]) -> None:
        """Put whole files in their places together, and only then remove others."""
        for partial in partials:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        for partial, path in partials.items():
            partial.replace(path)
        for path in gone:
            path.unlink(missing_ok=True)


def asker_of(actor_name: str) -> Callable[..., Any]:
    """Return a function that calls a FileServer actor's method by its name."""
    actor = ray.get_actor(actor_name)
    return lambda method, *arguments: ray.get(getattr(actor, method).remote(*arguments))


class FolderCopy:
    """A run's folder on this node, kept in step with the one in the store, a chunk at a time."""

    def __init__(self, ask: Callable[..., Any], home: Path, most_bytes: float = MOST_BYTES) -> None:
        """`ask` calls a method of a FileServer, as `asker_of` does."""
        self._ask, self._home = ask, home
        self._most_bytes = most_bytes
        self._scratch = Scratch()
        self.folder = self._scratch.path / "runs" / home.name
        self.folder.mkdir(parents=True)
        self.fetch_folder(home, self.folder)
        self._sent, self._output_sent = self._stamps(), (0, time.monotonic())

    def fetch_folder(self, there: Path, here: Path) -> None:
        """Copy a run's folder from the machine that has the store."""
        for name in self._ask("names", there):
            self.fetch(there / name, here / name)

    def fetch(self, there: Path, here: Path) -> None:
        """Copy a file from the machine that has the store."""
        here.parent.mkdir(parents=True, exist_ok=True)
        with here.open("wb") as file:
            while chunk := self._ask("read", there, file.tell()):
                file.write(chunk)

    def send_while_running(self) -> None:
        """A file that is being written is no checkpoint, so it waits for the next time."""
        before = self._stamps()
        changed = [name for name, stamp in before.items() if self._sent.get(name) != stamp]
        if any("/" in name for name in changed):
            time.sleep(_SETTLING_SECONDS)
        self._send(before, leave_out=())

    def send_output(self) -> None:
        """Send what the run has printed, so that it can be watched; less often as it grows."""
        size = path.stat().st_size if (path := self.folder / OUTPUT_FILE).exists() else 0
        sent, when = self._output_sent
        if size > sent and time.monotonic() - when > max(_OUTPUT_SECONDS, size / 1e6):
            self._ask("commit", {self._upload(OUTPUT_FILE): self._home / OUTPUT_FILE}, [])
            self._output_sent = size, time.monotonic()

    def send_at_the_end(self, *, keep_checkpoint: bool) -> list[str]:
        """Returns the names of the files that are too large."""
        return self._send(self._stamps(), leave_out=() if keep_checkpoint else (CHECKPOINT_FILE,))

    def remove(self) -> None:
        self._scratch.remove()

    def _stamps(self) -> dict[str, _Stamp]:
        files = run_files.list_files(self.folder)
        return {name: (found.st_size, found.st_mtime_ns) for name, found in files.items()}

    def _send(self, before: dict[str, _Stamp], leave_out: tuple[str, ...]) -> list[str]:
        fitting, too_large = run_files.within(self.folder, self._most_bytes, leave_out)
        changed = [n for n in fitting if n in before and before[n] != self._sent.get(n)]
        partials = {name: self._upload(name) for name in changed}
        after = self._stamps()
        torn = {n for n in changed if "/" in n and after.get(n) != before[n] and not _is_log(n)}
        whole = {name: partial for name, partial in partials.items() if name not in torn}
        gone = [] if torn else [name for name in self._sent if name not in after]
        self._ask(
            "commit",
            {partial: self._home / name for name, partial in whole.items()},
            [*(partials[name] for name in torn), *(self._home / name for name in gone)],
        )
        self._sent = {n: s for n, s in self._sent.items() if n not in gone} | {
            name: before[name] for name in whole
        }
        return too_large

    def _upload(self, name: str) -> Path:
        partial = partial_beside(self._home / name)
        self._ask("append", partial, b"")
        try:
            with (self.folder / name).open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    self._ask("append", partial, chunk)
        except FileNotFoundError:
            pass  # its stamp shows that
        return partial


def _is_log(name: str) -> bool:
    """Any beginning of such a file is of use."""
    return name.endswith((".csv", ".tsv", ".jsonl", ".log")) or "tfevents" in name
