"""A Ray for one sweep alone, which talks to nothing but its own nodes."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._private import services, utils, worker
from ray._private.node import Node

from gensweep.search.ports import quiet_port

_raylet: Any = import_module("ray._raylet")  # its type stubs lack what is used here

SKIPPED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
OBJECT_STORE_BYTES = 100_000_000  # no whole file passes through it
_DASHBOARD_AGENT_PORTS = (
    _raylet.METRICS_AGENT_PORT_NAME,
    _raylet.METRICS_EXPORT_PORT_NAME,
    _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
)
_is_ending = threading.Event()


def start_private_ray(scratch: str, **options: Any) -> str:
    """Return the address of a new Ray. If its raylet ever dies, this process ends and says why."""
    skip_head_services()
    _wait_for_the_raylet(scratch)
    context: Any = ray.init(
        "local",
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=scratch,
        **options,
    )
    _wait_for_the_agent()
    return str(context["gcs_address"])


def _wait_for_the_agent() -> None:
    """Return once the runtime-env agent holds its port, to which the raylet sends our token."""
    node: Any = worker.global_worker.node
    name = _raylet.get_port_filename(node.node_id, _raylet.RUNTIME_ENV_AGENT_PORT_NAME)
    while not Path(node.get_session_dir_path(), name).exists():  # if it dies, so does the raylet
        time.sleep(0.02)


def _wait_for_the_raylet(scratch: str) -> None:
    """Have Ray wait for as long as its raylet lives, in place of two timers with no setting."""
    ask: Any = services.get_node
    start: Any = Node.start_raylet

    def get_node(*arguments: Any) -> Any:
        while True:  # `ray.init` would give up after 30 s
            with suppress(RuntimeError):
                return ask(*arguments)
            time.sleep(0.05)

    def start_raylet(node: Any, *arguments: Any, **options: Any) -> None:
        # A raylet aborts if its agents take over 20 s to name their ports, so they are named now.
        # The lean dashboard agent serves nothing, and would itself write -1 for each.
        node._ray_params.runtime_env_agent_port = quiet_port()
        for name in _DASHBOARD_AGENT_PORTS:
            _raylet.persist_port(node.get_session_dir_path(), node.node_id, name, -1)
        start(node, *arguments, **options)
        (raylet,) = node.all_processes["raylet"]
        threading.Thread(target=_end_with, args=(raylet.process, scratch), daemon=True).start()

    services.get_node = get_node
    Node.start_raylet = start_raylet  # type: ignore[assignment,method-assign]


def _end_with(raylet: "subprocess.Popen[bytes]", scratch: str) -> None:
    """End this process once the raylet has died, since Ray would wait for it for ever."""
    raylet.wait()
    if not _is_ending.is_set():
        logs = Path(scratch).glob("session_latest/logs/raylet.err")
        said = "".join(log.read_text(errors="replace").partition("\n")[0] for log in logs)
        print(f"Ray's raylet has died. {said}", file=sys.stderr, flush=True)
        end_own_ray(scratch)
        os._exit(1)


def end_own_ray(scratch: str) -> None:
    """Kill all that this process has started. Nothing in Ray is worth a gentle shutdown."""
    _is_ending.set()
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
