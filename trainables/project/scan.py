"""Deciding which of the files around a script are copied for each run, and which are linked."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from gensweep.data.cache import STORE_DATABASE
from gensweep.data.errors import InputError
from gensweep.trainables.project import git

LEVELS_ABOVE = 2
_MOST_LINKS = 1000  # a linked folder with no more entries is still each run's own at its top
_MOST_NEIGHBOURS = 5000  # the entries above the project that are looked at
_MOST_IN_A_NEIGHBOUR = 200
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}

# A `link` leads to an original, and an `alias` is one of the project's own links within itself.
# A `tool` is a linked folder whose files are no input, such as a virtual environment. An `emptied`
# folder is a hidden one. A `text` is a file that has no original, and a `stored` one is copied from
# an earlier stage's folder.
Kind = Literal["file", "text", "stored", "folder", "emptied", "link", "alias", "shared", "tool"]


class Entry(NamedTuple):
    """One thing in a run's copy of the project."""

    kind: Kind
    source: str = ""
    """The original's path, an alias's target, or a text's content."""
    size: int = 0
    mode: int = 0
    modified_ns: int = 0
    offset: int = 0
    """Where a file's content lies in the snapshot."""


Entries = dict[str, Entry]  # by the path from the top, with each folder before its contents


@dataclass(frozen=True)
class Limits:
    """How much is copied. The largest files and folders beyond it are linked."""

    entries: int = 30_000
    size: int = 250_000_000
    entries_above: int = 500
    size_above: int = 5_000_000
    copies_private_files: bool = True


def project_root(home: Path) -> Path:
    """Return the git work tree that holds the script's folder, or else that folder."""
    return next((folder for folder in (home, *home.parents) if (folder / ".git").exists()), home)


def is_of_git(key: str) -> bool:
    return ".git" in key.split("/")


def top_of(root: Path) -> Path:
    return (root, *root.parents)[: LEVELS_ABOVE + 1][-1]


@dataclass
class Scan:
    """One look at a project and at the two folders above it."""

    home: Path
    root: Path
    hidden: Sequence[str]
    """Patterns, from `home`, for the files that runs do not see and the folders that are empty."""
    shared: Sequence[str]
    limits: Limits
    _followed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.top = top_of(self.root)
        self._hidden = [self._pattern_from_top(pattern) for pattern in self.hidden]
        self._shared = {self._from_top(n, "shared: ") for n in self.shared if self._is_in_view(n)}
        # The folders on the way to these must be real ones.
        ends = [self.home.relative_to(self.top).as_posix() + "/_", *self._shared]
        ends += [self._from_top(pattern, "inputs: !") for pattern in self.hidden]
        self._opened = {str(parent) for end in ends for parent in PurePosixPath(end).parents}
        self._looked_at_above = 0

    def entries(self) -> Entries:
        inside = self.root.relative_to(self.top).as_posix()
        project = _within_size(self._folder(inside, str(self.root)) or {}, self.limits.size)
        above: Entries = {}
        for folder in self.root.parents[: len(PurePosixPath(inside).parts)]:
            above = self._neighbours(folder, self.limits.entries_above - _copies(above)) | above
        found = _within_size(above, self.limits.size_above) | project
        for name in self._shared:
            parents = [*map(str, reversed(PurePosixPath(name).parents))]
            found |= {parent: Entry("folder") for parent in parents if parent not in found}
            found[name] = Entry("shared", str(self.top / name))
        return found

    def _is_in_view(self, name: str) -> bool:
        return Path(os.path.normpath(self.home / Path(name).expanduser())).is_relative_to(self.top)

    def _from_top(self, name: str, key: str) -> str:
        path = Path(os.path.normpath(self.home / Path(name).expanduser()))
        if not path.is_relative_to(self.top) or self.home.is_relative_to(path):
            raise InputError(
                f"{key}{name} can match nothing that a run has of its own. Name something inside "
                f"{self.top}, other than the script's own folder."
            )
        return path.relative_to(self.top).as_posix()

    def _pattern_from_top(self, pattern: str) -> str:
        """Return a pattern in which brackets in the names of the project's folders are literal."""
        path = self.top / self._from_top(pattern, "inputs: !")
        common = Path(os.path.commonpath([path, self.home]))
        literal = glob.escape(common.relative_to(self.top).as_posix())
        return str(PurePosixPath(literal, path.relative_to(common)))

    def _neighbours(self, folder: Path, room: int) -> Entries:
        """Return a folder above the project. Only its small, visible entries are copied."""
        name = folder.relative_to(self.top).as_posix()
        found: Entries = {name: Entry("folder", str(folder))}
        if _is_everyones(folder):
            room = 0
        for inner, item in _listed(name, str(folder), _MOST_NEIGHBOURS):
            if self.root.is_relative_to(item.path):
                continue
            is_open = room > 0 and self._looked_at_above < _MOST_NEIGHBOURS and item.name[0] != "."
            with suppress(FileNotFoundError):  # it went while we looked
                own = self._entry(inner, item, min(room, _MOST_IN_A_NEIGHBOUR) if is_open else 0)
                room -= _copies(own)
                found |= own
        return found

    def _entry(self, name: str, item: os.DirEntry[str], room: int | None) -> Entries:
        """`room` is how many entries a neighbour may copy, and None in the project itself."""
        if room is not None:
            self._looked_at_above += 1
        is_folder = item.is_dir()
        if item.name == "__pycache__" or name in self._shared:
            return {}
        if any(fnmatch(name, pattern) for pattern in self._hidden):
            return {name: Entry("emptied")} if is_folder else {}
        if item.name == ".git":
            return _git_entries(name, item.path) if room is None else {}
        link = {name: Entry("link", item.path)}
        if item.is_symlink():
            target = os.path.realpath(item.path)
            if room is None and Path(target).is_relative_to(self.root):
                return {name: Entry("alias", os.path.relpath(target, Path(item.path).parent))}
            if is_folder and (target in self._followed or self.root.is_relative_to(target)):
                return link
            self._followed.add(target)
        if name not in self._opened and (room == 0 or self._is_no_part(item)):
            return link
        if is_folder:
            found = self._folder(name, item.path, room)
            return link if found is None else found
        if not item.is_file() or not os.access(item.path, os.R_OK):
            return link
        return {name: _file_entry(item.path)}

    def _is_no_part(self, item: os.DirEntry[str]) -> bool:
        """Return whether an entry is only in the project because that is `~`, `/tmp` or `/`."""
        if item.path.rpartition("/")[0] != str(self.root).rstrip("/"):
            return False
        if self.root == Path.home():
            return item.name.startswith(".")
        return item.is_dir() and _is_everyones(self.root)

    def _folder(self, name: str, path: str, room: int | None = None) -> Entries | None:
        """Return a folder with all that is in it, or None if it is too large to copy."""
        most, must_open = self.limits.entries if room is None else room, name in self._opened
        items = list(_listed(name, path, None if must_open else most + 1))
        names = {item.name for _, item in items}
        if not must_open:
            if {STORE_DATABASE, "locks"} <= names or name.endswith("gensweep-store"):
                return {}
            if names & _ENVIRONMENT_MARKS or name.endswith("node_modules"):
                return {name: Entry("tool", path)}
            if len(items) > most:
                return None
        own = {name: Entry("folder", path, mode=Path(path).stat().st_mode)}
        parts: dict[str, Entries] = {}
        count = 0
        for inner, item in items:
            with suppress(FileNotFoundError):  # it went while we looked
                parts[inner] = self._entry(inner, item, room and max(room - count, 0))
                count += len(parts[inner])
            if count > most and not must_open:
                if room is not None or len(items) > _MOST_LINKS:
                    return None
                return own | _joined(self._entry(inner, item, 0) for inner, item in items)
        for inner in sorted(parts, key=lambda inner: -len(parts[inner])):
            if count > most and len(parts[inner]) > 1 and self._may_link(inner):
                count -= len(parts[inner]) - 1
                parts[inner] = {inner: Entry("link", parts[inner][inner].source)}
        return own | _joined(parts.values())

    def _may_link(self, name: str) -> bool:
        return name not in self._opened and PurePosixPath(name).name != ".git"


