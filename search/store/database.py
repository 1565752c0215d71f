"""The store: the truth about every sweep, in one SQLite file and a folder of files for each run."""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic_core import from_json, to_json

from gensweep.data.cache import STORE_DATABASE
from gensweep.data.errors import GensweepError, InputError, suggest
from gensweep.data.files import PARTIAL_FILES, digest, write_atomically
from gensweep.search.store import drivers, opening
from gensweep.search.store.records import (
    OVER,
    ConfigRecord,
    RunRecord,
    StageRecord,
    SweepRecord,
    VouchRecord,
    as_json,
)
from gensweep.search.store.stage_runs import of_stage
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.project import run_files
from gensweep.trainables.run.records import CHECKPOINT_FILE

Record = TypeVar("Record", SweepRecord, ConfigRecord, RunRecord, StageRecord, VouchRecord)

_PAGE_POINTS = 2_000


class Store:
    """Any number of processes may read and write at once. Every write is a transaction."""

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        """With `write`, a missing store is created, and a read-only one is refused."""
        self.folder = folder
        self._db = opening.connect(folder, write=write)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / STORE_DATABASE).exists()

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
            raise opening.unusable(self.folder, error) from None
        except sqlite3.DatabaseError as error:
            raise opening.damaged(self.folder, error) from None

    def check_whole(self) -> None:
        """Before a sweep builds on it. It reads the whole database."""
        ((finding,),) = self._rows("PRAGMA quick_check(1)")
        if finding != "ok":
            raise opening.damaged(self.folder, " ".join(finding.split()))

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explaining_faults():
            return self._db.execute(query, values).fetchall()

    def _records(self, kind: type[Record], query: str, *values: Any) -> list[Record]:
        return [self._decode(kind, text) for (text,) in self._rows(query, *values)]

    def _decode(self, kind: type[Record], text: str) -> Record:
        try:
            return kind(**json.loads(text))
        except (ValueError, TypeError) as error:
            raise opening.damaged(self.folder, error) from None

    # Sweeps

    def sweeps(self) -> list[SweepRecord]:
        return self._records(SweepRecord, "SELECT record FROM sweeps ORDER BY name")

    def find_sweep(self, name: str) -> SweepRecord | None:
        found = self._records(SweepRecord, "SELECT record FROM sweeps WHERE name = ?", name)
        return found[0] if found else None

    def sweep_names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM sweeps ORDER BY name")]

    def sweep(self, name: str) -> SweepRecord:
        if found := self.find_sweep(name):
            return found
        hint = suggest(name, (sweep.name for sweep in self.sweeps()))
        raise InputError(f"The store at {self.folder} has no sweep {name!r}. {hint}")

    def save_sweep(self, sweep: SweepRecord) -> None:
        with self.transaction():
            self._touch(sweep.uid)
            row = (sweep.uid, sweep.name, json.dumps(as_json(sweep)))
            self._db.execute(
                "INSERT INTO sweeps VALUES (?, ?, ?) ON CONFLICT (uid) "
                "DO UPDATE SET name = excluded.name, record = excluded.record",
                row,
            )

    def revision(self, sweep: str) -> int:
        """A number that grows with every change to the sweep."""
        rows = self._rows("SELECT revision FROM revisions WHERE sweep = ?", sweep)
        return int(rows[0][0]) if rows else 0

    def _touch(self, sweep: str) -> int:
        revision = self.revision(sweep) + 1
        self._db.execute("REPLACE INTO revisions VALUES (?, ?)", (sweep, revision))
        return revision

    def lock(self, name: str, role: str) -> FileLock:
        return drivers.lock(self.folder, name, role)

    def is_live(self, name: str) -> bool:
        return drivers.is_live(self.folder, name)

    @contextmanager
    def lock_sweep(self, name: str) -> Iterator[None]:
        """Be the one process that changes the sweep, for as long as the block lasts."""
        try:
            held = self.lock(name, "driver").acquire(timeout=0.5)  # `status` has it for an instant
        except Timeout:
            other = drivers.last_driver(self.folder, name) or "another process"
            raise GensweepError(
                f"The sweep {name!r} is already being run by {other}. Wait for it or stop "
                f"it; `gensweep status {name}` shows its progress."
            ) from None
        except OSError as error:
            raise opening.unusable(self.folder, error) from None
        with held:
            if drivers.beats_elsewhere(self.folder, name):
                raise GensweepError(
                    f"The sweep {name!r} is being run on another host, whose locks this one does "
                    f"not see. Two hosts could corrupt the store at {self.folder}: write to it "
                    "from one only, or move it to a file system with shared locks."
                )
            with drivers.beating(self.folder, name):
                yield

    def forget_sweep(self, sweep: str) -> None:
        """With the rows of its configs, runs and stages. Their curves and files stay."""
        with self.transaction():
            self._db.execute("DELETE FROM sweeps WHERE uid = ?", (sweep,))
            for table in ("configs", "runs", "stages", "revisions", "tracking"):
                self._db.execute(f"DELETE FROM {table} WHERE sweep = ?", (sweep,))

    # Configs and runs

    def configs(self, sweep: str, since: int = 0) -> list[ConfigRecord]:
        query = "SELECT record FROM configs WHERE sweep = ? AND changed > ?"
        return sorted(self._records(ConfigRecord, query, sweep, since), key=lambda c: c.number)

    def save_config(self, sweep: str, config: ConfigRecord) -> None:
        with self.transaction():
            row = (sweep, config.key, json.dumps(as_json(config)), self._touch(sweep))
            self._db.execute("REPLACE INTO configs VALUES (?, ?, ?, ?)", row)

    def runs(self, sweep: str, since: int = 0) -> list[RunRecord]:
        query = "SELECT record FROM runs WHERE sweep = ? AND changed > ? ORDER BY changed"
        return self._records(RunRecord, query, sweep, since)

    def count_runs(self, sweep: str) -> int:
        return int(self._rows("SELECT count(*) FROM runs WHERE sweep = ?", sweep)[0][0])

    def changes(self, sweep: str, since: int) -> list[tuple[int, RunRecord]]:
        """The runs and stages that changed after a revision, in order, each with its revision."""
        query = "SELECT changed, record FROM {} WHERE sweep = ? AND changed > ?"
        found: list[tuple[int, RunRecord]] = []
        for changed, text in self._rows(query.format("runs"), sweep, since):
            found.append((changed, self._decode(RunRecord, text)))
        for changed, text in self._rows(query.format("stages"), sweep, since):
            found.append((changed, self._decode(StageRecord, text)))
        return sorted(found, key=lambda pair: pair[0])

    def save_run(self, sweep: str, run: RunRecord) -> None:
        with self.transaction():
            row = (
                sweep,
                run.key,
                run.seed,
                run.status,
                json.dumps(as_json(run)),
                self._touch(sweep),
            )
            self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)

    def forget_run(self, sweep: str, run: RunRecord) -> None:
        """With its own curve and files, so not for a finished run that has any."""
        with self.transaction():
            self.unlist_run(sweep, run)
            self._db.execute("DELETE FROM points WHERE run = ?", (run.uid,))
        shutil.rmtree(self.folder_of(run.uid), ignore_errors=True)

    def unlist_run(self, sweep: str, run: RunRecord) -> None:
        """Take a run out of a sweep. Its curve and files stay."""
        with self.transaction():
            self._touch(sweep)
            where = (sweep, run.key, run.seed)
            self._db.execute("DELETE FROM runs WHERE sweep = ? AND key = ? AND seed = ?", where)

    def forget_config(self, sweep: str, key: str) -> None:
        """With the rows of its runs. Their curves and files stay."""
        with self.transaction():
            self._touch(sweep)
            for table in ("configs", "runs"):
                self._db.execute(f"DELETE FROM {table} WHERE sweep = ? AND key = ?", (sweep, key))

    def finished_runs(self, key: str, seed: int) -> list[tuple[str, RunRecord]]:
        """In any sweep, each with its sweep's name."""
        query = (
            "SELECT sweeps.name, runs.record FROM runs JOIN sweeps ON sweeps.uid = runs.sweep "
            "WHERE key = ? AND seed = ? AND status = 'finished'"
        )
        rows = self._rows(query, key, seed)
        return [(name, self._decode(RunRecord, text)) for name, text in rows]

    def known_defaults(self, sweep: str) -> list[dict[str, Any]]:
        """Return the `defaults` of a sweep's runs and stages. None repeats."""
        query = "SELECT json_extract(record, '$.defaults') FROM {} WHERE sweep = ?"
        both = f"{query.format('runs')} UNION {query.format('stages')}"
        return [json.loads(text) for (text,) in self._rows(both, sweep, sweep) if text]

    # Vouches

    def vouches(self) -> list[VouchRecord]:
        """Return them in the order in which the store got them, which numbers them from 1."""
        return self._records(VouchRecord, "SELECT record FROM vouches ORDER BY rowid")

    def save_vouch(self, vouch: VouchRecord) -> None:
        with self.transaction():
            self._db.execute(
                "INSERT INTO vouches VALUES (?, ?) ON CONFLICT (uid) "
                "DO UPDATE SET record = excluded.record",
                (vouch.uid, json.dumps(as_json(vouch))),
            )

    # Stages

    def stages(self, sweep: str, since: int = 0) -> list[StageRecord]:
        query = "SELECT record FROM stages WHERE sweep = ? AND changed > ? ORDER BY changed"
        return self._records(StageRecord, query, sweep, since)

    def save_stage(self, sweep: str, stage: StageRecord) -> None:
        with self.transaction():
            row = (sweep, stage.key, stage.status, json.dumps(as_json(stage)), self._touch(sweep))
            self._db.execute("REPLACE INTO stages VALUES (?, ?, ?, ?, ?)", row)

    def forget_stage(self, sweep: str, stage: StageRecord) -> None:
        """Its curve and files stay."""
        with self.transaction():
            self._touch(sweep)
            self._db.execute("DELETE FROM stages WHERE sweep = ? AND key = ?", (sweep, stage.key))

    def stages_like(self, key: str, status: str) -> list[tuple[str, StageRecord]]:
        """In any sweep, each with its sweep's name."""
        query = (
            "SELECT sweeps.name, stages.record FROM stages "
            "JOIN sweeps ON sweeps.uid = stages.sweep WHERE key = ? AND status = ?"
        )
        rows = self._rows(query, key, status)
        return [(name, self._decode(StageRecord, text)) for name, text in rows]

    # Curves and files

    def points(self, run: RunRecord, skip: int = 0) -> list[CurvePoint]:
        """Return a run's curve from place `skip` on. That of stages is theirs, in a row."""
        return [point for page in self.pages_of_points(run, skip) for point in page]

    def each_point(self, run: RunRecord) -> Iterator[CurvePoint]:
        """Yield the same without holding it all, since a curve may have millions of points."""
        return chain.from_iterable(self.pages_of_points(run))

    def pages_of_points(self, run: RunRecord, skip: int = 0) -> Iterator[list[CurvePoint]]:
        if not run.stages:
            yield from self._pages(run.curve_uid, skip)
        for name, uid in (run.stages | run.stage_curves).items() if run.stages else ():
            yield from (of_stage(name, page) for page in self._pages(uid, skip))
            if skip:
                count = self._rows("SELECT count(*) FROM points WHERE run = ?", uid)[0][0]
                skip = max(0, skip - count)

    def _pages(self, uid: str, place: int) -> Iterator[list[CurvePoint]]:
        query = (
            "SELECT place, record FROM points WHERE run = ? AND place >= ? ORDER BY place LIMIT ?"
        )
        while True:
            rows = self._rows(query, uid, place, _PAGE_POINTS)
            try:
                page = from_json(f"[{','.join([text for _, text in rows])}]")
            except ValueError as error:
                raise opening.damaged(self.folder, error) from None
            yield list(map(CurvePoint._make, page))
            if len(rows) < _PAGE_POINTS:
                return
            place = rows[-1][0] + 1

    def save_points(self, run: RunRecord, first: int, points: Sequence[Sequence[Any]]) -> None:
        """Write points from place `first` on. A resumed run writes over what it repeats."""
        uid = run.curve_uid
        # pydantic's encoder is several times as quick as the standard library's.
        rows = [(uid, place, to_json(point).decode()) for place, point in enumerate(points, first)]
        with self.transaction():
            self._db.executemany("REPLACE INTO points VALUES (?, ?, ?)", rows)

    def cut_points(self, run: RunRecord, count: int) -> None:
        with self.transaction():
            self._db.execute(
                "DELETE FROM points WHERE run = ? AND place >= ?", (run.curve_uid, count)
            )

    def has_curve(self, uid: str) -> bool:
        return bool(self._rows("SELECT 1 FROM points WHERE run = ? LIMIT 1", uid))

    def curve_sizes(self) -> dict[str, int]:
        """In bytes, by the uid of a run."""
        return dict(self._rows("SELECT run, sum(length(record)) FROM points GROUP BY run"))

    def forget_curves(self, uids: Iterable[str]) -> None:
        with self.transaction():
            self._db.executemany("DELETE FROM points WHERE run = ?", ((uid,) for uid in uids))

    def unused_bytes(self) -> int:
        """What `shrink` would give back."""
        return int(self._rows("PRAGMA freelist_count")[0][0] * self._rows("PRAGMA page_size")[0][0])

    def shrink(self) -> None:
        self._rows("VACUUM")

    def files(self, run: RunRecord) -> Path:
        return self.folder_of(run.storage_uid)

    def folder_of(self, storage_uid: str) -> Path:
        return self.folder / "runs" / Path(storage_uid).name

    def keep_code(self, fingerprint: str, text: bytes) -> None:
        """Keep a file of code or a listing that runs have used, to show what an edit changed."""
        if not (path := self.folder / "code" / digest(fingerprint)).exists():
            with self._explaining_faults():
                write_atomically(path, text)

    def kept_code(self, fingerprint: str) -> bytes | None:
        path = self.folder / "code" / digest(fingerprint)
        return path.read_bytes() if path.exists() else None

    def slurm_folder(self, sweep: str) -> Path:
        return self.folder / "slurm" / sweep

    def parcel_file(self, sweep: str) -> Path:
        """On a head: what the sweep was last submitted as. It may hold private files."""
        return Path.home() / ".cache" / "gensweep" / "submitted" / f"{sweep}.zip"

    @cached_property
    def salt(self) -> str:
        """A random text of this store's own, for the digests of environment variables."""
        path = self.folder / "locks" / "salt"
        with self._explaining_faults():
            if not path.exists():
                write_atomically(path, secrets.token_hex(8).encode())
            return path.read_text()

    def report_folder(self, names: Sequence[str]) -> Path:
        return self.folder / "reports" / "+".join(names).encode()[:200].decode(errors="ignore")

    def drop_checkpoint_if_over(self, run: RunRecord) -> None:
        folder = self.files(run)
        if run.status in (*OVER, "stopped"):
            run_files.remove_staged_files(folder)
        if run.status in OVER:
            for file in (folder / CHECKPOINT_FILE, *folder.glob(PARTIAL_FILES)):
                file.unlink(missing_ok=True)

    # What MLflow has

    def tracked(self, sweep: str, server: str) -> tuple[str, int] | None:
        """The sweep's experiment on a server, and the revision that it last held in full."""
        query = "SELECT experiment, revision FROM tracking WHERE sweep = ? AND server = ?"
        return next(iter(self._rows(query, sweep, server)), None)

    def save_tracked(self, sweep: str, server: str, experiment: str, revision: int) -> None:
        with self.transaction():
            row = (sweep, server, experiment, revision)
            self._db.execute("REPLACE INTO tracking VALUES (?, ?, ?, ?)", row)

    def forget_tracked(self, server: str) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM tracking WHERE server = ?", (server,))
