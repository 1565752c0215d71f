"""A layer: what a finished run has changed in its copy of the project, and in its `{dir}`.

The files themselves stay in the run's folder. `layer.json` says where each belongs, so that a later
stage, or a longer run, can start from them. A name in it is a path from the folder in which the
command started, or `/2/model.pt` for a file in the `{dir}` of the stage at position 2.
"""

import json
import os
import posixpath
import stat
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from gensweep.data.files import write_atomically
from gensweep.trainables.project import run_files
from gensweep.trainables.project.run_files import FILES_FOLDER, LAYER_FILE, WORK_FOLDER
from gensweep.trainables.project.scan import Entries, Entry

STAGES_FOLDER = ".stages"  # in the copy; it holds each earlier stage's `{dir}`
_MOST_LISTED = 2000  # beyond so many entries, a layer names whole folders
_NOT_KEPT = ("__pycache__", ".git")


class Change(NamedTuple):
    """One thing that a run made or removed."""

    kind: Literal["file", "whole folder", "folder", "alias", "borrowed", "link", "removed"]
    place: str = ""
    """For a file or a whole folder, its path in the run's folder. For an `alias`, the name that it
    leads to; for a link to an earlier stage's stored file, `POSITION/PATH`; for any other, its
    target."""
    size: int = 0
    mode: int = 0
    modified_ns: int = 0


Layer = dict[str, Change]  # by name, with each folder before its contents


def read_layer(folder: Path) -> Layer:
    listed = json.loads((folder / LAYER_FILE).read_bytes())
    return {name: Change(*change) for name, change in listed.items()}


def damage_to(folder: Path) -> str | None:
    """Return the path of something that is missing from a stored layer, or has another size."""
    try:
        layer = read_layer(folder)
    except (OSError, ValueError, TypeError, AttributeError):
        return str(folder / LAYER_FILE)
    for change in layer.values():
        if change.kind in ("file", "whole folder"):
            path = run_files.place_in(folder, change.place)
            if not path.exists() or _size_of(path) != change.size:
                return str(path)
    return None


