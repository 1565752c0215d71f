"""The store: the truth about every sweep, in one SQLite file and a folder of files for each run."""

import json
import shutil
import sqlite3
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout

from gensweep.data.errors import GensweepError, InputError, suggest
from gensweep.data.files import digest, write_atomically
from gensweep.search.records import FAILURES, ConfigRecord, RunRecord, SweepRecord
from gensweep.trainables.records import CHECKPOINT_FILE

FORMAT_VERSION = 1
DATABASE = "store.db"

# Each row keeps its record as JSON; the other columns are there to be searched.
_SCHEMA = (
    "CREATE TABLE sweeps (uid TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, record TEXT NOT NULL)",
    """CREATE TABLE configs (sweep TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL,
        changed INTEGER NOT NULL, PRIMARY KEY (sweep, key))""",
    """CREATE TABLE runs (sweep TEXT NOT NULL, key TEXT NOT NULL, seed INTEGER NOT NULL,
        status TEXT NOT NULL, record TEXT NOT NULL, changed INTEGER NOT NULL,
        PRIMARY KEY (sweep, key, seed))""",
    "CREATE INDEX runs_by_identity ON runs (key, seed, status)",
    "CREATE INDEX runs_by_change ON runs (sweep, changed)",
    "CREATE INDEX configs_by_change ON configs (sweep, changed)",
    """CREATE TABLE points (run TEXT NOT NULL, place INTEGER NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (run, place)) WITHOUT ROWID""",
    "CREATE TABLE revisions (sweep TEXT PRIMARY KEY, revision INTEGER NOT NULL)",
    """CREATE TABLE tracking (sweep TEXT NOT NULL, server TEXT NOT NULL, experiment TEXT NOT NULL,
        revision INTEGER NOT NULL, PRIMARY KEY (sweep, server))""",
)

Record = TypeVar("Record", SweepRecord, ConfigRecord, RunRecord)


def _encode(record: SweepRecord | ConfigRecord | RunRecord) -> str:
    return json.dumps({f.name: getattr(record, f.name) for f in fields(record)})


