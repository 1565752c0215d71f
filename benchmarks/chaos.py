"""Run a sweep under seeded faults, stop MLflow once, and compare it with an undisturbed sweep.

Exits 0 only if all results and curves are equal, and MLflow holds each run exactly once. To fill a
disk it mounts a small one of its own, which takes Linux and `unshare`.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from gensweep.search import GensweepError, load_results
from gensweep.search.access import new_token
from gensweep.search.ports import quiet_port
from gensweep.search.store.database import Store
from gensweep.search.tracking.location import own_uri
from gensweep.search.tracking.server import mlflow_server
from gensweep.trainables.workers.helper_process import NO_TELEMETRY

WEIGHTS = {"driver": 4, "starting": 2, "worker": 2, "run": 5, "hang": 1, "edit": 3, "disk": 3}
WEIGHTS |= {"tracer": 4, "traced": 3}
TOKEN = new_token()
ATTEMPTS = 10  # at one fault, which misses if the run or the sweep ends just before it
PAIRS = "".join(f"{w}\t{w.upper()}\n{w} twice\t{w.upper()} {w.upper()}\n" for w in "abcdef")
LIMITS = "checkpoint_seconds: 0.3\ntimeout_minutes: 0.4\nretries: 100\n"
SWEEPS = {
    "built-in": """
task: seq2seq
preset: tiny
fixed: {train_file: pairs.tsv, steps: 400}
objective: {id/accuracy: max}
space: {lr: [0.001, 0.002]}
""",
    "own": """
task: own.py:Reader
fixed: {file: pairs.tsv}
space: {rate: [0.1, 0.2]}
""",
    "script": """
command: python script.py --seed {seed}
space: {rate: [0.1, 0.2]}
""",
    "staged": """
stages:
  data: python make.py --seed {seed}
  train: python script.py --seed {seed} {*flags}
  score: python score.py
space: {rate: [0.1, 0.2]}
""",
    # The first claim is settled at once, and the second never is.
    "sequential": """
task: own.py:Reader
fixed: {file: pairs.tsv}
space: {rate: [0.1, 0.2, 50.0]}
seeds: {until: settled, min: 3}
claims:
  - {difference: train/loss, of: {rate: 50.0}, minus: {rate: 0.1}, above: 0}
  - {difference: parity, of: {rate: 0.2}, minus: {rate: 0.1}, above: 0}
""",
}
SCRIPT = """
import argparse, json, os, random, time

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float)
parser.add_argument("--seed", type=int)
args = parser.parse_args()
done, total = json.load(open("state.json")) if os.path.exists("state.json") else (0, 0.0)
if done:
    print("resumed from step", done)
for step in range(done + 1, 101):
    time.sleep(0.02)
    draw = random.Random(f"{args.seed} {step}").random()
    total += args.rate * draw * len(open("pairs.tsv").read())
    print(json.dumps({"step": step, "train/loss": total}), flush=True)
    if step % 10 == 0:
        with open("state.new", "w") as file:
            json.dump([step, total], file)
        os.replace("state.new", "state.json")
"""
# It adds to the project's data, and reports nothing. Half of its work would change every result.
MAKE = """
import os, sys, time

if not os.path.exists("more.tsv"):
    with open("more.tsv", "w") as file:
        for line in range(20):
            time.sleep(0.05)
            print(line * int(sys.argv[2]), file=file, flush=True)
os.replace("more.tsv", "pairs.tsv")
"""
SCORE = """
import json, time

with open("scoring", "a") as file:
    file.write("x")