def _size_of(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    return sum(Path(top, name).stat().st_size for top, _, names in os.walk(path) for name in names)


def key_of(name: str, home: str) -> str:
    """Return a name's path from the top of the copy. `home` is that of the command's folder."""
    if name.startswith("/"):
        return STAGES_FOLDER + name
    return posixpath.normpath(posixpath.join(home, name))


@dataclass
class _Found:
    """A change, before it is known where it will be stored."""

    path: str
    change: Change
    inside: list["_Found"] = field(default_factory=list)


class Comparison:
    """Finds a run's layer, by comparing its folder with what it was given."""

    def __init__(self, folder: Path, home: Path, given: Entries, earlier: Sequence[Path]) -> None:
        """`given` is what the copy began with, and `earlier` has the earlier stages' folders."""
        self._folder, self._home, self._given, self._earlier = str(folder), home, given, earlier
        self._work, self._own = str(folder / WORK_FOLDER), str(folder / FILES_FOLDER)
        self._staged = run_files.staged_files(folder)
        self._names: dict[str, list[str]] = {}
        for key in given.keys() - {"."}:
            above, name = posixpath.split(key)
            self._names.setdefault(above or ".", []).append(name)
        self._found = list(self._in_folder(self._work, ".", Entry("folder")))
        if Path(self._own).is_dir():
            self._found += self._changes(self._own, None, None)

    @property
    def is_empty(self) -> bool:
        """Whether the run has left nothing, in its working folder or in `{dir}`."""
        return all(found.path == self._own and not found.inside for found in self._found)

    def write(self, moves: Mapping[str, str]) -> None:
        """Write the layer, once the paths in `moves` have been moved."""
        mixed = {str(above) for path in (*moves, *moves.values()) for above in Path(path).parents}
        layer: Layer = {}
        waiting = deque(self._found)
        while waiting:
            found = waiting.popleft()
            change = found.change
            is_crowded = len(layer) + len(waiting) + len(found.inside) > _MOST_LISTED
            if found.inside and is_crowded and found.path not in mixed and _is_plain(found):
                change = change._replace(kind="whole folder", size=_total_size(found))
            else:
                waiting.extend(found.inside)
            if change.kind in ("file", "whole folder"):
                change = change._replace(place=self._stored_as(found.path, moves))
            layer[self._name_of(found.path)] = change
        write_atomically(Path(self._folder, LAYER_FILE), json.dumps(layer).encode())

    def _in_folder(self, path: str, key: str | None, given: Entry | None) -> Iterator[_Found]:
        expected = self._given_inside(key, given)
        present = {item.name for item in run_files.entries_in(path)}
        for name in sorted((present | expected.keys()).difference(_NOT_KEPT)):
            inner_key = None if key is None else posixpath.normpath(f"{key}/{name}")
            if name in present:
                yield from self._changes(f"{path}/{name}", inner_key, expected.get(name))
            elif expected[name].kind not in ("emptied", "shared"):
                yield _Found(f"{path}/{name}", Change("removed"))

    def _given_inside(self, key: str | None, given: Entry | None) -> Entries:
        if key is None or given is None:
            return {}
        if given.kind == "link":  # a write has turned it into a folder of links
            return {e.name: Entry("link", e.path) for e in run_files.entries_in(given.source)}
        names = self._names.get(key, ())
        return {name: self._given[posixpath.normpath(f"{key}/{name}")] for name in names}

    def _changes(self, path: str, key: str | None, given: Entry | None) -> Iterator[_Found]:
        details = os.lstat(path)
        if stat.S_ISLNK(details.st_mode):
            target = os.readlink(path)  # noqa: PTH115
            if given is None or given.source != target:
                yield _Found(path, self._link(path, target))
        elif stat.S_ISDIR(details.st_mode):
            inside = list(self._in_folder(path, key, given))
            if given and given.kind in ("folder", "emptied", "link"):
                yield from inside
            else:
                yield _Found(path, Change("folder", mode=details.st_mode), inside)
        elif stat.S_ISREG(details.st_mode):
            is_as_given = run_files.is_as_staged(self._in_the_run(path), details, self._staged)
            if not is_as_given:
                change = Change("file", "", details.st_size, details.st_mode, details.st_mtime_ns)
                yield _Found(path, change)

    def _link(self, path: str, target: str) -> Change:
        """Return a link in a form that holds wherever the next stage runs."""
        end = Path(os.path.normpath(Path(path).parent / target))
        if end.is_relative_to(self._work) or end.is_relative_to(self._own):
            return Change("alias", self._name_of(str(end)))
        for position, folder in enumerate(self._earlier):
            if end.is_relative_to(folder):
                return Change("borrowed", f"{position}/{end.relative_to(folder)}")
        return Change("link", str(end))

    def _name_of(self, path: str) -> str:
        stages = f"{self._work}/{STAGES_FOLDER}"
        if f"{path}/".startswith(f"{self._own}/"):
            return f"/{len(self._earlier)}{path[len(self._own) :]}"
        if path.startswith(f"{stages}/"):
            return path[len(stages) :]
        return os.path.relpath(path, self._home)

    def _stored_as(self, path: str, moves: Mapping[str, str]) -> str:
        moved = path
        while moved and moved not in moves:
            moved = moved.rpartition("/")[0]
        return self._in_the_run(moves[moved] + path[len(moved) :] if moved else path)

    def _in_the_run(self, path: str) -> str:
        return path[len(self._folder) + 1 :]


def _is_plain(found: _Found) -> bool:
    """Return whether it would be the same on a machine that is sent only the files' contents."""
    if found.change.kind == "file":
        return not found.change.mode & stat.S_IXUSR
    return bool(found.inside) and all(map(_is_plain, found.inside))


def _total_size(found: _Found) -> int:
    return found.change.size + sum(map(_total_size, found.inside))