class Store:
    """Any number of processes may read and write at once. Every write is a transaction."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        if not create and not (folder / DATABASE).exists():
            raise InputError(
                f"There is no store at {folder}. Run a sweep, or name one with --store."
            )
        try:
            if create:
                (folder / "locks").mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(folder / DATABASE, timeout=60, isolation_level=None)
            self._db.execute("PRAGMA journal_mode=TRUNCATE")  # unlike WAL, it is safe on NFS
            self._check_format()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"The store at {folder} cannot be opened: {error}.") from None

    def _check_format(self) -> None:
        if self._version() == 0:
            with self.transaction():
                if self._version() == 0:
                    for statement in (*_SCHEMA, f"PRAGMA user_version={FORMAT_VERSION}"):
                        self._db.execute(statement)
        if self._version() > FORMAT_VERSION:
            raise InputError(
                f"The store at {self.folder} has format {self._version()}, and this gensweep "
                f"reads up to {FORMAT_VERSION}. Upgrade gensweep."
            )

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        try:
            with self._explaining_faults():
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self._db.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise GensweepError(
                f"The store at {self.folder} cannot be used: {error}. All that was stored before "
                "is safe. If the disk is full, free some space and run the same command again."
            ) from None

    def _records(self, kind: type[Record], query: str, *values: Any) -> list[Record]:
        return [kind(**json.loads(text)) for (text,) in self._db.execute(query, values)]

    # Sweeps

    def sweeps(self) -> list[SweepRecord]:
        return self._records(SweepRecord, "SELECT record FROM sweeps ORDER BY name")

    def find_sweep(self, name: str) -> SweepRecord | None:
        found = self._records(SweepRecord, "SELECT record FROM sweeps WHERE name = ?", name)
        return found[0] if found else None

    def sweep(self, name: str) -> SweepRecord:
        if found := self.find_sweep(name):
            return found
        hint = suggest(name, (sweep.name for sweep in self.sweeps()))
        raise InputError(f"The store at {self.folder} has no sweep {name!r}. {hint}")

    def save_sweep(self, sweep: SweepRecord) -> None:
        with self.transaction():
            self._touch(sweep.uid)
            row = (sweep.uid, sweep.name, _encode(sweep))
            self._db.execute(
                "INSERT INTO sweeps VALUES (?, ?, ?) ON CONFLICT (uid) "
                "DO UPDATE SET name = excluded.name, record = excluded.record",
                row,
            )

    def revision(self, sweep: str) -> int:
        """A number that grows with every change to the sweep."""
        row = self._db.execute(
            "SELECT revision FROM revisions WHERE sweep = ?", (sweep,)
        ).fetchone()
        return int(row[0]) if row else 0

    def _touch(self, sweep: str) -> int:
        revision = self.revision(sweep) + 1
        self._db.execute("REPLACE INTO revisions VALUES (?, ?)", (sweep, revision))
        return revision

    def lock(self, name: str, role: str = "driver") -> FileLock:
        """The system frees it when its holder dies, however that happens."""
        return FileLock(self.folder / "locks" / f"{digest(name)}.{role}")

    def is_live(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(timeout=0.15, poll_interval=0.03):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    # Configs and runs

    def configs(self, sweep: str, since: int = 0) -> list[ConfigRecord]:
        query = "SELECT record FROM configs WHERE sweep = ? AND changed > ?"
        return sorted(self._records(ConfigRecord, query, sweep, since), key=lambda c: c.number)

    def save_config(self, sweep: str, config: ConfigRecord) -> None:
        with self.transaction():
            row = (sweep, config.key, _encode(config), self._touch(sweep))
            self._db.execute("REPLACE INTO configs VALUES (?, ?, ?, ?)", row)

    def runs(self, sweep: str, since: int = 0) -> list[RunRecord]:
        return [run for _, run in self.changes(sweep, since)]

    def changes(self, sweep: str, since: int) -> list[tuple[int, RunRecord]]:
        """The runs that changed after a revision, in order, each with the revision that did it."""
        query = "SELECT changed, record FROM runs WHERE sweep = ? AND changed > ? ORDER BY changed"
        rows = self._db.execute(query, (sweep, since))
        return [(changed, RunRecord(**json.loads(text))) for changed, text in rows]

    def save_run(self, sweep: str, run: RunRecord) -> None:
        with self.transaction():
            row = (sweep, run.key, run.seed, run.status, _encode(run), self._touch(sweep))
            self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)

    def forget_run(self, sweep: str, run: RunRecord) -> None:
        """Only for runs that failed, which no other run shares anything with."""
        with self.transaction():
            self._touch(sweep)
            where = (sweep, run.key, run.seed)
            self._db.execute("DELETE FROM runs WHERE sweep = ? AND key = ? AND seed = ?", where)
            self._db.execute("DELETE FROM points WHERE run = ?", (run.uid,))
        shutil.rmtree(self.files(run), ignore_errors=True)

    def forget_config(self, sweep: str, key: str) -> None:
        with self.transaction():
            self._touch(sweep)
            self._db.execute("DELETE FROM configs WHERE sweep = ? AND key = ?", (sweep, key))

    def finished_elsewhere(self, key: str, seed: int) -> tuple[str, RunRecord] | None:
        """The same run in any sweep, with that sweep's name."""
        row = self._db.execute(
            "SELECT sweeps.name, runs.record FROM runs JOIN sweeps ON sweeps.uid = runs.sweep "
            "WHERE key = ? AND seed = ? AND status = 'finished' LIMIT 1",
            (key, seed),
        ).fetchone()
        return (row[0], RunRecord(**json.loads(row[1]))) if row else None

    # Curves and files

    def points(self, run: RunRecord, skip: int = 0) -> list[tuple[int, float, dict[str, float]]]:
        """(step, time, metrics) in order."""
        query = "SELECT record FROM points WHERE run = ? AND place >= ? ORDER BY place"
        return [tuple(json.loads(text)) for (text,) in self._db.execute(query, (run.home, skip))]

    def save_points(self, run: RunRecord, first: int, points: Sequence[Sequence[Any]]) -> None:
        """Write points from place `first` on. A resumed run writes over what it repeats."""
        rows = [(run.home, place, json.dumps(point)) for place, point in enumerate(points, first)]
        with self.transaction():
            self._db.executemany("REPLACE INTO points VALUES (?, ?, ?)", rows)

    def cut_points(self, run: RunRecord, count: int) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM points WHERE run = ? AND place >= ?", (run.home, count))

    def files(self, run: RunRecord) -> Path:
        return self.folder / "runs" / Path(run.home).name

    def save_files(self, run: RunRecord, files: Mapping[str, bytes]) -> None:
        with self._explaining_faults():
            for name, content in files.items():
                write_atomically(self.files(run) / Path(name).name, content)

    def read_files(self, run: RunRecord, leave_out: Container[str] = ()) -> dict[str, bytes]:
        files = {}
        for file in self.files(run).glob("[!.]*"):
            if file.name not in leave_out:
                with suppress(FileNotFoundError):  # a checkpoint goes when its run ends
                    files[file.name] = file.read_bytes()
        return files

    def drop_checkpoint_if_over(self, run: RunRecord) -> None:
        if run.status in ("finished", *FAILURES):
            (self.files(run) / CHECKPOINT_FILE).unlink(missing_ok=True)

    # What MLflow has

    def tracked(self, sweep: str, server: str) -> tuple[str, int] | None:
        """The sweep's experiment on a server, and the revision that it last held in full."""
        query = "SELECT experiment, revision FROM tracking WHERE sweep = ? AND server = ?"
        row: tuple[str, int] | None = self._db.execute(query, (sweep, server)).fetchone()
        return row

    def save_tracked(self, sweep: str, server: str, experiment: str, revision: int) -> None:
        with self.transaction():
            row = (sweep, server, experiment, revision)
            self._db.execute("REPLACE INTO tracking VALUES (?, ?, ?, ?)", row)

    def forget_tracked(self, server: str) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM tracking WHERE server = ?", (server,))
