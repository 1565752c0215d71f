"""Python's audit hook as an observer, for where the tracer cannot work.

It sees what Python itself opens, lists, removes and renames. It does not see native code, other
programs, or a file that is only looked for.
"""

from __future__ import annotations

import fcntl
import os
import sys
import threading
from typing import Any

from .rules import Rules

LISTING_EVENTS = ("os.listdir", "os.scandir")
_CHANGES = ("os.chmod", "os.chown", "os.utime", "os.truncate")
_OTHER_EVENTS = ("open", "sqlite3.connect", "os.remove", "os.rmdir", "os.mkdir", "os.rename")
_EVENTS = {*LISTING_EVENTS, *_CHANGES, *_OTHER_EVENTS, "os.symlink", "os.link", "os.chdir"}

# These list a folder to find modules, to empty it or to number a new log. Its files are no input.
_HOUSEKEEPING = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport", "wandb")
_PASSING_ON = ("os", "pathlib", "glob", "fsspec", "lightning_utilities")


def is_housekeeping(frame: Any) -> bool:
    """Return whether the code in a frame lists a folder without making use of its files."""
    if frame is None:
        return False
    while frame.f_back and _module_of(frame).partition(".")[0] in _PASSING_ON:
        frame = frame.f_back
    module = _module_of(frame)
    if module == "shutil":
        return "rmtree" in frame.f_code.co_name
    if "lightning" in module and ".loggers." in module:
        return True
    return module.startswith(_HOUSEKEEPING) and not module.startswith("importlib.resources")


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))


class AuditObserver:
    """Passes Python's audit events to the rules, and raises where they refuse a write."""

    def __init__(self) -> None:
        self.rules: Rules | None = None
        """None while no run is at work. An audit hook can never be removed."""
        self.other_threads: set[int | None] = set()
        """The threads that were there before the run, and are no part of it."""
        self._thread = threading.local()
        sys.addaudithook(self._observe)

    def _observe(self, event: str, arguments: tuple[Any, ...]) -> None:
        rules = self.rules
        if rules is None or event not in _EVENTS or getattr(self._thread, "is_busy", False):
            return
        if threading.get_ident() in self.other_threads:
            return
        caller = sys._getframe().f_back  # there is none when Python opens the script itself
        if event in LISTING_EVENTS and is_housekeeping(caller):
            return
        if event in ("os.remove", "os.rmdir") and _is_clearing_up(caller):
            return
        self._thread.is_busy = True  # the rules open files too
        try:
            error = _apply(rules, event, arguments, caller)
        except _NoPathError:
            error = 0
        finally:
            self._thread.is_busy = False
        if error:
            raise OSError(error, os.strerror(error), arguments[0])


def _is_clearing_up(frame: Any) -> bool:
    """The collector may remove an earlier sweep's temporary folder in the middle of a run."""
    while frame and _module_of(frame) == "shutil":
        frame = frame.f_back
    owners = ("tempfile", "gensweep.trainables.project.scratch")
    while frame and _module_of(frame) in owners:
        frame = frame.f_back
        if frame and _module_of(frame) == "weakref":
            return True
    return False


class _NoPathError(Exception):
    """An argument is a descriptor, or a path that leads nowhere."""


def _apply(rules: Rules, event: str, arguments: tuple[Any, ...], frame: Any) -> int:
    if event == "open":
        if frame and "rmtree" in frame.f_code.co_name:  # its names start at other folders
            return 0
        return rules.open(_path(arguments[0]), arguments[2])
    if event == "sqlite3.connect":
        return _connect(rules, arguments[0])
    if event in LISTING_EVENTS:
        rules.reads.list_folder(_path("." if arguments[0] is None else arguments[0]))
        return 0
    if event == "os.chdir":
        return rules.enter(_path(arguments[0]))
    if event == "os.truncate":
        return rules.change(_path(arguments[0]))
    if event in _CHANGES:
        return rules.change(_path(arguments[0], arguments[-1]))
    if event in ("os.remove", "os.rmdir"):
        return rules.remove(_path(arguments[0], arguments[1]))
    if event == "os.mkdir":
        return rules.create(_path(arguments[0], arguments[2]))
    if event == "os.symlink":
        return rules.create_link(_path(arguments[1], arguments[2]), os.fsdecode(arguments[0]))
    source, target = _path(arguments[0], arguments[2]), _path(arguments[1], arguments[3])
    return rules.rename(source, target) if event == "os.rename" else rules.hard_link(source, target)


def _connect(rules: Rules, database: Any) -> int:
    name, _, options = os.fsdecode(database).partition("?")
    if name.startswith("file:"):
        name = name[len("file:") :]
    if name in ("", ":memory:") or "mode=memory" in options:
        return 0
    path = _path(name)
    # Nobody can tell whether it will write. Only in the copy is it harmless to suppose so.
    may_write = "mode=ro" not in options and rules.is_in_copy(path)
    return rules.open(path, os.O_RDWR | os.O_CREAT if may_write else os.O_RDONLY)


def _path(given: Any, folder: int | None = None) -> str:
    """Return an absolute path. `folder` is a descriptor at which a relative one starts."""
    if not isinstance(given, (str, bytes, os.PathLike)):
        raise _NoPathError
    path = os.fsdecode(given)
    if not path or "\0" in path:
        raise _NoPathError
    if path.startswith("/"):
        return path
    try:
        return os.path.join(os.getcwd() if folder is None or folder < 0 else _opened(folder), path)
    except OSError:
        raise _NoPathError from None


def _opened(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
