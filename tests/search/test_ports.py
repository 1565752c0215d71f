"""A server counts as started only when it holds its port itself."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from gensweep.data.errors import GensweepError
from gensweep.search.cluster.tunnel import _own_processes
from gensweep.search.ports import HOST, free_port, quiet_port, wait_for_port
from gensweep.search.tracking.server import mlflow_server
from gensweep.trainables.workers.helper_process import HelperProcess

LISTEN = "import socket, sys, time; s = socket.create_server(('{}', {})); print(flush=True); {}"


def listening(port, then="time.sleep(99)"):
    return [sys.executable, "-c", LISTEN.format(HOST, port, then)]


def is_opened_by(command, port, holders=None):
    helper = HelperProcess("It", command)
    try:
        return wait_for_port(port, helper, helper.patience("it", print), holders or helper.family)
    finally:
        helper.close(patience=0)


def test_a_port_that_the_helpers_child_opens_counts():
    port = quiet_port()
    assert is_opened_by(["sh", "-c", '"$@"; true', "sh", *listening(port)], port)


def test_another_programs_listener_does_not_count():
    with socket.create_server((HOST, 0)) as other:
        port = other.getsockname()[1]
        assert not is_opened_by(listening(port), port)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can start a process as another user")
@pytest.mark.parametrize(("user", "counts"), [(0, True), (65534, False)])
def test_a_tunnel_may_be_held_by_any_process_of_the_user_and_of_no_other(user, counts):
    port = quiet_port()
    command = listening(port, "sys.stdin.read()")
    command[2] = f"import os, socket, encodings.idna; os.setuid({user}); {command[2]}"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
        assert ssh.stdout.readline() == b"\n"
        assert is_opened_by(["sleep", "1"], port, _own_processes) == counts


@pytest.mark.mlflow
@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflows_server_says_that_its_port_was_taken_while_it_started():
    with (
        socket.create_server((HOST, 0)) as other,
        pytest.raises(GensweepError, match="Another program took port"),
        mlflow_server(Path("server").resolve(), other.getsockname()[1], "made-up"),
    ):
        pass


def test_in_place_of_a_taken_port_comes_one_that_the_system_gives_to_no_connection():
    with socket.create_server((HOST, 0)) as other:
        assert 20_000 <= free_port(None, other.getsockname()[1]) < 32_768
