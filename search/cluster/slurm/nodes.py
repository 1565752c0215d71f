"""Ray on the nodes of one allocation: with a token of its own, free ports, and what Slurm gave."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gensweep.search.cluster.slurm.commands import allocation_of, fields_of
from gensweep.search.cluster.slurm.submitting import MORE_CPUS
from gensweep.search.definition.settings import Resources
from gensweep.search.execution.ray.executor import make_scratch, private_settings
from gensweep.search.ports import HOST
from gensweep.search.terminal import say
from gensweep.trainables.run.records import SAVE_NOW_VARIABLE
from gensweep.trainables.workers.helper_process import HelperProcess, link_to_parent, python_command

_JOINING_SECONDS = 180
# srun would take these requests of the whole job for its own.
_JOB_REQUEST = re.compile(
    r"SLURM_(GPUS(_PER_\w+)?|\w+_PER_GPU|TRES_\w+|GPU_BIND|GRES|CPUS_PER_TASK)"
)
_ANY_PORT = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")


@contextmanager
def ray_in_allocation(log_file: Path, each_run: Resources) -> Iterator[None]:
    """While the block lasts, RAY_ADDRESS names it. This node is its head, and trains too."""
    others = allocation_of(os.environ["SLURM_JOB_ID"])
    count, (_, memory) = len(others), others.pop(os.environ["SLURMD_NODENAME"])
    for name in ("RAY_ADDRESS", *filter(_JOB_REQUEST.fullmatch, os.environ)):
        os.environ.pop(name, None)
    os.environ.update(private_settings(), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1" if others else "0")
    if memory:
        # Ray's monitor looks at the whole node, so it would miss the job's limit and kill runs for
        # what other jobs use. The kernel holds the limit, and a run that it kills is retried.
        os.environ["RAY_memory_monitor_refresh_ms"] = "0"  # noqa: SIM112
    with ExitStack() as stack:
        address = (
            _own_address_towards(fields_of("node", next(iter(others)))["NodeAddr"])
            if others
            else HOST
        )
        scratch = stack.enter_context(make_scratch())
        command = python_command(__name__, "head", memory, scratch.path, address, count)
        head = stack.enter_context(HelperProcess("Ray", command, log_file=log_file))
        ray_address, steps = head.receive(), []
        for given in dict.fromkeys(others.values()):
            command = _step([name for name in others if others[name] == given], *given, ray_address)
            steps.append(HelperProcess("srun", command, log_file=log_file))
            stack.callback(steps[-1].close, patience=0)  # Slurm ends the step with the job
        while (nodes := head.receive(1)) is None:
            for step in (step for step in steps if step.wait(0) is not None):
                raise step.death()
        described = (f"{name} with {cpus:g} CPU and {cards:g} GPU" for name, cpus, cards in nodes)
        say(f"Ray has {len(nodes)} of {count} node(s): {'; '.join(described)}.")
        for name, cpus, cards in nodes:
            if each_run.gpu != 0 and cpus // each_run.cpu * (each_run.gpu or 1) < cards:
                say(f"Warning: {name} has too few CPUs to keep its GPUs busy. {MORE_CPUS}")
        os.environ["RAY_ADDRESS"] = ray_address
        yield


def _step(nodes: Sequence[str], cards: int, memory: int, ray_address: str) -> list[object]:
    """Return the command that starts Ray on nodes which have been given the same."""
    return [
        *("srun", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"),
        *(f"--nodelist={','.join(nodes)}", "--export=ALL", "--whole", "--overlap"),
        *("--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0"),
        f"--gpus-per-node={cards}" if cards else "--gres=none",
        *python_command(__name__, "worker", memory, ray_address),
    ]


def _own_address_towards(host: str) -> str:
    """Nothing is sent. Ray itself would look for the way to a public address."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])


def _given() -> tuple[int, int]:
    """This node's CPUs and cards. Where Slurm does not confine a job, Ray would see them all."""
    return int(os.environ["SLURM_CPUS_ON_NODE"]), int(os.environ.get("SLURM_GPUS_ON_NODE") or 0)


def _be_the_head(memory: int, scratch: str, address: str, expected: int) -> None:
    import ray

    from gensweep.search.execution.ray.private import end_own_ray, start_private_ray

    job, (cpus, cards) = link_to_parent(), _given()
    try:
        given = {"num_cpus": cpus, "num_gpus": cards, "_memory": memory << 20 or None}
        job.send(start_private_ray(scratch, _node_ip_address=address, **given))
        deadline = time.monotonic() + _JOINING_SECONDS
        while len(ray.nodes()) < expected and time.monotonic() < deadline and not job.poll(0.3):
            pass
        job.send(
            [
                (
                    node["NodeManagerHostname"],
                    *(node["Resources"].get(n, 0) for n in ("CPU", "GPU")),
                )
                for node in ray.nodes()
            ]
        )
        job.poll(None)  # it never sends, so this returns when it hangs up or dies
    finally:
        end_own_ray(scratch)
    os._exit(0)


def _be_a_worker(memory: int, head: str) -> None:
    from gensweep.search.execution.ray.private import OBJECT_STORE_BYTES, end_own_ray

    (cpus, cards), scratch = _given(), make_scratch()
    command = [
        *(sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"),
        f"--address={head}",
        f"--node-ip-address={_own_address_towards(head.rpartition(':')[0])}",
        *(f"--num-cpus={cpus}", f"--num-gpus={cards}"),
        *([f"--memory={memory << 20}"] if memory else []),
        *(f"--object-store-memory={OBJECT_STORE_BYTES}", f"--temp-dir={scratch.path}"),
        *(f"--{name}=0" for name in _ANY_PORT),
        *("--disable-usage-stats", "--include-log-monitor=false"),
    ]
    # Slurm sends SIGTERM to every process of a step when a pre-emption's grace begins, and again
    # when the job ends. This process must outlast both, since it is the one that ends Ray.
    signals_received: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals_received.append(number))
    # Ray inherits this mask, and so stays until the runs have saved and the head has gone.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    node = subprocess.Popen(command, env={**os.environ, "RAY_TMPDIR": str(scratch.path)})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    while node.poll() is None and not signals_received:
        time.sleep(0.2)
    if node.poll() is None:
        Path(os.environ[SAVE_NOW_VARIABLE]).touch()
    host, _, port = head.rpartition(":")
    with suppress(OSError):
        while node.poll() is None:
            socket.create_connection((host, int(port)), timeout=10).close()
            time.sleep(1)
    end_own_ray(str(scratch.path))


def main() -> None:
    role, memory, *rest = sys.argv[1:]
    if role == "head":
        _be_the_head(int(memory), rest[0], rest[1], int(rest[2]))
    else:
        _be_a_worker(int(memory), rest[0])