time.sleep(1)
print(json.dumps({"total": json.load(open("state.json"))[1] * len(open("scoring").read())}))
"""
OWN_TASK = '''
import random, time, torch
from pathlib import Path
from gensweep.trainables import Task, TaskConfig

class Config(TaskConfig):
    file: Path
    rate: float

class Reader(Task):
    """Reads its file at every step, and draws from the global generator."""
    config_class, steps, total = Config, 100, 0.0

    def train(self, steps):
        for _ in range(steps):
            time.sleep(0.02)
            self.total += self.config.rate * random.random() * len(self.config.file.read_text())
        return {"train/loss": self.total}

    def evaluate(self, final):
        return {"parity": self.config.rate * (-1) ** self.seed}

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]
'''


class Subject:
    """The sweep under fire. Whenever it ends before the faults do, it gets one more seed."""

    def __init__(self, folder: Path, sweep: str, uri: str, rng: random.Random) -> None:
        self.folder, self.store = folder, folder / "disk" / "store"
        self._key, self.seeds = ("seeds.max", 3) if sweep == "sequential" else ("seeds", 1)
        self._uri, self._rng = uri, rng
        self.driver = self.start(self.store, "--retry-failed")

    def start(self, store: Path, *flags: str) -> subprocess.Popen[bytes]:
        program = Path(sys.executable).with_name("gensweep")
        command = [
            program,
            "run",
            "chaos.yaml",
            "--store",
            store,
            "--set",
            f"{self._key}={self.seeds}",
        ]
        uri = self._uri if store == self.store else ""
        settings = {
            "MLFLOW_TRACKING_URI": uri,
            "MLFLOW_TRACKING_TOKEN": TOKEN,
            "CUDA_VISIBLE_DEVICES": "",
        }
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [*command, *flags],
                cwd=self.folder / "project",
                env=os.environ | settings,
                stdout=log,
                stderr=log,
            )

    def keep_going(self) -> None:
        if self.driver.poll() is not None:
            self.seeds += 1 if self.driver.returncode == 0 else 0
            self.driver = self.start(self.store, "--retry-failed")

    def finish(self) -> None:
        """A run that hung has failed, so it may take another start."""
        if self.driver.wait() and self.start(self.store, "--retry-failed").wait():
            sys.exit(self.log())

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def training_process(self) -> psutil.Process:
        """Waits until a run has reported to the present driver, and picks a run's process."""
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            self.keep_going()
            with suppress(psutil.Error, GensweepError):
                driver = psutil.Process(self.driver.pid)
                forks = [p for p in driver.children(recursive=True) if _is_run_process(p)]
                if forks and self._saved_since(min(fork.create_time() for fork in forks)):
                    return self._rng.choice(forks)
            time.sleep(0.1)
        sys.exit(f"{self.log()}\nNo run has saved a checkpoint for five minutes.")

    def _saved_since(self, moment: float) -> bool:
        with Store(self.store) as store, suppress(FileNotFoundError):
            sweep = store.sweep("chaos").uid
            runs = (r for r in (*store.runs(sweep), *store.stages(sweep)) if r.status == "running")
            made = ("state.json", "more.tsv", "scoring")
            names = ("checkpoint.pt", *(f"work/{self.folder.name}/project/{n}" for n in made))
            files = (store.files(run) / name for run in runs for name in names)
            return any(file.exists() and file.stat().st_mtime > moment for file in files)
        return False

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Until the condition holds or the driver has ended. False if the time ran out."""
        deadline = time.monotonic() + seconds
        while not condition() and self.driver.poll() is None:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    # The faults. Each returns whether it struck.

    def fault_driver(self) -> bool:
        self.training_process()
        time.sleep(self._rng.random())
        return self._kill_driver()

    def fault_starting(self) -> bool:
        self._kill_driver()
        self.keep_going()
        time.sleep(5 * self._rng.random())
        return self._kill_driver()

    def _kill_driver(self) -> bool:
        self.driver.kill()
        return self.driver.wait() < 0

    def fault_worker(self) -> bool:
        self.training_process().parent().parent().kill()
        time.sleep(1)
        return True

    def fault_run(self) -> bool:
        self.training_process().kill()
        time.sleep(0.3)
        return True

    def fault_tracer(self) -> bool:
        return self._kill_below_the_run(1)

    def fault_traced(self) -> bool:
        return self._kill_below_the_run(2)

    def _kill_below_the_run(self, depth: int) -> bool:
        """The run's process has the keeper, which traces, as its child. That has the user's."""
        victim, retries = self.training_process(), self.log().count("lost its worker")
        for _ in range(depth):
            victim = next(iter(victim.children()), None)
        victim.kill()
        self.wait_for(lambda: self.log().count("lost its worker") > retries, 10)
        return self.log().count("lost its worker") > retries

    def fault_hang(self) -> bool:
        victim, timeouts = self.training_process(), self.log().count("failed; ")
        victim.suspend()
        self.wait_for(lambda: self.log().count("failed; ") > timeouts, 40)
        return self.log().count("failed; ") > timeouts

    def fault_edit(self) -> bool:
        """Half of the edits are undone at once, and the others only when the sweep has stopped."""
        self.training_process()
        file, noticed = self.folder / "project/pairs.tsv", self._edits_noticed()
        file.write_text(f"{PAIRS}z\tZ\n")
        self.wait_for(lambda: False, self._rng.choice([0.05, 60]))
        file.write_text(PAIRS)
        self.wait_for(lambda: self._edits_noticed() > noticed, 10)
        return self._edits_noticed() > noticed

    def _edits_noticed(self) -> int:
        return sum(map(self.log().count, ("was written to", "changed while the sweep ran")))

    def fault_disk(self) -> bool:
        self.training_process()
        ballast, noticed = self.store.with_name("ballast"), self.log().count("free some space")
        with ballast.open("wb", buffering=0) as file:
            deadline = time.monotonic() + 60
            while self.driver.poll() is None and time.monotonic() < deadline:
                try:
                    file.write(bytes(1 << 20))
                except OSError:
                    time.sleep(0.01)
        ballast.unlink()
        return self.log().count("free some space") > noticed


def _is_run_process(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        line = [process, *process.parents()[:2]]
        return ["warm_process" in " ".join(p.cmdline()) for p in line] == [True, True, False]
    return False


def disturb(folder: Path, sweep: str, kinds: list[str], rng: random.Random) -> Subject:
    """Strike with each of `kinds`, with MLflow's server down for one of them, and finish."""
    port = quiet_port()
    with ExitStack() as server:
        server.enter_context(mlflow_server(folder / "server", port, TOKEN))
        subject = Subject(folder, sweep, f"http://127.0.0.1:{port}", rng)
        try:
            for place, kind in enumerate(kinds):
                if place == len(kinds) // 2:
                    server.close()
                if not any(_strike(subject, kind) for _ in range(ATTEMPTS)):
                    sys.exit(f"{subject.log()}\nThe fault `{kind}` missed {ATTEMPTS} times.")
                if place == len(kinds) // 2:
                    server.enter_context(mlflow_server(folder / "server", port, TOKEN))
                print(f"fault {place + 1}: {kind}", file=sys.stderr)
            subject.finish()
            if subject.start(subject.store).wait():  # the sweep may have ended during the outage
                sys.exit(subject.log())
        finally:
            subject.driver.kill()
    return subject


