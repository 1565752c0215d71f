"""Folders of runs, whose curves are read as those of a script's run are."""

import glob
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from gensweep.data.errors import InputError
from gensweep.search.bringing import cells
from gensweep.search.bringing.folder_kinds import ANY_CONFIG, KINDS, FolderKind, is_of
from gensweep.search.bringing.found import Curve, FoundRun, Source
from gensweep.search.definition.settings import CommandSection
from gensweep.trainables.entry.command_task import ReportRules
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.metrics.files import MadeFile
from gensweep.trainables.metrics.literals import literal_at_start, record_of
from gensweep.trainables.metrics.merging import MergedCurve, merge
from gensweep.trainables.metrics.metrics_files import MetricsFiles
from gensweep.trainables.metrics.patterns import Patterns
from gensweep.trainables.metrics.printed import PrintedMappings
from gensweep.trainables.metrics.reader import ANY_METRIC, OWN_STEP, Log
from gensweep.trainables.metrics.tensorboard import TensorBoard
from gensweep.trainables.metrics.tracebacks import LastTraceback

_USUAL_FILES = ("metrics.csv", "metrics.json", "metrics.jsonl", "results.json", "results.csv")
_LOGS = ("*.log", "*.out", "output.txt", "stdout", "stdout.txt", "log.txt")
_TUNES_OWN = {
    *("timestamp", "checkpoint_dir_name", "should_checkpoint", "done", "trial_id", "date", "pid"),
    *("time_this_iter_s", "hostname", "node_ip", "config", "time_since_restore", "experiment_tag"),
    *("iterations_since_restore", "training_iteration"),
}


def read_folders(pattern: str, start: Path, reading: CommandSection) -> Source:
    """Return the runs in the folders that match, or anywhere below those."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    matches = [pattern]
    if not (start / pattern).is_dir():
        matches = glob.glob(pattern, root_dir=start, recursive=True)  # noqa: PTH207
    tops = [start / match for match in sorted(matches) if (start / match).is_dir()]
    if not tops:
        raise InputError(f"{pattern} matches no folder in {start}. Check the path.")
    folders: dict[Path, tuple[Path, FolderKind]] = {}
    for top in sorted(tops, key=Path.is_symlink):  # W&B's latest-run is a link to another
        for folder, kind in _run_folders(top):
            folders.setdefault(folder.resolve(), (folder, kind))
    if not folders:
        raise InputError(
            f"{pattern} holds no folder of a run. Such a folder has Hydra's .hydra, Lightning's "
            "hparams.yaml, Tune's params.json, W&B's files/config.yaml, or a config.json."
        )
    readers = {
        os.path.relpath(folder, start): _Folder(folder, kind, reading)
        for folder, kind in folders.values()
    }
    runs = [reader.as_a_run(name) for name, reader in readers.items()]
    _tidy_values(runs)

    def curves(wanted: Sequence[FoundRun]) -> Iterator[Curve]:
        return (readers[run.name].curve() for run in wanted)

    source = Source(pattern, runs, curves=curves)
    source.parameters = source.columns
    return source


def _run_folders(top: Path) -> list[tuple[Path, FolderKind]]:
    """Return the outermost folders of runs. A plain config file counts only with none below it."""
    for kind in KINDS:
        if is_of(kind, top):
            return [(top, kind)]
    inner = (path for path in top.iterdir() if path.is_dir() and not path.is_symlink())
    below = [
        found
        for path in sorted(inner, key=lambda path: (len(path.name), path.name))
        if not path.name.startswith((".", "checkpoint"))
        for found in _run_folders(path)
    ]
    return below or ([(top, ANY_CONFIG)] if is_of(ANY_CONFIG, top) else [])


def _tidy_values(runs: Sequence[FoundRun]) -> None:
    for name in dict.fromkeys(name for run in runs for name in run.values):
        given = [run.values.get(name) for run in runs]
        for run, value in zip(runs, cells.values_of(name, given, "."), strict=True):
            if value is None:
                run.values.pop(name, None)
            else:
                run.values[name] = value


@dataclass(frozen=True)
class _Folder:
    """One run's folder. Nothing is written to it."""

    path: Path
    kind: FolderKind
    reading: CommandSection

    def as_a_run(self, name: str) -> FoundRun:
        run = FoundRun(name, {}, id=name)
        try:
            self.kind.read(self.path, run)
        except InputError as error:
            run.problem = str(error)
        if run.problem:
            return run
        traceback = LastTraceback()
        reported = self._read(traceback)
        finals = {name: value for name, value in reported.points.finals().items() if name != "step"}
        known = {name: math.nan if value is None else value for name, value in finals.items()}
        run.metrics = known | reported.finals | run.metrics
        run.metrics.pop("hp_metric", None)  # Lightning's placeholder
        run.doubts = reported.doubts
        if traceback.error:
            run.problem = "end in a traceback"
        elif ANY_METRIC in reported.doubts:
            run.problem = f"cannot be read ({reported.doubts[ANY_METRIC].rstrip('.')})"
        return run

    def curve(self) -> Curve:
        points, time = [], self.path.stat().st_mtime
        for step, values in self._read(LastTraceback()).points:
            numbers = {n: v for n, v in values.items() if v is not None and math.isfinite(v)}
            numbers = {n: v for n, v in numbers.items() if n not in ("step", "hp_metric")}
            if numbers:
                points.append(CurvePoint(step, time, numbers))
        return points

    def _read(self, traceback: LastTraceback) -> MergedCurve:
        rules, pattern = ReportRules(**self.reading.reports.model_dump()), self.reading.metrics_file
        if self.kind.name == "Tune" and not pattern:
            return merge([Log("result.json", [self._tunes_records()], is_a_logger=True)], rules)
        files = [
            MadeFile(path.relative_to(self.path).as_posix(), path, 0)
            for path in sorted(self.path.rglob("*"))
            if path.is_file()
        ]
        if pattern:
            tables = [file for file in files if fnmatchcase(file.name, pattern.replace("**/", "*"))]
        else:
            tables = [file for file in files if file.path.name in _USUAL_FILES]
        patterns, printed = Patterns(self.reading.metrics), PrintedMappings({}, ())
        for file in files:
            is_a_log = any(fnmatchcase(file.path.name, name) for name in _LOGS)
            if is_a_log and not file.path.name.startswith("debug"):
                for line in filter(str.strip, _lines_of(file.path)):
                    for reader in (patterns, printed, traceback):
                        reader.see(line)
        readers = [
            patterns,
            MetricsFiles(lambda: tables, rules, pattern or "metrics.csv"),
            TensorBoard(lambda: files, rules, "TensorBoard"),
            printed,
        ]
        return merge([log for reader in readers for log in reader.logs(has_ended=True)], rules)

    def _tunes_records(self) -> list[dict[str, float | str | None]]:
        records: list[dict[str, float | str | None]] = []
        for line in _lines_of(self.path / "result.json"):
            found = literal_at_start(line.strip())
            if isinstance(found, dict):
                own = record_of({n: value for n, value in found.items() if n not in _TUNES_OWN})
                count = float(found.get("training_iteration", len(records) + 1))
                records.append({**own, "step": own.get("step", count), OWN_STEP: count})
        return records


def _lines_of(path: Path) -> list[str]:
    return path.read_text("utf-8", "replace").replace("\r", "\n").split("\n")
