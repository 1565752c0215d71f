"""One sweep as one zip file. It holds only JSON and runs' files, so reading it runs no code.

sweep.json       the store's format, and the records of the sweep, its configs and its runs
curves/N.json    the points of the N-th run
runs/N/...       its files
"""

import json
import re
import shutil
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from gensweep.data.errors import GensweepError, InputError, shorten
from gensweep.data.files import replacing
from gensweep.search.definition.spec import SWEEP_NAME
from gensweep.search.store.database import Point, Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.migrations import FORMAT_VERSION
from gensweep.search.store.reconcile import numbered_name
from gensweep.search.store.records import ConfigRecord, RunRecord, SweepRecord, new_uid
from gensweep.trainables.runtime import run_files

_CONTENTS = "sweep.json"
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
class _Contents:
    """What sweep.json holds."""

    format: int
    sweep: SweepRecord
    configs: list[ConfigRecord]
    runs: list[RunRecord]


def export_sweep(store: Store, name: str, path: Path) -> int:
    """Returns the number of runs. Those under way are written as interrupted."""
    ledger = Ledger.read(store, name)
    runs = [replace(r, status="killed") if r.status == "running" else r for r in ledger.all_runs()]
    sweep = ledger.sweep
    if sweep.state == "running":
        sweep = replace(sweep, state="interrupted", note="It was exported while it ran.")
    contents = _Contents(FORMAT_VERSION, sweep, ledger.configs_in_order(), runs)
    with replacing(path) as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.writestr(_CONTENTS, json.dumps(asdict(contents)), zipfile.ZIP_DEFLATED)
        for number, run in enumerate(runs):
            curve = json.dumps(store.points(run))
            archive.writestr(f"curves/{number}.json", curve, zipfile.ZIP_DEFLATED)
            for inside in run_files.list_files(store.files(run)):
                archive.write(store.files(run) / inside, f"runs/{number}/{inside}")
    return len(runs)


def import_sweep(folder: Path, path: Path) -> tuple[str, str]:
    """All of it or nothing. Returns the sweep's own name, and the one that it has here."""
    try:
        with zipfile.ZipFile(path) as archive:
            contents = _read_contents(archive)
            with Store(folder, write=True) as store:
                return contents.sweep.name, _take_in(store, archive, contents)
    except GensweepError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be imported: {error.strerror or error}.") from None
    except _DAMAGE as error:
        reason = shorten(" ".join(str(error).split()), 200)
        raise InputError(
            f"{path} is damaged, or not from `gensweep export` ({reason}). Export the sweep again."
        ) from None


def _read_json(archive: zipfile.ZipFile, name: str) -> object:
    if archive.getinfo(name).file_size > _MOST_JSON_BYTES:
        raise ValueError(f"{name} is larger than {_MOST_JSON_BYTES // 10**9} GB")
    return json.loads(archive.read(name))


def _read_contents(archive: zipfile.ZipFile) -> _Contents:
    found = _read_json(archive, _CONTENTS)
    if isinstance(found, dict) and found["format"] > FORMAT_VERSION:
        raise InputError(f"The file has format {found['format']}. Upgrade gensweep to import it.")
    contents = TypeAdapter(_Contents).validate_python(found)
    # These become parts of paths.
    uids = [contents.sweep.uid, *(config.uid for config in contents.configs)]
    name = re.sub(r"(\.\d+)+$", "", contents.sweep.name)  # a sweep that was set aside
    if not all(map(_UID.fullmatch, uids)) or not SWEEP_NAME.fullmatch(name):
        raise ValueError("it has an id or a name that gensweep never gives")
    return contents


def _take_in(store: Store, archive: zipfile.ZipFile, contents: _Contents) -> str:
    sweep = contents.sweep
    for other in store.sweeps():
        if other.uid == sweep.uid:
            raise InputError(
                f"The store already has this sweep, as {other.name!r}. To replace it, first run "
                f"`gensweep rm` on that."
            )
    size, free = sum(m.file_size for m in archive.infolist()), shutil.disk_usage(store.folder).free
    if size > free:
        raise InputError(f"The sweep takes {size / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free.")
    if store.find_sweep(sweep.name):
        sweep = replace(sweep, name=numbered_name(store, sweep.name))
    # With ids of our own, no run can name the files of another. Nobody can vouch for its numbers
    # here, so no other sweep reuses it.
    runs = [replace(run, uid=new_uid(), source=None, lendable=False) for run in contents.runs]
    with store.driving(sweep.name):
        try:
            _unpack_files(store, archive, runs)
            with store.transaction():
                _save_records(store, archive, replace(contents, sweep=sweep, runs=runs))
        except BaseException:
            for run in runs:
                shutil.rmtree(store.files(run), ignore_errors=True)
            raise
    return sweep.name


def _unpack_files(store: Store, archive: zipfile.ZipFile, runs: list[RunRecord]) -> None:
    for member in archive.infolist():
        if member.filename.startswith("runs/") and not member.is_dir():
            _, number, inside = member.filename.split("/", 2)
            place = run_files.place_in(store.files(runs[int(number)]), inside)
            with archive.open(member) as source, replacing(place) as target:
                shutil.copyfileobj(source, target)


def _save_records(store: Store, archive: zipfile.ZipFile, contents: _Contents) -> None:
    store.save_sweep(contents.sweep)
    for config in contents.configs:
        store.save_config(contents.sweep.uid, config)
    curve = TypeAdapter(list[Point])
    for number, run in enumerate(contents.runs):
        store.save_run(contents.sweep.uid, run)
        points = curve.validate_python(_read_json(archive, f"curves/{number}.json"))
        store.save_points(run, 0, points)
    Ledger(store, contents.sweep).best()  # a spec that cannot be read would break every listing
