"""Following all that a command reports, wherever it does so."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.metrics.curve import TakeBack
from gensweep.trainables.metrics.files import MadeFile, MetricsFiles
from gensweep.trainables.metrics.loggers import Loggers
from gensweep.trainables.metrics.merging import MergedCurve, merge
from gensweep.trainables.metrics.patterns import Patterns
from gensweep.trainables.metrics.printed import PrintedMappings
from gensweep.trainables.metrics.reader import MetricReader
from gensweep.trainables.metrics.tensorboard import TensorBoard
from gensweep.trainables.project import run_files
from gensweep.trainables.project.run_files import OUTPUT_FILE

START_MARK = "--- gensweep runs: "
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LAST_LINES = 40
_REST_FACTOR = 20  # it rests so many times as long as it took to read, which bounds its cost


class CommandMetrics:
    """Reads every source again from time to time, and passes on how the curve has changed."""

    def __init__(
        self, command: Command, printed: PrintedMappings, folder: Path, home: Path
    ) -> None:
        """`home` is where the command runs, inside the run's `folder`."""
        self._folder, self._pattern = folder.resolve(), command.metrics_file
        self._places = (self._folder / run_files.FILES_FOLDER, home)
        self.loggers = Loggers(folder)
        self.events_elsewhere: set[str] = set()
        """TensorBoard's files that the command has written outside its folders."""
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.reported = MergedCurve([], {}, [])
        self._offset, self._next_look = 0, 0.0
        self._made: list[Path] = []
        self._readers: list[MetricReader] = [
            Patterns(command.patterns),
            MetricsFiles(self._metrics_files, self._pattern or ""),
            printed,
            self.loggers,
            TensorBoard(lambda: self._files([*self._made, *map(Path, self.events_elsewhere)])),
        ]
        self._last_source = printed.others.source

    def begin_attempt(self) -> None:
        self.loggers.note_attempt(sorted(run_files.list_files(self._folder)))

    def news(self, *, has_ended: bool, echo: bool = True) -> Iterator[object]:
        """Yield the new points, after a TakeBack if some earlier ones no longer hold."""
        for line in self._new_lines(whole=has_ended or not echo, echo=echo):
            self._see(line)
        if has_ended or time.monotonic() > self._next_look:
            began, before = time.monotonic(), self.reported.points
            self._made = [self._folder / name for name in run_files.list_files(self._folder)]
            self.loggers.catch_up()
            logs = [log for reader in self._readers for log in reader.logs(has_ended=has_ended)]
            self.reported = merge(sorted(logs, key=lambda log: log.source == self._last_source))
            pairs = enumerate(zip(before, self.reported.points, strict=False))
            changed = (k for k, (old, new) in pairs if old != new and repr(old) != repr(new))
            kept = next(changed, min(len(before), len(self.reported.points)))
            self._next_look = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)
            if kept < len(before):
                yield TakeBack(kept)
            yield from ({**values, "step": step} for step, values in self.reported.points[kept:])

    def _see(self, line: str) -> None:
        if line.startswith(START_MARK):
            self.last_lines.clear()
            for reader in self._readers:
                reader.begin_attempt()
        elif (line := _COLOURS.sub("", line)).strip():
            self.last_lines.append(line[:1000])
            for reader in self._readers:
                reader.see(line)

    def _new_lines(self, *, whole: bool, echo: bool) -> Iterator[str]:
        with (self._folder / OUTPUT_FILE).open("a+b") as output:
            output.seek(self._offset)
            while chunk := b"".join(output.readlines(1_000_000)):
                end = len(chunk) if whole else 1 + max(map(chunk.rfind, (b"\n", b"\r")))
                self._offset += end
                text = chunk[:end].decode(errors="replace")
                if echo:
                    print(text, end="", file=sys.stderr, flush=True)
                yield from text.replace("\r", "\n").split("\n")
                if end < len(chunk):
                    return

    def _metrics_files(self) -> list[MadeFile]:
        """Return the files that match."""
        pattern, files = self._pattern or "", self._files(self._made) if self._pattern else []
        return [
            file
            for file in files
            if any(map(file.path.is_relative_to, self._places))
            and ("**" in pattern or file.name.count("/") == pattern.count("/"))
            and fnmatchcase(file.name, pattern.replace("**/", "*"))
        ]

    def _files(self, paths: list[Path]) -> list[MadeFile]:
        earlier, files = [*map(set, self.loggers.earlier_files)], []
        for path in sorted(paths):
            place = next((p for p in self._places if path.is_relative_to(p)), Path(path.anchor))
            inside = os.path.relpath(path, self._folder)
            attempt = next((k for k, names in enumerate(earlier) if inside in names), len(earlier))
            files.append(MadeFile(path.relative_to(place).as_posix(), path, attempt))
        return files
