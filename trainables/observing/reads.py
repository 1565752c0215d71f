"""Noting what a run reads, lists and looks for. Both observers call it with absolute paths."""

from __future__ import annotations

import os
import stat

from .linked import LinkedOriginals
from .notes import ABSENT, FOLDER, PRESENT, SIZE, Log
from .places import Places, library_of
from .resolving import Resolver

_MOST_IN_A_FOLDER = 200  # of the files outside the copy, which are noted one by one
_MOST_REMEMBERED = 500_000


class ReadNotes:
    """Notes the first time that a run reads, lists or looks for each path."""

    def __init__(self, log: Log, places: Places, linked: LinkedOriginals) -> None:
        self._log, self._places, self._linked = log, places, linked
        self._resolver = Resolver(self._note_link)
        self._seen: set[tuple[str, str]] = set()
        self._counts: dict[str, int] = {}
        self.made: set[str] = set()
        """What any of the run's attempts has created."""
        self.temporary: set[str] = set()
        """The run's own blocks of shared memory, of which a data loader makes thousands."""

    def forget_paths(self) -> None:
        """Take note that paths may now lead elsewhere."""
        self._seen.clear()
        self._resolver.forget()

    def read(self, path: str) -> None:
        library = library_of(path)
        if library:
            self._note_library(path, *library)
            return
        real = self._first_use("read", path)
        if real is None:
            return
        if real.endswith(".pyc") and "/__pycache__/" in real:
            # Python takes it in the place of the source, of which it then only asks the time.
            folder, _, name = real.rpartition("/__pycache__/")
            self.read(f"{folder}/{name.partition('.')[0]}.py")
            return
        found = stat_of(real)
        if found is None or not stat.S_ISREG(found.st_mode):
            self._log.note("look", real, state_of(found, False))
        elif not self._is_one_of_many(real):
            self._log.note("read", real, [found.st_size, found.st_mtime_ns])

    def look(self, path: str, sees_size: bool = False) -> None:
        if "-packages/" in path and library_of(path):
            return
        real = self._first_use("measure" if sees_size else "look", path)
        if real is None:
            return
        found = stat_of(real)
        is_file = found is not None and stat.S_ISREG(found.st_mode)
        if not (is_file and self._is_one_of_many(real)):
            self._log.note("look", real, state_of(found, sees_size))

    def list_folder(self, path: str) -> None:
        real = None if library_of(path + "/") else self._first_use("list", path)
        if real:
            self._log.note("list", real)

    def follow(self, path: str) -> None:
        """Note the links in a path, and nothing of what it leads to."""
        self._first_use("follow", path)

    def _first_use(self, how: str, path: str) -> str | None:
        """Return the real path, or None if this use is known already or does not count."""
        if (how, path) in self._seen or path in self.temporary:
            return None
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        self._seen.add((how, path))
        real = self._resolver.resolve(path)
        return real if self._places.counts(real) and not library_of(real) else None

    def _is_one_of_many(self, real: str) -> bool:
        if self._places.is_in_copy(real) or real in self.made:
            return False
        folder = os.path.dirname(real)
        self._counts[folder] = self._counts.get(folder, 0) + 1
        if self._counts[folder] <= _MOST_IN_A_FOLDER:
            return False
        self._log.note_once("many", folder)
        return True

    def _note_library(self, path: str, folder: str, module: str) -> None:
        if (folder, module) in self._seen or path.endswith(".pth"):  # every start reads those
            return
        if os.path.isfile(path):
            self._seen.add((folder, module))
            self._log.note_once("library", os.path.join(os.path.realpath(folder), module))

    def _note_link(self, link: str, target: str) -> None:
        if self._places.counts(link) and not self._linked.is_ours(link, target):
            self._log.note_once("link", link, target)


def stat_of(path: str, follow: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except OSError:
        return None


def state_of(found: os.stat_result | None, sees_size: bool) -> str:
    if found is None:
        return ABSENT
    if stat.S_ISDIR(found.st_mode):
        return FOLDER
    return f"{SIZE}{found.st_size}" if sees_size and stat.S_ISREG(found.st_mode) else PRESENT
