"""Kill a sweep's driver or workers at seeded moments, stop MLflow once, and compare the results.

Exits 0 only if they equal those of an undisturbed sweep and MLflow holds each run exactly once.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from gensweep.search import InputError, load_results
from gensweep.search.ports import free_port
from gensweep.search.store.database import Store
from gensweep.search.tracking.server import mlflow_server
from gensweep.trainables.runtime.helper_process import NO_TELEMETRY

SEEDS, STEPS = 2, 800
SWEEP = """
task: seq2seq
preset: tiny
fixed: {{steps: {steps}}}
space: {{primitives: {{min: 3, max: {last}}}}}
seeds: {seeds}
checkpoint_seconds: 0.5
retries: 100
"""


def start(folder: Path, store: str, uri: str) -> subprocess.Popen[bytes]:
    command = [Path(sys.executable).with_name("gensweep"), "run", "chaos.yaml", "--store", store]
    settings = {"MLFLOW_TRACKING_URI": uri, "CUDA_VISIBLE_DEVICES": ""}
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log
        )


def training_workers(driver: subprocess.Popen[bytes]) -> list[psutil.Process]:
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(driver.pid).children(recursive=True):
            with suppress(psutil.Error, IndexError):
                if child.cmdline()[0].startswith("ray::TaskTrainable.train"):
                    found.append(child)
    return found


def steps_done(folder: Path) -> int:
    with suppress(InputError), Store(folder / "disturbed") as store:
        return sum(run.step for run in store.runs(store.sweep("chaos").uid))
    return 0


def disturb(folder: Path, port: int, kills: int, steps: int, rng: random.Random) -> Counter[str]:
    """Run the sweep to its end under fire, with the server down between two of the kills.

    Moments are drawn as shares of the work, so that they fall alike on fast and slow machines.
    """
    uri, made = f"http://127.0.0.1:{port}", Counter[str]()
    with ExitStack() as server:
        server.enter_context(mlflow_server(folder / "server", port))
        driver = start(folder, "disturbed", uri)
        for kill, moment in enumerate(sorted(rng.uniform(0, 0.6 * steps) for _ in range(kills))):
            victim, which = rng.choice(["driver", "worker", "starting driver"]), rng.random()
            if victim == "starting driver" and steps_done(folder) >= moment - steps / kills:
                time.sleep(3 * which)
            else:
                while driver.poll() is None and not (
                    steps_done(folder) >= moment and (workers := training_workers(driver))
                ):
                    time.sleep(0.1)
            if driver.poll() is not None:
                break
            made[victim.split()[-1]] += 1
            if victim == "worker":
                with suppress(psutil.NoSuchProcess):
                    workers[int(which * len(workers))].kill()
                time.sleep(0.3)
            else:
                driver.kill()
                driver.wait()
                driver = start(folder, "disturbed", uri)
            if kill == kills // 2 - 1:
                server.close()
            elif kill == kills // 2:
                server.enter_context(mlflow_server(folder / "server", port))
        if driver.wait():
            sys.exit((folder / "log").read_text())
    return made


def problems(folder: Path, port: int, configs: int) -> list[str]:
    from mlflow import MlflowClient
    from mlflow.entities import ViewType

    found = []
    calm, shaken = (load_results("chaos", folder / store) for store in ("calm", "disturbed"))
    tables = [result.runs.filter(regex="^(?!time/)") for result in (calm, shaken)]
    if not tables[0].equals(tables[1]) or len(tables[0]) != configs * SEEDS:
        found.append(f"the results differ:\n{tables[0].compare(tables[1])}")
    with mlflow_server(folder / "server", port):
        client = MlflowClient(f"http://127.0.0.1:{port}")
        experiment = client.get_experiment_by_name("chaos").experiment_id
        runs = client.search_runs([experiment], run_view_type=ViewType.ALL)
        if len({run.info.run_name for run in runs}) != len(runs) or len(runs) != configs * (
            SEEDS + 1
        ):
            found.append(f"MLflow has {len(runs)} runs, not {configs * (SEEDS + 1)} distinct ones")
        for run in runs:
            if run.info.status != "FINISHED":
                found.append(f"{run.info.run_name} is {run.info.status} in MLflow")
            elif seed := run.data.params.get("seed"):
                history = client.get_metric_history(run.info.run_id, "train/loss")
                curve = calm.curve(int(run.data.tags["config"]), int(seed))
                expected = list(zip(curve["step"], curve["train/loss"], strict=True))
                if sorted((point.step, point.value) for point in history) != expected:
                    found.append(f"{run.info.run_name} has another curve in MLflow")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--configs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.update(NO_TELEMETRY)
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port(None, usual=0)
        (folder / "chaos.yaml").write_text(
            SWEEP.format(last=options.configs + 2, seeds=SEEDS, steps=STEPS)
        )
        if start(folder, "calm", "").wait():
            sys.exit((folder / "log").read_text())
        steps = options.configs * SEEDS * STEPS
        made = disturb(folder, port, options.kills, steps, random.Random(options.seed))
        found = problems(folder, port, options.configs)
        resumes = (folder / "log").read_text().count("resumed from step")
    if made.total() < options.kills:
        found.append("the sweep ended before the last kill; raise --configs")
    print(
        f"{made.total()} kills ({dict(made)}), 1 MLflow outage, {resumes} resumes from a checkpoint"
    )
    print(
        "\n".join(found)
        or "Results and curves equal the undisturbed sweep's; MLflow has each run once."
    )
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