def _strike(subject: Subject, kind: str) -> bool:
    try:
        return bool(getattr(subject, f"fault_{kind}")())
    except (psutil.NoSuchProcess, AttributeError):  # it, or its parent, ended just before
        return False


def problems(subject: Subject) -> list[str]:
    from mlflow import MlflowClient

    folder = subject.folder
    if subject.start(folder / "calm", "--inline").wait():
        sys.exit(subject.log())
    calm, shaken = (load_results("chaos", store) for store in (folder / "calm", subject.store))
    tables = [result.runs.filter(regex="^(?!time/)") for result in (calm, shaken)]
    found, count, configs = [], len(calm.runs), len(calm.configs)
    if not tables[0].equals(tables[1]) or count <= subject.seeds:
        found.append(f"the results differ:\n{tables[0].to_string()}\n{tables[1].to_string()}")
    if not calm.claims.equals(shaken.claims):
        found.append(f"the verdicts differ:\n{calm.claims}\n{shaken.claims}")
    for config, seed in calm.runs[["config", "seed"]].values:
        if not calm.curve(config, seed).equals(shaken.curve(config, seed)):
            found.append(f"config {config} has another curve for seed {seed}")
    if "gensweep did not expect" in subject.log():
        found.append(f"the driver met an error that it did not expect:\n{subject.log()}")
    client = MlflowClient(own_uri(folder / "server"))
    runs = client.search_runs([client.get_experiment_by_name("chaos").experiment_id])
    if not len({run.info.run_name for run in runs}) == len(runs) == count + configs:
        found.append(f"MLflow has {len(runs)} runs, not {count + configs} distinct ones")
    for run in runs:
        if run.info.status != "FINISHED":
            found.append(f"{run.info.run_name} is {run.info.status} in MLflow")
        elif seed := run.data.params.get("seed"):
            curve = calm.curve(int(run.data.tags["config"]), int(seed))
            (loss,) = curve.filter(like="train/loss")
            history = client.get_metric_history(run.info.run_id, loss)
            expected = list(curve[["step", loss]].dropna().itertuples(index=False, name=None))
            shown, due = Counter((point.step, point.value) for point in history), Counter(expected)
            if shown != due:
                found.append(
                    f"{run.info.run_name} has another curve in MLflow. It has too many of "
                    f"{sorted(shown - due)}, and lacks {sorted(due - shown)}"
                )
    return found


