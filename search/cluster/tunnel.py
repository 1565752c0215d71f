"""An ssh tunnel to a port on the head, for as long as a block lasts."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from gensweep.data.errors import GensweepError, InputError, last_line
from gensweep.search.ports import HOST, free_port, wait_for_port
from gensweep.search.terminal import say
from gensweep.trainables.workers.helper_process import HelperProcess

JOBS_PORT = 8265


@contextmanager
def tunnel(
    cluster: Path, remote_port: int, port: int | None = None
) -> Iterator[tuple[str, HelperProcess]]:
    """Yields the local URL, and the process. Ray finds the head and the key, as for `ray up`."""
    if not cluster.is_file():
        raise InputError(
            f"cluster: {cluster} does not exist. Name the file that you gave `ray up`."
        )
    port = free_port(port)
    ray = (sys.executable, "-P", "-m", "ray.scripts.scripts")
    command = (*ray, "dashboard", cluster.resolve(), "-p", port, "--remote-port", remote_port)
    process = HelperProcess("The ssh tunnel", command)
    try:
        patience = process.patience("the ssh tunnel", say, idle_seconds=60)
        if not wait_for_port(port, process, patience, _own_processes):
            reason = last_line(process.last_output()).rpartition("The exception is:")[2].strip()
            raise GensweepError(
                f"The head of {cluster} cannot be reached ({reason[:300]}). "
                f"Start it with `ray up {cluster}`."
            )
        yield f"http://{HOST}:{port}", process
    finally:
        process.close(patience=0)  # it is not ours, and does not watch its link


def _own_processes() -> Iterator[psutil.Process]:
    """Yield the user's processes. The port is held by ssh's master, which is no child of ours."""
    for process in psutil.process_iter(["uids"]):
        if process.info["uids"] and process.info["uids"].real == os.getuid():
            yield process
