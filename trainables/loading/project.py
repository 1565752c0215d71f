"""A script's project as it was when the sweep started."""

import os
import posixpath
import shutil
import tempfile
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from gensweep.data.errors import InputError
from gensweep.trainables.loading import fingerprints
from gensweep.trainables.loading.fingerprints import ABSENT, LISTING, TREE
from gensweep.trainables.loading.project_scan import Entries, Entry, Limits, Scan

_MOST_WATCHED, _MOST_SEARCHED = 3000, 300_000  # the folders and entries under all linked folders


@dataclass(frozen=True)
class Project:
    """What a run's copy holds. A name is a path from `home`, and an entry's key one from `top`."""

    home: Path
    """The folder in which its user would run the script."""
    root: Path
    top: Path
    entries: Entries = field(repr=False)
    contents: Path
    """A temporary file with the content of each copied file."""
    subfolders: dict[str, list[str]] = field(repr=False)
    """For each linked folder of the project, the folders in it that a run watches."""

    @classmethod
    def take(cls, home: Path, hidden: Sequence[str], shared: Sequence[str], limits: Limits) -> Self:
        scan = Scan(home, hidden, shared, limits)
        entries = scan.entries()
        descriptor, name = tempfile.mkstemp(prefix="gensweep-project-")
        with os.fdopen(descriptor, "wb") as contents:
            for key, entry in entries.items():
                if entry.kind == "file":
                    entries[key] = _appended(entry, contents)
        project = cls(home, scan.root, scan.top, entries, Path(name), {})
        weakref.finalize(project, _remove_if_ours, Path(name), os.getpid())
        project.subfolders.update(_subfolders(project.linked()))
        return project

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # no caches

    def with_contents(self, path: Path) -> Self:
        """Return the project as it is on a machine that has its contents in that file."""
        return replace(self, contents=path)

    def name_of(self, key: str) -> str:
        return posixpath.relpath(self.top / key, self.home)

    def key_of(self, name: str) -> str:
        return posixpath.relpath(self.home / name, self.top)

    def is_inside(self, key: str) -> bool:
        """Return whether an entry belongs to the project, and not to the folders above it."""
        return self._inside == "./" or f"{key}/".startswith(self._inside)

    def linked(self) -> Entries:
        """Return the project's own files and folders that are too large to copy."""
        return {k: e for k, e in self.entries.items() if e.kind == "link" and self.is_inside(k)}

    def holder_of(self, key: str) -> str:
        """Return the key itself if it is an entry, or else that of the nearest one above it."""
        while key not in self.entries and key != ".":
            key = posixpath.dirname(key) or "."
        return key

    def content(self, key: str) -> bytes:
        entry = self.entries[key]
        with self.contents.open("rb") as file:
            return os.pread(file.fileno(), entry.size, entry.offset)

    def fingerprint(self, name: str, exact: bool = False) -> str:
        """Return the fingerprint of what a run would find under a name."""
        key = self.key_of(name.removesuffix(TREE))
        holder = None if posixpath.isabs(name) else self.entries[self.holder_of(key)]
        if holder is None or holder.kind not in ("file", "folder") or name.endswith(TREE):
            return fingerprints.on_disk(name, self.home, exact=exact)
        if name.endswith(LISTING):
            return fingerprints.of_listing(self._listings[key]) if key in self.entries else ABSENT
        if key not in self.entries or holder.kind == "folder":
            return ABSENT
        if holder.size > fingerprints.LARGEST_HASHED:
            return fingerprints.of_large_file(holder.size, holder.modified_ns)
        return fingerprints.of_content("" if exact else name, self.content(key))

    def edited_since(self) -> Iterator[str]:
        """Yield the names of the project's originals that have changed or gone."""
        for key, entry in self.entries.items():
            if not self.is_inside(key) or ".git" in key.split("/"):
                continue
            if entry.kind == "file" and not _is_unchanged(entry):
                yield self.name_of(key)

    @cached_property
    def _inside(self) -> str:
        return f"{self.root.relative_to(self.top).as_posix()}/"

    @cached_property
    def _listings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key in self.entries.keys() - {"."}:
            found[posixpath.dirname(key) or "."].append(posixpath.basename(key))
        return found


def _appended(entry: Entry, contents: Any) -> Entry:
    offset = contents.tell()
    try:
        with Path(entry.source).open("rb") as file:
            shutil.copyfileobj(file, contents)
    except FileNotFoundError:  # it went while we looked
        return entry._replace(kind="link")
    except OSError as error:
        raise InputError(f"command: {entry.source} cannot be copied: {error.strerror}.") from None
    return entry._replace(offset=offset, size=contents.tell() - offset)


def _remove_if_ours(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        path.unlink(missing_ok=True)


def _is_unchanged(entry: Entry) -> bool:
    try:
        found = Path(entry.source).stat()
    except OSError:
        return False
    return (found.st_size, found.st_mtime_ns) == (entry.size, entry.modified_ns)


def _subfolders(linked: Entries) -> dict[str, list[str]]:
    """Return the folders under each linked one, the upper ones first, as far as the limits go."""
    found = {key: [entry.source] for key, entry in linked.items() if Path(entry.source).is_dir()}
    waiting, folders, entries = deque((key, own[0]) for key, own in found.items()), 0, 0
    while waiting and folders < _MOST_WATCHED and entries < _MOST_SEARCHED:
        key, folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as items:
            for item in islice(items, _MOST_SEARCHED - entries):
                entries += 1
                if item.is_dir(follow_symlinks=False) and (folders := folders + 1) <= _MOST_WATCHED:
                    found[key].append(item.path)
                    waiting.append((key, item.path))
    return found
