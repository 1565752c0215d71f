"""What takes up room in a store, and removing what no sweep needs."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gensweep.data.files import PARTIAL_FILES
from gensweep.search.store.database import Store
from gensweep.search.store.records import OVER, RunRecord, SweepRecord
from gensweep.trainables.project import run_files
from gensweep.trainables.project.scratch import abandoned_folders
from gensweep.trainables.run.records import CHECKPOINT_FILE

REPLAYS_FOLDER = "replays"


@dataclass
class DiskUsage:
    """Files and curves that go together."""

    paths: list[Path] = field(default_factory=list)
    curves: dict[str, int] = field(default_factory=dict)
    """The size of each, by the uid of its run."""
    copies: list[Path] = field(default_factory=list)
    """The folders of runs, of which only the unchanged copies from a project are meant."""

    @property
    def size(self) -> int:
        copied = sum(map(run_files.staged_size, self.copies))
        return sum(map(size_of, self.paths)) + sum(self.curves.values()) + copied

    def remove(self, store: Store) -> None:
        store.forget_curves(self.curves)
        for folder in self.copies:
            run_files.remove_staged_files(folder)
        for path in self.paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """Of a file or a folder. Links are not followed."""
    inside = () if path.is_symlink() else os.walk(path)
    files = [Path(place, name) for place, _, names in inside for name in names]
    total = 0
    for file in files if path.is_dir() else [path]:
        with suppress(OSError):  # a live run comes and goes
            total += file.lstat().st_size
    return total


class Inventory:
    """Which sweeps use the curve and files of each run and stage."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.transaction(write=False):
            self._runs = {
                sweep.uid: [*store.runs(sweep.uid), *store.stages(sweep.uid)]
                for sweep in store.sweeps()
            }
            self._curves = store.curve_sizes()
        self._users: defaultdict[str, set[str]] = defaultdict(set)
        for sweep, runs in self._runs.items():
            for run in runs:
                self._users[run.storage_uid].add(sweep)
                self._users[run.curve_uid].add(sweep)

    def used_by(self, sweep: SweepRecord) -> DiskUsage:
        return self._usage(run.storage_uid for run in self._runs.get(sweep.uid, ()))

    def shared_runs(self, sweep: SweepRecord) -> int:
        return sum(len(self._users[run.storage_uid]) > 1 for run in self._runs[sweep.uid])

    def only_used_by(self, sweep: SweepRecord) -> DiskUsage:
        store = self._store
        usage = self._usage(uid for uid, users in self._users.items() if users == {sweep.uid})
        usage.paths += [
            store.folder / "logs" / f"{sweep.uid}.log",
            store.report_folder([sweep.name]),
            store.slurm_folder(sweep.uid),
            store.parcel_file(sweep.uid),
        ]
        return usage

    def unused(self) -> dict[str, DiskUsage]:
        """By what it is. Nothing in it is a result, or needed to resume a run."""
        store = self._store
        uids = {*self._curves, *(path.name for path in (store.folder / "runs").glob("*"))}
        runs = [run for own in self._runs.values() for run in own]
        ended = {store.files(run) / CHECKPOINT_FILE for run in runs if run.status in OVER}
        partial = [path for uid in self._users for path in self._partial_files(uid)]
        return {
            "runs and stages that no sweep has": self._usage(uids - self._users.keys()),
            "half-written files, and checkpoints of ended runs": DiskUsage([*ended, *partial]),
            "copies and temporary files of killed runs": left_by_kills(store, runs),
            "replays of a killed `verify`": DiskUsage([store.folder / REPLAYS_FOLDER]),
            "cached images, rendered again when needed": DiskUsage([store.folder / "cache/arrays"]),
        }

    def _partial_files(self, uid: str) -> list[Path]:
        return list((self._store.folder / "runs" / uid).glob(PARTIAL_FILES))

    def _usage(self, uids: Iterable[str]) -> DiskUsage:
        curves = {uid: self._curves.get(uid, 0) for uid in uids}
        return DiskUsage([self._store.folder / "runs" / Path(uid).name for uid in curves], curves)


def left_by_kills(store: Store, runs: Iterable[RunRecord]) -> DiskUsage:
    """Return what these runs, of which none is at work, and any killed sweep have left behind."""
    folders = {store.files(run) for run in runs}
    copies = [folder for folder in folders if (folder / run_files.STAGED_FILE).exists()]
    return DiskUsage(list(abandoned_folders()), copies=copies)


def remove_sweep(store: Store, sweep: SweepRecord) -> None:
    """The records go first, so that a kill leaves only what `gc` collects."""
    with store.transaction():
        usage = Inventory(store).only_used_by(sweep)
        store.forget_sweep(sweep.uid)
    usage.remove(store)
