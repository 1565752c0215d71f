"""Following all that a command reports, wherever it does so."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gensweep.trainables.entry.command_task import Command
from gensweep.trainables.metrics.curve import TakeBack
from gensweep.trainables.metrics.files import MadeFile
from gensweep.trainables.metrics.loggers import Loggers
from gensweep.trainables.metrics.merging import MergedCurve, merge
from gensweep.trainables.metrics.metrics_files import MetricsFiles
from gensweep.trainables.metrics.patterns import Patterns
from gensweep.trainables.metrics.printed import PrintedMappings
from gensweep.trainables.metrics.reader import MetricReader
from gensweep.trainables.metrics.tensorboard import TensorBoard
from gensweep.trainables.metrics.tracebacks import LastTraceback
from gensweep.trainables.project import run_files
from gensweep.trainables.project.layers import read_layer
from gensweep.trainables.project.run_files import OUTPUT_FILE
from gensweep.trainables.startup.respelling import SPELLED_MARK

START_MARK = "--- gensweep runs: "
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LIGHTNINGS_FILE = "lightning_logs/version_*/metrics.csv"
_LAST_LINES = 40
_LAST_WORDS = 2  # lines, such as the "done" of a shell script
_REST_FACTOR = 20  # it rests so many times as long as it took to read, which bounds its cost


class CommandMetrics:
    """Reads every source again from time to time, and passes on how the curve has changed."""

    def __init__(
        self,
        command: Command,
        params: Mapping[str, Any],
        wanted: Collection[str],
        folder: Path,
        home: Path,
    ) -> None:
        """`wanted` are the metrics that the sweep names. `home` is where the command runs."""
        self._command, self._params, self._wanted = command, params, wanted
        self._folder, self._pattern = folder.resolve(), command.metrics_file
        self._places = (self._folder / run_files.FILES_FOLDER, home)
        self.loggers = Loggers(folder, wanted)
        self.events_elsewhere: set[str] = set()
        """TensorBoard's files that the command has written outside its folders."""
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.reported = MergedCurve()
        self._traceback = LastTraceback()
        self._offset, self._next_look = 0, 0.0
        self._made: list[Path] = []
        patterns, printed = self._readers_of_lines()
        self._tables = MetricsFiles(self._metrics_files, command.reports, self._pattern or "")
        self._lightning = MetricsFiles(self._lightnings_files, command.reports, "metrics.csv")
        self._readers: list[MetricReader] = [
            patterns,
            self._tables,
            printed,
            self.loggers,
            TensorBoard(self._event_files, command.reports, "TensorBoard"),
        ]
        self._line_readers = [r for r in self._readers if type(r).see is not MetricReader.see]
        self._last_source = printed.others.source
        self._printed_sources = {patterns.source, printed.json.source, printed.others.source}

    def _readers_of_lines(self) -> tuple[Patterns, PrintedMappings]:
        return Patterns(self._command.patterns), PrintedMappings(self._params, self._wanted)

    def begin_attempt(self) -> None:
        self.loggers.note_attempt(
            sorted(run_files.list_files(self._folder)), self._tables.lengths()
        )

    def news(self, *, has_ended: bool, echo: bool = True) -> Iterator[object]:
        """Yield the new points, after a TakeBack if some earlier ones no longer hold."""
        for line in self._new_lines(whole=has_ended or not echo, echo=echo):
            self._see(line)
        if has_ended or time.monotonic() > self._next_look:
            began, before = time.monotonic(), self.reported.points
            self.reported = self.read(has_ended=has_ended)
            kept = self.reported.points.shared_start(before)
            self._next_look = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)
            if kept < len(before):
                yield TakeBack(kept)
            del before  # it may be long
            for step, values in self.reported.points.since(kept):
                yield {**values, "step": step}

    def read(self, *, has_ended: bool) -> MergedCurve:
        """Return what the files and the lines seen so far add up to."""
        self._made = [self._folder / name for name in run_files.list_files(self._folder)]
        self.loggers.catch_up()
        logs = [log for reader in self._readers for log in reader.logs(has_ended=has_ended)]
        logs.sort(key=lambda log: log.source == self._last_source)
        merged = merge(logs, self._command.reports)
        if not (merged.points or self._pattern) and self._lightnings_files():
            return merge(self._lightning.logs(has_ended=has_ended), self._command.reports)
        return merged

    def has_reports_between(self, start: int, end: int | None) -> bool:
        """Return whether these bytes of the output hold a metric."""
        return self._count_reports(self._lines_between(start, end)) > 0

    def has_reported_several_times(self, start: int) -> bool:
        """Return whether the latest attempt has, whose output begins at this byte."""
        printed = self._count_reports(self._lines_between(start, None))
        return printed > 1 or self.loggers.has_several_steps

    def _lines_between(self, start: int, end: int | None) -> list[str]:
        with (self._folder / OUTPUT_FILE).open("rb") as output:
            output.seek(start)
            text = output.read(-1 if end is None else end - start).decode(errors="replace")
        return _COLOURS.sub("", text).splitlines()

    def closing_error(self) -> str | None:
        """Return the error with whose traceback the output ends, but for a few last words."""
        after = self._traceback.lines_after
        is_printed = self.reported.sources.keys() <= self._printed_sources
        # Where the metrics go elsewhere, each line that follows may stand for an epoch.
        if self._count_reports(after) or (len(after) > _LAST_WORDS and not is_printed):
            return None
        return self._traceback.error

    def _count_reports(self, lines: Iterable[str]) -> int:
        readers = self._readers_of_lines()
        for line in filter(str.strip, lines):
            for reader in readers:
                reader.see(line)
        logs = (log for reader in readers for log in reader.logs(has_ended=True))
        return len(merge(logs, self._command.reports).points)

    def _see(self, line: str) -> None:
        if line.startswith(START_MARK):
            self.last_lines.clear()
            self._traceback = LastTraceback()
            for reader in self._readers:
                reader.begin_attempt()
            return
        if "\x1b" in line:
            line = _COLOURS.sub("", line)
        if line.strip() and not line.startswith(SPELLED_MARK):
            self.last_lines.append(line[:1000])
            self._traceback.see(line)
            for reader in self._line_readers:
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

    def _event_files(self) -> list[MadeFile]:
        return self._files([*self._made, *map(Path, self.events_elsewhere)])

    def _lightnings_files(self) -> list[MadeFile]:
        """Return what Lightning's default logger writes where TensorBoard is not installed."""
        return self._files([path for path in self._made if path.match(_LIGHTNINGS_FILE)])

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
            name = path.relative_to(place).as_posix()
            had_it = (self._is_among(names, path, name) for names in earlier)
            attempt = next((k for k, had in enumerate(had_it) if had), len(earlier))
            lengths = tuple(own[name] for own in self.loggers.earlier_lengths if name in own)
            files.append(MadeFile(name, path, attempt, lengths))
        return files

    def _is_among(self, listed: set[str], path: Path, name: str) -> bool:
        """Return whether an earlier listing of the run's folder has this file."""
        return os.path.relpath(path, self._folder) in listed


class KeptMetrics(CommandMetrics):
    """Reads the folder of a finished run, whose files have moved out of its working folder."""

    def __init__(
        self, command: Command, params: Mapping[str, Any], wanted: Collection[str], folder: Path
    ) -> None:
        folder = folder.resolve()
        super().__init__(command, params, wanted, folder, _home_of(folder))

    def read_all(self) -> MergedCurve:
        for _ in self.news(has_ended=True, echo=False):
            pass
        return self.reported

    def _is_among(self, listed: set[str], path: Path, name: str) -> bool:
        in_work = (other for other in listed if other.startswith(run_files.WORK_FOLDER))
        has_moved = any(other.endswith(f"/{name}") for other in in_work)
        return has_moved or super()._is_among(listed, path, name)


def _home_of(folder: Path) -> Path:
    """Return where a finished run worked, if a file stayed there since `{dir}` had its name."""
    layer = read_layer(folder) if (folder / run_files.LAYER_FILE).exists() else {}
    for name, change in layer.items():
        has_stayed = change.kind == "file" and change.place.startswith(run_files.WORK_FOLDER)
        if has_stayed and not name.startswith(("../", "/")):
            return run_files.place_in(folder, change.place.removesuffix(name))
    return folder / run_files.FILES_FOLDER
