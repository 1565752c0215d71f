"""`ui`: a lean MLflow server on the store, on loopback."""

import signal
import sys
from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.search.ports import HOST, free_port
from gensweep.search.tracking import location, tracker
from gensweep.search.tracking.server import mlflow_server

_USUAL_PORT = 5000


def serve(store: Path | None, port: int | None) -> None:
    folder, uri = store_folder(store), location.users_uri()
    if uri and uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, so there is none to start.")
        print_links(location.server_name(uri), tracker.catch_up(folder, uri))
        return
    port = free_port(port, _USUAL_PORT)
    experiments = tracker.catch_up(folder, uri)
    exit_on_signals()
    with mlflow_server(folder, port) as server:
        print_links(f"http://{HOST}:{port}", experiments)
        print("Press Ctrl-C to stop.", flush=True)
        server.wait()
        raise server.death()


def print_links(server: str, experiments: dict[str, str]) -> None:
    print(f"MLflow is at {server}")
    for name, experiment in experiments.items():
        print(f"  {name}: {location.runs_link(server, experiment)}")


def exit_on_signals() -> None:
    """Unwind, so that servers and tunnels are closed, even if the shell had SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
