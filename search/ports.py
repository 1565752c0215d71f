"""Ports on loopback."""

import secrets
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from gensweep.data.errors import GensweepError, InputError
from gensweep.trainables.run.patience import Patience
from gensweep.trainables.workers.helper_process import HelperProcess

HOST = "127.0.0.1"


def free_port(wanted: int | None, usual: int | None = None) -> int:
    """Return `wanted` if it is given, else the usual port if it is free, else any."""
    if wanted:
        if not is_free(wanted):
            raise InputError(f"--port: {wanted} is in use. Choose another, or leave it out.")
        return wanted
    if usual and is_free(usual):
        return usual
    return quiet_port()


def quiet_port() -> int:
    """Return a free port that is likely to stay so, being below those that the system hands out."""
    for _ in range(100):
        port = 20_000 + secrets.randbelow(12_000)
        if is_free(port):
            return port
    raise GensweepError(f"No port between 20000 and 32000 can be opened on {HOST}.")


def wait_for_port(
    port: int,
    helper: HelperProcess,
    patience: Patience,
    holders: Callable[[], Iterable[psutil.Process]],
) -> bool:
    """Return True once one of `holders` listens on the port, or False if the helper fails first.

    That a connection is accepted proves nothing. Another program may have taken the port since it
    was chosen, or a server that was just killed may still hold it.
    """
    while helper.wait(0) is None and patience.lasts():
        if _accepts(port) and any(_listens(process, port) for process in holders()):
            return True
        time.sleep(0.1)
    return False


def is_free(port: int) -> bool:
    """Return whether a server could open the port now."""
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((HOST, port))
        return True
    return False


def _accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def _listens(process: psutil.Process, port: int) -> bool:
    with suppress(psutil.Error):
        for connection in process.net_connections("tcp4"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port:
                return True
    return False
