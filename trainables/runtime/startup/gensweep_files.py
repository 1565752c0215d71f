"""Seeing which files a Python process uses, and keeping a script from writing to the user's."""

from __future__ import annotations

import builtins
import functools
import io
import json
import os
import shutil
import sys
import threading
from collections.abc import Callable
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR
_LISTING = ("os.listdir", "os.scandir")
# Events that change a folder's entries, each with the places of its paths and their `dir_fd`.
_REMAKING = {
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.rename": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.link": ((1, 3),),
}
_IMPORTERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport")
# These open their files in native code, which raises no audit event: each function's module, its
# name, the place of its path, and the flags that it amounts to.
_NATIVE = (
    ("torch", "save", 1, os.O_WRONLY | os.O_TRUNC),
    ("safetensors.torch", "save_file", 1, os.O_WRONLY | os.O_TRUNC),
    ("safetensors.torch", "load_file", 0, os.O_RDONLY),
    ("pyarrow.parquet", "read_table", 0, os.O_RDONLY),
    ("pyarrow.csv", "read_csv", 0, os.O_RDONLY),
    ("cv2", "imread", 0, os.O_RDONLY),
)
_stat = os.stat


class Observer:
    """Turns Python's audit events into notes of `read`, `list`, `import`, `write` and `replace`.

    A note is its kind and a path. A `read` also has the file's size and time, or None if the file
    is missing.
    """

    def __init__(self, note: Callable[..., object], hooks: Any) -> None:
        self.is_on = True
        self.note = note
        self.before_writing: Callable[[str, int | None], None] = lambda path, flags: None
        self._local = threading.local()
        sys.addaudithook(self._hear)
        for module, name, place, flags in _NATIVE:
            hooks.after_import(module, functools.partial(self._announce, name, place, flags))

    def _announce(self, name: str, place: int, flags: int, module: Any) -> None:
        if (function := getattr(module, name, None)) is None:
            return

        @functools.wraps(function)
        def announced(*arguments: Any, **options: Any) -> Any:
            if len(arguments) > place:
                self._hear("open", (arguments[place], None, flags))
            return function(*arguments, **options)

        setattr(module, name, announced)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_about_files = event in ("open", "sqlite3.connect", *_LISTING) or event in _REMAKING
        if not (is_about_files and self.is_on) or getattr(self._local, "is_busy", False):
            return
        self._local.is_busy = True
        try:
            if event in _REMAKING:
                for place, folder in _REMAKING[event]:
                    self._remade(event, _path(arguments[place], arguments[folder]))
            elif event in _LISTING:
                if path := _path("." if arguments[0] is None else arguments[0]):
                    self.note("import" if _is_importing() else "list", path)
            elif path := _path(arguments[0]):
                self._opened(path, arguments[2] if event == "open" else os.O_RDONLY)
        finally:
            self._local.is_busy = False

    def _remade(self, event: str, path: str) -> None:
        if path and not (event == "os.mkdir" and os.path.isdir(path)):
            self.before_writing(path, None)
            self.note("write", path)

    def _opened(self, path: str, flags: int) -> None:
        if os.path.isdir(path):
            return
        if flags & _WRITING != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_EXCL):
            try:
                found = _stat(path)
                self.note("read", path, (found.st_size, found.st_mtime_ns))
            except (OSError, ValueError):
                self.note("read", path, None)
        if flags & _WRITING:
            self.before_writing(path, flags)
            self.note("replace" if flags & os.O_TRUNC else "write", path)


def _path(given: Any, folder: int | None = None) -> str:
    """Return a path as text, or nothing if it is a file descriptor or an open file."""
    if not isinstance(given, (str, bytes, os.PathLike)):
        return ""
    path = os.fsdecode(given)
    if folder is None or folder < 0:
        return path
    return os.path.join(os.path.realpath(f"/proc/self/fd/{folder}"), path)


def _is_importing() -> bool:
    """Return whether a folder is being listed only to find modules or distributions in it."""
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("os", "pathlib")):
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(_IMPORTERS)


class _ScriptGuard:
    """Writes a script's notes to the run's log, and refuses its writes to the user's files."""

    def __init__(self, settings: dict[str, Any], hooks: Any) -> None:
        self._settings, self._hooks = settings, hooks
        self._seen: set[tuple[str, str]] = set()
        self._observer = Observer(self.note, hooks)
        self._observer.before_writing = self.before_writing

    def note(self, kind: str, path: str, *details: Any) -> None:
        path = os.path.abspath(path)
        folder, mark, rest = path.partition("-packages/")
        if mark and folder.endswith(("/site", "/dist")):
            kind, path, details = "library", folder + mark + rest.partition("/")[0], ()
        if (kind, path) not in self._seen:
            if kind != "import":  # those are counted, to tell them from other programs' listings
                self._seen.add((kind, path))
            # A forked child may close every descriptor, so none is kept.
            log = os.open(self._settings["log"], os.O_WRONLY | os.O_APPEND)
            os.write(log, (json.dumps([kind, path, *details]) + "\n").encode())
            os.close(log)

    def before_writing(self, path: str, flags: int | None) -> None:
        """Raise unless the run may change a path. `flags` are None if only its entry changes."""
        settings, path = self._settings, os.path.abspath(path)
        entry = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        real = entry if flags is None else os.path.realpath(entry)
        if _is_under(real, settings["free"]) or "__pycache__" in real:
            return
        if flags is not None and _is_under(entry, [settings["copy"]]) and os.path.isfile(real):
            os.unlink(entry)  # it is a link to a large original, so the run gets its own now
            if not flags & os.O_TRUNC:
                shutil.copy2(real, entry)
        elif _is_under(path, [settings["copy"]]) or _is_under(real, settings["guarded"]):
            self.note("refused", real)
            raise PermissionError(13, "gensweep keeps a run from changing your own files", path)

    def stat(self, path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        """Do as `os.stat`, through which Python asks whether a file exists, and note that."""
        given = _path(path, options.get("dir_fd"))
        local = self._observer._local
        if given and not getattr(local, "is_busy", False):
            local.is_busy = True
            try:
                if _is_under(os.path.abspath(given), [self._settings["copy"]]):
                    self.note("probe", given)
            except OSError:  # the working directory is gone
                pass
            finally:
                local.is_busy = False
        return _stat(path, *arguments, **options)

    def open(self, real_open: Any, file: Any, *arguments: Any, **options: Any) -> Any:
        """Do as `open`. A module's absolute path leads to the run's copy, as its import does."""
        if isinstance(file, (str, os.PathLike)) and str(file).endswith(".py"):
            file = self._hooks.in_the_copy(os.fspath(file))
        return real_open(file, *arguments, **options)


def _is_under(path: str, folders: list[str]) -> bool:
    return (path + "/").startswith(tuple(folder.rstrip("/") + "/" for folder in folders))


def guard_script(settings: dict[str, Any], hooks: Any) -> None:
    guard = _ScriptGuard(settings, hooks)
    stat: Any = guard.stat
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.add(stat)
    os.stat = stat
    opener: Any = functools.update_wrapper(functools.partial(guard.open, io.open), io.open)
    builtins.open = io.open = opener
