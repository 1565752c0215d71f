"""An ssh tunnel to a port on the head, for as long as a block lasts."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gensweep.data.errors import GensweepError, InputError, last_line
from gensweep.search.helpers import NO_TELEMETRY
from gensweep.search.ports import HOST, free_port, wait_for_port

JOBS_PORT, MLFLOW_PORT = 8265, 5000


@contextmanager
def tunnel(cluster: Path, remote_port: int, port: int | None = None) -> Iterator[str]:
    """Yields the local URL. Ray finds the head and the key, as it did for `ray up`."""
    if not cluster.is_file():
        raise InputError(
            f"cluster: {cluster} does not exist. Name the file that you gave `ray up`."
        )
    port = free_port(port, usual=0)
    ray = (sys.executable, "-P", "-m", "ray.scripts.scripts")
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [
                *ray,
                "dashboard",
                cluster.resolve(),
                "-p",
                str(port),
                "--remote-port",
                str(remote_port),
            ],
            env={**os.environ, **NO_TELEMETRY},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            if not wait_for_port(port, process, seconds=60):
                log.seek(0)
                said = last_line(log.read().decode(errors="replace"))
                reason = said.rpartition("The exception is:")[2].strip()[:300]
                raise GensweepError(
                    f"The head of {cluster} cannot be reached ({reason}). "
                    f"Start it with `ray up {cluster}`."
                )
            yield f"http://{HOST}:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()
