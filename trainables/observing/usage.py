"""What a run has done with each path, gathered from the observers' log."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gensweep.trainables.observing.notes import SIZE, TRACER, Log

Stamp = tuple[int, int]  # a file's size and time


class Crash(NamedTuple):
    """A program of a run that failed."""

    name: str
    code: int
    has_logged: bool
    output_start: int
    output_end: int | None


@dataclass
class Use:
    """All that a run did with one path."""

    read: Stamp | None = None
    """Set if it read a file that was there before it."""
    found: str | None = None
    """What it found when it first looked."""
    opened: Stamp | None = None
    """Set if it opened such a file for writing, which need not have changed it."""
    is_listed: bool = False
    has_many_reads: bool = False
    link_target: str | None = None
    is_own: bool = False
    """It made the file, or wrote it anew."""
    is_read_back: bool = False
    first_read: Stamp | None = None
    """Set if it read the file, whoever had written it."""
    is_removed: bool = False
    was_in_the_way: bool = False


class Usage:
    """Follows the log, which holds the events of all the run's attempts."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._log, self._run = Log(settings), settings["run"]
        self._origins: dict[str, str] = {}  # of what was there before the run, and has been moved
        self._written_in: set[str] = set()
        self.paths = defaultdict[str, Use](Use)
        self.made: set[str] = set()
        """The paths at which there was nothing until the run created something."""
        self.libraries: set[str] = set()
        self.variables: set[str] = set()
        self.observers: set[str] = set()
        self.unseen: set[str] = set()
        self.events_elsewhere: set[str] = set()
        """TensorBoard's files that it has written outside the run's folder."""
        self.refused: dict[str, str] = {}
        """The rule that each refused write would have broken, by its path."""
        self.denied: dict[str, str] = {}
        """The same for files that the run may yet open for reading alone."""
        self.stop_signals: list[str] = []
        """The signals with which the latest attempt was told to stop."""
        self.crashes: list[Crash] = []
        """The programs that failed in the latest attempt."""
        self.never_resumes = False

    @property
    def is_traced(self) -> bool:
        return self.observers == {TRACER}

    def has_written_in(self, folder: str) -> bool:
        return folder in self._written_in

    def catch_up(self) -> list[str]:
        """Take in the new events, and return the paths that they were about."""
        paths = []
        for event, text, detail in self._log.new_events():
            if event == "observer":
                self.observers.add(text)
                self.stop_signals, self.crashes = [], []
            elif event == "told to stop":
                self.stop_signals.append(text)
            elif event == "carried on":
                self.stop_signals = [name for name in self.stop_signals if name != text]
            elif event == "crashed":
                self.crashes.append(Crash(text, *detail))
            elif event == "never resumes":
                self.never_resumes = True
            elif event == "unseen":
                self.unseen.add(text)
            elif event == "variable":
                self.variables.add(text)
            elif event == "library":
                self.libraries.add(self._absolute(text))
            elif event == "refused":
                self.refused[text] = detail
            elif event == "denied":
                self.denied[text] = detail
            elif event == "insisted" and text in self.denied:
                self.refused[text] = self.denied[text]
            else:
                paths.append(self._take(event, self._absolute(text), detail))
        return list(dict.fromkeys(paths))

    def _absolute(self, path: str) -> str:
        return path if path.startswith("/") else f"{self._run}/{path}"

    def _take(self, event: str, path: str, detail: Any) -> str:
        if event == "read":
            return self._take_read(path, (detail[0], detail[1]))
        use = self.paths[path]
        if event in ("made", "replaced", "removed"):
            self._written_in.add(path.rpartition("/")[0])
        if event == "made":
            self.made.add(path)
        if event == "look":
            is_closer_look = use.found is None or detail.startswith(SIZE)
            if is_closer_look and not (use.is_own or use.is_removed or use.opened):
                use.found = detail
        elif event == "list":
            use.is_listed |= not use.is_removed
        elif event == "many":
            use.has_many_reads = True
        elif event == "link" and not use.is_own:
            use.link_target = detail
        elif event == "changed" and not use.is_own:
            use.opened = use.opened or (detail[0], detail[1])
        elif event in ("made", "replaced"):
            use.is_own = True
            if "tfevents" in Path(path).name and not path.startswith(f"{self._run}/"):
                self.events_elsewhere.add(path)
            self._origins.pop(path, None)
        elif event == "removed":
            use.is_removed = True
        elif event == "exists":
            use.was_in_the_way = True
        elif event in ("moved", "moved folder"):
            self._take_move(self._absolute(detail), path, is_folder=event == "moved folder")
        return path

    def _take_read(self, path: str, stamp: Stamp) -> str:
        origin = self._origin_of(path)
        use = self.paths[origin or path]
        use.first_read = use.first_read or stamp
        if use.is_own and origin is None:
            use.is_read_back = True
        elif use.read is None:
            use.read = use.opened or stamp
        return origin or path

    def _take_move(self, old: str, new: str, *, is_folder: bool) -> None:
        origin = self._origin_of(old)
        if origin or not self.paths[old].is_own:
            self._origins[new] = origin or old
        if is_folder:
            inside = [p for p, use in self.paths.items() if use.is_own and p.startswith(f"{old}/")]
            for path in inside:
                self.paths[new + path[len(old) :]].is_own = True

    def _origin_of(self, path: str) -> str | None:
        """Return where a file of the user's lay before the run moved it, or its folder."""
        if path in self._origins or not self._origins:
            return self._origins.get(path)
        if path in self.paths and self.paths[path].is_own:
            return None
        for folder in map(str, Path(path).parents):
            if folder in self._origins:
                return os.path.join(self._origins[folder], path[len(folder) + 1 :])  # noqa: PTH118
        return None
