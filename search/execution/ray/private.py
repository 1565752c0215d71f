"""A Ray for one sweep alone, which talks to nothing but loopback."""

import ray
from ray._private.node import Node

SKIPPED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
_OBJECT_STORE_BYTES = 100_000_000  # no file passes through it


def start_private_ray(scratch: str) -> None:
    skip_head_services()
    ray.init(
        "local",
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=scratch,
    )


def skip_head_services() -> None:
    """Keep `ray.init` from starting the dashboard's process, the autoscaler and the log monitor.

    The first asks cloud metadata addresses where it is, even with `include_dashboard=False` and
    usage stats off, and the others cost seconds. `ray.init` has a switch for none of them, so this
    replaces private methods, in the Tuner's process only. A test fails if Ray changes them.
    """
    for name in SKIPPED_SERVICES:
        getattr(Node, name)  # rather fail than start the dashboard under a new name
        setattr(Node, name, lambda *_, **__: None)
