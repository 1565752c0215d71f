"""Ray on the nodes of one allocation: with a token of its own, free ports, and what Slurm gave."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gensweep.search.cluster.slurm.commands import slurm
from gensweep.search.execution.ray.executor import make_scratch, private_settings
from gensweep.search.ports import HOST
from gensweep.search.terminal import say
from gensweep.trainables.runtime.helper_process import HelperProcess, link_to_parent, python_command

_JOINING_SECONDS = 180
_ANY_PORT = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")


@contextmanager
def ray_in_allocation(log_file: Path) -> Iterator[None]:
    """While the block lasts, RAY_ADDRESS names it. This node is its head, and trains too."""
    here = os.environ["SLURMD_NODENAME"]
    names = slurm("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    others = [name for name in names if name != here]
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(private_settings(), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1" if others else "0")
    with ExitStack() as stack:
        address = _own_address_towards(_address_of(others[0])) if others else HOST
        command = python_command(__name__, "head", make_scratch(), address, len(names))
        head = stack.enter_context(HelperProcess("Ray", command, log_file=log_file))
        ray_address = head.receive()
        if others:
            step = [
                *("srun", f"--nodes={len(others)}", f"--ntasks={len(others)}"),
                *("--ntasks-per-node=1", f"--nodelist={','.join(others)}", "--export=ALL"),
                *("--whole", "--overlap", "--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0"),
                *python_command(__name__, "worker", ray_address),
            ]
            workers = HelperProcess("srun", step, log_file=log_file)
            stack.callback(workers.close, patience=0)  # Slurm ends the step with the job
        while (nodes := head.receive(1)) is None:
            if others and workers.wait(0) is not None:
                raise workers.death()
        say(f"Ray has {len(nodes)} of {len(names)} node(s): {'; '.join(nodes)}.")
        os.environ["RAY_ADDRESS"] = ray_address
        yield


def _address_of(node: str) -> str:
    found = re.search(r"\bNodeAddr=(\S+)", slurm("scontrol", "show", "node", node))
    return found[1] if found else node


def _own_address_towards(host: str) -> str:
    """Nothing is sent. Ray itself would look for the way to a public address."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])


def _given() -> tuple[int, int]:
    """This node's CPUs and cards. Where Slurm does not confine a job, Ray would see them all."""
    return int(os.environ["SLURM_CPUS_ON_NODE"]), int(os.environ.get("SLURM_GPUS_ON_NODE") or 0)


def _be_the_head(scratch: str, address: str, expected: int) -> None:
    import ray

    from gensweep.search.execution.ray.private import end_own_ray, start_private_ray

    job, (cpus, cards) = link_to_parent(), _given()
    try:
        job.send(
            start_private_ray(scratch, num_cpus=cpus, num_gpus=cards, _node_ip_address=address)
        )
        deadline = time.monotonic() + _JOINING_SECONDS
        while len(ray.nodes()) < expected and time.monotonic() < deadline and not job.poll(0.3):
            pass
        job.send(
            [
                f"{node['NodeManagerHostname']} with {node['Resources'].get('CPU', 0):g} CPU and "
                f"{node['Resources'].get('GPU', 0):g} GPU"
                for node in ray.nodes()
            ]
        )
        job.poll(None)  # it never sends, so this returns when it hangs up or dies
    finally:
        end_own_ray(scratch)
    os._exit(0)


def _be_a_worker(head: str) -> None:
    from gensweep.search.execution.ray.private import OBJECT_STORE_BYTES, end_own_ray

    (cpus, cards), scratch = _given(), make_scratch()
    command = [
        *(sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"),
        f"--address={head}",
        f"--node-ip-address={_own_address_towards(head.rpartition(':')[0])}",
        *(f"--num-cpus={cpus}", f"--num-gpus={cards}"),
        *(f"--object-store-memory={OBJECT_STORE_BYTES}", f"--temp-dir={scratch}"),
        *(f"--{name}=0" for name in _ANY_PORT),
        *("--disable-usage-stats", "--include-log-monitor=false"),
    ]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        subprocess.run(command, env={**os.environ, "RAY_TMPDIR": scratch}, check=False)
    end_own_ray(scratch)


def main() -> None:
    if sys.argv[1] == "head":
        _be_the_head(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        _be_a_worker(sys.argv[2])
