"""`ui`: a lean MLflow server on the store, on loopback."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError
from gensweep.search import mlflow_location, tracking
from gensweep.search.helpers import start_helper
from gensweep.search.ports import HOST, free_port, wait_for_port

_USUAL_PORT = 5000
_LOG = "logs/ui.log"
_START_SECONDS = 120


def serve(store: Path | None, port: int | None) -> None:
    folder, uri = store_folder(store), mlflow_location.users_uri()
    if uri and uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, so there is none to start.")
        print_links(mlflow_location.server_name(uri), tracking.catch_up(folder, uri))
        return
    port = free_port(port, _USUAL_PORT)
    experiments = tracking.catch_up(folder, uri)
    exit_on_signals()
    with mlflow_server(folder, port) as server:
        print_links(f"http://{HOST}:{port}", experiments)
        print("Press Ctrl-C to stop.", flush=True)
        server.wait()
    raise GensweepError(f"MLflow's server stopped. Its log is {folder / _LOG}.")


@contextmanager
def mlflow_server(folder: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A server on the store's database, from when it answers until the block ends."""
    log = folder / _LOG
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        server = start_helper(
            "gensweep.search.mlflow_server",
            folder,
            port,
            settings={},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
    with server:  # leaving closes its standard input, which ends it
        if not wait_for_port(port, server, _START_SECONDS):
            raise GensweepError(f"MLflow's server did not start. Its log is {log}.")
        yield server


def print_links(server: str, experiments: dict[str, str]) -> None:
    print(f"MLflow is at {server}")
    for name, experiment in experiments.items():
        print(f"  {name}: {mlflow_location.runs_link(server, experiment)}")


def exit_on_signals() -> None:
    """Unwind, so that servers and tunnels are closed, even if the shell had SIGINT ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
