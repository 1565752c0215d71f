"""Starting the driver's helper processes with settings of their own."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}


def start_helper(
    module: str, *arguments: object, settings: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Call a module's `main` in a new session, where Ctrl-C reaches only the driver.

    `-P` keeps the working directory off the path, so a user's `random.py` there breaks nothing.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module} import main; main()", *map(str, arguments)],
        env={**os.environ, **NO_TELEMETRY, **settings},
        start_new_session=True,
        **options,
    )


def wait_for_parent() -> None:
    """In a helper: return once its standard input closes, as it does when the parent dies."""
    while os.read(0, 1):
        pass


def after_any(*waits: Callable[[], object]) -> threading.Event:
    """An event that is set when the first of some blocking calls returns."""
    event = threading.Event()

    def watch(wait: Callable[[], object]) -> None:
        wait()
        event.set()

    for wait in waits:
        threading.Thread(target=watch, args=(wait,), daemon=True).start()
    return event
