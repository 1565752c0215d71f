"""Opening a store's database: creating it, migrating it, or saying why it cannot be used."""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from gensweep.data.cache import STORE_DATABASE
from gensweep.data.errors import GensweepError, InputError
from gensweep.data.files import partial_beside
from gensweep.search.store import file_migrations, migrations, privacy
from gensweep.search.store.drivers import lock
from gensweep.search.store.migrations import FORMAT_VERSION, format_of

log = logging.getLogger(__name__)


def connect(folder: Path, *, write: bool) -> sqlite3.Connection:
    """With `write`, a missing store is created, and one that cannot be written is refused."""
    path = folder / STORE_DATABASE
    if not write and not path.exists():
        raise InputError(f"There is no store at {folder}. Run a sweep, or name one with --store.")
    try:
        if write:
            _prepare_for_writing(folder)
        database = sqlite3.connect(path, timeout=60, isolation_level=None)
        try:
            return _in_todays_format(database, folder)
        except BaseException:
            database.close()
            raise
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"The store at {folder} cannot be opened: {error}.") from None
    except sqlite3.Error as error:
        raise damaged(folder, error) from None


def damaged(folder: Path, reason: object) -> InputError:
    return InputError(
        f"The store at {folder} cannot be opened, since its {STORE_DATABASE} is damaged "
        f"({reason}). Restore that file from a backup, or move it away to start an empty store."
    )


def is_writable(folder: Path) -> bool:
    parts = (folder, folder / STORE_DATABASE, folder / "locks", folder / "runs")
    return all(os.access(path, os.W_OK) for path in parts if path.exists())


def _prepare_for_writing(folder: Path) -> None:
    if not is_writable(folder):
        raise InputError(
            f"The store at {folder} is read-only. Make it writable, or name another with --store."
        )
    (folder / "locks").mkdir(parents=True, exist_ok=True)
    if (folder / STORE_DATABASE).exists():
        return
    # Whole or not at all, so that an empty file always means damage.
    with lock(folder, STORE_DATABASE, "create"):
        if not (folder / STORE_DATABASE).exists():
            privacy.make_private(folder)
            privacy.hide_from_git(folder)
            partial = partial_beside(folder / STORE_DATABASE)
            partial.touch(mode=0o600)
            with closing(sqlite3.connect(partial)) as database:
                migrations.create_tables(database)
            partial.replace(folder / STORE_DATABASE)


def _in_todays_format(database: sqlite3.Connection, folder: Path) -> sqlite3.Connection:
    version = format_of(database)
    if version <= 0:
        raise damaged(folder, "it is empty, or another program's")
    if version > FORMAT_VERSION:
        raise InputError(
            f"The store at {folder} has format {version}, and this gensweep reads up to "
            f"{FORMAT_VERSION}. Upgrade gensweep."
        )
    database.execute("PRAGMA journal_mode=TRUNCATE")  # unlike WAL, it is safe on NFS
    if version == FORMAT_VERSION:
        return database
    if not is_writable(folder):
        log.info("reading %s through a migrated copy in memory", folder)
        with closing(database) as on_disk:
            on_disk.backup(database := sqlite3.connect(":memory:", isolation_level=None))
    _migrate(database, folder, version)
    return database


def _migrate(database: sqlite3.Connection, folder: Path, version: int) -> None:
    log.info("migrating %s from format %d to %d", folder, version, FORMAT_VERSION)
    try:
        database.execute("BEGIN IMMEDIATE")
        migrations.migrate(database)
        if is_writable(folder):
            file_migrations.migrate(database, folder, version)
        database.execute("COMMIT")
    except Exception as error:  # closing the database rolls back
        raise GensweepError(
            f"The store at {folder} could not be upgraded from format {version} "
            f"({type(error).__name__}: {error}), and is left as it was."
        ) from None


def unusable(folder: Path, reason: object) -> GensweepError:
    return GensweepError(
        f"The store at {folder} cannot be used: {reason}. All that was stored before "
        "is safe. If the disk is full, free some space and run the same command again."
    )
