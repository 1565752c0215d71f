"""One folder of a user's, with the two above it, as it was when the sweep started."""

import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self

from gensweep.data.errors import InputError
from gensweep.trainables.project.private import private_among
from gensweep.trainables.project.scan import Entries, Entry, Scan, is_of_git
from gensweep.trainables.project.scratch import Scratch


@dataclass(frozen=True, eq=False)
class Tree:
    """A snapshot. An entry's key is its path from `top`."""

    root: Path
    top: Path
    entries: Entries = field(repr=False)
    contents: Path
    """A temporary file with the content of each copied file."""

    @classmethod
    def take(cls, scan: Scan) -> Self:
        entries = scan.entries()
        if not scan.limits.copies_private_files:
            entries |= _links_to_private_files(entries, scan.root)
        scratch = Scratch()
        tree = cls(scan.root, scan.top, entries, scratch.path / "contents")
        scratch.keep_as_long_as(tree)
        with tree.contents.open("wb") as contents:
            for key, entry in entries.items():
                if entry.kind in ("file", "text"):
                    entries[key] = _appended(entry, contents)
        return tree

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # no caches

    def key_of(self, path: str) -> str | None:
        """Return the key for a normalised absolute path, or None if it lies elsewhere."""
        if not f"{path}/".startswith(self._top_prefix):
            return None
        return path[len(self._top_prefix) :] or "."

    def is_inside(self, key: str) -> bool:
        """Return whether an entry lies in `root`, and not merely in the folders above it."""
        return self._inside == "./" or f"{key}/".startswith(self._inside)

    def linked(self) -> Entries:
        """Return the files and folders in `root` that are not copied."""
        return {k: e for k, e in self.entries.items() if e.kind == "link" and self.is_inside(k)}

    def holder_of(self, key: str) -> Entry:
        """Return a key's own entry if it has one, or else the nearest one above it."""
        while key not in self.entries and key != ".":
            key = posixpath.dirname(key) or "."
        return self.entries[key]

    def is_copied(self, key: str) -> bool:
        """Return whether the snapshot says what a run finds at a key, be it nothing."""
        return self.holder_of(key).kind in ("file", "folder", "emptied")

    def content(self, key: str) -> bytes:
        entry = self.entries[key]
        with self.contents.open("rb") as file:
            return os.pread(file.fileno(), entry.size, entry.offset)

    def names_in(self, key: str) -> list[str]:
        return self._listings.get(key, [])

    def edited_since(self) -> Iterator[str]:
        """Yield the paths of the copied originals in `root` that have changed or gone."""
        for key, entry in self.entries.items():
            is_own_file = entry.kind == "file" and self.is_inside(key) and not is_of_git(key)
            if is_own_file and stamp_of(entry.source) != (entry.size, entry.modified_ns):
                yield entry.source

    @cached_property
    def _top_prefix(self) -> str:
        return f"{str(self.top).rstrip('/')}/"

    @cached_property
    def _inside(self) -> str:
        return f"{self.root.relative_to(self.top).as_posix()}/"

    @cached_property
    def _listings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key in self.entries.keys() - {"."}:
            found[posixpath.dirname(key) or "."].append(posixpath.basename(key))
        return found


def stamp_of(path: str) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is missing."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def _links_to_private_files(entries: Entries, root: Path) -> Entries:
    keys = {e.source: key for key, e in entries.items() if e.kind == "file" and not is_of_git(key)}
    return {keys[path]: Entry("link", path) for path in private_among(keys, root)}


def _appended(entry: Entry, contents: BinaryIO) -> Entry:
    offset = contents.tell()
    if entry.kind == "text":
        size = contents.write(os.fsencode(entry.source))
        return entry._replace(kind="file", source="", offset=offset, size=size)
    try:
        with Path(entry.source).open("rb") as file:
            shutil.copyfileobj(file, contents)
    except FileNotFoundError:  # it went while we looked
        return entry._replace(kind="link")
    except OSError as error:
        raise InputError(f"{entry.source} cannot be copied for a run: {error.strerror}.") from None
    return entry._replace(offset=offset, size=contents.tell() - offset)
