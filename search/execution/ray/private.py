"""A Ray for one sweep alone, which talks to nothing but its own nodes."""

import shutil
import time
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray._private import services, utils
from ray._private.node import Node

SKIPPED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
OBJECT_STORE_BYTES = 100_000_000  # no whole file passes through it


def start_private_ray(scratch: str, **options: Any) -> str:
    """Returns its address. Every port is one that the system found free."""
    skip_head_services()
    _wait_for_the_raylet()
    context: Any = ray.init(
        "local",
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=scratch,
        **options,
    )
    return str(context["gcs_address"])


def _wait_for_the_raylet() -> None:
    """Have `ray.init` wait for as long as its raylet lives, and not for a fixed 30 s."""
    ask: Any = services.get_node

    def get_node(*arguments: Any) -> Any:
        while True:
            try:
                return ask(*arguments)
            except RuntimeError:
                living = (
                    p for p in psutil.Process().children() if p.status() != psutil.STATUS_ZOMBIE
                )
                if not any(process.name() == "raylet" for process in living):
                    raise
            time.sleep(0.05)

    services.get_node = get_node


def end_own_ray(scratch: str) -> None:
    """Kill all that this process has started. Nothing in Ray is worth a gentle shutdown."""
    while children := psutil.Process().children(recursive=True):
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=0.3)
    shutil.rmtree(scratch, ignore_errors=True)


def skip_head_services() -> None:
    """Keep `ray.init` from starting the dashboard's process, the autoscaler and the log monitor.

    The first asks cloud metadata addresses where it is, even with `include_dashboard=False` and
    usage stats off, and the others cost seconds. `ray.init` has a switch for none of them, so this
    replaces private methods, in a helper process only. A test fails if Ray changes them.
    """
    # Without the dashboard's libraries each node's agent starts lean, and a second sooner.
    utils.get_dashboard_dependency_error = lambda: ImportError("no dashboard is wanted")
    for name in SKIPPED_SERVICES:
        getattr(Node, name)  # rather fail than start the dashboard under a new name
        setattr(Node, name, lambda *_, **__: None)
