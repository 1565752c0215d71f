"""Runs a command, and leaves none of its processes behind.

It is a script, with a session of its own, so that it outlives a run's process that is killed. Its
arguments are a socket and the command. When the command ends, it sends the exit code over the
socket. Then, or as soon as the socket closes, it kills all its descendants.
"""

import ctypes
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 127  # as in a shell


def main() -> NoReturn:
    link, command = socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]
    if sys.platform == "linux":  # so that a daemon stays a descendant when its parent exits
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}", flush=True)
        link.sendall(str(_CANNOT_RUN).encode())
        sys.exit()

    def report_the_end() -> None:
        with suppress(OSError):
            link.sendall(str(child.wait()).encode())

    threading.Thread(target=report_the_end, daemon=True).start()
    with suppress(OSError):
        link.recv(1)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.1)
    os._exit(0)


if __name__ == "__main__":
    main()