def shake(sweep: str, kinds: list[str], rng: random.Random, *, may_mount: bool) -> list[str]:
    """Run one sweep under these faults, print how that went, and return its problems."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as mounts:
        (project := (folder := Path(name)) / "project").mkdir()
        texts = {"own.py": OWN_TASK, "script.py": SCRIPT, "pairs.tsv": PAIRS}
        texts |= {"make.py": MAKE, "score.py": SCORE}
        for file, text in {"chaos.yaml": LIMITS + SWEEPS[sweep], **texts}.items():
            (project / file).write_text(text)
        (disk := folder / "disk").mkdir()
        if may_mount:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], check=True)
            mounts.callback(subprocess.run, ["umount", "--lazy", disk])
        subject = disturb(folder, sweep, kinds, rng)
        found, outputs = problems(subject), subject.store.glob("runs/*/output.txt")
        resumes = "".join([subject.log(), *map(Path.read_text, outputs)]).count("resumed from step")
    print(
        f"{sweep}: {len(kinds)} faults ({dict(Counter(kinds))}), 1 MLflow outage, "
        f"{resumes} resumes from a checkpoint"
    )
    print(
        "\n".join(found)
        or "Results and curves equal the undisturbed sweep's; MLflow has each run once.",
        flush=True,
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=20, help="how many to draw, over all sweeps")
    parser.add_argument("--kinds", nargs="+", choices=WEIGHTS, help="just these, for each sweep")
    parser.add_argument("--tasks", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--may-mount", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rng, count = random.Random(options.seed), -(-options.faults // len(options.tasks))
    faults = {}
    for sweep in options.tasks:
        weights = dict(WEIGHTS)
        if sweep in ("script", "staged"):  # it reads a copy of the data, which no edit reaches
            weights["edit"] = 0
        if sweep == "built-in":  # it is not traced
            weights["tracer"] = weights["traced"] = 0
        kinds = options.kinds or rng.choices(list(weights), list(weights.values()), k=count)
        faults[sweep] = [kind for kind in kinds if weights[kind]]
    if any("disk" in kinds for kinds in faults.values()) and not options.may_mount:
        as_root = ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", "--mount", *as_root, *sys.orig_argv, "--may-mount"])
    os.environ.update(NO_TELEMETRY)
    if "built-in" in faults:  # on a busy machine, compiling its kernels would outlast a run's limit
        train = [Path(sys.executable).with_name("gensweep"), "train", "seq2seq", "--preset", "tiny"]
        subprocess.run(train, check=True, capture_output=True)
    found = [
        shake(sweep, kinds, rng, may_mount=options.may_mount) for sweep, kinds in faults.items()
    ]
    sys.exit(any(found))


if __name__ == "__main__":
    main()
