"""The process that keeps MLflow's server alive for as long as its own standard input is open."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from gensweep.search import mlflow_location
from gensweep.search.helpers import after_any, wait_for_parent
from gensweep.search.mlflow_writer import ensure_database
from gensweep.search.store import Store

_LEAN = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker: 2 processes, not 16
    "MLFLOW_MODEL_CATALOG_URI": "",  # else the UI's GenAI pages fetch it from the internet
}


def main() -> None:
    folder, port = Path(sys.argv[1]), sys.argv[2]
    with Store(folder, create=True):
        ensure_database(folder)
    server = subprocess.Popen(
        [
            *(sys.executable, "-P", "-m", "mlflow", "server"),
            *(
                "--backend-store-uri",
                mlflow_location.users_uri() or mlflow_location.own_uri(folder),
            ),
            *("--default-artifact-root", (folder / mlflow_location.ARTIFACTS).as_uri()),
            *("--host", "127.0.0.1", "--port", port, "--workers", "1", "--no-serve-artifacts"),
        ],
        env={**os.environ, **_LEAN},
        cwd=folder,
        stdin=subprocess.DEVNULL,
    )
    after_any(server.wait, wait_for_parent).wait()
    os.killpg(0, signal.SIGKILL)  # this session is ours alone
