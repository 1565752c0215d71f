"""The process that keeps MLflow in step with the store.

It runs apart from the driver so that MLflow's settings, delays and outages never reach a sweep or
the user's program, and so that it can mark runs as killed after the driver is gone.
"""

import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from gensweep.search import mlflow_location
from gensweep.search.helpers import after_any, wait_for_parent
from gensweep.search.mlflow_mirror import Mirror
from gensweep.search.store import Store

_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 3.0


def ensure_database(folder: Path) -> None:
    """Create the store's own MLflow database whole or not at all, and only once."""
    with FileLock(folder / "locks" / mlflow_location.DATABASE):
        if (folder / mlflow_location.DATABASE).exists():
            return
        partial = f".{mlflow_location.DATABASE}.partial"
        for leftover in folder.glob(f"{partial}*"):
            leftover.unlink()
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        artifacts = (folder / mlflow_location.ARTIFACTS).as_uri()
        SqlAlchemyStore(mlflow_location.own_uri(folder, partial), artifacts).engine.dispose()
        with Store(folder) as store:
            store.forget_tracked(mlflow_location.server_name(None))
        (folder / partial).replace(folder / mlflow_location.DATABASE)


def follow(store: Store, name: str, driver_gone: threading.Event) -> None:
    uri, mirror, warned = mlflow_location.users_uri(), None, False
    while True:
        last = driver_gone.is_set()
        pause = _PAUSE_SECONDS
        try:
            if mirror is None:
                if not uri:
                    ensure_database(store.folder)
                mirror = Mirror(
                    MlflowClient(uri or mlflow_location.own_uri(store.folder)), store, name, uri
                )
            mirror.sync(driver_gone)
        except Exception as error:
            # A failed call may still have taken effect, so start again from what MLflow has.
            mirror, pause = None, _RETRY_SECONDS
            if not warned:
                warned = True
                _warn(uri, error)
        if last:
            return
        driver_gone.wait(pause)


def _warn(uri: str | None, error: Exception) -> None:
    with suppress(OSError):  # the driver may be dead
        print(
            f"Warning: {mlflow_location.explain_failure(uri, error)}. "
            "Results are safe in the store, and are sent when it is back or at the next start.",
            flush=True,
        )


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlive the driver, to close its runs
    folder, names = Path(sys.argv[1]), sys.argv[2:]
    driver_gone = after_any(wait_for_parent)
    with Store(folder, create=True) as store:
        for name in names:
            with store.lock(name, "mlflow"):
                follow(store, name, driver_gone)
