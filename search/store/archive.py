"""The zip file in which a sweep moves between stores, by `export` or by `pull`.

It holds only JSON and runs' files, so reading it runs no code.

sweep.json       the store's format, and the records of the sweep, its configs, runs and stages
curves/N.json    the points of the N-th run; the stages are numbered on after the runs
runs/N/...       its files
"""

import json
import math
import re
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter

from gensweep.data.errors import GensweepError, InputError, shorten
from gensweep.data.files import replacing
from gensweep.search.definition.setup import Setup
from gensweep.search.definition.spec import SWEEP_NAME
from gensweep.search.store import file_migrations, migrations
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.names import numbered_name
from gensweep.search.store.records import (
    ConfigRecord,
    RunRecord,
    StageRecord,
    SweepRecord,
    as_json,
    new_uid,
)
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.project import run_files

Run = TypeVar("Run", bound=RunRecord)
CONTENTS = "sweep.json"
_CURVE = TypeAdapter(list[CurvePoint])
_UID = re.compile(r"[0-9a-f]+")
_MOST_JSON_BYTES = 1_000_000_000
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
)


@dataclass
class Records:
    """What sweep.json holds, besides the format."""

    sweep: SweepRecord
    configs: list[ConfigRecord]
    runs: list[RunRecord]
    stages: list[StageRecord] = field(default_factory=list)

    @property
    def with_files(self) -> list[RunRecord]:
        """The runs and stages, in the order in which their curves and files are numbered."""
        return [*self.runs, *self.stages]


def write_archive(
    store: Store, records: Records, file: BinaryIO, most_bytes: float = math.inf
) -> list[Path]:
    """Write the records with their curves and files. Returns the files past a run's limit."""
    contents = {
        "format": migrations.FORMAT_VERSION,
        "sweep": as_json(records.sweep),
        "configs": [*map(as_json, records.configs)],
        "runs": [*map(as_json, records.runs)],
        "stages": [*map(as_json, records.stages)],
    }
    left_behind = []
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.writestr(CONTENTS, json.dumps(contents), zipfile.ZIP_DEFLATED)
        for number, run in enumerate(records.with_files):
            curve, folder = json.dumps([] if run.stages else store.points(run)), store.files(run)
            archive.writestr(f"curves/{number}.json", curve, zipfile.ZIP_DEFLATED)
            fitting, too_large = run_files.within(folder, most_bytes)
            left_behind += [folder / name for name in too_large]
            for name in fitting:
                with suppress(FileNotFoundError):  # a checkpoint goes when its run ends
                    archive.write(folder / name, f"runs/{number}/{name}")
    return left_behind


