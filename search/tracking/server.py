"""MLflow's server on a store: lean, on loopback, and alive no longer than whoever started it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gensweep.data.errors import GensweepError
from gensweep.search.access import TOKEN_VARIABLE
from gensweep.search.ports import HOST, is_free, wait_for_port
from gensweep.search.store.database import Store
from gensweep.search.terminal import say
from gensweep.search.tracking import location
from gensweep.trainables.run.failures import describe_exit
from gensweep.trainables.workers.helper_process import HelperProcess, link_to_parent, python_command

_LEAN = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker: 2 processes, not 16
    "MLFLOW_MODEL_CATALOG_URI": "",  # else the UI's GenAI pages fetch it from the internet
}


@contextmanager
def mlflow_server(folder: Path, port: int, token: str) -> Iterator[HelperProcess]:
    """Yield a server on the store's database, once it answers. It asks for the token."""
    with Store(folder, write=True):
        command, log_file = python_command(__name__, folder, port), folder / "logs" / "ui.log"
    settings = {**_LEAN, TOKEN_VARIABLE: token}
    with HelperProcess("MLflow's server", command, settings=settings, log_file=log_file) as server:
        patience = server.patience("MLflow's server to start", say)
        if not wait_for_port(port, server, patience, server.family):
            if not is_free(port):
                raise GensweepError(
                    f"Another program took port {port} while MLflow's server started. "
                    "Run the command again."
                )
            raise server.death()
        yield server


def main() -> None:
    """The helper, which stands between the server and its parent so as to see either of them go."""
    from gensweep.search.tracking.own_database import ensure_database  # imports MLflow

    parent, folder, port = link_to_parent(), Path(sys.argv[1]), sys.argv[2]
    ensure_database(folder)
    server = subprocess.Popen(
        [
            *(sys.executable, "-P", "-m", "mlflow", "server", "--app-name", "gensweep"),
            "--uvicorn-opts=--no-access-log",  # that log would hold the token
            *("--backend-store-uri", location.users_uri() or location.own_uri(folder)),
            *("--default-artifact-root", (folder / location.ARTIFACTS).as_uri()),
            *("--host", HOST, "--port", port, "--workers", "1", "--no-serve-artifacts"),
        ],
        cwd=folder,
    )
    while server.poll() is None:
        if parent.poll(0.2):  # it never sends, so it has hung up or died
            os.killpg(0, signal.SIGKILL)  # this group is ours alone
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    sys.exit(f"`mlflow server` {describe_exit(server.returncode)}.")
