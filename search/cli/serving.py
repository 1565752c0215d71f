"""`ui` and `watch`: MLflow's server and the live page, on loopback."""

import os
import platform
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import psutil

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.access import new_token
from gensweep.search.ports import HOST, free_port
from gensweep.search.tracking import location, tracker
from gensweep.search.tracking.server import mlflow_server

if TYPE_CHECKING:
    from gensweep.search.watching.server import Source

_USUAL_PORT, _USUAL_PAGE_PORT = 5000, 5050
_POLL_SECONDS = 2.0


def serve(store: Path | None, port: int | None, *, with_ray: bool = False) -> None:
    ray_head = _find_ray_head() if with_ray else None
    folder, uri = store_folder(store), location.users_uri()
    if uri and uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, so there is none to start.")
        print_links(location.server_name(uri), tracker.catch_up(folder, uri))
        return
    port = free_port(port, _USUAL_PORT)
    experiments = tracker.catch_up(folder, uri)
    exit_on_signals()
    token = new_token()
    address = f"http://{HOST}:{port}/?token={token}"
    with mlflow_server(folder, port, token) as server, location.announcing(folder, address):
        if with_ray:  # this goes to a log, which the head's other users may be able to read
            address = address.partition("?")[0]
        print_links(address, experiments)
        print("Press Ctrl-C to stop.", flush=True)
        shown = set(experiments.items())
        while server.wait(_POLL_SECONDS) is None:
            if ray_head and not ray_head.is_running():
                return
            with suppress(GensweepError):  # the store may be busy
                for name, experiment in tracker.experiments(folder, uri).items() - shown:
                    print(f"  {name}: {location.runs_link(address, experiment)}", flush=True)
                    shown.add((name, experiment))
        raise server.death()


def serve_page(source: "Source", name: str | None, port: int | None) -> None:
    """Serve the live page until Ctrl-C. A sweep that has yet to start appears when it does."""
    from gensweep.search.watching.server import page_server  # slow to import

    exit_on_signals()
    port, keys = free_port(port, _USUAL_PAGE_PORT), {"token": new_token()}
    if name:
        keys["sweep"] = name
    with page_server(source, port, keys["token"]) as server:
        print(f"The live page is at http://{HOST}:{port}/?{urlencode(keys)}")
        if "SSH_CONNECTION" in os.environ:
            print(f"To open it on your own machine: ssh -L {port}:{HOST}:{port} {platform.node()}")
        print("Press Ctrl-C to stop.", flush=True)
        server.serve_forever()


def _find_ray_head() -> psutil.Process:
    for process in psutil.process_iter(["name", "uids", "status"]):
        is_ours = process.info["uids"].real == os.getuid()
        if is_ours and process.info["name"] == "gcs_server" and process.info["status"] != "zombie":
            return process
    raise InputError("--with-ray: no Ray head runs on this machine. Start one, or leave it out.")


def print_links(server: str, experiments: dict[str, str]) -> None:
    print(f"MLflow is at {server}")
    for name, experiment in experiments.items():
        print(f"  {name}: {location.runs_link(server, experiment)}")


def exit_on_signals() -> None:
    """Unwind, so that servers and tunnels are closed, even if the shell had SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
