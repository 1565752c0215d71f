"""Finding out whether an attempt resumed from an earlier one's files, or only added to them.

A script that appends to `predictions.txt` and keeps no checkpoint starts over after a kill. It then
writes the first lines a second time, and whatever is computed from that file is wrong.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from gensweep.trainables.observing.naming import is_bookkeeping
from gensweep.trainables.observing.notes import Log
from gensweep.trainables.observing.places import Places
from gensweep.trainables.observing.usage import Stamp, Usage
from gensweep.trainables.observing.violations import LeftoverError, without_digits
from gensweep.trainables.project import run_files
from gensweep.trainables.project.tree import stamp_of
from gensweep.trainables.run.failures import NoProgressError

_LOG_NAME = re.compile(r"(?<![a-z])(logs?|stdout|stderr)(?![a-z])|\.(out|err)$", re.IGNORECASE)


class CountedTwiceError(NoProgressError):
    """An attempt added to a file of an earlier one, without resuming from it."""

    def __init__(self, name: str, *, never_resumes: bool) -> None:
        super().__init__(
            f"it added to the {PurePath(name).name} of an earlier attempt, "
            "and did not resume from a checkpoint"
        )
        self.never_resumes = never_resumes


@dataclass
class _Uses:
    """What one attempt did with the files that it was left."""

    read: set[str] = field(default_factory=set)
    """Those that it read as they were left."""
    looked_for: set[str] = field(default_factory=set)
    opened: dict[str, str] = field(default_factory=dict)
    """Those that it opened for writing and did not empty, by the paths that they have now."""
    read_back: set[str] = field(default_factory=set)
    """Those of them that it read once they had grown."""


class Leftovers:
    """The files that a run has when an attempt begins."""

    def __init__(self, folder: Path, settings: dict[str, Any], usage: Usage) -> None:
        """Call it before the user's code starts. `usage` has the earlier attempts."""
        self._folder, self._usage = folder, usage
        self._log, self._places = Log(settings), Places(settings)
        self._left = self._files()
        if self._left:
            self._log.new_events()  # those of the earlier attempts

    def check(self, files_of_metrics: Collection[str]) -> None:
        """Raise CountedTwiceError if a file of the finished attempt holds some work twice.

        A log may, unless the run reads it. So may the files whose names match `files_of_metrics`,
        since their readers tell the attempts apart. Raises LeftoverError if the run has read such
        a file outside its folder, where a fresh start would find it again.
        """
        if not self._left:
            return
        uses, now = self._uses(), self._files()
        doubled = set(uses.read_back)
        for path, name in uses.opened.items():
            has_grown = path in now and now[path][0] > self._left[name][0]
            is_of_metrics = any(fnmatchcase(PurePath(path).name, p) for p in files_of_metrics)
            if has_grown and not (is_of_metrics or _is_a_log(path) or _is_outside(name)):
                doubled.add(name)
        # All runs may add to a file under `shared`.
        doubled = {name for name in doubled - uses.read if not self._places.is_open(name)}
        if not doubled or self._has_resumed(uses, now):
            return
        outside = min(filter(_is_outside, doubled), default=None)
        if outside:
            raise LeftoverError(
                f"A run was interrupted, started over, and added its lines to {outside} a second "
                "time. Remove that file, and have the script write it under {dir} or by a "
                "relative path."
            )
        # Python's observer misses a checkpoint that native code reads.
        never_resumes = self._usage.is_traced and not uses.read
        raise CountedTwiceError(min(doubled), never_resumes=never_resumes)

    def _files(self) -> dict[str, Stamp]:
        """Return the files that the user's code has written, by their names in the log."""
        files = {
            name: (found.st_size, found.st_mtime_ns)
            for name, found in run_files.list_files(self._folder).items()
            if "/" in name
        }
        for path in filter(_is_outside, map(self._log.shorten, self._usage.made)):
            stamp = stamp_of(path)
            if stamp and Path(path).is_file():
                files[path] = stamp
        return {name: stamp for name, stamp in files.items() if not is_bookkeeping(name)}

    def _uses(self) -> _Uses:
        uses, intact = _Uses(), set(self._left)
        for event, path, detail in self._log.new_events():
            if event == "read" and path in intact and tuple(detail) == self._left[path]:
                uses.read.add(path)
            elif event == "read" and path in uses.opened:
                name = uses.opened[path]
                if detail[0] > self._left[name][0]:
                    uses.read_back.add(name)
            elif event == "look" and path in intact:
                uses.looked_for.add(path)
            elif event == "changed" and path in intact:
                uses.opened[path] = path
            elif event == "moved" and detail in uses.opened:
                uses.opened[path] = uses.opened[detail]
            elif event in ("made", "replaced", "removed"):
                intact.discard(path)
                uses.opened.pop(path, None)
        return uses

    def _has_resumed(self, uses: _Uses, now: dict[str, Stamp]) -> bool:
        """Return whether it took up a file, and then wrote that one or the next of its series.

        That tells a checkpoint from a cache, which is only read.
        """
        written = {name for name, stamp in now.items() if stamp != self._left.get(name)}
        read = {without_digits(name) for name in uses.read if not _is_a_log(name)}
        if not read.isdisjoint(map(without_digits, written)):
            return True
        marks = {without_digits(name) for name in uses.looked_for - written if not _is_a_log(name)}
        return not marks.isdisjoint(map(without_digits, written - self._left.keys()))


def _is_outside(name: str) -> bool:
    return name.startswith("/")


def _is_a_log(path: str) -> bool:
    return bool(_LOG_NAME.search(PurePath(path).name))
