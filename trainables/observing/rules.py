"""The rules for a run's writes.

Both observers call these methods just before the system call, with absolute paths. They return
0 to let the call go ahead, or the error number with which it is to fail.
"""

from __future__ import annotations

import errno
import os
import stat
from typing import Any

from .linked import LinkedOriginals
from .notes import Log
from .places import Places, is_in_an_environment
from .reads import ReadNotes, stat_of
from .resolving import real_path

IN_PROJECT, IN_ENVIRONMENT, NOT_ITS_OWN = "project", "environment", "not its own"
IN_A_STAGE = "stage"


class Rules:
    """Keeps a run from changing what is not its own, and notes what it does change."""

    def __init__(self, settings: dict[str, Any], sees_everything: bool) -> None:
        self.log, self._places = Log(settings), Places(settings)
        self._linked = LinkedOriginals(settings, self._places)
        self.reads = ReadNotes(self.log, self._places, self._linked)
        self._emptied = set(settings["emptied"])
        self._made = self.reads.made
        # Python's observer does not see native code create a file, so it goes by the file's time.
        self._own_since: int | None = None if sees_everything else settings["began_ns"]

    def open(self, path: str, flags: int, mode: int | None = None) -> int:
        """`mode` is that of a new file, after the umask, if the observer knows it."""
        access = flags & os.O_ACCMODE
        if access == os.O_RDONLY and not flags & (os.O_CREAT | os.O_TRUNC):
            self.reads.read(path)
            return 0
        real = real_path(path, True)
        found = stat_of(real)
        if found and flags & os.O_EXCL and flags & os.O_CREAT:
            return self._exists_already(real)
        if found and not stat.S_ISREG(found.st_mode):
            return 0
        if access != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_EXCL):
            self.reads.read(path)
        if found is None:
            return self._create_file(path, real, flags, mode) if flags & os.O_CREAT else 0
        if flags & os.O_TRUNC:
            return self._write(path, "replaced", True)
        if access == os.O_RDONLY:
            return 0
        is_soft = access == os.O_RDWR and self._own_since is None  # the tracer sees what follows
        return self._write(path, "changed", True, "denied" if is_soft else "refused")

    def create(self, path: str) -> int:
        """Decide on a new folder, link or pipe."""
        path = path.rstrip("/") or "/"
        real = real_path(path, False)
        if real in self._emptied and os.path.isdir(real) and not os.listdir(real):
            self._emptied.remove(real)
            os.rmdir(real)  # it only stands for a hidden folder, so the run may make its own
        if os.path.lexists(real):
            return self._exists_already(real)
        return self._write(path, "made", False)

    def enter(self, path: str) -> int:
        """Make a linked folder the run's own before it changes into it, as `mkdir -p` does."""
        real = real_path(path, True)
        stays = self._places.is_in_copy(real) or self._places.is_open(real)
        if os.path.isdir(real) and not (stays or is_in_an_environment(real)):
            self._linked.detach(path, True, True)
            if real_path(path, True) != real:
                self.reads.forget_paths()
        return 0

    def create_link(self, path: str, target: str) -> int:
        self.reads.forget_paths()
        if target.startswith("/"):
            self.log.note("linked", real_path(path, False), target)
        return self.create(path)

    def change(self, path: str, follow: bool = True) -> int:
        """Decide on a change to a file's length, mode, owner or times."""
        if not os.path.lexists(real_path(path, follow)):
            return 0
        return self._write(path, "touched", follow)

    def remove(self, path: str) -> int:
        path = path.rstrip("/") or "/"
        if path in self.reads.temporary:
            self.reads.temporary.remove(path)
            return 0
        found = stat_of(real_path(path, False), False)
        if found is None or stat.S_ISSOCK(found.st_mode):  # no observer sees a socket being made
            return 0
        if stat.S_ISLNK(found.st_mode):
            self.reads.forget_paths()
        return self._write(path, "removed", False)

    def rename(self, source: str, target: str) -> int:
        source, target = source.rstrip("/"), target.rstrip("/")
        if not os.path.lexists(real_path(source, False)):
            return 0
        event = "replaced" if os.path.lexists(real_path(target, False)) else "made"
        error = self._write(source, "touched", False) or self._write(target, event, False)
        if error:
            return error
        old, new = real_path(source, False), real_path(target, False)
        stays_inside = self._places.is_in_copy(old) and self._places.is_in_copy(new)
        if not (stays_inside or old in self._made or self._places.is_scratch(old)):
            self._read_whole(old)  # only within the copy is it known what becomes of it
        if not self._places.is_scratch(new):
            self._note_move(old, new)
        if not self._places.is_scratch(old):
            self.log.note("removed", old)
        if not os.path.isfile(old) or os.path.islink(old):
            self.reads.forget_paths()
        return 0

    def hard_link(self, source: str, target: str) -> int:
        """A second name for an original would be a way to write to it, so the run must copy it."""
        real = real_path(source, True)
        if os.path.isfile(real) and self._broken_rule(real, True):
            return errno.EXDEV
        self.reads.read(source)
        return self.create(target)

    def is_in_copy(self, path: str) -> bool:
        return self._places.is_in_copy(os.path.normpath(path))

    def _note_move(self, old: str, new: str) -> None:
        is_within_the_copy = self._places.is_in_copy(old) and self._places.is_in_copy(new)
        if is_within_the_copy:
            event = "moved folder" if os.path.isdir(old) else "moved"
            self.log.note(event, new, self.log.shorten(old))
            return
        for inner in _paths_under(old):
            self.log.note("made", new + inner[len(old) :])

    def _read_whole(self, real: str) -> None:
        for path in (real, *_paths_under(real)):
            self.reads.read(path)

    def _exists_already(self, real: str) -> int:
        if self._places.counts(real):
            self.log.note_once("exists", real)
        return 0

    def _create_file(self, path: str, real: str, flags: int, mode: int | None) -> int:
        is_shared_memory = os.path.dirname(real) == "/dev/shm" and flags & os.O_EXCL
        if is_shared_memory and self._own_since is None:
            self.reads.temporary.add(real)
            return 0
        if mode and mode & stat.S_IWUSR and not flags & os.O_EXCL and self._is_free(path, real):
            # Two runs may reach for one path at once. Only the one that creates it owns it.
            try:
                os.close(os.open(real, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
            except FileExistsError:
                return self.open(path, flags)
            except OSError:
                return 0  # the run's own call fails in the same way
            self._note_write("made", real)
            return 0
        return self._write(path, "made", True)

    def _is_free(self, path: str, real: str) -> bool:
        """Return whether a new file lies outside, where any run may be the one to create it."""
        places = self._places
        if places.is_in_copy(path) or places.is_in_copy(real) or places.is_scratch(real):
            return False
        return not (places.is_open(real) or self._broken_rule(real, False))

    def _write(self, path: str, event: str, follow: bool, refusal: str = "refused") -> int:
        real = real_path(path, follow)
        if not os.path.isdir(os.path.dirname(real)):
            return 0  # the call fails, as it would by hand
        is_bytecode = "/__pycache__" in real
        stays = self._places.is_in_copy(real) or self._places.is_open(real)
        if not (stays or is_bytecode or is_in_an_environment(real)):
            self._linked.detach(path, follow, event != "replaced")
            if real_path(path, follow) != real:
                real = real_path(path, follow)
                self.reads.forget_paths()
        rule = self._broken_rule(real, event != "made")
        if rule is None:
            self._note_write(event, real)
            return 0
        # Python and git go on without a cache that they cannot write, and so can the run.
        is_harmless = is_bytecode or "/.git/" in real
        needed = real if event in ("changed", "replaced") and follow else os.path.dirname(real)
        fails_by_hand = event != "touched" and not os.access(needed, os.W_OK)
        if not (is_harmless or fails_by_hand):
            self.log.note_once(refusal, real, rule)
        return errno.EACCES

    def _broken_rule(self, real: str, exists: bool) -> str | None:
        places = self._places
        if places.is_in_copy(real) or places.is_scratch(real) or places.is_open(real):
            return None
        if places.is_of_an_earlier_stage(real):
            return IN_A_STAGE
        is_environment = places.is_installed(real)
        if "/__pycache__" in real and (is_environment or not places.is_in_project(real)):
            return None
        if _is_empty_lock(real) and (is_environment or not places.is_in_project(real)):
            return None
        if is_environment:
            return IN_ENVIRONMENT
        if places.is_in_project(real):
            return IN_PROJECT
        return NOT_ITS_OWN if exists and not self._has_made(real) else None

    def _has_made(self, real: str) -> bool:
        if real in self._made or real in self.reads.temporary:
            return True
        self._made.update(path for event, path, _ in self.log.new_events() if event == "made")
        if real in self._made:
            return True
        found = stat_of(real, False)
        return bool(self._own_since and found and found.st_mtime_ns >= self._own_since)

    def _note_write(self, event: str, real: str) -> None:
        if self._places.is_scratch(real) and "tfevents" not in real:
            return
        if event in ("changed", "touched"):
            found = stat_of(real)
            if found and stat.S_ISREG(found.st_mode):
                self.log.note_once("changed", real, [found.st_size, found.st_mtime_ns])
        elif event == "replaced" and self._places.is_in_copy(real):
            self.log.note(event, real)  # a file may have been moved here since the last time
        else:
            self.log.note_once(event, real)
        if event == "made":
            self._made.add(real)


def _is_empty_lock(path: str) -> bool:
    if not path.endswith(".lock"):
        return False
    found = stat_of(path)
    return found is None or found.st_size == 0


def _paths_under(folder: str) -> list[str]:
    if os.path.islink(folder):
        return []
    walk = os.walk(folder)
    return [f"{place}/{name}" for place, folders, files in walk for name in (*folders, *files)]
