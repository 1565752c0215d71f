"""The store's own MLflow database: made once, and kept usable when it or MLflow is moved on."""

import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import mlflow
from alembic.util import CommandError
from filelock import FileLock
from mlflow import MlflowException
from mlflow.store.db import utils
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from gensweep.data.cache import CACHE_VARIABLE, STORE_DATABASE
from gensweep.data.files import write_atomically
from gensweep.search.store.database import Store
from gensweep.search.tracking import location

log = logging.getLogger(__name__)

_PARTIAL = f".{location.DATABASE}.partial"


def ensure_database(folder: Path) -> None:
    """Each change is made whole or not at all."""
    path = folder / location.DATABASE
    with FileLock(folder / "locks" / location.DATABASE):
        for leftover in folder.glob(f"{_PARTIAL}*"):
            leftover.unlink()
        if path.exists() and not _is_current(folder):
            _upgrade(folder)
        if not path.exists():
            _create(folder)
        _point_artifacts_here(folder)


def _empty_copy() -> Path:
    """Return where this user keeps an empty database, since MLflow takes seconds to build one."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = os.environ.get(CACHE_VARIABLE) or Path(caches, "gensweep")
    return Path(folder).expanduser() / f"empty-mlflow-{mlflow.__version__}.db"


def _create(folder: Path) -> None:
    try:
        shutil.copyfile(_empty_copy(), folder / _PARTIAL)
    except OSError:
        (folder / _PARTIAL).unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as neutral:  # the copy must not name this store
            artifacts = Path(neutral, location.ARTIFACTS).as_uri()
            SqlAlchemyStore(location.own_uri(folder, _PARTIAL), artifacts).engine.dispose()
        with suppress(OSError):  # without a home folder, each store builds its own
            write_atomically(_empty_copy(), (folder / _PARTIAL).read_bytes())
    shutil.copymode(folder / STORE_DATABASE, folder / _PARTIAL)
    with Store(folder) as store:
        store.forget_tracked(location.server_name(None))
    (folder / _PARTIAL).replace(folder / location.DATABASE)


def _is_current(folder: Path) -> bool:
    engine = utils.create_sqlalchemy_engine(location.own_uri(folder))
    try:
        utils._verify_schema(engine)
    except MlflowException:
        return False
    finally:
        engine.dispose()
    return True


def _upgrade(folder: Path) -> None:
    """What `mlflow db upgrade` does. A database that it cannot read is kept, and built anew."""
    path = folder / location.DATABASE
    shutil.copy(path, folder / _PARTIAL)
    engine = utils.create_sqlalchemy_engine(location.own_uri(folder, _PARTIAL))
    try:
        utils._upgrade_db(engine)
    except CommandError:
        log.exception("%s is from a later MLflow", path)
        (folder / _PARTIAL).unlink()
        path.replace(path.with_name(f"{location.DATABASE}.unreadable"))
    else:
        (folder / _PARTIAL).replace(path)
    finally:
        engine.dispose()


def _point_artifacts_here(folder: Path) -> None:
    """MLflow keeps absolute addresses, which in a moved or copied store lead to the original."""
    here, marker = (folder / location.ARTIFACTS).as_uri(), f"/{location.ARTIFACTS}"
    with closing(sqlite3.connect(folder / location.DATABASE, timeout=60)) as database, database:
        addresses = database.execute("SELECT artifact_location FROM experiments").fetchall()
        ours = (text for (text,) in addresses if text.startswith("file:") and marker in text)
        for there in {text.rpartition(marker)[0] + marker for text in ours} - {here}:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                    f"WHERE substr({column}, 1, length(:there) + 1) = :there || '/'",
                    {"here": here, "there": there},
                )
