"""The process that keeps MLflow in step with the store.

It runs apart from the driver so that MLflow's settings, delays and outages never reach a sweep or
the user's program, and so that it can mark runs as killed after the driver is gone.
"""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from gensweep.search.store.database import Store
from gensweep.search.tracking import location
from gensweep.search.tracking.bulk_client import own_client
from gensweep.search.tracking.mirror import Mirror
from gensweep.trainables.runtime.helper_process import link_to_parent

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 3.0


def ensure_database(folder: Path) -> None:
    """Create the store's own MLflow database whole or not at all, and only once."""
    with FileLock(folder / "locks" / location.DATABASE):
        if (folder / location.DATABASE).exists():
            return
        partial = f".{location.DATABASE}.partial"
        for leftover in folder.glob(f"{partial}*"):
            leftover.unlink()
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        artifacts = (folder / location.ARTIFACTS).as_uri()
        SqlAlchemyStore(location.own_uri(folder, partial), artifacts).engine.dispose()
        with Store(folder) as store:
            store.forget_tracked(location.server_name(None))
        (folder / partial).replace(folder / location.DATABASE)


def follow(
    store: Store, name: str, driver_gone: threading.Event, warn: Callable[[str], None]
) -> None:
    """Write each change until the driver is gone, and then what is left."""
    uri, mirror, has_warned = location.users_uri(), None, False
    while True:
        is_last, pause = driver_gone.is_set(), _PAUSE_SECONDS
        try:
            if mirror is None:
                if not uri:
                    ensure_database(store.folder)
                client = MlflowClient(uri) if uri else own_client(store.folder)
                mirror = Mirror(client, store, name, uri, warn)
            mirror.sync(driver_gone)
        except Exception as error:
            # A failed call may still have taken effect, so start again from what MLflow has.
            mirror, pause = None, _RETRY_SECONDS
            if not has_warned:
                has_warned = True
                log.exception("writing %s failed", name)
                warn(
                    f"{location.explain_failure(uri, error)}. Results are safe in the store, and "
                    "are sent when it is back or at the next start."
                )
        if is_last:
            return
        driver_gone.wait(pause)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlive the driver, to close its runs
    driver, driver_gone = link_to_parent(), threading.Event()

    def wait_for_driver() -> None:
        driver.poll(None)  # it never sends, so this returns when it hangs up or dies
        driver_gone.set()

    def warn(text: str) -> None:
        with suppress(OSError):  # the driver may be dead
            driver.send(text)

    threading.Thread(target=wait_for_driver, daemon=True).start()
    with Store(Path(sys.argv[1])) as store:
        for name in sys.argv[2:]:
            with store.lock(name, "mlflow"):
                follow(store, name, driver_gone, warn)
