"""Ports on loopback."""

import secrets
import socket
import time
from contextlib import suppress

from gensweep.data.errors import InputError
from gensweep.trainables.run.patience import Patience
from gensweep.trainables.workers.helper_process import HelperProcess

HOST = "127.0.0.1"


def free_port(wanted: int | None, usual: int) -> int:
    """`wanted` if given, else the usual port, else any."""
    for port in [wanted] if wanted else [usual, 0]:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            return int(probe.getsockname()[1])
    raise InputError(f"--port: {wanted} is in use. Choose another, or leave it out.")


def quiet_port() -> int:
    """Return a free port that is likely to stay so, being below those that the system hands out."""
    return free_port(None, usual=20_000 + secrets.randbelow(12_000))


def wait_for_port(port: int, owner: HelperProcess, patience: Patience) -> bool:
    """False if the process that should open it ends first, or stops making progress."""
    while owner.wait(0) is None and patience.lasts():
        with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return True
        time.sleep(0.1)
    return False
