"""The files that a Python process used where they lie, and not in a run's copy of its project."""

import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from gensweep.trainables.loading import fingerprints
from gensweep.trainables.loading.data_files import DataTouchedError
from gensweep.trainables.loading.fingerprints import LISTING, TREE

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64", "/run", "/System", "/Library")
_MOST_NAMES = 1000  # more are recorded by their folders


def is_under(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))


class OutsideReads:
    """Collects an Observer's notes.

    The system's files, and those that the run made, are no input.
    """

    def __init__(self, ignored: Iterable[str], name_of: Callable[[str], str] = str) -> None:
        """`name_of` returns the name under which a noted path is recorded."""
        home = str(Path.home()).rstrip("/")
        own = (
            str(Path(__file__).parents[2] / top)
            for top in ("analysis", "data", "search", "trainables")
        )
        self._ignored = [*_SYSTEM, sys.prefix, sys.base_prefix, *own, *ignored]
        self._settings_folders = f"{home}/."  # caches and settings of libraries
        self._name_of, self._began = name_of, time.time_ns() - 10**7
        self._read: dict[str, tuple[int, int]] = {}
        self._listed: set[str] = set()
        self._written: set[str] = set()
        self._libraries: set[str] = set()

    def note(self, kind: str, path: str, stamp: tuple[int, int] | None = None) -> None:
        full = os.path.abspath(path)  # noqa: PTH100
        folder, mark, rest = full.partition("-packages/")
        if mark and folder.endswith(("/site", "/dist")):
            self._libraries.add(folder + mark + rest.partition("/")[0])
        elif is_under(full, self._ignored) or full.startswith(self._settings_folders):
            return
        elif kind in ("write", "replace"):
            self._written.update((full, str(Path(full).parent)))
        elif kind == "list":
            self._listed.add(path)
        elif kind == "read" and stamp and "__pycache__" in path:
            with suppress(ValueError, OSError):
                found = Path(source := importlib.util.source_from_cache(path)).stat()
                self.note("read", source, (found.st_size, found.st_mtime_ns))
        elif kind == "read" and stamp:
            is_new = stamp[1] >= self._began and is_under(full, [tempfile.gettempdir()])
            if not is_new:  # else a program that the run started has made it
                self._read.setdefault(path, (stamp[0], stamp[1]))

    def reads(self) -> dict[str, str]:
        """Return the fingerprints. Raises DataTouchedError if a file changed after it was read."""
        names = {}
        for path, stamp in self._read.items():
            if os.path.abspath(path) not in self._written and Path(path).is_file():  # noqa: PTH100
                found = Path(path).stat()
                if (found.st_size, found.st_mtime_ns) != stamp:
                    raise DataTouchedError(path)
                names[path] = path
        for path in self._listed:
            if os.path.abspath(path) not in self._written and Path(path).is_dir():  # noqa: PTH100
                names[path.rstrip("/") + LISTING] = path
        while len(names) > _MOST_NAMES:
            depth = max(len(Path(path).parts) for path in names.values()) - 1
            names = dict(_cut(name, path, depth) for name, path in names.items())
        return {
            self._name_of(path).rstrip("/")
            + name.removeprefix(path.rstrip("/")): fingerprints.on_disk(name, Path.cwd())
            for name, path in sorted(names.items())
        }

    def libraries(self) -> dict[str, str]:
        """Return the version of each installed library that was used."""
        paths, versions = map(Path, self._libraries), cache(_versions)
        found = (
            versions(path.parent).get(path.name.partition(".")[0].lower())
            for path in paths
            if not path.name.endswith("-info")
        )
        return dict(sorted(filter(None, found)))


def _cut(name: str, path: str, depth: int) -> tuple[str, str]:
    parts = Path(path).parts
    folder = str(Path(*parts[:depth]))
    return (name, path) if len(parts) <= depth else (folder + TREE, folder)


def _versions(site_packages: Path) -> dict[str, tuple[str, str]]:
    """Return a distribution's name and version by each of its top-level modules."""
    found: dict[str, tuple[str, str]] = {}
    for info in site_packages.glob("*.dist-info"):
        name, _, version = info.name.removesuffix(".dist-info").partition("-")
        modules = [name]
        with suppress(OSError):
            modules += (info / "top_level.txt").read_text().split()
        found |= {module.lower(): (name, version) for module in modules}
    return found
