"""Bringing the files in a store of an earlier format up to date. `migrations` does its records."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gensweep.data.files import digest
from gensweep.search.store import privacy
from gensweep.trainables.project import run_files
from gensweep.trainables.project.private import is_private
from gensweep.trainables.project.tree import stamp_of
from gensweep.trainables.run.records import CHECKPOINT_FILE


def migrate(database: sqlite3.Connection, folder: Path, version: int) -> None:
    """Call it once the records are upgraded. It can safely be repeated."""
    for run in (folder / "runs").glob("*"):
        upgrade_run_folder(run, version)
    if version < 4:
        _remove_private_text(database, folder)
        privacy.hide_from_git(folder)


def upgrade_run_folder(folder: Path, version: int) -> None:
    if version < 3:  # such a checkpoint lacks some of the state, so its run starts again
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    listing = folder / ".lent.json"  # of the copies from the project that a killed run has left
    if version < 4 and listing.exists():
        with suppress(ValueError):
            staged = json.loads(listing.read_bytes())
            if isinstance(staged, list):  # format 2 had the names alone
                staged = {name: stamp_of(str(folder / name)) for name in staged}
            run_files.note_staged_files(folder, staged)
            run_files.remove_staged_files(folder)
        listing.unlink()


def _remove_private_text(database: sqlite3.Connection, folder: Path) -> None:
    """Keep the text of a file of code only if its original can be seen to be public."""
    kept = {file.name for file in (folder / "code").glob("*")}
    originals = {(path, digest(text)) for path, text in _texts(database)}
    verdicts = {(name, is_private(path)) for path, name in originals if name in kept}
    for name in kept:
        if (name, True) in verdicts or (name, False) not in verdicts:
            (folder / "code" / name).unlink()
    # These are whole projects, which no later release could have run.
    for copies in ("cache/code", "parcels"):
        shutil.rmtree(folder / copies, ignore_errors=True)
    for pattern in ("slurm/*/gensweep-project.bin", "slurm/*/*.pickle"):
        for file in folder.glob(pattern):
            file.unlink()


def _texts(database: sqlite3.Connection) -> Iterator[tuple[Path, str]]:
    """Yield each file whose text may be kept, with the fingerprint that it is kept under."""
    for uid, text in database.execute("SELECT uid, record FROM sweeps").fetchall():
        tasks: dict[str, Any] = json.loads(text)["spec"]["tasks"]
        for task in tasks.values():
            home = Path(task.get("folder") or "/")
            yield from ((home / name, own) for name, own in task.get("files", {}).items())
            for (run,) in database.execute("SELECT record FROM runs WHERE sweep = ?", (uid,)):
                reads = json.loads(run).get("reads", {})
                yield from ((home / name, own) for name, own in reads.items())
