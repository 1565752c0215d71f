"""The earlier stages' files on a node that lacks the store. Each is fetched once for the node."""

import fcntl
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from gensweep.trainables.project.run_files import LAYER_FILE

_IDLE_SECONDS = 24 * 3600
_LEAST_FREE = 0.2  # with less than this share of the disk free, all that is not in use goes


class StageCache:
    """One run's hold on the stages that it needs. No stage is removed while a run holds it."""

    def __init__(self, folder: Path, fetch: Callable[[Path, Path], None]) -> None:
        """`fetch` copies a folder from the machine that has the store."""
        self._folder, self._fetch = folder, fetch
        self._locks = ExitStack()

    def here(self, stored: Path) -> Path:
        """Return where this node has a stage whose folder in the store is `stored`."""
        if (stored / LAYER_FILE).exists():  # this is the head, or it shares a disk with it
            return stored
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        folder = self._folder / stored.name
        in_use = self._locks.enter_context(folder.with_suffix(".in-use").open("w"))
        fcntl.flock(in_use, fcntl.LOCK_SH)
        with folder.with_suffix(".fetching").open("w") as fetching:
            fcntl.flock(fetching, fcntl.LOCK_EX)
            if not folder.exists():
                self._make_room()
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                self._fetch(stored, partial)
                partial.rename(folder)
        return folder

    def close(self) -> None:
        self._locks.close()

    def _make_room(self) -> None:
        """Remove stages that no run holds, from the least recently used on."""
        used = {lock: lock.stat().st_mtime for lock in self._folder.glob("*.in-use")}
        for lock in sorted(used, key=used.__getitem__):
            disk = shutil.disk_usage(self._folder)
            if time.time() - used[lock] < _IDLE_SECONDS and disk.free > _LEAST_FREE * disk.total:
                return
            with lock.open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                partial = lock.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                if lock.with_suffix("").exists():  # so that half a stage is never taken for one
                    lock.with_suffix("").rename(partial)
                    shutil.rmtree(partial, ignore_errors=True)
