"""Sparing the tracer the system calls with which Python finds and loads its libraries.

`import torch` makes 18,000 calls that take a path, and each stop costs about 80 microseconds.
Nearly all are about files of libraries, which count by their version and not one by one. The
tracer's filter lets a read through if it names `notes.UNSEEN_FOLDER` as its folder, which the
kernel ignores for an absolute path.
"""

from __future__ import annotations

import functools
import os
import stat
import sys
from typing import Any

from ..observing.notes import UNSEEN_FOLDER
from ..observing.places import library_of
from .imports import ImportHooks

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def spare_the_tracer(hooks: ImportHooks) -> None:
    """Change the importer, and `inspect`, which looks at the file of every loaded module."""
    importer: Any = sys.modules["_frozen_importlib_external"]
    importer._path_stat = _stat
    real_get_data, seen = importer.FileLoader.get_data, set()

    def get_data(loader: Any, path: Any) -> Any:
        if _is_installed(path) and path.endswith(".pyc"):
            if library_of(path) in seen:
                with open(os.open(path, os.O_RDONLY, dir_fd=UNSEEN_FOLDER), "rb") as file:
                    return file.read()
            data = real_get_data(loader, path)  # the tracer must see one file of each library
            seen.add(library_of(path))
            return data
        return real_get_data(loader, path)

    importer.FileLoader.get_data = get_data
    hooks.after_import("inspect", _give_quiet_paths)


def _is_installed(path: Any) -> bool:
    if not isinstance(path, str) or not path.startswith("/") or "/.." in path or "//" in path:
        return False
    return (path + "/").startswith(_STANDARD_LIBRARY) or library_of(path) is not None


def _stat(path: Any) -> os.stat_result:
    if _is_installed(path):
        return os.stat(path, dir_fd=UNSEEN_FOLDER)
    return os.stat(path)


def _exists(path: Any) -> bool:
    try:
        _stat(path)
    except (OSError, ValueError):
        return False
    return True


def _realpath(path: Any) -> Any:
    if _is_installed(path) and _exists(path):
        return _resolved(os.path.normpath(path))
    return os.path.realpath(path)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _resolved(path: str) -> str:
    if path == "/" or stat.S_ISLNK(os.lstat(path, dir_fd=UNSEEN_FOLDER).st_mode):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(_resolved(folder), name)


class _Amended:
    """A module with some of its names replaced."""

    def __init__(self, module: Any, **replaced: Any) -> None:
        self._module = module
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _give_quiet_paths(inspect: Any) -> None:
    inspect.os = _Amended(os, path=_Amended(os.path, exists=_exists, realpath=_realpath))