class Archive:
    """An open archive of any format, read as one of today's."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.size = sum(member.file_size for member in file.infolist())
        self.records = self._read_records()
        self._members = defaultdict[int, dict[str, zipfile.ZipInfo]](dict)
        numbers = range(len(self.records.with_files))
        for member in file.infolist():
            if member.filename.startswith("runs/") and not member.is_dir():
                _, number, inside = member.filename.split("/", 2)
                self._members[numbers[int(number)]][inside] = member

    def curve(self, number: int) -> list[CurvePoint]:
        return _CURVE.validate_python(self._read_json(f"curves/{number}.json"))

    def unpack_files(self, number: int, folder: Path) -> None:
        for inside, member in self._members[number].items():
            place = run_files.place_in(folder, inside)
            with self._file.open(member) as source, replacing(place) as target:
                shutil.copyfileobj(source, target)
        file_migrations.upgrade_run_folder(folder, self._version)

    def _read_json(self, name: str) -> Any:
        if self._file.getinfo(name).file_size > _MOST_JSON_BYTES:
            raise ValueError(f"{name} is larger than {_MOST_JSON_BYTES // 10**9} GB")
        return json.loads(self._file.read(name))

    def _read_records(self) -> Records:
        found = self._read_json(CONTENTS)
        version = self._version = found["format"]
        if version > migrations.FORMAT_VERSION:
            raise InputError(f"The sweep has format {version}. Upgrade gensweep to read it.")
        sweep = migrations.upgraded_sweep(found["sweep"], version)
        configs = {
            c["key"]: migrations.upgraded_config(c, sweep, version) for c in found["configs"]
        }
        runs = [
            migrations.upgraded_run(r, configs[r["key"]], sweep, version) for r in found["runs"]
        ]
        records = TypeAdapter(Records).validate_python(
            {
                "sweep": sweep,
                "configs": [*configs.values()],
                "runs": runs,
                "stages": found.get("stages", []),
            }
        )
        # These become parts of paths.
        uids = [records.sweep.uid, *(config.uid for config in records.configs)]
        for run in records.with_files:
            if run.trained_as:
                Setup(**run.trained_as)  # it raises for other fields
        name = re.sub(r"(\.\d+)+$", "", records.sweep.name)  # a sweep that was set aside
        if not all(map(_UID.fullmatch, uids)) or not SWEEP_NAME.fullmatch(name):
            raise ValueError("it has an id or a name that gensweep never gives")
        return records


def at_rest(run: Run) -> Run:
    """Return a run or a stage as it stands in a store in which nothing trains it."""
    return replace(run, status="killed") if run.status == "running" else run


def export_sweep(store: Store, name: str, path: Path) -> int:
    """Write a whole sweep, and return its number of runs. Those under way count as interrupted."""
    ledger = Ledger.read(store, name)
    runs, stages = [*map(at_rest, ledger.all_runs())], [*map(at_rest, ledger.stages.values())]
    sweep = ledger.sweep
    if sweep.state == "running":
        sweep = replace(sweep, state="interrupted", note="It was exported while it ran.")
    with replacing(path) as file:
        write_archive(store, Records(sweep, ledger.configs_in_order(), runs, stages), file)
    return len(runs)


def import_sweep(folder: Path, path: Path, check: Callable[[Ledger], object]) -> tuple[str, str]:
    """Add all of a sweep or nothing. Returns its own name, and the one that it has here.

    `check` raises for a sweep that cannot be read, which would break every listing.
    """
    try:
        with zipfile.ZipFile(path) as file:
            archive = Archive(file)
            with Store(folder, write=True) as store:
                return archive.records.sweep.name, _take_in(store, archive, check)
    except GensweepError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be imported: {error.strerror or error}.") from None
    except _DAMAGE as error:
        reason = shorten(" ".join(str(error).split()), 200)
        raise InputError(
            f"{path} is damaged, or not from `gensweep export` ({reason}). Export the sweep again."
        ) from None


def _take_in(store: Store, archive: Archive, check: Callable[[Ledger], object]) -> str:
    contents, sweep = archive.records, archive.records.sweep
    for other in store.sweeps():
        if other.uid == sweep.uid:
            raise InputError(
                f"The store already has this sweep, as {other.name!r}. To replace it, first run "
                f"`gensweep rm` on that."
            )
    size, free = archive.size, shutil.disk_usage(store.folder).free
    if size > free:
        raise InputError(f"The sweep takes {size / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free.")
    sweep = replace(sweep, is_imported=True, started_with=[], redoing=None)
    if store.find_sweep(sweep.name):
        sweep = replace(sweep, name=numbered_name(store, sweep.name))
    # With ids of our own, no run can name the files of another. Nobody can vouch for its numbers
    # here, so no other sweep reuses it.
    uids = {stage.storage_uid: new_uid() for stage in contents.stages}
    stages = [_as_our_own(stage, uids[stage.storage_uid], {}) for stage in contents.stages]
    runs = []
    for run in contents.runs:
        own = {name: uids[uid] for name, uid in run.stages.items() if uid in uids}
        runs.append(_as_our_own(run, new_uid(), own))
    with_files = [*runs, *stages]
    with store.lock_sweep(sweep.name):
        try:
            for number, run in enumerate(with_files):
                archive.unpack_files(number, store.files(run))
            with store.transaction():
                store.save_sweep(sweep)
                for config in contents.configs:
                    store.save_config(sweep.uid, config)
                for run in runs:
                    store.save_run(sweep.uid, run)
                for stage in stages:
                    store.save_stage(sweep.uid, stage)
                for number, run in enumerate(with_files):
                    store.save_points(run, 0, archive.curve(number))
                check(Ledger(store, sweep))
        except BaseException:
            for run in with_files:
                shutil.rmtree(store.files(run), ignore_errors=True)
            raise
    return sweep.name


def _as_our_own(run: Run, uid: str, stages: dict[str, str]) -> Run:
    return replace(
        run, uid=uid, source=None, curve=None, lendable=False, stages=stages, stage_curves={}
    )
