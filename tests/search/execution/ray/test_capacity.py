"""A cluster that has no worker yet."""

import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from gensweep.search.execution.ray.executor import make_scratch, private_settings
from gensweep.trainables.workers.helper_process import NO_TELEMETRY
from support import gensweep, start_gensweep, toy, write_sweep

# A head with no CPU, and after a line on its input, a worker.
CLUSTER = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
from gensweep.search.execution.ray import private
address = private.start_private_ray(sys.argv[1], num_cpus=0)
print(address, flush=True)
try:
    input()
    Node(RayParams(gcs_address=address, num_cpus=1, object_store_memory=10**8, min_worker_port=0,
                   max_worker_port=0, node_ip_address="127.0.0.1", dashboard_agent_listen_port=0))
    sys.stdin.read()
finally:
    private.end_own_ray(sys.argv[1])
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_sweep_waits_for_the_first_worker_and_says_so():
    settings = {**os.environ, **private_settings(), **NO_TELEMETRY, "HOME": str(Path.cwd())}
    scratch = make_scratch()
    command = [sys.executable, "-c", CLUSTER, scratch.path]
    with subprocess.Popen(command, env=settings, stdin=PIPE, stdout=PIPE, text=True) as cluster:
        settings["RAY_ADDRESS"] = cluster.stdout.readline().strip()
        sweep = write_sweep(task=toy("trade"), space={"x": [1]})
        with start_gensweep("run", sweep, env=settings) as driver:
            assert any("Waiting for a worker to join" in line for line in driver.stderr)
            print(file=cluster.stdin, flush=True)
            assert "finished" in driver.communicate(timeout=200)[1]
    assert "s: done" in gensweep("status", "s").stdout