def _is_everyones(folder: Path) -> bool:
    """Return whether a folder holds other people's things, as `/`, `/home` and `/tmp` do."""
    found = folder.stat()
    is_foreign = found.st_uid != os.getuid() and len(folder.parts) <= 2
    return folder == folder.parent or is_foreign or bool(found.st_mode & stat.S_ISVTX)


def _file_entry(path: str) -> Entry:
    found = os.stat(path)  # noqa: PTH116
    return Entry("file", path, found.st_size, found.st_mode, found.st_mtime_ns)


def _git_entries(name: str, path: str) -> Entries:
    found = {name: Entry("folder")}
    for inner, content in git.own_directory(Path(path)).items():
        for folder in reversed(PurePosixPath(inner).parents[:-1]):
            found[f"{name}/{folder}"] = Entry("folder")
        if isinstance(content, Path):
            found[f"{name}/{inner}"] = _file_entry(str(content))
        else:
            found[f"{name}/{inner}"] = Entry("text", os.fsdecode(content), mode=0o600)
    return found


def _joined(parts: Iterable[Entries]) -> Entries:
    return {name: entry for part in parts for name, entry in part.items()}


def _listed(name: str, path: str, most: int | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
    items = []
    with suppress(OSError), os.scandir(path) as entries:
        items = list(islice(entries, most))
    for item in sorted(items, key=lambda item: item.name):
        yield item.name if name == "." else f"{name}/{item.name}", item


def _copies(entries: Entries) -> int:
    return sum(entry.kind in ("file", "folder") for entry in entries.values())


def _within_size(entries: Entries, room: int) -> Entries:
    """Return the entries with the largest files linked, so that the rest fit in `room` bytes."""
    found = dict(entries)
    for name, entry in sorted(entries.items(), key=lambda pair: pair[1].size):
        room -= entry.size
        if room < 0 and entry.kind == "file" and not is_of_git(name):
            found[name] = entry._replace(kind="link")
    return found
