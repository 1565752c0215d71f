"""A run's own copy of the project, in which its command runs."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gensweep.trainables.loading.project import Project
from gensweep.trainables.loading.project_scan import Entry
from gensweep.trainables.runtime import run_files
from gensweep.trainables.runtime.run_files import FILES_FOLDER, WORK_FOLDER


class Workspace:
    """Lies in a run's folder. What an earlier attempt made or rewrote there stays as it is."""

    def __init__(self, project: Project, folder: Path, shared: Sequence[str] = ()) -> None:
        self._project, self._folder = project, folder
        self.top = folder.resolve() / WORK_FOLDER
        self.root = self.top / project.root.relative_to(project.top)
        self.home = self.top / project.home.relative_to(project.top)
        self.shared = [os.path.realpath(project.home / Path(name).expanduser()) for name in shared]
        self.staged: list[str] = []
        """The keys of the project's entries that this attempt was given."""

    def build(self, inputs: Mapping[str, str]) -> None:
        """Make the copy. `inputs` says where each of the sweep's lies on this machine."""
        project, top = self._project, str(self.top)
        run_files.remove_staged_files(self._folder)
        is_fresh = not self.top.exists()
        entries = {
            key: entry
            for key, entry in project.entries.items()
            if is_fresh or entry.kind == "folder" or not os.path.lexists(f"{top}/{key}")
        }
        # A cluster gets the sweep's inputs apart from the project.
        sent = {project.key_of(name): path for name, path in inputs.items()}
        sent = {
            k: path for k, path in sent.items() if k[:2] != ".." and not (project.top / k).exists()
        }
        run_files.record_staged_files(
            self._folder,
            {
                f"{WORK_FOLDER}/{key}": [entry.size, entry.modified_ns]
                if entry.kind == "file"
                else None
                for key, entry in entries.items()
                if entry.kind != "folder"
            },
        )
        self.home.mkdir(parents=True, exist_ok=True)
        with project.contents.open("rb") as contents:
            for key, entry in entries.items():
                # An earlier attempt may have put something in its place.
                with suppress(FileExistsError, NotADirectoryError):
                    _make(f"{top}/{key}", entry, contents.fileno())
                    self.staged.append(key)
        for key, path in sent.items():
            self._link_sent(self.top / key, Path(path))

    def in_the_copy(self, text: str) -> str:
        """Return a word in which absolute paths into the project lead into the copy."""
        root = self._project.root

        def moved(found: re.Match[str]) -> str:
            rest = Path(found[0]).relative_to(root)
            first = root.joinpath(*rest.parts[:1])
            entry = self._project.entries.get(self._project.key_of(str(first)))
            has_a_twin = entry.kind != "tool" if entry else not first.exists()
            is_the_runs = Path(found[0]).is_relative_to(self._folder)
            return str(self.root / rest) if has_a_twin and not is_the_runs else found[0]

        return re.sub(
            rf"(?<![^=:,\s'\"]){re.escape(str(root))}(/[^:,'\"]*|(?![^:,'\"]))", moved, text
        )

    def hook_settings(self) -> dict[str, Any]:
        """Return what the start-up hook needs to tell the run's files from the user's."""
        project, home = self._project, Path.home()
        tools = [e.source for e in project.entries.values() if e.kind == "tool"]
        # A project may hold the home folder or the temporary one, where libraries keep caches.
        caches = [*home.glob(".*"), home / ".cache", Path(tempfile.gettempdir())]
        caches = [path for path in caches if not project.root.is_relative_to(path)]
        links = [os.path.realpath(entry.source) for entry in project.linked().values()]
        return {
            "root": str(project.root),
            "root_copy": str(self.root),
            "copy": str(self.top),
            "guarded": [str(project.root), *links],
            "free": [
                os.path.realpath(str(path))
                for path in (self._folder, *self.shared, *tools, *caches)
            ],
        }

    def is_rewritten(self, key: str) -> bool:
        entry = self._project.entries[key]
        try:
            found = (self.top / key).lstat()
        except OSError:
            return False
        is_same = (found.st_size, found.st_mtime_ns) == (entry.size, entry.modified_ns)
        return stat.S_ISREG(found.st_mode) and not is_same

    def collect(self) -> None:
        """Move what the finished command made into `{dir}`, where that name is free."""
        for cache in list(self.top.glob("**/__pycache__")):
            shutil.rmtree(cache, ignore_errors=True)
        _move_into(self.home, self._folder / FILES_FOLDER)
        run_files.remove_staged_files(self._folder)

    def _link_sent(self, place: Path, original: Path) -> None:
        """Fill in, from an input that was sent apart, whatever the copy lacks of it."""
        if place.is_dir():
            for inner in original.iterdir():
                self._link_sent(place / inner.name, inner)
        elif not place.exists():
            for link in (place, *place.parents):
                if link.is_symlink() and not link.exists():
                    link.unlink()
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(original)


def _make(path: str, entry: Entry, contents: int) -> None:
    if entry.kind == "folder":
        Path(path).mkdir(parents=True, exist_ok=True)
    elif entry.kind == "file":
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(entry.mode))
        try:
            done = 0
            while done < entry.size:
                size = min(entry.size - done, 1 << 24)
                done += os.write(file, os.pread(contents, size, entry.offset + done))
            os.utime(file, ns=(entry.modified_ns, entry.modified_ns))
        finally:
            os.close(file)
    else:
        if entry.kind == "shared":
            Path(entry.source).mkdir(parents=True, exist_ok=True)
        Path(path).symlink_to(entry.source)


def _move_into(made: Path, place: Path) -> None:
    for inner in list(made.glob("*")):
        if not os.path.lexists(target := place / inner.name):
            inner.rename(target)
        elif inner.is_dir() and not inner.is_symlink() and target.is_dir():
            _move_into(inner, target)
