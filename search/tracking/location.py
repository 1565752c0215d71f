"""Where MLflow is, and how it is named in the store, in links and in messages."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from filelock import Timeout

from gensweep.search.store import drivers
from gensweep.search.store.cleaning import DiskUsage
from gensweep.search.store.database import Store

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
MAIN_VIEW = "result"
SWEEP_TAG = "gensweep.sweep"  # an experiment has its sweep's uid here
_UI, _UI_ADDRESS = "/ui", "ui.address"  # no sweep can have that name


def own_uri(folder: Path, name: str = DATABASE) -> str:
    return f"sqlite:///{quote(str(folder / name), safe='/ ')}"


def server_name(uri: str | None) -> str:
    """Names a server in the store and in messages, without its password."""
    if not uri:
        return DATABASE
    parts = urlsplit(uri)
    return (
        parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if "@" in parts.netloc
        else uri
    )


def users_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_of(
    store: Store, sweep: str, uri: str | None, *, current: bool = False
) -> str | None:
    """Return the sweep's experiment id as last seen; with `current`, only if it surely has it all.

    That is never sure of a user's server, whose database may have been replaced.
    """
    tracked = store.tracked(sweep, server_name(uri))
    if tracked is None or not (uri or _own_database_has(store.folder, tracked[0], sweep)):
        return None
    is_current = not uri and tracked[1] == store.revision(sweep)
    return tracked[0] if is_current or not current else None


def _own_database_has(folder: Path, experiment: str, sweep: str) -> bool:
    query = "SELECT 1 FROM experiment_tags WHERE experiment_id = ? AND key = ? AND value = ?"
    address = f"{(folder / DATABASE).resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, 60, uri=True)) as database:
        return bool(database.execute(query, (experiment, SWEEP_TAG, sweep)).fetchall())
    return False


def experiment_name(sweep: str, uri: str | None) -> str:
    """Return what a sweep's experiment is called. Databricks wants a path in its workspace."""
    folder = os.environ.get("GENSWEEP_DATABRICKS_FOLDER", "/Shared").rstrip("/")
    return f"{folder}/{sweep}" if (uri or "").startswith("databricks") else sweep


def artifacts_of(folder: Path, sweep: str) -> DiskUsage:
    """What the store's own MLflow keeps on disk for a sweep."""
    return DiskUsage([folder / ARTIFACTS / sweep])


def runs_link(server: str, experiment: str, view: str = MAIN_VIEW) -> str:
    """Return the link to an experiment's runs. `server` may end in a query with its token."""
    address, mark, token = server.partition("?")
    query = f"workflowType=machine_learning&viewStateShareKey={view}"  # else GenAI's view opens
    return f"{address.rstrip('/')}/{mark}{token}#/experiments/{experiment}/runs?{query}"


@contextmanager
def announcing(folder: Path, address: str) -> Iterator[None]:
    """For as long as the block lasts, other commands know where `gensweep ui` serves the store."""
    with ExitStack() as stack:
        with suppress(Timeout):  # another one does so already
            stack.enter_context(drivers.lock(folder, _UI, "driver").acquire(timeout=1))
            path = folder / "locks" / _UI_ADDRESS
            path.unlink(missing_ok=True)
            path.touch(mode=0o600)  # the address holds the token
            path.write_text(address)
        yield


def announced_address(store: Store) -> str | None:
    """Return where `gensweep ui` serves the store now, with its token."""
    if store.is_live(_UI):
        with suppress(OSError):
            return (store.folder / "locks" / _UI_ADDRESS).read_text()
    return None


def link_to(store: Store, sweep: str) -> str | None:
    """Where a sweep's result can be seen now, if a server is known."""
    uri = users_uri()
    if not (experiment := experiment_of(store, sweep, uri)):
        return None
    if uri and uri.startswith(("http://", "https://")):
        return runs_link(server_name(uri), experiment)
    address = announced_address(store)
    return runs_link(address, experiment) if address else None


def explain_failure(uri: str | None, error: BaseException) -> str:
    unreachable = "ConnectionError" in str(error) or "Max retries" in str(error)
    # MLflow and SQLAlchemy each wrap the cause, in words that hide it.
    while inner := error.__cause__ or error.__context__:
        if isinstance(error, sqlite3.Error | OSError):
            break
        error = inner
    reason = str(error).replace(uri or "\0", "it").strip().partition("\n")[0]
    what = "cannot be reached" if unreachable else f"gave an error ({reason[:200]})"
    return f"MLflow at {server_name(uri)} {what}"
