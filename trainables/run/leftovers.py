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
from gensweep.trainables.observing.usage import Stamp
from gensweep.trainables.observing.violations import without_digits
from gensweep.trainables.project import run_files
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

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        """Call it before the user's code starts."""
        self._folder, self._log = folder, Log(settings)
        self._left = _users_files(folder)
        if self._left:
            self._log.new_events()  # those of the earlier attempts

    def check(self, files_of_metrics: Collection[str], *, is_traced: bool) -> None:
        """Raise CountedTwiceError if a file of the finished attempt holds some work twice.

        A log may, unless the run reads it. So may the files whose names match `files_of_metrics`,
        since their readers tell the attempts apart.
        """
        if not self._left:
            return
        uses, now = self._uses(), _users_files(self._folder)
        doubled = set(uses.read_back)
        for path, name in uses.opened.items():
            has_grown = path in now and now[path][0] > self._left[name][0]
            is_of_metrics = any(fnmatchcase(PurePath(path).name, p) for p in files_of_metrics)
            if has_grown and not (is_of_metrics or _is_a_log(path)):
                doubled.add(name)
        doubled -= uses.read
        if doubled and not self._has_resumed(uses, now):
            # Python's observer misses a checkpoint that native code reads.
            raise CountedTwiceError(min(doubled), never_resumes=is_traced and not uses.read)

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


def _users_files(folder: Path) -> dict[str, Stamp]:
    return {
        name: (found.st_size, found.st_mtime_ns)
        for name, found in run_files.list_files(folder).items()
        if "/" in name and not is_bookkeeping(name)
    }


def _is_a_log(path: str) -> bool:
    return bool(_LOG_NAME.search(PurePath(path).name))
