"""The process that keeps MLflow in step with the store.

It runs apart from the driver so that MLflow's settings, delays and outages never reach a sweep or
the user's program, and so that it can mark runs as killed after the driver is gone.
"""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient

from gensweep.search.store.database import Store
from gensweep.search.tracking import location
from gensweep.search.tracking.mirror import Mirror
from gensweep.search.tracking.own_database import ensure_database
from gensweep.trainables.workers.helper_process import link_to_parent

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 3.0


def connect(folder: Path) -> MlflowClient:
    """To the user's server, or else to the store's own database."""
    if uri := location.users_uri():
        return MlflowClient(uri)
    ensure_database(folder)
    return MlflowClient(location.own_uri(folder))


def follow(
    store: Store, name: str, driver_gone: threading.Event, send: Callable[[object], None]
) -> None:
    """Write each change until the driver is gone, and then what is left.

    It sends warnings as text, and once the driver waits for it, how many configs of how many are
    written.
    """
    uri, mirror, has_warned, told = location.users_uri(), None, False, 0.0

    def tell_progress(done: int, total: int) -> None:
        nonlocal told
        if driver_gone.is_set() and time.monotonic() - told > _PAUSE_SECONDS:
            told = time.monotonic()
            send((done, total))

    while True:
        is_last, pause = driver_gone.is_set(), _PAUSE_SECONDS
        try:
            if mirror is None:
                mirror = Mirror(connect(store.folder), store, name, uri, send, tell_progress)
            mirror.sync(driver_gone)
        except Exception as error:
            # A failed call may still have taken effect, so start again from what MLflow has.
            mirror, pause = None, _RETRY_SECONDS
            if not has_warned:
                has_warned = True
                log.exception("writing %s failed", name)
                send(
                    f"{location.explain_failure(uri, error)}. Results are safe in the store, and "
                    "each start of the sweep tries again to send them."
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

    def send(news: object) -> None:
        with suppress(OSError):  # the driver may be dead
            driver.send(news)

    threading.Thread(target=wait_for_driver, daemon=True).start()
    with Store(Path(sys.argv[1])) as store:
        for name in sys.argv[2:]:
            with store.lock(name, "mlflow"):
                follow(store, name, driver_gone, send)
