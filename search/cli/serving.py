"""`ui`: a lean MLflow server on the store, on loopback."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search import tracking
from gensweep.search.helpers import start_helper
from gensweep.search.store import Store

HOST = "127.0.0.1"
_USUAL_PORT = 5000
_START_SECONDS = 120


def serve(store: Path | None, port: int | None) -> None:
    folder, uri = store_folder(store), tracking.users_uri()
    if uri and uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, so there is none to start.")
        print_links(tracking.server_name(uri), _catch_up(folder, uri))
        return
    port = free_port(port)
    experiments = _catch_up(folder, uri)
    log = folder / "logs" / "ui.log"
    log.parent.mkdir(exist_ok=True)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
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
        if wait_for_port(port, server):
            print_links(f"http://{HOST}:{port}", experiments)
            print("Press Ctrl-C to stop.", flush=True)
            server.wait()
    raise GensweepError(f"MLflow's server stopped. Its log is {log}.")


def _catch_up(folder: Path, uri: str | None) -> dict[str, str]:
    """Bring MLflow up to date, and return each sweep's experiment id, the newest sweep last."""
    with Store(folder) as store:
        sweeps = sorted(store.sweeps(), key=lambda sweep: sweep.created)
        behind = [
            sweep.name
            for sweep in sweeps
            if not tracking.experiment_of(store, sweep.uid, uri, current=True)
            and not store.is_live(sweep.name)
        ]
        if behind:
            print(f"Bringing MLflow up to date with {', '.join(behind)}.", file=sys.stderr)
            warnings, _ = tracking.start_writer(folder, behind, uri).communicate()
            sys.stderr.write(warnings.decode(errors="replace"))
        found = {sweep.name: tracking.experiment_of(store, sweep.uid, uri) for sweep in sweeps}
    return {name: experiment for name, experiment in found.items() if experiment}


def print_links(server: str, experiments: dict[str, str]) -> None:
    print(f"MLflow is at {server}")
    for name, experiment in experiments.items():
        print(f"  {name}: {tracking.runs_link(server, experiment)}")


def free_port(wanted: int | None, usual: int = _USUAL_PORT) -> int:
    """`wanted` if given, else the usual port, else any."""
    for port in [wanted] if wanted else [usual, 0]:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            return int(probe.getsockname()[1])
    raise InputError(f"--port: {wanted} is in use. Choose another, or leave it out.")


def wait_for_port(port: int, owner: subprocess.Popen[bytes]) -> bool:
    """False if the process that should open it ends first, or takes too long."""
    deadline = time.monotonic() + _START_SECONDS
    while owner.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return True
        time.sleep(0.1)
    return False
