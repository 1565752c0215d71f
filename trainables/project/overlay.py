"""The project as the earlier stages left it: its snapshot, with their layers on top."""

import math
import posixpath
import stat
from collections.abc import Sequence
from pathlib import Path

from gensweep.trainables.project import run_files
from gensweep.trainables.project.layers import STAGES_FOLDER, Change, key_of, read_layer
from gensweep.trainables.project.scan import Entries, Entry

_MOST_COPIED = 20_000_000  # bytes of the layers' smallest files; the others are linked


class Overlay:
    """Says what a stage's copy holds. Its keys are paths from the top of the copy."""

    def __init__(
        self, project: Entries, home: str, folders: Sequence[Path], *, copies_all: bool = False
    ) -> None:
        """`folders` are those of the earlier stages, and `home` is where commands start."""
        self._home, self._folders, self._copies_all = home, folders, copies_all
        self.entries = dict(project) if folders else project
        self.made_folders: set[str] = set()
        self._from_layers: set[str] = set()  # all but the folders, and what was removed too
        for folder in folders:
            for name, change in read_layer(folder).items():
                self._apply(key_of(name, home), change, folder)
        if folders:
            self._link_the_largest()

    def provides(self, key: str) -> bool:
        """Return whether the earlier stages decide what lies at a key, whatever the project has."""
        if not self._folders:
            return False
        while key not in self._from_layers and "/" in key:
            key = posixpath.dirname(key)
        return key in self._from_layers or key == STAGES_FOLDER

    def _apply(self, key: str, change: Change, folder: Path) -> None:
        if key.startswith(("../", "/")) or key == "..":  # the project has moved close to the root
            return
        self._open(posixpath.dirname(key) or ".")
        if change.kind == "folder":
            self._open(key, change.mode)
            return
        self._remove(key)
        self._from_layers.add(key)
        stored = run_files.place_in(folder, change.place)
        if change.kind == "file":
            if change.mode & stat.S_IXUSR and not stored.stat().st_mode & stat.S_IXUSR:
                stored.chmod(stat.S_IMODE(change.mode))  # it came from another machine
            self.entries[key] = Entry(
                "stored", str(stored), change.size, change.mode, change.modified_ns
            )
        elif change.kind == "whole folder":
            self._add_stored(key, stored)
        elif change.kind == "borrowed":
            position, _, place = change.place.partition("/")
            self._add_stored(key, run_files.place_in(self._folders[int(position)], place))
        elif change.kind == "alias":
            target = key_of(change.place, self._home)
            above = posixpath.dirname(key) or "."
            self.entries[key] = Entry("alias", posixpath.relpath(target, above))
        elif change.kind == "link":
            self.entries[key] = Entry("link", change.place)

    def _add_stored(self, key: str, path: Path) -> None:
        if not self._copies_all:
            self.entries[key] = Entry("link", str(path))
            return
        found = path.stat()
        if not path.is_dir():
            size, modified_ns = found.st_size, found.st_mtime_ns
            self.entries[key] = Entry("stored", str(path), size, found.st_mode, modified_ns)
            return
        self.entries[key] = Entry("folder", mode=found.st_mode)
        for inner in run_files.entries_in(str(path)):
            self._add_stored(f"{key}/{inner.name}", Path(inner.path))

    def _open(self, key: str, mode: int = 0) -> None:
        """Make a key a real folder, so that things can be put into it."""
        if key != ".":
            self._open(posixpath.dirname(key) or ".")
        entry = self.entries.get(key)
        if entry and entry.kind in ("folder", "emptied"):
            return
        self.entries[key] = Entry("folder", mode=mode)
        self.made_folders.add(key)
        if entry and entry.kind == "link":
            for inner in run_files.entries_in(entry.source):
                self.entries[f"{key}/{inner.name}"] = Entry("link", inner.path)

    def _remove(self, key: str) -> None:
        entry = self.entries.pop(key, None)
        if entry and entry.kind in ("folder", "emptied"):
            for inner in [name for name in self.entries if name.startswith(f"{key}/")]:
                del self.entries[inner]

    def _link_the_largest(self) -> None:
        room = math.inf if self._copies_all else _MOST_COPIED
        stored = [pair for pair in self.entries.items() if pair[1].kind == "stored"]
        for key, entry in sorted(stored, key=lambda pair: pair[1].size):
            room -= entry.size
            if room < 0:
                self.entries[key] = Entry("link", entry.source)
