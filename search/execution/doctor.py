"""Running the checks of `gensweep doctor`, on this machine or on each node of a cluster."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from gensweep.data.errors import last_line
from gensweep.trainables import checkup
from gensweep.trainables.checkup import Finding
from gensweep.trainables.run.failures import describe_exit
from gensweep.trainables.workers.helper_process import python_command

_SECONDS = 180  # a first time compiles kernels


def check_machine(folder: str, hidden: str | None = None) -> list[Finding]:
    """Each part has a process of its own: they go side by side, and a crash is a finding."""
    settings = {name: value for name, value in os.environ.items() if name != hidden}

    def check(part: str) -> list[Finding]:
        command = [*map(str, python_command(checkup.__name__, part, folder))]
        try:
            done = subprocess.run(command, env=settings, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            return [Finding(part, f"no result in {_SECONDS} s", "Try again when it is idle.")]
        if done.returncode:
            said = last_line(done.stderr.decode(errors="replace"))
            fix = "Reinstall gensweep with the versions in constraints.txt."
            return [Finding(part, f"the check {describe_exit(done.returncode)}: {said}", fix)]
        return [Finding(**found) for found in json.loads(done.stdout.splitlines()[-1])]

    with ThreadPoolExecutor() as pool:
        return [finding for found in pool.map(check, checkup.PARTS) for finding in found]


def check_nodes(store: str) -> dict[str, list[dict[str, Any]]]:
    """On a head: the findings of each node that is up, by its name."""
    import ray

    from gensweep.search.execution.ray.nodes import call_on

    ray.init(log_to_driver=False)
    nodes = [node for node in ray.nodes() if node["Alive"]]
    # Ray hides the cards from a call that holds none.
    answers = call_on(
        [node["NodeID"] for node in nodes],
        lambda: check_machine(store, hidden="CUDA_VISIBLE_DEVICES"),
        _SECONDS + 30,
    )
    found = {}
    for node, answer in zip(nodes, answers, strict=True):
        if isinstance(answer, Exception):
            fix = "Install this gensweep on it, as `ray up` does."
            answer = [Finding("node", last_line(str(answer)), fix)]
        elif node["Resources"].get("GPU") and any(f.found.startswith("none") for f in answer):
            fix = "Install NVIDIA's driver, or start Ray there without --num-gpus."
            answer.append(Finding("cards", "Ray counts a GPU that is not there", fix))
        name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        found[name] = [asdict(finding) for finding in answer]
    return found
